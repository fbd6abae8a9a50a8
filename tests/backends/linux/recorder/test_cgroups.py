import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

import sysprof
from sysprof.analysis.limits import cgroup_summary
from sysprof.backends.linux.recorder.cgroup_files import Hierarchy, Reading
from sysprof.backends.linux.recorder.containers import container_of, look_up_name
from tests.support.needs import need
from tests.support.recording import need_everything, of_command, record_raw

ID = "0123456789abcdef" * 4
MIB = 1 << 20


@pytest.mark.parametrize(
    ("group", "name"),
    [
        (f"/system.slice/docker-{ID}.scope", ID[:12]),
        (f"/docker/{ID}/init.scope", ID[:12]),
        (f"/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-{ID}.scope", ID[:12]),
        (f"/machine.slice/libpod-conmon-{ID}.scope", f"libpod-conmon-{ID}.scope"),
        ("/lxc.payload.web/system.slice/nginx.service", "web"),
        (r"/machine.slice/machine-my\x2dbox.scope/payload", "my-box"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service/worker", "sync.service"),
        ("/system.slice", None),
    ],
)
def test_a_path_tells_its_container_or_unit(group, name):
    assert container_of(group, {}) == name


@pytest.mark.parametrize(
    ("path", "content", "name"),
    [
        (f"lib/docker/containers/{ID}/config.v2.json", {"Name": "/shop"}, "shop"),
        ("lib/containers/storage/overlay-containers/containers.json", [{"id": ID, "names": ["shop"]}], "shop"),
        (f"log/containers/shop-7d_prod_web-app-{ID}.log", "", "prod/shop-7d/web-app"),
        (f"lib/docker/containers/{ID}/config.v2.json", [], None),
    ],
)
def test_a_containers_name_comes_from_its_engines_files(tmp_path, path, content, name):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(json.dumps(content))
    assert look_up_name(ID, tmp_path) == name


def test_v2_files_are_read_below_the_root_that_a_container_sees(tmp_path):
    files = {
        "cpu.max": "150000 100000\n", "cpu.stat": "usage_usec 9\nnr_periods 7\nnr_throttled 3\nthrottled_usec 41\n",
        "memory.max": "max\n", "memory.high": "8192\n", "memory.current": "4096\n",
        "memory.events": "oom 5\noom_kill 2\n",
    }  # fmt: skip
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    cpu, memory = (Hierarchy(role, 0, str(tmp_path), "/pod") for role in ("cpu", "memory"))
    assert cpu.read("/pod") == Reading(1.5, None, (41_000, 3)) and memory.read("/pod") == Reading(8192, 4096, (2,))
    assert [cpu.read(group) for group in ("/", "/podium", "/pod/gone")] == [None] * 3


def limited_group(cleanup, controller, name, limit=None):
    is_v2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    group = Path("/sys/fs/cgroup", "" if is_v2 else controller, name)
    need(os.access(group.parent, os.W_OK), "a cgroup tree that can be written")
    if not group.exists():
        group.mkdir()
        cleanup.callback(group.rmdir)
    if limit:
        v1_file = {"cpu": "cpu.cfs_quota_us", "memory": "memory.limit_in_bytes"}[controller]
        (group / (f"{controller}.max" if is_v2 else v1_file)).write_text(str(limit))
    return group


def test_limits_kills_and_calls_agree_with_the_kernels_files(tmp_path):
    need_everything()
    name = f"sysprof-test-{os.getpid()}"
    with ExitStack() as cleanup:
        parent = limited_group(cleanup, "cpu", name, 10_000)
        child = limited_group(cleanup, "cpu", f"{name}/job.service")
        small = limited_group(cleanup, "memory", f"{name}-small", 16 * MIB)
        # In v1 a container is moved into one tree after the other.
        small_cpu = limited_group(cleanup, "cpu", f"{name}-small", 200_000)
        brief = limited_group(cleanup, "cpu", f"{name}-brief", 50_000)
        script = f"""
            sh -c 'echo $$ > {brief}/cgroup.procs'
            sh -c 'echo $$ > {small_cpu}/cgroup.procs; echo $$ > {small}/cgroup.procs
                exec "$0" -S -c "b\\"x\\" * 2**30"' {sys.executable}
            echo $$ > {child}/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none
        """
        record_raw(tmp_path / "raw", command=["sh", "-c", script])
        counts = dict(line.split() for line in (parent / "cpu.stat").read_text().splitlines())
    throttled_ns = int(counts.get("throttled_time") or int(counts["throttled_usec"]) * 1000)
    trace = of_command(sysprof.open(tmp_path / "raw"))
    groups = cgroup_summary(trace).rows_by_key("cgroup", named=True, unique=True)
    job, killed = groups[f"/{name}/job.service"], groups[f"/{name}-small"]
    assert (job["container"], job["cpu_limit"], groups[f"/{name}"]["processes"]) == ("job.service", 0.1, 0)
    assert 0 < job["throttled_ns"] <= throttled_ns < job["throttled_ns"] + 250_000_000  # its exit is throttled too
    assert (killed["cpu_limit"], killed["memory_limit_bytes"], killed["oom_kills"]) == (2, 16 * MIB, 1)
    assert groups[f"/{name}-brief"]["cpu_limit"] == 0.5

    processes = trace.processes.collect()
    assert processes.filter(pl.col("signal") == 9)["cgroup"].to_list() == [f"/{name}-small"]
    dd = processes.row(by_predicate=pl.col("process") == "dd", named=True)
    assert 100_000 < dd["write_calls"] < 100_005 and 100_000 < dd["read_calls"] < 100_100  # with the shell's own
    on_timeline_ns = trace.thread_states.filter(reason="cpu_quota").collect()["duration_ns"].sum()
    assert 0.4 * job["throttled_ns"] < on_timeline_ns < 1.02 * job["throttled_ns"]
