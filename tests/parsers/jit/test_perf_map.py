import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysprof_parsers.jit.perf_map import read_perf_map


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 30), st.sampled_from("abc")), max_size=10))
def test_the_last_line_wins_and_a_change_of_name_is_noticed(lines):
    text = "".join(f"{start:x} {size:x} {name}\n" for start, size, name in lines).encode()
    hits, reused = read_perf_map(text).look_up(np.arange(80))
    covering = [[name for start, size, name in lines if start <= address < start + size] for address in range(80)]
    assert hits.per_address() == [names[-1] if names else None for names in covering]
    assert reused.tolist() == [len(set(names)) > 1 for names in covering]


def test_javas_spelling_and_stray_lines():
    text = b"junk\n0x0000000000000010 0x0000000000000008 int A.b(int, int)\r\nffffffffffffffff ff wraps\n20 8 \xff\n30"
    assert read_perf_map(text).look_up(np.array([0x17, 0x18, 0x20]))[0].per_address() == [
        "int A.b(int, int)",
        None,
        "\ufffd",
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \t\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_and_encodings_change_no_name(end, encoding):
    text = f"10 8 größe(int, int){end}20\t8\tnext{end}".encode(encoding)
    assert read_perf_map(text).look_up(np.array([0x10, 0x20]))[0].per_address() == ["größe(int, int)", "next"]
