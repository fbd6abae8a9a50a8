from tests.benchmarks import tui_latency
from tests.support.tiny_trace import tiny_trace
from tests.support.tui_driver import SMALL


def test_the_benchmark_gives_figures_for_each_tab_that_has_data(monkeypatch):
    monkeypatch.setattr(tui_latency, "RANGE_KEYS", ("+",))
    monkeypatch.setattr(tui_latency, "CURSOR_KEYS", ())
    figures = tui_latency.measure(tiny_trace(samples=[{"stack": "main;work", "count": 20}]), SMALL)
    assert list(figures) == ["Overview", "CPU", "Processes", "Events"]
    assert all(0 < tab["redraw_median_ms"] <= tab["redraw_max_ms"] for tab in figures.values())
