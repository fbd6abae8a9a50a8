from tests.support.etl_builder import MS, START_FILETIME
from tests.support.etl_builder_checks import problems, rows


def test_a_process_that_a_rundown_lists_after_its_child_is_not_its_parent(etl, opened):
    for pid, parent in ((300, 400), (400, 100), (500, 400)):
        etl.process(pid, f"p{pid}.exe", MS, ParentID=parent)
    processes = opened(etl).processes
    families = processes.join(processes, left_on="parent_key", right_on="process_key", how="left").sort("pid")
    assert rows(families, "pid", "parent_pid", "pid_right")[2:] == [(300, 400, None), (400, 100, 100), (500, 400, 400)]


def test_a_process_that_the_closing_rundown_lacks_did_not_outlive_the_trace(etl, opened):
    etl.process(100, "app.exe", 5 * MS, "DCStop")
    etl.process(300, "late.exe", 6 * MS, "Start")
    trace = opened(etl)
    assert rows(trace.processes, "pid", "end_ns") == [(100, None), (200, 5 * MS), (300, None)]
    assert problems(trace) == {"missing_exits": 1}


def test_a_defunct_process_ended_when_it_says_or_else_before_it_was_listed(etl, opened):
    etl.process(100, "app.exe", 5 * MS, "Defunct", version=5, ExitTime=START_FILETIME + 20_000, ExitStatus=3)
    etl.process(200, "other.exe", 6 * MS, "Defunct")
    etl.process(300, "old.exe", 6 * MS, "Defunct")
    etl.process(300, "heir.exe", 7 * MS, "Start")
    assert rows(opened(etl).processes, "end_ns", "exit_code") == [(2 * MS, 3), (6 * MS, 0), (None, None)]


def test_a_rundown_that_may_have_lost_events_proves_no_exit(etl, opened):
    etl.header["EventsLost"] = 1
    etl.process(100, "app.exe", 5 * MS, "DCStop")
    assert rows(opened(etl).processes, "end_ns") == [None, None]
