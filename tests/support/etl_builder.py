"""Writes ETL files, for the cases that no real trace shows. Times are nanoseconds from the log header's.

    etl = EtlBuilder()
    etl.process(100, "app.exe", tids=[104])
    etl.sample(1_000_000, 104, [0x401000, 0x402000])
    trace = sysprof.open(etl.write(path))

`write_large` makes a trace of any size, quickly.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import construct as c
import numpy as np

from sysprof_parsers.etl import compact_switches, dotnet_events, headers, machine_events
from sysprof_parsers.etl.kernel_events import kernel_event
from sysprof_parsers.etl.values import POINTERS, Number, Repeat
from tests.support.etl_builder_xpress import compressed

MS = 1_000_000
START_FILETIME = 133_500_000_000_000_000  # in January 2024
KERNEL, NTDLL, APP = 0xFFFF_F800_0000_0000, 0x7FFC_0000_0000, 0x1_4000_0000
READY, TERMINATED, WAITING = 1, 4, 5
USER_REQUEST = 6

_NEWEST_VERSIONS = {0x01: 3, 0x03: 4, 0x04: 3, 0x05: 3, 0x0B: 3, 0x14: 3}
_TYPES = {(kind.layout, kind.pointer_bytes): number for number, kind in headers.HEADERS.items()}


def packed(layout, **values):
    """The fields that are not given are 0 or empty."""
    unknown = values.keys() - {field.name for field in layout.subcons}
    assert not unknown, unknown

    def blank(field):
        return 0 if isinstance(field, Number) else [] if isinstance(field, Repeat) else None

    return layout.build({field.name: blank(field.subcon) for field in layout.subcons if field.name} | values)


def item(kind, data, more=False):
    padded = data + bytes(-len(data) % 8)
    return packed(headers.ITEM, size=8 + len(padded), type=kind, more=more, data_size=len(data)) + padded


@cache
def _hooks():
    groups = (0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x08, 0x0B, 0x0F, 0x14, 0x18)
    # Backwards, so that an image's load gets the group of processes, as Windows has it.
    return {kernel_event(g, opcode, 2, 8)[0]: (g, opcode) for g in reversed(groups) for opcode in range(128)}


class EtlBuilder:
    """`header` overrides fields of the log header."""

    def __init__(self, *, pointer_bytes=8, hertz=10**7, origin_ticks=1 << 40, buffer_bytes=1 << 16, **header):
        self.pointer_bytes, self.hertz, self.origin_ticks = pointer_bytes, hertz, origin_ticks
        self.buffer_bytes, self.header = buffer_bytes, header
        self.records = defaultdict(list)
        """By CPU: each record's time and bytes."""

    def ticks(self, time_ns):
        return self.origin_ticks + time_ns * self.hertz // 10**9

    def add(self, time_ns, record, cpu=0):
        self.records[cpu].append((time_ns, record + bytes(-len(record) % 8)))

    def record(self, layout, time_ns, payload, **fields):
        common = {"type": _TYPES[layout, self.pointer_bytes], "marker": headers.MARKER, "time": self.ticks(time_ns)}
        return packed(layout, size=layout.sizeof() + len(payload), **common | fields) + payload

    def kernel(self, name, time_ns, *, cpu=0, by=None, version=None, payload=None, header=headers.SYSTEM, **fields):
        """`by` is the pid and tid in the header. Without it, the header is of the kind that has none."""
        group, opcode = _hooks()[name]
        version = _NEWEST_VERSIONS.get(group, 2) if version is None else version
        if payload is None:
            payload = packed(kernel_event(group, opcode, version, self.pointer_bytes)[1], **fields)
        hook = {"version": version, "opcode": opcode, "group": group}
        ids = {"pid": by[0], "tid": by[1]} if by else {}
        self.add(time_ns, self.record(header if by else headers.PERFINFO, time_ns, payload, **hook, **ids), cpu)

    def merged(self, provider, opcode, time_ns, *, payload=None, **fields):
        """One of the records that merging adds."""
        if payload is None:
            layout = machine_events.added_by_merging(provider, POINTERS[self.pointer_bytes])[1][opcode][1]
            payload = packed(c.Struct(*layout), **fields)
        self.add(
            time_ns, self.record(headers.CLASSIC, time_ns, payload, provider=provider, opcode=opcode, pid=-1, tid=-1)
        )

    def event(self, provider, time_ns, payload=b"", *, by=(100, 104), items=None, flags=0, **fields):
        """Of a provider in user mode. `items` are extended items by type."""
        parts = [item(kind, data, index + 1 < len(items)) for index, (kind, data) in enumerate((items or {}).items())]
        fields |= {"provider": provider, "pid": by[0], "tid": by[1], "flags": flags | bool(parts)}
        self.add(time_ns, self.record(headers.EVENT, time_ns, b"".join(parts) + payload, **fields))

    def dotnet(self, event_id, time_ns, by=(100, 104), **fields):
        layout = dotnet_events.dotnet_event(dotnet_events.RUNTIME, event_id, self.pointer_bytes)[1]
        self.event(dotnet_events.RUNTIME, time_ns, packed(layout, **fields), by=by, id=event_id)

    def process(self, pid, name, time_ns=0, event="DCStart", *, tids=(), **fields):
        self.kernel(f"Process/{event}", time_ns, ProcessID=pid, ImageFileName=name, **fields)
        for tid in tids:
            self.kernel(f"Thread/{event}", time_ns, ProcessID=pid, ThreadID=tid)

    def image(self, pid, path, base, time_ns=0, event="DCStart", *, size=1 << 20, **fields):
        self.kernel(f"Image/{event}", time_ns, ProcessID=pid, FileName=path, ImageBase=base, ImageSize=size, **fields)

    def interval(self, interval_ns=MS, time_ns=0, event="CollectionStart", **fields):
        self.kernel(f"PerfInfo/{event}", time_ns, NewInterval=interval_ns // 100, **fields)

    def stack(self, time_ns, tid, frames, *, cpu=0, pid=100, logged_ns=None):
        owner = {"EventTime": self.ticks(time_ns), "ProcessID": pid, "ThreadID": tid}
        self.kernel("StackWalk/Stack", logged_ns or time_ns, cpu=cpu, Frames=frames, **owner)

    def sample(self, time_ns, tid, frames, *, cpu=0, **fields):
        """With a stack if `frames` is a list, and without if it is one address."""
        address = frames if isinstance(frames, int) else frames[0]
        self.kernel(
            "PerfInfo/Sample", time_ns, cpu=cpu, InstructionPointer=address, ThreadID=tid, **{"Count": 1} | fields
        )
        if not isinstance(frames, int):
            self.stack(time_ns, tid, frames, cpu=cpu)

    def switch(self, time_ns, old, new, state=WAITING, reason=USER_REQUEST, *, cpu=0, frames=None):
        """`frames` is the stack of the new thread."""
        fields = {"OldThreadID": old, "NewThreadID": new, "OldThreadState": state, "OldThreadWaitReason": reason}
        self.kernel("Thread/CSwitch", time_ns, cpu=cpu, version=2, **fields)
        if frames:
            self.stack(time_ns, new, frames, cpu=cpu)

    def ready(self, time_ns, tid, *, by=None, cpu=0, from_dpc=False):
        payload = packed(kernel_event(*_hooks()["Thread/ReadyThread"], 2, 8)[1], AwakenedThreadID=tid, Flags=from_dpc)
        self.kernel("Thread/ReadyThread", time_ns, cpu=cpu, by=by, version=2, payload=payload + b"\0")

    def compact_switches(self, time_ns, tids, packets, *, cpu=0, base_priority=8):
        """A packet is a dict of the fields in `compact_switches.PACKETS`."""
        body = b""
        for packet in packets:
            word = shift = 0
            for name, width in compact_switches.PACKETS[packet["form"]].items():
                word, shift = word | packet.get(name, 0) << shift, shift + width
            body += word.to_bytes(shift // 8, "little")
        tables = {"tids": [*tids, *[0] * (16 - len(tids))], "base_priorities": [base_priority] * 16}
        payload = compact_switches.BATCH.build({"first_time": self.ticks(time_ns), "packets": body, **tables})
        self.kernel("Thread/CompactCSwitch", time_ns, cpu=cpu, version=2, payload=payload)

    def buffer(self, body, cpu=0, *, compress=False, flags=0, kind=0):
        end, flags = headers.BUFFER_BYTES + len(body), flags | headers.WIDE_CPU | compress * headers.COMPRESSED
        body = compressed(body) if compress else body.ljust(self.buffer_bytes - headers.BUFFER_BYTES, b"\xff")
        fields = {"size": headers.BUFFER_BYTES + len(body), "saved_end": end, "end": end}
        return packed(headers.BUFFER, cpu=cpu, flags=flags, type=kind, **fields) + body

    def buffers(self, compress=False):
        """All but the first, in the order in which they filled up."""
        filled = []
        for cpu, records in self.records.items():
            bodies = [[0, bytearray()]]
            for time_ns, record in sorted(records, key=lambda entry: entry[0]):
                if headers.BUFFER_BYTES + len(bodies[-1][1]) + len(record) > self.buffer_bytes:
                    bodies.append([0, bytearray()])
                bodies[-1] = [time_ns, bodies[-1][1] + record]
            filled += [(time_ns, self.buffer(bytes(body), cpu, compress=compress)) for time_ns, body in bodies]
        return [buffer for _, buffer in sorted(filled, key=lambda entry: entry[0])]

    def first_buffer(self, other_buffers):
        fields = {
            "BufferSize": self.buffer_bytes, "Version": 0x0501000A, "ProviderVersion": 22621, "PerfFreq": self.hertz,
            "NumberOfProcessors": max(self.records, default=0) + 1, "PointerSize": self.pointer_bytes,
            "BuffersWritten": other_buffers + 1, "StartBuffers": 1, "CPUSpeed": 3000, "SessionName": "NT Kernel Logger",
            "BootTime": START_FILETIME - 10**11, "StartTime": START_FILETIME, "EndTime": START_FILETIME + 10**9,
            "ReservedFlags": headers.PERFORMANCE_COUNTER,
        }  # fmt: skip
        payload = packed(headers.log_header(self.pointer_bytes), **fields | self.header)
        record = self.record(headers.SYSTEM, 0, payload, version=2, pid=-1, tid=-1)
        return self.buffer(record + bytes(-len(record) % 8), kind=4)

    def write(self, path, buffers=None, *, compress=False):
        buffers = self.buffers(compress) if buffers is None else buffers
        Path(path).write_bytes(self.first_buffer(len(buffers)) + b"".join(buffers))
        return path


@dataclass(frozen=True)
class Planted:
    records: int
    switches: int
    samples_per_pid: dict


_THREADS_PER_CPU, _TURNS_PER_BUFFER, _LEAVES = 12, 96, 64
_LEAF_MARK = 0x5A5A << 48


def write_large(path, size_bytes, *, cpus=8):
    """A busy machine. Each millisecond on each CPU has a wake-up, a switch and a sample, the last two with stacks.

    Each CPU's buffer is built once, and then repeated with later times and other leaves.
    """
    etl, random = EtlBuilder(NumberOfProcessors=cpus), np.random.default_rng(1)
    etl.interval()
    etl.image(0, r"\SystemRoot\system32\ntoskrnl.exe", KERNEL)
    templates, samples_per_round = [], Counter()
    for cpu in range(cpus):
        pid, busy = 1000 * (cpu + 1), EtlBuilder()
        tids = [pid + 4 * (number + 1) for number in range(_THREADS_PER_CPU)]
        etl.process(pid, f"worker{cpu}.exe", tids=tids)
        etl.image(pid, rf"C:\work\worker{cpu}.exe", APP)
        etl.image(pid, r"C:\Windows\System32\ntdll.dll", NTDLL)
        for turn in range(_TURNS_PER_BUFFER):
            time_ns, old, new = (turn + 1) * MS, tids[turn % len(tids) - 1], tids[turn % len(tids)]
            callers = [*(APP + 16 * random.integers(4096, size=random.integers(8, 28))).tolist(), NTDLL + 0x100]
            busy.ready(time_ns, new, by=(pid, old))
            busy.switch(time_ns + 1000, old, new, frames=[KERNEL + 0x1000, KERNEL + 0x2000, NTDLL + 0x200, *callers])
            busy.sample(time_ns + MS // 2, new, [_LEAF_MARK + turn, *callers])
        samples_per_round[pid] = _TURNS_PER_BUFFER
        words = np.frombuffer(etl.buffer(b"".join(record for _, record in busy.records[0]), cpu), "<u8")
        times = np.flatnonzero((words >= etl.ticks(MS)) & (words < etl.ticks((_TURNS_PER_BUFFER + 1) * MS)))
        leaves = np.flatnonzero(words >> 48 == _LEAF_MARK >> 48)
        templates.append((words, times, leaves, words[leaves] - _LEAF_MARK))

    rundown = etl.buffers()
    rounds = max(size_bytes // etl.buffer_bytes // cpus, 1)
    with Path(path).open("wb") as file:
        file.writelines([etl.first_buffer(len(rundown) + rounds * cpus), *rundown])
        for number in range(rounds):
            for template, times, leaves, turns in templates:
                words = template.copy()
                words[times] += etl.ticks(number * _TURNS_PER_BUFFER * MS) - etl.origin_ticks
                words[leaves] = (APP + 0x20000 + 16 * random.integers(_LEAVES, size=_TURNS_PER_BUFFER))[turns]
                file.write(words.data)
    turns = rounds * cpus * _TURNS_PER_BUFFER
    samples = {pid: count * rounds for pid, count in samples_per_round.items()}
    return Planted(1 + len(etl.records[0]) + 5 * turns, turns, samples)
