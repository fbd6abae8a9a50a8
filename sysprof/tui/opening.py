"""What the worker that loads a trace finds out before the first screen."""

from dataclasses import dataclass

from sysprof import text
from sysprof.analysis.eventful_range import eventful_range
from sysprof.trace.stack_filters import StackFilters
from sysprof.trace.trace import Trace
from sysprof.trace.user_choices import check_patterns, event_name, range_ns
from sysprof.tui.contents import Contents, survey
from sysprof.tui.first_selection import FirstSelection
from sysprof.tui.place import EVENT, STACKS, TIME_ZONE, Place, TabId
from sysprof.tui.process_list import ProcessList
from sysprof.tui.queries import Source
from sysprof.tui.selection import COMMAND, Selection


@dataclass(frozen=True)
class Opened:
    source: Source
    name: str
    contents: Contents
    processes: ProcessList
    place: Place
    greeting: str
    """Why the first range is not the whole trace, if the user did not ask for that."""


def first_place(first: FirstSelection, processes: ProcessList, *traces: Trace) -> Place:
    """Raises Error for a filter that names what the traces do not have."""
    who = processes.chosen(first.pid, first.process, first.cgroup)
    if processes.has_command and not who.only and not first.everything:
        who = COMMAND
    longest = max((trace.info for trace in traces), key=lambda info: info.duration_ns)
    ends_ns = range_ns(longest, first.start, first.end, first.time_zone)
    selection = Selection(longest.duration_ns, who=who, region=first.region).between(*ends_ns)
    stacks = StackFilters(tuple(first.focus), tuple(first.hide), first.collapse_recursion, own_code=not first.native)
    check_patterns(*(selection.filtering(stacks).narrow(trace) for trace in traces))
    place = Place(selection).choosing(STACKS, stacks)
    place = place.choosing(TIME_ZONE, first.time_zone)
    return place.showing(TabId.CPU).choosing(EVENT, event_name(traces[-1], first.event)) if first.event else place


def opened(source: Source, name: str, first: FirstSelection) -> Opened:
    trace, greeting = source.trace, ""
    contents, processes = survey(trace), ProcessList(trace)
    place = first_place(first, processes, trace)
    if not place.selection.is_narrowed_in_time and (eventful := eventful_range(trace)):
        start_ns, end_ns = eventful
        selection = place.selection.around(start_ns, end_ns - start_ns)
        greeting = f"Nearly all events are in these {text.duration(selection.span_ns)}. 0 selects the whole trace."
        place = place.selecting(selection)
    if contents.profile_note:
        place = place.showing(TabId.CPU)
    return Opened(source, name, contents, processes, place, greeting)
