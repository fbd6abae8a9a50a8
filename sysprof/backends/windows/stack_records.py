"""Gathers the records that hold stacks, or halves of stacks. They come apart from their events."""

from collections import defaultdict

import numpy as np

from sysprof.backends.capture import ABSENT
from sysprof.backends.history import History
from sysprof.backends.windows.plans import Plan, Role
from sysprof_parsers.arrays import Array, Bytes, Columns, Int32s, Int64s
from sysprof_parsers.chains import Chains
from sysprof_parsers.etl import headers
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.ranges import numbers_at
from sysprof_parsers.etl.reader import Batch
from sysprof_parsers.etl.stack_words import stack_words
from sysprof_parsers.etl.values import fixed_part

_SYSTEM_PIDS = 4  # Idle is 0, and System is 4


def thread_codes(tids: Array, cpus: Array) -> Int32s:
    """Tells the idle threads apart, which all have the id 0. They get codes below ABSENT."""
    codes: Int32s = np.where(tids == 0, ABSENT - 1 - cpus, tids)
    return codes


class StackRecords:
    def __init__(self) -> None:
        self.chains = Chains()
        self.kernel_start = 1 << 63
        self.undefined_keys = 0
        self._parts: defaultdict[Role, defaultdict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))

    def add(self, batch: Batch, rows: Int64s, format_: Format, plan: Plan) -> None:
        data, begins, width = batch.data, batch.records.begin.take(rows).astype(np.int64), format_.pointer_bytes

        def read(name: str, dtype: str) -> Array:
            return numbers_at(data[plan.offsets[name] :], begins, dtype)

        self.kernel_start = 1 << 8 * width - 1
        found = {"logged_ns": batch.time_ns.take(rows)}
        if "EventTime" in plan.offsets:
            found["time_ns"] = batch.log.clock.to_ns(read("EventTime", "<i8"))
            found["thread"] = thread_codes(read("ThreadID", "<i4"), batch.cpu.take(rows))
            found["of_system"] = read("ProcessID", "<u4") <= _SYSTEM_PIDS
        if "StackKey" in plan.offsets:
            found["key"] = read("StackKey", f"<i{width}").astype(np.int64)
        if "Frames" in plan.offsets:
            sizes = batch.records.size.take(rows) - plan.offsets["Frames"]
            words = stack_words(data, begins + plan.offsets["Frames"], sizes, np.full(len(rows), width))
            found["chain_id"] = self.chains.intern(*words)
        for name, column in found.items():
            self._parts[plan.role][name].append(column)

    def chains_of_items(self, data: Bytes, items: Int32s) -> Int32s:
        """For events that carry their stack in the extended item at this place; 0 stands for none."""
        chain_ids, rows, offsets = (
            np.full(len(items), ABSENT, np.int32),
            np.flatnonzero(items),
            fixed_part(headers.ITEM)[0],
        )
        kinds, sizes = (numbers_at(data, items[rows] + offsets[name], "<u2") for name in ("type", "data_size"))
        begins = items[rows] + headers.ITEM.sizeof() + headers.STACK_ITEM.sizeof()
        sizes = np.maximum(sizes.astype(np.int64) - headers.STACK_ITEM.sizeof(), 0)
        chain_ids[rows] = self.chains.intern(
            *stack_words(data, begins, sizes, np.where(kinds == headers.Item.STACK_32, 4, 8))
        )
        return chain_ids

    def fragments(self) -> Columns | None:
        """Hands over what has an owner: `time_ns`, `thread`, `logged_ns`, `of_system`, `chain_id` and `by_key`."""
        inline, references = self._parts.pop(Role.STACK, {}), self._parts.pop(Role.STACK_KEY, {})
        if references:
            keys, times_ns = np.concatenate(references.pop("key")), np.concatenate(references["logged_ns"])
            references["chain_id"] = [self._defined(keys, times_ns)]
            self.undefined_keys = int(np.count_nonzero(references["chain_id"][0] < 0))
        inline_count = sum(map(len, inline.get("chain_id", ())))
        names = {*inline, *references}
        found = {name: np.concatenate(inline.pop(name, []) + references.pop(name, [])) for name in names}
        return found | {"by_key": np.arange(len(found["chain_id"])) >= inline_count} if found else None

    def _defined(self, keys: Int64s, times_ns: Int64s) -> Int32s:
        """A key is defined after its last use, and is then used anew. So the next definition counts."""
        stated = {name: np.concatenate(parts) for name, parts in self._parts.pop(Role.KEY_DEFINITION, {}).items()}
        if not stated:
            return np.full(len(keys), ABSENT, np.int32)
        return History(stated["key"], -stated["logged_ns"], stated["chain_id"]).at(keys, -times_ns)
