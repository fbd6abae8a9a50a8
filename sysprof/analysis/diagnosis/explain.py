"""`explain`: why the subject was slow. The account decides which time counts, and the rules say what filled it."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account, Kind, account_of
from sysprof.analysis.diagnosis.finding import Charge, Finding, is_strained, process_name
from sysprof.analysis.diagnosis.places import with_functions
from sysprof.analysis.diagnosis.rules import RULES
from sysprof.analysis.diagnosis.stall_words import filled_by
from sysprof.analysis.diagnosis.steps import steps_of
from sysprof.analysis.diagnosis.subject import subject_of
from sysprof.analysis.diagnosis.waits.activities import ACTIVITY_WORDS
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.problem_codes import LOSSES
from sysprof.trace.schema import FLOAT, INT, TEXT, Schema, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import looked_up

__all__ = ["ACTIVITY_WORDS", "Diagnosis", "critical_steps", "diagnose", "explain", "stalls"]

_FINDINGS: Schema = {
    "cause": TEXT, "summary": TEXT, "cost_ns": INT, "share": FLOAT, "confidence": TEXT, "pid": INT,
    "process": TEXT, "process_key": INT, "tid": INT, "function": TEXT, "start_ns": INT, "end_ns": INT,
}  # fmt: skip
_STALLS: Schema = {
    "start_ns": INT, "duration_ns": INT, "usual_ns": INT, "pid": INT, "tid": INT, "process": TEXT, "process_key": INT,
    "filled_by": TEXT, "function": TEXT,
}  # fmt: skip
_EVIDENCE: Schema = {
    "activity": TEXT, "pid": INT, "process": TEXT, "process_key": INT, "function": TEXT, "stack_id": INT,
    "duration_ns": INT, "share": FLOAT, "start_ns": INT, "end_ns": INT,
}  # fmt: skip
_CONFIDENCES = ("high", "medium", "low")
_MUCH_UNKNOWN_SHARE = 0.25
_MOST_STALLS = 10


def explain(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """Why the subject was slow: one row for each finding, the costliest first. A healthy or thin trace has none.

    docs/explain.md lists the columns, the causes and their thresholds.

    Args:
        trace: The trace, which may be narrowed to a range or to some processes.
        pid: The subject, with its descendants. By default it is the processes that the trace is narrowed to, else the
            recorded command, else the whole machine.

    Example:
        >>> sysprof.analysis.explain(trace).select("cause", "summary")
    """
    return diagnose(trace, pid=pid).findings.clone()


def critical_steps(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """A job's critical path as at most ten named steps, whose times add up to its length. A service has none.

    Args:
        trace: The trace, which may be narrowed to a range or to some processes.
        pid: The subject, as for `explain`.

    Example:
        >>> sysprof.analysis.critical_steps(trace).select("name", "duration_ns")
    """
    return diagnose(trace, pid=pid).steps.clone()


def stalls(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """A service's ten worst stalls, the longest first: requests that took far longer than its usual one.

    Args:
        trace: The trace, which may be narrowed to a range or to some processes.
        pid: The subject, as for `explain`.

    Example:
        >>> sysprof.analysis.stalls(trace).select("start_ns", "duration_ns", "filled_by")
    """
    return diagnose(trace, pid=pid).stalls.clone()


def diagnose(trace: Trace, *, pid: int | None = None) -> "Diagnosis":
    """All that `sysprof explain` and the TUI show. Each part is worked out when it is first used."""
    stretches, view = view_of(trace).stretches, view_of(trace).longest_stretch()
    diagnosis = recent(view, "diagnosis", pid, lambda: Diagnosis(account_of(view, subject_of(view, pid))))
    return replace(diagnosis, _stretches=len(stretches.starts_ns)) if stretches else diagnosis


@dataclass(frozen=True)
class Diagnosis:
    _account: Account
    _stretches: int = 1
    """How many separate ranges were chosen. The account is of the longest."""

    @property
    def kind(self) -> Kind:
        return self._account.kind

    @property
    def wall_ns(self) -> int:
        return self._account.wall_ns

    @cached_property
    def headline(self) -> str:
        chosen = f"This is the longest of {self._stretches:,} stretches. " if self._stretches > 1 else ""
        return chosen + self._subject_and_load()

    def _subject_and_load(self) -> str:
        account, wall = self._account, text.duration(self.wall_ns)
        busy_threads = int(account.rows["ns"].sum()) / max(self.wall_ns, 1)
        busy = f"{busy_threads:.1f} threads on average" if busy_threads > 1.05 else f"{busy_threads:.0%} of one thread"
        if not account.view.store.info.has_times:
            cpu = (
                f"It holds {text.duration(account.whole_ns)} of CPU time."
                if account.whole_ns
                else "It states no CPU time."
            )
            return f"A profile whose samples have no times. {cpu}"
        if self.kind == "machine" and account.rows.is_empty() and account.estimated:
            return f"The whole machine, over {wall}. The trace does not show how busy it was."
        if self.kind == "machine":
            return f"The whole machine, over {wall}. Its programs together kept busy {busy}."
        roots = account.subject.roots
        name = process_name(roots.row(0, named=True))
        name += (
            f", with {text.counted(roots.height - 1, 'other process', 'other processes')}," if roots.height > 1 else ""
        )
        if self.kind == "job":
            is_whole = roots.select(((pl.col("end_ns") <= account.view.end_ns).fill_null(False)).all()).item()
            return f"{name} is a job that took {wall}." if is_whole else f"{name} is judged as a job, over {wall}."
        calm = "" if is_strained(account) else " It was mostly idle."
        return f"{name} is a service. Over {wall} it kept busy {busy}.{calm}"

    @cached_property
    def activities(self) -> pl.DataFrame:
        """The time that counts, by `activity`: a job's wall time, or the busy time of a service or a machine."""
        times = self._account.rows.group_by(pl.col("activity").cast(TEXT)).agg(duration_ns=pl.col("ns").sum())
        shares = times.with_columns(share=pl.col("duration_ns") / pl.col("duration_ns").sum())
        return shares.sort(-pl.col("duration_ns"), "activity")

    @cached_property
    def lost_events(self) -> bool:
        """Whether the trace is known to lack events, so that silence proves little."""
        return self._account.view.store.scan("problems").filter(pl.col("code").is_in(LOSSES)).collect().height > 0

    @cached_property
    def findings(self) -> pl.DataFrame:
        account, lost = self._account, self.lost_events
        unknown_ns = account.rows.filter(pl.col("activity") == "unknown")["ns"].sum()
        is_vague = unknown_ns > _MUCH_UNKNOWN_SHARE * account.whole_ns and not account.estimated
        rows = []
        for finding in self._found:
            is_inferred = 2 * finding.rows.filter("inferred")["ns"].sum() > finding.cost_ns
            doubts = 0 if finding.cause == "killed" else min(lost + is_vague + is_inferred, len(_CONFIDENCES) - 1)
            share = min(finding.cost_ns / max(account.whole_ns, 1), 1.0)
            figures = {"cost_ns": finding.cost_ns, "share": share, "confidence": _CONFIDENCES[doubts]}
            rows.append({name: getattr(finding, name, None) for name in _FINDINGS} | figures)
        return pl.DataFrame(rows, schema=_FINDINGS)

    def evidence(self, row: int) -> pl.DataFrame:
        """The time that a row of `findings` is made of, by activity, process and function. It adds up to the cost."""
        store = self._account.view.store
        entries = with_functions(store, self._found[row].rows).sort("ns", "entry")
        function = looked_up(store.frame("frames")["function"], pl.coalesce("own", "leaf"))
        parts = entries.group_by(pl.col("doing").alias("activity"), "pid", "process", "process_key", function).agg(
            pl.col("stack_id").last(), pl.col("start_ns").min(), pl.col("end_ns").max(), duration_ns=pl.col("ns").sum()
        )
        parts = parts.with_columns(share=pl.col("duration_ns") / pl.col("duration_ns").sum())
        return conform(parts.lazy(), _EVIDENCE).sort(-pl.col("duration_ns"), "activity", "pid", "function").collect()

    @cached_property
    def steps(self) -> pl.DataFrame:
        return steps_of(self._account)

    @cached_property
    def stalls(self) -> pl.DataFrame:
        account, rows = self._account, []
        for stall in account.stalls.head(_MOST_STALLS).iter_rows(named=True):
            place, words = filled_by(Charge(account, account.stall_rows).where(pl.col("stall") == stall["stall"]))
            more = {"duration_ns": stall["end_ns"] - stall["start_ns"], "filled_by": words}
            rows.append(stall | more | {"function": place.function if place else None})
        return pl.DataFrame(rows, schema=_STALLS)

    @cached_property
    def _found(self) -> list[Finding]:
        """A kill comes first, whatever it cost."""
        left, found = Charge(self._account, self._account.rows), []
        for rule in RULES if self._account.whole_ns or self.wall_ns else ():
            for finding in list(rule(left)):
                found.append(finding)
                if finding.takes_rows:
                    left = left.where(~pl.col("entry").is_in(finding.rows["entry"].implode()))
        return sorted(found, key=lambda one: (one.cause != "killed", -one.cost_ns, one.cause, one.summary))
