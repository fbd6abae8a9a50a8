"""Context switches, from `sched_switch` or from perf's own SWITCH records."""

import re
from functools import cached_property

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import key_of, rows_of, spelling
from sysprof.backends.linux.tables.wait_reasons import wait_reasons
from sysprof.backends.linux.task_states import OLDEST_LETTERS, SCHED_SWITCH, state_bits
from sysprof.backends.thread_states.table import REASON
from sysprof.trace.schema import KEY, STATE


def state_of(prev_state: pl.Expr, bits: dict[str, int]) -> pl.Expr:
    """What a thread becomes as it leaves the CPU; null if it has exited."""

    def has(letters: str) -> pl.Expr:
        return prev_state & sum({bits.get(letter, 0) for letter in letters}) != 0

    # The bit above the letters marks a preemption, which leaves the thread runnable whatever its state.
    preempted = prev_state >= 2 * max(bits.values()) if bits is not OLDEST_LETTERS else pl.lit(False)
    return (
        pl.when(preempted | (prev_state == 0)).then(pl.lit("runnable", STATE))
        .when(has("XZx")).then(pl.lit(None, STATE))
        .when(has("STtPIN")).then(pl.lit("sleeping", STATE))
        .when(has("D")).then(pl.lit("blocked", STATE))
        .otherwise(pl.lit("unknown", STATE))
        .alias("state")
    )  # fmt: skip


def traced_switches(recorded: Recorded) -> pl.DataFrame | None:
    """SWITCHES from the tracepoint, with the kernel's own thread ids."""
    declared = recorded.format(spelling(recorded, SCHED_SWITCH) or SCHED_SWITCH)
    bits, prev_state = state_bits(declared.print_format if declared else ""), pl.col("f_prev_state")
    is_out_of_work = (prev_state == bits.get("I", -1)) & pl.col("f_prev_comm").str.starts_with("kworker/")
    derived = (
        state_of(prev_state, bits),
        pl.when(is_out_of_work).then(pl.lit("idle", REASON)).alias("reason"),
        pl.col("f_prev_pid").cast(KEY, strict=False).alias("prev_tid"),
        pl.col("f_next_pid").cast(KEY, strict=False).alias("next_tid"),
    )
    columns, fields = ("time_ns", "event_id", "cpu", "stack_id"), ("prev_pid", "prev_comm", "prev_state", "next_pid")
    rows = rows_of(recorded, SCHED_SWITCH, columns, *fields, derived=derived)
    return None if rows is None else _with_reasons(recorded, rows)


class SwitchRecords:
    """Makes SWITCHES from SWITCH records, each one half of a switch. It takes the windows in their order."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded = recorded
        # What the next window must know of those before it: each CPU's last record, and each thread's unused details.
        self._last_records: list[pl.DataFrame] = []
        self._last_details: list[pl.DataFrame] = []

    def switches(self, window: Recorded, traced: pl.DataFrame | None) -> pl.DataFrame | None:
        """The tracepoint or the counter of switches may add the state and the stack."""
        halves = self._halves(window)
        details = traced if spelling(window, SCHED_SWITCH) else _counted_switches(window)
        known = self._last_details + ([] if details is None else [details])
        if not known:
            return halves
        details = pl.concat(known, how="diagonal").drop_nulls("prev_tid")
        unused = details.unique("prev_tid", keep="last", maintain_order=True)
        if halves is not None:
            last_out = halves.group_by("prev_tid").agg(out_ns=pl.col("time_ns").max())
            unused = unused.join(last_out, "prev_tid", "left", maintain_order="left")
            unused = unused.filter((pl.col("time_ns") > pl.col("out_ns")).fill_null(True)).drop("out_ns")
        self._last_details = [unused]
        return None if halves is None else _with_details(halves, details)

    def _halves(self, window: Recorded) -> pl.DataFrame | None:
        rows = rows_of(window, "SWITCH", ("time_ns", "event_id", "cpu", "who_id"), "out", "preempted")
        if rows is None:
            return None
        count, rows = rows.height, rows.with_columns(key_of(window, "tid").cast(KEY, strict=False))
        rows = pl.concat([*self._last_records, rows])
        self._last_records = [rows.unique("cpu", keep="last", maintain_order=True)]
        out, tid = pl.col("f_out") != 0, pl.col("tid")
        waiting = pl.lit("sleeping" if self._marks_preemption else "unknown", STATE)
        # A thread's last switch-out bears no id. It is the one that last came to that CPU.
        came = pl.when(~out).then(tid).shift().over("cpu")
        nameless = out & tid.is_null() & pl.col("cpu").is_not_null()
        return rows.select(
            "time_ns",
            "event_id",
            "cpu",
            prev_tid=pl.when(nameless).then(came).when(out).then(tid),
            state=pl.when(pl.col("f_preempted") != 0).then(pl.lit("runnable", STATE)).when(~nameless).then(waiting),
            next_tid=pl.when(~out).then(tid),
        ).tail(count)

    @cached_property
    def _marks_preemption(self) -> bool:
        """Before Linux 4.17 no switch is marked as a preemption, and then a switch-out tells nothing of the state."""
        flags = (rows_of(window, "SWITCH", ("event_id",), "preempted") for window in self._recorded.windows())
        return _kernel_version(self._recorded) >= (4, 17) or any(
            rows is not None and rows["f_preempted"].sum() for rows in flags
        )


def _counted_switches(recorded: Recorded) -> pl.DataFrame | None:
    name = spelling(recorded, "context-switches", "cs")
    rows = rows_of(recorded, name, ("time_ns", "event_id", "who_id", "stack_id"))
    if rows is None:
        return None
    rows = rows.with_columns(prev_tid=key_of(recorded, "tid").cast(KEY, strict=False))
    return _with_reasons(recorded, rows)


def _with_details(switches: pl.DataFrame, details: pl.DataFrame) -> pl.DataFrame:
    """Gives each switch-out what the thread's event just before it says."""
    taken = [name for name in ("state", "stack_id", "reason") if name in details.columns]
    own = details.select(
        "prev_tid", "time_ns", *(pl.col(name).alias(f"its_{name}") for name in taken), its_ns="time_ns"
    )
    rows = switches.join_asof(own.drop_nulls("prev_tid"), on="time_ns", by="prev_tid", check_sortedness=False)
    fresh = pl.col("its_ns") > pl.col("time_ns").shift(fill_value=-1).over("prev_tid")
    others = {"state": pl.col("state")}
    return rows.select(
        "time_ns",
        "event_id",
        "cpu",
        "prev_tid",
        "next_tid",
        **others | {name: pl.when(fresh).then(f"its_{name}").otherwise(others.get(name)) for name in taken},
    )


def _with_reasons(recorded: Recorded, rows: pl.DataFrame) -> pl.DataFrame:
    if rows["stack_id"].null_count() == rows.height:
        return rows
    by_stack = wait_reasons(recorded.store, rows["stack_id"])
    return rows.with_columns(by_stack.fill_null(rows["reason"]) if "reason" in rows.columns else by_stack)


def _kernel_version(recorded: Recorded) -> tuple[int, ...]:
    found = re.match(r"(\d{1,4})\.(\d{1,4})", recorded.store.info.os_version or "")
    return tuple(map(int, found.groups())) if found else ()
