"""Who a sample belongs to, what it weighs, and where its address lies."""

import polars as pl

from sysprof.trace.trace import view_of
from sysprof_parsers.etl import dotnet_events
from sysprof_parsers.etl.machine_events import IMAGE_ID, SYSTEM_CONFIG
from tests.support.etl_builder import APP, KERNEL, MS, EtlBuilder, packed
from tests.support.etl_builder_checks import problems, rows


def test_reused_ids_mean_their_owner_of_the_moment(etl, opened):
    etl.process(100, "app.exe", 10 * MS, "Stop", tids=[104], ExitStatus=0xC0000005 - 2**32)
    etl.process(100, "second.exe", 20 * MS, "Start", tids=[112], ParentID=200, CommandLine="second.exe /x")
    etl.kernel("Thread/Start", 21 * MS, by=(200, 204), ProcessID=200, ThreadID=104)
    etl.kernel("Thread/SetName", 25 * MS, ProcessID=200, ThreadID=104, ThreadName="render")
    for time_ms, tid in ((5, 104), (22, 104), (23, 112), (26, 104)):
        etl.sample(time_ms * MS, tid, APP)
    trace = opened(etl)
    assert rows(trace.samples, "pid", "process", "thread") == [
        (100, "app.exe", None), (200, "other.exe", None), (100, "second.exe", None), (200, "other.exe", "render"),
    ]  # fmt: skip
    assert rows(trace.processes.filter(pid=100), "start_ns", "end_ns", "exit_code", "parent_pid", "command_line") == [
        (None, 10 * MS, 0xC0000005, None, None),
        (20 * MS, None, None, 200, "second.exe /x"),
    ]


def test_either_rundown_may_be_missing(opened):
    etl = EtlBuilder()
    etl.interval(time_ns=9 * MS, event="CollectionEnd")
    for time_ms, tid in ((1, 104), (2, 204), (3, 304)):
        etl.sample(time_ms * MS, tid, APP)
    etl.image(200, r"C:\brief.exe", APP, 4 * MS, "Unload")
    etl.process(200, "brief.exe", 5 * MS, "Stop", tids=[204])
    etl.process(100, "app.exe", 9 * MS, "DCStop", tids=[104])
    etl.image(100, r"C:\app.exe", APP, 9 * MS, "DCStop")
    etl.process(300, "defunct.exe", 9 * MS, "Defunct")
    trace = opened(etl)
    assert rows(trace.samples, "process", "tid", "module", "cpu_ns") == [
        ("app.exe", 104, "app.exe", MS), ("brief.exe", 204, "brief.exe", MS), (None, 304, None, MS),
    ]  # fmt: skip
    assert sorted(rows(trace.processes, "process")) == ["Idle", "app.exe", "brief.exe"]


def test_cpu_time_follows_the_interval(opened):
    etl = EtlBuilder()
    etl.interval(125_000, 2 * MS, "SetInterval", OldInterval=5000)
    etl.interval(4 * MS, 4 * MS, "SetInterval", OldInterval=1250)
    etl.interval(65536 * 100, SampleSource=19)
    for time_ms, count in ((1, 1), (3, 1), (5, 3)):
        etl.sample(time_ms * MS, 104, APP, Count=count)
    for source in (19, 11):
        etl.kernel("PerfInfo/PMCSample", 6 * MS, InstructionPointer=APP, ThreadID=104, ProfileSource=source)
    assert rows(opened(etl).samples, "name", "primary", "weight", "cpu_ns") == [
        ("PerfInfo/Sample", True, 500_000, 500_000),
        ("PerfInfo/Sample", True, 125_000, 125_000),
        ("PerfInfo/Sample", True, 12 * MS, 12 * MS),
        ("PerfInfo/PMCSample(19)", False, 65536, None),
        ("PerfInfo/PMCSample(11)", False, 1, None),
    ]


def test_an_unknown_interval_is_not_guessed(opened):
    etl = EtlBuilder()
    etl.sample(MS, 104, APP)
    trace = opened(etl)
    assert (rows(trace.samples, "weight", "cpu_ns"), trace.info.cpu_time_from) == ([(1, None)], None)
    assert problems(trace) == {"no_sampling_interval": 1}


def test_the_idle_thread_is_busy_in_a_dpc_or_an_interrupt(etl, opened):
    for flags in (0, 1, 2, 8):
        etl.sample(MS + flags * 100, 0, KERNEL, Flags=flags)
    etl.kernel("PerfInfo/DPC", 3 * MS, InitialTime=etl.ticks(2 * MS), Routine=KERNEL)
    trace = opened(etl)
    assert rows(trace.samples, "process", "idle") == [("Idle", True), ("Idle", False), ("Idle", False), ("Idle", True)]
    assert rows(trace.events.filter(name="PerfInfo/DPC"), "duration_ns") == [MS]


