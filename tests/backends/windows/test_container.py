"""Buffers, headers, clocks and recordings of several files."""

import zipfile

import polars as pl
import pytest

import sysprof
from sysprof.backends.assembly import spool, time_order
from sysprof.backends.windows import event_fields, payload_store
from sysprof_parsers.etl import buffers, headers
from tests.support.etl_builder import APP, MS, START_FILETIME, EtlBuilder, packed, write_large
from tests.support.etl_builder_checks import fields, problems, rows, stacks_of

PROVIDER = "01234567-89ab-cdef-0123-456789abcdef"
HOUR = 3600 * 10**9


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(("pointer_bytes", "kernel"), [(4, 0x8280_0000), (8, 0xFFFF_F800_0000_0000)])
def test_both_pointer_sizes_plain_and_compressed(opened, pointer_bytes, kernel, compress):
    etl = EtlBuilder(pointer_bytes=pointer_bytes, buffer_bytes=1024)
    etl.process(100, "app.exe", tids=[104], UserSID="S-1-5-21-7", CommandLine="app.exe --größe 😀")
    etl.image(100, r"C:\app.exe", 0x400000)
    etl.image(0, r"C:\Windows\ntoskrnl.exe", kernel)
    for number in range(40):
        etl.sample(number * MS, 104, [kernel + 1, 0x400010], cpu=number % 3 * 150)
    trace = opened(etl, compress=compress)
    assert rows(trace.samples, "time_ns", "cpu", "process") == [(n * MS, n % 3 * 150, "app.exe") for n in range(40)]
    assert stacks_of(trace, trace.samples, "module") == [["ntoskrnl.exe", "app.exe"]] * 40
    assert stacks_of(trace, trace.samples, "kernel")[0] == [True, False]
    assert rows(trace.processes.filter(pid=100), "command_line") == ["app.exe --größe 😀"]
    assert fields(trace, "Process/DCStart")[0]["UserSID"] == "S-1-5-21-7"
    assert trace.info.records == 85


