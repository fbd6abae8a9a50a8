"""Who a pid and a tid were at each moment."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import ABSENT, LIFECYCLE
from sysprof.backends.assembly.history import History
from sysprof.backends.assembly.lifetimes import ALWAYS, Life, Lives, Process, Thread
from sysprof.backends.assembly.pair_ids import PairIds
from sysprof.backends.assembly.spool import Spool
from sysprof.trace.schema import INT, TEXT, WHO, conform
from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, plain, with_room
from sysprof_parsers.machine_code.decorators import compiled

_LATEST_NS = 2**63 - 1
_RECENT_IDS = 1 << 12


class Identities:
    """The tables `identities`, `processes` and `threads`, and the way from native ids to their rows."""

    def __init__(self, lifecycle: pl.DataFrame, *, unix: bool) -> None:
        lives = Lives(lifecycle, unix=unix)
        rows: list[tuple[int | str | None, ...]] = []
        entries: list[tuple[int, int, int, int]] = []
        for process in lives.processes:
            for since_ns, name in _names_between(process, process.since_ns, _LATEST_NS):
                entries.append((process.id, ABSENT, since_ns, len(rows)))
                rows.append((process.id, None, name, None, process.key, None))
        for thread in lives.threads:
            pid, process_key = (thread.process.id, thread.process.key) if thread.process else (None, None)
            owners = [ABSENT] if pid is None else [pid] if pid and not thread.id else [ABSENT, pid]
            for since_ns, process_name, thread_name in _name_pairs(thread):
                entries += [(owner, thread.id, since_ns, len(rows)) for owner in owners]
                rows.append((pid, thread.id, process_name, thread_name, process_key, thread.key))
        self.table = pl.DataFrame(rows, schema=WHO, orient="row")
        self.processes = _process_table(lives.processes)
        self.threads = _thread_table(self.table, lives.threads)

        pids, tids, times_ns, who_ids = np.array(entries, np.int64).reshape(-1, 4).T
        self.since_ns = np.zeros(len(rows), np.int64)
        """From when on each identity holds."""
        self.since_ns[who_ids] = times_ns
        self._history = History(_both(pids, tids), times_ns, who_ids)
        # One more entry, so that a who_id of -1 gives a key of -1.
        self.process_key_of, self.thread_key_of = (
            np.append(self.table[key].fill_null(ABSENT).to_numpy(), ABSENT).astype(np.int32)
            for key in ("process_key", "thread_key")
        )

    def who_ids(self, time_ns: Array, pid: Array | int, tid: Array | int) -> Int32s:
        """Either id may be ABSENT. An id that the trace never showed gives -1."""
        return self._history.at(np.broadcast_to(_both(pid, tid), len(time_ns)), time_ns)

    def thread_keys(self, time_ns: Array, tid: Array) -> Int32s:
        return self.thread_key_of[self.who_ids(time_ns, ABSENT, tid)]

    def process_keys(self, time_ns: Array, pid: Array) -> Int32s:
        return self.process_key_of[self.who_ids(time_ns, pid, ABSENT)]


def sightings(events: Spool, origin_ns: int, mappings: pl.DataFrame) -> pl.DataFrame:
    """LIFECYCLE rows for the first appearance of each id, which no start or rundown may have announced."""
    seen, first_ns = PairIds(), np.zeros(0, np.int64)
    recent = np.full((_RECENT_IDS, 3), _LATEST_NS)
    for index in range(len(events)):
        chunk = events.read(index, ("time_ns", "pid", "tid"))
        times_ns, absent = chunk["time_ns"], np.full(len(chunk["time_ns"]), ABSENT, np.int32)
        pids, tids = (plain(chunk.get(name, absent), np.int32) for name in ("pid", "tid"))
        # Nearly all events repeat the ids of an earlier one, so only the others need a look-up.
        news = np.empty(len(times_ns), np.int64)
        news = news[: _find_news(plain(times_ns, np.int64), pids, tids, recent, news)]
        known = seen.count
        ids = seen.ids(pids[news], tids[news])
        first_ns = with_room(first_ns, seen.count)
        first_ns[known : seen.count] = _LATEST_NS
        np.minimum.at(first_ns, ids, times_ns[news])
    rows = pl.DataFrame(
        {"time_ns": first_ns[: seen.count] - origin_ns, "pid": seen.pairs[:, 0], "tid": seen.pairs[:, 1]}
    )
    mappers = mappings.group_by("pid", maintain_order=True).agg(pl.col("time_ns").min())
    rows = pl.concat([rows.with_columns(pl.col("pid", "tid").replace(ABSENT, None)), mappers], how="diagonal")
    action = pl.when(pl.col("tid").is_null()).then(pl.lit("process_seen")).otherwise(pl.lit("thread_seen"))
    return conform(rows.lazy().with_columns(action=action), LIFECYCLE).collect()


@compiled
def _find_news(times_ns: Int64s, pids: Int32s, tids: Int32s, recent: Int64s, news: Int64s) -> int:
    """The rows that may be the earliest with their ids. `recent` has a pid, a tid and a time for each hash of a tid."""
    count = 0
    for row in range(len(times_ns)):
        slot = tids[row] & (len(recent) - 1)
        if recent[slot, 0] != pids[row] or recent[slot, 1] != tids[row] or recent[slot, 2] > times_ns[row]:
            recent[slot, 0], recent[slot, 1], recent[slot, 2] = pids[row], tids[row], times_ns[row]
            news[count] = row
            count += 1
    return count


def _both(pid: Array | int, tid: Array | int) -> Array:
    """One key for the two. Without a pid it is the tid, which spares a scheduler's millions of look-ups a step."""
    tids = np.asarray(tid).astype(np.int32, copy=False)
    return tids if isinstance(pid, int) and pid == ABSENT else (np.add(pid, 1, dtype=np.int64) << 32) + tids


