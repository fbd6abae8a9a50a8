"""For each attr, what the compiled decoder must know about its records. The offsets come from the layouts."""

from dataclasses import dataclass

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int64s
from sysprof_parsers.perf.attrs import Attr
from sysprof_parsers.perf.codes import AttrFlag, Branch, Read, Sample
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import Metadata

OFF_CPU_EVENT = "offcpu-time"
_DEFAULT_MAX_STACK = 127
_SMALLEST_BRANCH_DEPTH = 16

_PLACED = ("ip", "pid", "time", "cpu", "period", "id")
PLAN = np.dtype(
    [
        (name, np.int64)
        for name in (
            # Offsets from a sample's start, and back from another record's end; 0 where the field is absent.
            *_PLACED, *(f"trailer_{name}" for name in _PLACED),
            "start_bytes", "trailer_bytes", "fixed_period", "read_head_bytes", "read_member_bytes", "read_is_group",
            "has_chain", "max_stack", "has_raw", "is_off_cpu", "has_branches", "branch_head_bytes", "branch_bytes",
            "branch_call_depth", "has_user_registers", "user_register_bytes", "has_stack", "cost_bytes",
            "has_interrupt_registers", "interrupt_register_bytes", "place_bytes",
        )
    ]
)  # fmt: skip


@dataclass(frozen=True)
class Plans:
    per_attr: Array
    ids: Int64s
    """Every event id, sorted."""
    attr_of_id: Int64s

    def attrs_of(self, ids: Int64s) -> Int64s:
        """-1 for an unknown id."""
        places = np.searchsorted(self.ids, ids)
        return np.where(np.append(self.ids, 0)[places] == ids, np.append(self.attr_of_id, -1)[places], -1)


def make_plans(metadata: Metadata) -> Plans:
    per_attr = np.zeros(len(metadata.attrs), PLAN)
    for index, attr in enumerate(metadata.attrs):
        for name, value in _plan(metadata, attr).items():
            per_attr[name][index] = value
    ids = np.array([id_ for attr in metadata.attrs for id_ in attr.ids], np.int64)
    owners = np.repeat(np.arange(len(metadata.attrs)), [len(attr.ids) for attr in metadata.attrs])
    order = np.argsort(ids)
    return Plans(per_attr, ids[order], owners[order].astype(np.int64))


def _plan(metadata: Metadata, attr: Attr) -> dict[str, int]:
    layouts, kind, branches = metadata.layouts, attr.sample_type, attr.branch_sample_type
    header_bytes = layouts.record_header.sizeof()
    start, trailer = layouts.sample_start(kind), layouts.trailer(kind if attr.flags & AttrFlag.SAMPLE_ID_ALL else 0)
    from_start, from_end = offsets_in(start, header_bytes), offsets_in(trailer, -trailer.sizeof())
    for offsets in (from_start, from_end):
        offsets["id"] = offsets.get("identifier", offsets.get("id", 0))
    read_head, read_member = layouts.read_parts(attr.read_format)
    return {
        **{name: from_start.get(name, 0) for name in _PLACED},
        **{f"trailer_{name}": -from_end.get(name, 0) for name in _PLACED},
        "start_bytes": header_bytes + start.sizeof(),
        "trailer_bytes": trailer.sizeof(),
        # At a frequency the period varies, so without the field each sample counts once.
        "fixed_period": 1 if attr.flags & AttrFlag.FREQUENCY else attr.period % 2**63,
        "read_head_bytes": read_head.sizeof(),
        "read_member_bytes": read_member.sizeof() if kind & Sample.READ else 0,
        "read_is_group": bool(attr.read_format & Read.GROUP),
        "has_chain": bool(kind & Sample.CALLCHAIN),
        "max_stack": attr.max_stack or _DEFAULT_MAX_STACK,
        "has_raw": bool(kind & Sample.RAW),
        "is_off_cpu": metadata.name_of(attr) == OFF_CPU_EVENT,
        "has_branches": bool(kind & Sample.BRANCH_STACK),
        "branch_head_bytes": 16 if branches & Branch.HW_INDEX else 8,
        "branch_bytes": 32 if branches & Branch.COUNTERS else 24,
        "branch_call_depth": (metadata.branch_depth or _SMALLEST_BRANCH_DEPTH) if branches & Branch.CALL_STACK else 0,
        "has_user_registers": bool(kind & Sample.REGS_USER),
        "user_register_bytes": 8 * attr.user_registers.bit_count(),
        "has_stack": bool(kind & Sample.STACK_USER),
        "cost_bytes": layouts.sample_costs(kind).sizeof(),
        "has_interrupt_registers": bool(kind & Sample.REGS_INTR),
        "interrupt_register_bytes": 8 * attr.interrupt_registers.bit_count(),
        "place_bytes": layouts.sample_places(kind).sizeof(),
    }
