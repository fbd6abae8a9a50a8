"""What a trace shows of its threads between their switches."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.thread_states import state_machine as loop
from sysprof.trace.schema import INT, KEY, Schema, conform
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Array, Columns

MARKS: Schema = {
    "time_ns": INT, "event_id": INT, "cpu": KEY, "who_id": KEY, "what": pl.Int8(), "waker_key": KEY, "reason": pl.Int8()
}  # fmt: skip
# CPU numbers come from the file, and size an array.
MOST_CPUS = 1 << 16
# For a moment after a switch is traced, samples still fall to the thread that leaves.
_SWITCH_TAKES_NS = 1_000_000


def thread_keys(assembly: Assembly) -> Array:
    """The thread_key of each who_id, and then one more entry, so that ABSENT gives ABSENT."""
    return np.append(assembly.identities.table["thread_key"].fill_null(ABSENT).to_numpy(), ABSENT).astype(np.int32)


def sightings(assembly: Assembly, switches: Columns) -> pl.DataFrame:
    """Births, new names and exits, and the samples that show a thread running where no switch does."""
    identities, store, thread_of = assembly.identities, assembly.store, thread_keys(assembly)
    first_ns, last_ns = np.full(identities.threads.height + 1, 2**63 - 1), np.full(identities.threads.height + 1, -1)
    for side in ("prev", "next"):
        keys = thread_of[switches[side]]
        np.minimum.at(first_ns, keys, switches["time_ns"])
        np.maximum.at(last_ns, keys, switches["time_ns"])

    time, key = pl.col("time_ns"), looked_up(identities.table["thread_key"], "who_id")
    samples = assembly.scan(store.frame("event_types")["kind"].eq("sample").arg_true())
    seen = samples.group_by("who_id", "cpu").agg(first=time.min(), last=time.max()).with_columns(key).collect()
    seen = seen.with_columns(pl.when(pl.col("cpu").is_between(0, MOST_CPUS)).then("cpu")).drop_nulls("thread_key")
    names = identities.table.with_row_index("who_id").with_columns(pl.col("who_id").cast(KEY)).filter(pl.col("tid") > 0)
    lives = names.unique("thread_key", keep="last").join(identities.threads, on="thread_key")
    exits = lives.select("who_id", "thread_key", time_ns="end_ns").drop_nulls("time_ns")
    firsts = seen.rename({"first": "time_ns"}).sort("time_ns").unique("thread_key", keep="first")
    lasts = pl.concat([seen.rename({"last": "time_ns"}), exits], how="diagonal")
    lasts = lasts.sort("time_ns").unique("thread_key", keep="last")
    firsts = firsts.filter(time < looked_up(pl.Series(first_ns), "thread_key"))
    lasts = lasts.filter(time > looked_up(pl.Series(last_ns), "thread_key"))

    # A thread that the scheduler's events never name, and that no sample shows, gets no intervals at all.
    shown = pl.concat([pl.Series(np.flatnonzero(last_ns >= 0)), firsts["thread_key"]])
    names = names.with_columns(time_ns=identities.since_ns[names["who_id"].to_numpy()])
    names = names.filter(pl.col("thread_key").is_in(shown.implode()))
    is_first_name = pl.col("thread_key").is_first_distinct()
    start = looked_up(identities.threads["start_ns"], "thread_key").fill_null(0).clip(0)
    arrivals = _unseen_arrivals(seen, switches, thread_of)
    parts = {
        loop.BORN: names.filter(is_first_name).with_columns(time_ns=start),
        loop.RENAMED: names.filter(~is_first_name, time > 0),
        loop.FIRST_SEEN: firsts,
        loop.OUT_OF_SIGHT: arrivals.select("who_id", time_ns="from_ns"),
        loop.RESUMED: _first_samples(samples.with_columns(key), arrivals),
        loop.LAST_SEEN: lasts,
    }
    marks = pl.concat(conform(rows.lazy().with_columns(what=what), MARKS) for what, rows in parts.items())
    named = pl.col("who_id").is_in(names["who_id"].implode())
    return marks.filter(named).sort("time_ns", maintain_order=True).collect()


def _unseen_arrivals(seen: pl.DataFrame, switches: Columns, thread_of: Array) -> pl.DataFrame:
    """The spans in which a thread got a CPU unseen: it later leaves that CPU, or still has it at the end."""
    order = np.argsort(switches["cpu"].astype(np.uint16), kind="stable").astype(np.int32)
    cpus, comers = switches["cpu"][order], thread_of[switches["next"][order]]
    leavers, same_cpu = thread_of[switches["prev"][order[1:]]], cpus[1:] == cpus[:-1]
    odd = np.flatnonzero(same_cpu & (leavers != comers[:-1]) & (leavers != ABSENT) & (cpus[1:] != ABSENT))
    times_ns, opening, closing = switches["time_ns"], order[odd], order[odd + 1]
    spans = {"cpu": cpus[odd], "thread_key": leavers[odd], "who_id": switches["prev"][closing]}
    spans |= {"from_ns": times_ns[opening], "to_ns": times_ns[closing]}

    last = np.flatnonzero(np.append(~same_cpu, True)[: len(order)])
    ends = pl.DataFrame({"cpu": cpus[last], "comer": comers[last], "from_ns": times_ns[order[last]] + _SWITCH_TAKES_NS})
    tails = seen.sort("last").unique("cpu", keep="last").join(ends, on="cpu").with_columns(to_ns=pl.col("last") + 1)
    tails = tails.filter(pl.col("thread_key") != pl.col("comer"), pl.col("last") > pl.col("from_ns"))
    return pl.concat([pl.DataFrame(spans), tails.select(*spans)], how="vertical_relaxed").sort("from_ns")


def _first_samples(samples: pl.LazyFrame, spans: pl.DataFrame) -> pl.DataFrame:
    if spans.is_empty():
        return pl.DataFrame(schema=MARKS)
    key = ("cpu", "thread_key")
    own = samples.select(*key, "who_id", "time_ns").join(spans.lazy(), key, "semi", maintain_order="left").collect()
    found = (
        spans.drop("who_id")
        .with_columns(pl.col("from_ns") + 1)
        .join_asof(own, left_on="from_ns", right_on="time_ns", by=key, strategy="forward", check_sortedness=False)
    )
    return found.filter(pl.col("time_ns") < pl.col("to_ns"))
