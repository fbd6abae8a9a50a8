"""What each disk request carried, and for which file. A path is right or null."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.descriptor_uses import calls_on_descriptors
from sysprof.backends.linux.tables.descriptors import with_meanings
from sysprof.backends.linux.tables.file_io import opened_descriptors
from sysprof.backends.linux.tables.keyed_notes import keyed_notes
from sysprof.trace.schema import INT, TEXT, Schema
from sysprof.trace.stack_walks import labelled
from sysprof.trace.store import Store

_EXTENT: Schema = {
    "from_ns": INT, "text": TEXT, "inode": INT, "generation": INT, "device": INT, "start": INT, "end": INT,
}  # fmt: skip
# The first that any frame of the submitter's stack meets. A journal's commit writes files' data first, so that is next.
_CONTENTS = {
    "swap": r"_*swap_(?:writepage|writeout|readpage|read_folio)\w*",
    "journal": r"xlog_\w+|xfs_log_force\w*|btrfs_sync_log",
    "metadata": r"btree_write\w+|read_extent_buffer_pages\w*|ext4_(?:read_bh\w*|readdir|write_inode)|_*xfs_buf_submit",
    "unknown": r"blkdev_(?:writepages?|readahead|read_folio)",
    "data": r"\w*writepages|write_cache_pages|read_pages|filemap_read_folio|_*iomap_dio_rw|\w*direct_IO\w*",
    "journal of ext4": r"jbd2_journal_commit_transaction|jbd2_write_superblock|ext4_fc_commit",
}
# Whether a call on a descriptor was moving that file's own data, or had strayed into other work.
_ERRANDS = {
    "other": r"\w*handle_mm_fault|shrink_\w+|jbd2_\w+|ext4_fc_\w+|btrfs_commit_transaction|btrfs_log_\w+",
    "own": r"filemap_read|filemap_get_pages|generic_file_buffered_read|_*iomap_dio_rw|\w*direct_IO\w*"
    r"|file_write_and_wait_range|btrfs_fdatawrite_range|ksys_sync_file_range",
}


def stack_labels(store: Store, stack_ids: pl.Series, functions: dict[str, str]) -> pl.Series:
    # Compilers add such endings as .constprop.0.
    patterns = {label: rf"^(?:{names})(?:\..*)?$" for label, names in functions.items()}
    return labelled(store, stack_ids, patterns, kernel=True).cast(TEXT)


def with_contents(recorded: Recorded, requests: pl.DataFrame) -> pl.DataFrame:
    """Adds `content` and `path`.

    A path has two witnesses: the files' extents, and the system call that submitted the request. Either will do, but
    they must not disagree.
    """
    moves_data = pl.col("op").is_in(["read", "write"])
    shown = pl.lit(stack_labels(recorded.store, requests["stack_id"], _CONTENTS))
    content = (
        pl.when(shown.str.starts_with("journal"))
        .then(pl.lit("journal"))
        .when("is_metadata")
        .then(pl.lit("metadata"))
        .otherwise(shown.replace("unknown", None))
    )
    requests = requests.with_columns(content=pl.when(moves_data).then(content))
    transfers = requests.filter(moves_data).drop_nulls(["dev", "offset_bytes"])
    rows = requests.join(_by_extents(recorded, transfers), on="event_id", how="left", maintain_order="left")
    rows = rows.join(_by_calls(recorded, transfers), on="submission_id", how="left", maintain_order="left")
    of_extents, of_call = pl.col("extents_path"), pl.col("call_path")
    agree = of_extents.str.split("/").list.last() == of_call.str.split("/").list.last()
    path = (
        pl.when(of_extents.is_null())
        .then(of_call)
        .when(pl.col("files") == 1, agree.fill_null(False) | pl.col("is_covered") & of_call.is_null())
        .then(of_extents)
    )
    content = pl.coalesce("content", pl.when(pl.col("is_covered")).then(pl.lit("data")))
    return rows.with_columns(content=content, path=pl.when(content == "data").then(path))


def _by_calls(recorded: Recorded, requests: pl.DataFrame) -> pl.DataFrame:
    errands = stack_labels(recorded.store, requests["stack_id"], _ERRANDS)
    submissions = requests.filter(errands == "own").select(
        "who_id", "stack_id", event_id="submission_id", time_ns="submitted_ns"
    )
    calls = [
        calls_on_descriptors(recorded, submissions, window.call_arguments())
        for window in (recorded.windows() if submissions.height else ())
    ]
    if not calls:
        return pl.DataFrame(schema={"submission_id": INT, "call_path": TEXT})
    named = with_meanings(recorded, pl.concat(calls), opened_descriptors(recorded))
    return named.select(submission_id="event_id", call_path="path").unique("submission_id")


def _by_extents(recorded: Recorded, requests: pl.DataFrame) -> pl.DataFrame:
    """For each request that touches a known file: how many `files`, the path of one, and if they cover all of it.

    A look at a file shows whose a block is at that moment only, since a freed block soon goes to another file. But a
    block gets a new owner's data only by a write. So its history falls into *epochs*, each from one write up to the
    next, and what is seen at any moment of an epoch holds for all of it. Between two looks that find a block in the
    same file, every epoch is that file's.

        requests   read    write   read    write   write   read
        epoch       0    |   1      1    |   2   |   3      3
        looks                         A                 B          epoch 1 is A's, 3 is B's; 0 and 2 stay unknown

    Blocks that no request and no extent tells apart are taken together, as a *segment*.
    """
    extents = keyed_notes(recorded).timed("extent", _EXTENT).drop_nulls(["from_ns", "device", "start", "end", "text"])
    extents = extents.filter(pl.col("time_ns") >= 0)  # nothing tells what was written before the trace began
    found = [pl.DataFrame(schema={"event_id": INT, "files": INT, "extents_path": TEXT, "is_covered": pl.Boolean()})]
    for (device,), claims in extents.partition_by("device", as_dict=True).items():
        on_device = requests.filter(pl.col("dev") == device).select(
            "event_id", "time_ns", "op", start="offset_bytes", end=pl.col("offset_bytes") + pl.col("size_bytes")
        )
        if on_device.height:
            found.append(_on_one_device(on_device, claims))
    return pl.concat(found)


def _on_one_device(requests: pl.DataFrame, extents: pl.DataFrame) -> pl.DataFrame:
    edges = pl.concat([rows[edge] for rows in (requests, extents) for edge in ("start", "end")]).unique().sort()
    parts = _in_segments(requests, edges).sort("event_id")
    parts = parts.with_columns(epoch=(pl.col("op") == "write").cum_sum().over("segment").cast(INT))
    # Only the segments that some request touches matter, however large the files are.
    touched = parts["segment"].unique().sort()
    claims = _in_segments(extents, edges.gather(touched))
    claims = claims.with_columns(touched.gather(claims["segment"]))
    claims = claims.group_by("segment", "inode", "generation", path="text").agg(
        first_ns=pl.col("from_ns").min(), last_ns=pl.col("time_ns").max()
    )
    for look in ("first", "last"):
        epochs = parts.select("segment", pl.col("time_ns").alias(f"{look}_ns"), pl.col("epoch").alias(look))
        claims = claims.sort(f"{look}_ns").join_asof(epochs, on=f"{look}_ns", by="segment", check_sortedness=False)
    between = pl.int_ranges(pl.col("first").fill_null(0), pl.col("last").fill_null(0) + 1)
    claims = claims.select("segment", "inode", "path", "last_ns", epoch=between).explode("epoch")
    # A file that was renamed, or has two links, goes by the name last seen.
    parts = parts.join(claims, on=["segment", "epoch"], how="left")
    rows = parts.group_by("event_id").agg(
        files=pl.col("inode").drop_nulls().n_unique().cast(INT),
        extents_path=pl.col("path").sort_by("last_ns", "path").last(),
        is_covered=pl.col("path").null_count() == 0,
    )
    return rows.drop_nulls("extents_path")


def _in_segments(ranges: pl.DataFrame, starts: pl.Series) -> pl.DataFrame:
    """A row for each range and each of `starts` that lies in it, whose index is the `segment`."""
    first, end = (starts.search_sorted(ranges[edge], "left").cast(INT) for edge in ("start", "end"))
    return ranges.with_columns(segment=pl.int_ranges(first, end)).explode("segment").drop_nulls("segment")
