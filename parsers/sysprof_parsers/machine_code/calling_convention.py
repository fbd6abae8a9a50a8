"""How Python calls machine code: one array of 64-bit words carries the arguments in, and the results out."""

import ctypes
import pickle
import struct
import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

ARRAY_FIELDS = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")
"""An array as `flatten` passes it, which is ArrayModel in numba/core/datamodel/models.py."""

_WORD_MASK = 2**64 - 1
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # ctypes lets go of the GIL for the call
_RESULT_TYPES = {"int": int, "bool": bool}
_loading = threading.Lock()


@dataclass(frozen=True)
class MachineCode:
    entry_name: str
    object_file: bytes
    results: Sequence[str]
    """`int` or `bool`, for each result."""
    returns_tuple: bool


def flatten(arguments: Iterable[Any], words: list[int]) -> tuple[Hashable, ...]:
    """Append the arguments to `words` in numba's own order of fields, and describe their types."""
    types: list[Hashable] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            flags = value.flags
            # The first two would keep the array alive. The caller does that.
            words += (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape)
            words += [stride & _WORD_MASK for stride in value.strides]
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "any"
            types.append((value.dtype, value.ndim, layout, flags.writeable))
        elif isinstance(value, tuple):
            types.append((getattr(value, "_fields", None), flatten(value, words)))
        elif isinstance(value, float):
            words += struct.unpack("Q", struct.pack("d", value))
            types.append("float")
        else:
            words.append(int(value) & _WORD_MASK)
            types.append((type(value).__name__, type(value) is int and value >= 2**63))
    return tuple(types)


class Entry:
    """Machine code, loaded into this process."""

    def __init__(self, code: MachineCode) -> None:
        self._result_types = [_RESULT_TYPES[name] for name in code.results]
        self._returns_tuple = code.returns_tuple
        self._spare_words = [0] * max(len(code.results), 2)
        with _loading:
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
            engine.finalize_object()
            self._function = _ENTRY(engine.get_function_address(code.entry_name))

    def __call__(self, words: list[int]) -> Any:
        buffer = np.array(words + self._spare_words, np.uint64)
        failed = self._function(buffer.ctypes.data)
        first, second, *_ = results = buffer[: len(self._spare_words)].view(np.int64).tolist()
        if failed:  # numba keeps each `raise` as a pickled constant in the code
            exception_type, arguments, _ = pickle.loads(ctypes.string_at(first, second))
            raise exception_type(*arguments or ())
        values = tuple(kind(value) for kind, value in zip(self._result_types, results, strict=False))
        return values if self._returns_tuple else values[0] if values else None


@cache
def host() -> tuple[str, str, str]:
    """The system, the CPU and its features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    """As numba sets it up for its own code."""
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    return target.create_target_machine(cpu, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    module = llvm.parse_assembly("")
    module.triple = host()[0]
    return llvm.create_mcjit_compiler(module, target_machine())
