import polars as pl

from tests.support.tracepoints import BLOCKED, RUNNABLE, US, Tracepoints, problem_counts, rows

FILE, ANONYMOUS, SWAPPED = range(3)
FUNCTION, CALLER, MAIN = 0x1100, 0x1200, 0x1300
ALL_FAULTS, HARD_FAULTS = 2, 6


def test_resident_size_sums_the_counters_of_the_owners_space(tmp_path):
    built = Tracepoints()
    changes = [
        (10, 1, FILE, 100),
        (10, 1, ANONYMOUS, 50),
        (10, 1, SWAPPED, 7),
        (30, 0, FILE, 60),
        (10, 1, ANONYMOUS, 70),
    ]
    for us, (tid, current, member, size) in enumerate([*changes, (20, 0, ANONYMOUS, 0)]):
        built.event(us, "kmem:rss_stat", tid, mm_id=5, curr=current, member=member, size=size)
    assert rows(built.open(tmp_path).memory, "pid", "resident_bytes") == [(10, 150), (10, 150), (10, 110), (10, 130)]


def test_a_hard_fault_counts_once_and_lasts_as_long_as_its_wait(tmp_path):
    built = Tracepoints()
    every, hard = (built.builder.add_attr(config=config) for config in (ALL_FAULTS, HARD_FAULTS))
    built.switch(1, 0, RUNNABLE, 10)
    for us, attr in ((2, every), (3, every), (40, hard)):
        built.builder.sample(us * US, 10, 0x1000, attr=attr, period=1)
    built.switch(5, 10, BLOCKED, 0, kernel="io_schedule filemap_fault")
    built.wake(30, 0, 10)
    built.switch(35, 0, RUNNABLE, 10)
    assert rows(built.open(tmp_path).page_faults, "time_ns", "hard", "duration_ns") == [(2, None, None), (40, True, 25)]


class Probed(Tracepoints):
    def enter(self, us, tid=10, name="f", **pointer):
        self.event(us, f"probe:{name}", tid, user=[FUNCTION, MAIN], **pointer | {"__probe_ip": FUNCTION})

    def leave(self, us, tid=10, name="f", **pointer):
        self.event(us, f"probe:{name}__return", tid, user=[CALLER, MAIN], **pointer | {"__probe_func": FUNCTION})


def test_calls_pair_through_recursion_and_across_threads(tmp_path):
    built = Probed()
    built.leave(1)
    for us, tid, act in ((10, 10, "enter"), (11, 20, "enter"), (12, 10, "enter"), (14, 20, "leave"), (16, 10, "leave")):
        getattr(built, act)(us, tid)
    built.leave(19)
    trace = built.open(tmp_path)
    assert rows(trace.calls, "start_ns", "duration_ns", "function") == [(10, 9, "f"), (11, 3, "f"), (12, 4, "f")]
    stacks = trace.calls.head(1).join(trace.stacks, on="stack_id").sort("depth")
    assert rows(stacks, "address") == [(FUNCTION,), (CALLER,), (MAIN,)]


def test_the_stack_pointer_shows_a_call_that_an_exception_left(tmp_path):
    built = Probed()
    built.enter(10, sp=1000)
    built.enter(11, sp=992)
    built.enter(12, name="g", sp=900)
    built.leave(20, sp=1008)
    trace = built.open(tmp_path)
    assert rows(trace.calls, "duration_ns") == [(10,), (None,), (None,)]
    assert problem_counts(trace)["unfinished_calls"] == 2


def test_calls_deeper_than_the_kernel_follows_are_counted_but_take_no_return(tmp_path):
    built = Probed()
    for us in range(70):
        built.enter(us)
    for us in range(64):
        built.leave(100 + us)
    durations = built.open(tmp_path).calls.select(pl.col("duration_ns") // US).collect()["duration_ns"]
    assert durations.to_list() == [163 - 2 * depth for depth in range(64)] + [None] * 6


def test_no_call_is_paired_across_a_loss(tmp_path):
    built = Probed()
    built.enter(100)
    built.lose(500)
    built.leave(500)
    assert rows(built.open(tmp_path).calls, "duration_ns") == [(None,)]
