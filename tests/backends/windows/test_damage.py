"""Cut and damaged files. Set SYSPROF_FUZZ_ROUNDS for a longer run."""

import os
import random
import struct

import pytest

import sysprof
from sysprof.trace.schema import PUBLIC
from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import dotnet_events, headers
from sysprof_parsers.etl.compact_switches import FULL, IDLE_SHORT, LITE
from sysprof_parsers.etl.machine_events import IMAGE_ID, SYSTEM_CONFIG
from sysprof_parsers.etl.reader import EtlReader
from tests.support.etl_builder import APP, KERNEL, MS, NTDLL, EtlBuilder, packed
from tests.support.etl_builder_checks import problems, rows
from tests.support.needs import corpus_file

ROUNDS = int(os.environ.get("SYSPROF_FUZZ_ROUNDS", "8"))
PER_BUFFER = 29


@pytest.fixture
def sampled():
    """Four full buffers of samples, one each millisecond."""
    etl = EtlBuilder(buffer_bytes=1024)
    for number in range(4 * PER_BUFFER):
        etl.sample(number * MS, 104, APP)
    return etl


def flaws(trace):
    return {code: count for code, count in problems(trace).items() if code != "no_sampling_interval"}


def patched(buffer, offset, value):
    return buffer[:offset] + struct.pack("<I", value) + buffer[offset + 4 :]


