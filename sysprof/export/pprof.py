"""pprof's gzipped profile.proto. The numbers below are those of its fields, in proto/profile.proto of google/pprof."""

import gzip
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from sysprof.analysis.profile.distinct_stacks import DistinctStacks
from sysprof.export.request import Request
from sysprof.export.stack_text import frame_names, joined, pieces
from sysprof.text import counted

_Names = list[tuple[str, str | None]]

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = 1, 2, 3, 4, 5, 6
_TIME_NS, _DURATION_NS, _COMMENT, _DEFAULT_SAMPLE_TYPE = 9, 10, 13, 14
_SAMPLE_LOCATIONS, _SAMPLE_VALUES, _SAMPLE_LABEL = 1, 2, 3
_TYPE_NAME, _TYPE_UNIT = 1, 2
_LABEL_KEY, _LABEL_TEXT = 1, 2
_ID = 1
_FUNCTION_NAME = 2
_LOCATION_MAPPING, _LOCATION_LINE, _LINE_FUNCTION = 2, 4, 1
_MAPPING_FILE, _MAPPING_HAS_FUNCTIONS = 5, 7


class _Strings(dict[str, int]):
    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def write(request: Request, file: BinaryIO) -> str:
    stacks = request.stacks()
    names, strings = frame_names(stacks), _Strings({"": 0})
    types = {column: kind for column, kind in request.measure.kind.figures.items() if column in stacks.figures}
    if "ns" in types and request.measure.of == "cpu" and np.array_equal(stacks.figures["weight"], stacks.figures["ns"]):
        del types["weight"]
    with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
        for kind, unit in types.values():
            packed.write(_message(_SAMPLE_TYPE, _numbers({_TYPE_NAME: strings[kind], _TYPE_UNIT: strings[unit]})))
        for batch in _samples(stacks, names, list(types), strings):
            packed.write(batch)
        packed.write(b"".join(_code(names, strings, request.title)))
        view, start = request.view, request.view.store.info.start
        facts = {
            _TIME_NS: round(start.timestamp() * 1e6) * 1000 + view.start_ns if start else 0,
            _DURATION_NS: view.end_ns - view.start_ns,
            _COMMENT: strings[f"{request.title} ({request.subject})"],
            _DEFAULT_SAMPLE_TYPE: strings[list(types.values())[-1][0]],
        }
        packed.write(_numbers(facts) + b"".join(_message(_STRING, text.encode()) for text in strings))
    return counted(len(stacks), "stack")


def _samples(stacks: DistinctStacks, names: _Names, columns: list[str], strings: _Strings) -> Iterator[bytes]:
    """A stack goes leaf first. Its outermost frame, the process, becomes a label."""
    location_ids = [_varint(number + 1) for number in range(len(names))]
    texts, lengths = pieces(location_ids), np.array([len(text) for text in location_ids])

    @lru_cache(1)
    def label(frame: int) -> bytes:
        process = _numbers({_LABEL_KEY: strings["process"], _LABEL_TEXT: strings[names[frame][0]]})
        return _message(_SAMPLE_LABEL, process) if stacks.has_processes else b""

    for batch, numbers, ends in stacks.batches():
        # Reversing the whole batch reverses each stack, and leaves its process at its end.
        numbers, ends = numbers[::-1], len(numbers) - np.append(0, ends[:-1])[::-1]
        encoded, offsets = joined(texts[numbers]), np.append(0, np.cumsum(lengths[numbers]))
        firsts, code_ends = np.append(0, ends[:-1]), ends - 1 if stacks.has_processes else ends
        figures = [stacks.figures[column][batch][::-1] for column in columns]
        rows = np.column_stack([offsets[firsts], offsets[code_ends], numbers[ends - 1], *figures]).tolist()
        yield b"".join(
            _message(_SAMPLE, _sample(encoded[first:end], values) + label(outermost))
            for first, end, outermost, *values in rows
        )


def _sample(location_ids: bytes, values: list[int]) -> bytes:
    return _message(_SAMPLE_LOCATIONS, location_ids) + _message(_SAMPLE_VALUES, b"".join(map(_varint, values)))


def _code(names: _Names, strings: _Strings, title: str) -> Iterator[bytes]:
    """A function and a location for each frame, and a mapping for each module."""
    # pprof heads its reports with the first mapping's name.
    mapping_ids = {title: 1}
    for frame_id, (function, module) in enumerate(names, 1):
        mapping_id = mapping_ids.setdefault(module or title, len(mapping_ids) + 1)
        # With no system name, pprof takes the name as it is and does not shorten it.
        yield _message(_FUNCTION, _numbers({_ID: frame_id, _FUNCTION_NAME: strings[function]}))
        line = _message(_LOCATION_LINE, _numbers({_LINE_FUNCTION: frame_id}))
        yield _message(_LOCATION, _numbers({_ID: frame_id, _LOCATION_MAPPING: mapping_id}) + line)
    for module, mapping_id in mapping_ids.items():
        # Saying that it has functions keeps pprof from looking for the binary.
        yield _message(_MAPPING, _numbers({_ID: mapping_id, _MAPPING_FILE: strings[module], _MAPPING_HAS_FUNCTIONS: 1}))


def _numbers(fields: dict[int, int]) -> bytes:
    return b"".join(_varint(field << 3) + _varint(value) for field, value in fields.items() if value)


def _message(field: int, body: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(body)) + body


@lru_cache(4096)
def _varint(value: int) -> bytes:
    rest, encoded = value & (2**64 - 1), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)
