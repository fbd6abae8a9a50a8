"""What the .NET runtime did: its collections and compilations as `regions`, and `allocations` and `exceptions`."""

import polars as pl

from sysprof.backends.assembly.brackets import paired
from sysprof.backends.windows.mappings import method_name
from sysprof.backends.windows.payload_store import Wanted
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import INT, TEXT
from sysprof_parsers.etl import dotnet_events as clr

# GCReason, GCType and GCSuspendEEReason of PerfView's ClrTraceEventParser.cs.
_REASONS = {
    0: "small allocation", 1: "induced", 2: "low memory", 3: "empty", 4: "large allocation",
    5: "small object heap full", 6: "large object heap full", 7: "induced, not forced", 8: "internal",
    9: "induced by low memory", 10: "induced, compacting", 11: "low memory on the host", 12: "provisional mode",
    13: "low memory on the host, blocking",
}  # fmt: skip
_BACKGROUND = 1
_FOR_COLLECTION, _FOR_PREPARATION = 1, 6


def collections(recorded: Recorded) -> pl.DataFrame:
    """A row for each pause of a process: from the request to suspend its threads until they have been restarted.

    One pause may hold two collections, as when a background one begins with a young one. It is then cut where the
    second starts. A background collection pauses the process once more near its end, and no collection starts in that.
    """
    wanted = dict.fromkeys(("pid", "ClrInstanceID", "Count", "Depth", "Reason", "Type"), INT)
    events = _events(recorded, wanted, clr.SUSPENSION, clr.COLLECTION, clr.RESUMPTION)
    events = events.with_columns(runtime=pl.format("{} {}", "pid", pl.col("ClrInstanceID").fill_null(0)))
    # Some runtimes log each start twice, in two versions.
    starts = events.filter(event=clr.COLLECTION).unique(("runtime", "who_id", "Count"), keep="first").sort("event_id")
    pauses = _pauses(events)
    joined = starts.join_asof(pauses, left_on="time_ns", right_on="pause_ns", by="runtime", check_sortedness=False)
    held = joined.filter(pl.col("time_ns") <= pl.col("resumed_ns"))

    is_first = pl.col("pause_id").is_first_distinct()
    start_ns = pl.when(is_first).then("pause_ns").otherwise("time_ns")
    end_ns = pl.coalesce(pl.col("time_ns").shift(-1).over("pause_id"), "resumed_ns")
    generation = "gen " + pl.col("Depth").cast(TEXT)
    named = {
        "name": pl.when(pl.col("Type") == _BACKGROUND).then(generation + " background").otherwise(generation),
        "detail": pl.col("Reason").replace_strict(_REASONS, default="reason " + pl.col("Reason").cast(TEXT)),
    }
    whole = held.select("who_id", start_ns=start_ns, duration_ns=end_ns - start_ns, start_event_id="event_id", **named)
    cut = starts.join(held, on="event_id", how="anti")
    recorded.store.problems.add("unpaired_regions", cut.height)
    final = pauses.filter("prepares").join(held, on="pause_id", how="anti").select(
        start_ns="pause_ns", duration_ns=pl.col("resumed_ns") - pl.col("pause_ns"), start_event_id="pause_id",
        who_id="pauser_id", name=pl.lit("gen 2 background, final pause"),
    )  # fmt: skip
    parts = [whole, cut.select("who_id", start_ns="time_ns", start_event_id="event_id", **named), final]
    return pl.concat(parts, how="diagonal").with_columns(kind=pl.lit("gc"))


def _pauses(events: pl.DataFrame) -> pl.DataFrame:
    """The thread that suspends the others is not always the one that restarts them."""
    is_suspension = pl.col("event") == clr.SUSPENSION
    brackets = events.filter(pl.col("event") != clr.COLLECTION).with_columns(opens=is_suspension)
    by_thread, rest = paired(brackets, ("runtime", "who_id"))
    pauses = pl.concat([by_thread, paired(rest, ("runtime",))[0]])
    return pauses.filter(pl.col("Reason").is_in([_FOR_COLLECTION, _FOR_PREPARATION])).select(
        "runtime", pause_id="event_id", pauser_id="who_id", pause_ns="time_ns",
        resumed_ns=pl.col("time_ns") + pl.col("duration_ns"), prepares=pl.col("Reason") == _FOR_PREPARATION,
    ).sort("pause_id")  # fmt: skip


def compilations(recorded: Recorded) -> pl.DataFrame:
    """From a method's JittingStarted to its load on the same thread."""
    wanted = {"MethodID": INT, "MethodNamespace": TEXT, "MethodName": TEXT, "MethodSignature": TEXT}
    events = _events(recorded, wanted, clr.COMPILING, clr.METHOD_LOAD)
    pairs, rest = paired(events.with_columns(opens=pl.col("event") == clr.COMPILING), ("who_id", "MethodID"))
    # A start has no load if another thread compiled the method first.
    return pl.concat([pairs, rest.filter("opens")], how="diagonal").select(
        "who_id", "duration_ns", start_ns="time_ns", start_event_id="event_id", kind=pl.lit("jit"), name=method_name(),
        detail="MethodSignature",
    )  # fmt: skip


def allocations(recorded: Recorded) -> pl.DataFrame:
    """The runtime logs one allocation in about every 100 KB, with the bytes since the last. Old ones log no type."""
    ticks = _events(recorded, {"AllocationAmount": INT, "AllocationAmount64": INT, "TypeName": TEXT}, clr.ALLOCATION)
    return ticks.with_columns(type="TypeName", size_bytes=pl.coalesce("AllocationAmount64", "AllocationAmount"))


def exceptions(recorded: Recorded) -> pl.DataFrame:
    throws = _events(recorded, {"ExceptionType": TEXT, "ExceptionMessage": TEXT}, clr.EXCEPTION)
    return throws.with_columns(type="ExceptionType", message="ExceptionMessage")


def _events(recorded: Recorded, wanted: Wanted, *names: str) -> pl.DataFrame:
    format_ids = recorded.payloads.formats_of(names, (clr.RUNTIME,))
    return recorded.fields_of_formats(format_ids, wanted, ("event_id", "time_ns", "who_id", "stack_id"))
