"""The one time range and process filter that all tabs share."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from sysprof import text
from sysprof.short_names import shortened
from sysprof.trace import thread_choice
from sysprof.trace.region_choice import within_region
from sysprof.trace.stack_filters import StackFilters
from sysprof.trace.trace import Trace, view_of

SHORTEST_RANGE_NS = 1_000
_NAME_CELLS = 24


class Who(NamedTuple):
    """A choice of processes or threads."""

    only: tuple[tuple[str, tuple[int | str, ...]], ...]
    """Keywords of `Trace.only`, each with its values."""
    label: str

    @classmethod
    def process(cls, process_key: int, name: str | None, pid: int | None) -> "Who":
        return cls((("process_key", (process_key,)),), text.who(name, pid))

    @classmethod
    def thread(cls, thread_key: int, name: str | None = None, tid: int | None = None) -> "Who":
        return cls((("thread_key", (thread_key,)),), f"thread {text.who(name, tid)}")

    @classmethod
    def cgroup(cls, cgroup: str, container: str | None = None) -> "Who":
        return cls((("cgroup", (cgroup,)),), f"cgroup {container or cgroup}")


EVERYONE = Who((), "all processes")
COMMAND = Who((("role", ("command",)),), "recorded command")


@dataclass(frozen=True)
class Selection:
    """An open end is None, so that the whole trace also holds what began before time zero and its very last event."""

    duration_ns: int = field(compare=False)
    """Of the whole trace. In a live view it changes, while the selection stays the same."""
    from_ns: int | None = None
    to_ns: int | None = None
    who: Who = EVERYONE
    region: str | None = None
    """Within the range, only the time inside the regions of this name."""
    stacks: StackFilters | None = None
    """Only a query of stacks has these."""

    @property
    def start_ns(self) -> int:
        return self.from_ns or 0

    @property
    def end_ns(self) -> int:
        return self.duration_ns if self.to_ns is None else self.to_ns

    @property
    def span_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def is_whole_time(self) -> bool:
        return self.from_ns is None and self.to_ns is None

    @property
    def is_narrowed_in_time(self) -> bool:
        return not self.is_whole_time or self.region is not None

    def between(self, start_ns: int | None, end_ns: int | None) -> "Selection":
        """This range, cut to the trace and at least a microsecond long."""
        start_ns = max(min(start_ns or 0, self.duration_ns - SHORTEST_RANGE_NS), 0)
        end_ns = max(self.duration_ns if end_ns is None else end_ns, start_ns + SHORTEST_RANGE_NS)
        return replace(self, from_ns=start_ns or None, to_ns=end_ns if end_ns < self.duration_ns else None)

    def around(self, start_ns: int, duration_ns: int) -> "Selection":
        """A span with a margin on both sides, to show what came before and after it."""
        margin_ns = duration_ns // 10
        return self.between(start_ns - margin_ns, start_ns + duration_ns + margin_ns)

    def zoomed(self, factor: float, anchor: float = 0.5) -> "Selection":
        """`factor` times as long. The moment at the fraction `anchor` of the range stays where it is."""
        span_ns = max(round(self.span_ns * factor), SHORTEST_RANGE_NS)
        return self._placed(self.start_ns + round((self.span_ns - span_ns) * anchor), span_ns)

    def panned(self, fraction: float) -> "Selection":
        return self._placed(self.start_ns + round(self.span_ns * fraction), self.span_ns)

    def surroundings(self) -> "Selection":
        """The whole trace or, for a range too short to see in that, a window that moves only now and then."""
        span_ns = self.duration_ns
        while span_ns > self.span_ns * 12:
            span_ns //= 4
        step_ns = max(span_ns // 4, 1)
        return self._placed(round((self.start_ns + (self.span_ns - span_ns) / 2) / step_ns) * step_ns, span_ns)

    def holds(self, other: "Selection") -> bool:
        return self.start_ns <= other.start_ns and other.end_ns <= self.end_ns

    def _placed(self, start_ns: int, span_ns: int) -> "Selection":
        start_ns = max(min(start_ns, self.duration_ns - span_ns), 0)
        return self.between(start_ns, start_ns + span_ns)

    def time_at(self, column: int, columns: int) -> int:
        """Where a column begins, when the range is spread over `columns`."""
        return self.start_ns + self.span_ns * column // max(columns, 1)

    def column_of(self, time_ns: int, columns: int) -> int:
        return (time_ns - self.start_ns) * columns // max(self.span_ns, 1)

    def of(self, who: Who) -> "Selection":
        return replace(self, who=who)

    def whole_time(self) -> "Selection":
        return replace(self, from_ns=None, to_ns=None, region=None)

    def among(self, key: str, values: tuple[int, ...]) -> "Selection":
        """Only these of the chosen processes or threads."""
        return self.of(self.who._replace(only=(*self.who.only, (key, values))))

    def everyone(self) -> "Selection":
        return self.of(EVERYONE)

    def filtering(self, stacks: StackFilters) -> "Selection":
        return replace(self, stacks=stacks)

    def narrow(self, trace: Trace) -> Trace:
        """Through the View, since Trace's methods warn of slips, and a selection that holds nothing is no slip here."""
        view = view_of(trace).between(self.from_ns, self.to_ns)
        for keyword, values in self.who.only:
            view = thread_choice.only(view, thread_choice.checked({keyword: values}))
        if self.region:
            view = within_region(view, self.region)
        return Trace(view).filter_stacks(**asdict(self.stacks)) if self.stacks else Trace(view)

    def code(self) -> str:
        """What `narrow` does, as method calls to append to a Trace."""
        calls = [] if self.is_whole_time else [f".between({self.from_ns}, {self.to_ns})"]
        calls += [f".only({keyword}={list(values)!r})" for keyword, values in self.who.only]
        if self.region:
            calls.append(f".only(region={self.region!r})")
        if self.stacks and (keywords := [f"{name}={value!r}" for name, value in asdict(self.stacks).items() if value]):
            calls.append(f".filter_stacks({', '.join(keywords)})")
        return "".join(calls)


def pattern_text(pattern: str) -> str:
    """A pattern that stands for one exact name, as that name."""
    exact = re.fullmatch(r"\^((?:\\.|[^\\.*+?|(\[])*)\$", pattern)
    return shortened(re.sub(r"\\(.)", r"\1", exact[1]), _NAME_CELLS) if exact else pattern


def filter_notes(stacks: StackFilters) -> list[str]:
    """For the title of a pane."""
    notes = [f"through {pattern_text(pattern)}" for pattern in stacks.focus]
    notes += [f"without {pattern_text(pattern)}" for pattern in stacks.hide]
    if stacks.collapse_recursion:
        notes.append("no recursion")
    if not stacks.own_code:
        notes.append("native")
    return notes


def thread_name(row: Mapping[str, Any]) -> str:
    """Most threads of Windows have no name of their own."""
    return str(row["thread"] or row["process"] or "unnamed")
