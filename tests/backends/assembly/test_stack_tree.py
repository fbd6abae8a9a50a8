"""Address maps, chains and the tree of stacks, against plain Python."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from sysprof.backends.assembly.capture import MAPPINGS
from sysprof.backends.assembly.pair_ids import PairIds
from sysprof.backends.assembly.stack_tree import StackTree
from sysprof.symbols.address_maps import build_address_maps
from sysprof.trace.schema import conform
from sysprof_parsers.columns.arrays import starts_of
from sysprof_parsers.columns.chains import TRUNCATED, Chains

small = st.integers(0, 11)
change = st.tuples(st.sampled_from(["map", "map", "unmap", "clear", "copy"]), st.integers(0, 2), small, small)


def maps_of(steps):
    rows = [
        {"action": action, "start": start, "size_bytes": size, "module_key": key, "start_offset": 0}
        for key, (action, _, start, size) in enumerate(steps)
    ]
    changes = conform(pl.LazyFrame(rows), MAPPINGS).collect()
    spaces = np.array([space for _, space, _, _ in steps], np.int32)
    return build_address_maps(changes, spaces, (spaces + 1) % 3), changes


@given(st.lists(change, min_size=1, max_size=30))
def test_every_version_of_an_address_space_stays_as_it_was(steps):
    maps, _ = maps_of(steps)
    spaces = [{}, {}, {}]
    for key, (action, space, start, size) in enumerate(steps):
        if action in ("clear", "copy"):
            spaces[space] = dict(spaces[(space + 1) % 3]) if action == "copy" else {}
        else:
            spaces[space] |= dict.fromkeys(range(start, start + size), key)
        found = maps.changes_at(np.full(24, maps.roots[key]), np.arange(24))
        assert found.tolist() == [spaces[space].get(address, -1) for address in range(24)]


def test_thousands_of_stacks_come_back_as_they_went_in():
    random = np.random.default_rng(1)
    wanted = [
        ((random.integers(1, 4, random.integers(1, 12)) * random.choice([1, 1, row])).tolist(), row % 5 == 0)
        for row in range(1, 6000)
    ]
    maps, changes = maps_of([("map", 0, 0, 3)])
    chains, stack_ids = Chains(), []
    tree = StackTree(chains, maps, changes)
    for first in range(0, len(wanted), 1000):
        runs = [addresses + [TRUNCATED] * is_cut for addresses, is_cut in wanted[first : first + 1000]]
        words = np.array([word for run in runs for word in run], np.uint64)
        chain_ids = chains.intern(words, starts_of(np.array([len(run) for run in runs])))
        roots = np.full(len(runs), maps.roots[0])
        stack_ids += tree.stack_ids(chain_ids, roots, roots * 0)[0].tolist()
    addresses, nodes = tree.frames()["address"].to_list(), tree.nodes().rows(named=True)

    def spelled(node):
        return [] if node < 0 else [addresses[nodes[node]["frame_id"]], *spelled(nodes[node]["parent"])]

    assert [(spelled(leaf), nodes[leaf]["truncated"]) for leaf in stack_ids] == wanted
    distinct = {(tuple(run), is_cut) for run, is_cut in wanted}
    assert chains.count == len(set(stack_ids)) == sum(node["is_stack"] for node in nodes) == len(distinct)


def test_pairs_are_numbered_in_order_of_appearance():
    firsts, seconds = np.random.default_rng(2).integers(-30, 30, (2, 5000))
    numbers = {}
    expected = [numbers.setdefault(pair, len(numbers)) for pair in zip(firsts, seconds, strict=True)]
    assert PairIds().ids(firsts, seconds).tolist() == expected
