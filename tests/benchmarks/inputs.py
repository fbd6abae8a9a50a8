"""Makes the benchmark's inputs and finds its peers. Each is made once and kept in the benchmark's folder."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.needs import CORPUS, WORKLOADS

CHURN_HZ = 20_000
MANY_EVENTS = 20_000_000
PLANTED_FLAGS = ["-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"]
SCHEDULER_EVENTS = ["-e", "sched:sched_switch", "-e", "sched:sched_waking", "-e", "sched:sched_wakeup_new"]
PYTHON_WORK = """
import json, re, time
while time.process_time() < 26:
    json.loads(json.dumps([re.sub("[aeiou]", "", str(n) * 9) for n in sorted(range(9000), key=str)], indent=1))
"""


class Inputs:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    def made(self, name, make):
        path = self.folder / name
        if not path.exists():
            print(f"Making {name} ...", file=sys.stderr)
            make(partial := self.folder / "partial")
            partial.rename(path)
        return path

    def planted(self):
        return self.made("planted", lambda out: _run("cc", *PLANTED_FLAGS, WORKLOADS / "planted.c", "-o", out))

    def recording(self, name, *words):
        return self.made(name, lambda out: _run("perf", "record", "-q", "-N", "-o", out, *words))

    def churn(self):
        return self.recording(
            "churn.data", "-e", "cpu-clock", "-g", "-F", str(CHURN_HZ), "--", self.planted(), "churn", "100"
        )

    def pingpong(self, events=3_000_000):
        """On one CPU and never preempted by a wake-up, a round is two switches and two wake-ups on any machine."""
        work = ["taskset", "-c", "0", "chrt", "--batch", "0", self.planted(), "pingpong", str(events // 4)]
        return self.recording(f"pingpong-{events}-events.data", "-a", "-m", "4096", *SCHEDULER_EVENTS, "--", *work)

    def dwarf(self):
        options = ["-e", "cpu-clock", "-F", "4000", "--call-graph", "dwarf", "-m", "4096"]
        return self.recording("dwarf.data", *options, "--", sys.executable, "-c", PYTHON_WORK)

    def real_etl(self):
        def unpack(out):
            with zipfile.ZipFile(CORPUS / "etl" / "net.4.5.2.x64.etl.zip") as archive:
                out.write_bytes(archive.read(next(name for name in archive.namelist() if name.endswith(".etl"))))

        return self.made("net.4.5.2.x64.etl", unpack)

    def built_etl(self, size_bytes):
        from tests.support.etl_builder import write_large

        return self.made(f"built-{size_bytes >> 20}.etl", lambda out: write_large(out, size_bytes))

    def samply(self):
        program = Path(shutil.which("samply") or self.folder / "samply" / "bin" / "samply")
        if not program.exists():
            _run("micromamba", "create", "-q", "-y", "-p", program.parents[1], "-c", "conda-forge", "samply")
        return program

    def dissect_python(self):
        """dissect.etl is AGPL, so it stays in an environment of its own."""
        python = self.folder / "dissect" / "bin" / "python"
        if not list(python.parents[1].glob("lib/*/site-packages/dissect/etl")):
            _run(sys.executable, "-m", "venv", python.parents[1])
            _run(python, "-m", "pip", "install", "--quiet", "dissect.etl==3.14")
        return python


def _run(*command):
    try:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The benchmark needs root, perf, cc and micromamba: {error}")
