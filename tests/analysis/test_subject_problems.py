import pytest

import sysprof
from sysprof.analysis.subject_problems import bearing_on
from sysprof.trace.trace import view_of
from sysprof_parsers.columns.chains import TRUNCATED
from tests.support.perf_builder import PerfBuilder, chain


@pytest.fixture(params=[False, True], ids=["recorded", "saved"])
def trace(request, tmp_path):
    """A busy neighbour with truncated stacks, and a subject with too few samples to matter to the whole."""
    builder = PerfBuilder()
    for pid, path in ((1, "/gone/neighbour"), (2, "/gone/subject")):
        builder.map(1, pid, path, 0x1000)
    for time_ns in range(2, 302):
        builder.sample(time_ns, 1, 0x1000 + time_ns, chain=[*chain([0x1000 + time_ns]), TRUNCATED])
    builder.sample(400, 2, 0x1000, chain=chain([0x1000]))
    opened = sysprof.open(builder.write(tmp_path / "perf.data"))
    if request.param:
        opened.save(tmp_path / "saved")
    return sysprof.open(tmp_path / "saved") if request.param else opened


def printed(trace):
    return {code: message for code, _, message in bearing_on(view_of(trace), trace.problems.collect()).rows()}


def test_a_subject_gets_its_own_problems_with_its_own_shares(trace):
    assert "are in subject" not in " ".join(trace.only(pid=2).problems.collect()["message"])
    own, neighbours = printed(trace.only(pid=2)), printed(trace.only(pid=1))
    assert own["missing_symbols"].startswith("100.0% of the samples are in subject")
    assert "truncated_stacks" not in own
    assert neighbours["missing_symbols"].startswith("100.0% of the samples are in neighbour")
    assert neighbours["truncated_stacks"].startswith("100.0% of the stacks end early")
    assert printed(trace) == dict(trace.problems.select("code", "message").collect().rows())
