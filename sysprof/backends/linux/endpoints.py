"""How the `sockets` table spells an address, and the kernel's numbers for the states of a socket."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address

# include/net/tcp_states.h. UDP and Unix sockets borrow them.
ESTABLISHED, SYN_SENT, SYN_RECV, FIN_WAIT1, FIN_WAIT2, TIME_WAIT, CLOSE, CLOSE_WAIT, LAST_ACK, LISTEN, CLOSING = range(
    1, 12
)
STATE_CHANGES = "sock:inet_sock_set_state"
ANY_HOST = ("0.0.0.0", "[::]")


@lru_cache(4096)
def host_text(packed: bytes) -> str:
    """An IPv6 socket that speaks IPv4 gets the IPv4 spelling, so that both ends of a connection agree."""
    address = ip_address(packed)
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or f"[{address}]")
    return str(address)
