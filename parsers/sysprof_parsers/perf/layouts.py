"""Every binary layout of perf.data, in either byte order.

The attr and the kernel's records follow `perf_event_attr` and the comments of `enum perf_event_type` in Linux's
include/uapi/linux/perf_event.h. The header and the features follow tools/perf/Documentation/perf.data-file-format.txt.
"""

from functools import cache
from typing import Any, TypeAlias

import construct as c

from sysprof_parsers.perf.codes import REGISTERS_ABI_SIMD, Branch, Read, Record, Sample

Layout: TypeAlias = "c.Construct[Any, Any]"


class Layouts:
    """`order` is `<` or `>`."""

    def __init__(self, order: str) -> None:
        self.order = order
        u16, u32, i32, u64 = (c.FormatField(order, code) for code in "HLlQ")
        self.u16, self.u32, self.i32, self.u64 = u16, u32, i32, u64

        self.section = section = c.Struct("offset" / u64, "size" / u64)
        self.pipe_header = c.Struct("magic" / c.Bytes(8), "size" / u64)
        self.file_header = c.Struct(
            *self.pipe_header.subcons, "attr_stride" / u64, "attrs" / section, "data" / section,
            "event_types" / section, "features" / c.Bytes(32),
        )  # fmt: skip
        self.attr = c.Struct(
            "type" / u32, "size" / u32, "config" / u64, "period" / u64, "sample_type" / u64, "read_format" / u64,
            "flags" / u64, "wakeup" / u32, "breakpoint_type" / u32, "config1" / u64, "config2" / u64,
            "branch_sample_type" / u64, "user_registers" / u64, "user_stack_bytes" / u32, "clock_id" / i32,
            "interrupt_registers" / u64, "aux_watermark" / u32, "max_stack" / u16, c.Padding(2),
        )  # fmt: skip
        self.event_type = c.Struct("config" / u64, "name" / c.GreedyBytes)
        self.record_header = c.Struct("type" / u32, "misc" / u16, "size" / u16)
        self._declare_features()
        self._declare_kernel_records()

    def _declare_features(self) -> None:
        u32, u64 = self.u32, self.u64
        self.text = text = c.Prefixed(u32, c.GreedyBytes)
        self.texts = c.PrefixedArray(u32, text)
        self.cpu_counts = c.Struct("available" / u32, "online" / u32)
        self.capabilities = c.PrefixedArray(u32, c.Struct("name" / text, "value" / text))
        self.clock_data = c.Struct("version" / u32, "clock_id" / u32, "wall_ns" / u64, "clock_ns" / u64)
        description = c.Struct(
            "attr" / c.Bytes(c.this._.attr_size), "id_count" / u32, "name" / text, "ids" / c.Bytes(c.this.id_count * 8)
        )
        self.event_descriptions = c.Struct("count" / u32, "attr_size" / u32, "events" / description[c.this.count])
        self.build_id = c.Struct(
            "pid" / self.i32, "id" / c.Bytes(20), "id_size" / c.Byte, c.Padding(3), "path" / c.GreedyBytes
        )
        self.feature_record = c.Struct("feature" / u64, "body" / c.GreedyBytes)
        self.event_update = c.Struct("what" / u64, "id" / u64, "value" / c.GreedyBytes)
        self.compressed2 = c.Prefixed(u64, c.GreedyBytes)
        self.simpleperf_event_ids = c.PrefixedArray(u64, c.Struct("attr" / u64, "id" / u64))

    def _declare_kernel_records(self) -> None:
        """Bodies. A last field of GreedyBytes is text that ends with a NUL."""
        u16, u32, i32, u64, text = self.u16, self.u32, self.i32, self.u64, c.GreedyBytes
        mapping = ("pid" / i32, "tid" / i32, "start" / u64, "size" / u64, "file_offset" / u64)
        task = c.Struct("pid" / i32, "parent_pid" / i32, "tid" / i32, "parent_tid" / i32, "time" / u64)
        throttle = c.Struct("time" / u64, "id" / u64, "stream_id" / u64)
        # MMAP2 holds one of these two in its field `file`.
        self.file_by_inode = c.Struct("major" / u32, "minor" / u32, "inode" / u64, "generation" / u64)
        self.file_by_build_id = c.Struct("id_size" / c.Byte, c.Padding(3), "id" / c.Bytes(20))
        self.bodies: dict[int, c.Struct] = {
            Record.MMAP: c.Struct(*mapping, "path" / text),
            Record.MMAP2: c.Struct(*mapping, "file" / c.Bytes(24), "protection" / u32, "flags" / u32, "path" / text),
            Record.LOST: c.Struct("id" / u64, "lost" / u64),
            Record.LOST_SAMPLES: c.Struct("lost" / u64),
            Record.COMM: c.Struct("pid" / i32, "tid" / i32, "name" / text),
            Record.EXIT: task,
            Record.FORK: task,
            Record.THROTTLE: throttle,
            Record.UNTHROTTLE: throttle,
            Record.AUX: c.Struct("offset" / u64, "size" / u64, "flags" / u64),
            Record.ITRACE_START: c.Struct("pid" / i32, "tid" / i32),
            Record.SWITCH: c.Struct(),
            Record.SWITCH_CPU_WIDE: c.Struct("other_pid" / i32, "other_tid" / i32),
            Record.KSYMBOL: c.Struct("start" / u64, "size" / u32, "type" / u16, "flags" / u16, "name" / text),
            Record.CGROUP: c.Struct("id" / u64, "path" / text),
        }
        self.deferred_chain = c.Struct("cookie" / u64, "chain" / c.PrefixedArray(u64, u64))
        self.off_cpu_raw = c.Struct("pid" / i32, "tid" / i32, "period" / u64, "chain" / c.PrefixedArray(u64, u64))

    def sample_start(self, sample_type: int) -> c.Struct:
        """The fields of a sample that lie at fixed offsets."""
        order = (Sample.IDENTIFIER, Sample.IP, Sample.TID, Sample.TIME, Sample.ADDR, Sample.ID, Sample.STREAM_ID)
        return self._selected(sample_type, (*order, Sample.CPU, Sample.PERIOD))

    def trailer(self, sample_type: int) -> c.Struct:
        """What ends the other kernel records, under `sample_id_all`."""
        order = (Sample.TID, Sample.TIME, Sample.ID, Sample.STREAM_ID, Sample.CPU, Sample.IDENTIFIER)
        return self._selected(sample_type, order)

    def sample_costs(self, sample_type: int) -> c.Struct:
        """The words between the stack dump and the interrupt registers."""
        weight = Sample.WEIGHT if sample_type & Sample.WEIGHT else Sample.WEIGHT_STRUCT
        return self._selected(sample_type, (weight, Sample.DATA_SRC, Sample.TRANSACTION))

    def sample_places(self, sample_type: int) -> c.Struct:
        """The words after the interrupt registers."""
        order = (Sample.PHYS_ADDR, Sample.CGROUP, Sample.DATA_PAGE_SIZE, Sample.CODE_PAGE_SIZE)
        return self._selected(sample_type, order)

    def read_parts(self, read_format: int) -> tuple[c.Struct, c.Struct]:
        """What a counter reading starts with, and what follows for each counter."""

        def words(*names: tuple[int, str]) -> list[Layout]:
            return [name / self.u64 for bit, name in names if read_format & bit]

        times = words((Read.TIME_ENABLED, "time_enabled"), (Read.TIME_RUNNING, "time_running"))
        details = words((Read.ID, "id"), (Read.LOST, "lost"))
        if read_format & Read.GROUP:
            return c.Struct("count" / self.u64, *times), c.Struct("value" / self.u64, *details)
        return c.Struct(), c.Struct("value" / self.u64, *times, *details)

    def sample(self, attr: Any) -> c.Struct:
        """A whole sample. The compiled decoder is tested against this."""
        u64, kind = self.u64, attr.sample_type
        head, member = self.read_parts(attr.read_format)
        members = member[c.this.count if attr.read_format & Read.GROUP else 1]
        branches = c.Struct(
            "count" / u64,
            "hardware_index" / c.If(bool(attr.branch_sample_type & Branch.HW_INDEX), u64),
            "entries" / c.Struct("source" / u64, "target" / u64, "flags" / u64)[c.this.count],
            "counters" / c.If(bool(attr.branch_sample_type & Branch.COUNTERS), u64[c.this.count]),
        )
        stack = c.Struct("size" / u64, "bytes" / c.Bytes(c.this.size), "used" / c.If(c.this.size != 0, u64))
        variable = (
            (Sample.READ, "read" / c.Struct(*head.subcons, "members" / members)),
            (Sample.CALLCHAIN, "chain" / c.PrefixedArray(u64, u64)),
            (Sample.RAW, "raw" / c.Prefixed(self.u32, c.GreedyBytes)),
            (Sample.BRANCH_STACK, "branches" / branches),
            (Sample.REGS_USER, "user_registers" / self._registers(attr.user_registers)),
            (Sample.STACK_USER, "stack" / stack),
        )
        return c.Struct(
            *self.sample_start(kind).subcons,
            *(field for bit, field in variable if kind & bit),
            *self.sample_costs(kind).subcons,
            "interrupt_registers" / c.If(bool(kind & Sample.REGS_INTR), self._registers(attr.interrupt_registers)),
            *self.sample_places(kind).subcons,
            "aux" / c.If(bool(kind & Sample.AUX), c.Prefixed(u64, c.GreedyBytes)),
        )

    def _registers(self, mask: int) -> Layout:
        u64, this = self.u64, c.this
        simd = c.Struct(
            "vectors" / u64, "vector_words" / u64, "predicates" / u64, "predicate_words" / u64,
            "words" / u64[this.vectors * this.vector_words + this.predicates * this.predicate_words],
        )  # fmt: skip
        return c.Struct(
            "abi" / u64,
            "values" / c.If(this.abi != 0, u64[mask.bit_count()]),
            "simd" / c.If(lambda context: context.abi & REGISTERS_ABI_SIMD, simd),
        )

    def _selected(self, sample_type: int, order: tuple[Sample, ...]) -> c.Struct:
        halves = {Sample.TID: ("pid" / self.i32, "tid" / self.i32), Sample.CPU: ("cpu" / self.i32, c.Padding(4))}
        chosen = (bit for bit in order if sample_type & bit)
        return c.Struct(*(field for bit in chosen for field in halves.get(bit, [str(bit.name).lower() / self.u64])))


@cache
def layouts(order: str) -> Layouts:
    return Layouts(order)


def offsets_in(layout: c.Struct, start: int = 0) -> dict[str, int]:
    """Where each named field begins. Only the last one may vary in size."""
    offsets = {}
    for field in layout.subcons:
        if field.name:
            offsets[field.name] = start
        if field is not layout.subcons[-1]:
            start += field.sizeof()
    return offsets


def until_nul(text: bytes) -> str:
    return text.partition(b"\0")[0].decode(errors="replace")
