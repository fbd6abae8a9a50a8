#!/usr/bin/env python3
"""Runs sysprof or its checks from this checkout. Needs only Python: it makes and fills .venv by itself.

python3 run.py demo         or any other sysprof command
python3 run.py test         the tests; further words go to pytest
python3 run.py lint         ruff, mypy and import-linter
python3 run.py benchmark    see docs/performance.md
python3 run.py fuzz         see docs/development.md
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
OLDEST_PYTHON = (3, 11)


def make_environment() -> None:
    make = [sys.executable, "-m", "venv", "--clear", str(VENV)]
    if subprocess.run(make, capture_output=True, check=False).returncode == 0:
        return
    # Debian leaves ensurepip out of its Python. The machine's own pip can stand in.
    seed = [sys.executable, "-m", "pip", "--python", str(PYTHON), "install", "--quiet", "pip"]
    if subprocess.call([*make, "--without-pip"]) or subprocess.call(seed):
        shutil.rmtree(VENV, ignore_errors=True)
        sys.exit(f"Cannot make {VENV}. On Debian or Ubuntu, run: sudo apt install python3-venv")


def install(with_tools: bool) -> None:
    """Once for each state of the pinned versions, and each place of the checkout."""
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")) + os.fsencode(ROOT)
    stamps = [VENV / f"installed-{kind}-{hashlib.sha256(inputs).hexdigest()[:16]}" for kind in ("tools", "product")]
    if PYTHON.exists() and any(stamp.exists() for stamp in stamps[: 1 if with_tools else 2]):
        return
    print("Installing into .venv (first run only) ...", file=sys.stderr)
    if not PYTHON.exists():
        make_environment()
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt"]
    if subprocess.call([*pip, "--editable", ".[dev]" if with_tools else "."], cwd=ROOT, stdout=sys.stderr):
        sys.exit("pip could not install the dependencies. Check its message above, and run this again.")
    stamps[0 if with_tools else 1].touch()


def main(words: list[str]) -> int:
    python, rest = str(PYTHON), words[1:]
    tools = {
        "test": [[python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup", *rest]],
        "lint": [
            [python, "-m", "ruff", "check"],
            [python, "-m", "ruff", "format", "--check"],
            [python, "-m", "mypy"],
            [str(SCRIPTS / "lint-imports")],
        ],
        "benchmark": [[python, "-m", "tests.benchmarks.compare", *rest]],
        "fuzz": [[python, "-m", "tests.fuzzing.campaign", *rest]],
    }
    commands = tools.get(words[0]) if words else None
    install(with_tools=commands is not None)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child too, which decides what it means
    if commands is None:
        return subprocess.call([python, "-m", "sysprof", *words])
    # Tests and the benchmark start sysprof hundreds of times, and each start would compile its Python again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    return int(any([subprocess.call(command, cwd=ROOT) for command in commands]))  # noqa: C419 (run them all)


if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"sysprof needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    sys.exit(main(sys.argv[1:]))
