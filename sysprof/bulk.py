"""Suspends two habits of the runtime while a trace is loaded. Each costs a fifth of the time or more."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def bulk_work() -> Iterator[None]:
    with ExitStack() as restoring:
        # Imports and loads make many objects and no garbage, which the cycle collector would walk again and again.
        if gc.isenabled():
            gc.disable()
            restoring.callback(gc.enable)
        # numpy asks for huge pages. A virtual machine hands idle ones back to its host, so they are slow to get.
        use_huge_pages = getattr(sys.modules.get("numpy._core.multiarray"), "_set_madvise_hugepage", None)
        if use_huge_pages and "NUMPY_MADVISE_HUGEPAGE" not in os.environ and use_huge_pages(False):
            restoring.callback(use_huge_pages, True)
        yield
