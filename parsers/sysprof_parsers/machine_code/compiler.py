"""Has numba compile a function, and turns the result into an object file that needs nothing of numba's."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import callconv
from numba.extending import overload

from sysprof_parsers.machine_code.calling_convention import ARRAY_FIELDS, MachineCode, flatten, target_machine
from sysprof_parsers.machine_code.intrinsics import define_primitives

define_primitives()

# Without numba's runtime there is no reference counting, which in a tight loop costs more than the work.
_OPTIONS = {"boundscheck": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_WORD = ir.IntType(64)
_C_LIBRARY = frozenset(("memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen"))
_UNUSED_WITHOUT_OWNERS = ("NRT_incref", "NRT_decref", "NRT_MemInfo_call_dtor")


def register_helper(function: Callable[..., object]) -> None:
    """Let compiled code call `function`, or the function that it wraps."""
    body = inspect.unwrap(function)

    @functools.wraps(body)
    def choose(*_types: object, **_named: object) -> object:
        return body

    overload(function, jit_options=_OPTIONS, strict=False)(choose)


def machine_code(function: Callable[..., object], arguments: Sequence[object], entry_name: str) -> MachineCode:
    dispatcher, signature = numba.njit(**_OPTIONS)(function), tuple(map(numba.typeof, arguments))
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    returned = result.signature.return_type
    returns_tuple = isinstance(returned, types.BaseTuple)
    result_types = list(returned) if returns_tuple else [] if returned == types.none else [returned]
    if not all(isinstance(kind, types.Integer | types.Boolean) for kind in result_types):
        raise TypeError(f"{function.__name__} returns {returned}; compiled functions return integers or flags")

    _check_calling_layout(result, arguments)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    needed = {f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")} - _C_LIBRARY
    if foreign := needed - set(_UNUSED_WITHOUT_OWNERS):
        raise TypeError(f"{function.__name__} needs numba's runtime for {', '.join(sorted(foreign))}")
    module.link_in(llvm.parse_assembly(str(_entry_module(result, result_types, entry_name, needed))))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry_name:
            symbol.linkage = "internal"
    names = ["bool" if isinstance(kind, types.Boolean) else "int" for kind in result_types]
    return MachineCode(entry_name, target_machine().emit_object(module), names, returns_tuple)


def _check_calling_layout(result: Any, arguments: Sequence[object]) -> None:
    """The layout is private to numba. If a release changes it, the code would run on wrong bytes without a word."""
    context, words = result.target_context, list[int]()
    flatten(arguments, words)
    parameters = context.get_arg_packer(result.signature.args).argument_types
    array = context.data_model_manager[types.uint8[::1]]
    pickled, pickle_size, *_ = callconv.excinfo_t.elements
    holds = {
        "the fields of an array": tuple(array._fields) == ARRAY_FIELDS,
        "the number of arguments": len(parameters) == len(words),
        "the types of arguments": all(map(_fits_a_word, parameters)),
        "the form of an exception": pickled.is_pointer and isinstance(pickle_size, ir.IntType),
    }
    if changed := [part for part, is_as_expected in holds.items() if not is_as_expected]:
        raise ImportError(
            f"numba {numba.__version__} calls compiled code in a way that sysprof does not know: it differs in "
            f"{' and '.join(changed)}. Install sysprof again, so that it gets a numba that it was tested with."
        )


def _fits_a_word(kind: Any) -> bool:
    return bool(kind.is_pointer or kind == ir.DoubleType() or (isinstance(kind, ir.IntType) and kind.width <= 64))


def _entry_module(result: Any, result_types: list[Any], entry_name: str, stubs: set[str]) -> Any:
    """`int entry(words)`, which is the other side of `calling_convention.Entry`."""
    context, signature = result.target_context, result.signature
    module = context.create_module("entry")
    for name in stubs:
        stub = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(8).as_pointer()]), name)
        ir.IRBuilder(stub.append_basic_block()).ret_void()
    entry = ir.Function(module, ir.FunctionType(ir.IntType(32), [_WORD.as_pointer()]), entry_name)
    builder = ir.IRBuilder(entry.append_basic_block())

    def word(index: int) -> Any:
        return builder.gep(entry.args[0], [_WORD(index)])

    packer = context.get_arg_packer(signature.args)
    fields = [_from_word(builder, builder.load(word(at)), kind) for at, kind in enumerate(packer.argument_types)]
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = ir.Function(module, function_type, result.fndesc.mangled_name)
    arguments = packer.from_arguments(builder, fields)
    status, value = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
    with builder.if_then(status.is_error, likely=False):
        exception = builder.load(status.excinfoptr)
        builder.store(builder.ptrtoint(builder.extract_value(exception, 0), _WORD), word(0))
        builder.store(builder.zext(builder.extract_value(exception, 1), _WORD), word(1))
        builder.ret(ir.IntType(32)(1))
    for index, kind in enumerate(result_types):
        member = builder.extract_value(value, index) if isinstance(signature.return_type, types.BaseTuple) else value
        builder.store(context.cast(builder, member, kind, types.int64), word(index))
    builder.ret(ir.IntType(32)(0))
    return module


def _from_word(builder: Any, word: Any, kind: Any) -> Any:
    if kind.is_pointer:
        return builder.inttoptr(word, kind)
    return builder.trunc(word, kind) if isinstance(kind, ir.IntType) else builder.bitcast(word, kind)
