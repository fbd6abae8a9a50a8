"""The events of a recording, as arguments of `perf record`. docs/recording.md says what each is for."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.task_states import SCHED_SWITCH, state_bits
from sysprof.backends.recorder.request import Request

_REGISTERS = {
    "x86_64": ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", *(f"r{number}" for number in range(8, 16))],
    "aarch64": [*(f"x{number}" for number in range(30)), "lr", "sp", "pc"],
}
"""All the general ones, since the list replaces the one that perf would take for unwinding."""
_WAIT_COPY_BYTES = 16 << 10
SUBMISSIONS = ("block:block_io_start", "block:block_getrq", "block:block_rq_insert")
_PLAIN = (
    "sched:sched_wakeup_new", "sched:sched_process_exec", "syscalls:sys_enter_exit_group", "block:block_rq_issue",
    "block:block_rq_complete", "block:block_rq_requeue",
)  # fmt: skip
_IN_INTERRUPT, _IN_SOFTIRQ = "common_flags & 0x18", "common_flags & 0x10"
_QUEUEING = f'comm ~ "kworker/*" && !({_IN_INTERRUPT})'
_SYNCS = ("fsync", "fdatasync", "sync_file_range", "syncfs", "sync", "msync")


@dataclass(frozen=True)
class Scope:
    """How much to ask the kernel for."""

    system_wide: bool
    kernel: bool
    tracefs: Path | None = None
    """Set if tracepoints are to be recorded."""


@dataclass(frozen=True)
class _Sampling:
    """How often to copy a thread's stack, and how much of it."""

    frequency_hz: int
    copy_bytes: int
    faults_per_sample: int
    """A prime, so that it does not keep step with a loop."""
    hard_fault_copy_bytes: int
    """They can come ten thousand times a second."""


# Half of 32 KiB cuts off a fifth of Python's stacks while it imports.
_USUAL = _Sampling(frequency_hz=199, copy_bytes=32 << 10, faults_per_sample=509, hard_fault_copy_bytes=8 << 10)
_UNCOMPRESSED = _Sampling(frequency_hz=99, copy_bytes=16 << 10, faults_per_sample=4093, hard_fault_copy_bytes=512)


def _frequency_hz(request: Request, sampling: _Sampling) -> int:
    """One thread of perf compresses the stack copies of every CPU, so large machines are sampled more slowly."""
    cpus = os.cpu_count() or 1
    halvings = 0 if cpus <= 16 else 1 if cpus <= 64 else 2
    usual = sampling.frequency_hz >> halvings if request.stacks == "dwarf" else 499
    return request.frequency_hz or min(usual, procfs.setting("perf_event_max_sample_rate") or usual)


def event_arguments(
    request: Request,
    scope: Scope,
    probes: Sequence[str],
    watcher_tid: int | None,
    *,
    compressed: bool = True,
    twins: bool = False,
) -> list[str]:
    """`compressed` is whether perf can compress. `twins` adds the spare events of `stack_shedding.py`."""
    sampling = _USUAL if compressed or request.stacks != "dwarf" else _UNCOMPRESSED

    def software(name: str, rate: str, copy_bytes: int = sampling.copy_bytes) -> list[str]:
        label, modifier = (name, "") if scope.kernel else (f"'{name}:u'", "u")
        return ["-e", f"{name}/name={label},{rate},{_stack_terms(request.stacks, copy_bytes)}/{modifier}"]

    # The timer needs no PMU, which virtual machines often lack, and its samples are exact amounts of time.
    arguments = software("cpu-clock", f"freq={_frequency_hz(request, sampling)}")
    if not request.cpu_only:
        arguments += software("minor-faults", f"period={sampling.faults_per_sample}")
        # With a stack copy comes the faulting address, which names the file.
        arguments += software("major-faults", "period=1", sampling.hard_fault_copy_bytes)
        if scope.tracefs:
            arguments += _tracepoints(request, scope.tracefs, watcher_tid, twins)
    if not scope.tracefs and (not request.cpu_only or not scope.kernel):
        arguments.append("--switch-events")
    for probe in probes:
        arguments += [*tracepoint(probe, request.cheap_stacks), "--exclude-perf"]
    if _needs_registers(request, scope) and (registers := _REGISTERS.get(platform.machine())):
        arguments.append(f"--user-regs={','.join(registers)}")
    return [*arguments, "--sample-cpu", *(() if scope.kernel else ["--user-callchains"])]


