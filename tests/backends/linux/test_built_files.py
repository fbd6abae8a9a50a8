"""Cases that no real file of the corpus shows."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import sysprof
from sysprof.backends.assembly import spool
from sysprof.backends.linux import load
from sysprof.backends.linux.first_pass import Collection
from sysprof.trace.problem_codes import LOSSES
from sysprof.trace.trace import view_of
from sysprof_parsers.perf import stream
from sysprof_parsers.perf.attrs import HARDWARE
from sysprof_parsers.perf.codes import (
    DEFERRED_USER_FRAMES,
    MISC_DATA_MAPPING,
    AttrFlag,
    Feature,
    Mode,
    Read,
    Record,
    Sample,
)
from sysprof_parsers.perf.reader import PerfReader
from tests.support.perf_builder import ORIGIN_NS, USUAL, PerfBuilder, chain
from tests.support.small_windows import small_windows

KERNEL = 0xFFFF_FFFF_8100_0000


@pytest.fixture
def opened(tmp_path):
    return lambda builder, **options: sysprof.open(builder.write(tmp_path / "built", **options))


def rows(table, *columns):
    return table.select(columns).collect().rows()


def stacks(trace):
    frames = trace.stacks.group_by("stack_id").agg("address", pl.col("truncated").first())
    return rows(trace.samples.join(frames, on="stack_id", maintain_order="left"), "address_right", "truncated")


def problems(trace):
    return dict(rows(trace.problems, "code", "count"))


def family(order="<"):
    builder = PerfBuilder(order)
    builder.name(None, 10, "shell")
    builder.map(None, 10, "/bin/shell", 0x1000)
    builder.sample(0, 10, 0x1010, chain=chain([0x1010, 0x1020]))
    builder.fork(10, 10, 11)
    builder.map(15, 10, "/lib/later.so", 0x1000)
    builder.sample(20, 11, 0x1010)
    builder.name(30, 11, "tool", is_exec=True)
    builder.sample(35, 11, 0x1010)
    builder.map(40, 11, "/bin/tool", 0x1000)
    builder.fork(45, 11, 11, tid=12)
    builder.sample(50, 11, 0x1010, tid=12)
    builder.name(55, 11, "worker", tid=12)
    builder.sample(60, 11, 0x1010, tid=12)
    builder.exit(65, 11, tid=12)
    builder.exit(70, 11)
    builder.fork(80, 10, 11)
    builder.sample(90, 11, 0x1010)
    return builder


FAMILY = [
    (0, "shell", "shell", "shell"),
    (20, "shell", "shell", "shell"),
    (35, "tool", "tool", None),
    (50, "tool", "tool", "tool"),
    (60, "tool", "worker", "tool"),
    (90, "shell", "shell", "later.so"),
]


def story(trace):
    return rows(trace.samples, "time_ns", "process", "thread", "module")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("compression", [None, Record.COMPRESSED, Record.COMPRESSED2])
def test_names_and_maps_are_those_of_the_moment(opened, order, pipe, compression):
    builder = family(order)
    builder.records.reverse()
    if compression:
        builder.compress(compression)
    trace = opened(builder, pipe=pipe)
    assert story(trace) == FAMILY
    assert rows(trace.processes, "pid", "start_ns", "end_ns") == [(10, None, None), (11, 10, 70), (11, 80, None)]
    assert trace.samples.filter(pid=11).collect()["process_key"].n_unique() == 2
    assert trace.info.hostname == "built"


def test_the_result_is_the_same_when_nothing_fits_in_memory(opened, monkeypatch):
    builder = family()
    for time_ns in range(2000):
        builder.sample(time_ns * 7919 % 1000, 10, 0x1000 + time_ns % 9, chain=chain([0x1000 + time_ns % 9, 0x1020]))
    whole = opened(builder)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    monkeypatch.setattr(load, "LATE_STACKS_FROM_BYTES", 0)
    with small_windows(300):
        spilled = opened(builder)
    assert story(spilled) == story(whole)
    assert stacks(spilled) == stacks(whole)
    is_late = pl.col("time_ns").map_batches(lambda times: times > 500, pl.Boolean, is_elementwise=True)
    assert spilled.events.filter(is_late).head(3).collect().equals(whole.events.filter(is_late).head(3).collect())
    assert rows(spilled.events, "event_id", "time_ns") == rows(whole.events, "event_id", "time_ns")
    assert rows(spilled.between(10, 11).payload("FORK"), "fields") == rows(
        whole.between(10, 11).payload("FORK"), "fields"
    )


@pytest.mark.parametrize("top", [sysprof.analysis.top_functions, sysprof.analysis.top_modules])
def test_self_times_build_no_stacks_and_are_those_of_the_whole_table(opened, monkeypatch, top):
    whole = top(opened(family()))
    monkeypatch.setattr(load, "LATE_STACKS_FROM_BYTES", 0)
    monkeypatch.setattr(Collection, "add_chains", lambda *_: pytest.fail("read the stacks"))
    trace, own = opened(family()), pl.exclude("^total_.*$")
    expected = whole.filter(pl.col("self_samples") > 0).select(own)
    assert sorted(top(trace, totals=False).select(own).rows()) == sorted(expected.rows())
    assert "missing_symbols" in view_of(trace).store.problems_so_far()["code"]


def test_the_parts_of_a_threads_folder_are_merged_by_time(tmp_path):
    builder = family()
    builder.features[Feature.DIRECTORY_FORMAT] = builder.layouts.u64.build(1)
    builder.records, rest = builder.records[:2], builder.records[2:]
    header = builder.write(tmp_path / "data")
    assert "missing_parts" in problems(sysprof.open(header))
    for number, part in enumerate([rest[1::2], [], rest[::2]]):
        (tmp_path / f"data.{number}").write_bytes(b"".join(part))
    assert story(sysprof.open(tmp_path)) == story(sysprof.open(header)) == FAMILY


@pytest.mark.thorough
def test_a_cut_at_any_byte_gives_the_records_before_it(tmp_path):
    builder = family()
    whole = builder.write(tmp_path / "whole").read_bytes()
    data_at = whole.index(builder.records[0])
    sample_ends = [whole.index(record) + len(record) for record in builder.records if record[0] == Record.SAMPLE]
    for size in [*range(0, len(whole), 89), *sample_ends, sample_ends[-1] - 1]:
        (tmp_path / "cut").write_bytes(whole[:size])
        if size < data_at:
            with pytest.raises(sysprof.Error, match=r"cut|empty"):
                sysprof.open(tmp_path / "cut")
        else:
            trace = sysprof.open(tmp_path / "cut")
            assert story(trace) == FAMILY[: sum(end <= size for end in sample_ends)]
            assert problems(trace).keys() & {"cut_short", "damaged_metadata"}


def test_a_file_that_is_overwritten_before_its_stacks_are_read_says_so(opened, monkeypatch):
    monkeypatch.setattr(load, "LATE_STACKS_FROM_BYTES", 0)
    trace, other = opened(family()), family()
    other.records.pop(2)
    opened(other)
    assert story(trace) == FAMILY
    for table in ("samples", "stacks"):
        with pytest.raises(sysprof.Error, match="changed since it was opened"):
            getattr(trace, table).collect()


@pytest.mark.parametrize("late_from_bytes", [0, load.LATE_STACKS_FROM_BYTES])
def test_deferred_user_frames_join_their_samples(opened, monkeypatch, late_from_bytes):
    monkeypatch.setattr(load, "LATE_STACKS_FROM_BYTES", late_from_bytes)
    builder = PerfBuilder()
    for time_ns, pid, cookie in [(0, 5, 71), (1, 5, 71), (2, 6, 71), (3, 5, 72)]:
        frames = [*chain(kernel=[KERNEL + time_ns]), DEFERRED_USER_FRAMES, cookie]
        builder.sample(time_ns, pid, KERNEL + time_ns, mode=Mode.KERNEL, chain=frames)
    builder.record(Record.CALLCHAIN_DEFERRED, 4, 5, cookie=71, chain=[0x10, 0x20])
    builder.record(Record.CALLCHAIN_DEFERRED, 5, 6, cookie=71, chain=[0x30])
    trace = opened(builder)
    joined = [[KERNEL, 0x10, 0x20], [KERNEL + 1, 0x10, 0x20], [KERNEL + 2, 0x30]]
    assert stacks(trace) == [*((frames, False) for frames in joined), ([KERNEL + 3], True)]
    assert trace.stacks.filter(address=0x30).collect()["kernel"].to_list() == [False]


def test_call_arguments_come_from_the_user_registers_of_kernel_samples(tmp_path):
    dx_si_di_r10 = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 18
    builder = PerfBuilder(sample_type=USUAL | Sample.REGS_USER, user_registers=1 | dx_si_di_r10)
    builder.features[Feature.ARCH] = builder.layouts.text.build(b"x86_64\0\0")
    for mode, abi in ((Mode.USER, 2), (Mode.KERNEL, 1), (Mode.KERNEL, 2)):
        registers = {"abi": abi, "values": [9, 30, 20, 10, 40], "simd": None}
        builder.sample(0, 5, 1, mode=mode, user_registers=registers, chain=chain([0x10]))
    table = Collection(PerfReader([builder.write(tmp_path / "built")])).call_arguments.of(np.arange(3))
    assert table.rows() == [(None,) * 4, (None,) * 4, (10, 20, 30, 40)]


def test_guest_samples_are_kept_and_never_get_host_modules(opened):
    builder = PerfBuilder()
    builder.map(None, -1, "[kernel.kallsyms]_text", KERNEL, 0x10000, KERNEL, Mode.KERNEL)
    builder.map(None, 5, "/bin/qemu", 0x1000)
    for mode, address in [
        (Mode.KERNEL, KERNEL),
        (Mode.GUEST_KERNEL, KERNEL),
        (Mode.USER, 0x1000),
        (Mode.GUEST_USER, 0x1000),
    ]:
        builder.sample(mode, 5, address, mode=mode, chain=[2**64 - 2176, KERNEL, 2**64 - 2560, 0x1000])
    trace = opened(builder)
    assert trace.samples.collect()["module"].to_list() == ["[kernel.kallsyms]", "qemu", None, None]
    assert rows(trace.stacks, "module") == [(None,), (None,)]


def test_a_module_that_claims_every_address_does_not_hide_the_kernel(opened):
    builder = PerfBuilder()
    builder.map(None, -1, "[kernel.kallsyms]_text", KERNEL, 0x10000, KERNEL, Mode.KERNEL)
    builder.map(None, -1, "[greedy]", 1, 2**64 - 2, 0, Mode.KERNEL)
    builder.sample(0, 5, KERNEL + 8, mode=Mode.KERNEL)
    assert rows(opened(builder).samples, "module") == [("[kernel.kallsyms]",)]


def test_data_that_is_mapped_over_code_replaces_it(opened):
    builder = PerfBuilder()
    builder.map(None, 5, "/lib/a.so", 0x1000, 0x3000, 0x500)
    builder.map(0, 5, "/var/data", 0x2000, misc=Mode.USER | MISC_DATA_MAPPING)
    builder.sample(1, 5, 0x1008, chain=chain([0x1008, 0x2008, 0x3008]))
    assert rows(opened(builder).stacks, "module", "module_offset") == [("a.so", 0x508), (None, None), ("a.so", 0x2508)]


def test_a_group_reading_weighs_each_member_by_its_advance(opened):
    options = {"sample_type": USUAL | Sample.READ, "read_format": Read.GROUP | Read.ID}
    builder = PerfBuilder(**options)
    builder.add_attr(type=HARDWARE, config=1, **options)
    for time_ns, values in enumerate([(10, 7), (25, 7), (30, 9)]):
        members = [{"value": value, "id": builder.id_of(attr)} for attr, value in enumerate(values)]
        builder.sample(time_ns, 5, 1, read={"count": 2, "members": members})
    found = rows(opened(builder).samples, "name", "weight", "cpu_ns")
    clock = [("cpu-clock", weight, weight) for weight in (10, 15, 5)]
    assert found == [clock[0], ("instructions", 7, None), *clock[1:], ("instructions", 2, None)]


def test_cycles_at_a_frequency_share_out_the_time_by_weight(opened):
    builder = PerfBuilder(type=HARDWARE, config=1)
    cycles = builder.add_attr(type=HARDWARE, period=1000, flags=AttrFlag.SAMPLE_ID_ALL | AttrFlag.FREQUENCY)
    builder.sample(0, 5, 1)
    builder.sample(1, 5, 1, attr=cycles, period=100)
    builder.sample(2_000_000, 5, 1, attr=cycles, period=300)
    assert rows(opened(builder).samples, "primary", "cpu_ns") == [(False, None), (True, 500_000), (True, 1_500_000)]


def test_the_tiny_first_periods_of_cycles_at_a_frequency_add_no_time(opened):
    builder = PerfBuilder(type=HARDWARE, period=1, flags=AttrFlag.SAMPLE_ID_ALL | AttrFlag.FREQUENCY)
    time_ns = 0
    for cycles in (2, 200, 20_000, 2_000_000, 2_000_000):
        time_ns += cycles // 2
        builder.sample(time_ns, 5, 1, period=cycles)
    assert rows(opened(builder).threads, "cpu_ns") == [(time_ns,)]


def test_a_process_that_execs_from_a_second_thread_ends(opened):
    builder = PerfBuilder()
    builder.fork(0, 1, 5)
    builder.fork(10, 5, 5, tid=6)
    builder.exit(20, 5)
    builder.name(30, 5, "next", is_exec=True)
    builder.exit(40, 5)
    trace = opened(builder)
    assert rows(trace.processes.filter(pid=5), "process", "start_ns", "end_ns") == [("next", 0, 40)]
    assert rows(trace.threads.filter(pid=5), "tid", "start_ns", "end_ns") == [(5, 0, 20), (6, 10, 30), (5, 30, 40)]


def attached(command_line):
    builder = PerfBuilder()
    words = [word.encode() + b"\0" for word in command_line.split()]
    builder.features[Feature.COMMAND_LINE] = builder.layouts.texts.build(words)
    for pid, name in ((5, "server"), (9, "perf-exec")):
        builder.name(None, pid, name)
    builder.name(None, 5, "worker", tid=6)
    builder.sample(800, 5, 1, tid=6)
    builder.fork(900, 5, 7)
    return builder


@pytest.mark.parametrize("options", ["-p 5 -- sleep 2", "-gp5 sleep 2", "--pid=4,5 -g ./load -p 9", "-F 99 -t 6"])
def test_the_subject_of_an_attached_perf_is_not_its_timer(opened, options):
    trace = opened(attached(f"perf record {options}"))
    assert dict(rows(trace.processes, "pid", "role")) == {5: "command", 7: "command", 9: "recorder"}
    assert trace.info.command_line.startswith("perf record")
    assert "unseen_edges" in problems(trace)


def test_an_option_of_the_workload_is_not_one_of_perf(opened):
    trace = opened(attached("perf record -g mkdir -p 5"))
    assert rows(trace.processes.filter(role="command"), "pid") == [(9,)]
    assert "unseen_edges" not in problems(trace)


def test_an_attached_recording_lasts_as_long_as_its_timer_where_its_start_is_stated(opened):
    builder = attached("perf record -k mono -p 5 -- sleep 2")
    clock = {"version": 1, "clock_id": 1, "wall_ns": 10**18, "clock_ns": ORIGIN_NS}
    builder.features[Feature.CLOCK_DATA] = builder.layouts.clock_data.build(clock)
    trace = opened(builder)
    assert (trace.info.duration_ns, rows(trace.samples, "time_ns")) == (2 * 10**9, [(800,)])
    assert "unseen_edges" not in problems(trace)


def test_a_perf_stat_file_is_called_what_it_is(opened):
    builder = PerfBuilder()
    builder.raw(Record.STAT, bytes(40))
    with pytest.raises(sysprof.Error, match="perf stat report"):
        opened(builder)


@pytest.mark.parametrize("block_bytes", [1000, stream.BLOCK_BYTES])
def test_compressed_records_whose_size_has_wrapped_are_read_whole(monkeypatch, block_bytes):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    trace = sysprof.open(Path(__file__).parents[3] / "fixtures" / "zstd-size-overflow.data")
    assert trace.events.filter(pl.col("kind").is_in(["switch", "wakeup"])).collect().height == 59_828
    assert not problems(trace).keys() & set(LOSSES)


def test_the_idle_thread_is_busy_while_it_serves_an_interrupt(tmp_path):
    builder = PerfBuilder()
    builder.map(None, -1, "[kernel.kallsyms]_text", KERNEL, 0x400, KERNEL, Mode.KERNEL)
    names = ["_text", "do_idle", "__do_softirq", "tcp_rcv", "_etext"]
    (tmp_path / "kallsyms").write_text("".join(f"{KERNEL + 0x100 * at:x} T {name}\n" for at, name in enumerate(names)))
    for time_ns, offsets in enumerate([[0x110], [0x310, 0x210, 0x110]]):
        frames = [KERNEL + offset for offset in offsets]
        builder.sample(time_ns, 0, frames[0], mode=Mode.KERNEL, chain=chain(kernel=frames))
    trace = sysprof.open(builder.write(tmp_path / "built"), kallsyms=tmp_path / "kallsyms")
    assert rows(trace.samples, "function", "idle") == [("do_idle", True), ("tcp_rcv", False)]


def test_what_is_skipped_or_lost_is_counted_once(opened):
    builder = PerfBuilder()
    builder.add_attr(config=2)
    builder.sample(0, 5, 1)
    builder.raw(55, bytes(16))
    builder.raw(Record.SAMPLE, builder.layouts.u64.build(builder.id_of(0)))
    builder.sample(1, 5, 1, identifier=999)
    builder.record(Record.LOST, 2, 5, lost=40)
    builder.record(Record.LOST_SAMPLES, None, 5, lost=40)
    trace = opened(builder)
    assert trace.samples.collect().height == 1
    found = {
        code: count for code, count in problems(trace).items() if code not in ("missing_symbols", "unmapped_samples")
    }
    assert found == {"unknown_records": 1, "malformed_records": 1, "unknown_event_id": 1, "lost_events": 40}
    assert trace.info.records == 6


def test_a_recording_without_times_keeps_its_order_and_says_so(opened):
    builder = PerfBuilder(sample_type=Sample.IP | Sample.TID)
    for name in ("first", "second"):
        builder.name(0, 5, name)
        builder.sample(0, 5, 1)
    trace = opened(builder)
    assert rows(trace.samples, "process") == [("first",), ("second",)]
    assert problems(trace)["no_timestamps"] == 2


@pytest.mark.parametrize(("piece_bytes", "code"), [(65_527, "unflushed_tail"), (60_000, "unread_bytes")])
def test_a_last_compressed_record_that_is_full_is_perfs_own_loss_and_no_damage(opened, piece_bytes, code):
    builder, random = PerfBuilder(), np.random.default_rng(1)
    for time_ns in range(30):
        builder.sample(time_ns, 5, 1, chain=chain(random.integers(2**62, size=1000).tolist()))
    builder.compress(Record.COMPRESSED, piece_bytes)
    del builder.records[3:]
    trace = opened(builder)
    assert 20 < trace.samples.collect().height < 30
    assert problems(trace).keys() & {"unflushed_tail", "unread_bytes"} == {code}


def test_compressed_records_that_expand_without_end_are_refused(opened):
    builder = PerfBuilder()
    builder.raw(Record.FINISHED_ROUND, b"")
    builder.records *= 3_000_000
    builder.compress(Record.COMPRESSED)
    with pytest.raises(sysprof.Error, match="which no recording does"):
        opened(builder)


def test_off_cpu_samples_are_no_cpu_time_and_do_not_stretch_the_trace(opened):
    builder = PerfBuilder(config=10, sample_type=USUAL | Sample.RAW)
    builder.add_attr()
    name = builder.layouts.event_update.build({"what": 2, "id": builder.id_of(0), "value": b"offcpu-time\0\0\0\0\0"})
    builder.raw(Record.EVENT_UPDATE, name)
    builder.sample(0, 5, 1, attr=1)
    builder.sample(70, 5, 1, attr=1)
    asleep = builder.layouts.off_cpu_raw.build({"pid": 8, "tid": 9, "period": 5000, "chain": chain([0x10, 0x20])})
    builder.sample(0, 5, 1, time=0xFFFFFFFF00000000, raw=asleep + bytes(4))
    trace = opened(builder, pipe=True)
    assert rows(trace.samples, "name", "time_ns", "tid", "weight", "cpu_ns")[-1] == ("offcpu-time", 70, 9, 5000, None)
    assert stacks(trace) == [([0x10, 0x20], False)]
    assert "impossible_times" not in problems(trace)


def test_stacks_answer_any_query_as_a_table_in_memory_would(opened):
    builder = PerfBuilder()
    for number in range(1, 9):
        builder.sample(number, 5, 1, chain=chain(range(number, 2 * number)))
    table = opened(builder).stacks
    is_odd = pl.col("stack_id").map_elements(lambda stack_id: bool(stack_id.bit_count() % 2), pl.Boolean)
    for query in (
        lambda stacks: stacks.head(7).filter(pl.col("stack_id") > 0),
        lambda stacks: stacks.filter(pl.col("depth") > 1).head(7),
        lambda stacks: stacks.filter(is_odd).select("address"),
        lambda stacks: stacks.filter(stack_id=-5),
    ):
        assert query(table).collect().equals(query(table.collect().lazy()).collect())
