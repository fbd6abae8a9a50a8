"""A job's critical path as a few named steps, like the waterfall of a build."""

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.finding import Charge, heaviest, process_name
from sysprof.analysis.diagnosis.places import shortened, with_functions
from sysprof.trace.schema import FLOAT, INT, TEXT, Schema
from sysprof.trace.view import looked_up

STEPS: Schema = {
    "start_ns": INT, "end_ns": INT, "duration_ns": INT, "share": FLOAT, "name": TEXT, "activity": TEXT, "pid": INT,
    "process_key": INT,
}  # fmt: skip
_MOST_STEPS = 10
_LEAST_SHARE = 0.03
_NEARLY_ALL = 0.9


def steps_of(account: Account) -> pl.DataFrame:
    """Each large process on the path is a step, the small ones of one program are one, and the rest is one more.

    Where one process is the whole path, its functions are the steps.
    """
    if account.kind != "job" or account.rows["worker_id"].is_null().all():
        return pl.DataFrame(schema=STEPS)
    store, least_ns = account.view.store, _LEAST_SHARE * account.wall_ns
    rows = account.rows.with_columns(program=looked_up(store.frame("identities")["process"], "worker_id"))
    process_ns = pl.col("ns").sum().over("worker_process")
    if rows.select((process_ns >= _NEARLY_ALL * account.wall_ns).any()).item():
        rows = with_functions(
            store,
            rows.with_columns(
                stack_id=pl.coalesce("worker_stack_id", "stack_id"),
                frame_id=pl.when(pl.col("worker_stack_id").is_null()).then("frame_id"),
            ),
        )
        function = looked_up(store.frame("frames")["function"], pl.coalesce("own", "leaf"))
        rows = rows.with_columns(
            function=pl.when(pl.col("runtime_work") == "gc").then(pl.lit("garbage collection")).otherwise(function)
        )
    else:
        rows = rows.with_columns(function=pl.lit(None, TEXT))
    # A process that ran several programs, as a shell does before `exec`, goes by the last.
    rows = rows.with_columns(pl.col("program").sort_by("end_ns").last().over("worker_process"))
    large = pl.when(process_ns >= 3 * least_ns).then("worker_process")
    rows = rows.with_columns(step=pl.struct("program", "function", large).rank("dense"))
    totals = rows.drop_nulls("worker_id").group_by("step").agg(pl.col("ns").sum()).sort(-pl.col("ns"), "step")
    named = totals.filter(pl.col("ns") >= least_ns)["step"].head(_MOST_STEPS - 1)
    steps = [_step(Charge(account, rows.filter(pl.col("step") == step))) for step in named]
    table = pl.DataFrame(steps, schema=STEPS).sort("start_ns", "end_ns", "name")
    if (rest := Charge(account, rows.filter(~pl.col("step").is_in(named.implode())))).cost_ns:
        others = _step(rest) | {"name": "everything else", "pid": None, "process_key": None}
        table = pl.concat([table, pl.DataFrame([others], schema=STEPS)])
    return table


def _step(step: Charge) -> dict[str, object]:
    rows = step.rows
    who, processes = (
        heaviest(step.view, rows, "worker_id") | {"process": rows["program"][0]},
        rows["worker_process"].n_unique(),
    )
    name = process_name(who)
    if processes > 1:
        name = f"{shortened(who['process'] or 'unnamed')} ({text.counted(processes, 'process', 'processes')})"
    activities = rows.group_by("activity").agg(pl.col("ns").sum()).sort(-pl.col("ns"), "activity")
    return {
        "start_ns": rows["start_ns"].min(),
        "end_ns": rows["end_ns"].max(),
        "duration_ns": step.cost_ns,
        "share": step.cost_ns / step.account.wall_ns,
        "name": f"{shortened(rows['function'][0])} in {name}" if rows["function"][0] else name,
        "activity": activities["activity"][0],
        "pid": who["pid"] if processes == 1 else None,
        "process_key": who["process_key"] if processes == 1 else None,
    }
