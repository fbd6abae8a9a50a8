"""Rows of `thread_states` for `tiny_trace`, from a thread's life told step by step."""

from tests.support.tiny_trace import MS


def life(tid, *steps, start_ms=0, **who):
    """A step is `(ms, state)`, or `(ms, state, more columns)`. Rows of a run are on CPU 0 unless they say otherwise."""
    rows, start_ns = [], round(start_ms * MS)
    for ms, state, *more in steps:
        columns = {"pid": tid, "tid": tid, "cpu": 0 if state == "running" else None} | who | dict(*more)
        rows.append({"start_ns": start_ns, "duration_ns": round(ms * MS), "state": state} | columns)
        start_ns += round(ms * MS)
    return rows


def run(ms, **more):
    return ms, "running", more


def queue(ms, reason="preempted", **more):
    return ms, "runnable", {"reason": reason, **more}


def wait(ms, reason, waker=None, **more):
    return ms, "sleeping", {"reason": reason, "waker_tid": waker, **more}


def command(pid, end_ms, **more):
    return {"pid": pid, "role": "command", "start_ns": 0, "end_ns": round(end_ms * MS), **more}
