from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sysprof.trace.cpu_time import cpu_time_source
from sysprof.trace.trace import view_of
from sysprof_parsers.perf.codes import MISC_PREEMPTED, MISC_SWITCH_OUT, Record
from tests.support.small_windows import small_windows
from tests.support.tracepoints import BLOCKED, DEAD, RUNNABLE, SLEEPING, US, Tracepoints, problem_counts, rows

HARD, SOFT = 0x08, 0x10
FROM_IRQ = "handle_softirqs __irq_exit_rcu common_interrupt"
DELIVERY = "sock_def_readable tcp_v4_rcv process_backlog net_rx_action"


def life(trace, tid):
    return rows(trace.thread_states.filter(tid=tid), "start_ns", "state")


def one_wait(folder, waits_in="", state=SLEEPING, built=None, **wake):
    built = built or Tracepoints()
    built.switch(10, 0, RUNNABLE, 10)
    built.switch(20, 10, state, 20, kernel=waits_in)
    built.wake(30, 20, 10, **wake)
    built.switch(40, 20, SLEEPING, 10)
    return built.open(folder).thread_states.filter(tid=10, start_ns=20 * US).collect().row(0, named=True)


def test_a_life_is_told_by_switches_and_wake_ups(tmp_path):
    built = Tracepoints()
    built.switch(10, 0, RUNNABLE, 10, cpu=1)
    built.switch(20, 10, BLOCKED, 20, cpu=1)
    built.wake(30, 20, 10, cpu=1)
    built.switch(40, 20, RUNNABLE, 10, cpu=1)
    built.switch(50, 10, DEAD, 20, cpu=1)
    built.sample(60, 20, cpu=1)
    trace = built.open(tmp_path)
    assert rows(
        trace.thread_states.filter(tid=10), "start_ns", "duration_ns", "state", "reason", "cpu", "waker_tid"
    ) == [
        (0, 10, "unknown", None, None, None),
        (10, 10, "running", None, 1, None),
        (20, 10, "blocked", None, None, 20),
        (30, 10, "runnable", "woken", None, None),
        (40, 10, "running", None, 1, None),
    ]
    assert rows(trace.thread_states.filter(tid=20, state="runnable"), "reason") == [("preempted",)]
    assert "missing_switches" not in problem_counts(trace)
    assert cpu_time_source(view_of(trace).store).startswith("exact")


OLD = '{ 1, "S"} , { 2, "D" }, { 16, "Z" }, { 32, "X" }, { 64, "x" }, { 128, "K" }, { 1024, "N" }'


@pytest.mark.parametrize(
    ("states", "bits", "state"),
    [
        (None, 0x80, "sleeping"),
        (None, 0x100, "runnable"),
        (OLD, 128 | 2, "blocked"),
        (OLD, 1024 | 2, "sleeping"),
        (OLD, 2048 | 1, "runnable"),
        ("TASK_REPORT_MAX", 2, "blocked"),
    ],
)
def test_state_bits_come_from_the_format(tmp_path, states, bits, state):
    assert one_wait(tmp_path, state=bits, built=Tracepoints(states=states) if states else None)["state"] == state


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        ("io_schedule folio_wait_bit_common filemap_read vfs_read", "disk"),
        ("io_schedule submit_bio_wait ext4_sync_file __x64_sys_fdatasync", "sync"),
        ("__mutex_lock.constprop.0 __arm64_sys_fsync", "sync"),
        ("io_schedule filemap_fault handle_mm_fault", "paging"),
        ("rwsem_down_read_slowpath do_user_addr_fault exc_page_fault", "lock"),
        ("futex_wait_queue do_futex", "futex"),
        ("wait_for_common kernel_clone __x64_sys_vfork", "child"),
        ("anon_pipe_read vfs_read", "pipe"),
        ("unix_stream_read_generic sock_read_iter", "socket"),
        ("do_nanosleep hrtimer_nanosleep", "timer"),
        ("worker_thread kthread", "idle"),
        ("never_heard_of_it", "other"),
        ("", None),
    ],
)
def test_the_kernel_stack_gives_the_reason(tmp_path, stack, reason):
    assert one_wait(tmp_path, stack)["reason"] == reason


