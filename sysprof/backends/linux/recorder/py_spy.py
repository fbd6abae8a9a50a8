"""One run of py-spy on one process. docs/python.md says why it is run this way."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.observer import Recording
from sysprof.backends.recorder.journal import create_private

RUN_S = 30
"""py-spy keeps all in memory until it ends. Short runs bound that, and what a kill loses or leaves running."""

# py-spy's times count from a moment that it does not state. It lies between the first lines of these two loggers
# (`record_samples` in its src/main.rs makes the writer and then the sampler), and they are stamped to the nanosecond.
_LOGGERS = "py_spy::config=info,py_spy::python_process_info=info"
_STAMP = re.compile(r"^\[(\d{4}-\S+Z) ", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:Error: (.+)|(Permission Denied))", re.MULTILINE)
_FAILED_READINGS = re.compile(r"Errors: (\d+)")
_MOST_FAILED_SHARE = 0.5
_STOP_TIMEOUT_S = 5


def find_py_spy() -> str | None:
    """pip puts it beside sysprof's own command, which need not be on PATH."""
    folders = (sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), os.environ.get("PATH"))
    return shutil.which("py-spy", path=os.pathsep.join(filter(None, folders)))


class PySpyRun:
    def __init__(self, program: str, recording: Recording, pid: int, rate_hz: int, with_waits: bool) -> None:
        self.pid, self.rate_hz = pid, rate_hz
        self._journal, self._with_waits = recording.journal, with_waits
        self.started_ns = time.monotonic_ns()
        self._epoch_offset_ns = time.time_ns() - time.monotonic_ns()
        self._output = recording.folder.absolute() / f"python-{pid}-{self.started_ns}.json"
        os.close(create_private(self._output))
        self._log = self._output.with_suffix(".log")
        arguments = [
            program, "record", f"--pid={pid}", f"--rate={rate_hz}", f"--duration={RUN_S}", f"--output={self._output}",
            "--format=chrometrace", "--threads", "--nonblocking", "--full-filenames",
            *(["--idle"] if with_waits else []),
        ]  # fmt: skip
        with os.fdopen(create_private(self._log), "wb") as log:
            self._process = recording.helpers.start(arguments, stdout=log, stderr=log, env={"RUST_LOG": _LOGGERS})
        # A reading is stamped by another thread than takes it. On a busy machine that would come milliseconds late.
        self._is_never_preempted = False
        with suppress(OSError):
            os.sched_setscheduler(self._process.pid, os.SCHED_FIFO, os.sched_param(1))
            self._is_never_preempted = True

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def cpu_share(self) -> float:
        """Of one CPU, since it started."""
        status = procfs.status(self._process.pid)
        cpu_s = status.cpu_ticks / os.sysconf("SC_CLK_TCK") if status else 0
        return cpu_s * 1e9 / (time.monotonic_ns() - self.started_ns)

    def complaint(self) -> str:
        found = _COMPLAINT.search(self._log.read_text(errors="replace"))
        return (found[1] or found[2]) if found else f"it ended with status {self.exit_code}"

    def ask_to_stop(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def finish(self) -> None:
        """Wait for its end, and keep what it wrote. This is slow, so the watcher's thread must not call it."""
        try:
            self._process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        try:
            if self._output.stat().st_size:
                self._keep()
        except (OSError, ValueError) as error:
            self._journal.problem("python_unreadable", 1, f"Some Python stacks could not be kept ({error}).")
        finally:
            self._output.unlink(missing_ok=True)
            self._log.unlink(missing_ok=True)

    def _keep(self) -> None:
        import zstandard

        log = self._log.read_text(errors="replace")
        earliest_ns, latest_ns = map(self._monotonic_ns, _STAMP.findall(log)[:2])
        # A reading that fails leaves no mark, and so passes for one that found no change.
        failed = sum(map(int, _FAILED_READINGS.findall(log)))
        if failed > _MOST_FAILED_SHARE * self.rate_hz * max((time.monotonic_ns() - earliest_ns) / 1e9, 1):
            raise ValueError("py-spy failed in too many of its readings")
        doubt_ns = 0 if self._is_never_preempted else latest_ns - earliest_ns
        packed = Path(f"{self._output}.zst")
        with self._output.open("rb") as plain, os.fdopen(create_private(packed), "wb") as file:
            zstandard.ZstdCompressor(level=1).copy_stream(plain, file)
        self._journal.write(
            "python_stacks", pid=self.pid, time_ns=earliest_ns, name=packed.name, doubt_ns=doubt_ns,
            rate_hz=self.rate_hz, with_waits=int(self._with_waits),
        )  # fmt: skip

    def _monotonic_ns(self, stamp: str) -> int:
        return round(datetime.fromisoformat(stamp).timestamp() * 1e6) * 1000 - self._epoch_offset_ns
