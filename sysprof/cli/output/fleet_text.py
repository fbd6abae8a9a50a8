"""The result of `sysprof fleet`, for people."""

from typing import TYPE_CHECKING, Any

from sysprof import text
from sysprof.cli.output import layout
from sysprof.cli.output.gate_text import MEASURES
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.terminal import Line

if TYPE_CHECKING:
    import polars as pl

    from sysprof.many_traces.fleet import Fleet

_USUAL_ROWS = 10
_MOST_DIFFERENCES = 3


def fleet_lines(fleet: "Fleet", top: int | None) -> list[Line]:
    most = _USUAL_ROWS if top is None else top or 2**31
    traces = fleet.traces
    facts = [
        text.counted(traces.height, "trace"),
        traces["hostname"].count() and text.counted(traces["hostname"].drop_nulls().n_unique(), "host"),
        traces["cpu_ns"].count() and f"{text.duration(int(traces['cpu_ns'].sum()))} of CPU",
        fleet.failures.height and f"{fleet.failures.height:,} more not read",
    ]
    return [
        *layout.paragraph(" · ".join(fact for fact in facts if fact), "bold", prefix=""),
        *_functions(fleet.functions.head(most)),
        *_causes(fleet.causes.head(most)),
        *_outliers(fleet.outliers, most, traces.height),
        *_listed("Incomplete, so their figures are too low", traces.select("trace", "losses").drop_nulls(), most),
        *_listed("Not read", fleet.failures, most),
    ]


def _functions(rows: "pl.DataFrame") -> list[Line]:
    if rows.is_empty():
        return layout.heading("No CPU samples")
    return layout.heading("Top functions", "self time over all traces") + layout.table(
        figures("CPU", rows["cpu_ns"], text.duration, style="bold"),
        figures("Share", rows["share"], text.percent),
        figures("Mean share", rows["mean_share"], text.percent, optional=not rows["share"].has_nulls()),
        figures("Traces", rows["traces"]),
        names("Module", rows["module"]),
        names("Function", rows["function"]),
    )


def _causes(rows: "pl.DataFrame") -> list[Line]:
    if rows.is_empty():
        return layout.heading("No causes found")
    return layout.heading("Recurring causes") + layout.table(
        figures("Traces", rows["traces"], style="bold"),
        figures("Cost", rows["cost_ns"], text.duration),
        figures("Median", rows["median_share"], text.percent, optional=True),
        layout.Column("Cause", [cause.replace("_", " ") for cause in rows["cause"]]),
        names("Most often in", rows["function"]),
        names("Worst in", rows["worst_trace"]),
    )


def _outliers(rows: "pl.DataFrame", most: int, traces: int) -> list[Line]:
    if rows.is_empty():
        return layout.heading("No trace stands out", "it takes three to tell" if traces < 3 else "")
    lines, odd = layout.heading("Unlike the rest"), rows.partition_by("trace")
    for rank, differences in enumerate(odd[:most], 1):
        lines += layout.paragraph(differences["trace"][0], "cyan", prefix=f"{rank:>3}. ")
        for difference in differences.head(_MOST_DIFFERENCES).iter_rows(named=True):
            lines += layout.paragraph(_difference(difference), prefix=" " * 5)
    return lines + layout.more(len(odd) - most)


def _difference(row: dict[str, Any]) -> str:
    from sysprof.analysis.diagnosis.explain import ACTIVITY_WORDS

    name, value, usual = row["name"], row["value"], row["usual"]
    if row["kind"] == "total":
        return f"Its {MEASURES[name]} is {text.duration(value)}; usually {text.duration(usual)}."
    what = f"its samples are in {name}" if row["kind"] == "function" else f"its time is {ACTIVITY_WORDS[name]}"
    return f"{text.percent(value)} of {what}; usually {text.percent(usual)}."


def _listed(title: str, rows: "pl.DataFrame", most: int) -> list[Line]:
    lines = layout.heading(title) if rows.height else []
    for trace, why in rows.head(most).iter_rows():
        lines += layout.paragraph(why if trace in why else f"{trace}: {why}", "yellow", prefix="  ! ")
    return lines + layout.more(rows.height - most)
