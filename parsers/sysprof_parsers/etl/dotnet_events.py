"""The events of the .NET runtime that sysprof reads. A trace need not hold their schemas.

Layouts are those of the runtime's manifest as merged traces store it, and names are PerfView's. A later version of an
event only appends fields, so the newest layout reads them all.
"""

from functools import cache

import construct as c

from sysprof_parsers.etl.declarations import each
from sysprof_parsers.etl.values import POINTERS, U8, U16, U32, U64, WIDE, Repeat

RUNTIME, RUNDOWN = "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4", "a669021c-c450-4609-a035-5af59af4df18"
PROVIDER_NAMES = {RUNTIME: "Microsoft-Windows-DotNETRuntime", RUNDOWN: "Microsoft-Windows-DotNETRuntimeRundown"}

# In MethodFlags.
DYNAMIC, JITTED = 0x1, 0x8

COLLECTION, SUSPENSION, RESUMPTION = "GC/Start", "GC/SuspendEEStart", "GC/RestartEEStop"
ALLOCATION, EXCEPTION, STACK = "GC/AllocationTick", "Exception/Start", "ClrStack/Walk"
COMPILING, METHOD_LOAD = "Method/JittingStarted", "Method/LoadVerbose"

_ID = POINTERS[8]  # in 32-bit processes too
_INSTANCE = "ClrInstanceID" / U16
_METHOD_NAMES = each(WIDE, "MethodNamespace MethodName MethodSignature")
_METHOD = c.Struct(
    *each(_ID, "MethodID ModuleID MethodStartAddress"), *each(U32, "MethodSize MethodToken MethodFlags"),
    *_METHOD_NAMES, _INSTANCE,
)  # fmt: skip
_MODULE = c.Struct(
    *each(_ID, "ModuleID AssemblyID"), *each(U32, "ModuleFlags Reserved1"), *each(WIDE, "ModuleILPath ModuleNativePath")
)

CODE_EVENTS = {
    (RUNTIME, 143): (METHOD_LOAD, _METHOD),
    (RUNTIME, 144): ("Method/UnloadVerbose", _METHOD),
    (RUNTIME, 152): ("Loader/ModuleLoad", _MODULE),
    (RUNTIME, 153): ("Loader/ModuleUnload", _MODULE),
    (RUNDOWN, 143): ("Method/DCStartVerbose", _METHOD),
    (RUNDOWN, 144): ("Method/DCStopVerbose", _METHOD),
    (RUNDOWN, 153): ("Loader/ModuleDCStart", _MODULE),
    (RUNDOWN, 154): ("Loader/ModuleDCStop", _MODULE),
}
"""Those that name compiled code, by provider and id."""


def dotnet_event(provider: str, event_id: int, pointer_bytes: int) -> tuple[str, c.Struct] | None:
    key = (provider, event_id)
    return CODE_EVENTS.get(key) or _work_events(pointer_bytes).get(key)


@cache
def _work_events(pointer_bytes: int) -> dict[tuple[str, int], tuple[str, c.Struct]]:
    """Those that tell what the runtime does."""
    pointer = POINTERS[pointer_bytes]
    events = {
        1: (COLLECTION, (*each(U32, "Count Depth Reason Type"), _INSTANCE, "ClientSequenceNumber" / U64)),
        2: ("GC/Stop", (*each(U32, "Count Depth"), _INSTANCE)),
        3: (RESUMPTION, (_INSTANCE,)),
        9: (SUSPENSION, (*each(U32, "Reason Count"), _INSTANCE)),
        10: (ALLOCATION, (
            *each(U32, "AllocationAmount AllocationKind"), _INSTANCE, "AllocationAmount64" / U64, "TypeID" / pointer,
            "TypeName" / WIDE, "HeapIndex" / U32, "Address" / pointer, "ObjectSize" / U64,
        )),
        80: (EXCEPTION, (
            *each(WIDE, "ExceptionType ExceptionMessage"), "ExceptionEIP" / pointer, "ExceptionHRESULT" / U32,
            "ExceptionFlags" / U16, _INSTANCE,
        )),
        82: (STACK, (
            _INSTANCE, *each(U8, "Reserved1 Reserved2"), "FrameCount" / U32, "Stack" / Repeat(pointer, "FrameCount"),
        )),
        145: (COMPILING, (
            *each(U64, "MethodID ModuleID"), *each(U32, "MethodToken MethodILSize"), *_METHOD_NAMES, _INSTANCE,
        )),
    }  # fmt: skip
    return {(RUNTIME, event_id): (name, c.Struct(*fields)) for event_id, (name, fields) in events.items()}
