"""The parts of a record that hold its own fields: where they lie in a batch, and how to read them."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from sysprof_parsers.columns.arrays import Array
from sysprof_parsers.perf.attrs import TRACEPOINT, Attr
from sysprof_parsers.perf.codes import Sample
from sysprof_parsers.perf.fields import WHOLE_RECORD, fields_of
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.tracing_data import Field

Parts: TypeAlias = dict[str, tuple[Field, ...]]
Extents: TypeAlias = dict[str, tuple[Array, Array]]
"""For each part, where it begins in each record and its size."""

BRANCH_WORDS = Field("branches", 0, 0, "list", element_size=8)
"""Source, target and flags of each branch in turn."""
_BRANCH_BYTES = 24
_ADDRESS_FIELDS = ("addr", "phys_addr")


def record_parts(metadata: Metadata, record_type: int) -> Parts:
    body = metadata.layouts.bodies.get(record_type)
    return {"raw": (WHOLE_RECORD,) if body is None else fields_of(body)}


def record_extents(rows: Array, chosen: Array) -> Extents:
    return {"raw": (rows["raw_at"][chosen], rows["raw_size"][chosen])}


def sample_parts(metadata: Metadata, attr: Attr) -> Parts:
    """A tracepoint has the fields of its format. Other samples have those that the unified tables have no place for."""
    kind, layouts = attr.sample_type, metadata.layouts
    event_format = metadata.format_of(attr)
    parts: Parts = {}
    if kind & Sample.RAW:
        parts["raw"] = event_format.fields if event_format else (WHOLE_RECORD,)
    if attr.type == TRACEPOINT:
        return parts
    if kind & Sample.ADDR:
        parts["addr"] = (Field("addr", 0, 8, "address"),)
    if kind & Sample.BRANCH_STACK:
        parts["branches"] = (BRANCH_WORDS,)
    for part, layout in (("costs", layouts.sample_costs(kind)), ("places", layouts.sample_places(kind))):
        if fields := fields_of(layout):
            parts[part] = tuple(replace(f, kind="address") if f.name in _ADDRESS_FIELDS else f for f in fields)
    return parts


def sample_extents(metadata: Metadata, attr: Attr, rows: Array, chosen: Array) -> Extents:
    extents: Extents = {}
    for part, fields in sample_parts(metadata, attr).items():
        if part == "raw":
            extents |= record_extents(rows, chosen)
        elif part == "branches":
            extents[part] = rows["branches_at"][chosen], rows["branch_count"][chosen] * _BRANCH_BYTES
        elif part == "addr":
            layouts = metadata.layouts
            at = offsets_in(layouts.sample_start(attr.sample_type), layouts.record_header.sizeof())["addr"]
            extents[part] = rows["offset"][chosen] + at, np.full(len(chosen), 8)
        else:
            extents[part] = rows[f"{part}_at"][chosen], np.full(len(chosen), 8 * len(fields))
    return extents
