"""`payload()` against what PerfView printed for the same files."""

import re
from collections import defaultdict
from datetime import datetime

import polars as pl
import pytest

from tests.support.etl_builder_checks import fields
from tests.support.needs import corpus_file

_EVENT = re.compile(r"EVENT ([\d,.]+): (.+?) PID=(-?\d+); TID=(-?\d+); PName=.*?; ProceNum=(\d+); DataLen=\d+; (.*)")
_OUR_NAMES = {
    "EventTrace": "EventTrace/Header",
    "ImageID": "ImageID/Info",
    "Microsoft-Windows-DotNETRuntime/Method/LoadVerbose": "Microsoft-Windows-DotNETRuntime/Method/LoadVerbose",
}
_OUR_FIELDS = {"UtcOffsetMinutes": "TimeZoneBias", "StartAddr": "Affinity", "MemoryCount": "PageFaultCount"}
# PerfView makes these up from other events, or from the wrong bytes.
_NOT_IN_THE_RECORD = {
    "BuildTime", "DiskServiceTimeMSec", "ParentThreadID", "ParentProcessID", "ProcessorNumber", "context", "dsize",
    "ReJITID", "OptimizationTier", "Services/ProcessName", "IRQ/IRQNum", "PerfCtr/MemoryCount",
    "PerfCtrRundown/MemoryCount", "ImageID/ProcessID", "system_time_type",
}  # fmt: skip
_PRIORITIES = ["Notset", "Verylow", "Low", "Normal", "High", "Critical"]
_ABSENT = object()
_IN_WORDS = ("IrpFlags", "Flags", "MethodFlags")


def printed(baseline):
    """By our name: the time, CPU, ids and fields of each event that the baseline prints."""
    events, counts = defaultdict(list), {}
    for line in corpus_file(f"etl/{baseline}.baseline.txt").read_text(encoding="utf-8-sig").splitlines():
        if line.startswith("COUNT "):
            name, _, count = line[6:].rpartition(":")
            counts[name] = int(count)
        elif match := _EVENT.match(line):
            time_ms, name, pid, tid, cpu, rest = match.groups()
            stated = dict(re.findall(r"(\w+)=(.*?); (?=\w+=|$)", rest))
            events[name].append((int(re.sub("[,.]", "", time_ms)), int(cpu), int(pid), int(tid), stated))
    return events, counts


def our_name(name):
    short = re.sub("^(Windows Kernel|KernelTraceControl|MSNT_SystemTrace)/", "", name)
    is_compared = (
        short != name or short in _OUR_NAMES or name.startswith(("solar_system/", "Microsoft-Windows-Kernel-Process"))
    )
    return _OUR_NAMES.get(short, short) if is_compared else None


def agrees(field, text, value):
    if value is _ABSENT:
        return text in ("", "None", "0")  # what PerfView prints for a field that this version lacks
    if text.endswith("...") and len(text) == 23:
        shown = f"{value:%y/%m/%d %H:%M:%S.%f}" if isinstance(value, datetime) else str(value)
        return shown.replace(",", "").startswith(text[:-3].replace(",", "")) or field in _IN_WORDS
    if (field, text) == ("PdoName", ""):
        return True  # PerfView does not read it before Windows 8
    if isinstance(value, float):
        return abs(value - float(text.replace(",", ""))) <= 0.00051
    if isinstance(value, bool) or not isinstance(value, int):
        return text == ("" if value is None else str(value))
    if field == "Priority" and text in _PRIORITIES:
        return _PRIORITIES[value] == text
    if not re.fullmatch(r"-?[\d,]+|0x[0-9a-f]+", text):
        return field in _IN_WORDS
    # PerfView shows some unsigned fields as signed.
    return int(text.replace(",", ""), 0) in (value, value - 2**32)


@pytest.mark.parametrize(
    ("baseline", "least_fields"),
    [("net.4.5.2.x64", 1000), ("net.4.5.x86-2016", 1000), ("primitive-types", 70), ("gcevents", 20)],
)
def test_fields_agree(corpus_trace, baseline, least_fields):
    trace, (events, counts) = corpus_trace(f"{baseline}.etl.zip"), printed(baseline)
    compared, wrong = 0, []
    for name, stated_events in events.items():
        if not (ours := our_name(name)):
            continue
        table = trace.payload(ours).collect()
        if ours != "PerfInfo/Sample" and "DotNET" not in ours:
            assert table.height == counts[name], name
        for time_us, cpu, pid, tid, stated in stated_events:
            stated = {
                key: text
                for key, text in stated.items()
                if not {key, f"{name.split('/')[-1]}/{key}"} & _NOT_IN_THE_RECORD
            }
            candidates = table.filter((pl.col("time_ns") + 500) // 1000 == time_us, cpu=cpu).rows(named=True)
            assert candidates, (name, time_us)
            differences = []
            for event in candidates:
                own = event["fields"] or {}
                values = {key: own.get(_OUR_FIELDS.get(key, key), _ABSENT) for key in stated}
                differences.append({k: (stated[k], values[k]) for k in stated if not agrees(k, stated[k], values[k])})
                has_ids = event["kind"] != "other" and ours != "DiskIO/FlushBuffers"
                if has_ids and (event["pid"] != pid or tid not in (-1, event["tid"])):
                    differences[-1]["ids"] = (pid, tid), (event["pid"], event["tid"])
            compared += len(stated)
            if difference := min(differences, key=len):
                wrong.append((name, time_us, difference))
    assert not wrong
    assert compared >= least_fields


def test_a_system_time_agrees_with_the_file_time_beside_it(corpus_trace):
    for event in fields(corpus_trace("primitive-types.etl.zip"), "solar_system/PrimitiveTypesTest"):
        assert event["system_time_type"] == event["file_time_type"]
