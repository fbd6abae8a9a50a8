"""What every format is asked to write."""

from dataclasses import dataclass

from sysprof.analysis.profile.distinct_stacks import DistinctStacks
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.errors import Error
from sysprof.text import printable
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_SUBJECTS = {"cpu": "CPU", "off_cpu": "off-CPU", "page_faults": "page faults", "calls": "calls", "disk_io": "disk"}
_NOUNS = {"cpu": "sample", "off_cpu": "wait", "page_faults": "page fault", "calls": "call", "disk_io": "disk request"}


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
        return printable(self.measure.event or _SUBJECTS[self.measure.of])

    @property
    def noun(self) -> str:
        """The word for one of the rows that are counted."""
        return _NOUNS[self.measure.of]

    def stacks(self) -> DistinctStacks:
        self.check_not_empty()
        return DistinctStacks(self.view, self.measure, self.inlined)

    def check_not_empty(self) -> None:
        if tally(self.view, self.measure, by_process=True).is_empty():
            raise self.nothing(f"{self.measure.event!r} events" if self.measure.event else f"{self.noun}s")

    def nothing(self, rows: str) -> Error:
        view = self.view
        if view.from_ns is None and view.to_ns is None and view.chosen is None:
            advice = "`sysprof info` lists its events, and `sysprof record` records these."
            return Error(f"Nothing to export: the trace has no {rows}. {advice}")
        return Error(f"Nothing to export: there are no {rows} in the chosen range and processes. Widen the choice.")
