import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sysprof.backends.assembly.history import History

# 0, 1024 and 2048 are remembered in the same place.
MOMENTS = st.lists(st.tuples(st.sampled_from([0, 1, 1024, 2048, -1, 2**40]), st.integers(-5, 5)), max_size=30)


@given(MOMENTS, MOMENTS)
def test_a_key_has_the_last_value_that_it_was_given_by_then(entries, questions):
    def expected(key, time):
        earlier = [(then, value) for value, (its_key, then) in enumerate(entries) if its_key == key and then <= time]
        return max(earlier)[1] if earlier else -7

    history = History(*np.array(entries, np.int64).reshape(-1, 2).T, np.arange(len(entries)), before_first=-7)
    found = history.at(*np.array(questions, np.int64).reshape(-1, 2).T)
    assert found.tolist() == [expected(*question) for question in questions]
