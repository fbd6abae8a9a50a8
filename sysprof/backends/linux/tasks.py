"""Starts, exits and names of Linux tasks, as LIFECYCLE rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import BEFORE_TRACE, LIFECYCLE
from sysprof.backends.linux.event_fields import only_fields
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.side_band import has_misc, made_up, records_of
from sysprof.trace.schema import INT, conform
from sysprof_parsers.perf.codes import MISC_ALREADY_RUNNING, MISC_EXEC, Record
from sysprof_parsers.perf.record_parts import Parts

IDLE_NAME = "swapper"
_PID_LIMIT = 1 << 22
# Scheduler events name threads that may never be the current one of any event.
_NAMING_FIELDS = {
    "sched:sched_switch": (("prev_pid", "prev_comm"), ("next_pid", "next_comm")),
    **dict.fromkeys(("sched:sched_waking", "sched:sched_wakeup", "sched:sched_wakeup_new"), (("pid", "comm"),)),
}


def forks(collection: Collection) -> pl.DataFrame:
    """FORK records, with `is_new` where the task was born inside the recording."""
    return records_of(collection, Record.FORK).with_columns(is_new=~made_up() & ~has_misc(MISC_ALREADY_RUNNING))


def lifecycle(collection: Collection, forked: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """`forked` and `names` are the FORK and COMM records."""
    is_main = pl.col("pid") == pl.col("tid")
    verb = pl.when("is_new").then(pl.lit("start")).otherwise(pl.lit("alive"))
    stated = [
        forked.filter(is_main).with_columns(action="process_" + verb),
        forked.with_columns(action="thread_" + verb),
        names.filter(has_misc(MISC_EXEC), ~made_up()).with_columns(action=pl.lit("process_exec")),
        names.filter(is_main).with_columns(action=pl.lit("process_name")),
        names.with_columns(action=pl.lit("thread_name")),
        records_of(collection, Record.EXIT).with_columns(action=pl.lit("thread_exit")),
    ]
    rows = pl.concat([conform(part.lazy(), {**LIFECYCLE, "sequence": INT}) for part in stated])
    ids = ("pid", "tid", "parent_pid", "parent_tid")
    rows = rows.with_columns(pl.when(pl.col(name) >= 0).then(name) for name in ids).sort(
        "sequence", maintain_order=True
    )
    mentioned = list(_mentioned_threads(collection))
    if any(tally.in_idle_thread for tally in collection.types.tallies) or any(0 in part["tid"] for part in mentioned):
        idle = {"time_ns": BEFORE_TRACE, "action": "thread_name", "pid": 0, "tid": 0, "name": IDLE_NAME}
        mentioned.append(pl.DataFrame([idle]))
    return pl.concat([conform(part.lazy(), LIFECYCLE) for part in (rows.collect(), *mentioned)]).collect()


def _naming_parts(parts: Parts, event: str) -> Iterator[tuple[Parts, Parts]]:
    """Each field that holds a thread's id, and the one with its name, if they have the types that they should."""
    for id_field, name_field in _NAMING_FIELDS.get(event, ()):
        ids, names = only_fields(parts, [id_field]), only_fields(parts, [name_field])
        if [field.kind for field in (*ids.get("raw", ()), *names.get("raw", ()))] == ["integer", "text"]:
            yield ids, names


def _mentioned_threads(collection: Collection) -> Iterator[pl.DataFrame]:
    types, seen = collection.types, np.zeros(_PID_LIMIT + 1, np.bool_)
    seen[_PID_LIMIT] = True  # stands for every impossible id
    for (origin, type_id), described in zip(types.ids.items(), types.described(), strict=True):
        pairs = list(_naming_parts(types.parts_of(origin), described.name))
        for chunk in collection.payloads.chunks(type_id) if pairs else ():
            for ids, names in pairs:
                tids = np.minimum(chunk.decode(ids)[0].fill_null(-1).to_numpy().view(np.uint64), _PID_LIMIT)
                if len(unseen := np.flatnonzero(~seen.take(tids.view(np.int64)))):
                    firsts = unseen[np.unique(tids[unseen], return_index=True)[1]]
                    seen[tids[firsts]] = True
                    time_ns = chunk.columns["latest_time"][firsts] - (collection.clock.first_ns or 0)
                    columns = {"time_ns": time_ns, "tid": tids[firsts], "name": chunk.decode(names, firsts)[0]}
                    yield pl.DataFrame(columns).with_columns(action=pl.lit("thread_seen"))
