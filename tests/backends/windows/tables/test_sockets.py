import polars as pl

from tests.support.etl_builder import MS
from tests.support.etl_builder_checks import rows


def log(etl, event, time_ms, pid, source, destination, size=0):
    ends = {"saddr": source[0], "sport": source[1], "daddr": destination[0], "dport": destination[1]}
    etl.kernel(event, time_ms * MS, ProcessID=pid, size=size, **ends)


def test_both_ends_of_a_local_connection_and_a_later_one_from_the_same_port(etl, opened):
    client, server = ("::1", 50000), ("::1", 80)
    for first_ms, pid in ((1, 100), (11, 200)):
        log(etl, "TcpIp/ConnectIPV6", first_ms, pid, client, server)
        log(etl, "TcpIp/AcceptIPV6", first_ms + 1, 200, server, client)
        log(etl, "TcpIp/SendIPV6", first_ms + 2, pid, client, server, 70)
        log(etl, "TcpIp/TCPCopyIPV6", first_ms + 3, 200, server, client, 70)
        log(etl, "TcpIp/RecvIPV6", first_ms + 3, 200, server, client, 70)
    log(etl, "TcpIp/RetransmitIPV6", 5, 100, client, server, 70)
    log(etl, "TcpIp/DisconnectIPV6", 6, 100, client, server)
    trace = opened(etl)
    sockets = trace.sockets.join(trace.processes, left_on="peer_key", right_on="process_key").sort("socket_key")
    assert rows(sockets, "pid", "role", "local", "pid_right", "retransmits", pl.col("start_ns", "end_ns") / MS) == [
        (100, "connected", "[::1]:50000", 200, 1, 1, 6), (200, "accepted", "[::1]:80", 100, 0, 2, None),
        (200, "connected", "[::1]:50000", 200, 0, 11, None), (200, "accepted", "[::1]:80", 200, 0, 12, None),
    ]  # fmt: skip
    assert rows(trace.network_io, "socket_key", "sent_bytes", "received_bytes") == [
        (0, 70, 0), (1, 0, 70), (2, 70, 0), (3, 0, 70),
    ]  # fmt: skip


def test_a_udp_socket_is_a_port_of_a_process(etl, opened):
    log(etl, "UdpIp/Send", 1, 100, ("10.0.0.2", 5000), ("10.0.0.9", 53), 30)
    log(etl, "UdpIp/Recv", 2, 100, ("10.0.0.9", 53), ("10.0.0.2", 5000), 90)
    log(etl, "UdpIp/Recv", 3, 200, ("10.0.0.7", 4000), ("10.0.0.255", 137), 50)
    log(etl, "UdpIp/Recv", 4, 200, ("10.0.0.8", 4000), ("10.0.0.2", 137), 50)
    assert rows(opened(etl).sockets, "pid", "protocol", "local", "remote", "peer_key") == [
        (100, "udp", "10.0.0.2:5000", "10.0.0.9:53", None), (200, "udp", "*:137", None, None),
    ]  # fmt: skip


def test_transfers_are_as_many_as_perfview_counts(corpus_trace):
    trace = corpus_trace("net.4.5.x86-2016.etl.zip")
    transfers = trace.network_io.join(trace.sockets, on="socket_key").group_by("protocol").agg(
        (pl.col("sent_bytes", "received_bytes") > 0).sum()
    )  # fmt: skip
    assert sorted(rows(transfers, pl.all())) == [("tcp", 34, 13), ("udp", 7, 56 + 45)]
    # Windows 7 logs these two connections of a client as accepted.
    assert rows(trace.sockets.filter(pl.col("remote").str.ends_with(":2869")), "role") == [None, None]
