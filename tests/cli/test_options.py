import pytest
import typer

from sysprof.cli.options import percentage, time_ns
from sysprof.text import moment


@pytest.mark.parametrize(
    ("typed", "meant_ns"),
    [("1.5s", 1_500_000_000), ("200ms", 200_000_000), ("2", 2 * 10**9), (" 1.5 S ", 1_500_000_000), (".5us", 500),
     ("3µs", 3000), ("3μs", 3000), ("7\xa0ns", 7), ("2m", 120 * 10**9), ("1e3ms", 10**9), ("1_000ns", 1000),
     ("123456.123456789", 123456_123456789)],
)  # fmt: skip
def test_times_as_people_type_them(typed, meant_ns):
    assert time_ns(typed) == time_ns(moment(meant_ns)) == meant_ns


@pytest.mark.parametrize("typed", ["", "ms", "1,5s", "1,500", "-1s", "nan", "inf", "1e999", "1.2.3", "1m30s", "5 days"])
def test_doubtful_times_are_refused(typed):
    with pytest.raises(typer.BadParameter):
        time_ns(typed)


def test_percentages():
    assert [percentage(typed) for typed in ("10", "2.5%", "5 %")] == [10, 2.5, 5]
    with pytest.raises(typer.BadParameter):
        percentage("nan")
