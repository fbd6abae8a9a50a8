"""Spells out stacks as bytes. Each name is encoded once, and gathered for every frame that has it."""

from collections.abc import Sequence

import numpy as np

from sysprof.analysis.profile.call_tree import Array
from sysprof.analysis.profile.distinct_stacks import DistinctStacks
from sysprof.text import printable


def frame_names(stacks: DistinctStacks) -> list[tuple[str, str | None]]:
    """The function and module of each frame, safe to print."""
    return [(printable(function), module and printable(module)) for function, module in stacks.frames.iter_rows()]


def pieces(texts: Sequence[bytes]) -> Array:
    """An array to gather from and then join, which is much faster than a loop over frames."""
    array = np.empty(len(texts), object)
    array[:] = texts
    return array


def joined(parts: Array) -> bytes:
    return b"".join(parts.tolist())
