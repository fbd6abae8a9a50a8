"""Gives events their stacks: while they are resolved, or else when someone first asks."""

from collections.abc import Callable

import numpy as np
import polars as pl

from sysprof import progress, text
from sysprof.backends.assembly.capture import ABSENT, Capture, Unwind
from sysprof.backends.assembly.event_windows import EventWindows
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.assembly.stack_tree import StackTree
from sysprof_parsers.columns.arrays import Bools, Columns, Int32s

_WHY_TRUNCATED = {
    "linux": "Supply missing binaries with --symbols, or record deeper stacks.",
    "windows": "Windows stops at 192 frames, at x86 code without frame pointers and, in version 7, at JIT code.",
}
_NOT_FOR_STACKS = ("time_ns", "type_id", "cpu", "duration_ns", "weight", "cpu_ns", "idle", "address", "space")
_ASIDE_MEMORY_BYTES = 64 << 20


class Stacks:
    """`add` each chunk that has addresses or chains, and then `finish`."""

    def __init__(self, capture: Capture, tree: StackTree, make_unwind: Callable[[], Unwind] | None) -> None:
        self._capture, self._tree, self._make_unwind = capture, tree, make_unwind
        self._unwind: Unwind | None = None
        self._aside = Spool(_ASIDE_MEMORY_BYTES)
        # Of all events, and of the CPU profile alone.
        self._stacks, self._truncated_stacks = np.zeros((2, 2), np.int64)

    def add(self, chunk: Columns, first_row: int, user_roots: Int32s, kernel_roots: Int32s, is_busy: Bools) -> Columns:
        """The chunk's `stack_id`, unless it has none or that is for later. `is_busy` marks the CPU profile."""
        chunk = chunk | {"user_roots": user_roots, "kernel_roots": kernel_roots, "is_busy": is_busy}
        if self._capture.late_chains is None:
            return {"stack_id": self._stack_ids(chunk)} if "chain_id" in chunk else {}
        needed = {name: column for name, column in chunk.items() if name not in _NOT_FOR_STACKS}
        self._aside.append(needed | {"first_row": np.array([first_row])})
        return {}

    def finish(self, events: EventWindows) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The `nodes`, and the `frames` without their names. Stacks that were left for later are put into `events`."""
        if self._capture.late_chains:
            self._capture.late_chains(self._aside)
            by_row = np.full(events.count, ABSENT, np.int32)
            for index in range(len(self._aside)):
                progress.report("Resolving stacks", index / len(self._aside))
                chunk = self._aside.take(index)
                first_row, stack_ids = chunk["first_row"][0], self._stack_ids(chunk)
                by_row[first_row : first_row + len(stack_ids)] = stack_ids
            for index in range(len(events.spool)):
                events.spool.update(index, {"stack_id": by_row.take(events.read(index, ["row"])["row"])})
        self._count_problems()
        return self._tree.nodes(), self._tree.frames()

    def _stack_ids(self, chunk: Columns) -> Int32s:
        if self._make_unwind and not self._unwind:
            self._unwind = self._make_unwind()
        chain_ids = self._unwind(chunk, chunk["user_roots"]) if self._unwind else chunk["chain_id"]
        stack_ids, truncated = self._tree.stack_ids(chain_ids, chunk["user_roots"], chunk["kernel_roots"])
        has_stack, is_busy = stack_ids >= 0, chunk["is_busy"]
        self._stacks += [np.count_nonzero(has_stack), np.count_nonzero(has_stack & is_busy)]
        self._truncated_stacks += [np.count_nonzero(truncated), np.count_nonzero(truncated & is_busy)]
        return stack_ids

    def _count_problems(self) -> None:
        of_all, of_samples = map(text.percent, self._truncated_stacks / np.maximum(self._stacks, 1))
        among = f" ({of_samples} of the CPU samples)" if self._stacks[1] and of_samples != of_all else ""
        self._capture.problems.add(
            "truncated_stacks",
            self._truncated_stacks[0],
            f"{of_all} of the stacks{among} end early and are marked `truncated`, so their outer callers get too "
            f"little total time. {_WHY_TRUNCATED[self._capture.info.os]}",
        )
        if self._capture.after_stacks:
            self._capture.after_stacks()
