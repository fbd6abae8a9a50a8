"""Where the user is: the selection, the view on screen, and what was chosen inside views."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any, Generic, TypeVar

from sysprof.trace.stack_filters import StackFilters
from sysprof.tui.selection import Selection

Value = TypeVar("Value")


class TabId(Enum):
    OVERVIEW = auto()
    CPU = auto()
    WAITS = auto()
    DISK = auto()
    PROCESSES = auto()
    MEMORY = auto()
    EVENTS = auto()
    NETWORK = auto()
    DOTNET = auto()
    # Only a comparison has these as tabs.
    FUNCTIONS = auto()
    CALLS = auto()


class ViewId(Enum):
    """The views that a key or a row leads to. A tab that lacks the wanted view shows its first one."""

    SUMMARY = TabId.OVERVIEW, "Summary"
    FACTS = TabId.OVERVIEW, "Machine and problems"
    EVIDENCE = TabId.OVERVIEW, "Evidence"
    REGIONS = TabId.OVERVIEW, "Regions"
    REGION_NAMES = TabId.OVERVIEW, "Regions by name"
    CPU_FLAME = TabId.CPU, "Flame graph"
    FUNCTIONS = TabId.CPU, "Functions"
    SOURCE_LINES = TabId.CPU, "Source lines"
    CPUS = TabId.CPU, "CPUs and threads"
    CALL_TREE = TabId.CPU, "Call tree"
    MODULES = TabId.CPU, "Modules"
    SYSTEM_CALLS = TabId.CPU, "System calls"
    INTERRUPTS = TabId.CPU, "Interrupts"
    PROBED_CALLS = TabId.CPU, "Calls"
    EVENT_CHOICE = TabId.CPU, "Event"
    THREADS = TabId.WAITS, "Threads"
    TOP_WAITS = TabId.WAITS, "Top waits"
    OFF_CPU_FLAME = TabId.WAITS, "Off-CPU flame"
    CPU_DELAY = TabId.WAITS, "CPU delay"
    CRITICAL_PATH = TabId.WAITS, "Critical path"
    OFF_CPU_TREE = TabId.WAITS, "Call tree"
    DISK_ACTIVITY = TabId.DISK, "Activity"
    DISK_LATENCY = TabId.DISK, "Latency"
    DISK_PROCESSES = TabId.DISK, "Processes"
    DISK_FILES = TabId.DISK, "Files"
    DISK_REQUESTS = TabId.DISK, "Slowest"
    FILE_OPERATIONS = TabId.DISK, "File operations"
    FILE_TOTALS = TabId.DISK, "Operations by file"
    PROCESS_TREE = TabId.PROCESSES, "Tree"
    CGROUPS = TabId.PROCESSES, "Cgroups and limits"
    RESIDENT_SIZE = TabId.MEMORY, "Resident size"
    FIRST_TOUCHED = TabId.MEMORY, "First touched"
    FAULTS = TabId.MEMORY, "Faults"
    HARD_FAULTS = TabId.MEMORY, "Hard faults"
    EVENT_LIST = TabId.EVENTS, "List"
    EVENT_NAMES = TabId.EVENTS, "By name"
    CONNECTIONS = TabId.NETWORK, "Connections"
    SOCKETS = TabId.NETWORK, "Sockets"
    NETWORK_PROCESSES = TabId.NETWORK, "Processes"
    COLLECTIONS = TabId.DOTNET, "Collections"
    COMPILATIONS = TabId.DOTNET, "JIT"
    ALLOCATIONS = TabId.DOTNET, "Allocations"
    EXCEPTIONS = TabId.DOTNET, "Exceptions"
    CHANGED_FUNCTIONS = TabId.FUNCTIONS, "Functions"
    CHANGED_CALLS = TabId.CALLS, "Calls"

    def __init__(self, tab: TabId, title: str) -> None:
        self.tab, self.title = tab, title


class PaneId(StrEnum):
    """The panes whose choices another pane makes, as when Enter on a finding searches the flame graph."""

    CPU_FLAME = "cpu_flame"
    FUNCTIONS = "functions"
    REACH_FLAME = "reach_flame"
    MEMORY_FLAME = "memory_flame"
    THREAD_LANES = "lanes"
    PROCESS_TREE = "tree"
    DISK_REQUESTS = "disk_io"
    FILE_OPERATIONS = "file_io"
    EVENTS = "events"


@dataclass(frozen=True)
class Choice(Generic[Value]):
    """The name of something that the user can choose, with the type of its value. Values are hashable."""

    name: str
    default: Value
    pane: str | None = None
    """None for a choice that all panes share."""
    is_of_one_trace: bool = False
    """Whether its value holds keys or moments, which mean something else in the next window of a live view."""

    def of(self, pane: PaneId) -> "Choice[Value]":
        return replace(self, pane=pane)


EVENT = Choice[str | None]("event", None)
"""The event to count in place of the primary one."""
INLINED = Choice("inlined", False)
TIME_ZONE = Choice[str | None]("time_zone", None)
"""That of typed clock times."""
STACKS = Choice("stacks", StackFilters(own_code=True))


@dataclass(frozen=True)
class Place:
    """All that Esc restores. Screens are drawn from this alone."""

    selection: Selection
    tab: TabId = TabId.OVERVIEW
    views: Mapping[TabId, ViewId] = field(default_factory=dict)
    """The view that each tab showed last."""
    choices: Mapping[Choice[Any], Any] = field(default_factory=dict)

    @property
    def stack_selection(self) -> Selection:
        """For a query of stacks. The filters leave the other figures alone, which could not all obey them."""
        return self.selection.filtering(self.choice(STACKS))

    def selecting(self, selection: Selection) -> "Place":
        return replace(self, selection=selection)

    def showing(self, target: TabId | ViewId) -> "Place":
        if isinstance(target, TabId):
            return replace(self, tab=target)
        return replace(self, tab=target.tab, views={**self.views, target.tab: target})

    def choice(self, choice: Choice[Value]) -> Value:
        value: Value = self.choices.get(choice, choice.default)
        return value

    def choosing(self, choice: Choice[Value], value: Value) -> "Place":
        # A default is not stored, so that two places that look the same are equal.
        others = {other: its_value for other, its_value in self.choices.items() if other != choice}
        return replace(self, choices=others if value == choice.default else {**others, choice: value})

    def forgetting(self, *choices: Choice[Any]) -> "Place":
        return replace(self, choices={choice: value for choice, value in self.choices.items() if choice not in choices})
