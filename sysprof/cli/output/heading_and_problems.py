"""What stands above and below a command's result: which trace it is about, and what is wrong with the data."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sysprof import text
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import Selection
from sysprof.trace.problem_codes import LOSSES

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.info import TraceInfo

_MOST_OF_A_KIND = 2
_FEW_KINDS = 2
_OF_LOGS = ("log_time_zone", "log_misses_trace")


def system(info: "TraceInfo") -> str:
    """A profile that names no system goes by its format."""
    if info.os == "unknown":
        return info.recorder or ""
    return " ".join(filter(None, (info.os.capitalize(), info.os_version, info.arch)))


def wait_name(state: str, reason: str | None) -> str:
    return state if reason is None else f"{state}: {reason}"


def title(selection: Selection, label: str = "", *, with_times: bool = True) -> list[Line]:
    info = selection.trace.info
    facts = [
        selection.name,
        system(info),
        info.cpus and text.counted(info.cpus, "CPU"),
        with_times and (info.has_times or info.duration_ns) and text.duration(info.duration_ns),
    ]
    lines = layout.paragraph(" · ".join(fact for fact in facts if fact), "bold", prefix=label)
    if chosen := _choices(selection, with_times):
        lines += layout.paragraph(f"Only {', '.join(chosen)}", prefix=" " * len(label))
    return lines


def _choices(selection: Selection, with_times: bool) -> list[str]:
    from sysprof.trace.trace import view_of

    filters, view = selection.filters, view_of(selection.trace)
    chosen = [f"pid {pid}" for pid in filters.pid or ()] + (filters.process or [])
    chosen += [f"cgroup {name}" for name in filters.cgroup or ()]
    if selection.command_only:
        chosen.append("the recorded command (--all shows every process)")
    if not with_times:
        chosen += [f"{word} {typed}" for word, typed in (("from", filters.start), ("to", filters.end)) if typed]
    elif view.end_ns - view.start_ns < selection.trace.info.duration_ns:
        chosen.append(f"{text.moment(view.start_ns)} to {text.moment(view.end_ns)}")
    if filters.region:
        chosen.append(f"the {text.duration(view.covered_ns)} inside {filters.region}")
    if selection.event:
        chosen.append(selection.event)
    chosen += [f"stacks through {pattern}" for pattern in filters.focus or ()]
    return chosen + [f"frames other than {pattern}" for pattern in filters.hide or ()]


def problem_lines(problems: "pl.DataFrame", *, whole: bool = False) -> list[Line]:
    lines = layout.heading("Problems in the data") if problems.height else []
    for sentence in _sentences(problems, problems.height if whole else _MOST_OF_A_KIND):
        lines += layout.paragraph(sentence, "yellow", prefix="  ! ")
    return lines


def warn_of_problems(selection: Selection, *, named: bool = False) -> None:
    """For a command whose standard output has no place for them. Of many, only the urgent are spelled out."""
    problems = selection.bearing(selection.problems_so_far())
    urgent = problems["code"].is_in((*LOSSES, *_OF_LOGS)) | (problems["code"].n_unique() <= _FEW_KINDS)
    sentences = list(_sentences(problems.filter(urgent), most_of_a_kind=1))
    if len(others := problems["code"].filter(~urgent).unique(maintain_order=True)):
        sentences.append(f"{', '.join(others)}: `{terminal.command('sysprof', 'info', selection.name)}` explains.")
    for sentence in sentences:
        terminal.warn(f"{selection.name}: {sentence}" if named else sentence)


def _sentences(problems: "pl.DataFrame", most_of_a_kind: int) -> Iterator[str]:
    """Every kind of problem is told, but a kind with many rows does not drown the result."""
    for (code,), rows in problems.group_by("code", maintain_order=True):
        *first, last = (f"{code} ({count:,}): {message}" for _, count, message in rows.head(most_of_a_kind).iter_rows())
        more = rows.height - most_of_a_kind
        yield from first
        yield f"{last} (`sysprof info` lists {more:,} more like this.)" if more > 0 else last
