"""Memory for block after block. Fresh pages cost the kernel several times more than reading a file into used ones."""

import weakref

import numpy as np
from numpy.typing import DTypeLike

from sysprof_parsers.columns.arrays import Array

_MOST_IDLE = 8


class Buffers:
    """An array's memory is used again once nothing refers to the array or to a view of it. One thread may call this."""

    def __init__(self) -> None:
        self._idle: list[memoryview] = []

    def empty(self, count: int, dtype: DTypeLike = np.uint8) -> Array:
        size_bytes = count * np.dtype(dtype).itemsize
        while self._idle:
            memory = self._idle.pop()
            if len(memory) >= size_bytes:
                break
        else:
            memory = np.empty(size_bytes + size_bytes // 4, np.uint8).data  # the next may be a little larger
        array = np.frombuffer(memory, dtype, count)
        weakref.finalize(array, _release, self._idle, memory).atexit = False
        return array


def _release(idle: list[memoryview], memory: memoryview) -> None:
    if len(idle) < _MOST_IDLE:
        idle.append(memory)
