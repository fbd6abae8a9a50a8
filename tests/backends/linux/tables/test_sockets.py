from sysprof.backends.linux.endpoints import (
    CLOSE,
    CLOSE_WAIT,
    ESTABLISHED,
    FIN_WAIT1,
    LAST_ACK,
    LISTEN,
    SYN_RECV,
    SYN_SENT,
)
from tests.support.noted_tracepoints import IN_INTERRUPT, NotedTracepoints, uses
from tests.support.tracepoints import rows

MS = 1000
SERVER, CLIENT = ("127.0.0.1", 80), ("127.0.0.1", 5000)


def connect(built, us, client_tid, server_tid):
    """A connection of 100 µs. Its packets are handled while a bystander runs."""
    packet = {"tid": 30, "flags": IN_INTERRUPT}
    built.call(us, "connect", client_tid, fd=3)
    built.change(us + 1, 1, CLOSE, SYN_SENT, ("127.0.0.1", 0), SERVER, client_tid)
    built.change(us + 2, 1, SYN_SENT, ESTABLISHED, CLIENT, SERVER, **packet)
    built.change(us + 3, 2, SYN_RECV, ESTABLISHED, SERVER, CLIENT, **packet)
    built.wait(us + 10, "recvfrom", 3, tid=client_tid)
    built.wait(us + 20, "recvfrom", 7, tid=server_tid)
    built.call(us + 50, "close", server_tid, fd=7)
    built.change(us + 51, 2, ESTABLISHED, FIN_WAIT1, SERVER, CLIENT, server_tid)
    built.call(us + 60, "close", client_tid, fd=3)
    built.change(us + 61, 1, CLOSE_WAIT, LAST_ACK, CLIENT, SERVER, client_tid)
    built.change(us + 99, 2, FIN_WAIT1, CLOSE, SERVER, CLIENT, **packet)
    built.change(us + 100, 1, LAST_ACK, CLOSE, CLIENT, SERVER, **packet)


def reading(built, us, cookie, local, remote=None, sent=0, received=0, **more):
    fields = {"namespace": 1, "protocol": "tcp", "state": ESTABLISHED, "inode": cookie, "retransmits": 0} | more
    built.note(
        us, "socket", cookie=cookie, local=local, remote=remote, sent_bytes=sent, received_bytes=received, **fields
    )


def owners(trace, *columns):
    pids = dict(rows(trace.processes, "process_key", "pid"))
    return [(pid, pids.get(peer), *rest) for pid, peer, *rest in rows(trace.sockets, "pid", "peer_key", *columns)]


def test_brief_connections_that_use_the_same_port_and_memory_keep_their_own_ends_and_bytes(tmp_path):
    built = NotedTracepoints()
    connect(built, 10 * MS, 10, 20)
    # The kernel counts each FIN as a byte received.
    reading(built, 200 * MS, 1, "127.0.0.1:5000", "127.0.0.1:80", 30, 501, ended=1, inode=0, state=CLOSE, from_us=0)
    reading(built, 200 * MS, 2, "127.0.0.1:80", "127.0.0.1:5000", 500, 31, ended=1, inode=0, state=CLOSE, from_us=0)
    connect(built, 500 * MS, 20, 10)
    trace = built.open(tmp_path)
    assert owners(trace, "role", "local", "start_ns", "end_ns") == [
        (10, 20, "connected", "127.0.0.1:5000", 10_001, 10_100),
        (20, 10, "accepted", "127.0.0.1:80", 10_003, 10_099),
        (20, 10, "connected", "127.0.0.1:5000", 500_001, 500_100),
        (10, 20, "accepted", "127.0.0.1:80", 500_003, 500_099),
    ]
    assert uses(trace, "socket_key") == [(0,), (1,), (2,), (3,)]
    assert rows(trace.network_io, "time_ns", "pid", "sent_bytes", "received_bytes") == [
        (10_001, 10, 0, 0), (10_003, 20, 0, 0), (10_099, 20, 500, 30), (10_100, 10, 30, 500),
    ]  # fmt: skip


