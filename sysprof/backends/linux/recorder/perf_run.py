"""One run of `perf record`."""

import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from sysprof.backends.linux.recorder.perf import Perf
from sysprof.errors import Error

_START_TIMEOUT_S, _STOP_TIMEOUT_S, _ANSWER_TIMEOUT_S = 120, 120, 0.25
_CHATTER = re.compile(
    r"\[ perf record.*|Error:|Warning:|Events (en|dis)abled|Event \S+ (en|dis)abled"
    r"|WARNING: The use of --call-graph=dwarf may require.*"
)
_FINISHED = b"[ perf record: Captured and wrote"
_IN_MEMORY = "/dev/shm"


def scratch_file() -> BinaryIO:
    """Without a name, and in memory where that can be had, since the disk may be full."""
    return tempfile.TemporaryFile(dir=_IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None)


class PerfRun:
    """perf's own workload is `cat`, on two pipes of ours. Its echo shows that recording has begun, and the end of its
    input stops perf cleanly, even if we are killed. In a session of its own, perf never gets the terminal's signals.
    """

    def __init__(self, perf: Perf, arguments: Sequence[str], output: int) -> None:
        """`output` is the descriptor of an empty file."""
        # Not a pipe: perf speaks before it finishes its file, and would die of that if we were gone.
        self._errors = scratch_file()
        self._said = b""
        # perf gets both ends of each pipe: if we were killed, the end of one would make it abandon its file.
        (their_control, self._control), (self._answers, their_answers) = os.pipe(), os.pipe()
        pipes = (their_control, self._control, self._answers, their_answers)
        for descriptor in (self._control, self._answers, their_answers):
            os.set_blocking(descriptor, False)
        # perf 5.10 does not know `ping`, which wakes it just as well but gets no answer.
        self._is_answering = perf.has("--control") and perf.is_at_least(5, 12)
        control = ["--control", f"fd:{their_control},{their_answers}"] if perf.has("--control") else []
        words = [perf.path, "record", "-o", f"/proc/self/fd/{output}", *control, *arguments]
        try:
            self._process = subprocess.Popen(
                [*words, "--", shutil.which("cat") or "/bin/cat"], bufsize=0, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=self._errors, env=perf.environment, start_new_session=True,
                pass_fds=(*pipes, output),
            )  # fmt: skip
        except OSError as error:
            self._close_ours()
            raise Error(f"Cannot run {perf.path}: {error.strerror}.") from error
        finally:
            os.close(their_control)
            os.close(their_answers)
        assert self._process.stdin and self._process.stdout
        self._input, self._echo = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    def began(self) -> bool:
        """Wait until it records, or has given up."""
        with suppress(OSError):
            self._input.write(b"\n")
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline_s:
            ended = not self.is_running()
            if _is_readable(self._echo.fileno(), 0.1) or ended:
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
            os.read(self._answers, 1 << 16)  # those that nobody waited for
        with suppress(OSError):
            os.write(self._control, b"ping\n")

    def drain(self) -> None:
        """Have perf write what it holds. It answers before it writes, so only a second answer shows that it has."""
        for _ in range(2 if self._is_answering and self.is_running() else 0):
            self.flush()
            _is_readable(self._answers, _ANSWER_TIMEOUT_S)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask_to_stop(self) -> None:
        if self._input.closed:
            return
        # If perf's last write fills a compressed record, the rest stays in its compressor and is lost. So the last
        # write must be small.
        self.drain()
        self._input.close()

    def finish_file(self) -> None:
        """Returns when the file is whole. perf then takes some 30 ms for each tracepoint that it closes."""
        self.ask_to_stop()
        with suppress(ProcessLookupError):
            # A fork of ours may hold the pipe open too, and somebody may have stopped perf.
            for number in (signal.SIGCONT, signal.SIGINT):
                self._process.send_signal(number)
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        while self.is_running() and _FINISHED not in self._read_errors():
            if time.monotonic() > deadline_s:
                self._kill()
            time.sleep(0.005)

    def stop(self) -> None:
        if self._errors.closed:
            return
        self.finish_file()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_TIMEOUT_S)
        self._kill()
        self._said = self._read_errors()
        self._echo.close()
        self._close_ours()

    def complaint(self) -> str:
        """The start of what perf said, or else how it ended."""
        lines = (line.strip() for line in self._read_errors().decode(errors="replace").splitlines())
        if said := [line for line in lines if line and not _CHATTER.fullmatch(line)]:
            return " ".join(said[:2]).rstrip(".:")[:300]
        status = self._process.returncode
        return f"it ended on signal {-status}" if status and status < 0 else f"it ended with status {status}"

    def _read_errors(self) -> bytes:
        return self._said if self._errors.closed else os.pread(self._errors.fileno(), 1 << 16, 0)

    def _close_ours(self) -> None:
        os.close(self._control)
        os.close(self._answers)
        self._errors.close()

    def _kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()


def _is_readable(descriptor: int, timeout_s: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(timeout_s * 1000))
