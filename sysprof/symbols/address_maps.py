"""What was mapped where, in every address space at every moment.

Each change gives a new *root* of one persistent segment tree, and shares all other nodes with the version before.
So a fork copies nothing, and neither 100,000 processes nor 100,000 mappings cost more than a logarithm each. Leaves are
the gaps between all the distinct range ends. A node's tag is the latest change that covered the whole node, and the
latest tag on the way down to an address decides.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, with_room
from sysprof_parsers.machine_code.decorators import compiled, helper

EMPTY_ROOT = 0
_ASSIGN, _CLEAR, _COPY = 0, 1, 2
_SIGN_BIT = -(2**63)  # flipping it keeps unsigned order in signed numbers
_CHANGES_PER_BATCH = 1 << 14


@dataclass(frozen=True)
class AddressMaps:
    bounds: Int64s
    nodes: Int32s
    """Rows of left child, right child and tag."""
    roots: Int32s
    """The changed address space after each change."""
    module_keys: Int32s
    """For each change: the module that it mapped, or -1."""
    biases: Int64s
    """For each change: address - bias = module_offset, in wrapping arithmetic."""

    def changes_at(self, roots: Int32s, addresses: Array) -> Int32s:
        """The change that last covered each address, or -1."""
        found = np.empty(len(roots), np.int32)
        _look_up(self.bounds, self.nodes, roots, addresses.view(np.int64), found)
        return found


def build_address_maps(changes: pl.DataFrame, spaces: Int32s, parent_spaces: Int32s) -> AddressMaps:
    """Apply `changes` (MAPPINGS rows in time order) to the numbered address spaces. A parent of -1 is empty."""
    starts, sizes = (changes[name].fill_null(0).to_numpy() for name in ("start", "size_bytes"))
    ends = starts + np.minimum(sizes, ~starts)
    bounds, edges = np.unique(np.concatenate([starts, ends]).view(np.int64) ^ _SIGN_BIT, return_inverse=True)
    actions = changes["action"].replace_strict({"clear": _CLEAR, "copy": _COPY}, default=_ASSIGN).to_numpy()
    steps = np.column_stack([actions, spaces, parent_spaces, *edges.reshape(2, -1)]).astype(np.int64)

    nodes, used = np.zeros((1, 3), np.int32), 1
    roots = np.zeros(len(steps), np.int32)
    current = np.zeros(max(spaces.max(initial=0), parent_spaces.max(initial=0)) + 1, np.int32)
    pending = np.zeros((256, 3), np.int64)
    for first in range(0, len(steps), _CHANGES_PER_BATCH):
        last = min(first + _CHANGES_PER_BATCH, len(steps))
        nodes = with_room(nodes, used + (last - first) * 4 * (len(bounds).bit_length() + 1))
        used = _apply(steps, first, last, len(bounds), nodes, used, current, roots, pending)

    mapped = changes.select(pl.when(pl.col("action") == "map").then("module_key").fill_null(-1)).to_series()
    biases = starts.view(np.int64) - changes["start_offset"].fill_null(0).to_numpy()
    return AddressMaps(bounds, nodes[:used], roots, mapped.to_numpy().astype(np.int32), biases)


@helper
def change_at(bounds: Int64s, nodes: Int32s, root: int, address: int) -> int:
    """The change that last covered a (signed) address in this version of an address space, or -1."""
    ordered = address ^ _SIGN_BIT
    low, high, node, latest = 0, len(bounds), np.int64(root), 0
    if high == 0 or ordered < bounds[0]:
        return -1
    while node:
        latest = max(latest, nodes[node, 2])
        middle = (low + high) >> 1
        if ordered < bounds[middle]:
            node, high = nodes[node, 0], middle
        else:
            node, low = nodes[node, 1], middle
    return latest - 1


@compiled
def _look_up(bounds: Int64s, nodes: Int32s, roots: Int32s, addresses: Int64s, found: Int32s) -> None:
    for row in range(len(roots)):
        found[row] = change_at(bounds, nodes, roots[row], addresses[row])


@compiled
def _apply(
    steps: Int64s,
    first: int,
    last: int,
    leaves: int,
    nodes: Int32s,
    used: int,
    current: Int32s,
    roots: Int32s,
    pending: Int64s,
) -> int:
    """Apply the changes from `first` up to `last`, and give the number of nodes in use.

    `current` has each space's root. An assignment copies the nodes on the way down to those that its range covers
    whole, and tags these. `pending` is the stack of copies that are yet to be visited, each with its range of leaves.
    """
    for change in range(first, last):
        action, space, parent = steps[change, 0], steps[change, 1], steps[change, 2]
        begin, end = steps[change, 3], steps[change, 4]
        if action != _ASSIGN:
            current[space] = current[parent] if action == _COPY and parent >= 0 else EMPTY_ROOT
        elif begin < end:
            for column in range(3):
                nodes[used, column] = nodes[current[space], column]
            pending[0, 0], pending[0, 1], pending[0, 2] = used, 0, leaves
            current[space], used, waiting = used, used + 1, 1
            while waiting:
                waiting -= 1
                node, low, high = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
                if begin <= low and high <= end:
                    nodes[node, 0], nodes[node, 1], nodes[node, 2] = 0, 0, change + 1
                    continue
                middle = (low + high) >> 1
                for side in range(2):
                    side_low, side_high = (middle, high) if side else (low, middle)
                    if begin < side_high and side_low < end:
                        for column in range(3):
                            nodes[used, column] = nodes[nodes[node, side], column]
                        nodes[node, side] = used
                        pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = used, side_low, side_high
                        used, waiting = used + 1, waiting + 1
        roots[change] = current[space]
    return used
