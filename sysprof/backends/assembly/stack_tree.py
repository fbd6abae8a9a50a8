"""Turns raw addresses and chains, as each address space stood at the time, into frames and a tree of stacks."""

import numpy as np
import polars as pl

from sysprof.backends.assembly import stack_tree_loop as loop
from sysprof.backends.assembly.pair_ids import PairIds
from sysprof.symbols.address_maps import AddressMaps
from sysprof_parsers.columns.arrays import Array, Bools, Int32s, plain, with_room
from sysprof_parsers.columns.chains import Chains

_RECENT_FRAMES = 1 << 16


class StackTree:
    def __init__(self, chains: Chains, maps: AddressMaps, changes: pl.DataFrame) -> None:
        self._chains, self._maps = chains, maps
        # Processes that map a module at the same place share its frames, and so their stacks.
        placed = pl.DataFrame({"module_key": maps.module_keys, "bias": maps.biases}).with_columns(
            changes["function"], has_offset=changes["start_offset"].is_not_null()
        )
        self._placements = placed
        first_alike = placed.with_row_index().select(pl.col("index").first().over(placed.columns)).to_series()
        self._placement_of = np.append(np.where(maps.module_keys >= 0, first_alike.to_numpy().astype(np.int64), -1), -1)
        self._frames, self._recent = PairIds(), np.zeros(2 * _RECENT_FRAMES, np.int64)
        self._nodes = loop.Nodes(*(np.zeros(1 << 10, np.int32) for _ in loop.Nodes._fields))
        self._counts = np.zeros(3, np.int64)
        self._known, self._path = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self._is_stack = np.zeros(0, np.bool_)

    def frame_ids(self, addresses: Array, spaces: Array, user_roots: Int32s, kernel_roots: Int32s) -> Int32s:
        """The frames of sampled addresses; -1 where there is none."""
        ids = np.empty(len(spaces), np.int32)
        addresses, spaces = plain(addresses.view(np.int64), np.int64), plain(spaces, np.int8)
        loop.resolve_addresses(
            self._frames_with_room(len(ids)), self._counts, addresses, spaces, (user_roots, kernel_roots), ids
        )
        return ids

    def stack_ids(self, chain_ids: Array, user_roots: Int32s, kernel_roots: Int32s) -> tuple[Int32s, Bools]:
        """Each chain's stack, or -1, and whether it is truncated."""
        chain_ids, roots = plain(chain_ids, np.int32), (user_roots, kernel_roots)
        ids, truncated = np.full(len(chain_ids), -1, np.int32), np.zeros(len(chain_ids), np.bool_)
        self._known = with_room(self._known, 4 * self._chains.count)
        done = length = 0
        while done < len(ids):
            self._path = with_room(self._path, length)
            tables = self._frames_with_room(length), self._nodes_with_room(length), self._counts
            done, length = loop.resolve_chains(
                *tables, self._chains.storage, self._known, self._path, chain_ids, roots, done, ids, truncated
            )
        self._is_stack = with_room(self._is_stack, self._counts[loop.NODES] + 1)
        self._is_stack[ids + 1] = True
        return ids, truncated

    def frames(self) -> pl.DataFrame:
        addresses, details = self._frames.table[: self._counts[loop.FRAMES]].T
        placements = pl.Series(details >> 2)
        placed = self._placements.select(pl.all().gather(placements.set(placements < 0, None)))
        offsets = pl.Series(addresses - placed["bias"].fill_null(0).to_numpy())
        return placed.select(
            "module_key",
            "function",
            address=pl.Series(addresses.view(np.uint64)),
            module_offset=pl.when("has_offset").then(offsets),
            kernel=pl.Series(details & loop.KERNEL_FLAG != 0),
            is_return=pl.Series(details & loop.RETURN_FLAG != 0),
        )

    def nodes(self) -> pl.DataFrame:
        """Ends the tree's life."""
        count = self._counts[loop.NODES]
        parents, frame_ids = self._nodes.parents[:count], self._nodes.frame_ids[:count]
        truncated = parents == loop.ABOVE_TRUNCATED_ROOT
        if truncated.any():
            truncated = _as_their_roots(truncated, parents)
            np.maximum(parents, -1, out=parents)
        columns = {"parent": parents, "frame_id": frame_ids, "is_stack": self._is_stack[1 : count + 1]}
        return pl.DataFrame({**columns, "truncated": truncated})

    def _frames_with_room(self, more: int) -> loop.Frames:
        frames, maps = self._frames, self._maps
        frames.count = int(self._counts[loop.FRAMES])
        frames.reserve(more)
        return loop.Frames(maps.bounds, maps.nodes, self._placement_of, frames.table, frames.slots, self._recent)

    def _nodes_with_room(self, more: int) -> loop.Nodes:
        parents, frame_ids, slots = self._nodes
        most = self._counts[loop.NODES] + more
        self._nodes = loop.Nodes(with_room(parents, most), with_room(frame_ids, most), slots)
        if 2 * self._counts[loop.BRANCHES] >= len(slots):
            self._nodes = self._nodes._replace(slots=np.zeros(4 * len(slots), np.int32))
            loop.index_branches(self._nodes, slots)
        return self._nodes


def _as_their_roots(flags: Bools, parents: Int32s) -> Bools:
    """Works on runs of nodes that each follow their parent, which are far fewer than the nodes."""
    firsts = np.flatnonzero((parents < 0) | (parents != np.arange(-1, len(parents) - 1, dtype=np.int32)))
    above = np.where(parents[firsts] < 0, np.arange(len(firsts)), np.searchsorted(firsts, parents[firsts], "right") - 1)
    while not np.array_equal(higher := above[above], above):
        above = higher
    return np.repeat(flags[firsts[above]], np.diff(firsts, append=len(parents)))
