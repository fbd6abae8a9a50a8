"""The scheduler's state machine: one pass over switches and marks, in time order, a window at a time.

Each thread has at most one open interval. An event about a thread closes that interval and opens the next, unless
TRANSITIONS says to ignore it. An event may also prove the open interval wrong: a thread that leaves a CPU while it is
thought to sleep has run unseen. So an interval's state is certain only when it closes.

Rows come in the order of their starts. An interval therefore takes its row's number when it opens, and fills the row
when it closes. If that is in a later window, the row is handed out as *late*, for the caller to put in its place.
"""

from typing import Any, NamedTuple

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int32s, Int64s
from sysprof_parsers.machine_code.decorators import compiled

NONE = -1
# The first five are the positions in schema.STATES. LOST is a run whose switch-out is missing.
RUNNING, RUNNABLE, SLEEPING, BLOCKED, UNKNOWN, LOST, NO_INTERVAL = range(7)
# Not states, but entries of the table: close the interval as it is, ignore the event, or open what the switch states.
SAME, IGNORE, STATED = range(7, 10)

(
    LEAVES, LEAVES_OTHER_CPU, COMES, COMES_WOKEN_EARLY, WOKEN, BORN, RENAMED, FIRST_SEEN, OUT_OF_SIGHT, RESUMED,
    LAST_SEEN, LAST_SEEN_ON_OTHER_CPU, TRACE_ENDS, SIGHT_ENDS,
) = range(14)  # fmt: skip

# fmt: off
_TABLE = {
    #                        What the open interval is closed as, if it was...                    What opens
    #                        RUNNING  RUNNABLE SLEEPING  BLOCKED   UNKNOWN LOST    NO_INTERVAL
    LEAVES:                 (SAME,    UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   SAME,          STATED),
    LEAVES_OTHER_CPU:       (LOST,    UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   SAME,          STATED),
    COMES:                  (LOST,    SAME,    SAME,     SAME,     SAME,   SAME,   SAME,          RUNNING),
    # It was woken on its way to sleep, and so has waited for a CPU alone.
    COMES_WOKEN_EARLY:      (LOST,    SAME,    RUNNABLE, RUNNABLE, SAME,   SAME,   SAME,          RUNNING),
    WOKEN:                  (IGNORE,  IGNORE,  SAME,     SAME,     SAME,   SAME,   SAME,          RUNNABLE),
    BORN:                   (IGNORE,  IGNORE,  IGNORE,   IGNORE,   IGNORE, IGNORE, SAME,          UNKNOWN),
    # The same run goes on under the new name.
    RENAMED:                (SAME,    IGNORE,  IGNORE,   IGNORE,   IGNORE, IGNORE, IGNORE,        RUNNING),
    # A sample before the thread's first switch, on a CPU that is not known to be taken.
    FIRST_SEEN:             (SAME,    UNKNOWN, IGNORE,   IGNORE,   SAME,   IGNORE, SAME,          RUNNING),
    # From here on it may have got a CPU unseen, and then a sample shows that it has.
    OUT_OF_SIGHT:           (IGNORE,  SAME,    IGNORE,   IGNORE,   IGNORE, IGNORE, IGNORE,        UNKNOWN),
    RESUMED:                (IGNORE,  UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   SAME,          RUNNING),
    # Its last sample or its exit, after its last switch.
    LAST_SEEN:              (SAME,    UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   IGNORE,        UNKNOWN),
    LAST_SEEN_ON_OTHER_CPU: (UNKNOWN, UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   IGNORE,        UNKNOWN),
    # A wait lasts to the end, unless the thread exits from it or could have got a CPU without an event.
    TRACE_ENDS:             (UNKNOWN, SAME,    SAME,     SAME,     SAME,   SAME,   IGNORE,        NO_INTERVAL),
    SIGHT_ENDS:             (UNKNOWN, UNKNOWN, UNKNOWN,  UNKNOWN,  SAME,   SAME,   IGNORE,        NO_INTERVAL),
}
# fmt: on
TRANSITIONS = np.array([_TABLE[event] for event in range(len(_TABLE))], np.int8)
_OPENS = NO_INTERVAL + 1


class Switches(NamedTuple):
    time_ns: Array
    event_id: Array
    cpu: Array
    prev: Array
    """The who_id that leaves the CPU. The next three are about it."""
    state: Array
    reason: Array
    stack_id: Array
    next: Array


class Marks(NamedTuple):
    """Wake-ups, and what else a trace shows of a thread between its switches."""

    time_ns: Array
    event_id: Array
    cpu: Array
    who_id: Array
    what: Array
    reason: Array
    waker_key: Array


class Rows(NamedTuple):
    start_ns: Array
    duration_ns: Array
    who_id: Array
    state: Array
    # From the event that opened the interval:
    event_id: Array
    cpu: Array
    stack_id: Array
    reason: Array
    # From the wake-up that closed it, or else opened it:
    cause: Array
    waker_key: Array


ROW_TYPES = dict(zip(Rows._fields, ("i8", "i8", "i4", "i1", "i4", "i4", "i4", "i1", "i1", "i4"), strict=True))
THREAD = np.dtype(
    [*ROW_TYPES.items(), ("row", "i8"), ("woken_early", "?"), ("runs", "i8"), ("lost", "i8"), ("last_run_ns", "i8")],
    align=True,
)
"""A thread's open interval and that interval's row, and then a tally of its closed runs."""
CPU = np.dtype([("row", "i8"), ("thread", "i8"), ("last_event_id", "i8")])
"""The run that last began on a CPU, and the CPU's last switch in the whole trace."""


