"""Every code of the `problems` table: how grave it is, what it distorts, and what to do."""

from dataclasses import dataclass
from enum import Enum


class Severity(Enum):
    LOSS = "loss"
    """Events are missing, so totals are too low."""
    DOUBT = "doubt"
    """Some figures or names may be wrong."""
    GAP = "gap"
    """What is shown is right, but some detail is absent."""


@dataclass(frozen=True)
class ProblemCode:
    severity: Severity
    distorts: str
    advice: str

    @property
    def message(self) -> str:
        return f"{self.distorts} {self.advice}"


NOT_RECORDED = "not_recorded_"
"""Begins a family of codes, one for each thing that `sysprof doctor` checks."""

PROBLEM_CODES: dict[str, ProblemCode] = {
    "lost_events": ProblemCode(
        Severity.LOSS,
        "Events were dropped from a full buffer, so counts and times are too low and names may be missing.",
        "Record with a lower rate, fewer events or larger buffers.",
    ),
    "lost_buffers": ProblemCode(
        Severity.LOSS,
        "Windows could not write these whole buffers, so counts and times are too low.",
        "Record fewer events, or with larger or more buffers.",
    ),
    "cut_short": ProblemCode(
        Severity.LOSS,
        "A file ends early, so later events are missing, and so are the names that are written last.",
        "Copy the file again.",
    ),
    "unfinished": ProblemCode(
        Severity.LOSS,
        "The recorder did not finish the file, so its latest events and its names may be missing.",
        "Let the recorder stop by itself, or stop it with Ctrl-C.",
    ),
    "unread_bytes": ProblemCode(
        Severity.LOSS,
        "This many bytes are not whole records: a cut, damage or stray text. Events from there on are missing.",
        "Copy the file again, and keep perf's stderr out of a piped recording.",
    ),
    "damaged_compression": ProblemCode(
        Severity.LOSS,
        "This many compressed bytes could not be unpacked, so events from there on are missing.",
        "Copy the file again.",
    ),
    "damaged_buffers": ProblemCode(
        Severity.LOSS,
        "Damaged buffers were skipped in whole or in part, so counts and times are too low.",
        "Copy the file again.",
    ),
    "damaged_archive": ProblemCode(
        Severity.LOSS,
        "Packed files are cut or damaged. What could be unpacked was read, and may be wrong.",
        "Copy the archive again.",
    ),
    "damaged_metadata": ProblemCode(
        Severity.LOSS,
        "Parts of the header are cut or damaged, so event names, formats or build ids may be missing.",
        "Copy the file again.",
    ),
    "unreadable_files": ProblemCode(
        Severity.LOSS,
        "These .etl files of the recording have a cut or damaged header and were skipped.",
        "Copy them again.",
    ),
    "missing_parts": ProblemCode(
        Severity.LOSS,
        "This is the header of a `perf record --threads` folder, whose samples are in data.0, data.1 and so on.",
        "Open the folder.",
    ),
    "malformed_records": ProblemCode(
        Severity.LOSS,
        "Records that are too short or have an impossible time were skipped, so totals may be too low.",
        "Copy the file again.",
    ),
    "unknown_event_id": ProblemCode(
        Severity.LOSS,
        "Samples of an event that the file does not describe were skipped, so totals are too low.",
        "Record again.",
    ),
    "throttled": ProblemCode(
        Severity.LOSS,
        "The kernel paused sampling this many times, so CPU times from samples are too low.",
        "Record with a lower rate.",
    ),
    "recording_cut_short": ProblemCode(
        Severity.LOSS,
        "The recording ended before its subject did, so later work is missing from every total.",
        "Record for less time, record less, or allow a larger size.",
    ),
    "unread_lines": ProblemCode(
        Severity.LOSS,
        "Lines of a text profile could not be read and were skipped, so totals may be too low.",
        "Make the file again with the tool that wrote it, and keep its error messages out.",
    ),
    "circular_log": ProblemCode(
        Severity.DOUBT,
        "A circular log has overwritten its oldest events, so the start of the trace is empty or has only some CPUs.",
        "Narrow the range with --from, or record to a larger file.",
    ),
    "overlapping_files": ProblemCode(
        Severity.DOUBT,
        "This many files have CPU samples.",
        "If one is the merge of the others, everything counts twice; open it alone.",
    ),
    "unrelated_files": ProblemCode(
        Severity.DOUBT,
        "These files come from another boot or machine than the first, so processes with one id are confused.",
        "Open each recording on its own.",
    ),
    "no_timestamps": ProblemCode(
        Severity.DOUBT,
        "Samples were recorded without a time. Their times give only their order, so durations and timelines mean "
        "nothing.",
        "Record with `perf record -T`.",
    ),
    "impossible_times": ProblemCode(
        Severity.DOUBT,
        "Records with an impossible time were placed at the latest time before them.",
        "Copy the file again.",
    ),
    "high_event_rate": ProblemCode(
        Severity.DOUBT,
        "So many events came that recording them slowed the workload. Its times are too long; counts hold.",
        "For true times use --cpu-only, without --calls.",
    ),
    "no_switch_ins": ProblemCode(
        Severity.DOUBT,
        "The trace shows when its threads left a CPU, but seldom when they got one, so most of their time is "
        "`unknown`.",
        "Record with `sysprof record`, or give perf `-a` or `--switch-events`.",
    ),
    "repeated_disk_issues": ProblemCode(
        Severity.DOUBT,
        "Disk requests were issued again before they completed. They were taken for requeues, and count once.",
        "Record block:block_rq_requeue to be sure.",
    ),
    "partial_resident_sizes": ProblemCode(
        Severity.DOUBT,
        "Readings of processes that began before the trace lack a kind of memory that never changed, so they are too "
        "low.",
        "`sysprof record` reads whole sizes.",
    ),
    "lost_counters": ProblemCode(
        Severity.DOUBT,
        "Threads ended faster than their counters could be read, so some processes show too few bytes read or "
        "dirtied, and too little delay.",
        "Record on a less busy machine.",
    ),
    "unverified_symbols": ProblemCode(
        Severity.DOUBT,
        "Names come from a file that could not be proved to be the recorded one, and may be wrong.",
        "Give the recorded binaries with --symbols.",
    ),
    "reused_jit_addresses": ProblemCode(
        Severity.DOUBT,
        "A JIT put several functions at one address, and its map has no times, so a name may be wrong.",
        "Have the runtime write a jitdump.",
    ),
    "log_time_zone": ProblemCode(
        Severity.DOUBT,
        "A log's times have no time zone, so its lines may lie at the wrong time or be missing.",
        "Give the zone with --time-zone.",
    ),
    "missing_exits": ProblemCode(
        Severity.DOUBT,
        "These processes ended during the trace, but it does not say when. Their `end_ns` is the latest possible, so "
        "their lives look too long.",
        "Record with the keyword ProcessThread from start to end.",
    ),
    "unseen_edges": ProblemCode(
        Severity.DOUBT,
        "An attached perf recording runs only from its first event to its last, so its tasks look busier than they "
        "were.",
        "Record with `sysprof record -p`, or give perf `-k mono` and `-- sleep SECONDS`.",
    ),
    "lost_socket_counters": ProblemCode(
        Severity.DOUBT,
        "Sockets closed faster than their last counters could be read, so `network_io` is too low.",
        "Record with fewer connections opening and closing.",
    ),
    "missing_switches": ProblemCode(
        Severity.DOUBT,
        "Threads left a CPU without a switch to show it, so that time is `unknown` and their CPU time is too low. "
        "Some kernels omit a few switches, and lost events or a trace of only some processes omit more.",
        "If the count is large, record the whole system, with fewer events.",
    ),
    "unknown_records": ProblemCode(
        Severity.GAP,
        "Records of an unknown type were skipped.",
        "A newer sysprof may read them.",
    ),
    "hardware_trace": ProblemCode(
        Severity.GAP,
        "Blocks of hardware trace (Intel PT, CoreSight, SPE) were skipped.",
        "`perf inject --itrace` makes them samples.",
    ),
    "missing_formats": ProblemCode(
        Severity.GAP,
        "The file lacks the formats of these tracepoint events, so they have raw bytes only and feed no timeline.",
        "Record again, and let perf finish.",
    ),
    "too_many_event_types": ProblemCode(
        Severity.GAP,
        "The trace has more than 8,192 types of event. The records of the others are `Unnamed` and feed no table.",
        "Record fewer providers.",
    ),
    "no_sampling_interval": ProblemCode(
        Severity.GAP,
        "The trace does not state its sampling interval, so samples give shares but no CPU time.",
        "Record again, and let the recorder stop the session.",
    ),
    "no_samples": ProblemCode(
        Severity.GAP,
        "WPR recorded no CPU samples, so there is no CPU profile.",
        "Stop the antivirus software or other profiler that holds the counters.",
    ),
    "truncated_stacks": ProblemCode(
        Severity.GAP,
        "Stacks end early and are marked `truncated`, so their outer callers get too little total time.",
        "Supply missing binaries with --symbols, or record deeper stacks.",
    ),
    "short_stack_copies": ProblemCode(
        Severity.GAP,
        "Stacks are deeper than the bytes that were copied of them, and lack their outer frames.",
        "Record larger copies.",
    ),
    "unwinding_stopped": ProblemCode(
        Severity.GAP,
        "Unwinding stopped in a module that has no rules for it, so outer frames are missing.",
        "Give the recorded binary with --symbols.",
    ),
    "not_unwound": ProblemCode(
        Severity.GAP,
        "Stack copies can be unwound only for x86-64 and aarch64, so these samples have no user frames.",
        "Record with frame pointers.",
    ),
    "missing_stacks": ProblemCode(
        Severity.GAP,
        "Windows cached these halves of stacks and the trace lacks their frames, so stacks are missing or incomplete.",
        "The trace was cut or filtered, or lost events; open the original, or record again.",
    ),
    "wrong_stacks": ProblemCode(
        Severity.GAP,
        "Cached stacks that do not fit their samples were left out.",
        "Open the unfiltered trace, or record again.",
    ),
    "ambiguous_stacks": ProblemCode(
        Severity.GAP,
        "Events of one thread share a time and have different stacks, so they get none.",
        "Record with the performance counter as the clock.",
    ),
    "missing_symbols": ProblemCode(
        Severity.GAP,
        "Addresses in a module have no function name.",
        "Give the binary or its debug file with --symbols.",
    ),
    "debug_information": ProblemCode(
        Severity.GAP,
        "A module's debug information is damaged, so some files, lines and inlined functions are missing.",
        "Give a whole copy with --symbols.",
    ),
    "jitdump": ProblemCode(
        Severity.GAP,
        "A JIT's dump of its code is damaged or does not fit the trace, so that code may lack names.",
        "Record again, and let the program end normally.",
    ),
    "symbol_server": ProblemCode(
        Severity.GAP,
        "A symbol server failed, so names that it holds are missing.",
        "Check its address, and try again.",
    ),
    "symbols_not_kept": ProblemCode(
        Severity.GAP,
        "There was no room to keep some binaries or JIT maps, so their functions may lack names.",
        "Give them with --symbols.",
    ),
    "unfinished_disk_requests": ProblemCode(
        Severity.GAP,
        "Disk requests have no completion, so their latency is null and disk time is too low.",
        "Record the whole machine, and for a little longer.",
    ),
    "unfinished_file_operations": ProblemCode(
        Severity.GAP,
        "Operations on files have no end in the trace, so their duration is null.",
        "Record their ends too, and for a little longer.",
    ),
    "unfinished_calls": ProblemCode(
        Severity.GAP,
        "Calls have no return in the trace. They are counted, but their duration is null.",
        "Record until they return.",
    ),
    "command_lines_missed": ProblemCode(
        Severity.GAP,
        "These processes ended before their arguments were read, so `command_line` has at most the program and `…`.",
        "Tell them apart by their parents and start times.",
    ),
    "lost_process_events": ProblemCode(
        Severity.GAP,
        "Processes came and went faster than they could be followed, so some lack an exit code, or show their "
        "parent's command line.",
        "Record on a less busy machine.",
    ),
    "watching_failed": ProblemCode(
        Severity.GAP,
        "The recorder stopped following processes, so command lines, sizes and counters may be missing.",
        "Record again.",
    ),
    "recorder_notes": ProblemCode(
        Severity.GAP,
        "The recorder's notes cannot be read whole, so command lines, sizes and counters may be missing.",
        "Copy the trace again, or upgrade sysprof.",
    ),
    NOT_RECORDED: ProblemCode(
        Severity.GAP,
        "The machine did not allow a part of the recording. The rest of the code names the part.",
        "Run `sysprof doctor` to learn what would allow it.",
    ),
    "probes_left": ProblemCode(
        Severity.GAP,
        "The recorder could not remove its probes. They slow the probed functions.",
        "Run `sysprof doctor` for the command that removes them.",
    ),
    "not_restored": ProblemCode(
        Severity.GAP,
        "The recorder could not put a setting of Windows back.",
        "Run the command that the message gives.",
    ),
    "no_wakeups": ProblemCode(
        Severity.GAP,
        "The trace has context switches but no wake-ups, so waits have no waker and include the queue for a CPU after"
        " them.",
        "Record with the keyword ReadyThread.",
    ),
    "unpaired_interrupts": ProblemCode(
        Severity.GAP,
        "Interrupt handlers lack their entry or exit in the trace, so they have no duration and their time is too low.",
        "Record both the entry and the exit tracepoints, with larger buffers.",
    ),
    "unpaired_regions": ProblemCode(
        Severity.GAP,
        "Starts or stops of activities have no counterpart in the trace, so they have no duration or no row.",
        "Record from before they start until after they stop.",
    ),
    "log_misses_trace": ProblemCode(
        Severity.GAP,
        "No line of a log falls within the trace.",
        "Give the log of the same run, or its zone with --time-zone.",
    ),
    "log_lines_skipped": ProblemCode(
        Severity.GAP,
        "Lines of a log have no time that can be read, and were left out.",
        "Give each line a time in ISO 8601.",
    ),
    "unmapped_samples": ProblemCode(
        Severity.GAP,
        "Samples lie in no mapping that the trace records, so they have no module and no function.",
        "Record again without losing or overwriting the records of what was mapped.",
    ),
    "rounded_call_counts": ProblemCode(
        Severity.GAP,
        "These processes ended before their exact counts of reads and writes were taken, so those are a little low, "
        "or null where they were under 1,024.",
        "Count a brief program's calls by recording it as the command.",
    ),
    "stacks_shed": ProblemCode(
        Severity.GAP,
        "Events came so fast that they were recorded without stacks, to slow the workload less. Their times and "
        "counts hold.",
        "--wait-stacks fp takes every stack.",
    ),
    "python_frames_left_off": ProblemCode(
        Severity.GAP,
        "These samples and waits of Python processes could not be tied to a Python stack, so they show only native "
        "frames.",
        "Start-up and waits of a few milliseconds are missed; for exact frames on the CPU, run Python 3.12 or later "
        "with `-X perf`.",
    ),
    "python_permission": ProblemCode(
        Severity.GAP,
        "The memory of these Python processes may not be read, so their stacks show only the interpreter.",
        "Record as root or with CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0.",
    ),
    "python_unreadable": ProblemCode(
        Severity.GAP,
        "py-spy is missing or failed, or its files are damaged, so some stacks show only the interpreter.",
        "Install a py-spy that knows this version of Python.",
    ),
    "profile_only": ProblemCode(
        Severity.GAP,
        "The input is a profile from another tool (perf script text, folded stacks or pprof), which lacks waits and "
        "I/O, and perhaps times, threads or CPU time.",
        "Record with `sysprof record` to have them.",
    ),
    "disk_files_missed": ProblemCode(
        Severity.GAP,
        "Files came and went faster than they could be followed, so some disk requests have no path.",
        "Record on a less busy machine.",
    ),
    "unflushed_tail": ProblemCode(
        Severity.GAP,
        "perf left its last records, at most about 128 KiB, in its compressor, so a few events at the very end are "
        "missing.",
        "Record without -z if the last moment matters.",
    ),
    "rolling_seams": ProblemCode(
        Severity.GAP,
        "The watching of processes began afresh this many times, each with a gap of some milliseconds. No event is "
        "lost there, but a command line, a Python stack, or a few counted calls and bytes may be.",
        "Record without --last for unbroken counters.",
    ),
}

LOSSES = tuple(code for code, described in PROBLEM_CODES.items() if described.severity is Severity.LOSS)
