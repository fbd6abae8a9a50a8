"""The decorators for the few loops that are sequential by nature.

numba bakes globals into the code that it caches. So a compiled function takes the offsets and constants of other
modules as arguments. It may call another file's `helper`: that file's text is part of the cache's key.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])

_HELPER_MARK = "is_compiled_helper"


def compiled(function: Function) -> Function:
    """Compile on first use: bounds-checked, without the GIL, and cached on disk where a folder is writable."""
    try:
        dispatcher = numba.njit(cache=True, nogil=True, boundscheck=True)(function)
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, boundscheck=True)(function))
    with suppress(AttributeError, OSError):
        index = dispatcher._cache._cache_file
        index._source_stamp = (index._source_stamp, _helper_checksums(function.__module__))
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """For a function that only compiled code calls. It compiles much faster, having no entry from Python."""
    setattr(function, _HELPER_MARK, True)
    return cast(Function, register_jitable(boundscheck=True)(function))


def on_compiling(tell: Callable[[], None]) -> None:
    """Call `tell` whenever a function is not in the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: Any) -> None:
            tell()

        def on_end(self, _event: Any) -> None:
            pass

    event.register("numba:compile", Listener())


@cache
def _helper_checksums(module_name: str) -> tuple[object, ...]:
    """Of the other files whose helpers this module has imported, and of theirs in turn."""
    values = vars(import_module(module_name)).values()
    homes = {value.__module__ for value in values if callable(value) and _HELPER_MARK in getattr(value, "__dict__", ())}
    return tuple(
        (zlib.crc32(Path(import_module(home).__file__ or "").read_bytes()), _helper_checksums(home))
        for home in sorted(homes - {module_name})
    )
