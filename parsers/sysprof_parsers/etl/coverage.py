"""Works out from the buffers of a file when, and on which CPU, events are missing."""

from typing import Any

import numpy as np

from sysprof_parsers.columns.arrays import Bools, Int64s, starts_of
from sysprof_parsers.etl.log import MOST_NS

ANY_CPU = -1


class Coverage:
    def __init__(self) -> None:
        self.gaps: list[Int64s] = []
        """Rows of a CPU, a start and an end."""
        self._rows: list[Int64s] = []
        self._empty_and_damaged = 0

    def add(self, buffers: Any, is_damaged: Bools, counts: Int64s, time_ns: Int64s) -> None:
        """`buffers` is a Buffer of columns."""
        starts, times = starts_of(counts), np.append(time_ns, 0).clip(-MOST_NS, MOST_NS)
        columns = [buffers.cpu, times[starts[:-1]], times[starts[1:] - 1], buffers.follows_loss, buffers.skips]
        rows = np.column_stack([*columns, is_damaged])
        # A buffer without a readable record is as good as skipped.
        rows[:, 4] += self._empty_and_damaged + np.cumsum(is_damaged & (counts == 0))
        self._empty_and_damaged += int(np.count_nonzero(is_damaged & (counts == 0)))
        self._rows.append(rows[counts > 0])

    def end_file(self, *, is_circular: bool, is_cut: bool, skips: int) -> bool:
        """Adds a file's gaps, and returns whether the log has wrapped around.

        A skipped buffer could have been any CPU's. So each CPU has a gap between two of its buffers if anything was
        skipped in between, and after its last one if anything was skipped or cut off later.
        """
        # The first buffer holds the log's header, and says nothing of its CPU.
        rows = np.concatenate([np.zeros((0, 6), np.int64), *self._rows])[1:]
        all_skips, self._rows, self._empty_and_damaged = skips + self._empty_and_damaged, [], 0
        if not len(rows):
            return False
        cpus, firsts, lasts, follows_loss, skipped, is_damaged = rows[np.argsort(rows[:, 0], kind="stable")].T
        is_first = np.append(True, cpus[1:] != cpus[:-1])
        is_last = np.roll(is_first, -1)
        before_ns = np.where(is_first, 0, np.roll(lasts, 1))
        lost_before = skipped != np.where(is_first, 0, np.roll(skipped, 1))
        lost_before |= ~is_first & (np.roll(is_damaged, 1) != 0)
        self._add_gaps(lost_before, cpus, before_ns, firsts)
        # Windows does not say when, within a flagged buffer's time, it lost events.
        self._add_gaps(follows_loss != 0, cpus, before_ns, lasts)
        self._add_gaps(is_last & (is_cut | (is_damaged != 0) | (skipped != all_skips)), cpus, lasts, MOST_NS)
        goes_back = is_circular & ~is_first & (lasts < np.roll(firsts, 1))
        self._add_gaps(goes_back, ANY_CPU, 0, firsts)
        return bool(goes_back.any())

    def _add_gaps(self, where: Bools, *columns: Int64s | int) -> None:
        gaps = np.column_stack(np.broadcast_arrays(*columns))[where]
        self.gaps.append(gaps[gaps[:, 1] < gaps[:, 2]])
