"""Which system call a stack is in, from the names of its kernel frames."""

import polars as pl

from sysprof.trace.stack_walks import least_marked
from sysprof.trace.store import Store

CALL_PREFIX = r"(?:_*(?:[a-z0-9]+_)?(?:compat_)?sys|SyS|ksys)_"
"""What stands before a call's name in the names of Linux's functions for it, as in `__x64_sys_read` and `ksys_read`."""

# The surest first. An entry point that ends in a jump leaves no frame, and then its helper has to name the call.
_NAMES = (
    r"^(?:__(?:x64|ia32|arm64|riscv|s390x|do|se)_(?:compat_)?sys|SyS|sys)_(\w+)",
    r"^(?:ksys|__sys)_(\w+?)(?:_pgoff)?(?:\.|$)",
    r"^do_(readv|writev|preadv|pwritev|epoll_wait|sys_openat2|unlinkat|renameat2|mkdirat|rmdir|faccessat)(?:\.|$)",
    r"^(Nt[A-Z]\w+)$",  # Windows
)
_USUAL_NAMES = {
    "pread64": "pread", "pwrite64": "pwrite", "newfstat": "fstat", "newfstatat": "fstatat", "newstat": "stat",
    "newlstat": "lstat", "sendfile64": "sendfile", "getdents64": "getdents", "fadvise64": "fadvise",
    "fadvise64_64": "fadvise", "sys_openat2": "openat",
}  # fmt: skip


def system_calls_of(store: Store, stack_ids: pl.Series) -> pl.Series:
    """The name of the call that each stack is in, or null."""
    marks, names = store.cached("system_call_marks", lambda: _marks(store))
    return names.gather(least_marked(store, stack_ids, marks))


def _marks(store: Store) -> tuple[pl.Series, pl.Series]:
    """For each frame a number, which is lower for a surer name; and the name of each number."""
    frames = store.frame("frames")
    rows = frames["kernel"].arg_true()
    names = [pl.col("function").str.extract(pattern) for pattern in _NAMES]
    sureness = pl.coalesce(pl.when(name.is_not_null()).then(rank) for rank, name in enumerate(names))
    calls = frames.select("function")[rows].select(sureness=sureness, call=pl.coalesce(names).replace(_USUAL_NAMES))
    numbered = calls.drop_nulls().unique().sort("sureness", "call").with_row_index("mark")
    marks = calls.join(numbered, on=["sureness", "call"], how="left", maintain_order="left")["mark"]
    return pl.repeat(None, frames.height, dtype=marks.dtype, eager=True).scatter(rows, marks), numbered["call"]
