import pytest

from tests.support.tracepoints import Tracepoints, problem_counts, rows

NOWHERE = -1


def requests(folder, *events, system_wide=True):
    built = Tracepoints(system_wide=system_wide)
    for event in events:
        built.lose(event[0]) if event[1] == "lost" else built.block(*event)
    trace = built.open(folder)
    return rows(trace.disk_io, "start_ns", "duration_ns", "op", "size_bytes", "tid"), problem_counts(trace)


def test_a_request_has_its_device_and_place(tmp_path):
    built = Tracepoints()
    built.block(10, "rq_issue", "RA", 100, 8, kernel="submit_bio")
    built.block(25, "rq_complete", "RA", 100, 8, 20)
    table = built.open(tmp_path).disk_io
    assert rows(table, "duration_ns", "device", "op", "offset_bytes", "size_bytes", "tid") == [
        (15, "8:0", "read", 51200, 4096, 10)
    ]
    assert table.collect()["stack_id"].null_count() == 0


def test_a_request_that_completes_in_parts_ends_with_the_last(tmp_path):
    events = (10, "rq_issue", "W", 100, 16), (20, "rq_complete", "W", 100, 8), (30, "rq_complete", "W", 108, 8)
    assert requests(tmp_path, *events)[0] == [(10, 20, "write", 8192, 10)]


def test_flushes_pair_by_device_and_doubled_completions_count_once(tmp_path):
    found, problems = requests(
        tmp_path,
        (5, "io_start", "FWS", 0, 0, 10),
        (10, "rq_issue", "FF", 0, 0, 30),
        (15, "rq_complete", "WS", 0, 0),
        (20, "rq_complete", "FF", NOWHERE, 0),
        (25, "io_start", "WFS", 100, 8),
        (30, "rq_issue", "WFS", 100, 8),
        (40, "rq_complete", "WFS", 100, 8),
        (50, "rq_complete", "WFS", 100, 0),
    )
    assert found == [(10, 10, "flush", 0, 10), (30, 10, "write", 4096, 10)]
    assert "unfinished_disk_requests" not in problems


@pytest.mark.parametrize("shown", [True, False])
def test_a_requeued_request_counts_once(tmp_path, shown):
    requeue = [(15, "rq_requeue", "W", 100, 8)] * shown
    events = (
        (10, "rq_issue", "W", 100, 8),
        *requeue,
        (20, "rq_issue", "W", 100, 8, 30),
        (30, "rq_complete", "W", 100, 8),
    )
    found, problems = requests(tmp_path, *events)
    assert found == [(10, 20, "write", 4096, 10)]
    assert ("repeated_disk_issues" in problems) != shown


def test_equal_requests_complete_oldest_first_whatever_began_before_the_trace(tmp_path):
    steps = enumerate(["rq_complete", "rq_issue", "rq_issue", "rq_complete", "rq_complete"], 1)
    found, _ = requests(tmp_path, *((step * step, what, "R", 100, 8) for step, what in steps))
    assert [request[:2] for request in found] == [(4, 12), (9, 16)]


def test_no_request_is_paired_across_a_loss(tmp_path):
    found, problems = requests(
        tmp_path,
        (100, "rq_issue", "W", 100, 8),
        (500, "lost"),
        (600, "rq_issue", "W", 100, 8),
        (610, "rq_complete", "W", 100, 8),
    )
    assert [request[:2] for request in found] == [(100, None), (600, 10)]
    assert problems["unfinished_disk_requests"] == 1


def test_in_a_recording_of_one_command_a_completion_belongs_to_the_latest_issue(tmp_path):
    events = (10, "rq_issue", "W", 100, 8), (50, "rq_issue", "W", 100, 8), (55, "rq_complete", "W", 100, 8)
    assert [request[:2] for request in requests(tmp_path, *events, system_wide=False)[0]] == [(10, None), (50, 5)]


def test_the_submitter_is_blamed_and_never_a_bystander(tmp_path):
    built = Tracepoints()
    built.block(1, "io_start", "W", 100, 8, 10)
    built.block(2, "io_start", "W", 208, 8, 20)
    built.block(10, "rq_issue", "W", 100, 32, 30)
    built.block(11, "rq_issue", "W", 200, 16, 30)
    built.block(12, "rq_issue", "W", 300, 8, 30, flags=0x10)
    built.block(13, "rq_complete", "W", 100, 32, 30)
    built.block(14, "rq_issue", "W", 100, 32, 30)
    assert rows(built.open(tmp_path).disk_io, "tid") == [(10,), (20,), (None,), (None,)]


def test_a_sync_takes_its_path_from_the_open_that_gave_its_descriptor(tmp_path):
    built = Tracepoints()
    for us, tid, path in ((10, 10, "old"), (20, 10, "a.db"), (30, 20, "other")):
        built.event(us, "syscalls:sys_enter_openat", tid, __filename_val=path)
        built.event(us + 2, "syscalls:sys_exit_openat", tid, ret=3)
    built.event(40, "syscalls:sys_enter_fsync", fd=3)
    built.event(47, "syscalls:sys_exit_fsync", ret=0)
    built.event(50, "syscalls:sys_enter_close", fd=3)
    built.event(60, "syscalls:sys_enter_fsync", fd=3)
    trace = built.open(tmp_path)
    assert rows(trace.file_io.filter(tid=10), "op", "path", "duration_ns") == [
        ("open", "old", 2),
        ("open", "a.db", 2),
        ("sync", "a.db", 7),
        ("sync", None, None),
    ]
    assert problem_counts(trace)["unfinished_file_operations"] == 1


def test_fields_that_are_missing_or_of_another_type_break_no_table(tmp_path):
    built = Tracepoints()
    names = (
        "sched:sched_switch sched:sched_waking block:block_rq_issue block:block_rq_complete block:block_getrq "
        "kmem:rss_stat syscalls:sys_enter_fsync syscalls:sys_exit_openat syscalls:sys_enter_exit_group"
    )
    for us, name in enumerate(names.split()):
        built.event(us, name, prev_pid="x", pid="x", rwbs=1, sector="x", size="x", fd="x", error_code="x")
    trace = built.open(tmp_path)
    assert rows(trace.disk_io, "op", "size_bytes", "duration_ns")[0][1] is None
    assert trace.processes.collect()["exit_code"].count() == 0
    assert trace.memory.collect().is_empty()
    assert problem_counts(trace)["unfinished_file_operations"] == 1
