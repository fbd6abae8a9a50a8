from sysprof.analysis.network import network_over_time, socket_summary
from tests.support.tiny_trace import tiny_trace

SERVED = {"protocol": "tcp", "role": "accepted", "local": "[::1]:80", "peer_key": 2, "retransmits": 1}


def traffic(**info):
    sockets = [
        SERVED | {"remote": "[::1]:5000", "rtt_ns": 10},
        SERVED | {"remote": "[::1]:5001", "rtt_ns": 30},
        {"protocol": "tcp", "role": "connected", "local": "[::1]:5002", "remote": "[::1]:6379", "retransmits": 0},
        {"protocol": "unix", "role": "connected", "remote": "/run/db"},
    ]
    moved = [(0, 0, 0, 0), (100, 0, 1000, 10), (150, 1, 0, 0), (150, 1, 7, 0)]
    network_io = [
        dict(zip(("time_ns", "socket_key", "sent_bytes", "received_bytes"), row, strict=True)) for row in moved
    ]
    processes = [{"pid": 2, "process": "curl"}]
    return tiny_trace(sockets=sockets, network_io=network_io, processes=processes, duration_ns=200, **info)


def test_connections_pool_by_the_servers_address_and_uncounted_bytes_are_null():
    assert socket_summary(traffic()).drop("process_key", "pid", "process").rows() == [
        ("tcp", "accepted", "[::1]:80", "curl", 2, 1007, 10, 2, 10),
        ("tcp", "connected", "[::1]:6379", None, 1, 0, 0, 0, None),
        ("unix", "connected", "/run/db", None, 1, None, None, None, None),
    ]
    assert socket_summary(traffic().between(120, 200), by=None)["sent_bytes"].to_list() == [7]


def test_a_reading_is_spread_over_the_time_since_the_last_and_a_transfer_is_not():
    assert network_over_time(traffic(), buckets=5)["sent_bytes"].to_list() == [400, 400, 200, 7, 0]
    assert network_over_time(traffic(os="windows"), buckets=5)["sent_bytes"].to_list() == [0, 0, 1000, 7, 0]
