"""What the processes of each cgroup used."""

import polars as pl

from sysprof import text
from sysprof.analysis import overview
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, sizes, times
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> pl.DataFrame:
    return request.first(overview.use_by_cgroup(request.trace, request.selection.event), 8)


def lines(request: Request, rows: pl.DataFrame) -> list[Line]:
    """A single group would only repeat the totals."""
    if rows["cgroup"].count() < (1 if request.asked else 2):
        return []
    return layout.heading("By cgroup") + layout.table(
        *times(rows, CPU="cpu_ns"),
        figures("Share", rows["share"], text.percent),
        *times(rows, optional=True, Queued="runnable_ns", Blocked="blocked_ns"),
        *sizes(rows, optional=True, Read="read_bytes", Written="written_bytes"),
        names("Container", rows["container"]),
        names("Cgroup", rows["cgroup"]),
    )
