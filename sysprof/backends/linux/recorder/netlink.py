"""The proc connector and taskstats."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pyroute2 import netlink
from pyroute2.netlink import taskstats
from pyroute2.netlink.connector import cn_proc

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.netlink_socket import (
    ATTRIBUTE,
    ERROR,
    HEADER,
    NetlinkSocket,
    encoded,
    field_layout,
)
from sysprof.backends.linux.recorder.process_events import Exec, Exit, Fork, Usage

_TID = struct.Struct("I")
_GENERIC_HEADER_BYTES = 4
_THREAD_ATTRIBUTE, _STATS_ATTRIBUTE = 4, 3  # TASKSTATS_TYPE_AGGR_PID, TASKSTATS_TYPE_STATS


def _event(message: Any, *wanted: str) -> struct.Struct:
    # The event follows a connector header of 20 bytes, with no padding.
    return field_layout(message.fields[len(cn_proc.cn_msg.fields) :], *wanted)


_EVENT_OFFSET = HEADER.size + sum(struct.calcsize(code) for _, code in cn_proc.cn_msg.fields)
_DETAILS_OFFSET = _EVENT_OFFSET + _event(cn_proc.proc_event_base, "timestamp_ns").size
_ACK = field_layout(cn_proc.cn_msg.fields, "ack")
_WHAT = _event(cn_proc.proc_event_base, "what")
_EVENTS: dict[int, tuple[type[Fork | Exec | Exit], struct.Struct]] = {
    cn_proc.PROC_EVENT_FORK: (
        Fork, _event(cn_proc.proc_event_fork, "timestamp_ns", "parent_tgid", "child_pid", "child_tgid")
    ),
    cn_proc.PROC_EVENT_EXEC: (Exec, _event(cn_proc.proc_event_exec, "timestamp_ns", "process_tgid")),
    cn_proc.PROC_EVENT_EXIT: (
        Exit, _event(cn_proc.proc_event_exit, "timestamp_ns", "process_pid", "process_tgid", "exit_code")
    ),
}  # fmt: skip
_USAGE_FIELDS = (
    "cpu_delay_total", "blkio_delay_total", "ac_pid", "hiwater_rss", "read_char", "write_char", "read_syscalls",
    "write_syscalls", "read_bytes", "write_bytes",
)  # fmt: skip
_USAGE = field_layout(taskstats.TStatsBase.tstats_vB.fields, *_USAGE_FIELDS)
_USAGE_V15 = field_layout(taskstats.TStatsBase.tstats_v15.fields, *_USAGE_FIELDS)


def _process_events_only() -> list[tuple[int, int, int, int]]:
    """So that no thread's start or plain end wakes us. A step is: operation, skip if so, skip if not, value."""
    load, keep_aside, equals, equals_kept, give = 0x20, 0x07, 0x15, 0x1D, 0x06
    word = [_DETAILS_OFFSET + 4 * index for index in range(4)]
    fork, execute, end = map(socket.htonl, (cn_proc.PROC_EVENT_FORK, cn_proc.PROC_EVENT_EXEC, cn_proc.PROC_EVENT_EXIT))
    return [
        (load, 0, 0, _EVENT_OFFSET), (equals, 12, 0, execute), (equals, 0, 4, fork),
        # child_pid == child_tgid
        (load, 0, 0, word[2]), (keep_aside, 0, 0, 0), (load, 0, 0, word[3]), (equals_kept, 7, 8, 0),
        (equals, 0, 7, end),
        # exit_code != 0, or process_pid == process_tgid
        (load, 0, 0, word[2]), (equals, 0, 4, 0),
        (load, 0, 0, word[0]), (keep_aside, 0, 0, 0), (load, 0, 0, word[1]), (equals_kept, 0, 1, 0),
        (give, 0, 0, 0xFFFF), (give, 0, 0, 0),
    ]  # fmt: skip


