"""The compiled forms of `primitives`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from sysprof_parsers.machine_code import primitives

_WORD, _BYTE_POINTER, _INT = ir.IntType(64), ir.IntType(8).as_pointer(), ir.IntType(32)


def _element(context: Any, builder: Any, signature: Any, arguments: Any, first: int = 0) -> Any:
    """The address that an array and an index stand for, which are the arguments from `first` on."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    return builder.gep(
        array.data, [context.cast(builder, arguments[first + 1], signature.args[first + 1], types.int64)]
    )


def _is_flat(values: Any) -> bool:
    return bool(isinstance(values, types.Array) and values.layout == "C" and values.ndim == 1)


def _define_load(primitive: Any, bits: int) -> None:
    def typer(data: Any, offset: Any) -> Any:
        return types.int64 if _is_flat(data) and data.dtype == types.uint8 else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(_element(context, builder, signature, arguments), ir.IntType(bits).as_pointer())
        return builder.zext(builder.load(pointer, align=1), _WORD)

    type_callable(primitive)(lambda _context: typer)
    lower_builtin(primitive, types.Array, types.Integer)(lower)


def _define_move() -> None:
    def typer(target: Any, at: Any, source: Any, begin: Any, count: Any) -> Any:
        is_valid = _is_flat(target) and _is_flat(source) and target.mutable and target.dtype == source.dtype
        return types.none if is_valid else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, source = (_element(context, builder, signature, arguments, first) for first in (0, 2))
        count = context.cast(builder, arguments[4], signature.args[4], types.int64)
        cgutils.raw_memmove(builder, target, source, count, signature.args[0].dtype.bitwidth // 8)
        return context.get_dummy_value()

    type_callable(primitives.move)(lambda _context: typer)
    lower_builtin(primitives.move, types.Array, types.Integer, types.Array, types.Integer, types.Integer)(lower)


def _define_prefetch() -> None:
    def typer(values: Any, index: Any) -> Any:
        return types.none if _is_flat(values) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.bitcast(_element(context, builder, signature, arguments), _BYTE_POINTER)
        for_reading, keep_close, of_data = _INT(0), _INT(3), _INT(1)
        builder.call(function, [pointer, for_reading, keep_close, of_data])
        return context.get_dummy_value()

    type_callable(primitives.prefetch)(lambda _context: typer)
    lower_builtin(primitives.prefetch, types.Array, types.Integer)(lower)


def define_primitives() -> None:
    for primitive, bits in ((primitives.load16, 16), (primitives.load32, 32), (primitives.load64, 64)):
        _define_load(primitive, bits)
    _define_move()
    _define_prefetch()
