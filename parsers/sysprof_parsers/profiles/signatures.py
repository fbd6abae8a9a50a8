"""Knows a profile by its first bytes, without loading the readers."""

import re

from sysprof_parsers.binary.text import decoded
from sysprof_parsers.profiles import perf_script_lines

_MOST_LINES, _LONGEST_HEADER = 200, 400
_STACK_LINE = re.compile(r"(\t *[0-9a-f]{1,16}|(?= *[0-9a-f]+\b)[ 0-9a-f]{16,23}[0-9a-f])( \S.*)?")
# Without a stack, the header ends with the address: two spaces and sixteen columns, or else known by its path.
_LEAF = re.compile(r"\S  [ 0-9a-f]{12,16}[0-9a-f]{4} [^\s\d]|\s[0-9a-f]{4,16} \S.* \([/\[].*\)$")
_VALUE_TYPE = re.compile(rb"\x08[\x80-\xff]*[\0-\x7f](\x10[\x80-\xff]*[\0-\x7f])?")
_CONVINCING_FIELDS = 50
_TEXT_FIELDS, _NUMBER_FIELDS = (1, 2, 3, 4, 5, 6, 11, 13), (7, 8, 9, 10, 12, 13, 14, 15)


def is_perf_script(head: bytes) -> bool:
    lines = _lines(head)
    fitting = sum(
        bool(
            _STACK_LINE.fullmatch(line)
            or _LEAF.search(line[:_LONGEST_HEADER])
            or re.match(perf_script_lines.TIMED_HEADER, line[:_LONGEST_HEADER])
        )
        for line in lines
    )
    return 3 * fitting > len(lines) or (fitting > 0 and len(lines) < 10)


def is_folded(head: bytes) -> bool:
    """The last line may be cut short, and a single stack may be longer than the whole head."""
    lines = _lines(head)
    counted = [line for line in lines if re.search(r"\S\s+\d+(\.\d+)?$", line[-_LONGEST_HEADER:])]
    if any(";" in line for line in counted):
        return 2 * len(counted) >= len(lines) - 1
    if len(lines) == 1 and len(lines[0]) > 10_000:
        return lines[0].count(";") > 10
    return len(counted) >= max(len(lines) - 1, 1)


def is_pprof(head: bytes) -> bool:
    """Protobuf has no signature. But each field must be one of a Profile's, and the sample types may come last."""
    at, fields, has_sample_type = 0, 0, False
    while at < len(head) - 1:
        field, wire_type = divmod(head[at], 8)
        number, at = _varint(head, at + 1)
        if wire_type == 2 and field in _TEXT_FIELDS:
            has_sample_type |= field == 1 and bool(_VALUE_TYPE.fullmatch(head[at : at + number]))
            at += number
        elif wire_type != 0 or field not in _NUMBER_FIELDS:
            return False
        fields += 1
    return has_sample_type or (fields >= _CONVINCING_FIELDS and b"\x08" in head)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return number, at + place + 1
    return number, len(data)


def _lines(head: bytes) -> list[str]:
    """The first that are neither blank nor comments. None, if this is no text."""
    text = decoded(head)
    lines = [] if "\0" in text else map(str.rstrip, text.split("\n"))
    return [line for line in lines if line and not line.startswith("#")][:_MOST_LINES]
