"""The names and layouts of the kernel's events, by group and opcode. Names are those that PerfView shows.

The tests hold the layouts against PerfView's output for real traces. docs/etl.md lists those that no real trace has.
"""

from collections.abc import Callable
from functools import cache

import construct as c

from sysprof_parsers.etl import machine_events
from sysprof_parsers.etl.declarations import Events, alike, each, only_if
from sysprof_parsers.etl.headers import log_header
from sysprof_parsers.etl.values import (
    FILETIME,
    I8,
    I32,
    I64,
    NARROW,
    POINTERS,
    PORT,
    U8,
    U16,
    U32,
    WIDE,
    Extent,
    Layout,
    Repeat,
    Run,
)  # fmt: skip

COUNTER_SAMPLE = (0x0F, 47)

GROUP_OF_PROVIDER = {
    "68fdd900-4a3e-11d1-84f4-0000f80464e3": 0x00,
    "3d6fa8d4-fe05-11d0-9dda-00c04fd7ba7c": 0x01,
    "3d6fa8d3-fe05-11d0-9dda-00c04fd7ba7c": 0x02,
    "3d6fa8d0-fe05-11d0-9dda-00c04fd7ba7c": 0x03,
    "90cbdc39-4a3e-11d1-84f4-0000f80464e3": 0x04,
    "3d6fa8d1-fe05-11d0-9dda-00c04fd7ba7c": 0x05,
    "9a280ac0-c8e0-11d1-84e2-00c04fb998a2": 0x06,
    "bf3a50c5-a9c9-4988-a005-2df0b7c80f80": 0x08,
    "01853a65-418f-4f36-aefc-dc0f1d2fd235": 0x0B,
    "ce1dbfb4-137e-4da6-87b0-3f59aa102cbc": 0x0F,
    "2cb15d1d-5fc1-11d2-abe1-00a0c911f518": 0x14,
    "def2fe46-7bd6-4b80-bd94-f57fe20d0ce3": 0x18,
}
"""A tool that rewrites a trace may give a kernel event a header with a GUID."""


def _logger(version: int, pointer: Layout) -> Events:
    masks = (
        *(f"GroupMask{number}" / U32 for number in range(1, 9)),
        *only_if(version >= 2, "KernelEventVersion" / U32),
    )
    return {
        0: ("Header", tuple(log_header(pointer.sizeof()).subcons)),
        **alike({5: "Extension", 32: "EndExtension"}, *masks),
        8: ("RundownComplete", ()),
        66: ("BuildInfo", ("BuildString" / NARROW,)),
    }


def _disk(version: int, pointer: Layout) -> Events:
    request, issuer = ("DiskNumber" / U32, "IrpFlags" / U32), only_if(version >= 3, "IssuingThreadID" / U32)
    transfer = ("TransferSize" / U32, c.Padding(4), "ByteOffset" / I64, "FileKey" / pointer)
    ending = only_if(version >= 2, "Irp" / pointer) + only_if(version >= 1, "HighResResponseTime" / I64)
    return {
        **alike({10: "Read", 11: "Write"}, *request, *transfer, *ending, *issuer),
        **alike({12: "ReadInit", 13: "WriteInit", 15: "FlushInit"}, "Irp" / pointer, *issuer),
        14: ("FlushBuffers", (*request, "HighResResponseTime" / I64, "Irp" / pointer, *issuer)),
    }


def _memory(version: int, pointer: Layout) -> Events:
    faults = ("TransitionFault", "DemandZeroFault", "CopyOnWrite", "GuardPageFault", "HardPageFault", "AccessViolation")
    pages = (
        "WorkingSetPageCount", "CommitPageCount", "VirtualSizeInPages", "PrivateWorkingSetPageCount",
        "StoreSizePageCount", "StoredPageCount", "CommitDebtInPages", "SharedCommitInPages",
    )  # fmt: skip
    working_set = c.Struct("ProcessID" / U32, *(name / _size(pointer) for name in pages))
    return {
        **alike(dict(enumerate(faults, 10)), "VirtualAddress" / pointer, "ProgramCounter" / pointer),
        32: ("HardFault", (
            "InitialTime" / I64, "ReadOffset" / I64, "VirtualAddress" / pointer, "FileKey" / pointer, "ThreadID" / U32,
            "ByteCount" / U32,
        )),
        **alike(
            {98: "VirtualAlloc", 99: "VirtualFree"},
            "BaseAddress" / pointer, "RegionSize" / _size(pointer), "ProcessID" / U32, "Flags" / U32,
        ),
        112: ("SystemMemInfo", None),
        125: ("ProcessMemInfo", ("Count" / U32, "Processes" / Repeat(working_set, "Count")) if version >= 2 else None),
    }  # fmt: skip


def _size(pointer: Layout) -> Layout:
    return I64 if pointer.sizeof() == 8 else U32


