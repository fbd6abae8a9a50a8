"""Gathers the records that hold stacks, or halves of stacks. They come apart from their events."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.history import History
from sysprof.backends.windows.event_columns import Plan, Role
from sysprof.backends.windows.thread_owners import ThreadOwners
from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Columns, Int32s, Int64s, UInt64s
from sysprof_parsers.columns.chains import USER_FRAMES, Chains
from sysprof_parsers.columns.ranges import joined, number_reader, numbers_at
from sysprof_parsers.etl import headers
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.reader import Batch
from sysprof_parsers.etl.stack_words import stack_words
from sysprof_parsers.etl.values import fixed_part

_SYSTEM_PIDS = 4  # Idle is 0, and System is 4
# A user half that comes later may also serve events that the thread had on another CPU meanwhile.
PROMPT_NS = 100_000


def thread_codes(tids: Array, cpus: Array) -> Int32s:
    """Tells the idle threads apart, which all have the id 0. They get codes below ABSENT."""
    codes: Int32s = np.where(tids == 0, ABSENT - 1 - cpus, tids)
    return codes


@dataclass(frozen=True)
class Owners:
    """The events of a batch."""

    rows: Int64s
    chunk: Columns

    def give(self, events: Int64s, chain_ids: Int32s) -> None:
        self.chunk.setdefault("chain_id", np.full(len(self.rows), ABSENT, np.int32))[events] = chain_ids


class StackRecords:
    """A whole stack right after its event goes to that event at once. The others are kept as *fragments*."""

    def __init__(self) -> None:
        self.chains = Chains()
        self.kernel_start = 1 << 63
        self.undefined_keys = 0
        self.system_chain_ids = [np.zeros(0, np.int32)]
        """Of the threads of Idle and System."""
        self.thread_owners = ThreadOwners()
        self._memory = Buffers()
        self._parts: defaultdict[Role, defaultdict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))

    def add(self, batch: Batch, rows: Int64s, format_: Format, plan: Plan, owners: Owners) -> None:
        begins, width, offsets = batch.records.begin.take(rows), format_.pointer_bytes, plan.offsets
        fixed_sizes = np.full(len(rows), plan.least_bytes)
        read = number_reader(joined(batch.data, begins, fixed_sizes), fixed_sizes)
        self.kernel_start = 1 << (8 * width - 1)
        found: Columns = {"logged_ns": batch.time_ns.take(rows)}
        if "EventTime" in offsets:
            found["time_ns"] = batch.log.clock.to_ns(read(offsets["EventTime"], "<i8"))
            pids, tids, cpus = read(offsets["ProcessID"], "<i4"), read(offsets["ThreadID"], "<i4"), batch.cpu.take(rows)
            found["thread"], found["cpu"] = thread_codes(tids, cpus), cpus.astype(np.uint16)
            found["of_system"] = (pids >= 0) & (pids <= _SYSTEM_PIDS)
            self.thread_owners.add(pids, tids, found["time_ns"])
        if "StackKey" in offsets:
            found["key"] = read(offsets["StackKey"], f"<i{width}").astype(np.int64)
        if "Frames" in offsets:
            sizes = batch.records.size.take(rows) - offsets["Frames"]
            words, starts = stack_words(batch.data, begins + offsets["Frames"], sizes, width, self._memory)
            if plan.role == Role.STACK and len(words) and len(owners.rows):
                found = self._give_prompt_stacks(found, rows, words.view(np.uint64), starts, owners)
            else:
                found["chain_id"] = self.chains.intern(words, starts)
        for name, column in found.items():
            self._parts[plan.role][name].append(column)

    def add_items(self, batch: Batch, owners: Owners) -> None:
        """For events that carry their stack in an extended item."""
        events = np.flatnonzero(batch.records.stack_item.take(owners.rows))
        items, offsets = batch.records.stack_item[owners.rows[events]], fixed_part(headers.ITEM)[0]
        kinds, sizes = (numbers_at(batch.data, items + offsets[name], "<u2") for name in ("type", "data_size"))
        skipped_bytes = headers.STACK_ITEM.sizeof()
        begins, sizes = items + headers.ITEM.sizeof() + skipped_bytes, sizes.clip(skipped_bytes) - skipped_bytes
        for kind, width in ((headers.Item.STACK_32, 4), (headers.Item.STACK_64, 8)):
            own = kinds == kind
            words, starts = stack_words(batch.data, begins[own], sizes[own], width, self._memory)
            owners.give(events[own], self.chains.intern(words, starts))

    def _give_prompt_stacks(
        self, found: Columns, rows: Int64s, words: UInt64s, starts: Int64s, owners: Owners
    ) -> Columns:
        """Returns the fragments that are left."""
        times_ns, threads, chunk = found["time_ns"], found["thread"], owners.chunk
        event_of_row = np.full(max(rows[-1], owners.rows[-1]) + 2, ABSENT)
        event_of_row[owners.rows] = np.arange(len(owners.rows))
        events = event_of_row.take(rows - 1)
        is_prompt = (starts[1:] > starts[:-1]) & (found["logged_ns"] - times_ns < PROMPT_NS)
        follows_owner = is_prompt & (events >= 0) & (chunk["time_ns"].take(events) == times_ns) & (threads != ABSENT)
        follows_owner &= thread_codes(chunk["stack_tid"].take(events), chunk["cpu"].take(events)) == threads
        has_user = words.take(starts[1:] - 1) < self.kernel_start
        is_second_half = np.zeros(len(rows), np.bool_)
        is_second_half[1:] = (np.diff(rows) == 1) & (np.diff(times_ns) == 0) & (np.diff(threads) == 0)
        is_second_half &= np.roll(follows_owner & ~has_user, 1) & is_prompt
        is_second_half &= words.take(starts[:-1], mode="clip") == USER_FRAMES
        # The words of two halves already lie end to end.
        firsts = np.flatnonzero(~is_second_half)
        chain_ids = self.chains.intern(words, np.append(starts.take(firsts), starts[-1]))
        is_whole = (follows_owner & (has_user | np.roll(is_second_half, -1) | found["of_system"])).take(firsts)
        whole, rest = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
        owners.give(events.take(firsts.take(whole)), chain_ids.take(whole))
        self.system_chain_ids.append(np.unique(chain_ids[found["of_system"].take(firsts)]))
        return {name: column.take(firsts.take(rest)) for name, column in found.items()} | {"chain_id": chain_ids[rest]}

    def fragments(self) -> Columns | None:
        """Hands over what has an owner: `time_ns`, `thread`, `cpu`, `logged_ns`, `chain_id` and `by_key`."""
        inline, references = self._parts[Role.STACK], self._parts[Role.STACK_KEY]
        if references:
            keys, times_ns = np.concatenate(references.pop("key")), np.concatenate(references["logged_ns"])
            references["chain_id"] = [self._defined(keys, times_ns)]
            self.undefined_keys = int(np.count_nonzero(references["chain_id"][0] < 0))
        inline_count = sum(map(len, inline.get("chain_id", ())))
        names = {*inline, *references}
        found = {name: np.concatenate(inline.pop(name, []) + references.pop(name, [])) for name in names}
        if not len(found.get("chain_id", ())):
            return None
        self.system_chain_ids.append(np.unique(found["chain_id"][found.pop("of_system")]))
        return found | {"by_key": np.arange(len(found["chain_id"])) >= inline_count}

    def _defined(self, keys: Int64s, times_ns: Int64s) -> Int32s:
        """A key is defined after its last use, and is then used anew. So the next definition counts."""
        stated = {name: np.concatenate(parts) for name, parts in self._parts.pop(Role.KEY_DEFINITION, {}).items()}
        if not stated:
            return np.full(len(keys), ABSENT, np.int32)
        return History(stated["key"], -stated["logged_ns"], stated["chain_id"]).at(keys, -times_ns)
