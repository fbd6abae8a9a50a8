from tests.support.noted_tracepoints import NotedTracepoints, uses
from tests.support.tracepoints import rows

MS = 1000


def recording():
    built = NotedTracepoints()
    built.call(1, "close", 30, fd=99)  # so closes are recorded
    return built


def test_one_look_names_a_descriptor_from_one_close_to_the_next(tmp_path):
    built = recording()
    built.wait(10 * MS, "read", 3, 1)
    built.look(20 * MS, {3: "/a", 4: "/gone (deleted)"})
    built.wait(30 * MS, "pwrite64", 3, 512)
    built.wait(31 * MS, "fsync", 4, 77)
    built.wait(32 * MS, "futex", 3)
    built.call(40 * MS, "close", fd=3)
    built.wait(50 * MS, "read", 3, 2)  # another file, which no look saw
    built.call(60 * MS, "dup2", oldfd=9, newfd=3)
    built.look(70 * MS, {})
    built.wait(80 * MS, "read", 3, 3)
    built.wait(81 * MS, "read", 3, 4, tid=20)
    assert uses(built.open(tmp_path), "call", "path", "size_bytes") == [
        ("read", "/a", 1), ("pwrite", "/a", 512), ("fsync", "/gone", None), ("read", None, 2), ("read", "/a", 3),
        ("read", None, 4),
    ]  # fmt: skip


def test_a_look_holds_no_longer_than_an_exec_or_a_loss_of_events(tmp_path):
    built = recording()
    for pid in (10, 20):
        built.look(10 * MS, {3: "/a"}, pid)
    built.event(20 * MS, "sched:sched_process_exec", 10, pid=10)
    built.wait(30 * MS, "read", 3, tid=10)
    built.wait(31 * MS, "read", 3, tid=20)
    built.lose(40 * MS)
    built.wait(50 * MS, "read", 3, tid=20)
    assert uses(built.open(tmp_path), "path") == [(None,), ("/a",), (None,)]


def test_a_look_that_may_have_overtaken_a_close_does_not_count(tmp_path):
    built = recording()
    built.call(10 * MS, "close", fd=3)
    built.look(10 * MS + 1, {3: "/old"})
    built.wait(20 * MS, "read", 3)
    assert uses(built.open(tmp_path), "path") == [(None,)]


def test_without_recorded_closes_a_look_names_nothing(tmp_path):
    built = NotedTracepoints()
    built.look(10 * MS, {3: "/a"})
    built.wait(20 * MS, "read", 3)
    assert uses(built.open(tmp_path), "call", "path") == [("read", None)]


def test_a_brief_file_is_named_by_its_open_and_a_sync_has_its_file_and_errno(tmp_path):
    built = recording()
    built.look(2 * MS, {5: "/opened/earlier"})
    built.open_file(10 * MS, "brief", 3)
    built.wait(11 * MS, "read", 3)
    built.call(12 * MS, "close", fd=3)
    built.wait(13 * MS, "read", 3)
    built.open_file(14 * MS, "absent", -2)
    built.call(15 * MS, "fsync", fd=5)
    built.event(16 * MS, "syscalls:sys_exit_fsync", ret=-5)
    trace = built.open(tmp_path)
    assert uses(trace, "path") == [("brief",), (None,)]
    assert rows(trace.file_io, "op", "path", "status") == [
        ("open", "brief", 0), ("open", "absent", 2), ("sync", "/opened/earlier", 5),
    ]  # fmt: skip
