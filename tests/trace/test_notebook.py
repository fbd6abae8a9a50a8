import pytest

from sysprof.trace.trace import view_of
from tests.support.small_trace import MS, small_trace


def test_the_prompt_shows_the_machine_and_the_narrowing():
    assert repr(small_trace()) == "<sysprof.Trace: linux, 2 CPUs, 8.00 ms, 9 records>"
    assert repr(small_trace().between(MS, 2 * MS).only(pid=10)).endswith("only from 1.00 ms to 2.00 ms, only 1 thread>")


def test_a_notebook_shows_events_processes_and_problems_as_text():
    trace = small_trace(process="<script>")
    view_of(trace).store.refine("thread_states", lambda _rows: pytest.fail("built"))
    html = trace._repr_html_()
    assert "cpu-clock</td><td>8<" in html
    assert "&lt;script&gt;</td><td>8<" in html
    assert "Some events were lost" in html
    assert "<script>" not in html
