"""The perf program, and one run of `perf record`."""

import mmap
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.errors import Error

INSTALL = (
    "Install it: `sudo apt install linux-perf` (Debian), `sudo apt install linux-tools-$(uname -r)` (Ubuntu) or "
    "`sudo dnf install perf` (Fedora, RHEL)."
)
_START_TIMEOUT_S, _STOP_TIMEOUT_S, _QUERY_TIMEOUT_S = 120, 120, 30
_MOST_BUFFER_BYTES, _ALL_BUFFERS_BYTES = 16 << 20, 512 << 20
_UBUNTU_TOOLS = Path("/usr/lib")
_CHATTER = re.compile(r"\[ perf record.*|Error:|Warning:|Events (en|dis)abled")


class PerfMissingError(Error):
    pass


class Perf:
    """Raises PerfMissingError unless there is a perf that runs."""

    def __init__(self) -> None:
        # The user's own configuration could change what is recorded.
        self.environment = {**os.environ, "LC_ALL": "C", "PERF_CONFIG": os.devnull, "DEBUGINFOD_URLS": ""}
        on_path = shutil.which("perf")
        # Ubuntu's is a wrapper that wants the running kernel's own package, although any perf would do.
        others = sorted(map(str, _UBUNTU_TOOLS.glob("linux-tools*/**/perf")), reverse=True)
        for self.path in filter(None, (on_path, *others)):
            if version := re.match(r"perf version ?(.*)", self._ask("version")[1]):
                self.version: str = version[1]
                self._usage = self._ask("record", "-h")[1]
                return
        raise PerfMissingError(f"{on_path} does not run." if on_path else "perf is not installed.")

    def has(self, option: str) -> bool:
        return option in self._usage

    def knows_tracepoints(self) -> bool:
        """As on any use of a tracepoint, perf mounts tracefs if nobody has."""
        return self._ask("record", "--dry-run", "-e", "sched:sched_switch")[0] == 0

    def _ask(self, *arguments: str) -> tuple[int, str]:
        try:
            done = subprocess.run(
                [self.path, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                env=self.environment, timeout=_QUERY_TIMEOUT_S, start_new_session=True, check=False,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired):
            return 1, ""
        return done.returncode, done.stdout.decode(errors="replace")


def buffer_sizes(may_lock_memory: bool) -> list[int]:
    """Pages for each CPU, the most first. Other recordings of the same user may have taken part of the allowance."""
    cpus = os.cpu_count() or 1
    size_bytes = min(_MOST_BUFFER_BYTES, _ALL_BUFFERS_BYTES // cpus)
    limit_bytes = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if not may_lock_memory and limit_bytes != resource.RLIM_INFINITY:
        allowed_bytes = (procfs.setting("perf_event_mlock_kb") or 0) * 1024 + limit_bytes // cpus
        size_bytes = min(size_bytes, allowed_bytes - mmap.PAGESIZE)
    pages = 1 << max(size_bytes // mmap.PAGESIZE, 1).bit_length() - 1
    return [pages >> shift for shift in (0, 2, 4, 6) if not shift or pages >> shift >= 16]


class PerfRun:
    """perf's own workload is `cat`, on two pipes of ours. Its echo shows that recording has begun, and the end of its
    input stops perf cleanly, even if we are killed. In a session of its own, perf never gets the terminal's signals.
    """

    def __init__(self, perf: Perf, arguments: Sequence[str], output: int) -> None:
        """`output` is the descriptor of an empty file."""
        # Not a pipe: perf speaks before it finishes its file, and would die of that if we were gone.
        self._errors = os.fdopen(os.memfd_create("perf.log"), "r+b", buffering=0)
        self._said = b""
        # perf gets both ends: if we were killed, the end of this pipe would make it abandon its file.
        theirs, self._control = os.pipe()
        os.set_blocking(self._control, False)
        control = ["--control", f"fd:{theirs}"] if perf.has("--control") else []
        words = [perf.path, "record", "-o", f"/proc/self/fd/{output}", *control, *arguments]
        try:
            self._process = subprocess.Popen(
                [*words, "--", shutil.which("cat") or "/bin/cat"], bufsize=0, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=self._errors, env=perf.environment, start_new_session=True,
                pass_fds=(theirs, self._control, output),
            )  # fmt: skip
        except OSError as error:
            os.close(self._control)
            self._errors.close()
            raise Error(f"Cannot run {perf.path}: {error.strerror}.") from error
        finally:
            os.close(theirs)
        assert self._process.stdin and self._process.stdout
        self._input, self._echo = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    def began(self) -> bool:
        """Wait until it records, or has given up."""
        with suppress(OSError):
            self._input.write(b"\n")
        poller, deadline_s = select.poll(), time.monotonic() + _START_TIMEOUT_S
        poller.register(self._echo, select.POLLIN)
        while time.monotonic() < deadline_s:
            ended = not self.is_running()
            if poller.poll(100) or ended:
                if ended or not self._echo.read(1):
                    return False
                # A reader that falls behind loses events.
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self.pid, -10)
                return True
        self._kill()
        return False

    def flush(self) -> None:
        """perf writes only when a buffer is half full, or when it is spoken to."""
        with suppress(OSError):
            os.write(self._control, b"ping\n")

    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask_to_stop(self) -> None:
        self._input.close()

    def stop(self) -> None:
        if self._errors.closed:
            return
        self.ask_to_stop()
        with suppress(ProcessLookupError):
            # A fork of ours may hold the pipe open too, and somebody may have stopped perf.
            for number in (signal.SIGCONT, signal.SIGINT):
                self._process.send_signal(number)
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        while self.is_running() and time.monotonic() < deadline_s:
            time.sleep(0.01)
        self._kill()
        self._said = self._read_errors()
        os.close(self._control)
        self._echo.close()
        self._errors.close()

    def complaint(self) -> str:
        """The start of what perf said, or else how it ended."""
        lines = (line.strip() for line in self._read_errors().decode(errors="replace").splitlines())
        if said := [line for line in lines if line and not _CHATTER.fullmatch(line)]:
            return " ".join(said[:2]).rstrip(".:")[:300]
        status = self._process.returncode
        return f"it ended on signal {-status}" if status and status < 0 else f"it ended with status {status}"

    def _read_errors(self) -> bytes:
        return self._said if self._errors.closed else os.pread(self._errors.fileno(), 1 << 16, 0)

    def _kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
