"""A finding, and the evidence that a rule makes one from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.places import Place, entered_like, samples_in, shortened, waiting_place
from sysprof.trace.view import View

_NEARLY_ALL = 0.95


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: str
    summary: str
    cost_ns: int
    pid: int | None
    process: str | None
    process_key: int | None
    tid: int | None = None
    function: str | None
    start_ns: int
    end_ns: int
    inferred: bool = False
    claimed_stacks: pl.Series | None = None
    """The kernel's CPU time on behalf of these stacks is part of this finding's cost, and of no other's."""


@dataclass(frozen=True)
class Evidence:
    """The pieces of a path that have one cause, in processes of one name."""

    view: View
    """The range, for all threads."""
    intervals: pl.DataFrame
    pieces: pl.DataFrame
    """PIECES, plus `ns`, and the `who_id` and `stack_id` of their rows."""
    cost_ns: int
    wall_ns: int
    estimated: bool = False
    """The trace has no switches, so the pieces are samples and requests."""
    samples_left: pl.DataFrame | None = None

    @cached_property
    def shares(self) -> pl.DataFrame:
        """The `ns` of each identity, with its *who* columns."""
        return self.pieces.group_by("who_id").agg(pl.col("ns").sum()).with_columns(self.view.who())

    @cached_property
    def who(self) -> dict[str, Any]:
        return heaviest(self.view, self.shares)

    @cached_property
    def process_keys(self) -> pl.Series:
        return self.shares["process_key"].unique()

    @cached_property
    def samples(self) -> pl.DataFrame:
        return samples_in(self.view, self.pieces) if self.samples_left is None else self.samples_left

    def without_kernel_time(self, stack_ids: pl.Series, most_ns: int) -> "Evidence":
        """Less the CPU time that the kernel spent for the instructions that these stacks entered it from."""
        left = self.samples.filter(~entered_like(self.view.store, stack_ids).fill_null(False))
        whole = int(self.samples["weight"].sum())
        taken_ns = int(self.cost_ns * (1 - int(left["weight"].sum()) / whole)) if whole else 0
        samples = left if taken_ns <= most_ns else self.samples
        return replace(self, cost_ns=self.cost_ns - min(taken_ns, most_ns), samples_left=samples)

    @property
    def name(self) -> str:
        """`cc1 (1234)`, or `cc1 (40 processes)`."""
        own = self.shares.filter(pl.col("process_key").eq_missing(self.who["process_key"]))
        if own["ns"].sum() < _NEARLY_ALL * int(self.shares["ns"].sum()):
            others = " and others" * (self.shares["process"].n_unique() > 1)
            return f"{shortened(self.who['process'] or 'unnamed')}{others} ({len(self.process_keys):,} processes)"
        return process_name(self.who)

    @property
    def cost(self) -> str:
        return f"{text.duration(self.cost_ns)} ({self.cost_ns / self.wall_ns:.0%} of the time)"

    def own(self, table: str) -> pl.LazyFrame:
        """The rows of these processes in a table."""
        return self.view.scan(table).filter(self.view.who("process_key")[0].is_in(self.process_keys.implode()))

    def waiting_place(self, pieces: pl.DataFrame | None = None) -> Place | None:
        rows = self.pieces if pieces is None else pieces
        return waiting_place(self.view.store, rows["stack_id"], rows["ns"])

    def finding(self, cause: str, summary: str, place: Place | None, who: dict[str, Any] | None = None) -> Finding:
        who = who or self.who
        start_ns, end_ns, inferred = self.pieces.select(
            pl.col("start_ns").min(),
            pl.col("end_ns").max(),
            2 * pl.col("ns").filter("inferred").sum() > pl.col("ns").sum(),
        ).row(0)
        return Finding(
            cause=cause,
            summary=summary,
            cost_ns=self.cost_ns,
            pid=who["pid"],
            process=who["process"],
            process_key=who["process_key"],
            tid=who["tid"]
            if cause == "lock" or (self.shares["thread_key"].n_unique() == 1 and who is self.who)
            else None,
            function=place.function if place else None,
            start_ns=start_ns,
            end_ns=end_ns,
            inferred=inferred,
        )


def heaviest(view: View, rows: pl.DataFrame) -> dict[str, Any]:
    """The *who* columns of the identity with the most `ns`."""
    totals = rows.drop_nulls("who_id").group_by("who_id").agg(pl.col("ns").sum()).sort(-pl.col("ns"), "who_id")
    return view.store.frame("identities").row(totals["who_id"][0], named=True)


def process_name(who: dict[str, Any]) -> str:
    return _named(who["process"] or who.get("thread"), who["pid"] or who.get("tid"))


def thread_name(who: dict[str, Any]) -> str:
    return _named(who["thread"] or who["process"], who["tid"])


def _named(name: str | None, number: int | None) -> str:
    return shortened(name or "unnamed") + ("" if number is None else f" ({number})")


def at(place: Place | None) -> str:
    return f" in {place}" if place else ""
