"""What every format is asked to write."""

from dataclasses import dataclass

import numpy as np

from sysprof.analysis.profile.distinct_stacks import DistinctStacks
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.analysis.profile.stack_profile import Figures
from sysprof.errors import Error
from sysprof.text import printable
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


@dataclass(frozen=True)
class Request:
    view: View
    measure: Measure
    inlined: bool
    title: str

    @classmethod
    def checked(cls, trace: Trace, of: str, event: str | None, inlined: bool, title: str) -> "Request":
        view = view_of(trace)
        return cls(view, Measure.checked(view, of, event), inlined, printable(title))

    @property
    def subject(self) -> str:
        """A word or two for what is counted."""
        return printable(self.measure.event or self.measure.kind.subject)

    @property
    def noun(self) -> str:
        """The word for one of the rows that are counted."""
        return self.measure.kind.noun

    def unit_of_sizes(self, figures: Figures) -> str:
        """What the figure `size` counts, such as `bytes` or `calls`."""
        meanings = self.measure.kind.figures
        sized = [meanings[column] for column in meanings if np.array_equal(figures.get(column, ()), figures["size"])]
        name, unit = sized[-1] if sized else (f"{self.noun}s", "count")
        return name if unit == "count" else unit

    def stacks(self) -> DistinctStacks:
        self.check_not_empty()
        return DistinctStacks(self.view, self.measure, self.inlined)

    @property
    def is_empty(self) -> bool:
        return tally(self.view, self.measure, by_process=True, inlined=self.inlined).is_empty()

    def check_not_empty(self) -> None:
        if self.is_empty:
            raise self.nothing(f"{self.measure.event!r} events" if self.measure.event else f"{self.noun}s")

    def nothing(self, rows: str) -> Error:
        view = self.view
        if view.stack_filters.focus:
            return Error(f"Nothing to export: no {rows} of the chosen range and processes pass the focus. Widen it.")
        if view.from_ns is None and view.to_ns is None and view.chosen is None:
            advice = "`sysprof info` lists its events, and `sysprof record` records these."
            return Error(f"Nothing to export: the trace has no {rows}. {advice}")
        return Error(f"Nothing to export: there are no {rows} in the chosen range and processes. Widen the choice.")
