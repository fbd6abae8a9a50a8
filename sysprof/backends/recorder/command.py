"""Runs the recorded command, with no shell in between."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sysprof.backends.recorder.owner import Owner
from sysprof.backends.recorder.request import Request
from sysprof.errors import Error

_GRACE_S = 3.0
_UNREAPED_S = 0.02
"""Its exact counters can be read from /proc only between its exit and our reaping it."""


class Command:
    """It starts from a thread that does nothing else. perf can attach to that thread beforehand and follow its
    children, so that even a recording without privileges has the command from its first instruction.
    """

    def __init__(self, request: Request, owner: Owner | None) -> None:
        self._request, self._owner = request, owner
        self._program = _find_program(request)
        self._process: subprocess.Popen[bytes] | None = None
        self._failure: Exception | None = None
        self._wanted = False
        self._go, self._started, self._ended, self._closed = (threading.Event() for _ in range(4))
        self._launcher = threading.Thread(target=self._run, name="sysprof-launcher", daemon=True)
        self._launcher.start()

    @property
    def launcher_tid(self) -> int | None:
        return self._launcher.native_id

    @property
    def status(self) -> int | None:
        """As `subprocess` gives it: -N for signal N. None while it runs."""
        return self._process.returncode if self._process else None

    def start(self) -> int:
        self._wanted = True
        self._go.set()
        self._started.wait()
        if self._process is None:
            cause = getattr(self._failure, "strerror", None) or self._failure
            advice = "Check the file and its permissions."
            if getattr(self._failure, "errno", None) in (errno.ENOEXEC, errno.ENOENT):
                advice = "A script needs a #! line that names an installed interpreter."
            raise Error(f"Cannot run {self._request.command[0]}: {cause}. {advice}") from self._failure
        return self._process.pid

    def wait(self, timeout_s: float) -> bool:
        return self._ended.wait(timeout_s)

    def end(self, received: int | None, descendants: Callable[[int], Iterable[int]]) -> None:
        """Pass on the signal that we got, and then SIGTERM. A command that outlasts both is never killed."""
        if self._process is None or self._ended.is_set():
            return
        if sys.platform == "win32":
            if not (received and self.wait(_GRACE_S)):
                self._process.terminate()
                self.wait(_GRACE_S)
            return
        for number in dict.fromkeys((received or signal.SIGTERM, signal.SIGTERM)):
            # The terminal has sent its keys' signals to the whole job, and a second Ctrl-C often means "no clean-up".
            if not (number in (signal.SIGINT, signal.SIGQUIT) and _is_foreground_job()):
                for pid in (self._process.pid, *descendants(self._process.pid)):
                    with suppress(OSError):
                        os.kill(pid, number)
            if self.wait(_GRACE_S):
                return

    def close(self) -> None:
        self._go.set()
        self._closed.set()

    def _run(self) -> None:
        self._go.wait()
        try:
            if self._wanted:
                self._process = subprocess.Popen(self._request.command, **self._options())
        except Exception as error:  # `start` raises it in the caller's thread
            self._failure = error
        self._started.set()
        if self._process:
            if sys.platform == "linux":
                with suppress(ChildProcessError):
                    os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
                time.sleep(_UNREAPED_S)
            self._process.wait()
        self._ended.set()
        # perf would take this thread's exit for the end of its work.
        self._closed.wait()

    def _options(self) -> dict[str, Any]:
        request, owner = self._request, self._owner
        options: dict[str, Any] = {"stdin": request.stdin, "stdout": request.stdout, "stderr": request.stderr}
        environment = request.environment
        if owner:
            environment = {**(environment or os.environ), **owner.variables}
        if request.runtimes:
            from sysprof.backends.linux.recorder.runtime_switches import runtime_switches

            environment = {**(environment or os.environ), **runtime_switches(environment or os.environ)}
        options["env"] = environment
        if sys.platform == "win32":
            return options | {"executable": self._program}
        # Descriptors that we inherited, such as make's job server, are the command's too. Our own close at the exec.
        options["close_fds"] = False
        if owner:
            options |= {"user": owner.uid, "group": owner.gid, "extra_groups": owner.groups}
        return options


def _find_program(request: Request) -> str:
    name = request.command[0]
    if found := shutil.which(name, path=(request.environment or os.environ).get("PATH")):
        return found
    if os.path.dirname(name) and os.path.exists(name):  # noqa: PTH110, PTH120
        raise Error(f"Cannot run {name}: it is not an executable file.")
    if os.path.isfile(name):  # noqa: PTH113
        raise Error(f"Cannot run {name}: it is not on PATH. For the file in this folder, write .{os.sep}{name}.")
    if len(name.split()) > 1:
        raise Error(f"Cannot run {name!r}: no such program. No shell is used, so give each word on its own.")
    advice = "sudo has a PATH of its own, so give the whole path." if "SUDO_UID" in os.environ else "Check the name."
    raise Error(f"Cannot run {name!r}: no such program. {advice}")


def _is_foreground_job() -> bool:
    if sys.platform != "win32":
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
