"""What stands above and below a command's result: which trace it is about, and what is wrong with the data."""

from typing import TYPE_CHECKING

from sysprof import text
from sysprof.cli import layout, terminal
from sysprof.cli.loading import Selection
from sysprof.cli.terminal import Line

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.info import TraceInfo

_MOST_WARNINGS = 5


def system(info: "TraceInfo") -> str:
    return " ".join(filter(None, (info.os.capitalize(), info.os_version, info.arch)))


def moment(time_ns: int) -> str:
    """Exact, so that it can be given to --from and --to."""
    return f"{time_ns // 10**9}.{time_ns % 10**9:09d}".rstrip("0").rstrip(".") + "s"


def wait_name(state: str, reason: str | None) -> str:
    return "queued for CPU" if state == "runnable" else state if reason is None else f"{state}: {reason}"


def title(selection: Selection, label: str = "") -> list[Line]:
    info, filters = selection.trace.info, selection.filters
    facts = [
        selection.name,
        system(info),
        info.cpus and text.counted(info.cpus, "CPU"),
        text.duration(info.duration_ns),
    ]
    chosen = [f"pid {pid}" for pid in filters.pid or ()] + (filters.process or [])
    start_ns, end_ns = selection.range_ns
    if end_ns - start_ns < info.duration_ns:
        chosen.append(f"{moment(start_ns)} to {moment(end_ns)}")
    if selection.event:
        chosen.append(selection.event)
    lines = layout.paragraph(" · ".join(fact for fact in facts if fact), "bold", prefix=label)
    return lines + (layout.paragraph(f"Only {', '.join(chosen)}", prefix=" " * len(label)) if chosen else [])


def problem_lines(problems: "pl.DataFrame") -> list[Line]:
    lines = layout.heading("Problems in the data") if problems.height else []
    for code, count, message in problems.iter_rows():
        lines += layout.paragraph(f"{code} ({count:,}): {message}", "yellow", prefix="  ! ")
    return lines


def warn_of_problems(selection: Selection) -> None:
    """For a command whose standard output has no place for them."""
    problems = selection.problems_so_far()
    for code, count, message in problems.head(_MOST_WARNINGS).iter_rows():
        terminal.warn(f"{selection.name}: {code} ({count:,}): {message}")
    if (more := problems.height - _MOST_WARNINGS) > 0:
        terminal.warn(f"{more:,} more: `{terminal.command('sysprof', 'info', selection.name)}` lists them all.")
