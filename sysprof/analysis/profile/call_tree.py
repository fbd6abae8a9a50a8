"""Trees of labelled nodes in depth-first order, where every subtree is a range of node numbers.

That order turns the sum over a subtree into a difference of two running sums, so no query walks a stack.

    node  label          end
    0     [all]          5
    1       main         5      main's subtree is nodes 1 to 4
    2         parse      4
    3           read     4
    4         write      5

Where two 32-bit numbers are sorted or looked up together, they are packed into one 64-bit key by `paired`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

ROOT = 0
_CHUNK_NODES = 1 << 20


def paired(high: Array, low: Array) -> Array:
    """Keys that sort by `high` and then by `low`, which is never negative."""
    return np.asarray(high.astype(np.int64) << 32 | low)


def high_of(keys: Array) -> Array:
    return keys >> 32


def low_of(keys: Array) -> Array:
    return keys & 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root, with label 0. Siblings are in order of their labels."""

    parents: Array
    labels: Array
    depths: Array
    ends: Array
    """The subtree of `node` is `range(node, ends[node])`."""

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def first_uses(self) -> Array:
        """The nodes with no ancestor of the same label. A total over these counts a recursive stack once."""
        return self.outermost(np.arange(1, len(self), dtype=np.int32), self.labels[1:])

    def outermost(self, nodes: Array, keys: Array) -> Array:
        """Those of the ascending `nodes` that lie below no other one with the same key.

        Among nodes of one key, a node lies below an earlier one exactly if some earlier subtree ends after it. So a
        running maximum of the ends decides. `reach` carries that maximum from one chunk to the next.
        """
        reach = np.zeros(int(keys.max(initial=0)) + 1, np.int32)
        kept = np.zeros(len(nodes), np.bool_)
        for part in chunks(len(nodes)):
            order = _stable_order(keys[part])
            node, key = nodes[part][order], keys[part][order]
            # The key in the high bits restarts the running maximum for each key.
            covered = np.maximum.accumulate(paired(key, self.ends[node]))
            kept[part][order] = (paired(key, node) >= np.append(0, covered[:-1])) & (node >= reach[key])
            np.maximum.at(reach, key, self.ends[node])
        return nodes[kept]

    def below_any(self, nodes: Array, tops: Array) -> Array:
        """For each of `nodes`, whether it is in the subtree of one of the ascending `tops`."""
        reach = np.append(0, np.maximum.accumulate(self.ends[tops]))
        return np.asarray(nodes < reach[np.searchsorted(tops, nodes, side="right")])

    def children(self, node: int, labels: list[int]) -> Array:
        """The children of a node that have one of these labels."""
        found, child, last_label = [], node + 1, max(labels, default=-1)
        while child < self.ends[node] and self.labels[child] <= last_label:
            if self.labels[child] in labels:
                found.append(child)
            child = int(self.ends[child])
        return np.array(found, np.int32)

    def above_any(self, leaves: Array) -> Array:
        """For each node, whether one of `leaves` is in its subtree."""
        before = self.counts_before(leaves)
        return np.asarray(before[self.ends] > before[:-1])

    def counts_before(self, nodes: Array) -> Array:
        """For each node, and for the end, how many different `nodes` come before it."""
        counts = np.zeros(len(self) + 1, np.int32)
        counts[nodes + 1] = 1
        return np.cumsum(counts, out=counts)

    def paths(self, nodes: Array) -> tuple[Array, Array]:
        """The labels from the root down to each of `nodes`, one path after another, and where each path ends."""
        ends = np.cumsum(self.depths[nodes] + 1)
        labels, places = np.empty(ends[-1], np.int32), ends - 1
        while len(nodes):
            labels[places] = self.labels[nodes]
            going = nodes != ROOT
            nodes, places = self.parents[nodes[going]], places[going] - 1
        return labels, ends

    def part(self, leaves: Array, tops: Array | None = None) -> tuple["Tree", Array]:
        """Only the paths to `leaves`, and the leaves' new numbers. `tops` puts one more label above each path.

        All leaves climb together, and each stops where it meets the path of the leaf before it, so that every node
        is collected once. Sorting what was collected restores the depth-first order.
        """
        # A key names a node in the copy for one top. The root's key is -1, and a top takes the place of the old root.
        wanted = leaves.astype(np.int64) if tops is None else paired(tops, leaves)
        keys = distinct(wanted)
        climbs_to_the_root = tops is None and len(keys) > 0
        found = [] if climbs_to_the_root else [np.array([-1])]
        earlier = np.append(-1, keys)[:-1]
        while len(keys):
            found.append(keys)
            nodes = low_of(keys)
            keys = keys - nodes + self.parents[nodes]
            # An ancestor that is not after the previous leaf is on that leaf's path too.
            new = (nodes != ROOT) & (keys > earlier)
            keys, earlier = keys[new], earlier[new]
        keys = np.concatenate(found)
        del found
        keys.sort()
        parents, labels, depths, ends = (np.empty(len(keys), np.int32) for _ in range(4))
        for part in chunks(len(keys)):
            own = keys[part]
            nodes = np.where(own < 0, ROOT, low_of(own))
            parents[part] = np.searchsorted(keys, own - nodes + self.parents[nodes])
            ends[part] = np.searchsorted(keys, own - nodes + self.ends[nodes])
            labels[part], depths[part] = self.labels[nodes], self.depths[nodes]
        if tops is not None:
            top_labels = distinct(tops)
            places = np.searchsorted(keys, paired(top_labels, np.array(ROOT)))
            parents[places], labels[places] = ROOT, top_labels
            depths[1:] += 1
        parents[ROOT], ends[ROOT] = -1, len(keys)
        return Tree(parents, labels, depths, ends), np.searchsorted(keys, wanted)


