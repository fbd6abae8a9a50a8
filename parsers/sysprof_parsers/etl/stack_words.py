"""Turns the frames of stack records into the words of `chains`."""

import numpy as np

from sysprof_parsers.arrays import Array, Bytes, Int64s
from sysprof_parsers.chains import FIRST_MARKER, KERNEL_FRAMES, USER_FRAMES, signed
from sysprof_parsers.compiled import compiled
from sysprof_parsers.reads import i64, u32

_MARKERS = (signed(FIRST_MARKER), signed(KERNEL_FRAMES), signed(USER_FRAMES))


def stack_words(data: Bytes, begins: Array, sizes: Array, pointer_bytes: Array) -> tuple[Int64s, Int64s]:
    """The chains of the frames in these ranges, in the form that `Chains.intern` takes."""
    extents = np.stack([begins, sizes, pointer_bytes], axis=1, dtype=np.int64)
    words = np.empty(int((sizes // pointer_bytes).sum()) + 2 * len(begins), np.int64)
    starts = np.zeros(len(begins) + 1, np.int64)
    _mark(data, extents, _MARKERS, words, starts)
    return words[: starts[-1]], starts


@compiled
def _mark(data: Bytes, extents: Int64s, markers: tuple[int, int, int], words: Int64s, starts: Int64s) -> None:
    first_marker, kernel_marker, user_marker = markers
    used = 0
    for row in range(len(extents)):
        begin, size, width, marker = extents[row, 0], extents[row, 1], extents[row, 2], 0
        for at in range(begin, begin + size - width + 1, width):
            address = i64(data, at) if width == 8 else u32(data, at)
            # A walk that has lost its way leaves 0 or -1, which is no frame.
            if first_marker <= address <= 0:
                continue
            if marker != user_marker:
                # The kernel has the upper half of the addresses, and its frames come first.
                space = kernel_marker if address >> 8 * width - 1 else user_marker
                if space != marker:
                    words[used], marker, used = space, space, used + 1
            words[used], used = address, used + 1
        starts[row + 1] = used
