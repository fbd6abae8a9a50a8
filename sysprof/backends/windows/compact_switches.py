"""Turns batches of compact context switches into one event for each switch."""

from collections.abc import Iterator

import numpy as np

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.windows import event_kinds
from sysprof_parsers.binary.blobs import dtype_of
from sysprof_parsers.columns.arrays import Array, Bytes, Columns, Int64s
from sysprof_parsers.etl.compact_switches import SWITCH, packets_of
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.log import MOST_NS
from sysprof_parsers.etl.reader import Batch


class CompactSwitches:
    """A packet names the thread that leaves. The one that comes is in its CPU's next packet, anywhere in the file."""

    def __init__(self) -> None:
        self._packets = Spool(32 << 20)
        self._heads: list[Int64s] = []
        """For each batch: its CPU, its first time, and the first thread to leave."""

    def add(self, batch: Batch, rows: Int64s) -> None:
        records, log = batch.records, batch.log
        packets = packets_of(batch.data, records.begin[rows], records.size[rows], log.fields.ProviderVersion)
        packets["time_ns"], owners = log.clock.to_ns(packets.pop("ticks")).clip(-MOST_NS, MOST_NS), packets.pop("batch")
        if len(owners):
            packets["cpu"], packets["is_first"] = batch.cpu[rows][owners], np.diff(owners, prepend=-1) != 0
            firsts = (packets[name][packets["is_first"]] for name in ("cpu", "time_ns", "OldThreadID"))
            self._heads.append(np.column_stack(list(firsts)))
            self._packets.append(packets)

    def expanded(self, formats: list[Format]) -> Iterator[tuple[Columns, Bytes, Array]]:
        """Chunks of events with their payloads and the sizes of those, of a format that this adds to `formats`."""
        if not self._heads:
            return
        formats.append(Format(event_kinds.COMPACT_SWITCH, SWITCH))
        cpus, times_ns, leavers = np.concatenate(self._heads).T
        order = np.lexsort((times_ns, cpus))
        last_comers = np.full(len(order), ABSENT)
        last_comers[order[:-1]] = np.where(np.diff(cpus[order]) == 0, leavers[order[1:]], ABSENT)
        for packets in self._packets:
            is_last = np.roll(packets["is_first"], -1)
            comers, batches = np.roll(packets["OldThreadID"], -1), int(np.count_nonzero(is_last))
            comers[is_last], last_comers = last_comers[:batches], last_comers[batches:]
            payloads = np.zeros(len(comers), dtype_of(SWITCH))
            for name in payloads.dtype.names or ():
                payloads[name] = packets.get(name, comers)
            tids = np.maximum(comers, ABSENT).astype(np.int32)
            chunk = {"time_ns": packets["time_ns"], "cpu": packets["cpu"], "tid": tids, "stack_tid": tids}
            chunk["type_id"] = np.full(len(tids), len(formats) - 1, np.int32)
            sizes = np.full(len(tids), SWITCH.sizeof())
            yield chunk, payloads.view(np.uint8), sizes
        self._packets.clear()
