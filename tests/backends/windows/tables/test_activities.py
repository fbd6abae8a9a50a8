import polars as pl

from sysprof_parsers.etl.headers import START, STOP, Item
from tests.support.etl_builder import MS
from tests.support.etl_builder_checks import problems, rows

PROVIDER = "01234567-89ab-cdef-0123-456789abcdef"
IN_MS = (pl.col("start_ns") / MS, pl.col("duration_ns") / MS)


def log(etl, time_ms, opcode, tid=104, activity=0, name="Request"):
    items = {Item.PROVIDER_TRAITS: b"\0\0Shop\0", Item.SCHEMA: b"\0\0\0" + name.encode() + b"\0"}
    etl.event(PROVIDER, time_ms * MS, by=(100, tid), items=items, opcode=opcode, activity=f"{activity:032x}")


def test_without_ids_starts_and_stops_nest_on_their_thread(etl, opened):
    for time_ms, opcode, tid in (
        (1, STOP, 104), (2, START, 104), (3, START, 108), (4, START, 104), (5, STOP, 104), (6, STOP, 108),
        (7, STOP, 104), (8, START, 104),
    ):  # fmt: skip
        log(etl, time_ms, opcode, tid)
    trace = opened(etl)
    assert rows(trace.regions, *IN_MS, "tid") == [(2, 5, 104), (3, 3, 108), (4, 1, 104), (8, None, 104)]
    assert set(rows(trace.regions, "kind", "name")) == {("activity", "Shop/Request")}
    assert problems(trace) == {"unpaired_regions": 2}


def test_an_id_matches_across_threads_and_two_ids_never_match(etl, opened):
    log(etl, 1, START, activity=1, name="RequestStart")
    log(etl, 2, START, activity=2, name="RequestStart")
    log(etl, 4, STOP, activity=1, name="RequestStop")
    log(etl, 8, STOP, 108, activity=2, name="RequestStop")
    log(etl, 10, START, activity=3)
    log(etl, 11, STOP, activity=4)
    log(etl, 12, START, activity=5, name="Load")
    log(etl, 14, STOP, name="Load")
    assert rows(opened(etl).regions, *IN_MS, "name") == [
        (1, 3, "Shop/Request"), (2, 6, "Shop/Request"), (10, None, "Shop/Request"), (12, 2, "Shop/Load"),
    ]  # fmt: skip


def test_work_that_moves_between_threads_without_an_id_gets_no_false_duration(etl, opened):
    for time_ms, stopper in ((1, 108), (3, 108), (5, 104)):
        log(etl, time_ms, START)
        log(etl, time_ms + 1, STOP, stopper)
    assert rows(opened(etl).regions, "duration_ns") == [None] * 3


def test_events_without_a_schema_pair_by_their_task(etl, opened):
    for time_ms, opcode, task in ((1, START, 7), (2, START, 8), (3, STOP, 7), (9, STOP, 8)):
        etl.event(PROVIDER, time_ms * MS, id=time_ms, opcode=opcode, task=task)
    assert rows(opened(etl).regions, *IN_MS, "name") == [(1, 2, f"{PROVIDER}/Task(7)"), (2, 7, f"{PROVIDER}/Task(8)")]


def test_real_marks(corpus_trace):
    regions = corpus_trace("TraceLoggingTester.etl.zip").regions
    assert rows(regions, "kind", "name", "duration_ns", "process")[0] == ("mark", "Wpr_Initiated_Rundown", 0, "wpr.exe")
