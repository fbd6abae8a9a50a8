"""From a Profile to a Store."""

from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.backends.inputs.source import Source
from sysprof.backends.profiles.stack_tree import stack_tree
from sysprof.errors import Error
from sysprof.symbols.names.demangling import demangled
from sysprof.symbols.problems import MISSING_SYMBOLS, UNMAPPED, report_flaws, samples_per_frame
from sysprof.trace.info import TraceInfo
from sysprof.trace.schema import ADDRESS, FLAG, INT, KEY, TEXT, Schema, conform
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store
from sysprof.trace.view import View
from sysprof_parsers.profiles.profile import Profile

_SAMPLES: Schema = {
    "event": TEXT, "stack": pl.List(KEY), "leaf": KEY, "count": INT, "weight": INT, "cpu_ns": INT, "time_ns": INT,
    "cpu": KEY, "pid": INT, "tid": INT, "process": TEXT, "thread": TEXT, "details": TEXT,
}  # fmt: skip
_LEVELS: Schema = {
    "frame": KEY, "function": TEXT, "address": ADDRESS, "path": TEXT, "build_id": TEXT, "module_offset": INT,
    "kernel": FLAG, "file": TEXT, "line": INT,
}  # fmt: skip
_MOST_ROWS = 50_000_000
_NAMELESS = ", and have no function name: the file gives none. Make it again where the symbols are at hand."


def store_of(profile: Profile, info: TraceInfo, source: Source, tracepoint: str | None = None) -> Store:
    """`tracepoint` matches the names of the events that are not samples."""
    samples = conform(profile.samples.lazy(), _SAMPLES).collect()
    if samples.is_empty():
        raise Error(f"{source.name} holds no samples. Make it again, from a recording that has some.")
    samples, info = _in_time(samples, info)
    store = Store(replace(info, cpu_time_from="samples" if samples["cpu_ns"].count() else None))
    nodes, stack_ids = stack_tree(samples["stack"])
    store.provide("nodes", nodes)
    who_ids = _provide_identities(store, samples)
    type_ids = _provide_event_types(store, samples["event"], profile.primary_events, tracepoint)
    _provide_frames(store, conform(profile.levels.lazy(), _LEVELS).collect())
    events = samples.with_columns(
        stack_id=stack_ids,
        who_id=who_ids,
        type_id=type_ids,
        frame_id=pl.coalesce("leaf", pl.col("stack").list.first()),
    )
    events = events.with_columns(idle=_is_idle(store, events))
    events = _one_row_a_sample(events.drop("stack")).with_row_index("event_id")
    store.provide("events", events)
    store.payload = lambda name: _details(events, name)
    _report_problems(store, profile, samples)
    return store


def _in_time(samples: pl.DataFrame, info: TraceInfo) -> tuple[pl.DataFrame, TraceInfo]:
    time_ns = pl.col("time_ns")
    if not samples["time_ns"].count():
        return samples.with_columns(time_ns=0), replace(info, records=samples.height, has_times=False)
    first_ns, last_ns = samples.select(first=time_ns.min(), last=time_ns.max()).row(0)
    info = replace(info, records=samples.height, duration_ns=last_ns - first_ns, clock_origin_ns=first_ns)
    return samples.with_columns(time_ns - first_ns).sort("time_ns", maintain_order=True), info


def _is_idle(store: Store, events: pl.DataFrame) -> pl.Series:
    """As in a perf.data: Linux's idle thread is idle, unless it is serving an interrupt."""
    in_idle_thread = ((events["tid"] == 0) & events["thread"].str.starts_with("swapper")).fill_null(False)
    if not in_idle_thread.any():
        return in_idle_thread
    from sysprof.backends.linux.tables.idle_samples import INTERRUPT_WORK

    is_interrupt = store.frame("frames")["function"].str.contains(INTERRUPT_WORK).fill_null(False)
    is_below = first_marked(store, events["stack_id"], is_interrupt).is_not_null()
    return in_idle_thread & ~is_below & ~is_interrupt.gather(events["frame_id"]).fill_null(False)


