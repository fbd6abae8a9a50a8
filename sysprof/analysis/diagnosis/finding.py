"""A finding, and the part of an account that a rule makes one from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.places import Place, chief_place, shortened
from sysprof.trace.view import View

Who: TypeAlias = dict[str, Any]

LEAST_SHARE = 0.15
_LEAST_COST_NS = 20_000_000
_NEARLY_ALL = 0.95
_MOST_PROGRAMS = 5
# A service is worth explaining if its threads together are busy for this part of the time, or its requests this slow.
_LOADED_SHARE = 0.4
_SLOW_REQUEST_NS, _SLOW_REQUESTS_NS = 20_000_000, 100_000_000  # each, and all together
_FEWEST_SAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: str
    summary: str
    rows: pl.DataFrame
    """The entries of the ledger that it is made of. They add up to its cost."""
    pid: int | None
    process: str | None
    process_key: int | None
    tid: int | None
    function: str | None
    start_ns: int
    end_ns: int
    takes_rows: bool = True
    """Whether its entries are kept from the later rules."""

    @property
    def cost_ns(self) -> int:
        return int(self.rows["ns"].sum())


@dataclass(frozen=True)
class Charge:
    """Some entries of an account's ledger."""

    account: Account
    rows: pl.DataFrame

    @property
    def view(self) -> View:
        return self.account.view

    @property
    def cost_ns(self) -> int:
        return int(self.rows["ns"].sum())

    def where(self, *conditions: pl.Expr) -> "Charge":
        return replace(self, rows=self.rows.filter(*conditions))

    def share_of(self, condition: pl.Expr) -> float:
        return self.where(condition).cost_ns / max(self.cost_ns, 1)

    def matters(self) -> bool:
        """Whether removing this time would be noticed."""
        account = self.account
        if account.kind == "service" and not is_strained(account):
            return False
        # On a crowded machine the queue would dwarf whatever else is wrong.
        queued_ns = 0 if account.kind == "machine" or self.rows["is_contended"].any() else _queued_ns(account)
        return self.cost_ns >= max(LEAST_SHARE * (account.whole_ns - queued_ns), _LEAST_COST_NS)

    def by_program(self, name: str | pl.Expr = "process") -> Iterator["Charge"]:
        """One charge for each program that matters by itself, and one for all the others if together they do."""
        program = (pl.col(name) if isinstance(name, str) else name).alias("program")
        totals = self.rows.group_by(program).agg(pl.col("ns").sum()).sort(-pl.col("ns"), "program")
        rest = self
        for chosen in totals["program"].head(_MOST_PROGRAMS):
            own = self.where(program.eq_missing(chosen))
            if not own.matters():
                break
            yield own
            rest = rest.where(program.ne_missing(chosen))
        # A machine's small programs have little in common, so they must fill much of a CPU to be worth a word.
        if rest.matters() and (self.account.kind != "machine" or 2 * rest.cost_ns >= self.account.whole_ns):
            yield rest

    @cached_property
    def who(self) -> Who:
        return heaviest(self.view, self.rows)

    @cached_property
    def process_keys(self) -> pl.Series:
        return self.rows["process_key"].drop_nulls().unique()

    @property
    def name(self) -> str:
        """`cc1 (1234)`, `cc1 (40 processes)` or `cc1 and 2 other programs (45 processes)`."""
        if self.rows["process"].is_null().all() and self.rows["pid"].is_null().all():
            return "The program"
        if self.share_of(pl.col("process_key").eq_missing(self.who["process_key"])) >= _NEARLY_ALL:
            return process_name(self.who)
        named = self.rows.drop_nulls("process") if self.rows["process"].is_not_null().any() else self.rows
        programs = named.group_by("process").agg(pl.col("ns").sum()).sort(-pl.col("ns"), "process")["process"]
        # A process has its parent's name until it executes a program, and that moment is no program of its own.
        count = min(len(programs), len(self.process_keys))
        others = f" and {text.counted(count - 1, 'other program')}" if count > 1 else ""
        processes = text.counted(len(self.process_keys), "process", "processes")
        return f"{shortened(programs[0] or 'unnamed')}{others} ({processes})"

    @property
    def cost(self) -> str:
        share = self.cost_ns / max(self.account.whole_ns, 1)
        if self.account.kind == "service":
            return f"{text.duration(self.cost_ns)} ({share:.0%} of the busy time)"
        if share > 1.005:
            return f"{text.duration(self.cost_ns)} ({share:.1f} threads on average)"
        return f"{text.duration(self.cost_ns)} ({share:.0%} of the time)"

    def table(self, name: str) -> pl.LazyFrame:
        """The rows of these processes in a keyed table."""
        return self.view.scan(name).filter(self.view.who("process_key")[0].is_in(self.process_keys.implode()))

    def place(self, stack_id: str = "stack_id") -> Place | None:
        """Where most of the time was spent."""
        if stack_id != "stack_id":
            return chief_place(self.view.store, self.rows.select("ns", stack_id=stack_id))
        return None if self.is_thin else chief_place(self.view.store, self.rows)

    @property
    def is_thin(self) -> bool:
        """A few samples single out no function. In a profile without times, though, one row stands for many."""
        is_few = (self.rows["doing"] == "cpu").all() and self.rows["samples"].sum() < _FEWEST_SAMPLES
        return is_few and self.view.store.info.has_times

    def waiting_for_it(self) -> str:
        """Names the subject's process that these entries held up, if they are another program's."""
        waiting = self.where(~pl.col("worker_process").is_in(self.process_keys.implode()))
        if 2 * waiting.cost_ns <= self.cost_ns:
            return ""
        place = waiting.place("worker_stack_id")
        where = f" in {place}" if place and place.function else ""
        return f", while {process_name(heaviest(self.view, waiting.rows, 'worker_id'))} waited for it{where}"

    def finding(self, cause: str, summary: str, place: Place | None, who: Who | None = None) -> Finding:
        """Without `who` it is about the heaviest of the entries' processes, and their thread if they have just one."""
        if who is None:
            who = self.who if self.rows["thread_key"].n_unique() == 1 else self.who | {"tid": None}
        start_ns, end_ns = self.rows.select(pl.col("start_ns").min(), pl.col("end_ns").max()).row(0)
        return Finding(
            cause=cause,
            summary=summary,
            rows=self.rows,
            pid=who["pid"],
            process=who["process"],
            process_key=who["process_key"],
            tid=who.get("tid"),
            function=place.function if place else None,
            start_ns=self.view.start_ns if start_ns is None else start_ns,
            end_ns=self.view.end_ns if end_ns is None else end_ns,
        )


