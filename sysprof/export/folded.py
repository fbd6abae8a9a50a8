"""Folded stacks, as flamegraph.pl and inferno read them: `process;outer;inner 12`."""

from typing import BinaryIO

import numpy as np

from sysprof.analysis.events import periods_of
from sysprof.analysis.profile.call_tree import Array
from sysprof.analysis.profile.stack_profile import Figures
from sysprof.export.request import Request
from sysprof.export.stack_text import frame_names, joined, pieces
from sysprof.text import counted


def write(request: Request, file: BinaryIO) -> str:
    stacks = request.stacks()
    values, unit = _values(request, stacks.figures)
    # The format has no way to quote its separator.
    names = [function.replace(";", ":").encode() or b"?" for function, _ in frame_names(stacks)]
    inner = pieces([name + b";" for name in names])
    for batch, numbers, ends in stacks.batches():
        parts, lasts = inner[numbers], numbers[ends - 1].tolist()
        parts[ends - 1] = [
            b"%b %d\n" % (names[last], value) for last, value in zip(lasts, values[batch].tolist(), strict=True)
        ]
        file.write(joined(parts))
    return f"{counted(len(values), 'stack')}, in {unit}"


def _values(request: Request, figures: Figures) -> tuple[Array, str]:
    """Other tools expect counts of samples, but plain counts give wrong shares where the periods differ."""
    samples, weights, sizes = (figures[column] for column in ("samples", "weight", "size"))
    if request.measure.of != "cpu":
        return sizes, request.unit_of_sizes(figures)
    periods = periods_of(request.view.store, request.measure.event)
    period = 1 if (weights % periods.least_weight).any() else periods.least_weight
    values = weights // period if weights.any() else samples
    unit = f"periods of {period:,}" if period > 1 else "event counts"
    if np.array_equal(values, samples):
        unit = "samples"
    if (unsampled := samples == 0).any():
        per_ns = periods.mean_weight / period / periods.mean_ns
        values = np.where(unsampled, np.rint(sizes * per_ns).astype(np.int64), values)
    return values, unit
