"""Joins the halves of each stack, and gives each event its own.

A stack record names its owner by the event's time and thread. A stack comes whole, or as a kernel half and a user half,
each inline or as a key into Windows' cache. So the fragments of one owner are joined first. Then, chunk by chunk:

1. An event that names no thread takes that of the stack record with its time and CPU.
2. Each event looks up the chain of its time and thread.
3. A sample's address checks its chain, which must begin there.
4. A chain that does not end where threads begin is marked as truncated.
5. An event of .NET that still has none takes the stack which the runtime walked. That need not reach the
   start of its thread, so it is never marked.
"""

from collections import Counter
from itertools import islice

import numpy as np

from sysprof.backends.assembly.capture import ABSENT, KERNEL, NO_ADDRESS
from sysprof.backends.assembly.history import History
from sysprof.backends.assembly.pair_ids import PairIds
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.windows.first_pass import Collection
from sysprof.backends.windows.managed_stacks import managed_stacks
from sysprof.backends.windows.stack_records import PROMPT_NS, thread_codes
from sysprof_parsers.columns.arrays import Array, Bools, Columns, Int32s, Int64s, UInt64s, with_room
from sysprof_parsers.columns.chains import FIRST_MARKER, KERNEL_FRAMES, TRUNCATED, USER_FRAMES
from sysprof_parsers.etl import dotnet_events

_THREAD_BITS = 20
_CHAINS_AT_ONCE = 1 << 15
# If samples prove more of the cached stacks wrong than this, the other events' cannot be trusted either.
_MOST_WRONG_SHARE, _CHUNKS_CHECKED = 0.05, 8


def _owner_keys(time_ns: Int64s, threads: Array) -> Int64s:
    """One number for both, which sorts by time. It repeats after five hours, but for the same thread and nanosecond."""
    keys: Int64s = (time_ns << _THREAD_BITS) + threads
    return keys


class _Lookup:
    """The value of each key. A key that was not given, or given with two values, has ABSENT."""

    def __init__(self, keys: Int64s, values: Array) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys, self._values = np.append(keys[order], 2**63 - 1), np.append(values[order], ABSENT)
        differs = (np.diff(self._keys) == 0) & (np.diff(self._values) != 0)
        self._values[np.searchsorted(self._keys, self._keys[1:][differs])] = ABSENT

    def at(self, keys: Int64s) -> Int32s:
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys[places] == keys, self._values[places], ABSENT).astype(np.int32)


