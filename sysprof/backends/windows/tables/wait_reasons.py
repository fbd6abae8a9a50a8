"""What a thread becomes when it leaves a CPU, and why, from the state and the wait reason in its switch."""

import polars as pl

from sysprof.backends.thread_states.table import REASON
from sysprof.trace.schema import STATE
from sysprof.trace.view import looked_up

# KTHREAD_STATE and KWAIT_REASON, as phnt's ntkeapi.h has them. A name's place is its number.
_READY, _RUNNING, _STANDBY, _TERMINATED, _WAITING, _TRANSITION, _DEFERRED_READY, _GATE_WAIT, _IN_SWAP = range(1, 10)
_REASON_OF = {
    "Executive": "object",
    "FreePage": "paging",
    "PageIn": "paging",
    "PoolAllocation": "paging",
    "DelayExecution": "timer",
    "Suspended": "stopped",
    "UserRequest": "object",
    "WrExecutive": "object",
    "WrFreePage": "paging",
    "WrPageIn": "paging",
    "WrPoolAllocation": "paging",
    "WrDelayExecution": "timer",
    "WrSuspended": "stopped",
    "WrUserRequest": "idle",  # a window's thread, for its next message
    "WrEventPair": "ipc",
    "WrQueue": "idle",  # a pool's thread, or one at a completion port
    "WrLpcReceive": "idle",  # a server, for its next request
    "WrLpcReply": "ipc",
    "WrVirtualMemory": "paging",
    "WrPageOut": "paging",
    "WrRendezvous": "other",
    "WrKeyedEvent": "futex",
    "WrTerminated": "other",
    "WrProcessInSwap": "paging",
    "WrCpuRateControl": "other",
    "WrCalloutStack": "other",
    "WrKernel": "other",
    "WrResource": "lock",
    "WrPushLock": "lock",
    "WrMutex": "lock",
    # These four, and WrDeferredPreempt, come with a ready state.
    "WrQuantumEnd": "other",
    "WrDispatchInt": "other",
    "WrPreempted": "other",
    "WrYieldExecution": "other",
    "WrFastMutex": "lock",
    "WrGuardedMutex": "lock",
    "WrRundown": "lock",
    "WrAlertByThreadId": "futex",
    "WrDeferredPreempt": "other",
    "WrPhysicalFault": "paging",
    "WrIoRing": "poll",
    "WrMdlCache": "other",
    "WrRcu": "lock",
}
_NUMBER_OF = {name: number for number, name in enumerate(_REASON_OF)}
_BLOCKING = ("paging", "lock")

_STATE, _WAIT = pl.col("OldThreadState"), pl.col("OldThreadWaitReason")


def reason(of_system: pl.Expr) -> pl.Expr:
    """Null unless the thread waits. `of_system` says whether it is one of the process System."""
    reasons = pl.Series([*_REASON_OF.values(), *["other"] * (256 - len(_REASON_OF))], dtype=REASON)
    # The memory manager's own threads rest in these until there are pages to zero or to write. Others lack memory.
    is_resting = of_system & _waits_for("WrFreePage", "WrVirtualMemory", "WrPageOut")
    return (
        pl.when(is_resting).then(pl.lit("idle", REASON))
        .when(_STATE == _WAITING).then(looked_up(reasons, _WAIT))
        .when(_STATE == _GATE_WAIT).then(pl.lit("lock", REASON))
        .when(_STATE.is_in([_TRANSITION, _IN_SWAP])).then(pl.lit("paging", REASON))
    )  # fmt: skip


def state() -> pl.Expr:
    """For rows that have their `reason`. Null for a thread that has exited."""
    return (
        pl.when(_STATE.is_in([_READY, _RUNNING, _STANDBY, _DEFERRED_READY])).then(pl.lit("runnable", STATE))
        .when(pl.col("reason").is_in(_BLOCKING)).then(pl.lit("blocked", STATE))
        .when(_STATE == _WAITING).then(pl.lit("sleeping", STATE))
        .when(_STATE != _TERMINATED).then(pl.lit("unknown", STATE))
    )  # fmt: skip


def is_drivers_wait() -> pl.Expr:
    """The kernel or a driver waits on the thread's behalf, as for synchronous I/O."""
    return _waits_for("Executive", "WrExecutive")


def _waits_for(*names: str) -> pl.Expr:
    return (_STATE == _WAITING) & _WAIT.is_in([_NUMBER_OF[name] for name in names])
