"""Records on Windows, under an instance name that no other recording has."""

import os
import secrets
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from sysprof import progress
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.request import Request
from sysprof.backends.windows.recorder import profile
from sysprof.backends.windows.recorder.wpr import (
    ALREADY_RUNNING,
    NOT_ELEVATED,
    NOT_RUNNING,
    STOP_TIMEOUT_S,
    Wpr,
    WprError,
)
from sysprof.errors import Error

INSTANCE_PATTERN = r"sysprof_(\d+)_[0-9a-f]{8}"
_INTERVALS_PER_S, _SHORTEST_INTERVAL = 10_000_000, 1221
_PROFILE_FILE = "sysprof.wprp"


class WprRecorder:
    def __init__(self, request: Request, folder: Path, journal: Journal) -> None:
        if request.calls:
            raise Error("Calls cannot be counted on Windows, which has no uprobes. Leave out --calls.")
        if request.frequency_hz and request.frequency_hz * _SHORTEST_INTERVAL > _INTERVALS_PER_S:
            raise Error(f"Windows samples at most {_INTERVALS_PER_S // _SHORTEST_INTERVAL:,} times a second. Lower -F.")
        self.gaps: list[Check] = []
        self.cautions: list[str] = []
        self._request, self._folder, self._journal = request, folder.absolute(), journal
        self._wpr = Wpr(self._folder, lambda pid: journal.write("recorder_tree", pid=pid))
        self._instance = ("-instancename", f"sysprof_{os.getpid()}_{secrets.token_hex(4)}")
        self._unmerged = self._folder / "unmerged"
        self._undo = ExitStack()

    def start(self, launcher_tid: int | None) -> None:
        stop_options = self._wpr.stop_options()
        (self._folder / _PROFILE_FILE).write_text(profile.profile(self._request), encoding="utf-8")
        self._unmerged.mkdir()
        if self._request.frequency_hz:
            self._set_interval(round(_INTERVALS_PER_S / self._request.frequency_hz))
        # Without -filemode, WPR keeps its newest events in memory, and `-stop` saves those.
        mode = () if self._request.last_s else ("-filemode", "-recordtempto", str(self._unmerged))
        if not mode:
            self.cautions.append(
                "WPR keeps the newest events that fit its buffers, which may be less than --last asks."
            )
        try:
            # The profile's name is relative, since a `!` in the folder's would be taken for the separator.
            profile_name = f"{_PROFILE_FILE}!{profile.NAME}"
            self._wpr.call("-start", profile_name, *mode, *self._instance)
        except BaseException as error:
            if not (isinstance(error, WprError) and error.status in (NOT_ELEVATED, ALREADY_RUNNING)):
                self._cancel()
            raise
        self._undo.callback(self._finish, stop_options)

    def tick(self) -> int:
        size_bytes = 0
        for path in self._unmerged.glob("*"):
            with suppress(OSError):
                size_bytes += path.stat().st_size
        return size_bytes

    def failure(self) -> None:
        """wpr tells only when it is asked to stop."""

    def distortion(self) -> None:
        """Windows has no cheap count of events to go by."""

    def is_running(self, pid: int) -> bool:
        return is_running(pid)

    def descendants(self, pid: int) -> tuple[()]:
        """The console gives Ctrl-C to all of them."""
        return ()

    def stop(self) -> None:
        self._undo.close()

    def wait_until_gone(self) -> None:
        """wpr has ended by the time that `stop` returns."""

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._unmerged, ignore_errors=True)

    def _set_interval(self, interval: int) -> None:
        """It is one setting for the whole machine."""
        before = self._wpr.sample_interval()
        if interval != before:
            self._wpr.call("-setprofint", str(interval))
            self._undo.callback(self._restore_interval, before)

    def _restore_interval(self, interval: int) -> None:
        try:
            self._wpr.call("-setprofint", str(interval))
        except WprError as error:
            advice = f"Put the machine's sampling rate back with `wpr -setprofint {interval}`."
            self._journal.problem("not_restored", 1, f"{error} {advice}")

    def _finish(self, options: list[str]) -> None:
        merged = self._folder / "trace.etl"
        try:
            with suppress(Exception):  # whoever listens must not keep the logger running
                progress.report("Stopping WPR, which can take a minute")
            self._wpr.call("-stop", str(merged), "sysprof", *options, *self._instance, timeout_s=STOP_TIMEOUT_S)
        except BaseException as error:
            # Cancelling deletes the logger's files.
            saved = self._rescue_unmerged(merged)
            self._cancel()
            if not (saved and isinstance(error, WprError)):
                raise
            outcome = "What it had written is kept, but may lack its end, and the ids that match modules with PDBs."
            self._journal.problem("recording_cut_short", 1, f"{error} {outcome}")

    def _rescue_unmerged(self, merged: Path) -> bool:
        """Each collector has a file. They take the place of a half-merged one, and later open as one trace."""
        target = merged
        for number, path in enumerate(sorted(self._unmerged.glob("*.etl")), 2):
            with suppress(OSError):
                if path.stat().st_size:
                    target.unlink(missing_ok=True)
                    try:
                        target.hardlink_to(path)  # needs no space
                    except OSError:
                        shutil.copyfile(path, target)
                    target = merged.with_stem(f"{merged.stem}-{number}")
        return merged.is_file() and merged.stat().st_size > 0

    def _cancel(self) -> None:
        try:
            self._wpr.call("-cancel", *self._instance)
        except WprError as error:
            if error.status != NOT_RUNNING:
                advice = f"If it still runs, end it with `wpr -cancel {' '.join(self._instance)}`."
                self._journal.problem("not_restored", 1, f"{error} {advice}")


def is_running(pid: int) -> bool:
    if sys.platform == "win32":
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return bool(_winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT)
        finally:
            _winapi.CloseHandle(handle)
    # Only the tests' stand-in for wpr runs on other systems.
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True
