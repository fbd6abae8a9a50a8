"""Which files are closed, as handles by which they can be opened later. The layouts are those of linux/fanotify.h.

Handles, and not descriptors, because a waiting descriptor would keep a deleted file alive and its file system busy.
"""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sysprof.backends.linux.recorder import libc

_CLOEXEC, _NONBLOCK, _REPORT_FID = 0x1, 0x2, 0x200
_MARK_ADD, _MARK_FILESYSTEM, _AT_FDCWD = 0x1, 0x100, -100
_CLOSE_WRITE, _CLOSE_NOWRITE, _QUEUE_OVERFLOW = 0x8, 0x10, 0x4000
# An event's length, mask and pid. Past the header of its one record come the file system's id and the handle.
_EVENT = struct.Struct("=I4xQ4xi")
_ID_OFFSET, _ID_BYTES = _EVENT.size + 4, 8
_READ_BYTES = 2 << 20
"""Enough for all of the 16,384 events that the kernel queues."""


class ClosedFiles:
    """Raises OSError without root, or before Linux 5.1."""

    def __init__(self, mount_points: Iterable[str]) -> None:
        """Each is watched with its whole file system. Of those that share one, the first is used to open its files."""
        self.overflows = 0
        self._descriptor = libc.call("fanotify_init", _CLOEXEC | _NONBLOCK | _REPORT_FID, os.O_RDONLY)
        self._buffer = bytearray(_READ_BYTES)
        self._mount_points: dict[bytes, str] = {}
        for point in mount_points:
            # The kernel refuses btrfs subvolumes.
            with suppress(OSError):
                mask = ctypes.c_uint64(_CLOSE_WRITE | _CLOSE_NOWRITE)
                flags = _MARK_ADD | _MARK_FILESYSTEM
                libc.call("fanotify_mark", self._descriptor, flags, mask, _AT_FDCWD, os.fsencode(point))
                self._mount_points.setdefault(struct.pack("Q", os.statvfs(point).f_fsid), point)

    def since_last_asked(self) -> Iterator[tuple[bytes, bool]]:
        """Each file's handle, and whether it was open for writing. Those that we closed ourselves are left out."""
        try:
            data = bytes(memoryview(self._buffer)[: os.readv(self._descriptor, [self._buffer])])
        except BlockingIOError:
            return
        at, own_pid = 0, os.getpid()
        while at < len(data):
            size, mask, pid = _EVENT.unpack_from(data, at)
            if mask & _QUEUE_OVERFLOW:
                self.overflows += 1
            elif pid != own_pid:
                yield data[at + _ID_OFFSET : at + size], bool(mask & _CLOSE_WRITE)
            at += size

    def open(self, handle: bytes, flags: int) -> int:
        """Raises OSError if the file is gone."""
        file_system = handle[:_ID_BYTES]
        mount = os.open(self._mount_points.get(file_system, ""), os.O_RDONLY | os.O_DIRECTORY)
        try:
            return libc.call("open_by_handle_at", mount, handle[_ID_BYTES:], flags | os.O_CLOEXEC)
        finally:
            os.close(mount)

    def close(self) -> None:
        os.close(self._descriptor)
