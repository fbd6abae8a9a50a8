import struct

import numpy as np
import polars as pl
import pytest

from sysprof_parsers.columns.arrays import starts_of
from sysprof_parsers.perf.fields import decode_fields
from sysprof_parsers.perf.tracing_data import parse_format

FORMAT = """name: example
ID: 7
format:
\tfield:short level;\toffset:0;\tsize:2;\tsigned:1;
\tfield:char comm[6];\toffset:2;\tsize:6;\tsigned:0;
\tfield:const void * where;\toffset:8;\tsize:8;\tsigned:0;
\tfield:u32 pair[2];\toffset:16;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:24;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] blob;\toffset:28;\tsize:4;\tsigned:0;

print fmt: "level=%d", REC->level
"""


def decoded(records, order):
    sizes = np.array([len(record) for record in records], np.int64)
    data = np.frombuffer(bytearray(b"".join(records)), np.uint8)
    fields = parse_format("test", FORMAT, 8).fields
    return pl.DataFrame(decode_fields(data, starts_of(sizes)[:-1], sizes, fields, order)).rows()


@pytest.mark.parametrize("order", "<>")
def test_every_kind_of_field(order):
    record = (
        struct.pack(order + "h6sQ2I2I", -2, b"ab\0xyz", 2**64 - 8, 1, 2, 4 << 16 | 32, 2 << 16 | 4) + b"/x\xff\0\0\1"
    )
    assert decoded([record], order) == [(-2, "ab", 2**64 - 8, [1, 2], "/x\ufffd", b"\0\1")]


def test_a_field_outside_its_record_is_null():
    astray = struct.pack("<h6sQ2I2I", 1, b"sixsix", 0, 0, 0, 4 << 16 | 60000, 0)
    assert decoded([b"\3\0", astray], "<") == [(3, None, None, None, None, None), (1, "sixsix", 0, [0, 0], None, b"")]


def test_a_format_has_its_name_and_print_format():
    parsed = parse_format("test", FORMAT, 8)
    assert (parsed.name, parsed.id, parsed.print_format) == ("test:example", 7, '"level=%d", REC->level')
    assert parse_format("test", "garbage", 8) is None
