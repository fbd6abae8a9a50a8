"""Writes perf.data files, for the cases that no real file shows. It proves only that we agree with our own layouts."""

import construct as c
import zstandard

from sysprof_parsers.columns.chains import KERNEL_FRAMES, USER_FRAMES
from sysprof_parsers.perf.attrs import SOFTWARE
from sysprof_parsers.perf.codes import MISC_EXEC, AttrFlag, Feature, Mode, Record, Sample
from sysprof_parsers.perf.layouts import layouts

USUAL = Sample.IDENTIFIER | Sample.IP | Sample.TID | Sample.TIME | Sample.CPU | Sample.PERIOD | Sample.CALLCHAIN
ORIGIN_NS = 10**12
"""Times given to the builder count from here. None is the time of a record that perf made up."""


def chain(user=(), kernel=()):
    return [*([KERNEL_FRAMES, *kernel] if kernel else []), *([USER_FRAMES, *user] if user else [])]


class PerfBuilder:
    def __init__(self, order="<", **attr):
        self.order, self.layouts = order, layouts(order)
        self.attrs, self.records = [], []
        self.features = {Feature.HOSTNAME: self.layouts.text.build(b"built\0\0\0")}
        self.add_attr(**attr)

    def add_attr(self, **given):
        attr = self.layouts.attr.parse(bytes(self.layouts.attr.sizeof()))
        attr.update({"type": SOFTWARE, "size": self.layouts.attr.sizeof(), "period": 1000, "sample_type": USUAL})
        attr.update({"flags": AttrFlag.SAMPLE_ID_ALL, **given})
        self.attrs.append(attr)
        return len(self.attrs) - 1

    @staticmethod
    def id_of(attr):
        return 100 + attr

    def raw(self, record_type, body, misc=0):
        header = self.layouts.record_header
        self.records.append(
            header.build({"type": record_type, "misc": misc, "size": header.sizeof() + len(body)}) + body
        )

    def sample(self, time_ns, pid, ip, *, attr=0, mode=Mode.USER, **fields):
        absent = {"chain": [], "interrupt_registers": None, "aux": None}
        values = {"ip": ip, "period": 1000, **absent, **self._common(time_ns, pid, attr), **fields}
        self.raw(Record.SAMPLE, self.layouts.sample(self.attrs[attr]).build(values), mode)

    def record(self, record_type, time_ns, pid, misc=Mode.USER, **fields):
        values = {**self._common(time_ns, pid, 0), **fields}
        layout = self.layouts.bodies.get(record_type, self.layouts.deferred_chain)
        body = layout.build(values)
        if layout.subcons and layout.subcons[-1].subcon is c.GreedyBytes:
            body += bytes(8 - len(body) % 8)
        self.raw(record_type, body + self.layouts.trailer(self.attrs[0].sample_type).build(values), misc)

    def name(self, time_ns, pid, name, *, is_exec=False, **fields):
        self.record(Record.COMM, time_ns, pid, MISC_EXEC * is_exec, name=name.encode(), **fields)

    def fork(self, time_ns, parent, pid, **fields):
        self.record(Record.FORK, time_ns, pid, parent_pid=parent, parent_tid=parent, **fields)

    def exit(self, time_ns, pid, **fields):
        self.record(Record.EXIT, time_ns, pid, parent_pid=1, parent_tid=1, **fields)

    def map(self, time_ns, pid, path, start, size=0x1000, file_offset=0, misc=Mode.USER):
        self.record(
            Record.MMAP, time_ns, pid, misc, path=path.encode(), start=start, size=size, file_offset=file_offset
        )

    def compress(self, record_type, piece_bytes=50):
        """Pack the records so far as `perf record -z` does, in pieces that cut through them."""
        packed, self.records = zstandard.compress(b"".join(self.records)), []
        for at in range(0, len(packed), piece_bytes):
            piece = packed[at : at + piece_bytes]
            counted = self.layouts.compressed2.build(piece) + b"\xff" * (-len(piece) % 8)
            self.raw(record_type, piece if record_type == Record.COMPRESSED else counted)

    def write(self, path, *, pipe=False):
        path.write_bytes(self._pipe() if pipe else self._seekable())
        return path

    def _common(self, time_ns, pid, attr):
        time = 0 if time_ns is None else ORIGIN_NS + time_ns
        return {"identifier": self.id_of(attr), "id": self.id_of(attr), "pid": pid, "tid": pid, "time": time, "cpu": 0}

    def _magic(self):
        return b"PERFILE2" if self.order == "<" else b"2ELIFREP"

    def _attr_bytes(self, attr):
        flags = attr.flags if self.order == "<" else int(f"{attr.flags:064b}"[::-1], 2)
        return self.layouts.attr.build({**attr, "flags": flags})

    def _pipe(self):
        records, self.records = self.records, []
        for index, attr in enumerate(self.attrs):
            self.raw(Record.ATTR, self._attr_bytes(attr) + self.layouts.u64.build(self.id_of(index)))
        for feature, body in self.features.items():
            self.raw(Record.FEATURE, self.layouts.feature_record.build({"feature": feature, "body": body}))
        head, self.records = self.records, records
        return self.layouts.pipe_header.build({"magic": self._magic(), "size": 16}) + b"".join(head + records)

    def _seekable(self):
        u64, file_header = self.layouts.u64, self.layouts.file_header

        def section(offset, size):
            return {"offset": offset, "size": size}

        ids_at, data = file_header.sizeof(), b"".join(self.records)
        ids = b"".join(u64.build(self.id_of(index)) for index in range(len(self.attrs)))
        attrs = b"".join(
            self._attr_bytes(attr) + self.layouts.section.build(section(ids_at + 8 * index, 8))
            for index, attr in enumerate(self.attrs)
        )
        data_at = ids_at + len(ids) + len(attrs)
        table, bodies = b"", b""
        for _, body in sorted(self.features.items()):
            body_at = data_at + len(data) + len(self.features) * self.layouts.section.sizeof() + len(bodies)
            table, bodies = table + self.layouts.section.build(section(body_at, len(body))), bodies + body
        header = {
            "magic": self._magic(), "size": ids_at, "attr_stride": len(attrs) // len(self.attrs),
            "attrs": section(ids_at + len(ids), len(attrs)), "data": section(data_at, len(data)),
            "event_types": section(0, 0), "features": u64.build(sum(1 << bit for bit in self.features)) + bytes(24),
        }  # fmt: skip
        return file_header.build(header) + ids + attrs + data + table + bodies
