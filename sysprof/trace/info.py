"""Facts about a recording as a whole."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class TraceInfo:
    """What was recorded, where and when. A fact that the source does not state is None."""

    os: str
    """`linux`, `windows`, or `unknown` for a profile that does not say."""
    records: int = 0
    """Records in the file, of every type."""
    duration_ns: int = 0
    """From time zero to the last event, or to the end of the recording where the file tells it."""
    clock_origin_ns: int | None = None
    """Time zero on the recorder's own clock."""
    start: datetime | None = None
    """Time zero, in UTC."""
    os_version: str | None = None
    arch: str | None = None
    cpus: int | None = None
    cpu_model: str | None = None
    memory_bytes: int | None = None
    hostname: str | None = None
    recorder: str | None = None
    """The program that wrote the file, with its version."""
    command_line: str | None = None
    """The recorded command, or else the recorder's own command line."""
    system_wide: bool | None = None
    cpu_time_from: str | None = None
    """`switches` where CPU times are measured, and exact unless events were lost; `samples` where estimated."""
    has_times: bool = True
    """False for a profile that does not say when samples were taken. Their `time_ns` is null (0 in keyed tables)."""