def is_strained(account: Account) -> bool:
    """Whether a service is busy or slow. A wait for a CPU that others hold does not make it so."""
    busy_ns = account.whole_ns - _queued_ns(account) * (2 * _queued_ns(account) < account.wall_ns)
    usual_ns, count = account.requests["usual_ns"], account.requests["requests"]
    is_slow = ((usual_ns >= _SLOW_REQUEST_NS) & (usual_ns * count >= _SLOW_REQUESTS_NS)).any()
    return busy_ns >= _LOADED_SHARE * account.wall_ns or is_slow


def _queued_ns(account: Account) -> int:
    return int(account.rows["ns"].filter(account.rows["is_contended"]).sum())


def heaviest(view: View, rows: pl.DataFrame, who_id: str = "who_id") -> Who:
    """The *who* columns of the identity with the most `ns`. They are None if no row has one."""
    totals = rows.drop_nulls(who_id).group_by(who_id).agg(pl.col("ns").sum()).sort(-pl.col("ns"), who_id)
    identities = view.store.frame("identities")
    if totals.is_empty():
        return dict.fromkeys(identities.columns)
    who = identities.row(totals[who_id][0], named=True)
    # A thread that the trace shows late has no name in its early rows.
    names = (
        identities.filter(pl.col("thread_key").eq_missing(who["thread_key"]))
        .drop_nulls("process")
        .select("process", "thread")
    )
    return who | names.row(-1, named=True) if who["process"] is None and names.height else who


def chief(rows: pl.DataFrame, column: str, weight: str = "ns") -> Any:
    """The value of a column that has at least half of the weight, or None."""
    totals = rows.group_by(column).agg(pl.col(weight).sum()).sort(-pl.col(weight).cast(pl.Float64), column)
    return totals[column][0] if totals.height and 2 * totals[weight][0] >= totals[weight].sum() else None


def process_row(view: View, process_key: int) -> Who:
    return view.store.frame("processes").filter(pl.col("process_key") == process_key).row(0, named=True)


def process_name(who: Who) -> str:
    return text.who(shortened(who["process"] or who.get("thread") or "unnamed"), who["pid"] or who.get("tid"))


def thread_name(who: Who) -> str:
    return text.who(shortened(who["thread"] or who["process"] or "unnamed"), who["tid"])