def _process(version: int, pointer: Layout) -> Events:
    process = (
        "UniqueProcessKey" / pointer, "ProcessID" / U32, "ParentID" / U32, "SessionID" / I32, "ExitStatus" / I32,
        *only_if(version >= 3, "PageDirectoryBase" / pointer), *only_if(version >= 4, "Flags" / U32),
        "UserSID" / Run("sid", Extent.TOKEN_SID, pointer.sizeof()), "ImageFileName" / NARROW,
        *only_if(version >= 2, "CommandLine" / WIDE),
        *only_if(version >= 4, "PackageFullName" / WIDE, "ApplicationID" / WIDE),
        *only_if(version >= 5, "ExitTime" / FILETIME),
    )  # fmt: skip
    sizes = (
        "PeakVirtualSize", "PeakWorkingSetSize", "PeakPagefileUsage", "QuotaPeakPagedPoolUsage",
        "QuotaPeakNonPagedPoolUsage", "VirtualSize", "WorkingSetSize", "PagefileUsage", "QuotaPagedPoolUsage",
        "QuotaNonPagedPoolUsage", "PrivatePageCount",
    )  # fmt: skip
    counters = ("ProcessID" / U32, "PageFaultCount" / U32, "HandleCount" / U32, c.Padding(4))
    return {
        **alike({1: "Start", 2: "Stop", 3: "DCStart", 4: "DCStop", 39: "Defunct"}, *process),
        11: ("Terminate", ("ProcessID" / U32,)),
        **alike({32: "PerfCtr", 33: "PerfCtrRundown"}, *counters, *(name / _size(pointer) for name in sizes)),
    }


def _file(version: int, pointer: Layout) -> Events:
    def operation(*pointers: str) -> tuple[Layout, ...]:
        objects = tuple(name / pointer for name in pointers)
        if version >= 3:
            return ("Irp" / pointer, *objects, "ThreadID" / U32)
        return ("Irp" / pointer, "ThreadID" / U32, c.Padding(pointer.sizeof() - 4), *objects)

    on_file = operation("FileObject", "FileKey")
    on_info = (*operation("FileObject", "FileKey", "ExtraInfo"), "InfoClass" / U32)
    opening = ("CreateOptions" / U32, "FileAttributes" / U32, "ShareAccess" / U32, "FileName" / WIDE)
    listing = ("Length" / U32, "InfoClass" / U32, "FileIndex" / U32, "Pattern" / WIDE)
    names = {0: "Name", 32: "FileCreate", 35: "FileDelete", 36: "FileRundown"}
    return {
        **alike(names, "FileKey" / pointer, "FileName" / WIDE),
        64: ("Create", (*operation("FileObject"), *opening)),
        **alike({65: "Cleanup", 66: "Close", 73: "Flush"}, *on_file),
        **alike({67: "Read", 68: "Write"}, "Offset" / I64, *on_file, "IoSize" / U32, "IoFlags" / U32),
        **alike({69: "SetInfo", 70: "Delete", 71: "Rename", 74: "QueryInfo", 75: "FSControl"}, *on_info),
        **alike({79: "DeletePath", 80: "RenamePath", 81: "SetLinkPath"}, *on_info, "FileName" / WIDE),
        **alike({72: "DirEnum", 77: "DirNotify"}, *on_file, *listing),
        76: ("OperationEnd", ("Irp" / pointer, "ExtraInfo" / pointer, "NtStatus" / U32)),
    }


def _thread(version: int, pointer: Layout) -> Events:
    ids = ("ProcessID" / U32, "ThreadID" / U32)
    pointers = (
        *each(pointer, "StackBase StackLimit UserStackBase UserStackLimit"),
        ("Affinity" if version >= 3 else "StartAddr") / pointer, *each(pointer, "Win32StartAddr TebBase"),
    )  # fmt: skip
    thread = (
        *ids, *only_if(version >= 2, *pointers, "SubProcessTag" / U32),
        *only_if(version >= 3, *each(U8, "BasePriority PagePriority IoPriority ThreadFlags")),
        # Newer systems add the name and keep the version.
        *only_if(version >= 3, "ThreadName" / WIDE),
    )  # fmt: skip
    return {
        **alike({1: "Start", 2: "Stop", 3: "DCStart", 4: "DCStop"}, *thread),
        36: ("CSwitch", (
            "NewThreadID" / U32, "OldThreadID" / U32, "NewThreadPriority" / I8, "OldThreadPriority" / I8,
            "PreviousCState" / U8, c.Padding(1), "OldThreadWaitReason" / U8, "OldThreadFlags" / U8,
            "OldThreadState" / U8, "OldThreadWaitIdealProcessor" / U8,
            *only_if(version >= 2, "NewThreadWaitTime" / U32, "OldThreadRemainingQuantum" / I32),
        )),
        37: ("CompactCSwitch", None),
        50: ("ReadyThread", ("AwakenedThreadID" / U32, "AdjustReason" / I8, "AdjustIncrement" / I8, "Flags" / U8)),
        72: ("SetName", (*ids, "ThreadName" / WIDE)),
    }  # fmt: skip


