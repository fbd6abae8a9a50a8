"""The events of the .NET runtime that name compiled code. A trace need not hold their schemas."""

import construct as c

from sysprof_parsers.etl.values import POINTERS, U16, U32, WIDE

RUNTIME, RUNDOWN = "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4", "a669021c-c450-4609-a035-5af59af4df18"
PROVIDER_NAMES = {RUNTIME: "Microsoft-Windows-DotNETRuntime", RUNDOWN: "Microsoft-Windows-DotNETRuntimeRundown"}

# In MethodFlags.
DYNAMIC, JITTED = 0x1, 0x8

_ID = POINTERS[8]  # in 32-bit processes too
_METHOD = c.Struct(
    "MethodID" / _ID, "ModuleID" / _ID, "MethodStartAddress" / _ID, "MethodSize" / U32, "MethodToken" / U32,
    "MethodFlags" / U32, "MethodNamespace" / WIDE, "MethodName" / WIDE, "MethodSignature" / WIDE,
    "ClrInstanceID" / U16,
)  # fmt: skip
_MODULE = c.Struct(
    "ModuleID" / _ID, "AssemblyID" / _ID, "ModuleFlags" / U32, "Reserved1" / U32, "ModuleILPath" / WIDE,
    "ModuleNativePath" / WIDE,
)  # fmt: skip

EVENTS = {
    (RUNTIME, 143): ("Method/LoadVerbose", _METHOD),
    (RUNTIME, 144): ("Method/UnloadVerbose", _METHOD),
    (RUNTIME, 152): ("Loader/ModuleLoad", _MODULE),
    (RUNTIME, 153): ("Loader/ModuleUnload", _MODULE),
    (RUNDOWN, 143): ("Method/DCStartVerbose", _METHOD),
    (RUNDOWN, 144): ("Method/DCStopVerbose", _METHOD),
    (RUNDOWN, 153): ("Loader/ModuleDCStart", _MODULE),
    (RUNDOWN, 154): ("Loader/ModuleDCStop", _MODULE),
}
