"""The decorators for the few loops that are sequential by nature.

numba compiles such a function once. Later processes load the cached machine code without numba, whose start-up
takes longer than reading most traces. The price: a compiled function takes arrays, numbers and tuples of them,
returns integers or flags, and allocates nothing.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from sysprof_parsers.machine_code.cache import COMPILED_MARK, CacheEntry
from sysprof_parsers.machine_code.calling_convention import Entry, MachineCode, flatten

Function = TypeVar("Function", bound=Callable[..., object])

_unregistered: list[Callable[..., object]] = []
_listeners: list[Callable[[], None]] = []
_compiling = threading.RLock()


def compiled(function: Function) -> Function:
    """Runs as bounds-checked machine code, without the GIL. It is compiled on first use for each choice of types."""
    entries: dict[Hashable, Entry] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[int] = []
        types = flatten(arguments, words)
        if types not in entries:
            with _compiling:
                if types not in entries:
                    entries[types] = Entry(_machine_code(function, arguments, types))
        return entries[types](words)

    setattr(call, COMPILED_MARK, True)
    _unregistered.append(call)
    return cast(Function, call)


def helper(function: Function) -> Function:
    """For a function that only compiled code calls."""
    setattr(function, COMPILED_MARK, True)
    _unregistered.append(function)
    return function


def on_compiling(tell: Callable[[], None]) -> None:
    """Call `tell` whenever a function is not in the cache."""
    _listeners.append(tell)


def _machine_code(function: Callable[..., object], arguments: tuple[object, ...], types: Hashable) -> MachineCode:
    cached = CacheEntry(function, types)
    if code := cached.load():
        return code
    for tell in _listeners:
        tell()
    from sysprof_parsers.machine_code import compiler

    while _unregistered:
        compiler.register_helper(_unregistered.pop())
    code = compiler.machine_code(function, arguments, f"entry_{cached.key}")
    cached.save(code)
    return code
