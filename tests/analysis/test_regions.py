import pytest

import sysprof
from sysprof.analysis import region_summary
from tests.support.tiny_trace import MS, tiny_trace


def test_counts_and_percentiles():
    loads = [{"start_ns": n * MS, "duration_ns": n * MS, "kind": "activity", "name": "load"} for n in range(1, 101)]
    others = [{"start_ns": 0, "kind": "activity", "name": "load"}, {"start_ns": 0, "duration_ns": 0, "kind": "mark"}]
    trace = tiny_trace(regions=loads + others)
    assert region_summary(trace, by="name", kind="activity").rows() == [
        ("load", 101, 5050 * MS, 50 * MS, 90 * MS, 99 * MS, 100 * MS, 1)
    ]
    assert region_summary(trace)["kind"].to_list() == ["activity", "mark"]
    with pytest.raises(sysprof.Error, match="'gc'"):
        region_summary(trace, kind="collection")
