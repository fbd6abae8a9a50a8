"""From addresses to the file, the line and the inlined functions at each, by Go's own tables."""

import numpy as np

from sysprof_parsers.binary.blobs import rows_at
from sysprof_parsers.columns.arrays import Array, Int64s, UInt64s
from sysprof_parsers.elf.dwarf.locations import MAX_INLINED_DEPTH, Locations
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go.function_table import GoFunctions

_NOT_INLINED = -1


def locate_in_go(functions: GoFunctions, link_addresses: UInt64s) -> Locations:
    """Addresses outside Go's functions get no rows.

    The tables give the place of the innermost function. Each inlined call names an instruction of the same compiled
    function whose place is that of the call, so looking that one up gives the next level. See `inlineUnwinder` in Go's
    runtime/symtabinl.go.
    """
    addresses = np.unique(link_addresses.view(np.int64))
    owners = np.searchsorted(functions.entries, addresses, "right") - 1
    numbers = np.unique(owners[owners >= 0])
    inline_tables, trees = functions.inlining(numbers)
    files, lines = (functions.pc_values(numbers, functions.rows[table][numbers]) for table in ("files", "lines"))
    inline_indexes = functions.pc_values(numbers, inline_tables)

    covered = files.at(addresses) >= 0
    addresses, owners = addresses[covered], owners[covered]
    instructions, levels = addresses, [np.zeros((0, 5), np.int64)]
    for level in range(MAX_INLINED_DEPTH):
        indexes = inline_indexes.at(instructions)
        inlined = indexes >= 0
        calls = _inlined_calls(functions, trees[np.searchsorted(numbers, owners[inlined])], indexes[inlined])
        names = np.full(len(addresses), _NOT_INLINED)
        names[inlined] = calls["name"]
        places = functions.rows["unit"][owners] + files.at(instructions)
        levels.append(np.column_stack([addresses, np.full(len(names), level), names, places, lines.at(instructions)]))
        addresses, owners = addresses[inlined], owners[inlined]
        instructions = functions.entries[owners] + calls["call_site"]
        if not len(addresses):
            return _as_locations(functions, np.concatenate(levels))
        if (
            (calls["name"] < 0).any()
            or (calls["call_site"] < 0).any()
            or (instructions >= functions.ends[owners]).any()
        ):
            break
    raise FormatError("its inlined Go functions lead out of their callers, or in a circle")


def _inlined_calls(functions: GoFunctions, trees: Int64s, indexes: Int64s) -> Array:
    layout = functions.layouts.inlined_call
    offsets = trees + indexes * layout.sizeof()
    needed_bytes = int(offsets.max(initial=0)) + layout.sizeof()
    return rows_at(functions.file.read_at_address(functions.module.function_data, needed_bytes), offsets, layout)


def _as_locations(functions: GoFunctions, rows: Int64s) -> Locations:
    addresses, levels, names, places, lines = rows.T
    name_offsets = np.unique(names[names != _NOT_INLINED])
    distinct_places, files = np.unique(places, return_inverse=True)
    return Locations(
        addresses=addresses.astype(np.uint64),
        levels=levels,
        functions=np.where(names == _NOT_INLINED, _NOT_INLINED, np.searchsorted(name_offsets, names)),
        files=files,
        lines=lines,
        names=[(functions.name(offset), "") for offset in name_offsets.tolist()],
        paths=functions.paths(distinct_places),
        is_split=False,
    )
