"""The bulk decoder, against construct reading one record at a time."""

import io
import random

import construct as c
import numpy as np
import polars as pl
import pytest

from sysprof_parsers.columns.arrays import starts_of
from sysprof_parsers.etl import values as v
from sysprof_parsers.etl.columns import read_columns
from sysprof_parsers.etl.kernel_events import kernel_event

_PAIR = c.Struct("n" / v.U8, "text" / v.NARROW, "some" / v.Repeat(v.U16, "n"), "outer" / v.Run("bytes", "count"))
MIXED = c.Struct(
    "count" / v.U8, "port" / v.PORT, "real" / v.Number("f", "float"), "texts" / v.Repeat(v.WIDE, "count"),
    "pairs" / v.Repeat(_PAIR, 2), "one" / c.Struct("a" / v.I8, "b" / v.wide(2)), "sid" / v.Run("sid", v.Extent.SID),
    "counted" / v.Run("narrow", v.Extent.PREFIX), "guids" / v.Repeat(v.GUID, v.Extent.PREFIX), "rest" / v.REST,
)  # fmt: skip


def plain(value):
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items() if name != "_io"}
    if isinstance(value, list):
        return [plain(element) for element in value]
    # Integers that are no addresses wrap into Int64.
    return value % 2**64 if isinstance(value, int) else repr(value)


def one_by_one(layout, record):
    """The leading fields that the record holds."""
    stream, found = io.BytesIO(record), {}
    for field in layout.subcons:
        try:
            found[field.name] = field.parse_stream(stream, **{name: found[name] for name in found if name})
        except c.ConstructError:
            break
    return {name: plain(value) for name, value in found.items() if name}


def in_bulk(layout, records):
    sizes = np.array([len(record) for record in records])
    data = np.frombuffer(bytearray(b"".join(records)), np.uint8)
    return pl.DataFrame(read_columns(layout, data, starts_of(sizes)[:-1], sizes))


@pytest.mark.parametrize(
    "layout",
    [
        MIXED,
        *(kernel_event(0x03, 1, version, width)[1] for version, width in ((1, 4), (3, 8), (4, 4))),
        *(kernel_event(*hook, 3, 8)[1] for hook in ((0x05, 1), (0x06, 26), (0x04, 72), (0x18, 32))),
    ],
)
def test_agrees_with_construct_on_whole_and_cut_records(layout):
    seeded = random.Random(2)
    alphabet = [0] * 14 + [1, 1, 2, 65, 0xD8, 0xE9]
    records = [bytes(seeded.choices(alphabet, k=seeded.randrange(130))) for _ in range(250)]
    rows, whole = in_bulk(layout, records), 0
    for record, row in zip(records, rows.iter_rows(named=True), strict=True):
        expected = one_by_one(layout, record)
        whole += len(expected) == rows.width
        assert {name: plain(row[name]) for name in expected} == expected
        # A struct that is cut keeps its leading members.
        assert all(row[name] is None for name in rows.columns[len(expected) :] if name != "one")
    assert whole > 10


def test_a_list_in_a_struct_takes_a_length_from_that_struct():
    layout = c.Struct("inner" / c.Struct("size" / v.U8, "parts" / v.Repeat(v.Run("bytes", "size"), 2)), "size" / v.U8)
    assert in_bulk(layout, [b"\2abcd\1"]).row(0) == ({"size": 2, "parts": [b"ab", b"cd"]}, 1)


def test_no_records_give_the_same_types():
    assert in_bulk(MIXED, [bytes(60)]).schema == pl.DataFrame(read_columns(MIXED, *np.zeros((3, 0), np.uint8))).schema


def test_a_huge_count_of_empty_elements_ends_the_record():
    nested = v.Repeat(v.Repeat(v.Run("bytes", "size"), "count"), "count")
    layout = c.Struct("count" / v.U64, "size" / v.U8, "lists" / nested)
    assert in_bulk(layout, [b"\xff" * 8 + bytes(9), b"\x02" + bytes(20)])["lists"].to_list() == [None, None]
