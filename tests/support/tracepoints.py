"""A perf.data of tracepoints from a few calls, for what a live kernel will not do on request. Times are in µs."""

import struct

import sysprof
from sysprof_parsers.perf.codes import Feature, Mode, Record, Sample
from sysprof_parsers.perf.tracing_data import tracing_data_layout
from tests.support.perf_builder import USUAL, PerfBuilder, chain

US = 1000
_TRACEPOINT, _TEXT_BYTES, _KERNEL = 2, 32, 0xFFFFFFFF81000000
STATES_6_1 = '{ 0x01, "S" }, { 0x02, "D" }, { 0x04, "T" }, { 0x10, "X" }, { 0x20, "Z" }, { 0x80, "I" }'
RUNNABLE, SLEEPING, BLOCKED, DEAD = 0, 1, 2, 0x10


class Tracepoints:
    def __init__(self, *, system_wide=True, tids=(10, 20, 30), states=STATES_6_1):
        self.builder = PerfBuilder()
        self._formats, self._functions, self._states = {}, ["_text"], states
        self.builder.map(None, -1, "[kernel.kallsyms]_text", _KERNEL, 1 << 20, _KERNEL, Mode.KERNEL)
        for tid in tids:
            self.builder.name(None, tid, f"t{tid}")
        # Time zero. A sample of the idle thread shows that the recording is system-wide.
        self.sample(0, 0 if system_wide else 999, cpu=7)

    def sample(self, us, tid, cpu=0):
        self.builder.sample(us * US, tid, 0x1000 if tid else _KERNEL, cpu=cpu, mode=Mode.USER if tid else Mode.KERNEL)

    def event(self, us, name, tid=10, /, *, cpu=0, flags=0, kernel="", user=(), **fields):
        """`kernel` names the kernel's frames, leaf first. Each event of a name has the same fields."""
        fields = {"common_flags": flags, "common_pid": fields.pop("kernel_tid", tid), **fields}
        if name not in self._formats:
            attr = self.builder.add_attr(
                type=_TRACEPOINT, config=len(self._formats) + 1, sample_type=USUAL | Sample.RAW
            )
            self._formats[name] = attr, self._format(name, fields)
        raw = b"".join(
            struct.pack(f"{_TEXT_BYTES}s", value.encode()) if isinstance(value, str) else struct.pack("<q", value)
            for value in fields.values()
        )
        frames = chain(user, [self._address(function) for function in kernel.split()])
        ip = frames[1] if frames else 0x1000
        mode = Mode.KERNEL if kernel else Mode.USER
        attr = self._formats[name][0]
        self.builder.sample(us * US, tid, ip, attr=attr, mode=mode, cpu=cpu, period=1, chain=frames, raw=raw + bytes(4))

    def switch(self, us, prev, state, next_, **more):
        fields = {"prev_pid": prev, "prev_state": state, "next_pid": next_}
        self.event(us, "sched:sched_switch", more.pop("tid", prev), **fields, **more)

    def wake(self, us, waker, tid, **more):
        self.event(us, "sched:sched_waking", waker, pid=tid, **more)

    def block(self, us, what, rwbs, sector, sectors, tid=10, **more):
        self.event(us, f"block:block_{what}", tid, dev=8 << 20, sector=sector, nr_sector=sectors, rwbs=rwbs, **more)

    def lose(self, us, cpu=0):
        self.builder.record(Record.LOST, us * US, 0, lost=5, cpu=cpu)

    def open(self, folder):
        systems = [
            {"name": name.partition(":")[0].encode(), "formats": [text.encode()]}
            for name, (_, text) in self._formats.items()
        ]
        symbols = "".join(f"{self._address(name) - 16:x} T {name}\n" for name in [*self._functions, "_etext"])
        body = {"long_size": 8, "page_size": 4096, "header_page": b"", "header_event": b"", "ftrace": []}
        body |= {"systems": systems, "kallsyms": symbols.encode()}
        data = tracing_data_layout().build({"version": b"0.6", "big_endian": False, "body": body})
        self.builder.features[Feature.TRACING_DATA] = data
        return sysprof.open(self.builder.write(folder / "built.data"))

    def _address(self, function):
        if function not in self._functions:
            self._functions.append(function)
        return _KERNEL + 256 * self._functions.index(function) + 16

    def _format(self, name, fields):
        lines, offset = [f"name: {name.partition(':')[2]}", f"ID: {len(self._formats) + 1}"], 0
        for field, value in fields.items():
            is_text = isinstance(value, str)
            declaration, size = (f"char {field}[{_TEXT_BYTES}]", _TEXT_BYTES) if is_text else (f"long {field}", 8)
            lines.append(f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{int(not is_text)};")
            offset += size
        return "\n".join([*lines, f"print fmt: {self._states}"])


def rows(table, *columns):
    """Rows with times in µs."""
    found = table.select(columns).collect()
    return found.with_columns(found[name] // US for name in columns if name.endswith("_ns")).rows()


def problem_counts(trace):
    return dict(trace.problems.select("code", "count").collect().rows())
