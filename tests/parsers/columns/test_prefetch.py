import threading

import numpy as np
import pytest

from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.prefetch import one_ahead
from sysprof_parsers.errors import FormatError


def test_an_error_comes_after_the_items_before_it():
    def items():
        yield from range(3)
        raise FormatError("cut")

    seen = []
    with pytest.raises(FormatError, match="cut"):
        for item in one_ahead(items()):
            seen.append(item)
    assert seen == [0, 1, 2]


def test_closing_ends_the_thread_and_the_source():
    threads = []

    def items():
        try:
            while True:
                threads.append(threading.current_thread())
                yield 1
        finally:
            threads.append("closed")

    ahead = one_ahead(items())
    next(ahead)
    ahead.close()
    assert threads[1:] == [threads[0], "closed"]
    assert not threads[0].is_alive()


def test_memory_is_used_again_only_when_no_view_is_left():
    buffers = Buffers()
    first = buffers.empty(1000)
    address, view = first.ctypes.data, first[8:][:80].view(np.int64)
    del first
    second = buffers.empty(1000)
    assert second.ctypes.data != address
    del view
    assert buffers.empty(100, np.int64).ctypes.data == address
