"""The scheduler's state machine: one pass over switches and marks, in time order."""

from sysprof_parsers.columns.arrays import Array, Int32s
from sysprof_parsers.machine_code.decorators import compiled

# The first five are the positions in schema.STATES. LEFT_UNSEEN is a run whose switch-out is missing.
RUNNING, RUNNABLE, SLEEPING, BLOCKED, UNKNOWN, LEFT_UNSEEN, EXITED = range(7)
# What a mark says about its thread.
WOKEN, BORN, FIRST_SEEN, LAST_SEEN, RENAMED, OUT_OF_SIGHT, RESUMED = range(7)
NONE = -1

Switches = tuple[Array, Array, Array, Array, Array, Array]
"""time_ns, event_id, cpu, who left, the state that it left in, who came."""
Marks = tuple[Array, Array, Array, Array, Array]
"""time_ns, event_id, cpu, who, what."""
Rows = tuple[Array, Array, Array, Array, Array, Array]
"""start_ns, end_ns, who, state, what opened it (a switch, or `~mark`), and the wake-up that goes with it."""


@compiled
def follow(
    switches: Switches, marks: Marks, thread_of: Int32s, current: Int32s, early: Int32s, on_cpu: Int32s, rows: Rows
) -> int:
    """Fill `rows` in the order of their starts, and return their number. An interval that is still open has no end.

    By thread, `current` is its open row and `early` a wake-up that came while it was still on the CPU. By CPU, `on_cpu`
    is the row of the run there. All three start as NONE; `on_cpu` has a spare last entry for events without a CPU.
    """
    times, event_ids, cpus, leavers, left_states, comers = switches
    mark_times, mark_event_ids, mark_cpus, marked, whats = marks
    starts, ends, whos, states, openers, wakeups = rows
    count = switch = mark = 0
    coming = False
    while switch < len(times) or mark < len(mark_times):
        wakeup, state = NONE, RUNNING
        is_mark = not coming and mark < len(mark_times)
        if is_mark and switch < len(times):
            tied = mark_times[mark] == times[switch]
            is_mark = mark_event_ids[mark] < event_ids[switch] if tied else mark_times[mark] < times[switch]
        if is_mark:
            now, cpu, who, opener = mark_times[mark], mark_cpus[mark], marked[mark], ~mark
            mark += 1
        else:
            now, cpu, who, opener = times[switch], cpus[switch], comers[switch] if coming else leavers[switch], switch
            switch += coming
            coming = not coming
        thread = thread_of[who]
        row = current[thread] if thread != NONE else NONE
        was = states[row] if row != NONE else UNKNOWN
        occupant = on_cpu[cpu] if cpu != NONE else NONE

        if not is_mark and coming:  # the first half of a switch: a thread leaves
            if occupant != row and occupant != NONE and ends[occupant] == NONE:
                states[occupant] = LEFT_UNSEEN
            on_cpu[cpu] = NONE
            if thread == NONE:
                continue
            if was == RUNNING and cpu != NONE and occupant != row:
                states[row] = LEFT_UNSEEN
            elif was != RUNNING and was < UNKNOWN:
                states[row] = UNKNOWN
            state = left_states[opener]
        elif thread == NONE:
            continue
        elif not is_mark:  # the second half: a thread comes
            if was == RUNNING:
                states[row] = LEFT_UNSEEN
            elif was in (SLEEPING, BLOCKED) and early[thread] != NONE:
                # It was woken on its way to sleep, and so has waited for a CPU alone.
                states[row] = RUNNABLE
            early[thread] = NONE
        elif whats[~opener] == WOKEN:
            if was == RUNNING:
                early[thread] = ~opener
            if was in (RUNNING, RUNNABLE):
                continue
            if row != NONE and was != LEFT_UNSEEN:
                wakeups[row] = ~opener
            state, wakeup = RUNNABLE, ~opener
        elif whats[~opener] == BORN:
            if row != NONE:
                continue
            state = UNKNOWN
        elif whats[~opener] == FIRST_SEEN:
            if (was > RUNNABLE and was != UNKNOWN) or occupant != NONE:
                continue
            if was == RUNNABLE:
                states[row] = UNKNOWN
        elif whats[~opener] == OUT_OF_SIGHT:
            if was != RUNNABLE:
                continue
            state = UNKNOWN
        elif whats[~opener] == RESUMED:
            if was == RUNNING:
                continue
            if occupant != NONE and ends[occupant] == NONE:
                states[occupant] = LEFT_UNSEEN
            if was < UNKNOWN:
                states[row] = UNKNOWN
        elif was != RUNNING:
            if whats[~opener] == RENAMED or row == NONE:
                continue
            # It is seen alive, though the trace last showed it off the CPU.
            states[row], state = max(was, UNKNOWN), UNKNOWN
        elif whats[~opener] == LAST_SEEN:
            if cpu != NONE and occupant != row:
                states[row] = UNKNOWN
            state = UNKNOWN
        else:
            # Renamed: the same run goes on under the new name.
            opener = openers[row]
            cpu = cpus[opener] if opener >= 0 else mark_cpus[~opener]

        if row != NONE:
            ends[row] = now
        if state == EXITED:
            current[thread] = NONE
            continue
        starts[count], ends[count], whos[count], states[count] = now, NONE, who, state
        openers[count], wakeups[count] = opener, wakeup
        current[thread] = count
        if state == RUNNING:
            on_cpu[cpu] = count
        count += 1
    return count


@compiled
def compact(rows: Rows, switch_count: int) -> int:
    """Drop the empty intervals and return how many are left. Ends become durations, and marks follow the switches."""
    starts, ends, whos, states, openers, wakeups = rows
    count = 0
    for row in range(len(starts)):
        duration, opener, wakeup = ends[row] - starts[row], openers[row], wakeups[row]
        if duration > 0:
            starts[count], ends[count], whos[count], states[count] = starts[row], duration, whos[row], states[row]
            openers[count] = opener if opener >= 0 else switch_count + ~opener
            wakeups[count] = NONE if wakeup == NONE else switch_count + wakeup
            count += 1
    return count
