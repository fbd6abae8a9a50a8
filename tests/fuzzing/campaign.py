"""Fuzzes each parser in a process of its own, and keeps one input for each distinct fault."""

import argparse
import faulthandler
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

HANG_S = 60
MEMORY_CAP_BYTES = 2 << 30


class Runner:
    def __init__(self, name, folder, findings):
        from tests.fuzzing.targets import TARGETS

        self.name, self.target, self.folder, self.findings = name, TARGETS[name], folder, findings
        self.tally = {"inputs": 0, "refused": 0, "faults": 0}
        self._seen = set()

    def run(self, data):
        # If the process dies, these two files tell the parent how far it got and on what.
        (self.folder / "current").write_bytes(data)
        self.tally["inputs"] += 1
        (self.folder / "tally").write_text(json.dumps(self.tally))
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        try:
            self.target.digest(data, self.folder)
        except self.target.allowed:
            self.tally["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in polars is no Exception
            self._keep(data, error)
        if sys.platform == "linux":
            import resource

            if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10 > MEMORY_CAP_BYTES:
                print(f"{self.name}: memory grew beyond the cap", file=sys.stderr)
                os._exit(1)

    def _keep(self, data, error):
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        place = f"{self.name}-{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
        self.tally["faults"] += 1
        if place not in self._seen:
            self._seen.add(place)
            (self.findings / f"{place}.bin").write_bytes(data)
            (self.findings / f"{place}.txt").write_text("".join(traceback.format_exception(error)))


def mutated(seeds, seed):
    """Without end."""
    from tests.support.binaries import mutations

    chance = random.Random(seed)
    while True:
        yield from mutations(chance.choice(seeds), 8, chance.random())


def work(name, folder, options):
    if options.guided:
        import atheris

        with atheris.instrument_imports(include=["sysprof", "sysprof_parsers"]):
            runner = Runner(name, folder, options.findings)
            seeds = runner.target.seeds(folder)
            for seed in seeds:  # imports what is loaded on first use
                runner.run(seed)
        (folder / "corpus").mkdir()
        for index, seed in enumerate(seeds):
            (folder / "corpus" / str(index)).write_bytes(seed)
        flags = [f"-max_total_time={options.seconds}", f"-seed={options.seed}", "-verbosity=0", "-rss_limit_mb=0"]
        atheris.Setup([name, str(folder / "corpus"), *flags, f"-artifact_prefix={options.findings}/"], runner.run)
        atheris.Fuzz()
    runner = Runner(name, folder, options.findings)
    seeds = runner.target.seeds(folder)
    for seed in seeds:
        runner.run(seed)
    end_s = time.monotonic() + options.seconds
    for data in itertools.takewhile(lambda _: time.monotonic() < end_s, mutated(seeds, options.seed)):
        runner.run(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all of tests/fuzzing/targets.py")
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--guided", action="store_true", help="by coverage; needs atheris, and a plain run before it")
    parser.add_argument("--findings", type=Path, default=Path(tempfile.gettempdir()) / "sysprof-findings")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.findings.mkdir(exist_ok=True)
    if options.worker:
        return work(options.targets[0], options.worker, options)

    from tests.fuzzing.targets import TARGETS

    faults = 0
    for name in options.targets or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            shared = [f"--{key}={vars(options)[key]}" for key in ("seconds", "seed", "findings")]
            command = [sys.executable, "-m", __spec__.name, name, *shared, *["--guided"] * options.guided]
            ended = subprocess.run([*command, f"--worker={folder}"], capture_output=True, check=False)
            if not (folder / "tally").exists():
                sys.exit(ended.stderr.decode(errors="replace"))
            tally = json.loads((folder / "tally").read_text())
            if ended.returncode:
                tally["faults"] += 1
                (options.findings / f"{name}-died.bin").write_bytes((folder / "current").read_bytes())
                (options.findings / f"{name}-died.txt").write_bytes(ended.stderr[-20_000:])
        faults += tally["faults"]
        print(f"{name:20}", *(f"{count:9,} {what}" for what, count in tally.items()), flush=True)
    return f"The inputs and their tracebacks are in {options.findings}" if faults else None


if __name__ == "__main__":
    sys.exit(main())
