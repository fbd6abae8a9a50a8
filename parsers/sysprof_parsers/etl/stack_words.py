"""Turns the frames of stack records into the words of `chains`."""

import numpy as np

from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.binary.reads import i64, prefetch, u32
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.chains import FIRST_MARKER, KERNEL_FRAMES, USER_FRAMES, signed
from sysprof_parsers.machine_code.decorators import compiled

_FIRST_MARKER, _KERNEL_FRAMES, _USER_FRAMES = map(signed, (FIRST_MARKER, KERNEL_FRAMES, USER_FRAMES))
_ROWS_AHEAD, _LINE_BYTES = 6, 64


def stack_words(data: Bytes, begins: Array, sizes: Array, pointer_bytes: int, memory: Buffers) -> tuple[Int64s, Int64s]:
    """The chains of the frames in these ranges, in the form that `Chains.intern` takes."""
    words = memory.empty(int(sizes.sum()) // pointer_bytes + 2 * len(begins), np.int64)
    starts = np.zeros(len(begins) + 1, np.int64)
    _mark(data, begins.astype(np.int64), sizes.astype(np.int64), pointer_bytes, words, starts)
    return words[: starts[-1]], starts


@compiled
def _mark(data: Bytes, begins: Int64s, sizes: Int64s, width: int, words: Int64s, starts: Int64s) -> None:
    used = 0
    for row in range(len(begins)):
        soon = min(row + _ROWS_AHEAD, len(begins) - 1)
        for at in range(begins[soon], begins[soon] + sizes[soon], _LINE_BYTES):
            prefetch(data, at)
        at, last, marker = begins[row], begins[row] + sizes[row] - width, 0
        while at <= last:
            address, at = i64(data, at) if width == 8 else u32(data, at), at + width
            # A walk that has lost its way leaves 0 or -1, which is no frame.
            if _FIRST_MARKER <= address <= 0:
                continue
            if marker != _USER_FRAMES:
                # The kernel has the upper half of the addresses, and its frames come first.
                space = _KERNEL_FRAMES if address >> 8 * width - 1 else _USER_FRAMES
                if space != marker:
                    words[used], marker, used = space, space, used + 1
            words[used], used = address, used + 1
        starts[row + 1] = used
