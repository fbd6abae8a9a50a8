"""Stalls: busy stretches of a worker that are far longer than its usual one. An average would hide them."""

import polars as pl

from sysprof.analysis.diagnosis.exchanges import is_request
from sysprof.analysis.diagnosis.ledger import described, ledger_of, merged, with_contention
from sysprof.analysis.diagnosis.service_time import explained
from sysprof.analysis.diagnosis.timeline import Timeline
from sysprof.trace.schema import INT, KEY
from sysprof.trace.view import View, looked_up

_SHORTEST_NS = 40_000_000
_LEAST_TIMES_USUAL = 10
_FEWEST_REQUESTS = 10
# If more of the requests than this are slow, that is simply how long some requests take.
_MOST_SHARE_OF_REQUESTS = 0.2
_MOST_FOR_EACH_WINDOW = 200


def in_window(view: View, lines: Timeline, stretches: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The stalls among the stretches, numbered as `stall`, and the ledger of what filled them."""
    length_ns = pl.col("end_ns") - pl.col("start_ns")
    stretches = stretches.with_columns(is_request=is_request()).with_columns(
        usual_ns=length_ns.filter("is_request").median().over("process").cast(INT),
        requests=pl.col("is_request").sum().over("process"),
    )
    is_long = (length_ns >= _SHORTEST_NS) & (length_ns >= _LEAST_TIMES_USUAL * pl.col("usual_ns"))
    is_rare = is_long.sum().over("process") <= _MOST_SHARE_OF_REQUESTS * pl.col("requests")
    found = stretches.filter(is_long, is_rare, pl.col("requests") >= _FEWEST_REQUESTS)
    found = found.filter(pl.col("start_ns") >= view.start_ns, pl.col("end_ns") <= view.end_ns)
    found = (
        found.top_k(_MOST_FOR_EACH_WINDOW, by=length_ns)
        .sort("start_ns")
        .with_columns(stall=pl.int_range(pl.len(), dtype=KEY))
    )
    found = found.select("stall", "thread_key", "who_id", "start_ns", "end_ns", "usual_ns")
    if found.is_empty():
        return found, merged([])
    pieces, _ = with_contention(view, lines.intervals, explained(lines, found))
    pieces = pieces.with_columns(looked_up(lines.intervals["thread_key"], "origin_row"))
    numbers = found.select("stall", "thread_key", "start_ns")
    pieces = pieces.join_asof(numbers, on="start_ns", by="thread_key", check_sortedness=False)
    return found, ledger_of(view, lines.intervals, pieces)


def worst(view: View, stalls: list[pl.DataFrame], ledgers: list[pl.DataFrame]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The stalls of all windows, the longest first, with their *who* columns; and their described ledger.

    A stall is left out if the program had little part in it: if it was mostly in the queue for a CPU, or on a CPU
    where no sample saw it, as when a hypervisor has stopped the machine.
    """

    def numbered(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
        return [table.with_columns(pl.col("stall") + at * _MOST_FOR_EACH_WINDOW) for at, table in enumerate(tables)]

    found, rows = pl.concat(numbered(stalls)), described(view, merged(numbered(ledgers)))
    samples = view.events(pl.col("primary")).select(pl.col("cpu_ns").median())
    period_ns = samples.collect().item() if found.height else None
    on_cpu = pl.col("doing") == "cpu"
    cpu_ns = pl.col("ns").filter(on_cpu).sum()
    if period_ns:
        cpu_ns = pl.min_horizontal(cpu_ns, 2 * period_ns * pl.col("samples").sum())
    by_quota = (pl.col("reason") == "cpu_quota").fill_null(False)
    waited_ns = (
        pl.col("ns")
        .filter(pl.col("activity").is_in(["disk", "paging", "lock", "network", "sleep"]) | by_quota, ~on_cpu)
        .sum()
    )
    kept = rows.group_by("stall").agg(is_own=2 * (cpu_ns + waited_ns) > pl.col("ns").sum()).filter("is_own")
    found = found.join(kept, "stall", "semi").drop("thread_key").with_columns(view.who())
    return found.sort(pl.col("start_ns") - pl.col("end_ns"), "start_ns"), rows.join(kept, "stall", "semi")