def merged(parents: Array, labels: Array) -> tuple[Tree, Array]:
    """A forest as a Tree, in which nodes with the same labels along their paths are one node.

    A parent of -1 is the root. Also gives each node's new number, and the root's at index -1.
    """
    new_of, new_parents, new_labels, starts = _merged_levels(parents, labels)
    tree, places_of = from_levels(new_parents, new_labels, starts)
    return tree, places_of[new_of]


def _merged_levels(parents: Array, labels: Array) -> tuple[Array, Array, Array, list[int]]:
    """Each node's new number, and the arguments of `from_levels`.

    Goes down one depth at a time: nodes with the same merged parent and the same label become one.
    """
    depths = _depths(parents)
    bounds, by_depth = np.cumsum(np.bincount(depths, minlength=1)), _stable_order(depths).astype(np.int32)
    del depths
    new_of, new_parents, new_labels = (np.zeros(len(parents) + 1, np.int32) for _ in range(3))
    starts = [0, 1]
    for first, last in pairwise(bounds):
        level = by_depth[first:last]
        keys, new = np.unique(paired(new_of[parents[level]], labels[level]), return_inverse=True)
        new_of[level] = new + starts[-1]
        places = slice(starts[-1], starts[-1] + len(keys))
        new_parents[places], new_labels[places] = high_of(keys), low_of(keys)
        starts.append(places.stop)
    return new_of, new_parents[: starts[-1]], new_labels[: starts[-1]], starts


def from_levels(parents: Array, labels: Array, starts: list[int]) -> tuple[Tree, Array]:
    """The Tree of nodes that are in order of depth, parent and label, and their new numbers.

    The nodes of depth `d` are `range(starts[d], starts[d + 1])`. A pass upwards sums the size of each subtree.
    A pass downwards then places each node after its parent and after the subtrees of its earlier siblings.
    """
    levels = [slice(first, last) for first, last in pairwise(starts)][1:]
    sizes, places = np.ones(len(parents), np.int32), np.zeros(len(parents), np.int32)
    for level in reversed(levels):
        np.add.at(sizes, parents[level], sizes[level].copy())
    for level in levels:
        above, before = parents[level], np.cumsum(sizes[level]) - sizes[level]
        before_first_sibling = np.maximum.accumulate(np.where(run_starts(above), before, 0))
        places[level] = places[above] + 1 + before - before_first_sibling

    tree = Tree(*(np.zeros(len(parents), np.int32) for _ in range(4)))
    for depth, level in enumerate(levels, 1):
        own = places[level]
        tree.parents[own], tree.labels[own] = places[parents[level]], labels[level]
        tree.depths[own], tree.ends[own] = depth, own + sizes[level]
    tree.parents[ROOT], tree.ends[ROOT] = -1, len(parents)
    return tree, places


def nearest_marked(parents: Array, marked: Array) -> Array:
    """For each node of a Tree, itself if it is marked, else its nearest marked ancestor, else the root."""
    found = np.where(marked, np.arange(len(parents), dtype=np.int32), parents)
    found[ROOT] = ROOT
    # A marked node points to itself, so each round doubles how far the others have looked.
    while not np.array_equal(further := found[found], found):
        found = further
    return found


def chunks(count: int) -> Iterator[slice]:
    """Parts of a long array, so that temporaries stay small."""
    return (slice(first, first + _CHUNK_NODES) for first in range(0, count, _CHUNK_NODES))


def run_starts(values: Array) -> Array:
    """For each value, whether it differs from the one before."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct(values: Array) -> Array:
    """In ascending order. Several times faster than `np.unique`, which hashes."""
    ordered = np.sort(values)
    return np.asarray(ordered[run_starts(ordered)])


def _stable_order(values: Array) -> Array:
    # numpy sorts 16-bit integers by radix.
    return np.argsort(values.astype(np.uint16) if values.max(initial=0) < 1 << 16 else values, kind="stable")


def _depths(parents: Array) -> Array:
    """By doubling the jump in each round. Index -1 is the root, which jumps to itself."""
    above = np.append(parents, np.int32(-1))
    depths = np.append(np.ones(len(parents), np.int32), np.int32(0))
    while above.max() >= 0:
        depths += depths[above]
        above = above[above]
    return depths[:-1]
