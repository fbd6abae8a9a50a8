"""From a batch's decoded rows to the columns of events, in one pass each. numpy would walk the rows once a column."""

from typing import Any, NamedTuple

import numpy as np

from sysprof.backends.assembly.capture import ABSENT, EVENT_COLUMNS, FOREIGN, KERNEL, USER
from sysprof_parsers.columns.arrays import Array, Columns, Int64s, plain, starts_of
from sysprof_parsers.machine_code.decorators import compiled
from sysprof_parsers.perf.codes import MODE_MASK, Mode, Record

_SAMPLE, _KERNEL_MODE, _USER_MODE = int(Record.SAMPLE), int(Mode.KERNEL), int(Mode.USER)


class _Events(NamedTuple):
    time_ns: Array
    type_id: Array
    pid: Array
    tid: Array
    cpu: Array
    weight: Array
    address: Array
    space: Array
    idle: Array


def split_records(rows: Array) -> tuple[Int64s, Int64s]:
    """The samples, and the kernel's other records. Those that could not be decoded are in neither."""
    samples, others = np.empty((2, len(rows)), np.int64)
    sample_count, other_count = _split(rows, samples, others)
    return samples[:sample_count], others[:other_count]


def event_columns(rows: Array, records: Int64s, times_ns: Int64s, earliest_ns: int) -> Columns:
    """`type_id` holds each record's attr, for the caller to replace."""
    events = _Events(*(np.empty(len(records), EVENT_COLUMNS[name]) for name in _Events._fields))
    _fill(rows, records, times_ns, earliest_ns, events)
    return events._asdict()


class OfAttr(NamedTuple):
    attr: int
    places: Int64s
    weight: float
    has_idle: bool


def by_attr(attrs: Array, chunk: Columns, attr_count: int) -> list[OfAttr]:
    """The events of each attr that has any."""
    if (attrs == attrs[0]).all():
        weight = float(chunk["weight"].clip(0).sum(dtype=np.float64))
        return [OfAttr(int(attrs[0]), np.arange(len(attrs)), weight, bool(chunk["idle"].any()))]
    counts, weights, has_idle = np.zeros(attr_count, np.int64), np.zeros(attr_count), np.zeros(attr_count, np.bool_)
    attrs, places = plain(attrs, np.int32), np.empty(len(attrs), np.int64)
    _tally(attrs, plain(chunk["weight"], np.int64), chunk["idle"], counts, weights, has_idle)
    starts = starts_of(counts)
    _deal(attrs, starts.copy(), places)
    return [
        OfAttr(attr, places[starts[attr] : starts[attr + 1]], float(weights[attr]), bool(has_idle[attr]))
        for attr in np.flatnonzero(counts).tolist()
    ]


@compiled
def _tally(attrs: Array, weight: Int64s, idle: Array, counts: Int64s, weights: Array, has_idle: Array) -> None:
    for row in range(len(attrs)):
        counts[attrs[row]] += 1
        weights[attrs[row]] += max(weight[row], 0)
        has_idle[attrs[row]] |= idle[row]


@compiled
def _deal(attrs: Array, next_places: Int64s, places: Int64s) -> None:
    for row in range(len(attrs)):
        places[next_places[attrs[row]]] = row
        next_places[attrs[row]] += 1


@compiled
def _split(rows: Array, samples: Int64s, others: Int64s) -> tuple[int, int]:
    sample_count = other_count = 0
    for index in range(len(rows)):
        row: Any = rows[index]
        if row.attr >= 0 and row.type == _SAMPLE:
            samples[sample_count], sample_count = index, sample_count + 1
        elif row.attr >= 0:
            others[other_count], other_count = index, other_count + 1
    return sample_count, other_count


@compiled
def _fill(rows: Array, records: Int64s, times_ns: Int64s, earliest_ns: int, events: _Events) -> None:
    for at in range(len(records)):
        row: Any = rows[records[at]]
        mode = row.misc & MODE_MASK
        events.time_ns[at], events.type_id[at] = max(times_ns[records[at]], earliest_ns), row.attr
        events.pid[at], events.tid[at], events.cpu[at] = (
            max(row.pid, ABSENT),
            max(row.tid, ABSENT),
            max(row.cpu, ABSENT),
        )
        events.weight[at], events.address[at] = row.period, row.ip
        events.space[at] = KERNEL if mode == _KERNEL_MODE else USER if mode == _USER_MODE else FOREIGN
        events.idle[at] = row.tid == 0 and row.pid <= 0 and mode != _USER_MODE
