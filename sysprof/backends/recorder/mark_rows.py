"""Adds the marks and regions that programs sent during a recording to `regions`. `sysprof/marks.py` has the format."""

from functools import partial
from pathlib import Path

import polars as pl

from sysprof.backends.assembly.identities import Identities
from sysprof.backends.recorder.mark_inbox import MARKS
from sysprof.trace.schema import INT, KEY, KEYED, conform
from sysprof.trace.store import Store

_LINE = (
    r"^(?<kind>mark|start|end)\t(?<start_ns>[0-9]{1,18})\t(?<end_ns>[0-9]{1,18})"
    r"\t(?<pid>[0-9]{1,9})\t(?<tid>[0-9]{1,9})\t(?<name>.*)$"
)


def add_marks(folder: Path | None, store: Store, identities: Identities) -> None:
    path, origin_ns = folder / MARKS if folder else None, store.info.clock_origin_ns
    if path and path.is_file() and not path.is_symlink() and origin_ns is not None and 0 <= origin_ns < 2**62:
        store.refine("regions", partial(_with_marks, path, origin_ns, store, identities))


def _with_marks(
    path: Path, origin_ns: int, store: Store, identities: Identities, regions: pl.LazyFrame
) -> pl.DataFrame:
    lines = pl.Series([path.read_bytes().decode(errors="replace")]).str.split("\n").explode()
    fields = lines.filter(lines != "").str.extract_groups(_LINE).struct.unnest()
    store.problems.add(
        "recorder_notes", fields["kind"].null_count(), f"Lines of {MARKS} are damaged, and were skipped."
    )
    rows = fields.drop_nulls().with_columns(
        pl.col("start_ns", "end_ns").cast(INT) - origin_ns, pl.col("pid", "tid").cast(KEY)
    )
    # A region's last line says all that its first does.
    rows = rows.unique(["start_ns", "pid", "tid", "name"], keep="last", maintain_order=True)
    is_inside = pl.col("start_ns").is_between(0, store.info.duration_ns)
    is_open = (pl.col("kind") == "start") | (pl.col("end_ns") < pl.col("start_ns"))
    store.problems.add(
        "unpaired_regions",
        rows.filter(
            (is_open & is_inside) | ((pl.col("kind") == "end") & (pl.col("start_ns") < 0) & (pl.col("end_ns") >= 0))
        ).height,
    )
    rows = rows.filter(is_inside)
    who_ids = pl.Series(identities.who_ids(*(rows[name].to_numpy() for name in ("start_ns", "pid", "tid"))))
    is_mark = pl.col("kind") == "mark"
    rows = rows.select(
        "start_ns",
        "name",
        duration_ns=pl.when(~is_open).then(pl.col("end_ns") - pl.col("start_ns")),
        kind=pl.when(is_mark).then(pl.lit("mark")).otherwise(pl.lit("activity")),
        # A mark is about the whole recording, and not about the brief process that sent it.
        who_id=pl.when(~is_mark, who_ids >= 0).then(who_ids),
    )
    return pl.concat([regions, conform(rows.lazy(), KEYED["regions"])]).sort("start_ns", maintain_order=True).collect()
