"""Shares overlapping spans out among lanes in which none overlap."""

import numpy as np

from sysprof.analysis.profile.call_tree import Array, run_starts


def lanes(starts: Array, ends: Array) -> Array:
    """Each span's lane, from 0, with as few lanes as the busiest moment needs. A span takes the one freed last."""
    count = len(starts)
    # Ends come first, so that a span may start where another ends. An empty span still holds its lane for a moment.
    order = np.argsort(np.concatenate([np.maximum(ends, starts + 1), starts]), kind="stable")
    is_start = order >= count
    heights = np.cumsum(np.where(is_start, 1, -1)) - is_start
    # At each height of the pile of open spans, starts and ends take turns: a start follows the end before it.
    by_height = np.argsort(heights, kind="stable")
    spans, is_start, heights = order[by_height] % max(count, 1), is_start[by_height], heights[by_height]
    opens_lane = run_starts(heights)
    earlier, height_of = np.arange(count), np.zeros(count, np.int64)
    earlier[spans[is_start & ~opens_lane]] = spans[np.flatnonzero(is_start & ~opens_lane) - 1]
    height_of[spans[opens_lane]] = heights[opens_lane]
    while not np.array_equal(first := earlier[earlier], earlier):
        earlier = first
    return np.asarray(height_of[earlier])
