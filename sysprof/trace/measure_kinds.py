"""What `of=` can count for each stack. Importing this loads nothing heavy, so that `--help` can list the choices."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Of: TypeAlias = Literal["cpu", "off_cpu", "page_faults", "calls", "disk_io", "allocations", "exceptions"]


class Figure(NamedTuple):
    name: str
    unit: Literal["count", "bytes", "nanoseconds"] = "count"


@dataclass(frozen=True)
class MeasureKind:
    table: str
    """The keyed table that holds its rows. `schema.TABLES` says what each row weighs."""
    subject: str
    """A word or two for a title."""
    noun: str
    """The word for one row."""
    figures: dict[str, Figure]
    """What its `samples` (the number of rows), `weight` and `ns` mean. Shares are of the last that a trace has."""
    is_sampled: bool = False
    """Whether its rows are a sample of what happened, so that their sums carry noise."""

    @property
    def is_timed(self) -> bool:
        return "ns" in self.figures


MEASURE_KINDS: dict[str, MeasureKind] = {
    "cpu": MeasureKind(
        "events", "CPU", "sample",
        {"samples": Figure("samples"), "weight": Figure("events"), "ns": Figure("cpu", "nanoseconds")},
        is_sampled=True,
    ),
    "off_cpu": MeasureKind(
        "thread_states", "off-CPU", "wait", {"samples": Figure("waits"), "ns": Figure("off_cpu", "nanoseconds")}
    ),
    "page_faults": MeasureKind(
        "page_faults", "page faults", "page fault", {"weight": Figure("faults")}, is_sampled=True
    ),
    "calls": MeasureKind("calls", "calls", "call", {"ns": Figure("time", "nanoseconds"), "samples": Figure("calls")}),
    "disk_io": MeasureKind(
        "disk_io", "disk", "disk request",
        {"samples": Figure("requests"), "weight": Figure("size", "bytes"), "ns": Figure("latency", "nanoseconds")},
    ),
    "allocations": MeasureKind(
        "allocations", "allocations", "allocation sample",
        {"samples": Figure("samples"), "weight": Figure("allocated", "bytes")},
        is_sampled=True,
    ),
    "exceptions": MeasureKind("exceptions", "exceptions", "exception", {"weight": Figure("exceptions")}),
}  # fmt: skip
