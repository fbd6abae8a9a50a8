import pytest

import sysprof
from sysprof.trace.user_choices import check_pids, event_name, process_names
from tests.support.tiny_trace import tiny_trace

NAMES = ("make", "Make", "svchost.exe", "a-very-long-pro")
EVENTS = ("cycles:u", "cpu_core/instructions/", "cpu_atom/instructions/", "sched:sched_switch")


@pytest.fixture(scope="module")
def trace():
    pairs = enumerate(zip(NAMES, EVENTS, strict=True))
    return tiny_trace(samples=[{"pid": pid, "process": process, "name": event} for pid, (process, event) in pairs])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("make", ["make"]), ("MAKE ", ["make", "Make"]), ("SvcHost", ["svchost.exe"]),
     ("a-very-long-program", ["a-very-long-pro"])],
)  # fmt: skip
def test_finds_a_process_as_people_type_it(trace, typed, meant):
    assert process_names(trace, [typed]) == meant


def test_finds_an_event_by_its_only_part(trace):
    assert [event_name(trace, typed) for typed in ("cycles", "sched_switch")] == ["cycles:u", "sched:sched_switch"]
    with pytest.raises(sysprof.Error, match=r"Several.*cpu_core.*cpu_atom"):
        event_name(trace, "instructions")


def test_offers_near_names(trace):
    with pytest.raises(sysprof.Error, match=r"Did you mean 'svchost\.exe'"):
        process_names(trace, ["host"])
    with pytest.raises(sysprof.Error, match="The trace has 'cycles:u'"):
        event_name(trace, "zzz")
    with pytest.raises(sysprof.Error, match="pid 9"):
        check_pids(trace, [0, 9])
