import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sysprof_parsers.columns.symbol_table import SymbolTable


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 12)), max_size=12))
def test_an_address_is_named_exactly_when_a_symbol_covers_it(symbols):
    starts, sizes = np.array(symbols, np.uint64).reshape(-1, 2).T
    names = SymbolTable(starts, starts + sizes, lambda rows: str(rows[0])).look_up(np.arange(60)).per_address()
    for address, name in enumerate(names):
        covering = [str(row) for row, (start, size) in enumerate(symbols) if start <= address < start + size]
        assert name in (covering or [None])


def test_the_inner_of_two_nested_symbols_wins():
    table = SymbolTable(np.array([0, 4]), np.array([16, 8]), lambda rows: ["outer", "inner"][rows[0]])
    assert table.look_up(np.array([3, 4, 8, 16])).per_address() == ["outer", "inner", "outer", None]