class Stacks:
    """`thread_roots` are the ranges of addresses in which every whole stack ends."""

    def __init__(self, collection: Collection, thread_roots: list[range]) -> None:
        records, events = collection.stacks, collection.events
        self.flaws: Counter[str] = Counter()
        self._chains, self._kernel_start, self._thread_roots = records.chains, records.kernel_start, thread_roots
        self._marked_of = np.zeros(0, np.int32)
        self._keys, self._chain_ids, self._by_key = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.bool_)
        fragments, of_system = records.fragments(), np.unique(np.concatenate(records.system_chain_ids))
        self._system_roots = np.unique(self._ends(of_system[of_system >= 0])[1])
        self._managed = self._thread_on_cpu = None
        self._is_dotnet = np.array([format_.provider == dotnet_events.RUNTIME for format_ in collection.formats])
        if managed := managed_stacks(collection.payloads, self._chains):
            self._managed = _Lookup(_owner_keys(managed["time_ns"], managed["tid"]), managed["chain_id"])
        if fragments is None:
            return
        self._is_threadless = collection.threadless_formats()
        if self._is_threadless[list(collection.payloads.counts)].any():
            # A half that comes later may be logged on another CPU than the event's.
            prompt = np.flatnonzero(fragments["logged_ns"] - fragments["time_ns"] < PROMPT_NS)
            times_ns, cpus, threads = (fragments[name].take(prompt) for name in ("time_ns", "cpu", "thread"))
            self._thread_on_cpu = _Lookup(_owner_keys(times_ns, cpus), threads)
        self.flaws["undefined_stacks"] = records.undefined_keys
        self._join(fragments)
        if self._by_key.any() and self._are_keys_wrong(events):
            self.flaws["distrusted_stacks"] = int(np.count_nonzero(fragments["by_key"])) - records.undefined_keys
            fragments["chain_id"][fragments["by_key"]] = ABSENT
            self._join(fragments)

    def attach(self, chunk: Columns) -> None:
        """Set `chain_id`, and the `tid` of an event that only its stack tells."""
        if not len(self._keys) and "chain_id" not in chunk and not self._managed:
            return
        if self._thread_on_cpu:
            self._name_threads(chunk, self._thread_on_cpu)
        chain_ids, by_key = self._owned(chunk)
        wrong = self._with_other_leaf(chunk, chain_ids)
        self.flaws["wrong_stacks"] += int(np.count_nonzero(by_key[wrong]))
        chain_ids[wrong[by_key[wrong]]] = ABSENT
        # A stack that was not cached is the sample's for sure, and only lacks its innermost part.
        if len(short := wrong[~by_key[wrong]]):
            markers = np.where(chunk["space"][short] == KERNEL, np.uint64(KERNEL_FRAMES), np.uint64(USER_FRAMES))
            words = np.column_stack([markers, chunk["address"][short]]).ravel()
            leaves = self._chains.intern(words, np.arange(len(short) + 1) * 2)
            chain_ids[short] = self._joined(leaves, chain_ids[short])
        chunk["chain_id"] = self._marked(chain_ids)
        if self._managed:
            rows = np.flatnonzero((chunk["chain_id"] < 0) & self._is_dotnet.take(chunk["type_id"]))
            chunk["chain_id"][rows] = self._managed.at(_owner_keys(chunk["time_ns"][rows], chunk["stack_tid"][rows]))

    def _name_threads(self, chunk: Columns, thread_on_cpu: _Lookup) -> None:
        if "pid" not in chunk:  # compact switches, which name their threads
            return
        is_threadless = self._is_threadless.take(chunk["type_id"])
        # An event about a process may come on a thread of another, whose stack would be read in the wrong space.
        rows = np.flatnonzero(is_threadless & (chunk["pid"] == ABSENT))
        threads = thread_on_cpu.at(_owner_keys(chunk["time_ns"].take(rows), chunk["cpu"].take(rows)))
        rows, threads = rows[threads != ABSENT], threads[threads != ABSENT]
        if len(rows):
            # Within one tick of the clock, the stack may be that of an event which does name its thread.
            named = _owner_keys(chunk["time_ns"], thread_codes(chunk["stack_tid"], chunk["cpu"]))
            is_free = ~np.isin(_owner_keys(chunk["time_ns"].take(rows), threads), named, kind="sort")
            chunk["tid"][rows[is_free]] = chunk["stack_tid"][rows[is_free]] = np.maximum(threads[is_free], 0)

    def _join(self, fragments: Columns) -> None:
        keys = _owner_keys(fragments["time_ns"], fragments["thread"])
        order = np.argsort(keys, kind="stable")
        order = order[(fragments["chain_id"] >= 0).take(order)]
        keys, chain_ids = keys.take(order), fragments["chain_id"].take(order)
        is_first = np.ones(len(keys), np.bool_)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        owners, self._keys = np.cumsum(is_first, dtype=np.int32) - 1, keys[is_first]
        del keys
        leaves, roots = self._ends(np.arange(self._chains.count))
        ends_in_kernel = np.append(roots >= self._kernel_start, False)
        is_user = (leaves < self._kernel_start).take(chain_ids)
        inner, outer = np.full((2, len(self._keys)), ABSENT, np.int32)
        is_ambiguous, self._by_key = np.zeros((2, len(self._keys)), np.bool_)
        user_rows = np.flatnonzero(is_user)
        for half, rows in ((outer, user_rows), (inner, np.flatnonzero(~is_user))):
            owned, stated = owners.take(rows), chain_ids.take(rows)
            half[owned], self._by_key[owned] = stated, fragments["by_key"].take(order.take(rows))
            # With a coarse clock, two events of a thread can share a time.
            is_ambiguous[owned[half.take(owned) != stated]] = True
        lacks_user = ends_in_kernel[inner]
        outer[(inner >= 0) & ~lacks_user] = ABSENT
        if len(waiting := np.flatnonzero(lacks_user & (outer < 0))):
            outer[waiting] = _deferred_halves(fragments, order[is_first][waiting], order.take(user_rows))
        self._chain_ids = np.maximum(inner, outer)
        both = np.flatnonzero((inner >= 0) & (outer >= 0))
        self._chain_ids[both] = self._joined(inner.take(both), outer.take(both))
        self._chain_ids[is_ambiguous] = ABSENT
        self.flaws["ambiguous_stacks"] = int(np.count_nonzero(is_ambiguous))

    def _joined(self, inner_ids: Array, outer_ids: Array) -> Int32s:
        distinct = PairIds()
        slices = (slice(first, first + _CHAINS_AT_ONCE) for first in range(0, len(inner_ids) + 1, _CHAINS_AT_ONCE))
        joined, found = np.zeros(0, np.int32), []
        for part in slices:
            known = distinct.count
            numbers = distinct.ids(inner_ids[part], outer_ids[part])
            joined = with_room(joined, distinct.count)
            if distinct.count > known:
                joined[known : distinct.count] = self._chains.joined(*distinct.pairs[known:].T)
            found.append(joined[numbers])
        return np.concatenate(found)

    def _ends(self, chain_ids: Array) -> tuple[UInt64s, UInt64s]:
        """The innermost and the outermost address. A marker comes before the first."""
        begins, lengths = self._chains.extents(chain_ids)
        return self._chains.words.take(begins + 1), self._chains.words.take(begins + lengths - 1)

    def _owned(self, chunk: Columns) -> tuple[Int32s, Bools]:
        """Each event's chain, and whether its innermost half was cached."""
        by_key = np.zeros(len(chunk["time_ns"]), np.bool_)
        chain_ids = chunk["chain_id"].copy() if "chain_id" in chunk else np.full(len(by_key), ABSENT, np.int32)
        if len(self._keys):
            rows = np.flatnonzero((chain_ids < 0) & (chunk["stack_tid"] != ABSENT))
            times_ns, tids, cpus = (chunk[name].take(rows) for name in ("time_ns", "stack_tid", "cpu"))
            keys = _owner_keys(times_ns, thread_codes(tids, cpus))
            places = np.searchsorted(self._keys, keys)
            is_found = self._keys.take(places, mode="clip") == keys
            rows, places = rows[is_found], places[is_found]
            chain_ids[rows], by_key[rows] = self._chain_ids.take(places), self._by_key.take(places)
        return chain_ids, by_key

    def _with_other_leaf(self, chunk: Columns, chain_ids: Int32s) -> Int64s:
        """The samples whose stack does not begin at their address."""
        if "space" not in chunk:
            return np.zeros(0, np.int64)
        rows = np.flatnonzero((chunk["space"] != NO_ADDRESS) & (chain_ids >= 0))
        addresses = chunk["address"].take(rows)
        is_frame = (addresses > 0) & (addresses < FIRST_MARKER)
        return rows.compress(is_frame & (self._ends(chain_ids.take(rows))[0] != addresses))

    def _are_keys_wrong(self, events: Spool) -> bool:
        checked = wrong = 0
        for chunk in islice((chunk for chunk in events if "space" in chunk), _CHUNKS_CHECKED):
            chain_ids, by_key = self._owned(chunk)
            checked += int(np.count_nonzero(by_key & (chunk["space"] != NO_ADDRESS)))
            wrong += int(np.count_nonzero(by_key[self._with_other_leaf(chunk, chain_ids)]))
        return wrong > _MOST_WRONG_SHARE * checked

    def _marked(self, chain_ids: Int32s) -> Int32s:
        """With TRUNCATED after each chain that does not end where threads begin."""
        # By chain id + 1: the marked chain's id + 1, or 0 if that is not known yet.
        self._marked_of = with_room(self._marked_of, self._chains.count + 1)
        new = np.unique(chain_ids[(self._marked_of.take(chain_ids + 1) == 0) & (chain_ids >= 0)])
        if len(new):
            roots, marked = self._ends(new)[1], new.copy()
            in_kernel = roots >= self._kernel_start
            # Without the image that they should end in, there is no telling.
            known = {addresses.start >= self._kernel_start for addresses in self._thread_roots}
            is_whole = np.where(in_kernel, True not in known, False not in known)
            for addresses in self._thread_roots:
                is_whole |= (roots >= addresses.start) & (roots < addresses.stop)
            # Only a thread of the system has no user half.
            is_whole &= ~in_kernel | np.isin(roots, self._system_roots)
            if not is_whole.all():
                marker = self._chains.intern(np.array([TRUNCATED], np.uint64), np.array([0, 1]))
                marked[~is_whole] = self._joined(new[~is_whole], marker.repeat(np.count_nonzero(~is_whole)))
            self._marked_of[new + 1] = marked + 1
        found: Int32s = self._marked_of.take(chain_ids + 1) - 1
        return found


def _deferred_halves(fragments: Columns, kernel_rows: Int64s, user_rows: Int64s) -> Int32s:
    """Windows walks a user stack when the thread leaves the kernel, once for all its events since the first."""
    times_ns, threads = fragments["time_ns"], fragments["thread"]
    wanted_ns = times_ns[kernel_rows]
    ordered_ns = np.append(np.sort(wanted_ns), 2**63 - 1)
    following_ns = ordered_ns.take(np.searchsorted(ordered_ns[:-1], times_ns.take(user_rows)))
    spanning = user_rows[following_ns <= fragments["logged_ns"].take(user_rows)]
    found = History(threads[spanning], times_ns[spanning], spanning).at(threads[kernel_rows], wanted_ns)
    return np.where((found >= 0) & (fragments["logged_ns"][found] >= wanted_ns), fragments["chain_id"][found], ABSENT)
