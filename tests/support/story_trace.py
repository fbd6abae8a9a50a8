"""A small trace with something for every tab, whose figures can be worked out by hand."""

from tests.support.tiny_trace import MS, tiny_trace

MIB = 1 << 20


def story_trace(hot_samples=600):
    """One second: make starts compile, which burns CPU; copy writes in a burst; waiter waits for holder."""

    def state(tid, start_ms, end_ms, state, **more):
        pid = 13 if tid == 14 else tid
        return {
            "pid": pid,
            "tid": tid,
            "start_ns": start_ms * MS,
            "duration_ns": (end_ms - start_ms) * MS,
            "state": state,
        } | more

    def request(start_ms, took_ms, **more):
        defaults = {
            "pid": 12,
            "device": "sda",
            "op": "write",
            "size_bytes": MIB,
            "path": "/data/copy",
            "stack": "main;save",
        }
        return defaults | {"start_ns": start_ms * MS, "duration_ns": took_ms * MS} | more

    return tiny_trace(
        duration_ns=1000 * MS,
        processes=[
            {"pid": 10, "process": "make", "command_line": "make -j2 all"},
            {"pid": 11, "process": "compile", "parent_pid": 10, "start_ns": 0, "end_ns": 1000 * MS, "exit_code": 0},
            {"pid": 12, "process": "copy", "parent_pid": 10, "start_ns": 400 * MS, "end_ns": 700 * MS, "exit_code": 3},
            {"pid": 13, "process": "server", "parent_pid": 10},
        ],
        threads=[{"pid": 13, "tid": 13, "thread": "waiter"}, {"pid": 13, "tid": 14, "thread": "holder"}],
        samples=[
            {"pid": 11, "stack": "main;parse;hot>spin@story.c:3", "count": hot_samples},
            {"pid": 11, "stack": "main;emit;warm", "count": 300},
            {"pid": 11, "stack": "main;emit;kernel!vfs_write", "count": 100},
            {"pid": 13, "tid": 14, "cpu": 1, "time_ns": 200 * MS, "stack": "start;under_lock", "count": 200},
            {"pid": 11, "name": "cache-misses", "time_ns": 0, "stack": "main;scatter", "count": 5},
        ],
        events=[{"name": "app:mark", "time_ns": 950 * MS, "pid": 10, "cpu": 1, "stack": "main;note"}],
        thread_states=[
            state(11, 0, 1000, "running", cpu=0),
            state(13, 0, 400, "sleeping", reason="futex", waker_tid=14, stack="main;take_lock"),
            state(13, 400, 407, "runnable", reason="woken"),
            state(13, 407, 1000, "sleeping", reason="timer", stack="main;nap"),
            state(14, 200, 400, "running", cpu=1),
            state(12, 400, 700, "blocked", reason="disk", stack="main;save"),
        ],
        disk_io=[
            *(request(ms, 2) for ms in range(500, 600, 5)),
            request(550, 40, stack="main;sync_all"),
            request(100, 90, pid=10, op="read", path="/src/Makefile"),
        ],
        memory=[{"pid": 11, "time_ns": ms * MS, "resident_bytes": (10 + ms // 10) * MIB} for ms in range(0, 1000, 100)],
        page_faults=[
            {"pid": 11, "time_ns": MS, "hard": False, "weight": 75, "stack": "main;grow"},
            {
                "pid": 11,
                "time_ns": 2 * MS,
                "hard": True,
                "weight": 25,
                "path": "/lib/big.so",
                "duration_ns": MS,
                "stack": "main;load",
            },
        ],
        calls=[
            {"pid": 11, "start_ns": n * MS, "duration_ns": 5000, "function": "fee", "stack": "main;price;fee"}
            for n in range(42)
        ],
        problems=[{"code": "lost_events", "count": 7, "message": "Seven events were lost."}],
    )
