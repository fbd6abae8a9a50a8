"""Decides whether a change passes `diff --fail-above`, and names what it is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from sysprof.analysis.diagnosis.job_path import wall_time
from sysprof.trace.problem_codes import LOSSES
from sysprof.trace.trace import Trace, view_of

# These count single events, of which a few may go missing without changing a total.
_COUNTED_LOSSES = ("lost_events", "malformed_records", "unknown_event_id", "throttled")
_HARMLESS_SHARE = 0.01
_LEAST_SHARE_OF_GROWTH = 0.1
_MOST_SUSPECTS = 5


@dataclass(frozen=True)
class Verdict:
    """Both hold rows of the totals."""

    failed: list[dict[str, Any]]
    """Those whose growth beyond the limit is more than noise."""
    undecided: list[dict[str, Any]]
    """Those whose interval reaches both below and above the limit."""


def judged(totals: pl.DataFrame, watched: Sequence[str], limit_percent: float) -> Verdict:
    """With one run a side there is no interval, and only the noise of sampling is allowed for."""
    rows = totals.filter(pl.col("measure").is_in(watched))
    limit_ns = pl.col("before_ns") * limit_percent / 100
    if "low_ns" not in rows:
        return Verdict(rows.filter(pl.col("change_ns") > limit_ns, ~pl.col("within_noise")).to_dicts(), [])
    undecided = rows.filter(limit_ns.is_between("low_ns", "high_ns", closed="left"))
    return Verdict(rows.filter(pl.col("low_ns") > limit_ns).to_dicts(), undecided.to_dicts())


def grave_losses(trace: Trace) -> list[str]:
    """The codes of the problems that make this trace's totals too low to judge by."""
    store = view_of(trace).store
    losses = store.problems.table().filter(pl.col("code").is_in(LOSSES))
    totals = losses.group_by("code", maintain_order=True).agg(pl.col("count").sum())
    is_slight = pl.col("code").is_in(_COUNTED_LOSSES) & (pl.col("count") <= _HARMLESS_SHARE * store.info.records)
    return totals.filter(~is_slight)["code"].to_list()


def command_failed(trace: Trace) -> bool:
    """Whether the recorded command itself, and not just one of its children, ended badly."""
    return not _command(trace).filter((pl.col("exit_code") != 0) | pl.col("signal").is_not_null()).is_empty()


def while_the_command_ran(trace: Trace) -> Trace:
    """Without the recorder's own start and stop, which would dilute the duration and add to its noise."""
    view = view_of(trace)
    return Trace(view.between(*wall_time(view, _command(trace))))


def _command(trace: Trace) -> pl.DataFrame:
    """The row of the process that the recorder started, if there is one."""
    tree = view_of(trace).store.frame("processes").filter(role="command")
    return tree.filter(~pl.col("parent_key").is_in(tree["process_key"].implode()).fill_null(False)).head(1)


def suspects(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """`kind`, `name` and `change_ns` of the rows that grew beyond noise by a fair part of the growth, largest first.

    They overlap: a new process and its hottest function are the same time.
    """
    totals = tables["totals"].filter(pl.col("measure").is_in(["duration", "cpu"]))
    least_ns = _LEAST_SHARE_OF_GROWTH * totals.select(pl.col("change_ns").abs().max().fill_null(0)).item()
    is_new = pl.col("before_count") == 0
    # A wait for a child or for work only mirrors what another row shows.
    is_telling = ~pl.col("reason").is_in(["child", "idle"]).fill_null(False)
    wait = pl.format("{} in {}", pl.coalesce("reason", "state"), pl.col("process").fill_null("unnamed"))
    candidates = {
        "function": tables["functions"].with_columns(name="function"),
        "new process": tables["processes"].filter(is_new).with_columns(name="process"),
        "wait": tables["waits"].filter(is_telling).with_columns(name=wait),
        "file": tables["files"].with_columns(name="path"),
        "CPU quota": tables["limits"].with_columns(name="cgroup"),
    }
    found = []
    for kind, rows in candidates.items():
        is_real = ~pl.col("within_noise") if "within_noise" in rows else pl.lit(True)
        grown = rows.filter(is_real, pl.col("change_ns") > least_ns)
        found.append(grown.select(pl.lit(kind).alias("kind"), "name", "change_ns"))
    return pl.concat(found).sort("change_ns", descending=True, maintain_order=True).head(_MOST_SUSPECTS)
