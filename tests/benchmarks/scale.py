"""Grows a trace in one direction at a time. Linear work grows no faster than the file."""

import struct
import sys

import numpy as np

from sysprof_parsers.perf.codes import Mode, Record
from sysprof_parsers.perf.reader import PerfReader
from tests.benchmarks.timing import SYSPROF, TUI_ON_EVERY_TAB, print_heading, print_row, timed
from tests.support.perf_builder import ORIGIN_NS, PerfBuilder, chain

CODE = 0x400000


def _add_samples(builder, times_ns, pids, frames, cpus=0):
    """The layout of `perf_builder.USUAL`, for many samples at once."""
    words = np.zeros((len(frames), 9 + frames.shape[1]), np.uint64)
    header = struct.unpack("<Q", struct.pack("<IHH", Record.SAMPLE, Mode.USER, 8 * words.shape[1]))[0]
    start = (header, builder.id_of(0), frames[:, 0], pids << 32 | pids, ORIGIN_NS + times_ns, cpus, 1000)
    for column, values in enumerate((*start, frames.shape[1] + 1, chain([0])[0])):
        words[:, column] = values
    words[:, 9:] = frames
    builder.records.append(words.tobytes())


def _frames(count, depth, choices=4096):
    return CODE + 16 * np.random.default_rng(1).integers(choices, size=(count, depth))


def _started():
    builder = PerfBuilder()
    builder.name(None, 2, "parent")
    builder.map(None, 2, "/bin/parent", CODE, 1 << 20)
    return builder


def processes(count):
    builder = _started()
    for number in range(count):
        pid, time_ns = 100 + number % 30_000, 10_000 * number
        builder.fork(time_ns, 2, pid)
        builder.name(time_ns + 1, pid, f"tool{number % 50}", is_exec=True)
        for place, path in enumerate((f"/bin/tool{number % 50}", "/lib/libc.so.6", "/lib/ld.so")):
            builder.map(time_ns + 2, pid, path, CODE + (number << 24) + (place << 20), 1 << 20)
        builder.exit(time_ns + 9000, pid)
    numbers = np.arange(count).repeat(3)
    _add_samples(
        builder, 10_000 * numbers + 5000, 100 + numbers % 30_000, _frames(3 * count, 6) + (numbers[:, None] << 24)
    )
    return builder


def cpus(count):
    builder, numbers = _started(), np.arange(8000 * count)
    for cpu in range(count):
        builder.fork(0, 2, 100 + cpu)
    # Each CPU's buffer is written in turn, so time runs backwards all through the file.
    cpu, tick = numbers // 500 % count, numbers // (500 * count) * 500 + numbers % 500
    _add_samples(builder, 1000 * tick + cpu + 1, 100 + cpu, _frames(len(numbers), 4, 8), cpu)
    return builder


def mappings(count):
    builder = _started()
    for number in range(count):
        builder.map(number, 2, f"/lib/plugin{number}.so", CODE + (number << 16), 1 << 16)
    numbers = np.arange(5 * count)
    _add_samples(builder, count + numbers, 2, _frames(len(numbers), 4, count << 12))
    return builder


def depth(frames):
    builder = _started()
    _add_samples(builder, 1000 * np.arange(10_000), 2, _frames(10_000, frames, 64))
    return builder


def stacks(count):
    builder = _started()
    _add_samples(builder, 1000 * np.arange(count), 2, _frames(count, 12))
    return builder


DIRECTIONS = (
    (processes, 100_000, "short processes"),
    (cpus, 256, "CPUs"),
    (mappings, 100_000, "mappings"),
    (depth, 1000, "frames in each of 10,000 stacks"),
    (stacks, 1_000_000, "distinct stacks"),
)


def write_repeated(source, target, times):
    """A recording whose samples come again and again, each time after the last."""
    reader = PerfReader([source])
    layouts, span_ns = reader.metadata.layouts, int(np.ptp([t for b in reader for t in b.rows["time"][[0, -1]] if t]))
    with source.open("rb") as old, target.open("wb") as new:
        header = layouts.file_header.parse_stream(old)
        old.seek(0)
        new.write(old.read(header.data.offset + header.data.size))
        for number in range(1, times):
            for batch in PerfReader([source]):
                rows = batch.rows[batch.rows["type"] == Record.SAMPLE]
                time_at = rows["offset"] + batch.plans.per_attr["time"][rows["attr"]]
                batch.data[: len(batch.data) & ~7].view(np.int64)[time_at // 8] += number * (span_ns + 10**8)
                kept = np.repeat(batch.rows["type"] == Record.SAMPLE, batch.rows["size"])
                new.write(batch.data[: len(kept)][kept].data)
        added_bytes = new.tell() - old.tell()
        for _ in range(int.from_bytes(header.features).bit_count()):
            section = layouts.section.parse_stream(old)
            new.write(layouts.section.build({"offset": section.offset + added_bytes, "size": section.size}))
        new.write(old.read())
        header.data.size += added_bytes
        new.seek(0)
        new.write(layouts.file_header.build(header))


def print_table(inputs):
    saved, output = inputs.folder / "saved.sysprof", inputs.folder / "output"

    def run(path):
        commands = (["report", path], ["import", path, "-o", saved, "--force"], ["report", saved])
        return [timed([SYSPROF, *words], output) for words in commands]

    def row(title, small, large, factor):
        cells = [title]
        for before, after in zip(run(small), run(large), strict=True):
            cells.append(f"{after.seconds:.1f} s ({after.seconds / before.seconds:.1f}×), {after.peak_mib:,} MiB")
        print_row(*cells, f"{factor}×")

    print_heading("Trace", "`report`", "`import`", "`report`, saved", "Size")
    timed([SYSPROF, "report", inputs.churn()], output)
    for make, size, noun in DIRECTIONS:
        small, large = (
            inputs.made(f"{make.__name__}-{count}.data", lambda out, m=make, n=count: m(n).write(out))
            for count in (size // 4, size)
        )
        row(f"{size:,} {noun}", small, large, 4)
    tenfold = inputs.made("churn-tenfold.data", lambda out: write_repeated(inputs.churn(), out, 10))
    row("20 million samples", inputs.churn(), tenfold, 10)
    tui = timed([sys.executable, "-c", TUI_ON_EVERY_TAB, saved], output)
    print(f"\nThe TUI on the last of these, saved, through every tab: {tui.peak_mib:,} MiB")
