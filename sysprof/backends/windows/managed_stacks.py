"""The stacks that the .NET runtime walks itself. It logs each as an event of its own, right after the owner."""

import numpy as np

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Columns, Int32s, starts_of
from sysprof_parsers.columns.chains import Chains
from sysprof_parsers.etl import dotnet_events
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.stack_words import stack_words
from sysprof_parsers.etl.values import fixed_part


def managed_stacks(payloads: StoredPayloads, chains: Chains) -> Columns | None:
    """`time_ns`, `tid` and `chain_id` of each of the runtime's events that a stack follows on its thread."""
    stack_formats = payloads.formats_of((dotnet_events.STACK,), (dotnet_events.RUNTIME,))
    if not stack_formats:
        return None
    parts = []
    for format_id in payloads.counts:
        if (format_ := payloads.formats[format_id]).provider == dotnet_events.RUNTIME:
            is_stack = format_id in stack_formats
            for piece in payloads.read(format_id, None if is_stack else ("row", "time_ns", "tid")):
                chain_ids = _chain_ids(format_, piece, chains) if is_stack else np.full(len(piece["row"]), ABSENT)
                parts.append(
                    (piece["row"], piece["time_ns"], piece["tid"], chain_ids, np.full(len(chain_ids), is_stack))
                )
    rows, times_ns, tids, chain_ids, is_stacks = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((rows, times_ns, tids))
    owners, followers = order[:-1], order[1:]
    is_pair = ~is_stacks[owners] & (chain_ids[followers] >= 0) & (tids[owners] == tids[followers])
    owners, followers = owners[is_pair], followers[is_pair]
    return {"time_ns": times_ns[owners], "tid": tids[owners], "chain_id": chain_ids[followers]}


def _chain_ids(format_: Format, piece: Columns, chains: Chains) -> Int32s:
    assert format_.layout
    frames_at = fixed_part(format_.layout)[0]["Stack"]
    begins, sizes = starts_of(piece["size"])[:-1] + frames_at, piece["size"].clip(frames_at) - frames_at
    return chains.intern(*stack_words(piece["data"], begins, sizes, format_.pointer_bytes, Buffers()))
