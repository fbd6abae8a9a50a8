import pytest

from sysprof_parsers.binary.blobs import MemoryBlob
from sysprof_parsers.errors import FormatError
from sysprof_parsers.jit.jitdump import read_jitdump
from tests.support.jitdumps import jitdump

RECORDS = [("load", 10, 0x1000, 8, 1, "first"), ("other",), ("move", 20, 0x2000, 8, 1), ("load", 30, 0x1000, 4, 2, "é")]
METHODS = [(10, 0x1000, 8, "first"), (20, 0x2000, 8, "first"), (30, 0x1000, 4, "é")]


@pytest.mark.parametrize("order", "<>")
def test_loads_and_moves_in_either_byte_order(order):
    dump = read_jitdump(MemoryBlob(jitdump(*RECORDS, order=order)))
    assert (dump.methods, dump.unread_bytes) == (METHODS, 0)


def test_records_larger_than_the_reading_window():
    records = [("load", index, index << 24, 3 << 20, index, f"big{index}") for index in range(4)]
    assert [method[3] for method in read_jitdump(MemoryBlob(jitdump(*records))).methods] == [r[5] for r in records]


def test_a_cut_at_any_byte_keeps_the_whole_records():
    content = jitdump(*RECORDS)
    ends = [len(jitdump(*RECORDS[:count])) for count in (1, 3, 4)]
    for length in range(len(content)):
        if length < 40:
            with pytest.raises(FormatError):
                read_jitdump(MemoryBlob(content[:length]))
        else:
            assert read_jitdump(MemoryBlob(content[:length])).methods == METHODS[: sum(end <= length for end in ends)]
