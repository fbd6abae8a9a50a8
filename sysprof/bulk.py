"""Works around habits of the runtime that cost a fifth of the time or the memory while a trace is loaded."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_TRIM_ABOVE_KIB = 640 << 10
_MANY_NEW_OBJECTS = 5000


@contextmanager
def bulk_work() -> Iterator[None]:
    with ExitStack() as restoring:
        # Imports and loads make many objects and no garbage, which the cycle collector would walk again and again.
        if gc.isenabled():
            gc.disable()
            restoring.callback(_enable_collector)
        # numpy asks for huge pages. A virtual machine hands idle ones back to its host, so they are slow to get.
        use_huge_pages = getattr(sys.modules.get("numpy._core.multiarray"), "_set_madvise_hugepage", None)
        if use_huge_pages and "NUMPY_MADVISE_HUGEPAGE" not in os.environ and use_huge_pages(False):
            restoring.callback(use_huge_pages, True)
        yield
    return_freed_memory()


def _enable_collector() -> None:
    # Its first run would walk all the new objects. Freezing and thawing makes them old at no cost.
    # Counting the frozen ones walks them all, so that is asked only when a run is due.
    if gc.get_count()[0] > max(_MANY_NEW_OBJECTS, gc.get_threshold()[0]) and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
    gc.enable()


def return_freed_memory() -> None:
    """glibc keeps what numpy has freed, and polars, with an allocator of its own, cannot use that."""
    if sys.platform == "linux":
        import ctypes
        import resource

        is_large = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _TRIM_ABOVE_KIB
        if is_large and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