def _one_row_a_sample(rows: pl.DataFrame) -> pl.DataFrame:
    """Analyses count rows, and judge noise by their number. The figures are shared out so that their sums stay."""
    count = pl.col("count").fill_null(1).clip(lower_bound=1)
    if not rows["count"].count() or rows.select(count.cast(pl.Float64).sum()).item() > _MOST_ROWS:
        return rows
    figure = pl.col("weight", "cpu_ns")
    return (
        rows.select(
            "time_ns", "type_id", "who_id", "stack_id", "frame_id", "idle", figure, count, place=pl.int_ranges(count)
        )
        .explode("place")
        .with_columns(figure // count + (pl.col("place") < figure % count))
    )


def _provide_event_types(store: Store, events: pl.Series, primary: list[str], tracepoint: str | None) -> pl.Series:
    names = pl.concat([events, pl.Series(primary, dtype=TEXT)]).unique(maintain_order=True)
    is_tracepoint = pl.col("name").str.contains(tracepoint) if tracepoint else pl.lit(False)
    kind = pl.when(is_tracepoint).then(pl.lit("other")).otherwise(pl.lit("sample"))
    store.provide("event_types", names.to_frame("name").with_columns(kind=kind, primary=pl.col("name").is_in(primary)))
    return events.cast(pl.Enum(names)).to_physical()


def _provide_identities(store: Store, samples: pl.DataFrame) -> pl.Series:
    """A process has its main thread's name. Without process ids, the threads of one name count as one process."""
    pid, tid, stated = pl.col("pid"), pl.col("tid"), ["pid", "tid", "process", "thread"]
    seen = samples.select(stated).unique(maintain_order=True).with_row_index("who_id")
    of_main_thread = pl.coalesce(pl.col("thread").filter(pid == tid).last(), pl.col("thread").first()).over("pid")
    name = pl.coalesce("process", pl.when(pid.is_null() | (pid == tid)).then("thread").otherwise(of_main_thread))
    identities = (
        seen.with_columns(process=name)
        .with_columns(process_key=_numbered(pid, pl.when(pid.is_null()).then("process")))
        .with_columns(thread_key=_numbered(tid, pl.when(tid.is_null()).then("thread"), owner=pl.col("process_key")))
    )
    store.provide("identities", identities)
    for table, key in (("processes", "process_key"), ("threads", "thread_key")):
        store.provide(table, identities.drop_nulls(key).unique(key, keep="last").sort(key))
    return samples.join(seen, on=stated, how="left", nulls_equal=True, maintain_order="left")["who_id"]


def _numbered(number: pl.Expr, name: pl.Expr, owner: pl.Expr | None = None) -> pl.Expr:
    """From 0, for each distinct id or, failing that, name. Null where there is neither."""
    parts = [number.alias("number"), name.alias("name"), *([] if owner is None else [owner.alias("owner")])]
    first_row = pl.col("who_id").min().over(parts)
    return pl.when(number.is_not_null() | name.is_not_null()).then(first_row).rank("dense").cast(INT) - 1


def _provide_frames(store: Store, levels: pl.DataFrame) -> None:
    names = levels["function"].drop_nulls().unique()
    frame, function = pl.col("frame"), pl.col("function")
    levels = levels.with_columns(
        function.replace(names, pl.Series(demangled(names), dtype=TEXT)),
        pl.col("kernel").fill_null(False),
        level=pl.int_range(pl.len()).over(frame),
        inlined=frame.eq_missing(frame.shift(-1)),
        module=pl.col("path").str.extract(r"([^/\\]+)$"),
    )
    frames = levels.filter(~pl.col("inlined"))
    modules = frames.drop_nulls("path").unique("path", maintain_order=True).with_row_index("module_key")
    store.provide("modules", modules.select("module_key", "module", "path", "build_id"))
    frames = frames.join(modules.select("path", "module_key"), on="path", how="left", maintain_order="left")
    is_unmapped = pl.col("module").is_null() & pl.col("module").is_not_null().any()
    code = pl.when(is_unmapped).then(pl.lit(UNMAPPED)).otherwise(pl.lit(MISSING_SYMBOLS))
    store.provide(
        "frames",
        frames.with_columns(
            is_return=False,
            flaw_code=pl.when(function.is_null()).then(code),
            flaw=pl.when(function.is_null()).then(pl.col("module").fill_null("unknown code") + _NAMELESS),
        ),
    )
    says_more = (pl.col("inlined") | pl.col("file").is_not_null()).any().over(frame)
    store.provide("source_lines", levels.filter(says_more).with_columns(frame_id=frame))


def _details(events: pl.DataFrame, name: str) -> pl.LazyFrame | None:
    if "details" not in events or (rows := events.filter(event=name).drop_nulls("details")).is_empty():
        return None
    return rows.lazy().select(pl.col("event_id").cast(INT), "details")


def _report_problems(store: Store, profile: Profile, samples: pl.DataFrame) -> None:
    store.problems.add(
        "unread_lines",
        profile.unread_lines,
        text.printable(
            f"Lines could not be read and were skipped, so totals may be too low. The first is "
            f"`{(profile.first_unread_line or '').strip()[:80]}`. Make the file again, and keep error messages out."
        ),
    )
    has = {
        "times": store.info.has_times,
        "CPU time": samples["cpu_ns"].count(),
        "process ids": samples["pid"].count(),
        "threads": samples["tid"].count(),
    }
    lacking = "".join(f"{part}, " for part, is_there in has.items() if not is_there)
    message = f"This profile has no {lacking}waits or I/O. A recording from `sysprof record` has them."
    store.problems.add("profile_only", 1, message)
    report_flaws(store.frame("frames").with_columns(samples=samples_per_frame(View(store))), store.problems)