@pytest.mark.parametrize(
    ("name", "bits", "stack", "reason"),
    [
        ("kworker/0:1", 0x80, "", "idle"),
        ("kworker/0:1", BLOCKED, "", None),
        ("nfsd", 0x80, "", None),
        ("kworker/0:1", 0x80, "process_one_work worker_thread", "other"),
    ],
)
def test_a_kernel_worker_that_is_out_of_work_needs_no_stack(tmp_path, name, bits, stack, reason):
    built = Tracepoints()
    built.switch(10, 0, RUNNABLE, 10, prev_comm="swapper/0")
    built.switch(20, 10, bits, 20, prev_comm=name, kernel=stack)
    built.switch(40, 20, SLEEPING, 10, prev_comm="t20")
    assert rows(built.open(tmp_path).thread_states.filter(tid=10, start_ns=20 * US), "reason") == [(reason,)]


@pytest.mark.parametrize(
    ("flags", "stack", "reason", "waker"),
    [
        (0, "pipe_write vfs_write", "pipe", 20),
        (HARD, "hrtimer_wakeup sysvec_apic_timer_interrupt pipe_write", "timer", None),
        (HARD, "some_driver __handle_irq_event_percpu pipe_write", "poll", None),
        (SOFT, f"blk_update_request {FROM_IRQ}", "disk", None),
        (SOFT, f"{DELIVERY} handle_softirqs do_softirq __dev_queue_xmit tcp_sendmsg", "socket", 20),
        (SOFT, f"{DELIVERY} {FROM_IRQ} __dev_queue_xmit tcp_sendmsg", "socket", None),
        (SOFT, "blk_update_request handle_softirqs do_softirq __dev_queue_xmit tcp_sendmsg", "disk", None),
        (SOFT, "", "poll", None),
    ],
)
def test_only_the_true_cause_is_the_waker(tmp_path, flags, stack, reason, waker):
    wait = one_wait(tmp_path, "ep_poll", flags=flags, kernel=stack)
    assert (wait["reason"], wait["waker_tid"]) == (reason, waker)


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        ("futex_wake do_futex", "futex"),
        ("futex_wake do_futex mm_release do_exit do_group_exit", "child"),
        ("zap_other_threads do_group_exit", "signal"),
        ("hrtimer_wakeup", "timer"),
    ],
)
def test_a_futex_wait_that_no_unlock_ended_says_so(tmp_path, stack, reason):
    assert one_wait(tmp_path, "do_futex", kernel=stack)["reason"] == reason


def test_a_loss_makes_runs_on_that_cpu_and_all_waits_unknown(tmp_path):
    built = Tracepoints()
    built.switch(100, 30, SLEEPING, 10)
    built.switch(100, 0, RUNNABLE, 20, cpu=1)
    built.sample(200, 10)
    built.lose(900)
    built.switch(900, 10, SLEEPING, 30)
    built.switch(950, 20, SLEEPING, 0, cpu=1)
    built.sample(1000, 30)
    trace = built.open(tmp_path)
    assert life(trace, 10)[1:] == [(100, "running"), (200, "unknown"), (900, "sleeping")]
    assert life(trace, 20)[1:] == [(100, "running"), (950, "sleeping")]
    assert life(trace, 30)[1:] == [(100, "sleeping"), (200, "unknown"), (900, "running")]
    assert cpu_time_source(view_of(trace).store).startswith("too low")


def test_a_run_whose_start_is_missing_counts_from_its_first_sample(tmp_path):
    built = Tracepoints()
    built.switch(10, 0, RUNNABLE, 10)
    built.switch(20, 10, RUNNABLE, 30)
    built.switch(30, 30, SLEEPING, 20)
    built.sample(50, 10)
    built.switch(90, 10, SLEEPING, 0)
    built.sample(100, 0)
    trace = built.open(tmp_path)
    assert life(trace, 10)[1:] == [
        (10, "running"),
        (20, "runnable"),
        (30, "unknown"),
        (50, "running"),
        (90, "sleeping"),
    ]
    assert {state for _, state in life(trace, 20)} == {"unknown"}
    assert problem_counts(trace)["missing_switches"] == 1


