import re

import polars as pl

from sysprof.analysis import allocation_summary, exception_summary, region_summary
from tests.support.etl_builder import MS
from tests.support.etl_builder_checks import fields, rows
from tests.support.needs import corpus_file

X64 = "net.4.5.2.x64.etl.zip"
START, RESTARTED, SUSPEND = 1, 3, 9
FOR_GC, FOR_DEBUGGER, FOR_PREPARATION = 1, 5, 6


def test_collections_agree_with_perfview(corpus_trace):
    baseline = corpus_file("etl/gcevents.baseline.txt").read_text(encoding="utf-8-sig")

    def times_us(event):
        return [int(re.sub("[,.]", "", ms)) for ms in re.findall(rf"EVENT ([\d,.]+): \S+/GC/{event} ", baseline)]

    kinds = re.findall(r"/GC/Start .* Reason=(\w+); Depth=(\d)", baseline)
    found = corpus_trace("gcevents.etl.zip").regions.filter(kind="gc")
    start_us, end_us = ((pl.col("start_ns") + more + 500) // 1000 for more in (0, pl.col("duration_ns")))
    assert (rows(found, start_us), rows(found, end_us)) == (times_us("SuspendEEStart"), times_us("RestartEEStop"))
    assert rows(found, "name", "detail") == [(f"gen {depth}", reason.lower()) for reason, depth in kinds] != []


def test_a_start_that_is_logged_twice_is_one_collection(corpus_trace):
    # PerfView counts 528 starts, 264 stops and 290 compilations.
    counts = dict(region_summary(corpus_trace(X64), by="kind").select("kind", "count").rows())
    assert (counts["gc"], counts["jit"]) == (264, 290)


def test_a_background_collection_pauses_twice_and_other_suspensions_are_none(etl, opened):
    etl.dotnet(SUSPEND, 1 * MS, Reason=FOR_GC)
    etl.dotnet(START, 2 * MS, Count=1, Depth=2, Type=1, Reason=4)
    etl.dotnet(START, 3 * MS, Count=2, Depth=1)
    etl.dotnet(RESTARTED, 6 * MS, by=(100, 108))
    for time_ms, reason in ((10, FOR_PREPARATION), (20, FOR_DEBUGGER)):
        etl.dotnet(SUSPEND, time_ms * MS, Reason=reason)
        etl.dotnet(RESTARTED, (time_ms + 1) * MS)
    etl.dotnet(START, 30 * MS, Count=3, Reason=99)
    assert rows(opened(etl).regions, pl.col("start_ns", "duration_ns") / MS, "name", "detail") == [
        (1, 2, "gen 2 background", "large allocation"), (3, 3, "gen 1", "small allocation"),
        (10, 1, "gen 2 background, final pause", None), (30, None, "gen 0", "reason 99"),
    ]  # fmt: skip


def test_compilations(corpus_trace):
    trace = corpus_trace("diaghub-dotnetcore3.1-win-x64-diagsession.zip")
    count, total_ns = region_summary(trace, by=None, kind="jit").select("count", "total_ns").row(0)
    assert (count, round(total_ns / 1e9, 1)) == (5409, 4.1)
    first = corpus_trace(X64).regions.filter(kind="jit").head(1)
    assert rows(first, (pl.col("start_ns") + 500) // 1000, "name") == [(2_951_059, "System.AppDomain.SetupDomain")]


def test_allocations_and_exceptions_have_their_types_and_stacks(corpus_trace):
    trace = corpus_trace(X64)
    by_stack = allocation_summary(trace, by=("type", "stack"))
    assert (by_stack["samples"].sum(), by_stack["stack_id"].null_count()) == (10_382, 0)
    assert (by_stack["type"][0], by_stack["function"][0].startswith("Test.")) == ("System.Object", True)
    assert exception_summary(trace).rows() == [("System.IO.FileNotFoundException", 1)]
    walk = fields(trace, "Microsoft-Windows-DotNETRuntime/CLRStack/CLRStackWalk")[0]
    assert len(walk["Stack"]) == walk["FrameCount"] == 67
