"""How soon the TUI answers a key, and how soon it has redrawn a changed range, in each view of each tab.

    python -m tests.benchmarks.tui_latency TRACE [--views]

A key is *acknowledged* by the first frame after it. A range is *redrawn* by the frame that has the results of every
query on the screen but explain's, which starts after the others and is given up at the next key.
Frames are rendered to escape codes as for a terminal, but written nowhere.
"""

import argparse
import asyncio
import statistics
import time
from dataclasses import dataclass, field

import sysprof
from tests.support.tui_driver import LARGE, exploring

# Each gives a range that no earlier one gave: three halves of the trace, two quarters and an eighth.
RANGE_KEYS = ("+", ".", ".", "+", ",", "+")
CURSOR_KEYS = ("down", "down", "pagedown", "up", "home")


@dataclass
class Latency:
    tab: str
    view: str
    first_ms: float = 0
    """The first visit, for the whole trace. That of the first view also builds the tables."""
    key_ms: list[float] = field(default_factory=list)
    redraw_ms: list[float] = field(default_factory=list)
    redraw_cpu_ms: list[float] = field(default_factory=list)
    """Of all threads together. Other load on the machine changes this the least."""


def _note_frames(app):
    """A list that gets the moment of each frame."""
    times_s, display = [], app._display

    def note(screen, update):
        if update is not None:
            update.render_segments(app.console)
            times_s.append(time.perf_counter())
        display(screen, update)

    app._display = note
    return times_s


def _is_on_screen(screen, panes):
    unpainted = (child._redraw_due or child._repaint_required for child in screen.children)
    return not (any(pane.is_busy for pane in panes) or screen._dirty_widgets or any(unpainted))


async def _timed(user, frame_times_s, key):
    """Milliseconds until acknowledged and redrawn, and of CPU. None if the key changed nothing."""
    screen, start_s, start_cpu_s = user.app.screen, time.perf_counter(), time.process_time()
    frame_times_s.clear()
    user.send(key)
    await user.drain()
    await user.until(lambda: _is_on_screen(screen, [pane for pane in screen.panes if not pane.goes_last]))
    redrawn_s = time.perf_counter()
    if not frame_times_s:
        return None
    ends_s = frame_times_s[0], redrawn_s
    return [(end_s - start_s) * 1000 for end_s in ends_s] + [(time.process_time() - start_cpu_s) * 1000]


async def _measure(trace, size):
    results, start_s = [], time.perf_counter()
    async with exploring(trace, size, waits_for_findings=False) as user:
        opening_ms = (time.perf_counter() - start_s) * 1000
        frames, screen = _note_frames(user.app), user.app.screen
        for number, tab in enumerate(screen.tabs, 1):
            for index, view in enumerate(() if tab.is_empty else tab.views):
                latency = Latency(tab.title, view.title, opening_ms)
                if results:
                    key_ms, latency.first_ms, _ = await _timed(user, frames, "v" if index else str(number))
                    latency.key_ms.append(key_ms)
                # Ranges of its own, so that no view profits from the queries of the one before.
                screen.go(screen.place.selecting(screen.place.selection.between(1000 * (len(results) + 1), None)))
                await user.settle()
                for key in RANGE_KEYS + CURSOR_KEYS:
                    if timed := await _timed(user, frames, key):
                        latency.key_ms.append(timed[0])
                        if key in RANGE_KEYS:
                            latency.redraw_ms.append(timed[1])
                            latency.redraw_cpu_ms.append(timed[2])
                await user.press("0")
                results.append(latency)
    return results


def measure_views(trace, size=LARGE):
    """A Latency for each view that has data. `trace` is a Trace or a path."""
    return asyncio.run(_measure(trace if isinstance(trace, sysprof.Trace) else sysprof.open(trace), size))


def measure(trace, size=LARGE):
    """For each tab, over all its views: medians and the worst, in milliseconds."""
    return _by_tab(measure_views(trace, size))


def _by_tab(latencies):
    tabs = {}
    for latency in latencies:
        tabs.setdefault(latency.tab, []).append(latency)
    return {tab: _summary(views) for tab, views in tabs.items()}


def _summary(views):
    keys_ms = [ms for view in views for ms in view.key_ms]
    redraws_ms = [ms for view in views for ms in view.redraw_ms]
    return {
        "key_median_ms": statistics.median(keys_ms),
        "key_max_ms": max(keys_ms),
        "redraw_median_ms": statistics.median(redraws_ms),
        "redraw_max_ms": max(redraws_ms),
        "redraw_cpu_max_ms": max(ms for view in views for ms in view.redraw_cpu_ms),
        "first_visit_ms": max(view.first_ms for view in views),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace")
    parser.add_argument("--views", action="store_true", help="a line for each view, not for each tab")
    arguments = parser.parse_args()
    views = measure_views(arguments.trace)
    figures = {f"{view.tab}: {view.view}": _summary([view]) for view in views} if arguments.views else _by_tab(views)
    figures["All"] = _summary(views)
    titles = "key", "worst", "redraw", "worst", "its CPU", "first"
    print(f"{'ms':32}" + "".join(f"{title:>9}" for title in titles))
    for name, row in figures.items():
        print(f"{name:32}" + "".join(f"{ms:9.0f}" for ms in row.values()))


if __name__ == "__main__":
    main()
