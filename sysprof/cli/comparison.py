"""From the two arguments of `sysprof diff`, each a trace or a folder of runs, to the tables of what changed."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sysprof import progress
from sysprof.cli.options import Filters, Symbols
from sysprof.cli.trace_arguments import Selection, narrow, open_trace
from sysprof.errors import Error

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.trace import Trace


@dataclass(frozen=True)
class Side:
    name: str
    first: Selection
    """Its first run. The others are read one at a time, so that many runs need no more memory than three."""
    runs: list[str]
    losses: dict[str, list[str]] = field(default_factory=dict)
    """The runs that lack too much to judge by, each with the codes of its problems."""
    failed_commands: list[str] = field(default_factory=list)

    def note_flaws(self, run: Selection) -> None:
        from sysprof.analysis.diff import gate

        if codes := gate.grave_losses(run.trace):
            self.losses[run.name] = codes
        if gate.command_failed(run.trace):
            self.failed_commands.append(run.name)

    def as_json(self) -> dict[str, Any]:
        first = self.first
        return {"file": self.name, "selection": first.as_json(), "problems": first.problems_so_far(), "runs": self.runs}


class Comparison:
    def __init__(
        self,
        names: tuple[str, str],
        filters: Filters,
        symbols: Symbols,
        *,
        everything: bool,
        native: bool,
        as_json: bool,
    ) -> None:
        from sysprof.trace.saved.many import runs_in

        self._filters, self._symbols = filters, symbols
        runs = [runs_in(name) for name in names]
        self.has_many_runs = any(len(files) > 1 for files in runs)
        self._first_traces = [open_trace(files[0], symbols, filters) for files in runs]
        firsts = [self._narrowed(files[0], trace) for files, trace in zip(runs, self._first_traces, strict=True)]
        if firsts[0].event != firsts[1].event:
            found = " but ".join(f"{first.event} in {first.name}" for first in firsts)
            raise Error(f"--event matches {found}, which cannot be compared.")
        self.commands_only = not everything and all(first.on_command().command_only for first in firsts)
        self._own_code = any(first.wants_own_code(native=native, as_json=as_json) for first in firsts)
        self.before, self.after = map(Side, names, map(self._subject, firsts), runs)

    def tables(self) -> dict[str, "pl.DataFrame"]:
        """By the name of the part. The sides know their flaws afterwards."""
        from sysprof.analysis.diff.parts import PARTS, diff_table
        from sysprof.analysis.diff.runs import across_runs

        if self.has_many_runs:
            old, new = self._figures(self.before), self._figures(self.after)
            return {part: across_runs(part, old[part], new[part]) for part in PARTS}
        first, second = self.before.first, self.after.first
        tables: dict[str, pl.DataFrame] = {
            part: diff_table(first.trace, second.trace, part=part, event=first.event) for part in PARTS
        }
        self.before.note_flaws(first)
        self.after.note_flaws(second)
        return tables

    def _figures(self, side: Side) -> dict[str, list["pl.DataFrame"]]:
        from sysprof.analysis.diff.parts import PARTS
        from sysprof.analysis.diff.runs import run_figures

        figures: dict[str, list[pl.DataFrame]] = {part: [] for part in PARTS}
        for index, file in enumerate(side.runs):
            run = (
                self._subject(self._narrowed(file, open_trace(file, self._symbols, self._filters)))
                if index
                else side.first
            )
            progress.report(f"Comparing the runs of {side.name}", index / len(side.runs))
            for part in PARTS:
                figures[part].append(run_figures(part, run.trace, self.after.first.trace, run.event))
            side.note_flaws(run)
        return figures

    def _narrowed(self, name: str, trace: "Trace") -> Selection:
        return narrow(name, trace, self._filters, self._first_traces)

    def _subject(self, run: Selection) -> Selection:
        from sysprof.analysis.diff.gate import while_the_command_ran

        trace = run.trace.filter_stacks(own_code=self._own_code)
        if not self.commands_only:
            return replace(run, trace=trace)
        if not run.on_command().command_only:
            raise Error(f"{run.name} recorded no command, as the other runs did. Take it out, or give --all.")
        trace = trace.only(role="command")
        return replace(run, trace=while_the_command_ran(trace) if self.has_many_runs else trace)
