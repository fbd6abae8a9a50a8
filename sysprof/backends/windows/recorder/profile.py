"""Our WPR profile."""

from sysprof.backends.recorder.request import Request
from sysprof_parsers.etl import dotnet_events

NAME = "Sysprof"

_CPU = ("ProcessThread", "Loader", "CpuConfig", "SampledProfile")
_WAITS = ("CSwitch", "ReadyThread", "DPC", "Interrupt")
_DISK = ("DiskIO", "DiskIOInit", "Filename", "FileIO", "FileIOInit")
_MEMORY = ("HardFaults", "ProcessCounter", "MemoryInfo", "MemoryInfoWS")
_NETWORK = ("NetworkTrace",)
# A switch has the stack of the thread that comes back. One that never does shows only in the closing rundown.
_WAIT_STACKS = ("CSwitch", "ReadyThread", "ThreadDCEnd")
_IO_STACKS = ("DiskReadInit", "DiskWriteInit", "DiskFlushInit", "FileCreate", "FileRead", "FileWrite", "FileFlush")

# Keywords of .NET's providers. The rundown names the code that was compiled before the recording.
_GC, _LOADER, _JIT, _END_RUNDOWN, _EXCEPTIONS, _MANAGED_STACKS = 0x1, 0x8, 0x10, 0x100, 0x8000, 0x4000_0000

# WPR wants both logging modes of a profile, although we start only the first.
_DOCUMENT = """\
<?xml version="1.0" encoding="utf-8"?>
<WindowsPerformanceRecorder Version="1.0">
  <Profiles>
    <SystemCollector Id="Collector" Name="NT Kernel Logger">
      <BufferSize Value="1024"/>
      <Buffers Value="256"/>
    </SystemCollector>
    <EventCollector Id="EventCollector" Name="sysprof events">
      <BufferSize Value="1024"/>
      <Buffers Value="64"/>
    </EventCollector>
    <SystemProvider Id="Provider">{keywords}{stacks}
    </SystemProvider>
    <EventProvider Id="DotNet" Name="{runtime}" Level="5">
      <Keywords>
        <Keyword Value="{runtime_keywords:#x}"/>
      </Keywords>
    </EventProvider>
    <EventProvider Id="DotNetRundown" Name="{rundown}" Level="5" CaptureStateOnly="true">
      <CaptureStateOnSave>
        <Keyword Value="{rundown_keywords:#x}"/>
      </CaptureStateOnSave>
    </EventProvider>
    <Profile Id="{name}.Verbose.File" Name="{name}" Description="sysprof" DetailLevel="Verbose" LoggingMode="File">
      <Collectors>
        <SystemCollectorId Value="Collector">
          <SystemProviderId Value="Provider"/>
        </SystemCollectorId>
        <EventCollectorId Value="EventCollector">
          <EventProviders>
            <EventProviderId Value="DotNet"/>
            <EventProviderId Value="DotNetRundown"/>
          </EventProviders>
        </EventCollectorId>
      </Collectors>
    </Profile>
    <Profile Id="{name}.Verbose.Memory" Name="{name}" Description="sysprof" DetailLevel="Verbose" LoggingMode="Memory"
             Base="{name}.Verbose.File"/>
  </Profiles>
  <TraceMergeProperties>
    <TraceMergeProperty Id="Merge" Name="Merge">
      <DeletePreMergedTraceFiles Value="true"/>
      <CustomEvents>
        <CustomEvent Value="ImageId"/>
        <CustomEvent Value="BuildInfo"/>
        <CustomEvent Value="VolumeMapping"/>
      </CustomEvents>
    </TraceMergeProperty>
  </TraceMergeProperties>
</WindowsPerformanceRecorder>
"""


def profile(request: Request) -> str:
    """Windows walks stacks by itself, so `dwarf` and `fp` mean the same."""
    keywords = _CPU if request.cpu_only else (*_CPU, *_WAITS, *_DISK, *_MEMORY, *_NETWORK)
    stacks: tuple[str, ...] = () if request.stacks == "none" else ("SampledProfile",)
    runtime_keywords = _LOADER | _JIT if request.cpu_only else _LOADER | _JIT | _GC | _EXCEPTIONS
    if not request.cpu_only and request.stacks_of_waits != "none":
        stacks += _WAIT_STACKS + _IO_STACKS
        runtime_keywords |= _MANAGED_STACKS
    return _DOCUMENT.format(
        name=NAME,
        keywords=_listed("Keyword", keywords),
        stacks=_listed("Stack", stacks),
        runtime=dotnet_events.RUNTIME,
        runtime_keywords=runtime_keywords,
        rundown=dotnet_events.RUNDOWN,
        rundown_keywords=_LOADER | _JIT | _END_RUNDOWN,
    )


def _listed(element: str, values: tuple[str, ...]) -> str:
    items = "".join(f'\n        <{element} Value="{value}"/>' for value in values)
    return items and f"\n      <{element}s>{items}\n      </{element}s>"
