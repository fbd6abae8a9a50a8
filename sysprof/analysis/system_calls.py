"""Time in system calls, the files and sockets that they were about, and the sizes of reads and writes."""

from typing import Literal, TypeAlias, get_args

import polars as pl

from sysprof.analysis.events import busy_samples, was_recorded
from sysprof.analysis.network import WholeProcess, socket_descriptions
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, latency, ratio, total
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.stack_walks import labelled
from sysprof.trace.store import Store
from sysprof.trace.system_calls import system_calls_of
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View, looked_up

_OfACall: TypeAlias = Literal["call", "target", "path", "socket_key"]
_OfAnOperation: TypeAlias = Literal["path", "op", "status", "stack"]
_ENTRY_AND_EXIT = {"(entry and exit)": r"^(?:entry_SYSCALL\w*|do_syscall_64|el0_svc\w*|KiSystemService\w*)(?:\..*)?$"}
"""The way into the kernel and out again, on which a stack does not show the call."""
_COUNTERS = ("read_calls", "read_call_bytes", "write_calls", "write_call_bytes")


def system_call_summary(trace: Trace, *, by: By[_OfACall | Who] = "call") -> pl.DataFrame:
    """Sampled CPU time in system calls, and the time spent waiting in them. Most time first.

    Args:
        by: What to group by: one word, several, or None for a single row.
            `target` is the file, or a socket as in "tcp 127.0.0.1:6379 (redis-server)".

    Example:
        >>> sysprof.analysis.system_call_summary(trace, by=("call", "target"))
    """
    view = view_of(trace)
    grouping = Grouping(view, by, (*get_args(_OfACall), *WHO_WORDS))
    rows = recent(view, "system_call_times", None, lambda: _times(view)).lazy()
    target = pl.coalesce("path", looked_up(_socket_labels(view.store), "socket_key"))
    # The median of the sizes that samples and switches found.
    size, found = pl.col("size_bytes").drop_nulls(), pl.col("events").filter(pl.col("size_bytes").is_not_null())
    median_size = size.sort().filter(found.sort_by(size).cum_sum() * 2 >= found.sum()).first()
    wait_ns = pl.col("wait_ns").sum() if was_recorded(view, "thread_states") else pl.lit(None, pl.Int64)
    totals = grouping.totals(
        rows.with_columns(target=target),
        total_ns=pl.sum_horizontal("cpu_ns", "wait_ns").sum(),
        cpu_ns=pl.col("cpu_ns").sum(),
        wait_ns=wait_ns,
        waits=pl.col("events").filter(pl.col("wait_ns").is_not_null()).sum(),
        size_bytes=median_size,
    )
    return grouping.ranked(totals, "total_ns")


def read_write_summary(trace: Trace, *, by: By[WholeProcess] = "process") -> pl.DataFrame:
    """How many calls read and wrote, and how many bytes. These are counts for the whole recording. Most calls first.

    Args:
        by: What to group by: one word, several, or None for a single row.

    Example:
        >>> sysprof.analysis.read_write_summary(trace, by="process_name")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, get_args(WholeProcess))
    identities = view.store.frame("identities").select("process_key", who_id=pl.int_range(pl.len(), dtype=pl.Int32))
    rows = view.scan("processes").join(identities.lazy().unique("process_key", keep="last"), on="process_key")
    calls = pl.sum_horizontal("read_calls", "write_calls")
    totals = grouping.totals(
        rows.filter(calls > 0), calls.sum().alias("calls"), *(total(name).alias(name) for name in _COUNTERS)
    )
    means = {f"mean_{op}_bytes": ratio(pl.col(f"{op}_call_bytes"), pl.col(f"{op}_calls")) for op in ("read", "write")}
    return grouping.ranked(totals.with_columns(**means), "calls")


def file_summary(trace: Trace, *, by: By[_OfAnOperation | Who] = ("path", "op")) -> pl.DataFrame:
    """The traced operations on files: all of them on Windows, and opens and syncs on Linux. Most time first.

    Args:
        by: What to group by: one word, several, or None for a single row.

    Example:
        >>> sysprof.analysis.file_summary(trace, by="op")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, (*get_args(_OfAnOperation), *WHO_WORDS))
    failed = pl.when(pl.col("status").count() > 0).then((pl.col("status") != 0).sum())
    counts = pl.len().alias("operations"), failed.alias("failed"), total("size_bytes").alias("size_bytes")
    return grouping.ranked(grouping.totals(view.scan("file_io"), *counts, *latency()), "total_ns", "operations")


def _times(view: View) -> pl.DataFrame:
    """`cpu_ns` or `wait_ns`, and the number of `events`, by everything that can be asked for."""
    uses = view.store.scan("descriptor_uses").select("event_id", "path", "socket_key", "size_bytes")
    waits = view.scan("thread_states").filter(pl.col("state").is_in(["sleeping", "blocked"]))
    sources = {
        "cpu_ns": busy_samples(view).select("event_id", "who_id", "stack_id", ns="cpu_ns"),
        "wait_ns": waits.select("who_id", "stack_id", event_id="start_event_id", ns="duration_ns"),
    }
    rows = pl.concat(
        (
            events.drop_nulls("stack_id")
            .join(uses, on="event_id", how="left")
            .group_by("who_id", "stack_id", "path", "socket_key", "size_bytes")
            .agg(pl.col("ns").sum().alias(figure), events=pl.len().cast(pl.Int64))
            .collect()
            for figure, events in sources.items()
        ),
        how="diagonal",
    )
    on_the_way = labelled(view.store, rows["stack_id"], _ENTRY_AND_EXIT, kernel=True).cast(pl.String)
    call = pl.coalesce(
        system_calls_of(view.store, rows["stack_id"]), pl.when(pl.col("wait_ns").is_null()).then(on_the_way)
    )
    return rows.with_columns(call=call).drop_nulls("call")


def _socket_labels(store: Store) -> pl.Series:
    peer = "(" + pl.col("peer") + ")"
    label = pl.concat_str("protocol", "address", peer, separator=" ", ignore_nulls=True)
    return socket_descriptions(store).select(label).to_series()
