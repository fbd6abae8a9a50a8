"""The same traces give the same tables on this machine and on a cluster, from a folder and from S3."""

import os
import pickle
import shutil
import signal
import socket
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sysprof
from sysprof import progress
from tests.support import servers
from tests.support.command_line import sysprof_command
from tests.support.small_trace import MS, small_trace

# One process runs them all, so that the servers are started once.
pytestmark = pytest.mark.xdist_group("fleet")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Both are started at once, since each takes seconds to come up."""
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in servers.aws_settings(endpoint).items():
            patch.setenv(name, value)
        with servers.dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """Five traces alike, of which one is zipped, an odd one and a damaged one."""
    folder = tmp_path_factory.mktemp("hosts")
    small_trace(hot_samples=198).save(folder / "a.sysprof")
    small_trace(hot="miner", hot_samples=398).save(folder / "odd.sysprof")
    for name in ("b", "c", "d", "broken"):
        shutil.copytree(folder / "a.sysprof", folder / f"{name}.sysprof")
    (folder / "broken.sysprof/keyed/events.parquet").write_bytes(b"cut")
    with zipfile.ZipFile(folder / "e.sysprof.zip", "w") as archive:
        for file in (folder / "a.sysprof").rglob("*"):
            archive.write(file, file.relative_to(folder))
    return folder


@pytest.fixture(scope="module")
def local(hosts):
    return sysprof.fleet([hosts, hosts / "a.sysprof", hosts / "gone.sysprof"], workers=1)


@pytest.fixture(scope="module")
def upload(started):
    import boto3

    client = boto3.Session().client("s3")
    servers.eventually(lambda: client.create_bucket(Bucket="traces"), "SeaweedFS")
    servers.eventually(lambda: client.put_object(Bucket="traces", Key="ready", Body=b"x" * 9999), "a volume")

    def put(folder, prefix):
        """Only what sysprof itself reads, and the samples for `scan`."""
        for file in (file for file in folder.rglob("*") if file.is_file()):
            if file.name != "part-0.parquet" or file.parent.name == "samples":
                key = f"{prefix}/{file.relative_to(folder).as_posix()}"
                client.put_object(Bucket="traces", Key=key, Body=file.read_bytes())
        return f"s3://traces/{prefix}"

    return put


@pytest.fixture(scope="module")
def bucket(upload, hosts):
    return upload(hosts, "hosts")


def by_file_name(rows):
    return rows.with_columns(pl.selectors.ends_with("trace").str.extract(r"([^/\\]+)$"))


def test_sums_up_the_traces_and_lists_those_that_it_cannot_read(local):
    assert local.functions.select("function", "cpu_ns", "traces").rows() == [
        ("hot", 5 * 198 * MS, 5), ("miner", 398 * MS, 1), ("cold", 6 * 2 * MS, 6),
    ]  # fmt: skip
    assert by_file_name(local.outliers)["trace"].unique().to_list() == ["odd.sysprof"]
    assert by_file_name(local.failures)["trace"].to_list() == ["broken.sysprof", "gone.sysprof"]


@pytest.mark.thorough
def test_a_cluster_that_reads_s3_and_loses_a_worker_gives_the_same_tables(local, started, bucket):
    address, workers = started
    from distributed import Client

    with servers.eventually(lambda: Client(address, set_as_default=False), "Dask") as client:
        client.wait_for_workers(2)
    with progress.listening(lambda _stage, _done: workers[0].kill()):
        remote = sysprof.fleet([f"{bucket}/*.sysprof*", f"{bucket}/gone.sysprof"], scheduler=address)
    assert workers[0].wait()
    for name in ("traces", "functions", "causes", "outliers"):
        assert_frame_equal(by_file_name(getattr(remote, name)), by_file_name(getattr(local, name)))
    assert by_file_name(remote.failures)["trace"].to_list() == ["broken.sysprof", "gone.sysprof"]


def test_the_command_says_how_the_odd_trace_differs(started, hosts):
    shown = sysprof_command("fleet", hosts, "--scheduler", started[0])
    assert shown.line("6 traces") == "6 traces · 1.39 s of CPU · 1 more not read"
    assert shown.line("in miner") == "99.5% of its samples are in miner; usually 0.0%."
    assert "broken.sysprof is damaged" in shown.out


def test_a_trace_that_kills_its_worker_is_given_up_and_no_other(hosts):
    def count_or_die(trace):
        if trace.info.records > 300:
            os.kill(os.getpid(), signal.SIGTERM)
        return trace.samples.select(pl.len())

    mapped = sysprof.map_traces(count_or_die, [hosts / f"{name}.sysprof" for name in ("odd", "a")], workers=1)
    assert by_file_name(mapped.table()).rows() == [("a.sysprof", 200)]
    assert "died twice" in mapped.failures["message"].item()


def test_scans_and_pickles_traces_in_s3(bucket):
    counts = sysprof.scan(f"{bucket[:-2]}*/[ao]*.sysprof").samples.group_by("trace").len().sort("trace").collect()
    assert counts.rows() == [(f"{bucket}/a.sysprof", 200), (f"{bucket}/odd.sysprof", 400)]
    assert pickle.loads(pickle.dumps(sysprof.open(f"{bucket}/a.sysprof/"))).samples.collect().height == 200


def test_only_the_columns_that_a_query_needs_are_fetched(upload, tmp_path):
    """Proved by damaging the first column, which then cannot be read."""
    small_trace(hot_samples=100_000).save(tmp_path / "long")
    with (tmp_path / "long/keyed/events.parquet").open("r+b") as file:
        file.write(bytes(1000))
    samples = sysprof.open(upload(tmp_path / "long", "long")).samples
    assert samples.group_by("function").len().sort("len").collect().rows() == [("cold", 2), ("hot", 100_000)]
    with pytest.raises(Exception, match=r"Cannot read keyed/events\.parquet of s3://traces/long"):
        samples.select("event_id").collect()


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("s3://traces/hosts/a.sysprof", {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "answered SignatureDoesNotMatch"),
        ("s3://traces/hosts/a.sysprof", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "AccessDenied"),
        ("s3://traces/hosts/a.sysprof", {"AWS_PROFILE": "none"}, "ProfileNotFound"),
        ("s3://no-bucket/a.sysprof", {}, "does not exist"),
        (f"s3://{servers.KEY_ID}:wrong-secret@traces/hosts/a.sysprof", {}, "must not hold credentials"),
    ],
)
def test_a_refusal_names_its_cause_and_no_credential(bucket, monkeypatch, url, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    outcome = sysprof_command("report", url)
    assert (outcome.status, message in outcome.err) == (1, True), outcome.err
    assert not any(secret in outcome.err for secret in (servers.KEY_ID, servers.SECRET, "wrong-secret"))


def test_a_scheduler_that_is_not_there_is_a_clear_error(hosts, monkeypatch):
    monkeypatch.setattr("sysprof.many_traces.pools._CONNECT_TIMEOUT_S", 0.1)
    with socket.socket() as closed:
        closed.bind((servers.LOOPBACK, 0))
        with pytest.raises(sysprof.Error, match="No Dask scheduler answers"):
            sysprof.fleet(hosts, scheduler=f"tcp://{servers.LOOPBACK}:{closed.getsockname()[1]}")
