"""The sockets of one network namespace, from the kernel's sock_diag.

pyroute2 builds the requests and declares `tcp_info`. Its decoder takes far too long for thousands of sockets, so the
answers are unpacked here. The layouts are those of linux/inet_diag.h and linux/unix_diag.h, as pyroute2 has them.
"""

import socket
import struct
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pyroute2 import netlink
from pyroute2.netlink import diag

from sysprof.backends.linux.endpoints import SYN_RECV, TIME_WAIT, host_text
from sysprof.backends.linux.recorder.netlink_socket import (
    ATTRIBUTE,
    ERROR,
    HEADER,
    NetlinkSocket,
    encoded,
    field_layout,
)

# Family, state, local and remote port, local and remote address, cookie, inode. The ports are big-endian.
_INET = struct.Struct("=BB2x2s2s16s16s4xQ16xI")
# State, inode, cookie.
_UNIX = struct.Struct("=2xBxIQ")
_TCP_INFO = field_layout(
    diag.inet_diag_msg.tcp_info.fields,
    "tcpi_rtt", "tcpi_total_retrans", "tcpi_bytes_received", "tcpi_bytes_sent", "tcpi_bytes_retrans",
)  # fmt: skip
_INODE = struct.Struct("I")
_INET_DIAG_INFO, _UNIX_DIAG_NAME, _UNIX_DIAG_PEER = 2, 0, 2
_DATAGRAM_BYTES = 32 << 10
_WITH_AN_OWNER = diag.SS_ALL & ~(1 << TIME_WAIT | 1 << SYN_RECV)
_TCP_DESTROY_GROUPS = 1 << diag.SKNLGRP_INET_TCP_DESTROY - 1 | 1 << diag.SKNLGRP_INET6_TCP_DESTROY - 1


class Reading(NamedTuple):
    cookie: int
    """The kernel's number for the socket, which is never used again."""
    protocol: str
    state: int
    inode: int
    """What /proc/PID/fd shows. It is 0 before a connection is accepted, and after it is closed."""
    local: str | None
    remote: str | None = None
    peer_inode: int | None = None
    sent_bytes: int | None = None
    received_bytes: int | None = None
    retransmits: int | None = None
    rtt_ns: int | None = None


@cache
def _request(family: int, protocol: int, states: int) -> bytes:
    if family == socket.AF_UNIX:
        request = diag.unix_diag_req()
        request.update(udiag_states=states, udiag_show=diag.UDIAG_SHOW_NAME | diag.UDIAG_SHOW_PEER)
    else:
        request = diag.inet_diag_req()
        request.update(idiag_states=states, idiag_ext=1 << _INET_DIAG_INFO - 1)
    request.update(sdiag_family=family, sdiag_protocol=protocol)
    return encoded(request, diag.SOCK_DIAG_BY_FAMILY, netlink.NLM_F_REQUEST | netlink.NLM_F_DUMP)


_KINDS = {
    "tcp": [(socket.AF_INET, socket.IPPROTO_TCP), (socket.AF_INET6, socket.IPPROTO_TCP)],
    "udp": [(socket.AF_INET, socket.IPPROTO_UDP), (socket.AF_INET6, socket.IPPROTO_UDP)],
    "unix": [(socket.AF_UNIX, 0)],
}
PROTOCOLS = tuple(_KINDS)


class SockDiag:
    """It belongs to the namespace of the thread that makes it, and keeps that namespace alive until it is closed."""

    def __init__(self) -> None:
        self._queries = NetlinkSocket(netlink.NETLINK_SOCK_DIAG)
        try:
            self.ends = NetlinkSocket(netlink.NETLINK_SOCK_DIAG, _TCP_DESTROY_GROUPS)
        except OSError:
            self._queries.close()
            raise
        self._decoded: dict[str, dict[bytes, list[Reading]]] = {protocol: {} for protocol in PROTOCOLS}

    def can_list(self, protocol: str) -> bool:
        """Each protocol needs its own module of the kernel."""
        self._queries.send(_request(*_KINDS[protocol][0], 0))
        return not any(map(_is_refusal, list(self._queries.pending())))

    def living(self, protocol: str) -> list[Reading]:
        # Most UDP and Unix sockets never change, so their datagrams come again byte for byte.
        earlier = self._decoded[protocol]
        datagrams = [data for kind in _KINDS[protocol] for data in self._dump(_request(*kind, _WITH_AN_OWNER))]
        decoded = {data: earlier.get(data) or list(_readings(data, protocol)) for data in datagrams}
        self._decoded[protocol] = decoded
        return [reading for readings in decoded.values() for reading in readings]

    def ended(self) -> Iterator[Reading]:
        """The last reading of each TCP socket that the kernel has freed since the previous call."""
        for data in self.ends.pending():
            yield from _readings(data, "tcp")

    def close(self) -> None:
        self._queries.close()
        self.ends.close()

    def _dump(self, request: bytes) -> Iterator[bytes]:
        """The kernel fills each datagram as it is read, so the answer is over when none is waiting."""
        self._queries.send(request)
        return self._queries.pending(_DATAGRAM_BYTES)


def _is_refusal(data: bytes) -> bool:
    """A dump that fails says so in the message that ends it."""
    return bool(HEADER.unpack_from(data)[1] != diag.SOCK_DIAG_BY_FAMILY and ERROR.unpack_from(data, HEADER.size)[0])


def _readings(data: bytes, protocol: str) -> Iterator[Reading]:
    at = 0
    while at < len(data):
        size, kind = HEADER.unpack_from(data, at)[:2]
        if kind == diag.SOCK_DIAG_BY_FAMILY:
            body = data[at + HEADER.size : at + size]
            yield _unix(body) if protocol == "unix" else _inet(body, protocol)
        at += max(size + 3 & ~3, HEADER.size)


def _inet(body: bytes, protocol: str) -> Reading:
    family, state, port, remote_port, host, remote_host, cookie, inode = _INET.unpack_from(body)
    ends = _endpoint(family, host, port), _endpoint(family, remote_host, remote_port)
    info = _attribute(body, _INET.size, _INET_DIAG_INFO) if protocol == "tcp" else b""
    if len(info) < _TCP_INFO.size:  # a kernel before 4.19 does not count the bytes sent
        return Reading(cookie, protocol, state, inode, *ends)
    rtt_us, retransmits, received, sent, sent_again = _TCP_INFO.unpack_from(info)
    return Reading(
        cookie, protocol, state, inode, *ends, None, sent - sent_again, received, retransmits, rtt_us * 1000 or None
    )


def _endpoint(family: int, host: bytes, port: bytes) -> str | None:
    number = int.from_bytes(port)
    return f"{host_text(host[:4] if family == socket.AF_INET else host)}:{number}" if number else None


def _unix(body: bytes) -> Reading:
    state, inode, cookie = _UNIX.unpack_from(body)
    name, peer = (_attribute(body, _UNIX.size, kind) for kind in (_UNIX_DIAG_NAME, _UNIX_DIAG_PEER))
    # An abstract name starts with a NUL, which is shown as `ss` shows it.
    text = name.rstrip(b"\0").replace(b"\0", b"@").decode(errors="replace")
    return Reading(cookie, "unix", state, inode, text or None, None, (_INODE.unpack(peer)[0] or None) if peer else None)


def _attribute(body: bytes, at: int, wanted: int) -> bytes:
    while at + ATTRIBUTE.size <= len(body):
        size, kind = ATTRIBUTE.unpack_from(body, at)
        if kind == wanted:
            return body[at + ATTRIBUTE.size : at + size]
        at += max(size + 3 & ~3, ATTRIBUTE.size)
    return b""
