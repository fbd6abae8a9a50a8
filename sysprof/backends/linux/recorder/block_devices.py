"""From a place on a partition or a logical volume to the places on the disks beneath, where requests are traced."""

import fcntl
import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sysprof.backends.linux.recorder import procfs

_SECTOR_BYTES = 512
# linux/dm-ioctl.h. The header has the version, data_size, data_start, target_count, flags and dev.
_DM_HEADER, _DM_TARGET = struct.Struct("=3I3I4xI8xQ264x"), struct.Struct("=QQ4xI16s")
_DM_TABLE_STATUS, _DM_STATUS_TABLE_FLAG, _DM_BUFFER_FULL_FLAG, _DM_SECURE_DATA_FLAG = (
    0xC138FD0C,
    1 << 4,
    1 << 8,
    1 << 15,
)
_DM_BUFFER_BYTES = 256 << 10
_DEVICE_WORD = {b"linear": 0, b"crypt": 3}
"""The targets that only shift their sectors, and which word of their table is the device. The next is the offset."""


class Place(NamedTuple):
    device: int
    start: int
    end: int


class Piece(NamedTuple):
    """The bytes from `start` to `end` lie at each of `copies`, a device and an offset on it."""

    start: int
    end: int
    copies: list[tuple[int, int]]


def through(pieces: list[Piece], start: int, end: int) -> Iterator[Place]:
    """Where a range lies one layer down. `pieces` are in order. What none of them covers is left out."""
    for index in range(bisect_right(pieces, start, key=lambda piece: piece.end), len(pieces)):
        piece = pieces[index]
        if piece.start >= end:
            return
        for device, offset in piece.copies:
            shift = offset - piece.start
            yield Place(device, max(start, piece.start) + shift, min(end, piece.end) + shift)


class BlockDevices:
    """Knows partitions, device mapper's linear and crypt targets, and MD's mirrors, in any order of stacking."""

    def __init__(self) -> None:
        self._layers: dict[int, list[Piece] | None] = {}

    def on_disks(self, place: Place) -> Iterator[Place]:
        """Nothing where a layer is of another kind, such as a thin volume."""
        if place.device not in self._layers:
            self._layers[place.device] = _layer_of(place.device)
        if (pieces := self._layers[place.device]) is None:
            yield place
        else:
            for lower in through(pieces, place.start, place.end):
                yield from self.on_disks(lower)


def _layer_of(device: int) -> list[Piece] | None:
    """None for a disk, which is whatever has a queue of requests."""
    folder = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")
    with suppress(OSError, ValueError):
        if (folder / "partition").exists():
            return [Piece(0, _bytes(folder / "size"), [(_device(folder / "../dev"), _bytes(folder / "start"))])]
        if (folder / "mq").exists():
            return None
        if (folder / "dm").exists():
            return _mapper_table(device)
        if procfs.read(f"{folder}/md/level").strip() == b"raid1":
            copies = [(_device(each / "block/dev"), _bytes(each / "offset")) for each in folder.glob("md/dev-*")]
            return [Piece(0, _bytes(folder / "size"), copies)]
    return []


def _bytes(path: Path) -> int:
    return int(path.read_bytes()) * _SECTOR_BYTES


def _device(path: Path) -> int:
    return _parsed_device(path.read_bytes())


def _parsed_device(text: bytes | bytearray) -> int:
    major, minor = text.split(b":")
    return os.makedev(int(major), int(minor))


def _mapper_table(device: int) -> list[Piece]:
    """The table of a crypt target may hold its key. Only the device and the offset are taken from it."""
    answer, flags = bytearray(_DM_BUFFER_BYTES), _DM_STATUS_TABLE_FLAG | _DM_SECURE_DATA_FLAG
    _DM_HEADER.pack_into(answer, 0, 4, 0, 0, len(answer), _DM_HEADER.size, 0, flags, device)
    with Path("/dev/mapper/control").open("rb", buffering=0) as control:
        fcntl.ioctl(control, _DM_TABLE_STATUS, answer)
    first, count, flags = _DM_HEADER.unpack_from(answer)[4:7]
    pieces, at = [], first
    for _ in range(0 if flags & _DM_BUFFER_FULL_FLAG else count):
        start, length, following, kind = _DM_TARGET.unpack_from(answer, at)
        if (word := _DEVICE_WORD.get(kind.rstrip(b"\0"))) is not None:
            at += _DM_TARGET.size
            lower, offset = answer[at : answer.index(0, at)].split()[word : word + 2]
            copy = _parsed_device(lower), int(offset) * _SECTOR_BYTES
            pieces.append(Piece(start * _SECTOR_BYTES, (start + length) * _SECTOR_BYTES, [copy]))
        at = first + following
    return pieces
