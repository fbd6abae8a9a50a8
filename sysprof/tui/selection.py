"""The one time range and process filter that all tabs share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace

SHORTEST_RANGE_NS = 1_000

Filter: TypeAlias = tuple[tuple[str, tuple[int | str, ...]], ...]
"""Keywords of `Trace.only`, each with its values."""


@dataclass(frozen=True)
class Selection:
    """An open end is None, so that the whole trace also holds what began before time zero and its very last event."""

    duration_ns: int
    from_ns: int | None = None
    to_ns: int | None = None
    only: Filter = ()
    who: str = "all processes"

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

    def process(self, process_key: int, name: str | None, pid: int | None) -> "Selection":
        return replace(self, only=(("process_key", (process_key,)),), who=named(name, pid))

    def thread(self, thread_key: int, name: str | None, tid: int | None) -> "Selection":
        return replace(self, only=(("thread_key", (thread_key,)),), who=f"thread {named(name, tid)}")

    def whole_time(self) -> "Selection":
        return replace(self, from_ns=None, to_ns=None)

    def among(self, key: str, values: tuple[int, ...]) -> "Selection":
        """Only these of the chosen processes or threads."""
        return replace(self, only=(*self.only, (key, values)))

    def everyone(self) -> "Selection":
        return Selection(self.duration_ns, self.from_ns, self.to_ns)

    def narrow(self, trace: "Trace") -> "Trace":
        if not self.is_whole_time:
            trace = trace.between(self.from_ns, self.to_ns)
        for keyword, values in self.only:
            trace = trace.only(**{keyword: values})  # type: ignore[arg-type]
        return trace

    def code(self) -> str:
        """What `narrow` does, as method calls to append to a Trace."""
        between = "" if self.is_whole_time else f".between({self.from_ns}, {self.to_ns})"
        return between + "".join(f".only({keyword}={list(values)!r})" for keyword, values in self.only)


def thread_name(row: Mapping[str, Any]) -> str:
    """Most threads of Windows have no name of their own."""
    return str(row["thread"] or row["process"] or "unnamed")


def named(name: str | None, number: int | None) -> str:
    """A process or thread as every screen spells it: `make (103)`."""
    return (name or "unnamed") + ("" if number is None else f" ({number})")
