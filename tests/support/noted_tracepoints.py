"""A built recording with the recorder's notes beside it, and with users' registers and sockets' addresses in it."""

import re
from contextlib import closing
from ipaddress import IPv6Address

import sysprof
from sysprof.backends.linux.endpoints import STATE_CHANGES
from sysprof.backends.recorder.journal import Journal
from sysprof.trace.trace import view_of
from sysprof_parsers.perf.codes import Feature, Sample
from tests.support.perf_builder import ORIGIN_NS, PerfBuilder
from tests.support.tracepoints import SLEEPING, US, Tracepoints

_DX_SI_DI_R10 = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 18
IN_INTERRUPT = 0x10


class _Packed(str):
    """An address, which takes the place of a text field."""

    def encode(self):
        return IPv6Address(str(self) if ":" in self else f"::ffff:{self}").packed


class NotedTracepoints(Tracepoints):
    def __init__(self, **options):
        super().__init__(**options)
        self._notes, self._registers = [], (0, 0)
        builder = self.builder
        builder.features[Feature.ARCH] = builder.layouts.text.build(b"x86_64\0\0")

        def add_attr(sample_type, **attr):
            sample_type |= Sample.REGS_USER
            return PerfBuilder.add_attr(builder, sample_type=sample_type, user_registers=_DX_SI_DI_R10, **attr)

        def sample(*arguments, **fields):
            fd, size = self._registers
            registers = {"abi": 2, "values": [size, 0, fd, 0], "simd": None}
            PerfBuilder.sample(builder, *arguments, user_registers=registers, **fields)

        builder.add_attr, builder.sample = add_attr, sample

    def in_call(self, fd, size=0):
        """The registers of the events from here on."""
        self._registers = fd, size

    def wait(self, us, call, fd, size=0, tid=10):
        self.in_call(fd, size)
        self.switch(us, tid, SLEEPING, 0, kernel=f"schedule __x64_sys_{call} do_syscall_64")

    def call(self, us, name, tid=10, **arguments):
        self.event(us, f"syscalls:sys_enter_{name}", tid, **arguments)

    def open_file(self, us, path, fd, tid=10):
        self.call(us, "openat", tid, __filename_val=path)
        self.event(us + 1, "syscalls:sys_exit_openat", tid, ret=fd)

    def change(self, us, socket, old, new, local, remote, tid=10, flags=0):
        (host, port), (remote_host, remote_port) = local, remote
        self.event(
            us, STATE_CHANGES, tid, flags=flags, skaddr=socket, oldstate=old, newstate=new, sport=port,
            dport=remote_port, protocol=6, saddr_v6=_Packed(host), daddr_v6=_Packed(remote_host),
        )  # fmt: skip

    def note(self, us, kind, from_us=None, **fields):
        times = {"time_ns": us, "from_ns": us if from_us is None else from_us}
        self._notes.append((kind, fields | {name: ORIGIN_NS + time * US for name, time in times.items()}))

    def look(self, us, changes, pid=10):
        self.note(us, "descriptors", pid=pid)
        for fd, target in changes.items():
            self.note(us, "descriptor", pid=pid, value=fd, text=target)

    def open(self, folder, end_us=1_000_000):
        self.sample(end_us, 0, cpu=7)
        super().open(folder)
        (folder / "built.data").rename(folder / "perf.data")
        with closing(Journal(folder)) as journal:
            for kind, fields in self._notes:
                journal.write(kind, **fields)
        return sysprof.open(folder)

    def _format(self, name, fields):
        return re.sub(r"char (\waddr_v6)\[32\](.*)size:32", r"__u8 \1[16]\2size:16", super()._format(name, fields))


def uses(trace, *columns):
    return view_of(trace).store.frame("descriptor_uses").select(columns).rows()
