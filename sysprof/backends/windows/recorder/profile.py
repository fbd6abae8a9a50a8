"""Our WPR profile."""

from sysprof.backends.recorder.request import Request

NAME = "Sysprof"

_CPU = ("ProcessThread", "Loader", "CpuConfig", "SampledProfile")
_WAITS = ("CSwitch", "ReadyThread", "DPC", "Interrupt")
_DISK = ("DiskIO", "DiskIOInit", "Filename", "FileIO", "FileIOInit")
_MEMORY = ("HardFaults", "ProcessCounter", "MemoryInfo", "MemoryInfoWS")
_WAIT_STACKS = ("CSwitch", "ReadyThread", "DiskReadInit", "DiskWriteInit", "DiskFlushInit")

# WPR wants both logging modes of a profile, although we start only the first.
_DOCUMENT = """\
<?xml version="1.0" encoding="utf-8"?>
<WindowsPerformanceRecorder Version="1.0">
  <Profiles>
    <SystemCollector Id="Collector" Name="NT Kernel Logger">
      <BufferSize Value="1024"/>
      <Buffers Value="256"/>
    </SystemCollector>
    <SystemProvider Id="Provider">{keywords}{stacks}
    </SystemProvider>
    <Profile Id="{name}.Verbose.File" Name="{name}" Description="sysprof" DetailLevel="Verbose" LoggingMode="File">
      <Collectors>
        <SystemCollectorId Value="Collector">
          <SystemProviderId Value="Provider"/>
        </SystemCollectorId>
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
    keywords = _CPU if request.cpu_only else (*_CPU, *_WAITS, *_DISK, *_MEMORY)
    stacks: tuple[str, ...] = () if request.stacks == "none" else ("SampledProfile",)
    if not request.cpu_only and request.stacks_of_waits != "none":
        stacks += _WAIT_STACKS
    return _DOCUMENT.format(name=NAME, keywords=_listed("Keyword", keywords), stacks=_listed("Stack", stacks))


def _listed(element: str, values: tuple[str, ...]) -> str:
    items = "".join(f'\n        <{element} Value="{value}"/>' for value in values)
    return items and f"\n      <{element}s>{items}\n      </{element}s>"