class ProcConnector:
    """Every fork, exec and exit. Raises OSError where the kernel refuses or ignores us."""

    def __init__(self) -> None:
        self.socket = NetlinkSocket(netlink.NETLINK_CONNECTOR, cn_proc.CN_IDX_PROC)
        try:
            self._control(cn_proc.PROC_CN_MCAST_LISTEN)
            reply = self.socket.reply()
            # Every listener gets every answer. Whatever else comes first shows just as well that we are heard.
            is_answer = _WHAT.unpack_from(reply, _EVENT_OFFSET)[0] == cn_proc.PROC_EVENT_NONE
            if is_answer and _ACK.unpack_from(reply, HEADER.size)[0] == os.getpid() + 1:
                code = ERROR.unpack_from(reply, _DETAILS_OFFSET)[0]
                if code:
                    raise OSError(code, os.strerror(code))
            self.socket.accept_only(_process_events_only())
        except OSError:
            self.socket.close()
            raise

    def events(self) -> Iterator[Fork | Exec | Exit]:
        for data in self.socket.pending():
            if known := _EVENTS.get(_WHAT.unpack_from(data, _EVENT_OFFSET)[0]):
                yield known[0](*known[1].unpack_from(data, _EVENT_OFFSET))

    def close(self) -> None:
        with suppress(OSError):
            self._control(cn_proc.PROC_CN_MCAST_IGNORE)
        self.socket.close()

    def _control(self, action: int) -> None:
        message = cn_proc.proc_event_control()
        message.update(idx=cn_proc.CN_IDX_PROC, val=cn_proc.CN_VAL_PROC, ack=os.getpid(), len=4, action=action)
        self.socket.send(encoded(message, netlink.NLMSG_DONE))


class Taskstats:
    """Each thread's counters, on request and as it exits. Raises OSError without CAP_NET_ADMIN."""

    def __init__(self) -> None:
        self.socket = NetlinkSocket(netlink.NETLINK_GENERIC)
        self._cpus = (
            procfs.read("/sys/devices/system/cpu/possible").decode().strip() or f"0-{(os.cpu_count() or 1) - 1}"
        )
        try:
            self._queries = NetlinkSocket(netlink.NETLINK_GENERIC)
        except OSError:
            self.socket.close()
            raise
        try:
            self._family = self._find_family()
            self._query_without_tid = self._request("PID", 0)[: -_TID.size]
            self.socket.send(self._request("REGISTER_CPUMASK", self._cpus, netlink.NLM_F_ACK))
            self.socket.reply()
        except OSError:
            self._queries.close()
            self.socket.close()
            raise

    def of_thread(self, tid: int) -> Usage | None:
        try:
            self._queries.send(self._query_without_tid + _TID.pack(tid))
            return _usage(self._queries.reply())
        except OSError:
            return None

    def exits(self) -> Iterator[Usage]:
        return filter(None, map(_usage, self.socket.pending()))

    def close(self) -> None:
        with suppress(OSError):
            self.socket.send(self._request("DEREGISTER_CPUMASK", self._cpus))
        self._queries.close()
        self.socket.close()

    def _find_family(self) -> int:
        request = netlink.ctrlmsg()
        request.update(cmd=netlink.CTRL_CMD_GETFAMILY, version=1, attrs=[["CTRL_ATTR_FAMILY_NAME", "TASKSTATS"]])
        self._queries.send(encoded(request, netlink.GENL_ID_CTRL, netlink.NLM_F_REQUEST))
        reply = netlink.ctrlmsg(self._queries.reply())
        reply.decode()
        return int(reply.get_attr("CTRL_ATTR_FAMILY_ID"))

    def _request(self, attribute: str, value: int | str, flags: int = 0) -> bytes:
        request = taskstats.tcmd()
        request.update(cmd=taskstats.TASKSTATS_CMD_GET, version=1, attrs=[[f"TASKSTATS_CMD_ATTR_{attribute}", value]])
        return encoded(request, self._family, netlink.NLM_F_REQUEST | flags)


def _usage(data: bytes) -> Usage | None:
    at = HEADER.size + _GENERIC_HEADER_BYTES
    while HEADER.unpack_from(data)[1] != netlink.NLMSG_ERROR and at + ATTRIBUTE.size <= len(data):
        size, kind = ATTRIBUTE.unpack_from(data, at)
        if kind == _STATS_ATTRIBUTE:
            at += ATTRIBUTE.size
            layout = _USAGE_V15 if ATTRIBUTE.unpack_from(data, at)[0] == 15 else _USAGE
            return Usage(*layout.unpack_from(data, at)) if at + layout.size <= len(data) else None
        at += ATTRIBUTE.size if kind == _THREAD_ATTRIBUTE else max(size + 3 & ~3, ATTRIBUTE.size)
    return None