@pytest.mark.thorough
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    ("damage", "most_kept"),
    [
        (lambda buffer: patched(buffer, 0, 0), 0),
        (lambda buffer: patched(buffer, 0, 2**32 - 1), 0),
        (lambda buffer: patched(buffer, 0x30, 2**31), 0),
        (lambda buffer: patched(buffer[:200] + b"\x77" * (len(buffer) - 200), 0, 1 << 20), PER_BUFFER - 1),
        (lambda buffer: bytes(len(buffer)), 0),
        (lambda buffer: random.Random(1).randbytes(len(buffer)), 0),
        (lambda buffer: buffer[:200] + b"\x77" * (len(buffer) - 200), PER_BUFFER - 1),
    ],
)
def test_a_damaged_buffer_costs_only_itself(sampled, opened, compress, damage, most_kept):
    buffers = sampled.buffers(compress)
    trace = opened(sampled, [buffers[0], damage(buffers[1]), *buffers[2:]])
    found = {time_ns // MS for time_ns in rows(trace.samples, "time_ns")}
    assert found >= {*range(PER_BUFFER), *range(2 * PER_BUFFER, 4 * PER_BUFFER)}
    assert len(found) <= 3 * PER_BUFFER + most_kept
    assert flaws(trace)["damaged_buffers"] == 1


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("factor", [1.1, 2, 1000])
def test_a_size_that_has_grown_hides_no_buffer(sampled, opened, compress, factor):
    buffers = sampled.buffers(compress)
    size = len(buffers[1]) + len(buffers[2]) if factor == 2 else int(len(buffers[1]) * factor)
    trace = opened(sampled, [buffers[0], patched(buffers[1], 0, size), *buffers[2:]])
    assert len(rows(trace.samples, "time_ns")) == 4 * PER_BUFFER


@pytest.mark.thorough
@pytest.mark.parametrize("compress", [False, True])
def test_a_file_cut_at_any_byte_gives_the_records_before_the_cut(sampled, tmp_path, compress):
    whole, path, counts = sampled.write(tmp_path / "a.etl", compress=compress).read_bytes(), tmp_path / "cut.etl", []
    for cut in [
        *range(0, 380, 9),
        *range(380, 1024, 41),
        *range(1024, 1250),
        *range(1250, len(whole), 37),
        len(whole) - 1,
    ]:
        if cut >= len(whole):
            continue
        path.write_bytes(whole[:cut])
        try:
            reader = EtlReader([path])
        except FormatError:
            assert cut < 384
            continue
        times_ns = [time_ns for batch in reader for time_ns in batch.time_ns.tolist()][1:]
        assert times_ns == [number * MS for number in range(len(times_ns))]
        assert (reader.flaws["cut_files"], reader.flaws["damaged_buffers"]) == (1, 0), cut
        if not compress and cut >= 1024:
            assert len(times_ns) == (cut // 1024 - 1) * PER_BUFFER + max(cut % 1024 - 72, 0) // 32
        counts.append((cut, len(times_ns)))
    assert sorted(counts) == sorted(counts, key=lambda entry: entry[::-1])
    assert max(counts)[1] >= 4 * PER_BUFFER - 1


@pytest.mark.parametrize("cut", [390, 1024, 1500])
def test_a_cut_is_listed(sampled, tmp_path, cut):
    path = sampled.write(tmp_path / "a.etl")
    path.write_bytes(path.read_bytes()[:cut])
    assert flaws(sysprof.open(path)) == {"cut_short": 1}


def test_losses_and_a_file_that_is_still_being_written(sampled, opened):
    sampled.header |= {"EventsLost": 7, "BuffersLost": 2, "EndTime": 0, "BuffersWritten": 0}
    trace = opened(sampled, [*sampled.buffers(), bytes(5000)])
    assert flaws(trace) == {"lost_events": 7, "lost_buffers": 2, "unfinished": 1}


def test_short_records_and_impossible_times_are_skipped(etl, opened):
    etl.kernel("PerfInfo/Sample", MS, payload=bytes(5))
    etl.sample(2**60, 104, APP)
    etl.sample(2 * MS, 104, APP)
    trace = opened(etl)
    assert (rows(trace.samples, "time_ns"), problems(trace)) == ([2 * MS], {"malformed_records": 2})


@pytest.mark.parametrize(
    ("header", "cause"), [({"ReservedFlags": 9}, "unknown clock type 9"), ({"PerfFreq": 0}, "impossible rate of 0 Hz")]
)
def test_a_useless_header_is_an_error(opened, header, cause):
    with pytest.raises(sysprof.Error, match=f"built0.etl.*{cause}"):
        opened(EtlBuilder(**header))


def test_a_file_that_expands_without_bound_is_refused(opened):
    etl, size_bytes = EtlBuilder(), 16 << 20
    stream = bytes.fromhex("ffffff7f ff 0700 0f ff 0000") + struct.pack("<I", size_bytes - 4)
    bomb = packed(headers.BUFFER, size=72 + len(stream), end=72 + size_bytes, flags=headers.COMPRESSED) + stream
    with pytest.raises(sysprof.Error, match="the limit is 100 times"):
        opened(etl, [bomb] * 10_000)


def everything(path):
    """A small trace with some of all that sysprof reads."""
    etl = EtlBuilder(buffer_bytes=2048)
    etl.interval()
    etl.merged(SYSTEM_CONFIG, 35, 0, NtPath="\\Device\\V\\", DosPath="C:\\")
    etl.kernel("SystemConfig/CPU", 0, by=(4, 8), MemSize=1024, PageSize=4096)
    etl.process(100, "app.exe", 0, "Start", tids=[104, 108], UserSID="S-1-5-18")
    etl.image(100, "\\Device\\V\\ntdll.dll", NTDLL)
    etl.merged(IMAGE_ID, 36, 0, ImageBase=NTDLL, ProcessID=100, Age=1, PDBFileName="ntdll.pdb")
    method = packed(
        dotnet_events.CODE_EVENTS[dotnet_events.RUNTIME, 143][1], MethodStartAddress=APP, MethodSize=9, MethodFlags=8
    )
    etl.event(dotnet_events.RUNTIME, 0, method, id=143)
    etl.event(dotnet_events.RUNTIME, 0, b"\1\0a\0\7", items={11: b"\0\0\0E\0s\0\xd8\2t\0\2n\0\4", 6: bytes(range(24))})
    for time_ns, (old, new) in zip(range(MS, 7 * MS, 2 * MS), ((104, 108), (108, 104), (104, 108)), strict=True):
        etl.ready(time_ns, new)
        etl.switch(time_ns, old, new, reason=0, frames=[KERNEL, APP, NTDLL])
        etl.sample(time_ns + MS, new, [KERNEL])
        etl.kernel("StackWalk/StackKeyUser", time_ns + MS, EventTime=etl.ticks(time_ns + MS), ThreadID=new, StackKey=5)
        for event in ("DiskIO/ReadInit", "DiskIO/Read", "FileIO/Create", "FileIO/Read", "FileIO/OperationEnd"):
            etl.kernel(event, time_ns, by=(100, old), Irp=1)
    etl.compact_switches(MS, [204], [{"form": form, "delta": 9} for form in (FULL, IDLE_SHORT, LITE)], cpu=1)
    etl.kernel("Memory/HardFault", 7 * MS, InitialTime=etl.ticks(MS), ThreadID=104, FileKey=3)
    etl.kernel("Memory/ProcessMemInfo", 7 * MS, payload=struct.pack("<II8Q", 1, 100, *range(8)))
    etl.kernel("Process/PerfCtrRundown", 8 * MS, ProcessID=100, WorkingSetSize=1)
    etl.kernel("FileIO/FileRundown", 8 * MS, FileKey=3, FileName="\\Device\\V\\a")
    etl.kernel("StackWalk/KeyRundown", 8 * MS, StackKey=5, Frames=[APP, NTDLL])
    for event in ("TcpIp/Connect", "TcpIp/Send", "UdpIp/RecvIPV6", "PerfInfo/ISR", "PerfInfo/DPC", "PerfInfo/Mark"):
        etl.kernel(event, 8 * MS)
    for event_id in (9, 1, 3, 10, 80, 145):
        etl.dotnet(event_id, 8 * MS)
    etl.dotnet(82, 8 * MS, FrameCount=2, Stack=[APP, APP + 1])
    for opcode in (headers.START, headers.STOP):
        etl.event("01234567-89ab-cdef-0123-456789abcdef", 8 * MS, opcode=opcode)
    etl.process(100, "app.exe", 8 * MS, "Defunct", version=5, ExitTime=1 << 56)
    etl.process(4, "System", 9 * MS, "DCStop", tids=[8])
    etl.process(100, "app.exe", 9 * MS, "Stop", tids=[104])
    return etl.write(path).read_bytes()


def mutated(whole, seeded):
    data = bytearray(whole)
    used = [at for at in range(0, len(data) - 8, 4) if data[at : at + 4] != b"\xff" * 4]
    for _ in range(seeded.choice([1, 4, 16, 64])):
        at, width = seeded.choice(used), seeded.choice([1, 2, 4, 8])
        extreme = seeded.choice(
            [0, 1, 256**width // 2 - 1, 256**width // 2, 256**width - 1, seeded.getrandbits(8 * width)]
        )
        borrowed = seeded.choice(used)
        at += seeded.randrange(4) // width * width
        data[at : at + width] = (
            whole[borrowed : borrowed + width] if seeded.random() < 0.3 else extreme.to_bytes(width, "little")
        )
    return data[: seeded.randrange(len(data))] if seeded.random() < 0.1 else data


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [None, "SelfDescribingSingleEvent.etl", "waasmedic.20251005_113019_195.etl", "CldFlt0.etl"]
)
def test_mutated_files_give_tables_or_an_error(tmp_path, name):
    path, opened = tmp_path / "mutated.etl", 0
    whole = corpus_file(f"etl/{name}").read_bytes() if name else everything(path)
    for seed in range(ROUNDS // 2 if name else ROUNDS):
        path.write_bytes(mutated(whole, random.Random(seed)))
        try:
            trace = sysprof.open(path)
        except sysprof.Error:
            continue
        print("seed", seed)
        for table in PUBLIC:
            assert getattr(trace, table).collect().schema == PUBLIC[table]
        for event in rows(trace.events.unique("name"), "name"):
            assert trace.payload(event).collect().height
        opened += 1
    assert opened >= ROUNDS // 4
