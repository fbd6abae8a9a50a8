"""The functions of one object file, with their sizes. Only a private PDB has them."""

import numpy as np

from sysprof_parsers.binary.blobs import MAX_NAME_BYTES, dtype_of, name_at
from sysprof_parsers.pdb import layouts as pdb

Procedure = tuple[int, int, int, str]
"""Section, offset, size and name."""

_FIRST_RECORD = 4
_DTYPES = {
    **dict.fromkeys(pdb.S_PROCEDURES, dtype_of(pdb.PROCEDURE)),
    pdb.S_THUNK32: dtype_of(pdb.THUNK),
    pdb.S_SEPCODE: dtype_of(pdb.SEPARATED_CODE),
}
_RECORD = dtype_of(pdb.RECORD)


def procedures_in(records: bytes) -> list[Procedure]:
    found: list[Procedure] = []
    cold_parts, position = [], _FIRST_RECORD
    while position + _RECORD.itemsize <= len(records):
        length, kind = np.frombuffer(records, _RECORD, 1, position).item()
        following, dtype = position + 2 + length, _DTYPES.get(kind)
        if dtype is not None and position + dtype.itemsize <= following <= len(records):
            row = np.frombuffer(records, dtype, 1, position)[0]
            place = int(row["section"]), int(row["offset"]), int(row["size"])
            if kind == pdb.S_SEPCODE:
                cold_parts.append((place, (int(row["parent_section"]), int(row["parent_offset"]))))
            else:
                name = position + dtype.itemsize
                found.append((*place, name_at(records, name, min(following - name, MAX_NAME_BYTES))))
            following = max(following, int(row["end"]))  # past its variables and inlined calls
        position = following
    names = {(section, offset): name for section, offset, _, name in found} if cold_parts else {}
    return found + [(*place, names.get(parent, "")) for place, parent in cold_parts]
