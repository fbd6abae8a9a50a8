"""Calls wpr.exe, and explains its failures. Its text is localised, so only its exit status is trusted."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from sysprof.errors import Error

NOT_ELEVATED, ALREADY_RUNNING, NOT_RUNNING, OVERLAPPED = 0xC5585011, 0xC5583001, 0xC5583000, 0xC5580601
ELEVATE = "Open the terminal with `Run as administrator`."
INSTALL = "It comes with Windows 10 and later, and with the Windows Performance Toolkit of the ADK."

_EXPLANATIONS = {
    NOT_ELEVATED: f"it needs an elevated terminal. {ELEVATE}",
    ALREADY_RUNNING: "a recording with our profile is already running. `sysprof doctor` shows how to end it.",
    NOT_RUNNING: "our recording is no longer running. Another tool may have ended it; record again.",
    0xC5583014: "another tool holds the kernel's collector. End its recording; `logman query -ets` lists them.",
    OVERLAPPED: "another wpr call is still at work. Wait for it, and try again.",
    0x80010106: "it failed while it made PDBs for .NET. A newer wpr, from the ADK, can skip that step.",
    0x800705AA: "too many ETW loggers are running. End some; `logman query -ets` lists them.",
    0x80071069: "our recording is gone, which can follow a full disk. Free some space, and record again.",
    0x80070070: "the disk is full. Free some space, or record elsewhere with -o.",
}
_TIMEOUT_S, STOP_TIMEOUT_S = 120, 3600
_PAUSES_S = (0.5, 1, 2, 4)


class WprError(Error):
    def __init__(self, action: str, status: int | None, cause: str) -> None:
        super().__init__(f"wpr {action} failed{f' ({status:#010x})' if status else ''}: {cause}")
        self.status = status


def find_program(name: str) -> Path | None:
    """Never in the current folder, which Windows would try first: this runs elevated."""
    folders = [*os.get_exec_path(), str(Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32"))]
    suffixes = (".exe", ".cmd") if sys.platform == "win32" else ("",)
    paths = (Path(folder, name + suffix) for folder in folders for suffix in suffixes)
    return next((path for path in paths if path.is_absolute() and os.path.isfile(path)), None)  # noqa: PTH113


class Wpr:
    def __init__(self, folder: Path, on_launch: Callable[[int], None] = lambda _pid: None) -> None:
        """It runs in `folder`."""
        path = find_program("wpr")
        if path is None:
            raise Error(f"wpr.exe is not installed. {INSTALL}")
        self.path, self._folder, self._on_launch = path, folder, on_launch

    def call(self, *arguments: str, timeout_s: float = _TIMEOUT_S) -> str:
        status, said = self._run(arguments, timeout_s)
        for pause_s in _PAUSES_S:
            if status == OVERLAPPED:
                time.sleep(pause_s)
                status, said = self._run(arguments, timeout_s)
        if status:
            lines = [line.strip() for line in said.splitlines() if line.strip() and "Microsoft" not in line]
            raise WprError(
                arguments[0], status, _EXPLANATIONS.get(status) or " ".join(lines)[:300] or "no reason given."
            )
        return said

    def stop_options(self) -> list[str]:
        """Those of ours that this version has."""
        usage = self._run(("-help", "stop"), _TIMEOUT_S)[1].lower()
        return [option for option in ("-skipPdbGen", "-compress") if option.lower() in usage]

    def sample_interval(self) -> int:
        """In units of 100 ns."""
        if found := re.search(r"[=:]\s*(\d+)\s*\[", self.call("-profint")):
            return int(found[1])
        raise Error("wpr -profint gave no interval, so a new one could not be put back. Leave out -F.")

    def _run(self, arguments: tuple[str, ...], timeout_s: float) -> tuple[int, str]:
        try:
            # In a group of its own, a second Ctrl-C does not end it half-way.
            process = subprocess.Popen(
                [self.path, *arguments], cwd=self._folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT, creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            raise WprError(arguments[0], None, f"{self.path} does not run: {error.strerror}.") from error
        with process:
            self._on_launch(process.pid)
            try:
                said = process.communicate(timeout=timeout_s)[0]
            except subprocess.TimeoutExpired as error:
                process.kill()
                raise WprError(arguments[0], None, f"it did not end within {timeout_s:g} s.") from error
        return hresult(process.returncode), said.replace(b"\0", b"").decode(errors="replace")


def hresult(returncode: int) -> int:
    return returncode & 0xFFFFFFFF
