"""Python frames on built traces, from files like py-spy's. Times are in milliseconds, and a period is 10."""

import json
import random
from collections import Counter
from itertools import takewhile
from operator import eq

import polars as pl
import pytest
import zstandard

from sysprof import analysis
from sysprof.analysis.profile.stack_lists import with_stacks
from sysprof.backends.linux.python.tables import layered
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View
from tests.support.tiny_trace import MS, tiny_trace

LOOP = "_PyEval_EvalFrameDefault"
NATIVE = f"python3!main;python3!{LOOP}"
PTHREAD = 0x7F0000000000


class Notes:
    def __init__(self, **rows):
        self.rows = rows

    def of(self, kind, columns):
        schema = dict.fromkeys(("time_ns", "pid", "tid", "process_key"), pl.Int64) | columns
        return pl.DataFrame([{"pid": 1, "process_key": 1} | row for row in self.rows.get(kind, ())], schema)


def chrome_events(readings, end_ms, title, pthread):
    """A frame is `function` or `function:line`."""
    last = []
    for ms, stack in [*readings, (end_ms, None)]:
        frames = [] if stack is None else [title, *filter(None, stack.split(";"))]
        kept = len(list(takewhile(bool, map(eq, last, frames))))
        for phase, changed in (("E", reversed(last[kept:])), ("B", frames[kept:])):
            for frame in changed:
                name, _, line = (frame, "", "") if frame == title else frame.partition(":")
                arguments = {"filename": "/srv/lib/python3.9/site-packages/shop/app.py", "line": int(line or 1)}
                yield {"ph": phase, "name": name, "tid": pthread, "ts": int(ms * 1000), "args": arguments}
        last = frames


