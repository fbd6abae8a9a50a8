"""Turns raw addresses and chains, as each address space stood at the time, into frames and a tree of stacks."""

import numpy as np
import polars as pl

from sysprof.backends.capture import FOREIGN, KERNEL, NO_ADDRESS
from sysprof.backends.interning import PairIds
from sysprof.symbols.address_maps import EMPTY_ROOT, AddressMaps
from sysprof_parsers.arrays import Array, Bools, Int32s, Int64s, with_room
from sysprof_parsers.chains import FIRST_MARKER, KERNEL_FRAMES, TRUNCATED, USER_FRAMES, Chains, signed
from sysprof_parsers.compiled import compiled

_KERNEL_FLAG, _RETURN_FLAG = 1, 2
_ABOVE_WHOLE_ROOT, _ABOVE_TRUNCATED_ROOT = -1, -2
_MARKERS = tuple(signed(word) for word in (FIRST_MARKER, KERNEL_FRAMES, USER_FRAMES, TRUNCATED))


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
        self._frames, self._nodes, self._situations = PairIds(), PairIds(), PairIds()
        self._stack_of_situation = np.zeros(0, np.int32)
        self._truncated_situations = np.zeros(0, np.bool_)

    def frame_ids(self, addresses: Array, spaces: Array, user_roots: Int32s, kernel_roots: Int32s) -> Int32s:
        """The frames of sampled addresses; -1 where there is none."""
        present = spaces != NO_ADDRESS
        roots = np.where(spaces == KERNEL, kernel_roots, np.where(spaces == FOREIGN, EMPTY_ROOT, user_roots))
        ids = np.full(len(spaces), -1, np.int32)
        flags = (spaces[present] == KERNEL) * _KERNEL_FLAG
        ids[present] = self._frame_ids(addresses[present].view(np.int64), roots[present], flags)
        return ids

    def stack_ids(self, chain_ids: Array, user_roots: Int32s, kernel_roots: Int32s) -> tuple[Int32s, Bools]:
        """Each chain's stack, or -1, and whether it is truncated. A chain is resolved once per state of its maps."""
        known = self._situations.count
        situations = self._situations.ids(chain_ids, user_roots.astype(np.int64) << 32 | kernel_roots)
        self._stack_of_situation = with_room(self._stack_of_situation, self._situations.count)
        self._truncated_situations = with_room(self._truncated_situations, self._situations.count)
        if self._situations.count > known:
            new = slice(known, self._situations.count)
            self._stack_of_situation[new], self._truncated_situations[new] = self._resolve(self._situations.pairs[new])
        return self._stack_of_situation[situations], self._truncated_situations[situations]

    def frames(self) -> pl.DataFrame:
        addresses, details = self._frames.pairs.T
        placements = pl.Series(details >> 2)
        placed = self._placements.select(pl.all().gather(placements.set(placements < 0, None)))
        offsets = pl.Series(addresses - placed["bias"].fill_null(0).to_numpy())
        return placed.select(
            "module_key",
            "function",
            address=pl.Series(addresses.view(np.uint64)),
            module_offset=pl.when("has_offset").then(offsets),
            kernel=pl.Series(details & _KERNEL_FLAG != 0),
            is_return=pl.Series(details & _RETURN_FLAG != 0),
        )

    def nodes(self) -> pl.DataFrame:
        parents, frame_ids = self._nodes.pairs.T.astype(np.int32)
        stacks = self._stack_of_situation[: self._situations.count]
        is_stack = np.zeros(len(parents), np.bool_)
        is_stack[stacks[stacks >= 0]] = True
        truncated = parents == _ABOVE_TRUNCATED_ROOT
        if truncated.any():
            truncated = truncated[_roots_of(parents)]
        return pl.DataFrame(
            {"parent": np.maximum(parents, -1), "frame_id": frame_ids, "is_stack": is_stack, "truncated": truncated}
        )

    def _frame_ids(self, addresses: Int64s, roots: Int32s, flags: Array) -> Int32s:
        placements = self._placement_of[self._maps.changes_at(roots, addresses)]
        return self._frames.ids(addresses, placements << 2 | flags)

    def _resolve(self, situations: Int64s) -> tuple[Int32s, Bools]:
        begins, lengths = self._chains.extents(situations[:, 0])
        most = int(lengths.sum())
        addresses, roots, flags = np.empty(most, np.int64), np.empty(most, np.int32), np.empty(most, np.int8)
        starts, truncated = np.zeros(len(begins) + 1, np.int64), np.zeros(len(begins), np.bool_)
        words, both_roots = self._chains.words.view(np.int64), situations[:, 1].copy()
        _spell_out(words, begins, lengths, both_roots, _MARKERS, addresses, roots, flags, starts, truncated)
        used = starts[-1]
        frame_ids = self._frame_ids(addresses[:used], roots[:used], flags[:used])
        above_roots = np.where(truncated, _ABOVE_TRUNCATED_ROOT, _ABOVE_WHOLE_ROOT)
        stack_ids = np.maximum(self._nodes.path_ends(above_roots, frame_ids, starts), -1)
        return stack_ids, truncated & (stack_ids >= 0)


def _roots_of(parents: Int32s) -> Array:
    above = np.where(parents < 0, np.arange(len(parents), dtype=np.int32), parents)
    while not np.array_equal(higher := above[above], above):
        above = higher
    return above


@compiled
def _spell_out(
    words: Int64s,
    begins: Int64s,
    lengths: Int64s,
    both_roots: Int64s,
    markers: tuple[int, ...],
    addresses: Int64s,
    roots: Int32s,
    flags: Array,
    starts: Int64s,
    truncated: Bools,
) -> None:
    first_marker, kernel_marker, user_marker, truncated_marker = markers
    used = 0
    for chain in range(len(begins)):
        user_root, kernel_root = both_roots[chain] >> 32, both_roots[chain] & 0xFFFFFFFF
        root, flag = user_root, 0
        for position in range(begins[chain], begins[chain] + lengths[chain]):
            word = words[position]
            if not first_marker <= word < 0:
                addresses[used], roots[used], flags[used] = word, root, flag
                used, flag = used + 1, flag | _RETURN_FLAG
            elif word == truncated_marker:
                truncated[chain] = True
            elif word == kernel_marker:
                root, flag = kernel_root, _KERNEL_FLAG
            else:
                root, flag = user_root if word == user_marker else 0, 0
        starts[chain + 1] = used
