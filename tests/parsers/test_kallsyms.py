from contextlib import suppress

import numpy as np
import pytest

from sysprof_parsers.errors import FormatError
from sysprof_parsers.kallsyms import Kallsyms
from tests.support.binaries import mutations

TEXT = b"""\
00000000 A percpu_base
c1000000 T _text
c1000000 T startup
c1000000 T _stext
c1000100 t do_work
c1000100 T __softirqentry_text_start
c1000200 T _etext
c1200000 D some_data
f8000040 t second\t[disk]
f8000000 t first\t[disk]
"""


@pytest.mark.parametrize(
    "text",
    [
        *(TEXT.replace(b"\n", end) for end in (b"\n", b"\r\n", b"\r", b"  \n", b"\t\r\n", b"\n    ")),
        *(TEXT.decode().encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        b"Password:\n" + TEXT.rstrip(),
    ],
    ids=range(9),
)
def test_functions_end_at_the_next_symbol_and_linker_marks_name_nothing(text):
    symbols = Kallsyms(text)
    addresses = np.array([0xC0FFFFFF, 0xC1000000, 0xC10001FF, 0xC1000200, 0xC1200000, 0xF8000000])
    assert symbols.core.look_up(addresses).per_address() == [None, "startup", "do_work", None, None, None]
    lowest, table = symbols.module("disk")
    assert lowest == 0xF8000000
    assert table.look_up(lowest + np.array([0x3F, 0x40, 0x1000])).per_address() == ["first", "second", None]
    assert (symbols.address_of("_etext"), symbols.address_of("text")) == (0xC1000200, None)


def test_a_damaged_list_gives_names_or_a_format_error():
    read = 0
    for text in mutations(TEXT, 300):
        with suppress(FormatError):
            symbols = Kallsyms(text)
            symbols.everything.look_up(np.array([0xC1000000, 0xF8000040]))
            symbols.module("disk")
            read += symbols.address_of("_text") == 0xC1000000
    assert read > 100
