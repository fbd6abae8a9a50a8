import gzip
from datetime import UTC, datetime

import pytest

import sysprof
from sysprof.backends.logs.load import add_logs
from sysprof.trace.trace import view_of
from tests.support.tiny_trace import MS, tiny_trace

START = datetime(2025, 1, 3, 14, 3, 5, 500_000, UTC)  # 1735912985.5


@pytest.fixture
def laid(tmp_path):
    def lay(content, zone="UTC", name="app.log", start=START):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        trace = tiny_trace(start=start, duration_ns=10_000 * MS)
        add_logs(view_of(trace).store, [tmp_path / name], zone)
        messages = dict(trace.problems.select("code", "message").collect().rows())
        return trace.regions.select("start_ns", "name", "detail").collect().rows(), messages

    return lay


LINES = {
    "2025-01-03T14:03:07.25Z slow": (1750, "slow"),
    "2025-01-03T15:03:07.250000123+01:00 host app[7]: slow": (1750, "host app[7]: slow"),
    "2025-01-03 14:03:07,250 INFO slow": (1750, "INFO slow"),
    "2025-01-03 14:03:07.250 UTC [9] LOG:  duration: 5 ms": (1750, "[9] LOG:  duration: 5 ms"),
    "2025-01-03 19:33:07.250 +0530 slow": (1750, "slow"),
    "[2025-01-03 09:03:07 -0500] [12] [INFO] slow": (1500, "[12] [INFO] slow"),
    "2025/01/03 14:03:07 [error] slow": (1500, "[error] slow"),
    '::1 - - [03/Jan/2025:15:03:07 +0100] "GET /2024-01-01T00:00:00"': (1500, '::1 - - "GET /2024-01-01T00:00:00"'),
    "7:M 03 Jan 2025 14:03:07.250 * slow": (1750, "7:M * slow"),
    "Jan  3 14:03:07 host app: slow": (1500, "host app: slow"),
    "<13>Jan 03 14:03:07.250000 host": (1750, "<13>host"),
    "[Fri Jan 03 14:03:07.250000 2025] slow": (1750, "slow"),
    "\x1b[32m2025-01-03 14:03:07.250\x1b[0m [red]slow": (1750, "[red]slow"),
    "1735912987.250 slow": (1750, "slow"),
    '{"MESSAGE":"at 2020-01-01 00:00:00","__REALTIME_TIMESTAMP":"1735912987250000"}': (1750, "at 2020-01-01 00:00:00"),
    '{"level":30,"time":1735912987250,"msg":"slow"}': (1750, "slow"),
    '{"ts":1735912987.25,"msg":"slow"}': (1750, "slow"),
    '{"ts":1735912987.25,"ratio":NaN,"msg":"slow"},': (1750, "slow"),
    '{"@timestamp":"2025-01-03T14:03:07.250Z","message":"slow"}': (1750, "slow"),
    '{"t":{"$date":"2025-01-03T14:03:07.250+00:00"},"msg":"slow"}': (1750, "slow"),
    '{"time":0.25,"at":"2025-01-03T14:03:07.250Z","msg":"slow"}': (1750, "slow"),
    '{"time":"2025-01-03T14:03:07.250Z","cut': (1750, '{"time":"2025-01-03T14:03:07.250Z","cut'),
    "2025-01-03 14:03:05 in the second in which the trace began": (0, "in the second in which the trace began"),
}


def test_every_style_of_time(laid):
    found, problems = laid("\n".join(LINES))
    by_number = {int(detail.split(":")[1]): (start_ns / MS, name) for start_ns, name, detail in found}
    assert by_number == dict(enumerate(LINES.values(), 1))
    assert not problems


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.log", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("a.gz", lambda t: gzip.compress(t.encode())),
    ],
)
def test_files_as_they_are_saved(laid, name, saved):
    found, problems = laid(saved("2025-01-03 14:03:01 early\n\n2025-01-03 14:03:07 é\n  traceback\n"), name=name)
    assert found == [(1500 * MS, "é", f"{name}:3: 2025-01-03 14:03:07 é")]
    assert "1 line without a date" in problems["log_lines_skipped"]


def test_a_log_without_a_zone_is_read_in_ours_and_says_so(laid):
    found, problems = laid(f"{START.astimezone():%Y-%m-%d %H:%M:%S.%f} here", zone=None)
    assert found[0][0] == 0 and "--time-zone" in problems["log_time_zone"]


def test_a_log_that_misses_the_trace_names_the_zone_in_which_it_fits(laid):
    found, problems = laid("2025-01-03 09:03:07 a")
    assert not found and "--time-zone=-05:00" in problems["log_misses_trace"]
    assert laid("2025-01-03 09:03:07 a", "America/New_York") == (
        [(1500 * MS, "a", "app.log:1: 2025-01-03 09:03:07 a")],
        {},
    )
    assert "same run" in laid("2025-01-02T14:03:07Z a")[1]["log_misses_trace"]
    quiet = laid("2025-01-03 14:03:01 before\n2025-01-03 14:03:31 after")[1]["log_misses_trace"]
    assert "logged nothing meanwhile" in quiet and "would fit" not in quiet
    assert "is empty" in laid("")[1]["log_misses_trace"]


def test_syslog_in_new_years_night(laid):
    found, _ = laid("Dec 31 23:59:59 old\nJan  1 00:00:01 new", start=datetime(2024, 12, 31, 23, 59, 58, tzinfo=UTC))
    assert [start_ns // MS for start_ns, *_ in found] == [1000, 3000]


@pytest.mark.parametrize(("content", "name"), [("03/01/2025 14:03:07 which month?", "a.log"), ("plain", "a.gz")])
def test_what_is_no_log_is_refused_by_name(laid, content, name):
    with pytest.raises(sysprof.Error, match=name):
        laid(content, name=name)