@pytest.mark.parametrize(
    ("hertz", "clock"),
    [(3_579_545, headers.PERFORMANCE_COUNTER), (10**7, headers.SYSTEM_TIME), (3 * 10**9, headers.CPU_CYCLES)],
)
def test_clocks_stay_exact_for_weeks(opened, hertz, clock):
    counter_hz = hertz if clock == headers.PERFORMANCE_COUNTER else 1_234_567
    etl = EtlBuilder(hertz=hertz, origin_ticks=START_FILETIME, ReservedFlags=clock, PerfFreq=counter_hz)
    times_ns = [-5 * MS, 123_456_789, 1000 * HOUR + 987_654_321]
    for time_ns in times_ns:
        etl.sample(time_ns, 104, APP)
    assert rows(opened(etl).samples, "time_ns") == [ns * hertz // 10**9 * 10**9 // hertz for ns in times_ns]


def test_every_type_of_header(etl, opened):
    etl.kernel("Process/Terminate", 1 * MS, by=(100, 104), header=headers.COMPACT, ProcessID=100)
    for time_ns, layout in ((2 * MS, headers.CLASSIC), (3 * MS, headers.INSTANCE)):
        etl.add(time_ns, etl.record(layout, time_ns, b"old", provider=PROVIDER, opcode=7, pid=100, tid=108))
    etl.event(PROVIDER, 4 * MS, "text\0".encode("utf-16-le"), flags=headers.STRING_ONLY)
    flags = headers.HAS_SEQUENCE | headers.HAS_COMPONENT | 0x08 | headers.HAS_IDS
    body = bytes(4) + (9).to_bytes(4, "little") + etl.ticks(5 * MS).to_bytes(8, "little") + b"\xcc\0\0\0\xc8\0\0\0wpp"
    for body_, flags_, number in ((body, flags, 1), (b"", 0, 2)):
        message = packed(headers.MESSAGE, size=8 + len(body_), marker=headers.MESSAGE_MARKER, id=number, flags=flags_)
        etl.add(5 * MS, message + body_)
    sample = APP.to_bytes(8, "little") + (204).to_bytes(4, "little") + b"\1\0\0\0"
    counters = {"version": 2, "group": 0x0F, "opcode": 46, "extras": 2 | headers.HAS_PEBS_INDEX}
    etl.add(6 * MS, etl.record(headers.PERFINFO, 6 * MS, b"\xee" * 24 + sample, **counters))
    by_guid = {"provider": "ce1dbfb4-137e-4da6-87b0-3f59aa102cbc", "version": 2, "opcode": 46}
    etl.add(7 * MS, etl.record(headers.CLASSIC, 7 * MS, sample, **by_guid))
    trace = opened(etl)
    assert rows(trace.events.filter(pl.col("time_ns") > 0), "time_ns", "name", "pid", "tid") == [
        (1 * MS, "Process/Terminate", 100, 104),
        (2 * MS, f"{PROVIDER}/Opcode(7)", 100, 108),
        (3 * MS, f"{PROVIDER}/Opcode(7)", 100, 108),
        (4 * MS, f"{PROVIDER}/String", 100, 104),
        (5 * MS, "Component(9)/Message(1)", 200, 204),
        (5 * MS, "WPP/Message(2)", None, None),
        (6 * MS, "PerfInfo/Sample", 200, 204),
        (7 * MS, "PerfInfo/Sample", 200, 204),
    ]
    assert fields(trace, f"{PROVIDER}/Opcode(7)") == [{"raw": b"old"}] * 2
    assert fields(trace, f"{PROVIDER}/String") == [{"Message": "text"}]
    assert fields(trace, "Component(9)/Message(1)") == [{"raw": b"wpp"}]


def test_a_circular_log_that_has_wrapped(opened):
    etl = EtlBuilder(buffer_bytes=1024, LogFileMode=headers.CIRCULAR_LOG, BuffersWritten=99)
    etl.process(100, "gone.exe", tids=[104], ParentID=8)
    for number in range(1, 117):
        etl.sample(number * MS, 104, APP, cpu=1)
    etl.process(100, "heir.exe", 200 * MS, "DCStop", tids=[104], ParentID=12)
    _, second, third, fourth, rundowns = etl.buffers()
    trace = opened(etl, [rundowns, fourth, second, third])
    assert rows(trace.samples, "time_ns", "process") == [(number * MS, "heir.exe") for number in range(30, 117)]
    assert problems(trace) == {"circular_log": 1, "no_sampling_interval": 87}


def test_the_files_of_a_recording_are_merged_by_time(etl, tmp_path):
    etl.sample(1 * MS, 104, APP)
    etl.sample(9 * MS, 104, APP)
    # The first shares the counter and has an inexact start time; the second has another clock.
    same = EtlBuilder(origin_ticks=etl.ticks(4 * MS), StartTime=START_FILETIME + 47_000)
    other = EtlBuilder(origin_ticks=START_FILETIME + 60_000, StartTime=START_FILETIME + 60_000, ReservedFlags=2)
    same.event(PROVIDER, 1 * MS, id=1)
    other.event(PROVIDER, 1 * MS, id=1)
    with zipfile.ZipFile(tmp_path / "run.diagsession", "w") as archive:
        for name, builder in (("a.etl", other), ("b.etl", etl), ("c.etl", same)):
            archive.write(builder.write(tmp_path / name), f"parts/{name}")
    trace = sysprof.open(tmp_path / "run.diagsession")
    found = trace.events.filter(pl.col("pid") == 100, pl.col("time_ns") > 0)
    assert rows(found, "time_ns", "kind") == [
        (1 * MS, "sample"),
        (5 * MS, "other"),
        (7 * MS, "other"),
        (9 * MS, "sample"),
    ]
    assert not problems(trace)


def test_files_that_do_not_belong_together_are_pointed_out(etl, tmp_path):
    etl.sample(MS, 104, APP)
    etl.write(tmp_path / "a.etl")
    etl.header["BootTime"] = START_FILETIME - 10**13
    etl.write(tmp_path / "b.etl")
    assert problems(sysprof.open(tmp_path)) == {"overlapping_files": 2, "unrelated_files": 1}


@pytest.mark.parametrize("spills", [False, True])
def test_a_large_trace_has_what_was_planted(tmp_path, monkeypatch, spills):
    if spills:
        for module, name, value in (
            (spool, "MEMORY_BYTES", 0), (payload_store, "_MEMORY_BYTES", 0), (buffers, "BLOCK_BYTES", 1 << 17),
            (time_order, "WINDOW_ROWS", 2000), (event_fields, "WINDOW_ROWS", 300),
        ):  # fmt: skip
            monkeypatch.setattr(module, name, value)
    planted = write_large(tmp_path / "large.etl", 1 << 20, cpus=2)
    trace = sysprof.open(tmp_path / "large.etl")
    assert trace.info.records == planted.records
    assert dict(rows(trace.samples.group_by("pid").agg(pl.count("stack_id")), pl.all())) == planted.samples_per_pid
    switches = (
        trace.payload("Thread/CSwitch").select("event_id", "tid", pl.col("fields").struct["NewThreadID"]).collect()
    )
    assert (switches.height, switches["event_id"].is_sorted()) == (planted.switches, True)
    assert (switches["tid"] == switches["NewThreadID"]).all()
    assert rows(trace.thread_states.filter(state="running"), pl.median("duration_ns")) == [MS]
    assert rows(trace.processes.filter(pid=1000), "cpu_ns") == [
        pytest.approx(planted.samples_per_pid[1000] * MS, abs=MS)
    ]
    assert not problems(trace)
