"""What changed between two sets of runs, beyond the noise from one run to the next."""

from collections.abc import Iterable, Sequence

import polars as pl

from sysprof.analysis.diff.by_name import with_change
from sysprof.analysis.diff.intervals import change_intervals
from sysprof.analysis.diff.parts import Part, diff_table
from sysprof.analysis.query.groups import ratio
from sysprof.errors import Error
from sysprof.trace.trace import Trace

_SIDES = ("before", "after")
_LEAST_SHARE = 0.005
"""Testing the many smaller rows too would only make it harder to show that a large one changed."""


def diff_runs(
    before: Iterable[Trace], after: Iterable[Trace], *, part: Part = "totals", event: str | None = None
) -> pl.DataFrame:
    """The mean of each figure over two sets of runs, with an interval for its change. Largest change first.

    Args:
        before: The runs to compare with.
        after: The runs of the changed program.
        part: What to compare, as for `diff_table`.
        event: Count this event in place of the CPU samples.

    Example:
        >>> sysprof.analysis.diff_runs([before, before], [after, after], part="functions")
    """
    if not all(isinstance(runs, Iterable) and not isinstance(runs, str) for runs in (before, after)):
        raise Error("diff_runs needs two lists of traces. Put a single trace in a list of its own.")
    old, new = list(before), list(after)
    if not old or not new:
        raise Error("diff_runs needs at least one run on each side.")
    sides = ([run_figures(part, run, new[0], event) for run in runs] for runs in (old, new))
    return across_runs(part, *sides)


def run_figures(part: Part, run: Trace, reference: Trace, event: str | None) -> pl.DataFrame:
    """The names and figures of one run. Comparing every run with one `reference` makes them agree on the names."""
    rows = diff_table(run, reference, part=part, event=event)
    figures = pl.selectors.starts_with("before_").name.map(lambda name: name.removeprefix("before_"))
    return rows.select(pl.selectors.string(), figures)


def across_runs(part: Part, before: Sequence[pl.DataFrame], after: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """From the `run_figures` of each run, the table of `diff_runs`."""
    names = before[0].select(pl.selectors.string()).columns
    figures = before[0].drop(names).columns
    rows = pl.concat(run.select(names) for run in (*before, *after)).unique(maintain_order=True)
    values = {
        f"{side}_{figure}": _by_run(rows, runs, figure)
        for figure in figures
        for side, runs in zip(_SIDES, (before, after), strict=True)
    }
    rows = rows.with_columns(_mean(by_run).alias(column) for column, by_run in values.items())
    rows = with_change(rows)
    tested = next((figure for figure in figures if _is_known(rows, figure)), figures[0])
    kept = pl.repeat(True, rows.height, eager=True) if part == "totals" else _matters(rows, tested)
    verdicts = _verdicts(*(values[f"{side}_{tested}"].filter(kept) for side in _SIDES), many=part != "totals")
    rows = rows.filter(kept).hstack(verdicts)
    if tested == "ns":
        # A time cannot fall by more than all of it.
        rows = rows.with_columns(pl.col("low_ns").clip(lower_bound=-pl.col("before_ns")))
    else:
        rows = rows.with_columns(pl.lit(None, pl.Int64).alias(end) for end in ("low_ns", "high_ns"))
    if part == "totals":
        return rows.with_columns(change_ratio=ratio(pl.col("change_ns"), pl.col("before_ns")))
    change = pl.col(f"after_{tested}") - pl.col(f"before_{tested}")
    return rows.sort(-change.abs(), *names, nulls_last=True)


def _by_run(names: pl.DataFrame, runs: Sequence[pl.DataFrame], figure: str) -> pl.DataFrame:
    """A column for each run. A run that lacks a row has 0 there, unless it did not record the figure at all."""
    columns = {}
    for index, run in enumerate(runs):
        found = names.join(run.with_columns(found=True), names.columns, "left", nulls_equal=True, maintain_order="left")
        absent = None if run.height and run[figure].count() == 0 else 0
        columns[str(index)] = found.select(pl.when("found").then(figure).otherwise(absent)).to_series()
    return pl.DataFrame(columns)


def _mean(by_run: pl.DataFrame) -> pl.Series:
    mean = by_run.mean_horizontal(ignore_nulls=False)
    return mean.round().cast(pl.Int64, strict=False) if by_run.dtypes[0].is_integer() else mean


def _is_known(rows: pl.DataFrame, figure: str) -> bool:
    return figure != "samples" and (rows[f"after_{figure}"] - rows[f"before_{figure}"]).count() > 0


def _matters(rows: pl.DataFrame, figure: str) -> pl.Series:
    """The rows that are large on either side, and those that came or went."""
    sizes = [pl.col(f"{side}_{figure}") for side in _SIDES]
    is_large = pl.any_horizontal((size > 0) & (size >= _LEAST_SHARE * size.sum()) for size in sizes)
    for events in ("count", "kills"):
        if f"before_{events}" in rows:
            is_large |= (pl.col(f"before_{events}") == 0) != (pl.col(f"after_{events}") == 0)
    return rows.select(is_large.fill_null(False)).to_series()


def _verdicts(before: pl.DataFrame, after: pl.DataFrame, *, many: bool) -> pl.DataFrame:
    """`low_ns`, `high_ns` and `within_noise`. They are null where a figure is, and with one run a side."""
    ends = pl.DataFrame(schema={"low": pl.Float64, "high": pl.Float64}).clear(before.height)
    if before.height and before.width + after.width > 2:
        intervals = change_intervals(*(runs.cast(pl.Float64).to_numpy() for runs in (before, after)), many=many)
        ends = pl.DataFrame(intervals._asdict()).fill_nan(None)
    return ends.select(
        low_ns=pl.col("low").round().cast(pl.Int64, strict=False),
        high_ns=pl.col("high").round().cast(pl.Int64, strict=False),
        within_noise=(pl.col("low") <= 0) & (pl.col("high") >= 0),
    )
