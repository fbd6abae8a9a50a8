"""The compiled loops of StackTree.

A chain is raw addresses, which mean different code in different processes and at different times. A *root* stands for
one version of an address space. With its user root and kernel root, a chain resolves to a list of frames, and that
list to a node of the tree. Equal lists always get the same node, and a parent's number is below its children's.

The arrays never grow in here. A loop returns to its caller when they might overflow, and is called again.
"""

from typing import NamedTuple

from sysprof.backends.assembly.capture import FOREIGN, KERNEL, NO_ADDRESS
from sysprof.backends.assembly.pair_ids import pair_hash, pair_id
from sysprof.symbols.address_maps import EMPTY_ROOT, change_at
from sysprof_parsers.binary.reads import prefetch, wide
from sysprof_parsers.columns.arrays import Array, Bools, Int32s, Int64s
from sysprof_parsers.columns.chains import FIRST_MARKER, KERNEL_FRAMES, TRUNCATED, USER_FRAMES, signed
from sysprof_parsers.machine_code.decorators import compiled, helper

KERNEL_FLAG, RETURN_FLAG = 1, 2
ABOVE_WHOLE_ROOT, ABOVE_TRUNCATED_ROOT = -1, -2
FRAMES, NODES, BRANCHES = range(3)
"""Places in the array of counts."""

_FIRST_MARKER, _KERNEL_FRAMES, _USER_FRAMES, _TRUNCATED = map(
    signed, (FIRST_MARKER, KERNEL_FRAMES, USER_FRAMES, TRUNCATED)
)
_ANY_ROOT = -1
_ROWS_AHEAD = 16


class Frames(NamedTuple):
    """A frame is a pair: its address, and its placement << 2 | flags."""

    bounds: Int64s
    map_nodes: Int32s
    placement_of_change: Int64s
    table: Int64s
    slots: Int32s
    recent: Int64s
    """Spares most look-ups in the maps. An entry is an address, then its root, flags and frame id + 1 in one word."""


class Nodes(NamedTuple):
    """A new stack adds a run of nodes, each the child of the one before. Only the first of a run is in `slots`."""

    parents: Int32s
    frame_ids: Int32s
    slots: Int32s


@helper
def _recent_frame_id(recent: Int64s, address: int, root: int, flags: int) -> int:
    """Or -1. Small enough to be inlined, which `_frame_id` is not."""
    context = root << 2 | flags
    at = pair_hash(address, context) & (len(recent) - 4)
    for place in (at, at + 2):
        if recent[place] == address and recent[place + 1] >> 31 == context:
            return int((recent[place + 1] & 0x7FFFFFFF) - 1)
    return -1


@helper
def _frame_id(frames: Frames, counts: Int64s, address: int, root: int, flags: int) -> int:
    placement = frames.placement_of_change[change_at(frames.bounds, frames.map_nodes, root, address)]
    frame_id = pair_id(frames.table, frames.slots, counts[FRAMES], address, placement << 2 | flags)
    counts[FRAMES] += frame_id == counts[FRAMES]
    recent, context = frames.recent, root << 2 | flags
    at = pair_hash(address, context) & (len(recent) - 4)
    recent[at + 2], recent[at + 3] = recent[at], recent[at + 1]
    recent[at], recent[at + 1] = address, context << 31 | frame_id + 1
    return frame_id


@compiled
def resolve_addresses(
    frames: Frames, counts: Int64s, addresses: Int64s, spaces: Array, roots: tuple[Int32s, Int32s], ids: Int32s
) -> None:
    for row in range(len(ids)):
        space = spaces[row]
        root = wide(EMPTY_ROOT if space == FOREIGN else roots[1 if space == KERNEL else 0][row])
        flags = wide(KERNEL_FLAG if space == KERNEL else 0)
        ids[row] = -1 if space == NO_ADDRESS else _recent_frame_id(frames.recent, addresses[row], root, flags)
        if ids[row] < 0 and space != NO_ADDRESS:
            ids[row] = _frame_id(frames, counts, addresses[row], root, flags)


