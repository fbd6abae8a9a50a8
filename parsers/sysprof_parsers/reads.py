"""Bounds-checked little-endian reads at any alignment, for compiled loops. All return int64."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sysprof_parsers.arrays import Bytes
from sysprof_parsers.compiled import helper


def _unchecked_load(bits: int) -> Any:
    def load(_typing_context: Any, data: Any, _offset: Any) -> Any:
        if not (isinstance(data, types.Array) and data.dtype == types.uint8 and data.layout == "C"):
            return None

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            pointer = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(bits).as_pointer())
            value = builder.load(pointer, align=1)
            return value if bits == 64 else builder.zext(value, ir.IntType(64))

        return types.int64(data, types.int64), generate

    return intrinsic(load)


_load16, _load32, _load64 = _unchecked_load(16), _unchecked_load(32), _unchecked_load(64)


@helper
def u16(data: Bytes, offset: int) -> int:
    if offset < 0 or offset > len(data) - 2:
        raise IndexError("read outside the buffer")
    value: int = _load16(data, offset)
    return value


@helper
def u32(data: Bytes, offset: int) -> int:
    if offset < 0 or offset > len(data) - 4:
        raise IndexError("read outside the buffer")
    value: int = _load32(data, offset)
    return value


@helper
def i64(data: Bytes, offset: int) -> int:
    """Signed, because numba turns a mix of signed and unsigned 64-bit integers into a float."""
    if offset < 0 or offset > len(data) - 8:
        raise IndexError("read outside the buffer")
    value: int = _load64(data, offset)
    return value
