"""CPU use, regions and thread states over time, as an SVG picture."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import polars as pl

from sysprof import analysis, text
from sysprof.analysis.query.arguments import check_parts
from sysprof.analysis.thread_lanes import LANE_STATES, thread_lanes
from sysprof.export.picture import Picture, as_text
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_BUCKETS, _BUCKET_PX = 300, 3
_LEFT_PX, _RIGHT_PX = 270, 30
_WIDTH_PX = _LEFT_PX + _BUCKETS * _BUCKET_PX + _RIGHT_PX
_CPU_PX, _LANE_PX, _GAP_PX = 48, 16, 4
_LABEL_CHARACTERS = 36
_MOST_REGIONS, _MOST_TICKS = 500, 10
_COLOURS = {"running": "#2e9e5b", "runnable": "#f2b01e", "blocked": "#d8432f", "sleeping": "#dbe6f3"}
_LEGEND = {"running": "running", "runnable": "waiting for a CPU", "blocked": "blocked", "sleeping": "sleeping"}
_FONT = 'font-family="ui-monospace, Menlo, Consolas, \'DejaVu Sans Mono\', monospace" font-size="12"'


def timeline_picture(trace: Trace, threads: int) -> Picture | None:
    """None if nothing of the trace has a time."""
    check_parts("threads", threads)
    view = view_of(trace)
    lanes, thread_count = thread_lanes(trace, most=threads, buckets=_BUCKETS)
    if lanes.is_empty() or view.end_ns <= view.start_ns:
        return None
    parts, top_px = list(_axis(view)), 28
    utilization = analysis.cpu_over_time(trace, buckets=_BUCKETS)["utilization"]
    if utilization.count():
        label = f"CPU, 0 to {text.counted(view.store.info.cpus or 1, 'CPU')}"
        parts += _lane(label, {"running": utilization.fill_null(0).to_list()}, top_px, _CPU_PX)
        top_px += _CPU_PX + 2 * _GAP_PX
    regions = trace.regions.filter(pl.col("kind") != "log").top_k(_MOST_REGIONS, by="duration_ns").collect()
    for (kind,), rows in regions.sort("kind").group_by("kind", maintain_order=True):
        parts += [_label(f"regions: {kind}", top_px, _LANE_PX), *_regions(view, rows, top_px)]
        top_px += _LANE_PX + _GAP_PX
    for lane in lanes.iter_rows(named=True):
        name = lane["thread"] if lane["thread"] in (None, lane["process"]) else f"{lane['process']}: {lane['thread']}"
        shares = {state: lane[state] for state in LANE_STATES}
        parts += _lane(text.who(name or lane["process"], lane["tid"]), shares, top_px, _LANE_PX)
        top_px += _LANE_PX + _GAP_PX
    if thread_count > lanes.height:
        parts.append(_label(f"and {text.counted(thread_count - lanes.height, 'quieter thread')}", top_px, _LANE_PX))
    parts += _legend(top_px + _GAP_PX)
    height_px = top_px + _LANE_PX + 3 * _GAP_PX
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height_px}" {_FONT} fill="#1c1c1c" '
        f'viewBox="0 0 {_WIDTH_PX} {height_px}" preserveAspectRatio="xMinYMin" style="background:#fff">'
        f"<title>Timeline</title>{''.join(parts)}</svg>"
    )
    return Picture("Timeline", svg, height_px)


def _x_px(view: View, time_ns: int) -> float:
    share = (time_ns - view.start_ns) / (view.end_ns - view.start_ns)
    return round(_LEFT_PX + min(max(share, 0), 1) * _BUCKETS * _BUCKET_PX, 1)


def _axis(view: View) -> Iterator[str]:
    least_ns = max((view.end_ns - view.start_ns) / _MOST_TICKS, 1)
    power = 10 ** math.floor(math.log10(least_ns))
    step_ns = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least_ns)
    for time_ns in range(math.ceil(view.start_ns / step_ns) * step_ns, view.end_ns + 1, step_ns):
        x_px = _x_px(view, time_ns)
        yield f'<text x="{x_px}" y="14" text-anchor="middle" fill="#555">{text.moment(time_ns)}</text>'
        yield f'<path d="M{x_px} 18v6" stroke="#999"/>'


def _label(name: str, top_px: int, height_px: int) -> str:
    return f'<text x="6" y="{top_px + height_px // 2 + 4}">{as_text(name, _LABEL_CHARACTERS)}</text>'


def _lane(name: str, shares: dict[str, Sequence[float]], top_px: int, height_px: int) -> Iterator[str]:
    """The states are piled up from the bottom, so the whole pile is painted first and `running` last."""
    yield _label(name, top_px, height_px)
    yield f'<rect x="{_LEFT_PX}" y="{top_px}" width="{_BUCKETS * _BUCKET_PX}" height="{height_px}" fill="#fafafa"/>'
    states = list(shares)
    for count in range(len(states), 0, -1):
        piles = (min(sum(cell), 1) for cell in zip(*(shares[state] for state in states[:count]), strict=True))
        levels = groupby(round(top_px + height_px * (1 - pile), 1) for pile in piles)
        outline = "".join(f"V{y_px:g}h{len(list(alike)) * _BUCKET_PX}" for y_px, alike in levels)
        bottom_px = top_px + height_px
        yield f'<path d="M{_LEFT_PX} {bottom_px}{outline}V{bottom_px}z" fill="{_COLOURS[states[count - 1]]}"/>'


def _regions(view: View, rows: pl.DataFrame, top_px: int) -> Iterator[str]:
    for name, start_ns, duration_ns in rows.select("name", "start_ns", "duration_ns").iter_rows():
        left_px, right_px = _x_px(view, start_ns), _x_px(view, start_ns + (duration_ns or 0))
        tip = f"{as_text(name or '', 200)}: {text.duration(duration_ns)} at {text.moment(max(start_ns, 0))}"
        yield (
            f'<rect x="{left_px}" y="{top_px}" width="{max(right_px - left_px - 0.5, 1.5):.1f}" height="{_LANE_PX}" '
            f'fill="#7a5cc7" opacity="0.6"><title>{tip}</title></rect>'
        )


def _legend(top_px: int) -> Iterator[str]:
    left_px = _LEFT_PX
    for state, words in _LEGEND.items():
        yield f'<rect x="{left_px}" y="{top_px}" width="12" height="12" fill="{_COLOURS[state]}"/>'
        yield f'<text x="{left_px + 17}" y="{top_px + 10}" fill="#555">{words}</text>'
        left_px += 40 + 8 * len(words)
