"""The names of inlined functions, which lie a few references away from where they were inlined."""

import numpy as np

from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo, Entries

_ATTRIBUTES = (codes.AT_NAME, codes.AT_LINKAGE_NAME, codes.AT_ORIGIN, codes.AT_SPECIFICATION)
_MANGLED = ("_Z", "_R")
_MAX_REFERENCES, _MAX_SCOPES = 8, 32
_UNNAMED = {
    codes.TAG_NAMESPACE: "(anonymous namespace)",
    codes.TAG_CLASS: "{unnamed type}",
    codes.TAG_STRUCTURE: "{unnamed type}",
    codes.TAG_UNION: "{unnamed type}",
}

Name = tuple[str, str]
"""A linker's name and nothing, or the name of a function around this one and the rest: `main` and `::Local::run`."""


def function_names(info: DebugInfo, offsets: Int64s, references_left: int = _MAX_REFERENCES) -> dict[int, Name]:
    """By offset, for those entries that lead to a name."""
    if not len(offsets) or not references_left:
        return {}
    entries = info.entries_at(np.unique(offsets), _ATTRIBUTES)
    is_instance = entries.has(codes.AT_ORIGIN)
    forms, targets = (
        np.where(is_instance, part[codes.AT_ORIGIN], part[codes.AT_SPECIFICATION])
        for part in (entries.forms, entries.values)
    )
    within_unit = np.isin(forms, codes.FORMS_UNIT_REFERENCE)
    elsewhere = np.isin(forms, codes.FORMS_SUPPLEMENT_REFERENCE)
    targets = targets + np.where(within_unit, info.units["start"][entries.rows["unit"]], 0)
    here = within_unit | (forms == codes.FORM_SECTION_REFERENCE)
    found = entries.rows["offset"].tolist()
    linked = zip(found, info.texts(entries, codes.AT_LINKAGE_NAME), strict=True)
    names = {offset: (name, "") for offset, name in linked if name and name.startswith(_MANGLED)}

    for chosen, is_here in ((here, True), (elsewhere, False)):
        chosen = chosen & ~np.isin(entries.rows["offset"], list(names))
        if chosen.any() and (holder := info if is_here else info.supplement):
            further = function_names(holder, targets[chosen], references_left - 1)
            pairs = zip(entries.rows["offset"][chosen].tolist(), targets[chosen].tolist(), strict=True)
            names |= {offset: further[target] for offset, target in pairs if target in further}
    plain = entries[~np.isin(entries.rows["offset"], list(names)) & entries.has(codes.AT_NAME)]
    pairs = zip(plain.rows["offset"].tolist(), info.texts(plain, codes.AT_NAME), strict=True)
    return names | {offset: (name, "") for offset, name in pairs if name} | _qualified(info, plain, references_left)


def _qualified(info: DebugInfo, functions: Entries, references_left: int) -> dict[int, Name]:
    """gcc gives no linker's name to a C++ function that is local to its file. `operator()` alone would say nothing."""
    units = np.unique(functions.rows["unit"])
    units = units[np.isin(info.roots.values[codes.AT_LANGUAGE][units], (0, *codes.CPLUSPLUS_LANGUAGES))]
    paths: dict[int, tuple[int, list[str]]] = {}
    for batch in info.batches(units):
        scopes = info.entries_in(batch, (codes.TAG_SUBPROGRAM, *_UNNAMED), (codes.AT_NAME,))
        for row in np.flatnonzero(np.isin(scopes.rows["offset"], functions.rows["offset"])).tolist():
            paths[int(scopes.rows["offset"][row])] = _path_of(info, scopes, row)
    around = np.array([offset for offset, _ in paths.values() if offset >= 0], np.int64)
    outer = function_names(info, around, references_left // 2)
    names = {}
    for offset, (outer_offset, parts) in paths.items():
        first, rest = outer.get(outer_offset) or (parts.pop(0), "")
        names[offset] = first, "::".join([rest, *parts])
    return names


def _path_of(info: DebugInfo, scopes: Entries, row: int) -> tuple[int, list[str]]:
    """The offset of the function around this one or -1, and the names from there down."""
    parts: list[str] = []
    while row >= 0 and len(parts) < _MAX_SCOPES:
        offset, unit, tag, parent = scopes.rows[row].tolist()
        if tag == codes.TAG_SUBPROGRAM and parts:
            return offset, parts
        name = info.text(int(scopes.forms[codes.AT_NAME][row]), int(scopes.values[codes.AT_NAME][row]), unit)
        is_lambda = tag != codes.TAG_NAMESPACE and len(parts) == 1 and parts[0].startswith("operator()")
        parts.insert(0, name or ("{lambda}" if is_lambda else _UNNAMED.get(tag, "?")))
        row = parent
    return -1, parts