def _names_between(life: Life, from_ns: int, to_ns: int) -> list[tuple[int, str | None]]:
    first, end = (bisect_right(life.names, ns, key=lambda entry: entry[0]) for ns in (from_ns, to_ns))
    return [(from_ns, life.names[first - 1][1]), *life.names[first:end]]


def _name_pairs(thread: Thread) -> Iterator[tuple[int, str | None, str | None]]:
    """From when on the thread had each pair of process name and thread name."""
    born_ns = thread.since_ns if thread.start_ns is None else thread.start_ns
    end_ns = _LATEST_NS if thread.end_ns is None else thread.end_ns
    own = dict(_names_between(thread, born_ns, _LATEST_NS))
    owners = dict(_names_between(thread.process, born_ns, end_ns)) if thread.process else {}
    process_name = thread_name = None
    for time_ns in sorted(own.keys() | owners.keys()):
        process_name, thread_name = owners.get(time_ns, process_name), own.get(time_ns, thread_name)
        yield thread.since_ns if time_ns == born_ns else time_ns, process_name, thread_name


def _process_table(processes: list[Process]) -> pl.DataFrame:
    # One that began before the trace can only be the child of another that did.
    elders = {p.id: p.key for p in processes if p.start_ns is None and p.since_ns == ALWAYS}

    def parent_key(process: Process) -> int | None:
        if process.start_ns is not None or process.parent_pid in (None, process.id):
            return process.parent_key
        return elders.get(process.parent_pid or 0)

    rows = [
        (p.key, p.id, p.name, parent_key(p), p.parent_pid, p.command_line, p.start_ns, p.end_ns, p.exit_code)
        for p in processes
    ]
    schema = {"process_key": INT, "pid": INT, "process": TEXT, "parent_key": INT, "parent_pid": INT}
    schema |= {"command_line": TEXT, "start_ns": INT, "end_ns": INT, "exit_code": INT}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _thread_table(identities: pl.DataFrame, threads: list[Thread]) -> pl.DataFrame:
    latest = identities.drop_nulls("thread_key").unique("thread_key", keep="last", maintain_order=True)
    return latest.with_columns(
        start_ns=pl.Series([thread.start_ns for thread in threads], dtype=INT),
        end_ns=pl.Series([thread.end_ns for thread in threads], dtype=INT),
    )