@compiled
def follow(
    switches: Switches,
    marks: Marks,
    transitions: Array,
    thread_of: Int32s,
    new_thread: int,
    threads: Array,
    cpus: Array,
    first_row: int,
    rows: Rows,
    late_rows: Int64s,
) -> tuple[int, int]:
    """Follow one window, whose rows are numbered from `first_row`. Returns how many it opened and how many are late.

    The late ones fill the last `len(late_rows)` places of `rows`, and `late_rows` gets their numbers. `cpus` has a
    spare last entry for events without a CPU. `new_thread` is the reason of a thread's very first wake-up.
    """
    count = late = switch = mark = 0
    is_second_half = False
    while switch < len(switches.time_ns) or mark < len(marks.time_ns):
        # Take the next event. A switch is two: one thread leaves, and then another comes.
        is_mark = not is_second_half and mark < len(marks.time_ns)
        if is_mark and switch < len(switches.time_ns):
            gap_ns = switches.time_ns[switch] - marks.time_ns[mark]
            is_mark = gap_ns > 0 or (gap_ns == 0 and marks.event_id[mark] < switches.event_id[switch])
        stated = stack_id = reason = cause = waker_key = NONE
        if is_mark:
            event, who, cpu = marks.what[mark], marks.who_id[mark], marks.cpu[mark]
            now_ns, event_id = marks.time_ns[mark], marks.event_id[mark]
            reason, cause, waker_key = marks.reason[mark], marks.reason[mark], marks.waker_key[mark]
            mark += 1
        else:
            now_ns, event_id, cpu = switches.time_ns[switch], switches.event_id[switch], switches.cpu[switch]
            if is_second_half:
                event, who = COMES, switches.next[switch]
                switch += 1
            else:
                event, who = LEAVES, switches.prev[switch]
                stated, stack_id, reason = switches.state[switch], switches.stack_id[switch], switches.reason[switch]
            is_second_half = not is_second_half

        # See what the CPU's last run means for the event, and the event for that run.
        key = thread_of[who]
        seat: Any = cpus[cpu]
        is_taken = cpu != NONE and seat.row != NONE
        is_its_own = is_taken and seat.thread == key and threads[key].row == seat.row
        ousts = event == LEAVES or (event == RESUMED and key != NONE and threads[key].state != RUNNING)
        if ousts and is_taken and not is_its_own and threads[seat.thread].row == seat.row:
            threads[seat.thread].state = LOST
        if event == LEAVES:
            seat.row = NONE
        if key == NONE or (event == FIRST_SEEN and is_taken):
            continue
        thread: Any = threads[key]
        if cpu != NONE and not is_its_own:
            if event == LEAVES:
                event = LEAVES_OTHER_CPU
            elif event == LAST_SEEN:
                event = LAST_SEEN_ON_OTHER_CPU
        if event == COMES and thread.woken_early:
            event, thread.woken_early = COMES_WOKEN_EARLY, False
        elif event == WOKEN and thread.state == RUNNING:
            thread.woken_early = True

        closed_as, opened_as = transitions[event, thread.state], transitions[event, _OPENS]
        if closed_as == IGNORE:
            continue
        if event == RENAMED:
            event_id, cpu = thread.event_id, thread.cpu

        # Close the open interval, and fill its row.
        if thread.state != NO_INTERVAL:
            state, duration_ns = thread.state if closed_as == SAME else closed_as, now_ns - thread.start_ns
            if event == WOKEN and state != LOST:
                thread.cause, thread.waker_key = cause, waker_key
            # Recording starts and stops one CPU at a time, so a switch that is missing at either end is no flaw.
            if state == LOST and (thread.event_id == NONE or thread.event_id == cpus[thread.cpu].last_event_id):
                state = UNKNOWN
            # From a thread's creation to its first wake-up, the scheduler does not have it yet.
            if state == UNKNOWN and thread.cause == new_thread:
                duration_ns = 0
            if duration_ns > 0 and state in (RUNNING, LOST):
                thread.runs, thread.last_run_ns = thread.runs + 1, thread.start_ns
                thread.lost += state == LOST
            at = thread.row - first_row
            if at < 0:
                at, late_rows[late] = len(rows.state) - len(late_rows) + late, thread.row
                late += 1
            rows.start_ns[at], rows.duration_ns[at], rows.state[at] = thread.start_ns, duration_ns, state
            rows.who_id[at], rows.event_id[at], rows.cpu[at] = thread.who_id, thread.event_id, thread.cpu
            rows.stack_id[at], rows.reason[at] = thread.stack_id, thread.reason
            rows.cause[at], rows.waker_key[at] = thread.cause, thread.waker_key

        # Open the next.
        thread.state, thread.row = stated if opened_as == STATED else opened_as, NONE
        if thread.state != NO_INTERVAL:
            thread.row, thread.start_ns, thread.who_id = first_row + count, now_ns, who
            thread.event_id, thread.cpu, thread.stack_id = event_id, cpu, stack_id
            thread.reason, thread.cause, thread.waker_key = reason, cause, waker_key
            count += 1
        if thread.state == RUNNING:
            cpus[cpu].row, cpus[cpu].thread = thread.row, key
    return count, late
