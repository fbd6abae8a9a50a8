"""The rules of `record --until`. Each is asked a few times a second whether it has fired."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from sysprof import text, times
from sysprof.errors import Error

_FORMS = "`cpu > 90% for 5s`, `cpu(nginx) > 150% for 5s`, `disk > 50ms`, `log FILE ~ REGEX` or `exit 1234`"
_CPU = re.compile(r"cpu\s*(?:\(\s*(.+?)\s*\))?\s*>\s*(\d+\.?\d*)\s*%?(?:\s*for\s+(\S.*))?")
_DISK = re.compile(r"disk\s*>\s*(\d.*)")
_LOG = re.compile(r"log\s+(\S.*?)\s+~\s+(.+)")
_EXIT = re.compile(r"exit\s+(\S.*)")
_MOST_LOG_BYTES, _MOST_QUOTED = 16 << 20, 200
_NAMES_EVERY_S = 1.0


class Trigger(Protocol):
    def check(self) -> str | None:
        """What has happened, if the rule has fired."""


def parse_trigger(rule: str, is_running: Callable[[int], bool] | None = None) -> Trigger:
    """Without `is_running` it only checks the rule's form."""
    rule = rule.strip()
    if found := _LOG.fullmatch(rule):
        return _LogLine(Path(found[1]).expanduser(), found[2])
    if (found := _EXIT.fullmatch(rule)) and (found[1].isdecimal() or sys.platform == "linux"):
        return _Exit(found[1], is_running)
    if sys.platform != "linux":
        raise Error(f"{rule!r} is not a rule for this system. Write `log FILE ~ REGEX` or `exit 1234`.")
    if found := _CPU.fullmatch(rule):
        if found[1] is None and float(found[2]) >= 100:
            raise Error(f"{rule!r} can never fire: the machine's CPU is a share of all its CPUs, so at most 100%.")
        return _BusyCpu(found[1], float(found[2]) / 100, times.duration_ns(found[3] or "1s") / 1e9)
    if found := _DISK.fullmatch(rule):
        return _SlowDisk(times.duration_ns(found[1], "ms"))
    raise Error(f"{rule!r} is not a rule. Write {_FORMS}.")


class _LogLine:
    """Only lines that are added count. A log that is rotated or emptied is followed."""

    def __init__(self, path: Path, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern)
        except re.error as error:
            raise Error(f"{pattern!r} is not a regular expression: {error}.") from error
        if not path.parent.is_dir() or (path.exists() and not (path.is_file() and os.access(path, os.R_OK))):
            raise Error(f"Cannot follow {path}: it must be a file that can be read, or one yet to be made.")
        self._path, self._unfinished = path, b""
        self._inode, self._position = (path.stat().st_ino, path.stat().st_size) if path.exists() else (0, 0)

    def check(self) -> str | None:
        try:
            found = self._path.stat()
            if found.st_ino != self._inode or found.st_size < self._position:
                self._inode, self._position, self._unfinished = found.st_ino, 0, b""
            if found.st_size == self._position:
                return None
            with self._path.open("rb") as log:
                log.seek(self._position)
                added = log.read(_MOST_LOG_BYTES)
        except OSError:
            return None
        self._position += len(added)
        whole, _, self._unfinished = (self._unfinished[-_MOST_LOG_BYTES:] + added).rpartition(b"\n")
        line = next(filter(self._pattern.search, whole.decode(errors="replace").splitlines()), None)
        return None if line is None else f"{self._path.name}: {text.printable(line[:_MOST_QUOTED])}"


class _Exit:
    def __init__(self, who: str, is_running: Callable[[int], bool] | None) -> None:
        self._who, self._is_running = who, is_running or (lambda _pid: True)
        self._pids = _pids_of(who) if is_running else []
        if who.isdecimal() and not self._is_running(int(who)):
            raise Error(f"No process has the id {who}.")
        self._listed_s = time.monotonic()

    def check(self) -> str | None:
        if ended := [pid for pid in self._pids if not self._is_running(pid)]:
            return f"process {ended[0]} ended"
        if time.monotonic() - self._listed_s >= _NAMES_EVERY_S:
            self._pids, self._listed_s = _pids_of(self._who), time.monotonic()
        return None


class _BusyCpu:
    """The mean over the last `for_s`. A process's is in CPUs, as in top, and the machine's is a share of all."""

    def __init__(self, who: str | None, level: float, for_s: float) -> None:
        self._who, self._level, self._for_s = who, level, for_s
        self._readings: deque[tuple[float, float]] = deque()
        self._ticks_of: dict[int, int | None] = {}
        self._listed_s, self._ticks = -_NAMES_EVERY_S, 0

    def check(self) -> str | None:
        now_s, busy_s = time.monotonic(), self._busy_ticks() / os.sysconf("SC_CLK_TCK")
        self._readings.append((now_s, busy_s))
        while len(self._readings) > 2 and now_s - self._readings[1][0] >= self._for_s:
            self._readings.popleft()
        then_s, before_s = self._readings[0]
        if now_s - then_s < max(self._for_s, 0.1) or (share := (busy_s - before_s) / (now_s - then_s)) <= self._level:
            return None
        return f"{self._who or 'the machine'} used {share:.0%} CPU for {now_s - then_s:.1f} s"

    def _busy_ticks(self) -> float:
        from sysprof.backends.linux.recorder import procfs

        if self._who is None:
            user, nice, system, _idle, _iowait, irq, softirq = map(int, procfs.read("/proc/stat").split()[1:8])
            return (user + nice + system + irq + softirq) / (os.cpu_count() or 1)
        if time.monotonic() - self._listed_s >= _NAMES_EVERY_S:
            self._listed_s = time.monotonic()
            self._ticks_of = {pid: self._ticks_of.get(pid) for pid in _pids_of(self._who)}
        for pid, before in self._ticks_of.items():
            if status := procfs.status(pid):
                self._ticks += 0 if before is None else max(status.cpu_ticks - before, 0)
                self._ticks_of[pid] = status.cpu_ticks
        return self._ticks


class _SlowDisk:
    """The mean latency of the requests that a device finished since the last look."""

    def __init__(self, level_ns: int) -> None:
        self._level_ns = level_ns
        self._before: dict[str, tuple[int, int]] = {}

    def check(self) -> str | None:
        lines = (line.split() for line in Path("/proc/diskstats").read_text(encoding="utf-8").splitlines())
        # Reads and writes finished, and the milliseconds that they took.
        totals = {row[2]: (int(row[3]) + int(row[7]), int(row[6]) + int(row[10])) for row in lines}
        before, self._before = self._before, totals
        for device, (count, total_ms) in totals.items():
            old_count, old_ms = before.get(device, (count, total_ms))
            if count > old_count and (mean_ns := (total_ms - old_ms) * 1e6 / (count - old_count)) > self._level_ns:
                return f"requests to {device} took {text.duration(mean_ns)} on average"
        return None


def _pids_of(who: str) -> list[int]:
    """A process's id, or the name of any number of them. The kernel keeps 15 bytes of a name."""
    if who.isdecimal():
        return [int(who)]
    from sysprof.backends.linux.recorder import procfs

    statuses = ((pid, procfs.status(pid)) for pid in procfs.numbered("/proc"))
    return [pid for pid, status in statuses if status and not status.ended and status.name == who[:15]]
