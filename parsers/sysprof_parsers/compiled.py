"""The decorator for the few loops that are sequential by nature.

numba's cache notices changes to a function's own file only. So a compiled function takes offsets and constants
of other modules as arguments, and calls compiled helpers of its own file or of `reads` only.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile on first use: bounds-checked, without the GIL, and cached on disk where a folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, boundscheck=True)(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, boundscheck=True)(function))
