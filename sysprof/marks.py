"""`sysprof.region` and `sysprof mark`: tell every running recording what a program is doing.

Each recording keeps an *inbox*, a file in `inbox_folder()`, and this module appends a line to each:

    KIND <tab> START_NS <tab> END_NS <tab> PID <tab> TID <tab> NAME

KIND is `mark`, `start` or `end`. Times are `time.perf_counter_ns()`, which is the clock of the trace on both systems.
Programs import this in production, so it uses only the lightest of the standard library, and never raises.
"""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SUFFIX = ".marks"
_MOST_NAME_CHARACTERS = 1000


def inbox_folder() -> str:
    """The same for a recorder under sudo and its command, and for a service with a /tmp of its own."""
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA", ""), "Temp", "sysprof-marks")  # noqa: PTH118
    return "/dev/shm/sysprof-marks"


@contextmanager
def region(name: str) -> Iterator[None]:
    """Name a stretch of this thread's time, as a row of `regions` in any recording that runs meanwhile.

    It also serves as a decorator. When no recording runs it does nothing, at the cost of some ten microseconds.

    Args:
        name: What `--region` and `report` know it by. Regions with the same name are counted together.

    Example:
        >>> with sysprof.region("load"):
        ...     squares = [number**2 for number in range(1000)]
    """
    start_ns = time.perf_counter_ns()
    tid = threading.get_native_id()
    _send("start", start_ns, start_ns, tid, name)
    try:
        yield
    finally:
        _send("end", start_ns, time.perf_counter_ns(), tid, name)


def mark(text: str) -> int:
    """Gives the number of recordings that got it."""
    now_ns = time.perf_counter_ns()
    return _send("mark", now_ns, now_ns, threading.get_native_id(), text)


def line_of(kind: str, start_ns: int, end_ns: int, tid: int, name: str) -> bytes:
    one_line = " ".join(str(name)[:_MOST_NAME_CHARACTERS].splitlines())
    return f"{kind}\t{start_ns}\t{end_ns}\t{os.getpid()}\t{tid}\t{one_line}\n".encode(errors="replace")


def _send(kind: str, start_ns: int, end_ns: int, tid: int, name: str) -> int:
    folder, delivered = inbox_folder(), 0
    try:
        inboxes = [entry for entry in os.listdir(folder) if entry.endswith(SUFFIX)]  # noqa: PTH208
    except OSError:
        return 0
    for inbox in inboxes:
        with suppress(OSError):
            delivered += _append(f"{folder}{os.sep}{inbox}", line_of(kind, start_ns, end_ns, tid, name))
    return delivered


if sys.platform == "win32":
    import _winapi

    _FILE_APPEND_DATA, _SHARE_READ_AND_WRITE = 0x4, 0x3

    def _append(path: str, line: bytes) -> bool:
        """The C library's way to append is a seek and a write, between which another process may come."""
        with suppress(OSError):
            os.remove(path)  # noqa: PTH107  # fails while its recorder lives and holds it open
            return False
        handle = _winapi.CreateFile(path, _FILE_APPEND_DATA, _SHARE_READ_AND_WRITE, 0, _winapi.OPEN_EXISTING, 0, 0)
        try:
            _winapi.WriteFile(handle, line)
        finally:
            _winapi.CloseHandle(handle)
        return True

else:
    import fcntl

    def _append(path: str, line: bytes) -> bool:
        """Anyone can put a file in the folder, so only root's and the user's own get the line."""
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            found = os.fstat(descriptor)
            is_inbox = stat.S_ISREG(found.st_mode) and found.st_nlink == 1 and found.st_uid in (0, os.geteuid())
            return is_inbox and is_in_use(descriptor) and os.write(descriptor, line) == len(line)
        finally:
            os.close(descriptor)

    def is_in_use(descriptor: int) -> bool:
        """A recorder holds a lock on its inbox, which the kernel drops even if it is killed."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False