def _network(version: int, pointer: Layout, *, tcp: bool) -> Events:
    events: Events = {}
    for first_opcode, suffix, address in ((0, "", Run("ip", 4)), (16, "IPV6", Run("ip", 16))):
        ends = ("ProcessID" / U32, "size" / U32, "daddr" / address, "saddr" / address, "dport" / PORT, "sport" / PORT)
        options = (
            "mss" / U16, "sackopt" / U16, "tsopt" / U16, "wsopt" / U16, "rcvwin" / U32, "rcvwinscale" / U16,
            "sndwinscale" / U16,
        )  # fmt: skip
        middles: Events = {10: ("Send", only_if(tcp, "startime" / U32, "endtime" / U32)), 11: ("Recv", ())}
        if tcp:
            middles |= alike({13: "Disconnect", 14: "Retransmit", 16: "Reconnect", 18: "TCPCopy"})
            middles |= alike({12: "Connect", 15: "Accept"}, *options)
        for opcode, (name, middle) in middles.items():
            fields = (*ends, *(middle or ()), "seqnum" / U32, "connid" / pointer)
            events[first_opcode + opcode] = (name + suffix, fields if version >= 2 else None)
    return events


def _profile(version: int, pointer: Layout) -> Events:
    sampled, routine = ("InstructionPointer" / pointer, "ThreadID" / U32), ("InitialTime" / I64, "Routine" / pointer)
    interval = (
        "SampleSource" / U32,
        "NewInterval" / U32,
        "OldInterval" / U32,
        *only_if(version >= 3, "SourceName" / WIDE),
    )
    return {
        34: ("Mark", ("Message" / NARROW,)),
        46: ("Sample", (*sampled, "Count" / U16, "Flags" / U8, "Rank" / U8)),
        COUNTER_SAMPLE[1]: ("PMCSample", (*sampled, "ProfileSource" / U16)),
        **alike({50: "ISR", 67: "ISR"}, *routine, "ReturnValue" / U8, "Vector" / U16),
        51: ("SysClEnter", ("SysCallAddress" / pointer,)),
        52: ("SysClExit", ("SysCallNtStatus" / U32,)),
        **alike({66: "ThreadedDPC", 68: "DPC", 69: "TimerDPC"}, *routine),
        **alike({72: "SetInterval", 73: "CollectionStart", 74: "CollectionEnd"}, *interval),
    }


def _image(version: int, pointer: Layout) -> Events:
    details = ("ImageChecksum" / U32, "TimeDateStamp" / U32, c.Padding(4), "DefaultBase" / pointer, c.Padding(16))
    image = ("ImageBase" / pointer, "ImageSize" / _size(pointer), "ProcessID" / U32, *only_if(version >= 2, *details))
    return {
        **alike({2: "Unload", 3: "DCStart", 4: "DCStop", 10: "Load"}, *image, "FileName" / WIDE),
        33: ("KernelBase", ("ImageBase" / pointer,)),
    }


def _stack(_version: int, pointer: Layout) -> Events:
    owner, frames = ("EventTime" / I64, "ProcessID" / U32, "ThreadID" / U32), "Frames" / Repeat(pointer, Extent.REST)
    return {
        32: ("Stack", (*owner, frames)),
        **alike({35: "KeyDelete", 36: "KeyRundown"}, "StackKey" / pointer, frames),
        **alike({37: "StackKeyKernel", 38: "StackKeyUser"}, *owner, "StackKey" / pointer),
    }


_GROUPS: dict[int, tuple[str, Callable[[int, Layout], Events] | None]] = {
    0x00: ("EventTrace", _logger),
    0x01: ("DiskIO", _disk),
    0x02: ("Memory", _memory),
    0x03: ("Process", _process),
    0x04: ("FileIO", _file),
    0x05: ("Thread", _thread),
    0x06: ("TcpIp", lambda version, pointer: _network(version, pointer, tcp=True)),
    0x07: ("Job", None),
    0x08: ("UdpIp", lambda version, pointer: _network(version, pointer, tcp=False)),
    0x09: ("Registry", None),
    0x0B: ("SystemConfig", machine_events.configuration),
    0x0E: ("Pool", None),
    0x0F: ("PerfInfo", _profile),
    0x10: ("Heap", None),
    0x11: ("Object", None),
    0x12: ("Power", None),
    0x14: ("Image", _image),
    0x18: ("StackWalk", _stack),
    0x1A: ("ALPC", None),
    0x1B: ("SplitIO", None),
    0x1C: ("ThreadPool", None),
}


@cache
def _events(group: int, version: int, pointer_bytes: int) -> tuple[str, Events]:
    name, declare = _GROUPS.get(group, (f"Group({group})", None))
    return name, declare(version, POINTERS[pointer_bytes]) if declare else {}


def kernel_event(group: int, opcode: int, version: int, pointer_bytes: int) -> tuple[str, c.Struct | None]:
    """The name, and the layout if it is known. A version that is newer than any here has the newest layout."""
    if (group, opcode) == (0x03, 10):
        group = 0x14  # An image's load is logged among the process events.
    group_name, events = _events(group, min(version, 0xFF), pointer_bytes)
    name, fields = events.get(opcode, (f"Opcode({opcode})", None))
    return f"{group_name}/{name}", None if fields is None else c.Struct(*fields)
