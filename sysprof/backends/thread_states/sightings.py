"""What a trace shows of its threads between their switches."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.thread_states import state_machine as machine
from sysprof.backends.thread_states.survey import MOST_CPUS, Survey
from sysprof.trace.schema import INT, KEY, Schema, conform
from sysprof.trace.view import looked_up

_MARKS: Schema = {"time_ns": INT, "cpu": KEY, "who_id": KEY, "what": pl.Int8()}
# For a moment after a switch is traced, samples still fall to the thread that leaves.
_SWITCH_TAKES_NS = 1_000_000


def sightings(assembly: Assembly, survey: Survey) -> pl.DataFrame:
    """Births, new names and exits, and the samples that show a thread running where no switch does."""
    identities, store, first_ns, last_ns = assembly.identities, assembly.store, survey.first_ns, survey.last_ns
    time, key = pl.col("time_ns"), looked_up(identities.table["thread_key"], "who_id")
    samples = assembly.scan(store.frame("event_types")["kind"].eq("sample").arg_true())
    seen = samples.group_by("who_id", "cpu").agg(first=time.min(), last=time.max()).with_columns(key).collect()
    seen = seen.with_columns(pl.when(pl.col("cpu").is_between(0, MOST_CPUS)).then("cpu")).drop_nulls("thread_key")
    names = identities.table.with_row_index("who_id").with_columns(pl.col("who_id").cast(KEY)).filter(pl.col("tid") > 0)
    lives = names.unique("thread_key", keep="last").join(identities.threads, on="thread_key")
    exits = lives.select("who_id", "thread_key", time_ns="end_ns").drop_nulls("time_ns")
    firsts = seen.rename({"first": "time_ns"}).sort("time_ns", "cpu").unique("thread_key", keep="first")
    lasts = pl.concat([seen.rename({"last": "time_ns"}), exits], how="diagonal")
    lasts = lasts.sort("time_ns", "cpu").unique("thread_key", keep="last")
    firsts = firsts.filter(time < looked_up(pl.Series(first_ns), "thread_key"))
    lasts = lasts.filter(time > looked_up(pl.Series(last_ns), "thread_key"))

    # A thread that the scheduler's events never name, and that no sample shows, gets no intervals at all.
    shown = pl.concat([pl.Series(np.flatnonzero(last_ns >= 0)), firsts["thread_key"]])
    names = names.with_columns(time_ns=identities.since_ns[names["who_id"].to_numpy()])
    names = names.filter(pl.col("thread_key").is_in(shown.implode()))
    is_first_name = pl.col("thread_key").is_first_distinct()
    start = looked_up(identities.threads["start_ns"], "thread_key").fill_null(0).clip(0)
    arrivals = _unseen_arrivals(seen, survey)
    parts = {
        machine.BORN: names.filter(is_first_name).with_columns(time_ns=start),
        machine.RENAMED: names.filter(~is_first_name, time > 0),
        machine.FIRST_SEEN: firsts,
        machine.OUT_OF_SIGHT: arrivals.select("who_id", time_ns="from_ns"),
        machine.RESUMED: _first_samples(samples.with_columns(key), arrivals),
        machine.LAST_SEEN: lasts,
    }
    marks = pl.concat(conform(rows.lazy().with_columns(what=what), _MARKS) for what, rows in parts.items())
    named = pl.col("who_id").is_in(names["who_id"].implode())
    return marks.filter(named).sort("time_ns", "what", "who_id").collect()


def _unseen_arrivals(seen: pl.DataFrame, survey: Survey) -> pl.DataFrame:
    """The spans in which a thread got a CPU unseen: it later leaves that CPU, or still has it at the end."""
    cpus = np.flatnonzero(survey.cpus["is_known"][:-1]).astype(np.int32)
    last, spans = survey.cpus[cpus], survey.unseen_arrivals()
    ends = pl.DataFrame({"cpu": cpus, "comer": last["comer"], "from_ns": last["time_ns"] + _SWITCH_TAKES_NS})
    latest = seen.sort("last", "who_id").unique("cpu", keep="last")
    tails = latest.join(ends, on="cpu").with_columns(to_ns=pl.col("last") + 1)
    tails = tails.filter(pl.col("thread_key") != pl.col("comer"), pl.col("last") > pl.col("from_ns"))
    return pl.concat([spans, tails.select(spans.columns)], how="vertical_relaxed").sort("from_ns")


def _first_samples(samples: pl.LazyFrame, spans: pl.DataFrame) -> pl.DataFrame:
    if spans.is_empty():
        return pl.DataFrame(schema=_MARKS)
    key = ("cpu", "thread_key")
    own = samples.select(*key, "who_id", "time_ns").join(spans.lazy(), key, "semi", maintain_order="left").collect()
    found = (
        spans.drop("who_id")
        .with_columns(pl.col("from_ns") + 1)
        .join_asof(own, left_on="from_ns", right_on="time_ns", by=key, strategy="forward", check_sortedness=False)
    )
    return found.filter(pl.col("time_ns") < pl.col("to_ns"))
