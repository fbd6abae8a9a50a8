"""Keeps machine code on disk: beside its source file, or else in the user's cache folder."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import llvmlite

from sysprof_parsers.machine_code.calling_convention import MachineCode, host

COMPILED_MARK = "is_compiled_code"
_DIGEST_BYTES = 16


class CacheEntry:
    """The code of one function, for one choice of argument types and one kind of CPU."""

    def __init__(self, function: Callable[..., object], argument_types: object) -> None:
        self.key = _digest(repr((function.__module__, function.__name__, argument_types, host())).encode()).hex()
        self._file_name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}.{self.key}.code"
        self._source = Path(function.__code__.co_filename)
        self._stamp = _tools_stamp() + _source_stamp(function.__module__)

    def load(self) -> MachineCode | None:
        for folder in self._folders():
            with suppress(OSError):
                content = (folder / self._file_name).read_bytes()
                body = content[_DIGEST_BYTES:]
                if content[:_DIGEST_BYTES] == _digest(self._stamp + body):
                    header, _, object_file = body.partition(b"\n")
                    return MachineCode(object_file=object_file, **json.loads(header))
        return None

    def save(self, code: MachineCode) -> None:
        """Where no folder is writable, the next process compiles again."""
        header = {name: value for name, value in vars(code).items() if name != "object_file"}
        body = json.dumps(header).encode() + b"\n" + code.object_file
        for folder in self._folders():
            partial = folder / f"{self._file_name}.{os.getpid()}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(_digest(self._stamp + body) + body)
                partial.replace(folder / self._file_name)
                return
            except OSError:
                with suppress(OSError):
                    partial.unlink()

    def _folders(self) -> Iterator[Path]:
        yield self._source.parent / "__pycache__"
        import platformdirs

        folder = platformdirs.user_cache_path("sysprof") / "compiled"
        # Under `sudo -E` the folder is another user's, whose files root must neither run nor add to.
        with suppress(OSError, StopIteration):
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
            if sys.platform == "win32" or nearest.stat().st_uid == os.geteuid():
                yield folder


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


@cache
def _tools_stamp() -> bytes:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return _digest(b"".join((llvmlite.__version__.encode(), *sources)))


@cache
def _source_stamp(module_name: str) -> bytes:
    """Of all that can end up in a module's code: its text, its constants, and the helpers that it imports."""
    module = sys.modules[module_name]
    parts = [Path(module.__file__ or "").read_bytes()]
    for name, value in sorted(vars(module).items()):
        if _is_constant(value):
            parts.append(f"{name}={value!r}".encode())
        elif isinstance(value, ModuleType):
            if value.__name__.startswith("sysprof") and value.__file__:
                parts.append(Path(value.__file__).read_bytes())
        elif COMPILED_MARK in getattr(value, "__dict__", ()) and value.__module__ != module_name:
            parts.append(_source_stamp(value.__module__))
    return _digest(b"\0".join(parts))


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float)
