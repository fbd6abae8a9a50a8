"""Where a file's data lies on the disks, from the FIEMAP ioctl."""

import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sysprof.backends.linux.recorder import btrfs, procfs
from sysprof.backends.linux.recorder.block_devices import BlockDevices, Piece, Place, through

_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs")
# linux/fiemap.h. A request has the start, length, flags, extents found and room for extents. An extent has its offset
# in the file, its address, its length and its flags.
_REQUEST, _EXTENT = struct.Struct("=QQIII4x"), struct.Struct("=QQQ16xI12x")
_FS_IOC_FIEMAP, _FS_IOC_GETVERSION = 0xC020660B, 0x80087601
_LAST, _UNKNOWN, _DELALLOC, _ENCODED, _NOT_ALIGNED, _UNWRITTEN = 0x1, 0x2, 0x4, 0x8, 0x100, 0x800
_YET_TO_BE_WRITTEN = _DELALLOC | _UNWRITTEN
_EXTENTS_AT_ONCE, _MOST_EXTENTS = 64, 1 << 16
_MOUNT = re.compile(r"^(\d+) \d+ (\d+):(\d+) (\S+) (\S+) .* - (\S+) \S* (\S+)$", re.MULTILINE)


class Mount(NamedTuple):
    kind: str
    device: int
    root: str
    """The folder of the file system that is mounted: `/`, unless this is a bind mount or a subvolume."""
    point: str


def mounts_on_disks(pid: int | str) -> dict[int, Mount]:
    """By their ids, the mounts that a process sees and whose files have extents."""
    found = {}
    listing = os.fsdecode(procfs.read_whole(f"/proc/{pid}/mountinfo"))
    for number, major, minor, root, point, kind, options in _MOUNT.findall(listing):
        device = _device_under_overlay(options) if kind == "overlay" else os.makedev(int(major), int(minor))
        # The extents of an XFS file may be those of the realtime device.
        if kind in (*_FILE_SYSTEMS, "overlay") and device and "rtdev=" not in options:
            found[int(number)] = Mount(kind, device, root, procfs.unescaped(point))
    return found


def _device_under_overlay(options: str) -> int | None:
    """An overlay, such as a container's root, passes FIEMAP on to a layer. So all its layers must share one device."""
    layers = ":".join(re.findall(r"(?:upperdir|lowerdir\+?)=([^,]+)", options)).split(":")
    with suppress(OSError):
        devices = {os.stat(procfs.unescaped(layer)).st_dev if layer[:1] == "/" else 0 for layer in layers}  # noqa: PTH116
        if len(devices) == 1 and os.major(device := devices.pop()):
            return device
    return None


def generation(descriptor: int) -> int | None:
    """It tells apart the files that had one inode number."""
    with suppress(OSError):
        return int(struct.unpack_from("I", fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)))[0])
    return None


class Extents:
    def __init__(self) -> None:
        self._devices = BlockDevices()
        self._chunks: dict[bytes, list[Piece]] = {}

    def of(self, descriptor: int, mount: Mount) -> tuple[set[Place], bool]:
        """The places that hold the file's data, and whether more of it is yet to be written.

        Space that is only reserved is left out, because it still holds what another file wrote. So are compressed
        extents, whose length on the disk FIEMAP does not tell.
        """
        extents = list(_fiemap(descriptor))
        unusable = _YET_TO_BE_WRITTEN | _UNKNOWN | _ENCODED | _NOT_ALIGNED
        places = [Place(mount.device, start, end) for start, end, flags in extents if not flags & unusable]
        if mount.kind == "btrfs":
            places = self._through_chunks(descriptor, places)
        on_disks = {lowest for place in places for lowest in self._devices.on_disks(place)}
        return on_disks, any(flags & _YET_TO_BE_WRITTEN for _, _, flags in extents)

    def _through_chunks(self, descriptor: int, places: list[Place]) -> list[Place]:
        name = btrfs.file_system_id(descriptor)
        chunks = self._chunks.get(name)
        # A new chunk gets an address beyond all others.
        if not chunks or any(place.end > chunks[-1].end for place in places):
            chunks = self._chunks[name] = btrfs.chunks(descriptor)
        return [lower for place in places for lower in through(chunks, place.start, place.end)]


def _fiemap(descriptor: int) -> Iterator[tuple[int, int, int]]:
    """The start, end and flags of each extent."""
    answer, offset = bytearray(_REQUEST.size + _EXTENTS_AT_ONCE * _EXTENT.size), 0
    for _ in range(_MOST_EXTENTS // _EXTENTS_AT_ONCE):
        _REQUEST.pack_into(answer, 0, offset, 2**64 - 1, 0, 0, _EXTENTS_AT_ONCE)
        fcntl.ioctl(descriptor, _FS_IOC_FIEMAP, answer)
        count, flags = _REQUEST.unpack_from(answer)[3], _LAST
        for index in range(count):
            start, address, length, flags = _EXTENT.unpack_from(answer, _REQUEST.size + index * _EXTENT.size)
            offset = start + length
            yield address, address + length, flags
        if flags & _LAST:
            return