def _needs_registers(request: Request, scope: Scope) -> bool:
    # They tell the descriptor of the system call that a thread waits in.
    if scope.kernel and request.stacks_of_waits != "none" and not request.cpu_only:
        return True
    # Left to itself perf would also ask for SVE's register VG, which the kernel gives only to hardware events.
    has_sve = re.search(rb"^Features\s*:.* sve\b", procfs.read("/proc/cpuinfo"), re.MULTILINE)
    return bool(has_sve) and "dwarf" in (request.stacks, request.stacks_of_waits)


def _tracepoints(request: Request, tracefs: Path, watcher_tid: int | None, twins: bool) -> Iterator[str]:
    def with_stacks(name: str, stacks: str, condition: str | None = None) -> list[str]:
        return [*tracepoint(name, stacks, condition), *(tracepoint(name, "none", condition) if twins else ())]

    exists = partial(format_of, tracefs)
    # The idle thread's stack tells nothing, and on a quiet machine it leaves a CPU at every other switch. Nor does that
    # of a kernel worker that has run out of work, which its state says too.
    idle_state = state_bits(format_of(tracefs, SCHED_SWITCH).decode(errors="replace")).get("I")
    is_idle = "prev_pid == 0" + (f' || (prev_state == {idle_state} && prev_comm ~ "kworker/*")' if idle_state else "")
    yield from with_stacks(SCHED_SWITCH, request.stacks_of_waits, f"!({is_idle})")
    yield from tracepoint(SCHED_SWITCH, "none", is_idle)
    # A wake-up's stack shows its cause. That of queueing work for the kernel is known.
    wake_stacks = "none" if request.stacks_of_waits == "none" else "fp"
    yield from with_stacks("sched:sched_waking", wake_stacks, f"!({_IN_SOFTIRQ}) && !({_QUEUEING})")
    yield from tracepoint("sched:sched_waking", "none", _QUEUEING)
    # These are never shed: only the stack tells the sender of a local packet from a bystander.
    yield from tracepoint("sched:sched_waking", wake_stacks, _IN_SOFTIRQ)
    if submission := next(filter(exists, SUBMISSIONS), None):
        yield from with_stacks(submission, request.stacks_of_waits)
    syncs = (f"syscalls:sys_{side}_{call}" for call in _SYNCS for side in ("enter", "exit"))
    for name in filter(exists, (*_PLAIN, *syncs)):
        yield from tracepoint(name, "none")
    # Opens are worth their cost only where the kernel records the path.
    if b"__filename_val" in format_of(tracefs, "syscalls:sys_enter_openat"):
        not_ours = f"common_pid != {watcher_tid}" if watcher_tid else None
        yield from tracepoint("syscalls:sys_enter_openat", "none", not_ours)
        yield from tracepoint("syscalls:sys_exit_openat", "none", not_ours)


def format_of(tracefs: Path, name: str) -> bytes:
    """Empty if the kernel lacks this tracepoint."""
    return procfs.read_whole(f"{tracefs}/events/{name.replace(':', '/')}/format")


def tracepoint(name: str, stacks: str, condition: str | None = None) -> list[str]:
    event = name if stacks == "none" else f"{name}/{_stack_terms(stacks, _WAIT_COPY_BYTES)}/"
    return ["-e", event, *(["--filter", condition] if condition else [])]


def _stack_terms(stacks: str, copy_bytes: int) -> str:
    terms = {"none": "call-graph=no", "fp": "call-graph=fp"}
    return terms.get(stacks, f"call-graph=dwarf,stack-size={copy_bytes}")