def test_an_address_means_the_image_of_the_moment(etl, opened):
    etl.image(100, r"C:\first.dll", APP)
    etl.image(100, r"C:\first.dll", APP, 2 * MS, "Unload")
    etl.image(100, r"C:\second.dll", APP, 4 * MS, "Load")
    etl.image(100, r"C:\second.dll", APP, 9 * MS, "DCStop")
    etl.image(200, r"C:\driver.sys", KERNEL, 4 * MS, "Load")
    for time_ms, tid, address in ((1, 104, APP), (3, 104, APP), (5, 104, APP), (6, 204, APP), (7, 104, KERNEL)):
        etl.sample(time_ms * MS, tid, address + 1)
    assert rows(opened(etl).samples, "module") == ["first.dll", None, "second.dll", None, "driver.sys"]


def test_images_get_dos_paths_and_what_finds_their_symbols(etl, opened):
    for nt_path, dos_path in (("\\Device\\HarddiskVolume1\\", "C:\\"), ("\\SystemRoot\\", "C:\\Windows\\")):
        etl.merged(SYSTEM_CONFIG, 35, 0, NtPath=nt_path, DosPath=dos_path)
    etl.image(100, r"\device\harddiskvolume1\Tools\app.exe", APP, MS, size=4096)
    etl.merged(IMAGE_ID, 0, MS, ImageBase=APP, ImageSize=4096, TimeDateStamp=1234)
    guid = "01234567-89ab-cdef-0123-456789abcdef"
    etl.merged(IMAGE_ID, 36, MS, ImageBase=APP, ProcessID=100, GuidSig=guid, Age=26, PDBFileName=r"D:\out\app.pdb")
    # The same file, as Windows 8 spells it in a load.
    etl.image(200, r"\Tools\app.exe", APP, 2 * MS, "Load", size=4096)
    etl.image(100, r"\Device\HarddiskVolume12\a.dll", 1 << 20, 3 * MS, size=8192)
    etl.image(0, r"\SystemRoot\b.sys", KERNEL, 4 * MS, size=8192, TimeDateStamp=7)
    modules = view_of(opened(etl)).store.scan("modules")
    assert rows(modules, "path", "kind", "build_id", "debug_path", "link_time", "size_bytes") == [
        (r"C:\Tools\app.exe", "pe", "0123456789ABCDEF0123456789ABCDEF1A", r"D:\out\app.pdb", 1234, 4096),
        (r"\Device\HarddiskVolume12\a.dll", "pe", None, None, None, 8192),
        (r"C:\Windows\b.sys", "pe", None, None, 7, 8192),
    ]


def test_dotnet_methods_are_named_by_loads_and_by_the_rundown(etl, opened):
    def dotnet(provider, number, time_ms, **values):
        etl.event(provider, time_ms * MS, packed(dotnet_events.CODE_EVENTS[provider, number][1], **values), id=number)

    def method(provider, number, time_ms, start, name, flags=dotnet_events.JITTED, module=7):
        place = {"MethodStartAddress": start, "MethodSize": 0x100, "MethodFlags": flags, "ModuleID": module}
        dotnet(provider, number, time_ms, MethodNamespace="App.Main", MethodName=name, **place)

    method(dotnet_events.RUNTIME, 143, 2, 0x1000, "First")
    method(dotnet_events.RUNTIME, 143, 4, 0x1000, "Second", dotnet_events.DYNAMIC, module=8)
    method(dotnet_events.RUNDOWN, 144, 9, 0x2000, "Early")
    method(dotnet_events.RUNDOWN, 144, 9, 0x3000, "Precompiled", flags=0)
    dotnet(dotnet_events.RUNDOWN, 154, 9, ModuleID=7, ModuleILPath=r"C:\app\App.dll")
    samples = [(1, 104, 0x1010), (1, 108, 0x2010), (3, 104, 0x1010), (5, 104, 0x1010)]
    samples += [(6, 104, 0x1100), (7, 204, 0x2010), (8, 104, 0x3010)]
    for time_ms, tid, address in samples:
        etl.sample(time_ms * MS, tid, address)
    assert rows(opened(etl).samples.filter(pl.col("function").is_not_null()), "time_ns", "module", "function") == [
        (1 * MS, "App.dll", "App.Main.Early"),
        (3 * MS, "App.dll", "App.Main.First"),
        (5 * MS, "[.NET JIT]", "App.Main.Second"),
    ]
