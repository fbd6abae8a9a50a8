"""What the proc connector and taskstats tell. `netlink.py` reads them, and is slow to import."""

from typing import NamedTuple


class Fork(NamedTuple):
    time_ns: int
    parent_pid: int
    tid: int
    pid: int


class Exec(NamedTuple):
    time_ns: int
    pid: int


class Exit(NamedTuple):
    time_ns: int
    tid: int
    pid: int
    wait_status: int


class Usage(NamedTuple):
    """Of one thread, since it began."""

    cpu_delay_ns: int
    disk_delay_ns: int
    tid: int
    peak_resident_kib: int
    read_call_bytes: int
    """This and the next three are rounded down to a multiple of 1,024."""
    write_call_bytes: int
    read_calls: int
    write_calls: int
    read_bytes: int
    dirtied_bytes: int