@pytest.fixture
def recorded(tmp_path):
    def build(life, readings, *, titles=("thread (1): MainThread",), pthreads=(), with_waits=1, **rows):
        """`life` has the state, length and native stack of each stretch of thread 1, which is sampled as it runs."""
        states, samples, ms = [], [], 0
        for state, length_ms, stack in life:
            waited_in = None if state == "running" else stack
            states.append({"start_ns": ms * MS, "duration_ns": length_ms * MS, "state": state, "stack": waited_in})
            if state == "running":
                samples.append({"time_ns": ms * MS + MS // 2, "count": length_ms, "stack": stack})
            ms += length_ms
        tables = {"samples": samples, "thread_states": states if with_waits else []}
        store = view_of(tiny_trace(**{name: own + rows.get(name, []) for name, own in tables.items()})).store
        store.raw_folder = tmp_path
        events = [
            event
            for number, (title, own) in enumerate(zip(titles, readings if len(titles) > 1 else [readings], strict=True))
            for event in chrome_events(own, ms, title, PTHREAD + (number << 24))
        ]
        (tmp_path / "stacks.zst").write_bytes(zstandard.compress(json.dumps(events).encode()))
        run = {"time_ns": 0, "name": "stacks.zst", "doubt_ns": 0, "rate_hz": 100, "with_waits": with_waits}
        return Trace(View(layered(store, Notes(python_stacks=[run], pthread=pthreads))))

    return build


def charged(trace, of="cpu"):
    """Milliseconds by the function that they are charged to."""
    rows = analysis.top_functions(trace.filter_stacks(own_code=True), of=of)
    return +Counter(dict(rows.select("function", pl.col("self_ns") // MS).iter_rows()))


def problems(trace):
    return dict(trace.problems.select("code", "count").collect().iter_rows())


def test_python_frames_go_above_the_innermost_loop_with_their_file_and_line(recorded):
    life = [("running", 20, f"...;{NATIVE};python3!call;python3!{LOOP};libz!deflate"), ("sleeping", 20, "libc!recv")]
    trace = recorded(life, [(1, "serve:3;pack:7"), (30, "serve:4;fetch:9")])
    assert with_stacks(trace)["stack"].unique().to_list() == [
        ["deflate", LOOP, "pack", "serve", "call", LOOP, "main", "[truncated]"]
    ]
    assert trace.samples.collect()["function"].unique().to_list() == ["deflate"]
    wait = trace.thread_states.filter(state="sleeping").select("stack_id").join(trace.stacks, on="stack_id").collect()
    assert wait.sort("depth").select("function", "module", "line").rows() == [
        ("recv", "libc", None), ("fetch", "shop/app.py", 9), ("serve", "shop/app.py", 4),
    ]  # fmt: skip
    lines = analysis.top_lines(trace.filter_stacks(own_code=True)).select("file", "line", "self_samples").rows()
    assert lines == [("/srv/lib/python3.9/site-packages/shop/app.py", 7, 20)]
    assert not problems(trace)


def test_a_line_that_sleeps_gets_no_cpu_time_and_one_that_computes_no_wait(recorded):
    life = [("running", 4, NATIVE), ("sleeping", 16, "libc!nanosleep")] * 3
    # The second burst and the third wait were not read.
    trace = recorded(life, [(2, "work"), (10, "nap"), (42, "work")])
    assert charged(trace) == {"work": 12}
    assert charged(trace, "off_cpu") == {"nap": 16, "nanosleep": 32}
    assert problems(trace) == {"python_frames_left_off": 2}


def test_a_wait_that_left_no_mark_is_tied_if_it_is_long_or_one_of_many_alike(recorded):
    many = [("running", 1, NATIVE), ("sleeping", 9, "libc!recv")] * 30
    trace = recorded([*many, ("sleeping", 5, "libc!poll"), ("sleeping", 80, "libc!accept")], [(5, "ask")])
    assert charged(trace, "off_cpu") == {"ask": 270 + 80, "poll": 5}
    assert charged(trace) == {LOOP: 30}


def test_functions_far_shorter_than_a_period_get_their_shares_and_no_wait_is_guessed(recorded):
    turn = [("big", "running", 3), ("small", "running", 1), ("long", "sleeping", 3), ("brief", "sleeping", 1)]
    truth = [function for function, _, ms in turn for _ in range(ms)]
    life = [(state, ms, NATIVE if state == "running" else "libc!sleep") for _, state, ms in turn] * 2000
    dice, ms, readings = random.Random(1), 0, []
    while (ms := ms + dice.expovariate(0.1)) < 15_990:
        readings.append((ms + 0.1, truth[int(ms) % len(truth)]))
    trace = recorded(life, readings)
    cpu = charged(trace)
    assert set(cpu) <= {"big", "small", LOOP} and cpu[LOOP] < 0.05 * cpu.total()
    assert cpu["small"] / (cpu["big"] + cpu["small"]) == pytest.approx(0.25, abs=0.04)
    waits = with_stacks(trace, trace.thread_states.filter(state="sleeping")).filter(pl.col("stack").list.len() > 1)
    assert set(waits.select(pl.col("stack").list.last(), "duration_ns").rows()) == {("long", 3 * MS), ("brief", MS)}


def test_the_binary_that_ran_tells_where_a_function_ended(recorded):
    life = [("running", 40, f"{NATIVE};libz!deflate"), ("running", 40, NATIVE)]
    assert charged(recorded(life, [(1, "pack"), (60, "count")])) == {"pack": 40, "count": 40}


def test_threads_are_found_by_their_pthread_where_no_id_is_stated(recorded):
    other = [{"start_ns": 0, "duration_ns": 90 * MS, "state": "sleeping", "tid": 2}]
    trace = recorded(
        [("running", 90, NATIVE)],
        [[(1, "work")], [(1, "nap")], [(1, "stranger")]],
        titles=["thread (777): MainThread", "thread (0x7F0001000000): Thread-1", "thread (0x7F0002000000): Thread-2"],
        pthreads=[{"tid": 2, "value": PTHREAD + (1 << 24) + 0x2E0}],
        thread_states=other,
    )
    assert (charged(trace), charged(trace, "off_cpu")) == ({"work": 90}, {"nap": 90})


def test_frames_from_dash_x_perf_serve_and_without_switches_every_reading_does(recorded):
    life = [("running", 5, f"{NATIVE};jit!py::exact:app.py;python3!{LOOP}"), ("running", 5, NATIVE)]
    assert charged(recorded(life, [(7, "read")], with_waits=0)) == {"py::exact:app.py": 5, "read": 5}


@pytest.mark.parametrize("content", [b"", b"junk", zstandard.compress(b'[{"ph":"B"'), zstandard.compress(b"{}"), None])
def test_a_damaged_file_is_counted_and_the_native_stacks_stay(recorded, tmp_path, content):
    trace = recorded([("running", 5, NATIVE)], [(1, "work")])
    (tmp_path / "stacks.zst").unlink()
    if content is not None:
        (tmp_path / "stacks.zst").write_bytes(content)
    assert charged(trace) == {LOOP: 5} and problems(trace)["python_frames_left_off"] == 5
