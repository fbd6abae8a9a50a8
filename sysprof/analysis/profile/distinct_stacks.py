"""Every distinct stack of functions under its process's name, spelled out a batch at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sysprof.analysis.profile.call_tree import ROOT, Array, high_of, low_of, paired
from sysprof.analysis.profile.labels import labels_of
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.analysis.profile.stack_profile import figures_of, has_processes, placed, sums, with_processes
from sysprof.trace.view import View

_FRAMES_PER_BATCH = 200_000


class DistinctStacks:
    """In order of their names. A frame is a row number of `frames`. The first is the process, if `has_processes`."""

    def __init__(self, view: View, measure: Measure, inlined: bool) -> None:
        rows = tally(view, measure, by_process=True, inlined=inlined)
        self._tree, nodes = placed(view, rows, inlined)
        names, processes = with_processes(view.store, labels_of(view.store, inlined).names, rows)
        keys, stacks = np.unique(paired(processes, nodes), return_inverse=True)
        self._processes, self._nodes = high_of(keys), low_of(keys)
        self.has_processes = has_processes(view.store)
        self.figures = sums(figures_of(rows), stacks, len(keys))
        """For each stack."""

        used = np.zeros(names.height, np.bool_)
        used[self._tree.labels[self._tree.above_any(self._nodes)]] = True
        used[self._processes] = self.has_processes
        used[ROOT] = False
        self._frame_of = np.cumsum(used, dtype=np.int32) - 1
        self.frames = names.filter(used).select("function", "module")

    def __len__(self) -> int:
        return len(self._nodes)

    def batches(self) -> Iterator[tuple[slice, Array, Array]]:
        """Which stacks, their frames one after another from the outermost, and where each stack ends."""
        batch = np.cumsum(self._tree.depths[self._nodes] + 1) // _FRAMES_PER_BATCH
        for first, last in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)), len(batch)]):
            labels, ends = self._tree.paths(self._nodes[first:last])
            roots = np.append(0, ends[:-1])
            if self.has_processes:
                labels[roots] = self._processes[first:last]
            else:
                labels, ends = np.delete(labels, roots), ends - np.arange(1, len(ends) + 1)
            yield slice(first, last), self._frame_of[labels], ends
