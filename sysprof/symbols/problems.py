"""Tells the user which modules lack names or have doubtful ones, in proportion to how much they matter.

The keyed `frames` hold each frame's flaw, so the same sums can be made for the whole trace or for a part of it.
"""

import polars as pl

from sysprof import text
from sysprof.trace.problems import Problems
from sysprof.trace.view import View

MISSING_SYMBOLS, UNMAPPED = "missing_symbols", "unmapped_samples"
UNVERIFIED, REUSED = "unverified_symbols", "reused_jit_addresses"
FLAW_CODES = (MISSING_SYMBOLS, UNMAPPED, UNVERIFIED, REUSED)
MATTERING_SAMPLES = 0.01
MATTERING_FRAMES = 0.05
"""Callers and waits have no samples of their own, so a module also matters for its share of the distinct frames."""
MAX_ROWS = 12


def report_flaws(frames: pl.DataFrame, problems: Problems) -> None:
    """`frames` has `flaw_code`, `flaw` and the number of `samples`, for every frame that counts."""
    all_samples, all_frames = max(int(frames["samples"].sum()), 1), max(frames.height, 1)
    flaws = (
        frames.drop_nulls(["flaw_code", "flaw"])
        .group_by("flaw_code", "flaw", maintain_order=True)
        .agg(pl.col("samples").sum(), frames=pl.len())
        .sort("samples", descending=True, maintain_order=True)
    )
    rows, lesser_modules, lesser_samples = 0, 0, 0
    for code, flaw, sample_count, frame_count in flaws.iter_rows():
        sample_share, frame_share = sample_count / all_samples, frame_count / all_frames
        # An unmapped caller is only what a walk along frame pointers ends with when it loses its way.
        frames_matter = code in (UNVERIFIED, REUSED) or (code == MISSING_SYMBOLS and frame_share >= MATTERING_FRAMES)
        if sample_share >= MATTERING_SAMPLES:
            count, amount = sample_count, f"{text.percent(sample_share)} of the samples"
        else:
            count, amount = frame_count if frames_matter else 0, f"{text.percent(frame_share)} of the distinct frames"
        if count and rows < MAX_ROWS:
            rows += 1
            problems.add(code, count, text.printable(f"{amount} are in {flaw}"))
        elif code == MISSING_SYMBOLS and sample_count:
            lesser_modules, lesser_samples = lesser_modules + 1, lesser_samples + sample_count
    if lesser_samples / all_samples >= MATTERING_SAMPLES:
        problems.add(
            MISSING_SYMBOLS,
            lesser_samples,
            f"{text.percent(lesser_samples / all_samples)} of the samples are spread over "
            f"{text.counted(lesser_modules, 'lesser module')}, and have no function name. Give them with --symbols.",
        )


def samples_per_frame(view: View) -> pl.Series:
    """For each frame, how many of the view's CPU samples have it as their leaf."""
    busy = view.events(pl.col("primary")).filter(~pl.col("idle").fill_null(False), pl.col("frame_id").is_not_null())
    counted = busy.group_by("frame_id").len().collect()
    return pl.zeros(view.store.frame("frames").height, pl.Int64, eager=True).scatter(
        counted["frame_id"], counted["len"]
    )