def test_sockets_from_before_the_recording_get_roles_and_count_from_its_start(tmp_path):
    built = NotedTracepoints()
    built.call(1, "close", 30, fd=99)
    reading(built, 5, 1, "[::]:80", state=LISTEN, baseline=1)
    reading(built, 5, 2, "10.0.0.1:80", "10.0.0.9:4000", 1000, 2000, baseline=1, retransmits=5)
    reading(built, 5, 3, "10.0.0.1:4001", "10.0.0.9:5432", baseline=1)
    reading(built, 5, 4, "/run/db", protocol="unix", state=LISTEN, baseline=1)
    reading(built, 5, 5, "/run/db", protocol="unix", peer_inode=6, baseline=1)
    reading(built, 5, 6, None, protocol="unix", peer_inode=5, baseline=1)
    reading(built, 5, 7, "0.0.0.0:53", protocol="udp", state=CLOSE, baseline=1)
    built.look(10, {3: "socket:[1]", 4: "socket:[4]", 5: "socket:[5]", 6: "socket:[7]"}, pid=10)
    built.look(10, {3: "socket:[1]", 4: "socket:[2]", 5: "socket:[3]", 6: "socket:[6]"}, pid=20)
    built.wait(20 * MS, "accept4", 3, tid=20)
    reading(built, 400 * MS, 2, "10.0.0.1:80", "10.0.0.9:4000", 1007, 2009, retransmits=6, from_us=200 * MS)
    trace = built.open(tmp_path)
    assert owners(trace, "protocol", "role", "remote", "retransmits") == [
        (10, None, "tcp", "listening", None, None),
        (20, None, "tcp", "accepted", "10.0.0.9:4000", 1),
        (20, None, "tcp", "connected", "10.0.0.9:5432", 0),
        (10, None, "unix", "listening", None, None),
        (10, 20, "unix", "accepted", None, None),
        (20, 10, "unix", "connected", "/run/db", None),
        (10, None, "udp", "listening", None, None),
    ]
    assert uses(trace, "call", "socket_key") == [("accept4", 0)]
    assert rows(trace.network_io, "time_ns", "sent_bytes", "received_bytes") == [(200_000, 0, 0), (400_000, 7, 9)]


def test_bytes_from_before_and_long_after_the_trace_do_not_count(tmp_path):
    built = NotedTracepoints()
    for ms, from_ms, sent in ((-400, -600, 100), (-1, -200, 200), (990, 790, 207), (1190, 990, 900)):
        reading(built, ms * MS, 1, "10.0.0.1:4000", "10.0.0.9:80", sent, from_us=from_ms * MS)
    assert built.open(tmp_path).network_io.collect()["sent_bytes"].sum() == 7


def test_each_namespace_has_its_own_loopback_and_its_own_listeners(tmp_path):
    built = NotedTracepoints()
    reading(built, 5, 1, "127.0.0.1:5000", "127.0.0.1:80", baseline=1)
    reading(built, 5, 2, "127.0.0.1:80", "127.0.0.1:5000", baseline=1, namespace=2)
    reading(built, 5, 3, "0.0.0.0:5000", state=LISTEN, baseline=1, namespace=2)
    reading(built, 5, 4, "0.0.0.0:80", state=LISTEN, baseline=1, namespace=2)
    built.look(10, {3: "socket:[1]"}, pid=10)
    built.look(10, {3: "socket:[2]", 4: "socket:[3]", 5: "socket:[4]"}, pid=20)
    assert owners(built.open(tmp_path), "role")[:2] == [(10, None, "connected"), (20, None, "accepted")]


def test_a_socket_that_ends_with_its_process_is_not_the_descriptor_closed_last(tmp_path):
    built = NotedTracepoints()
    built.wait(10, "read", 5)
    built.call(20, "close", fd=5)
    built.call(21, "exit_group", error_code=0)
    built.change(22, 1, ESTABLISHED, FIN_WAIT1, ("::1", 5000), ("::1", 80))
    trace = built.open(tmp_path)
    assert rows(trace.sockets, "pid", "local", "remote") == [(10, "[::1]:5000", "[::1]:80")]
    assert uses(trace, "socket_key") == [(None,)]
