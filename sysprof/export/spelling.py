"""Spells out the stacks of a Profile as bytes. Each name is encoded once, and only if a stack uses it."""

from collections.abc import Iterator, Sequence

import numpy as np

from sysprof.analysis.profile import Profile
from sysprof.analysis.tree import Array
from sysprof.text import printable


class Frames:
    """The labels that a Profile's stacks use, numbered from 0."""

    def __init__(self, profile: Profile) -> None:
        firsts, ends = profile.extents(np.arange(1, len(profile.tree), dtype=np.int32))
        used = np.zeros(profile.names.height, np.bool_)
        used[profile.tree.labels[1:][ends > firsts]] = True
        self._profile, self._number_of = profile, np.cumsum(used, dtype=np.int32) - 1
        self.names: list[tuple[str, str | None]] = [
            (printable(function), module and printable(module))
            for function, module in profile.names.filter(used).select("function", "module").iter_rows()
        ]
        """The function and module of each, safe to print."""

    def stacks(self) -> Iterator[tuple[slice, Array, Array]]:
        """As `Profile.stacks`, with these numbers in place of labels."""
        return ((leaves, self._number_of[labels], ends) for leaves, labels, ends in self._profile.stacks())


def pieces(texts: Sequence[bytes]) -> Array:
    """An array to gather from and then join, which is much faster than a loop over frames."""
    array = np.empty(len(texts), object)
    array[:] = texts
    return array


def joined(parts: Array) -> bytes:
    return b"".join(parts.tolist())
