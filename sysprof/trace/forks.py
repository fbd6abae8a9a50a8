"""Turns the hang of polars in a forked process into an error.

A fork copies only the thread that calls it, so in the child polars waits forever for threads that are not there.
"""

import os
from functools import cache

from sysprof.errors import Error

_forks: list[None] = []


@cache
def watch_for_forks() -> None:
    """Call it once polars has started its threads. A fork before that does no harm."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _forks.append(None))


def check_not_forked() -> None:
    if _forks:
        raise Error(
            "This process was forked from one that had opened a trace, and polars would hang in it. Start workers "
            "with multiprocessing.get_context('spawn'), or use sysprof.map_traces."
        )
