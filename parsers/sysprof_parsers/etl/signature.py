"""Recognises an ETL file. It has no magic number, but its first record is always the log header."""

_FIRST_RECORD = 0x48
_SYSTEM_HEADERS = (b"\x01\xc0", b"\x02\xc0")


def is_etl(head: bytes) -> bool:
    """Whether a file that begins with these bytes is an ETL."""
    record = head[_FIRST_RECORD : _FIRST_RECORD + 8]
    return record[2:4] in _SYSTEM_HEADERS and record[6:8] == b"\0\0"
