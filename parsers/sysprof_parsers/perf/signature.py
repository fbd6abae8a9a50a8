"""How to know a perf.data from its first bytes."""

BYTE_ORDERS = {b"PERFILE2": "<", b"2ELIFREP": ">", b"PERFFILE": "<", b"ELIFFREP": ">"}


def is_perf_data(head: bytes) -> bool:
    return head[:8] in BYTE_ORDERS
