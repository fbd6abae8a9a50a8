"""The structures of Go 1.18 and later, for little-endian machines.

From Go's source: `pcHeader`, `functab` and `moduledata` in runtime/symtab.go, `_func` in runtime/runtime2.go,
`inlinedCall` in runtime/symtabinl.go, and the constants in internal/abi/symtab.go.
"""

from dataclasses import dataclass
from functools import cache

import construct as cs

GO_1_18, GO_1_20 = 0xFFFFFFF0, 0xFFFFFFF1
TOP_FRAME, WRITES_STACK_POINTER = 1, 2
"""A function's flags."""
INLINE_INDEX_TABLE, INLINE_TREE_DATA = 2, 3
"""Places in the two arrays of 32-bit offsets that follow a function's structure."""

_U32, _I32 = cs.Int32ul, cs.Int32sl
FUNCTION_INDEX = cs.Struct("entry" / _U32, "structure" / _U32)


@dataclass(frozen=True)
class Layouts:
    header: cs.Struct
    function: cs.Struct
    inlined_call: cs.Struct
    module: cs.Struct


@cache
def layouts(magic: int, word_bytes: int) -> Layouts:
    word = cs.Int64ul if word_bytes == 8 else _U32
    is_1_20 = magic == GO_1_20

    def skipped_words(count: int) -> "cs.Construct[None, None]":
        return cs.Padding(count * word_bytes)

    return Layouts(
        header=cs.Struct(
            "magic" / _U32, cs.Padding(2), "instruction_bytes" / cs.Int8ul, "word_bytes" / cs.Int8ul,
            "function_count" / word, "file_count" / word, "text" / word,
            "names" / word, "units" / word, "paths" / word, "pc_tables" / word, "functions" / word,
        ),
        function=cs.Struct(
            "entry" / _U32, "name" / _I32, cs.Padding(8), "frame_sizes" / _U32, "files" / _U32, "lines" / _U32,
            "table_count" / _U32, "unit" / _U32, cs.Padding(4 if is_1_20 else 0),
            cs.Padding(1), "flags" / cs.Int8ul, cs.Padding(1), "data_count" / cs.Int8ul,
        ),
        inlined_call=cs.Struct(
            cs.Padding(4 if is_1_20 else 12), "name" / _I32, "call_site" / _I32, cs.Padding(4 if is_1_20 else 0)
        ),
        module=cs.Struct(
            "header" / word, "names" / word, skipped_words(20), "text" / word, skipped_words(17 if is_1_20 else 15),
            "function_data" / word,
        ),
    )  # fmt: skip
