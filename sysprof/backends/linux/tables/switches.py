"""Context switches, from `sched_switch` or from perf's own SWITCH records."""

import re

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import key_of, rows_of, spelling
from sysprof.backends.linux.tables.wait_reasons import wait_reasons
from sysprof.trace.schema import KEY, STATE

_SCHED_SWITCH = "sched:sched_switch"

_FLAG = re.compile(r'\{\s*(0x[0-9a-fA-F]{1,15}|\d{1,18})[uUlL]*\s*,\s*"(\w)"\s*\}')
# The same in every kernel. They serve where a format spells its states with names that the file does not define.
_OLDEST_LETTERS = {"S": 1, "D": 2, "T": 4, "t": 8}


def state_bits(print_format: str) -> dict[str, int]:
    """The bit of each letter in `prev_state`."""
    found = {letter: int(bit, 16 if "x" in bit else 10) for bit, letter in _FLAG.findall(print_format)}
    return found or _OLDEST_LETTERS


def state_of(prev_state: pl.Expr, bits: dict[str, int]) -> pl.Expr:
    """What a thread becomes as it leaves the CPU; null if it has exited."""

    def has(letters: str) -> pl.Expr:
        return prev_state & sum({bits.get(letter, 0) for letter in letters}) != 0

    # The bit above the letters marks a preemption, which leaves the thread runnable whatever its state.
    preempted = prev_state >= 2 * max(bits.values()) if bits is not _OLDEST_LETTERS else pl.lit(False)
    return (
        pl.when(preempted | (prev_state == 0)).then(pl.lit("runnable", STATE))
        .when(has("XZx")).then(pl.lit(None, STATE))
        .when(has("STtPIN")).then(pl.lit("sleeping", STATE))
        .when(has("D")).then(pl.lit("blocked", STATE))
        .otherwise(pl.lit("unknown", STATE))
        .alias("state")
    )  # fmt: skip


def traced_switches(recorded: Recorded) -> pl.DataFrame | None:
    """SWITCHES from the tracepoint, with the kernel's own thread ids, and the `who_id` that perf gave the event."""
    columns = ("time_ns", "event_id", "cpu", "who_id", "stack_id")
    rows = rows_of(recorded, _SCHED_SWITCH, columns, "prev_pid", "prev_state", "next_pid")
    if rows is None:
        return None
    declared = recorded.format(spelling(recorded, _SCHED_SWITCH) or _SCHED_SWITCH)
    rows = rows.select(
        *columns,
        state_of(pl.col("f_prev_state"), state_bits(declared.print_format if declared else "")),
        prev_tid=pl.col("f_prev_pid").cast(KEY, strict=False),
        next_tid=pl.col("f_next_pid").cast(KEY, strict=False),
    )
    return _with_reasons(recorded, rows)


def recorded_switches(recorded: Recorded, traced: pl.DataFrame | None) -> pl.DataFrame | None:
    """SWITCHES from SWITCH records, each one half of a switch. Other events may add the state and the stack."""
    rows = rows_of(recorded, "SWITCH", ("time_ns", "event_id", "cpu", "who_id"), "out", "preempted", "other_tid")
    if rows is None:
        return None
    out, tid = pl.col("f_out") != 0, pl.col("tid")
    # Before Linux 4.17 no switch is marked as a preemption, and then a switch-out tells nothing of the state.
    marks_preemption = rows["f_preempted"].sum() > 0 or _kernel_version(recorded) >= (4, 17)
    waiting = pl.lit("sleeping" if marks_preemption else "unknown", STATE)
    rows = rows.with_columns(key_of(recorded, "tid").cast(KEY, strict=False))
    # A thread's last switch-out bears no id. It is the one that last came to that CPU.
    came = pl.when(~out).then(tid).shift().over("cpu")
    nameless = out & tid.is_null() & pl.col("cpu").is_not_null()
    rows = rows.select(
        "time_ns",
        "event_id",
        "cpu",
        prev_tid=pl.when(nameless).then(came).when(out).then(tid),
        state=pl.when(pl.col("f_preempted") != 0).then(pl.lit("runnable", STATE)).when(~nameless).then(waiting),
        next_tid=pl.when(~out).then(tid),
    )
    details = traced if traced is not None else _counted_switches(recorded)
    return rows if details is None else _with_details(rows, details)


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
    return rows.with_columns(wait_reasons(recorded.store, rows["stack_id"]))


def _kernel_version(recorded: Recorded) -> tuple[int, ...]:
    found = re.match(r"(\d{1,4})\.(\d{1,4})", recorded.store.info.os_version or "")
    return tuple(map(int, found.groups())) if found else ()
