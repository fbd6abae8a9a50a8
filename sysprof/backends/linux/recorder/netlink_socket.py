"""A netlink socket, and the layouts of its messages.

pyroute2 builds the requests and declares the layouts. Its sockets wait without a time limit, and its decoder would cost
a busy build several percent, so messages are read from plain sockets and unpacked straight from those declarations.
"""

import ctypes
import errno
import os
import select
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

HEADER, ATTRIBUTE, ERROR = struct.Struct("IHHII"), struct.Struct("HH"), struct.Struct("i")
"""nlmsghdr, nlattr and the start of nlmsgerr, in include/uapi/linux/netlink.h."""
NLMSG_ERROR = 2
_SO_ATTACH_FILTER, _SO_RCVBUFFORCE, _BUFFER_BYTES = 26, 33, 16 << 20
_REPLY_TIMEOUT_S = 1.0
_MOST_AT_ONCE = 10_000
"""A storm of events must not keep the reader from its other work."""


def field_layout(fields: Sequence[tuple[str, str]], *wanted: str) -> struct.Struct:
    """Unpacks the wanted fields, which must be named in their order, and skips the others."""
    codes, offset = [], 0
    for name, code in fields[: [name for name, _ in fields].index(wanted[-1]) + 1]:
        size = struct.calcsize(code)
        padding = -offset % size if code in "HIQ" else 0
        codes.append(f"{padding}x{code}" if name in wanted else f"{padding + size}x")
        offset += padding + size
    return struct.Struct("=" + "".join(codes))


def encoded(message: Any, message_type: int, flags: int = 0) -> bytes:
    message["header"].update(type=message_type, flags=flags)
    message.encode()
    return bytes(message.data)


class NetlinkSocket:
    def __init__(self, protocol: int, groups: int = 0) -> None:
        self.overflows = 0
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, protocol)
        try:
            for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
                with suppress(OSError):
                    self._socket.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
            self._socket.bind((0, groups))
        except OSError:
            self._socket.close()
            raise

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, data: bytes) -> None:
        self._socket.sendto(data, (0, 0))

    def accept_only(self, program: Sequence[tuple[int, int, int, int]]) -> None:
        """Attach a classic BPF filter, if the kernel takes it."""
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        with suppress(OSError):
            self._socket.setsockopt(
                socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code))
            )

    def pending(self, most_bytes: int = 8192) -> Iterator[bytes]:
        for _ in range(_MOST_AT_ONCE):
            try:
                data, (sender, _) = self._socket.recvfrom(most_bytes)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self.overflows += 1
            else:
                if sender == 0:  # the kernel
                    yield data

    def reply(self) -> bytes:
        deadline_s = time.monotonic() + _REPLY_TIMEOUT_S
        while (data := next(self.pending(), None)) is None:
            poller = select.poll()
            poller.register(self._socket, select.POLLIN)
            if not poller.poll(max(deadline_s - time.monotonic(), 0) * 1000):
                raise TimeoutError(errno.ETIMEDOUT, "the kernel does not answer")
        if HEADER.unpack_from(data)[1] == NLMSG_ERROR and (code := -ERROR.unpack_from(data, HEADER.size)[0]):
            raise OSError(code, os.strerror(code))
        return data
