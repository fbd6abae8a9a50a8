"""How far the change between two sets of runs can be trusted."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ERROR_RATE = 0.05


class Intervals(NamedTuple):
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def change_intervals(before: NDArray[np.float64], after: NDArray[np.float64], *, many: bool) -> Intervals:
    """For each row, an interval for the mean of `after` less that of `before`. A column is a run; one side has several.

    The test is Welch's t-test, which does not take the two sides to be equally noisy. A side with only one run has to
    borrow the other's spread.

    Each end is wrong at most one time in twenty, so the interval is 90%: a gate looks only at the lower end.

    Of `many` rows that did not change, some would still seem to. So the rows that did change are picked by
    Benjamini and Hochberg's procedure, and all intervals are widened until only theirs leave out zero.
    """
    from scipy import stats

    with warnings.catch_warnings():
        # A figure that is the same in every run has no spread, of which scipy warns.
        warnings.simplefilter("ignore", RuntimeWarning)
        test = stats.ttest_ind(after, before, axis=1, equal_var=1 in (before.shape[1], after.shape[1]))
        error_rate = 2 * _ERROR_RATE
        if many:
            adjusted = stats.false_discovery_control(np.nan_to_num(test.pvalue, nan=1.0))
            error_rate = _ERROR_RATE * max(int((adjusted <= _ERROR_RATE).sum()), 1) / len(before)
        return Intervals(*test.confidence_interval(1 - error_rate))
