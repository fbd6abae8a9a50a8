"""`explain`: why the subject was slow."""

from collections.abc import Iterator

import polars as pl

from sysprof.analysis.diagnosis.causes import LEAST_SHARE, brief_processes, findings_of
from sysprof.analysis.diagnosis.finding import Evidence, Finding
from sysprof.analysis.diagnosis.memory_rule import memory_growth
from sysprof.analysis.diagnosis.path import is_member, path_of, time_in, wall_time
from sysprof.analysis.diagnosis.pieces import blank, covered
from sysprof.analysis.diagnosis.subject import Subject, subject_of
from sysprof.analysis.diagnosis.timeline import ACTIVE, estimated_timeline, timeline
from sysprof.trace.problem_codes import LOSSES
from sysprof.trace.schema import INT, TEXT, Schema, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View, looked_up

_COLUMNS: Schema = {
    "cause": TEXT, "summary": TEXT, "cost_ns": INT, "share": pl.Float64(), "confidence": TEXT, "pid": INT,
    "process": TEXT, "process_key": INT, "tid": INT, "function": TEXT, "start_ns": INT, "end_ns": INT,
}  # fmt: skip
_CONFIDENCES = ("high", "medium", "low")
_MUCH_UNKNOWN_SHARE = 0.25
_MOST_PROGRAMS = 5
_LEAST_PROGRAM_SHARE = 0.05


def explain(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """Why the subject was slow: one row for each finding, the costliest first. A healthy or thin trace has none.

    The subject is that of `critical_path`. docs/explain.md lists the columns, the causes and their thresholds.
    """
    subject = subject_of(view_of(trace), pid)
    view = view_of(trace).everyone()
    intervals = timeline(view.store)
    estimated = _samples_show_more(view, subject, intervals)
    if estimated:
        intervals = estimated_timeline(view.store)
    start_ns, end_ns = wall_time(view, subject.roots, intervals)
    wall_ns = end_ns - start_ns
    if not wall_ns:
        return pl.DataFrame(schema=_COLUMNS)

    brief = brief_processes(view, subject.members, intervals)
    lost = view.store.scan("problems").filter(pl.col("code").is_in(LOSSES)).collect().height > 0
    growths = memory_growth(view, subject, wall_ns)
    found: list[tuple[Finding, int]] = [(finding, lost) for finding in growths]
    for part in _programs(view, subject, intervals, brief) if subject.is_machine else [subject]:
        busy = ACTIVE & is_member(part)
        pieces = (
            covered(intervals, busy, blank("unknown", start_ns, end_ns))
            if estimated
            else path_of(view, part, intervals)
        )
        pieces = pieces.with_columns(
            *(looked_up(intervals[name], "row") for name in ("who_id", "stack_id")), time_in(start_ns, end_ns)
        )
        unknown_ns = pieces.filter(pl.col("activity") == "unknown")["ns"].sum()
        doubts = lost + (unknown_ns > _MUCH_UNKNOWN_SHARE * wall_ns)
        if subject.is_machine:
            # Most programs on a machine are meant to be waiting.
            pieces = pieces.filter(ACTIVE)
        path = Evidence(view, intervals, pieces, wall_ns, wall_ns, estimated)
        found += [(finding, doubts + finding.inferred) for finding in findings_of(path, brief, growths)]

    rows = [
        vars(finding) | {"share": min(finding.cost_ns / wall_ns, 1.0), "confidence": _CONFIDENCES[min(doubts, 2)]}
        for finding, doubts in found
    ]
    table = pl.LazyFrame(rows, schema=_COLUMNS).sort(-pl.col("cost_ns"), "cause", "summary")
    if subject.is_machine:
        # Its programs may be held up by the same thing, and all of them queue for the same CPUs.
        cause = pl.col("cause")
        is_new = pl.struct(cause, pl.when(cause != "cpu_contention").then("process_key")).is_first_distinct()
        table = table.filter(is_new, (pl.col("share") >= LEAST_SHARE) | (cause == "memory_growth"))
    return conform(table, _COLUMNS).collect()


def _samples_show_more(view: View, subject: Subject, intervals: pl.DataFrame) -> bool:
    """Whether the switches miss most of what the subject did, as when there are none."""
    samples = view.events(pl.col("primary")).filter(~pl.col("idle"), is_member(subject))
    runs = intervals.lazy().filter(pl.col("activity") == "cpu", is_member(subject))
    running_ns = runs.select(time_in(view.start_ns, view.end_ns).sum()).collect().item()
    return intervals.is_empty() or bool(samples.select(pl.col("cpu_ns").sum()).collect().item() > 2 * running_ns)


def _programs(view: View, machine: Subject, intervals: pl.DataFrame, brief: pl.DataFrame) -> Iterator[Subject]:
    """A machine has no one path. Its busiest programs are explained one by one, and its brief processes together."""
    identities, processes = view.store.frame("identities"), view.store.frame("processes")
    in_churn = identities["process_key"].is_in(brief["process_key"].implode()).fill_null(False) & machine.members
    if in_churn.any():
        yield Subject(in_churn, processes.clear())
    names = identities.join(processes, "process_key", "left", maintain_order="left")["process_right"]
    names = names.fill_null(identities["thread"]).alias("name")
    others = machine.members & ~in_churn
    active = intervals.lazy().filter(ACTIVE, looked_up(others, "who_id"))
    times = active.group_by(looked_up(names, "who_id")).agg(time_in(view.start_ns, view.end_ns).sum())
    times = times.filter(pl.col("ns") >= _LEAST_PROGRAM_SHARE * (view.end_ns - view.start_ns))
    for name in times.sort(-pl.col("ns"), "name").head(_MOST_PROGRAMS).collect()["name"]:
        members = others & names.eq_missing(name)
        yield Subject(
            members, processes.filter(pl.col("process_key").is_in(identities["process_key"].filter(members).implode()))
        )