def test_switch_outs_alone_charge_nothing_to_anyone(tmp_path):
    built = Tracepoints(system_wide=False)
    built.switch(10, 10, SLEEPING, 20)
    built.switch(90, 10, SLEEPING, 20)
    built.sample(100, 999, cpu=7)
    trace = built.open(tmp_path)
    assert {state for _, state in life(trace, 10) + life(trace, 20)} == {"unknown"}
    assert "no_switch_ins" in problem_counts(trace)


@pytest.mark.parametrize("traced_too", [False, True])
@pytest.mark.parametrize("window_rows", [1, 100])
def test_switch_records_count_once(tmp_path, traced_too, window_rows):
    built = Tracepoints(system_wide=False)
    for us, misc in ((10, 0), (20, MISC_SWITCH_OUT | MISC_PREEMPTED), (30, 0), (40, MISC_SWITCH_OUT), (50, 0)):
        if traced_too and misc:
            built.switch(us - 1, 10, RUNNABLE if misc & MISC_PREEMPTED else BLOCKED, 20, kernel="io_schedule")
        built.builder.record(Record.SWITCH, us * US, 10, misc)
    with small_windows(window_rows):
        trace = built.open(tmp_path)
    assert rows(trace.thread_states.filter(tid=10), "start_ns", "state", "reason")[1:] == [
        (10, "running", None),
        (20, "runnable", "preempted"),
        (30, "running", None),
        (40, "blocked", "disk") if traced_too else (40, "sleeping", None),
    ]


def test_ids_of_a_pid_namespace_are_matched_with_the_kernels(tmp_path):
    built = Tracepoints()
    built.switch(10, 0, RUNNABLE, 510)
    built.switch(20, 510, SLEEPING, 520, tid=10)
    built.wake(30, 20, 510, kernel_tid=520)
    built.switch(40, 520, SLEEPING, 510, tid=20)
    assert rows(built.open(tmp_path).thread_states.filter(state="sleeping"), "tid", "waker_tid") == [(10, 20)]


TIDS = st.sampled_from([0, 10, 20, 30])
STEPS = st.tuples(
    st.sampled_from(["switch"] * 6 + ["wake", "wake", "sample", "sample", "lose", "exit", "fork", "name"]),
    st.sampled_from([0, 1, 30, 2000]),
    st.integers(0, 1),
    TIDS,
    TIDS,
    st.sampled_from([RUNNABLE, SLEEPING, BLOCKED, DEAD]),
)


@pytest.mark.thorough
@settings(max_examples=12)
@given(st.lists(STEPS, min_size=10, max_size=40), st.booleans())
def test_whatever_the_events_no_intervals_overlap_and_no_cpu_runs_two_threads(tmp_path_factory, steps, system_wide):
    built, us = Tracepoints(system_wide=system_wide), 0
    for what, step_us, cpu, one, other, state in steps:
        us += step_us
        match what:
            case "switch":
                built.switch(us, one, state, other, cpu=cpu)
            case "wake":
                built.wake(us, one, other, cpu=cpu)
            case "sample":
                built.sample(us, one, cpu)
            case "lose":
                built.lose(us, cpu)
            case "exit" if one:
                built.builder.exit(us * US, one)
            case "fork" if other:
                built.builder.fork(us * US, one, other)
            case "name" if one:
                built.builder.name(us * US, one, f"n{us}")
    states = built.open(tmp_path_factory.mktemp("random")).thread_states.collect()
    with small_windows(12):
        assert built.open(tmp_path_factory.mktemp("random")).thread_states.collect().equals(states)
    assert (states["duration_ns"] > 0).all()
    assert states["start_ns"].is_sorted()
    for lane in (*states.partition_by("thread_key"), *states.filter(pl.col("state") == "running").partition_by("cpu")):
        spans = lane.select("start_ns", "duration_ns").rows()
        assert all(start + duration <= later for (start, duration), (later, _) in pairwise(spans))
