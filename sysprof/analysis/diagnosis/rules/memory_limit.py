"""A control group's memory limit made the subject give up pages that it then had to fetch again."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
)
from sysprof.analysis.diagnosis.limits import group_name, groups_of_processes
from sysprof.analysis.diagnosis.places import at, shortened

_FULL_SHARE = 0.9
# Any program that reads a large file fills its group with cache. The limit is at fault only if data is read twice.
_READ_AGAIN_SHARE = 0.3


def find(left: Charge) -> Iterator[Finding]:
    groups = groups_of_processes(left.view).filter(pl.col("peak_bytes") >= _FULL_SHARE * pl.col("memory_limit_bytes"))
    groups = groups.sort("memory_limit_bytes", "group").unique("process_key", keep="first")
    for _, members in groups.sort("group").group_by("group", maintain_order=True):
        own = left.where(pl.col("process_key").is_in(members["process_key"].implode()))
        reads = (
            own.table("disk_io")
            .filter(pl.col("op") == "read")
            .select("device", "offset_bytes", "size_bytes", "path")
            .collect()
        )
        again_bytes = _read_again_bytes(reads)
        reclaims = (pl.col("kernel_work") == "reclaim").fill_null(False)
        if again_bytes and again_bytes >= _READ_AGAIN_SHARE * int(reads["size_bytes"].sum()):
            fetches = pl.col("in_kernel") & pl.col("kernel_work").is_in(["read", "fault"])
            forced = own.where(
                reclaims | fetches | pl.col("doing").is_in(["disk", "paging"]) & pl.col("reason").ne_missing("sync")
            )
            path = chief(reads, "path", "size_bytes")
            what = f"reading {text.size(again_bytes)}{f' of {shortened(path)}' if path else ''} that it had read before"
        else:
            forced, what = own.where(reclaims), "freeing memory and swapping"
        if forced.matters():
            group, place = members.row(0, named=True), forced.place()
            summary = (
                f"{forced.name} spent {forced.cost}{at(place)} {what}, because {group_name(group)} is at its memory "
                f"limit of {text.size(group['memory_limit_bytes'])}; raise the limit, or work on less data at a time."
            )
            yield forced.finding("memory_limit", summary, place)


def _read_again_bytes(reads: pl.DataFrame) -> int:
    """The bytes of all requests, less the bytes of the disk that they cover."""
    end = pl.col("offset_bytes") + pl.col("size_bytes")
    covered_to = end.cum_max().shift().over("device")
    again = (pl.min_horizontal(covered_to, end) - pl.col("offset_bytes")).clip(0).filter(covered_to.is_not_null())
    return int(reads.drop_nulls(["offset_bytes", "size_bytes"]).sort("offset_bytes").select(again.sum()).item())
