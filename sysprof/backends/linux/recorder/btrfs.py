"""btrfs gives a file's extents in addresses of its own. Its tree of chunks says where those lie on its devices.

The layouts are those of linux/btrfs.h and linux/btrfs_tree.h.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from sysprof.backends.linux.recorder.block_devices import Piece

_TREE_SEARCH, _DEV_INFO, _FS_INFO = 0xD0009411, 0xD000941E, 0x8400941F
_ARGUMENT_BYTES, _DEVICE_PATH_OFFSET, _FSID = 4096, 3072, slice(16, 32)
# The tree; the least and greatest object, offset, transaction and type; the number of items.
_SEARCH_KEY = struct.Struct("=7Q3I36x")
# An item's offset, which for a chunk is its address, and its size.
_ITEM = struct.Struct("=16xQ4xI")
# A chunk's length, type and number of stripes; a stripe's device and offset.
_CHUNK, _STRIPE = struct.Struct("<Q16xQ12xH2x"), struct.Struct("<QQ16x")
_CHUNK_TREE, _CHUNK_OBJECT, _CHUNK_ITEM, _ANY = 3, 256, 228, 2**64 - 1
_STRIPED = 1 << 3 | 1 << 6 | 1 << 7 | 1 << 8
"""RAID 0, 10, 5 and 6. In every other profile each stripe is a whole copy."""


def file_system_id(descriptor: int) -> bytes:
    answer = bytearray(_ARGUMENT_BYTES)
    fcntl.ioctl(descriptor, _FS_INFO, answer)
    return bytes(answer[_FSID])


def chunks(descriptor: int) -> list[Piece]:
    """Of the file system that holds this open file, without the striped ones."""

    @cache
    def device(number: int) -> int | None:
        answer = bytearray(struct.pack("=Q", number).ljust(_ARGUMENT_BYTES, b"\0"))
        with suppress(OSError):
            fcntl.ioctl(descriptor, _DEV_INFO, answer)
            return os.stat(bytes(answer[_DEVICE_PATH_OFFSET:]).partition(b"\0")[0]).st_rdev  # noqa: PTH116
        return None

    pieces = []
    for address, item in _chunk_items(descriptor):
        length, kind, count = _CHUNK.unpack_from(item)
        if not kind & _STRIPED:
            stripes = (_STRIPE.unpack_from(item, _CHUNK.size + index * _STRIPE.size) for index in range(count))
            copies = [(lower, offset) for number, offset in stripes if (lower := device(number))]
            pieces.append(Piece(address, address + length, copies))
    return pieces


def _chunk_items(descriptor: int) -> Iterator[tuple[int, bytearray]]:
    least_address = 0
    while True:
        answer = bytearray(_ARGUMENT_BYTES)
        objects, types = (_CHUNK_OBJECT, _CHUNK_OBJECT), (_CHUNK_ITEM, _CHUNK_ITEM)
        _SEARCH_KEY.pack_into(answer, 0, _CHUNK_TREE, *objects, least_address, _ANY, 0, _ANY, *types, _ARGUMENT_BYTES)
        fcntl.ioctl(descriptor, _TREE_SEARCH, answer)
        count, at = _SEARCH_KEY.unpack_from(answer)[-1], _SEARCH_KEY.size
        if not count:
            return
        for _ in range(count):
            address, size = _ITEM.unpack_from(answer, at)
            at += _ITEM.size + size
            least_address = address + 1
            yield address, answer[at - size : at]
