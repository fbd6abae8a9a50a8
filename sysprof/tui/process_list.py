"""What `p` offers to select: everything, the recorded command, each process, each name and each cgroup."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from sysprof import analysis, text
from sysprof.analysis.query.groups import total
from sysprof.trace import user_choices
from sysprof.trace.cgroups import containers
from sysprof.trace.trace import Trace, view_of
from sysprof.tui.selection import COMMAND, EVERYONE, Who

_PIDS = re.compile(r"[0-9]{1,18}([\s,]+[0-9]{1,18})*")


class Candidate(NamedTuple):
    who: Who
    cpu_ns: int | None = None
    detail: str = ""
    names: tuple[str, ...] = ()
    """What stands for exactly this candidate when it is typed."""


class ProcessList:
    """The busiest first. Of two traces it has only names, since their processes and PIDs are not the same."""

    def __init__(self, *traces: Trace) -> None:
        self._traces = traces
        trees = [analysis.process_tree(trace) for trace in traces]
        processes = pl.concat(trees).sort("cpu_ns", descending=True, nulls_last=True, maintain_order=True)
        is_command = pl.col("role").eq_missing("command")
        self.has_command = all(tree.select(is_command.any() & ~is_command.all()).item() for tree in trees)
        """Whether there is a recorded command, and other processes beside it."""
        command_first = processes.sort(~is_command, maintain_order=True)
        self.ranks = {key: rank for rank, key in enumerate(command_first["process_key"])}
        """For the colours. The command's processes come first, since they are the ones on screen."""
        if len(traces) > 1:
            others = _names(processes, least=1)
        else:
            others = [*_names(processes, least=2), *map(_process, processes.iter_rows(named=True))]
        others.sort(key=lambda candidate: -(candidate.cpu_ns or 0))
        first = [Candidate(EVERYONE), Candidate(COMMAND)] if self.has_command else [Candidate(EVERYONE)]
        self._candidates = [*first, *others, *_cgroups(traces[-1], processes)]

    def matching(self, typed: str) -> list[Candidate]:
        """Those that have exactly this name or PID, then those with it in their name, then in their details."""
        wanted = typed.strip().casefold()
        exact, in_name, in_detail = [], [], []
        for candidate in self._candidates:
            if wanted and wanted in (name.casefold() for name in candidate.names):
                exact.append(candidate)
            elif wanted in candidate.who.label.casefold():
                in_name.append(candidate)
            elif wanted in candidate.detail.casefold():
                in_detail.append(candidate)
        return exact + in_name + in_detail

    def typed(self, typed: str) -> Who:
        """Several names or PIDs, with commas between."""
        if _PIDS.fullmatch(typed):
            return self.chosen(pids=[int(number) for number in re.findall("[0-9]+", typed)])
        return self.chosen(names=[name.strip() for name in typed.split(",") if name.strip()])

    def chosen(self, pids: Sequence[int] = (), names: Sequence[str] = (), cgroups: Sequence[str] = ()) -> Who:
        """Raises Error for a process or a cgroup that no trace has."""
        trace, *fellows = self._traces
        user_choices.of_processes(trace, pids, names, cgroups, fellows)
        found = tuple(dict.fromkeys(user_choices.process_names(trace, names, *fellows)))
        keywords: dict[str, tuple[int | str, ...]] = {"pid": tuple(pids), "process": found, "cgroup": tuple(cgroups)}
        only = tuple((keyword, values) for keyword, values in keywords.items() if values)
        labels = [*found, *(f"PID {pid}" for pid in pids), *(f"cgroup {name}" for name in cgroups)]
        return Who(only, ", ".join(labels)) if only else EVERYONE


def _process(row: dict[str, Any]) -> Candidate:
    who = Who.process(row["process_key"], row["process"], row["pid"])
    detail = "part of the recorder" if row["role"] == "recorder" else row["command_line"] or ""
    return Candidate(who, row["cpu_ns"], detail, (row["process"] or "", str(row["pid"])))


def _totals(processes: pl.DataFrame, column: str) -> pl.DataFrame:
    groups = processes.drop_nulls(column).group_by(column, maintain_order=True)
    return groups.agg(pl.len(), total("cpu_ns")).sort("cpu_ns", descending=True, maintain_order=True)


def _names(processes: pl.DataFrame, least: int) -> list[Candidate]:
    return [
        Candidate(Who((("process", (name,)),), name), cpu_ns, _count(count) + " of this name", (name,))
        for name, count, cpu_ns in _totals(processes, "process").filter(pl.col("len") >= least).iter_rows()
    ]


def _cgroups(trace: Trace, processes: pl.DataFrame) -> list[Candidate]:
    names = dict(containers(view_of(trace).store).select("cgroup", "container").iter_rows())
    return [
        Candidate(Who.cgroup(cgroup, names.get(cgroup)), cpu_ns, f"{_count(count)} in {cgroup}", (cgroup,))
        for cgroup, count, cpu_ns in _totals(processes, "cgroup").iter_rows()
    ]


def _count(processes: int) -> str:
    return text.counted(processes, "process", "processes")