@helper
def _slot_of(nodes: Nodes, parent: int, frame_id: int) -> int:
    mask = len(nodes.slots) - 1
    slot = pair_hash(parent, frame_id) & mask
    while nodes.slots[slot]:
        node = nodes.slots[slot] - 1
        if nodes.parents[node] == parent and nodes.frame_ids[node] == frame_id:
            break
        slot = (slot + 1) & mask
    return slot


@compiled
def index_branches(nodes: Nodes, old_slots: Int32s) -> None:
    for entry in old_slots:
        if entry:
            nodes.slots[_slot_of(nodes, wide(nodes.parents[entry - 1]), wide(nodes.frame_ids[entry - 1]))] = entry


@helper
def _leaf_of(nodes: Nodes, counts: Int64s, path: Int64s, depth: int, above_root: int) -> int:
    """The node of the stack `path[:depth]`, leaf first, which is added if it is new."""
    parents, frame_ids, node, count = nodes.parents, nodes.frame_ids, above_root, counts[NODES]
    while depth:
        frame_id, following = path[depth - 1], node + 1
        if not (0 < following < count and parents[following] == node and frame_ids[following] == frame_id):
            slot = _slot_of(nodes, node, frame_id)
            following = nodes.slots[slot] - 1
            if following < 0:
                nodes.slots[slot] = count + 1
                counts[BRANCHES] += 1
                break
        node, depth = following, depth - 1
    for level in range(depth - 1, -1, -1):
        parents[count], frame_ids[count] = node, path[level]
        node, count = count, count + 1
    counts[NODES] = count
    return max(node, -1)


@compiled
def resolve_chains(
    frames: Frames,
    nodes: Nodes,
    counts: Int64s,
    chains: tuple[Int64s, Int64s],
    known: Int32s,
    path: Int64s,
    chain_ids: Int32s,
    roots: tuple[Int32s, Int32s],
    first_row: int,
    stack_ids: Int32s,
    truncated: Bools,
) -> tuple[int, int]:
    """Goes on until a chain may not fit, and then returns its row and length.

    `known` remembers each chain's last result: user root, kernel root + 1, stack id, and whether it is truncated.
    """
    words, starts = chains
    for row in range(first_row, len(chain_ids)):
        prefetch(known, 4 * chain_ids[min(row + _ROWS_AHEAD, len(chain_ids) - 1)])
        if chain_ids[row] < 0:
            continue
        chain, user_root, kernel_root = wide(chain_ids[row]), wide(roots[0][row]), wide(roots[1][row])
        at = 4 * chain
        if known[at + 1] != kernel_root + 1 or (known[at] != user_root and known[at] != _ANY_ROOT):
            length = starts[chain + 1] - starts[chain]
            room = min(len(path), len(frames.table) - counts[FRAMES], len(nodes.parents) - counts[NODES])
            if length > room or 2 * counts[BRANCHES] >= len(nodes.slots):
                return row, length
            root, flags, depth, is_cut, has_user_frames = user_root, wide(0), wide(0), False, False
            for position in range(starts[chain], starts[chain + 1]):
                word = words[position]
                if not _FIRST_MARKER <= word < 0:
                    frame_id = _recent_frame_id(frames.recent, word, root, flags)
                    path[depth] = frame_id if frame_id >= 0 else _frame_id(frames, counts, word, root, flags)
                    has_user_frames |= not flags & KERNEL_FLAG
                    depth, flags = depth + 1, flags | RETURN_FLAG
                elif word == _TRUNCATED:
                    is_cut = True
                elif word == _KERNEL_FRAMES:
                    root, flags = kernel_root, wide(KERNEL_FLAG)
                else:
                    root, flags = user_root if word == _USER_FRAMES else wide(EMPTY_ROOT), wide(0)
            leaf = _leaf_of(nodes, counts, path, depth, ABOVE_TRUNCATED_ROOT if is_cut else ABOVE_WHOLE_ROOT)
            known[at], known[at + 1] = user_root if has_user_frames else _ANY_ROOT, kernel_root + 1
            known[at + 2], known[at + 3] = leaf, is_cut and leaf >= 0
        stack_ids[row], truncated[row] = known[at + 2], known[at + 3] != 0
    return len(chain_ids), 0
