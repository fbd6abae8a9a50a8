"""What an ETL says about the recording as a whole."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.first_pass import Collection
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.trace.info import TraceInfo
from sysprof.trace.schema import INT, TEXT

_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
_ARCHES = {0: "x86", 5: "arm", 9: "x86_64", 12: "aarch64"}
_LAST_BUILD_WITHOUT_ARM64 = 16298


def machine(payloads: StoredPayloads) -> dict[str, Any]:
    schema = {"MemSize": INT, "PageSize": INT, "ComputerName": TEXT, "ProcessorArchitecture": INT}
    stated = payloads.fields(("SystemConfig/CPU",), schema)
    return stated.row(0, named=True) if stated.height else dict.fromkeys(schema)


def trace_info(collection: Collection, *, has_sampled_time: bool) -> TraceInfo:
    log, payloads = collection.reader.first_log, collection.payloads
    header, stated = log.fields, machine(payloads)
    origin_ns = log.clock.origin_ticks * 10**9 // log.clock.frequency_hz
    has_switches = bool(payloads.formats_of(event_kinds.SWITCHES))
    return TraceInfo(
        os="windows",
        records=collection.reader.record_count,
        clock_origin_ns=origin_ns if abs(origin_ns) < 2**63 else None,
        start=_utc(header.StartTime),
        os_version=f"{header.Version & 0xFF}.{header.Version >> 8 & 0xFF}.{header.ProviderVersion}",
        arch=_ARCHES.get(stated["ProcessorArchitecture"]) or _arch_by_pointers(payloads, header.ProviderVersion),
        cpus=header.NumberOfProcessors if 0 < header.NumberOfProcessors <= 1 << 12 else None,
        memory_bytes=stated["MemSize"] << 20 if stated["MemSize"] else None,
        hostname=stated["ComputerName"] or None,
        system_wide=True if has_switches or payloads.formats_of((event_kinds.TIMER_SAMPLE,)) else None,
        cpu_time_from="switches" if has_switches else "samples" if has_sampled_time else None,
    )


def _utc(filetime: int) -> datetime | None:
    with suppress(OverflowError):
        return _FILETIME_EPOCH + timedelta(microseconds=filetime // 10) if filetime > 0 else None
    return None


def _arch_by_pointers(payloads: StoredPayloads, build: int) -> str | None:
    widths = {payloads.formats[number].pointer_bytes for number in payloads.formats_of(("SystemConfig/CPU",))}
    return "x86_64" if widths == {8} and build <= _LAST_BUILD_WITHOUT_ARM64 else None
