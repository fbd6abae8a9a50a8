"""What a trace holds, and how to record what it lacks."""

from dataclasses import dataclass

import polars as pl

from sysprof import analysis, progress
from sysprof.analysis.query.kept_samples import keep_samples
from sysprof.analysis.query.state_pools import build_pools
from sysprof.analysis.timeline_cells import interval_count, throttled_over_time
from sysprof.trace.recording_advice import ADVICE
from sysprof.trace.trace import Trace, view_of

_UNLISTED = "allocations", "exceptions", "descriptor_uses"
"""Tables that only analyses read."""


@dataclass(frozen=True)
class Contents:
    """Of the whole trace, whatever is selected."""

    os: str
    tables: frozenset[str]
    sampled_events: tuple[str, ...]
    """The primary one first."""
    event_names: frozenset[str]
    region_kinds: frozenset[str]
    intervals: int
    """The rows of `thread_states`."""
    was_throttled: bool
    problems: int
    has_times: bool
    profile_note: str | None
    """For an imported profile: what it is, and what it lacks."""
    is_live: bool = False

    @property
    def primary_event(self) -> str:
        return next(iter(self.sampled_events), "")

    def has(self, table: str) -> bool:
        return table in self.tables

    def lack(self, table: str) -> str:
        return f"This {'profile' if self.profile_note else 'trace'} has no {ADVICE[table].rows}."

    def remedies(self, table: str) -> list[tuple[str, str]]:
        """Commands that record a table, each behind what it is for."""
        advice, is_windows = ADVICE[table], self.os == "windows"
        record = f"{'' if is_windows else 'sudo '}sysprof record {advice.record_options}".strip()
        remedies = [("A command", f"{record} -- COMMAND"), ("The machine", f"{record} -d 10")]
        native = advice.native_command(self.os)
        if native and is_windows:
            remedies.append(("With WPR", f"{native} -filemode, then wpr -stop trace.etl"))
        elif native:
            remedies.append(("With perf", f"sudo {native} -- COMMAND"))
        return remedies


def survey(trace: Trace) -> Contents:
    """Builds every table, so it belongs behind the progress bar."""
    tables = set()
    for table, advice in ADVICE.items():
        progress.report(f"Reading {advice.rows}")
        rows = getattr(trace, table)
        if rows.select(rows.collect_schema().names()[0]).head(1).collect().height:
            tables.add(table)
    tables.update(table for table in _UNLISTED if view_of(trace).scan(table).head(1).collect().height)
    build_pools(view_of(trace).store)
    keep_samples(view_of(trace).store)
    progress.report("Checking the data")
    events, problems = analysis.event_counts(trace), trace.problems.collect()
    return Contents(
        os=trace.info.os,
        tables=frozenset(tables),
        sampled_events=tuple(events.filter(kind="sample")["name"]),
        event_names=frozenset(events["name"]),
        region_kinds=frozenset(trace.regions.select(pl.col("kind").unique()).collect().to_series()),
        intervals=interval_count(trace).item(),
        was_throttled="cgroups" in tables and throttled_over_time(trace, buckets=1)["throttled_ns"].item() > 0,
        problems=problems.height,
        has_times=trace.info.has_times,
        profile_note=next(iter(problems.filter(code="profile_only")["message"]), None),
    )
