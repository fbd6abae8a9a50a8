"""From linker names to the names in the source, without parameters, spelled as perf and gdb spell them."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec

_MANGLED = re.compile(r"_Z|_R|\?|_D\d|\$s")
_MAX_MANGLED_CHARACTERS = 1 << 13
_PLT = "@plt"

# The demanglers of Itanium and Rust bound their depth and output. In the others, 400 bytes of back-references can
# exhaust the memory, and deep nesting the stack: either kills the process. MSVC spells a back-reference as a digit.
_HARMLESS = re.compile(r"_Z|_R|(?=.{0,200}\Z)\?\D*(\d\D*){0,8}\Z", re.DOTALL)
_APART_LIMIT_S = 20
_APART = """
import contextlib, json, sys
sys.path[:], names = json.load(sys.stdin)
import multi_demangle
with contextlib.suppress(ImportError, ValueError, OSError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
for name in names:
    print(json.dumps(multi_demangle.demangle_symbol(name, multi_demangle.DemangleOptions.name_only())), flush=True)
"""

_LITERAL_SUFFIXES = {
    "unsigned int": "u",
    "long": "l",
    "unsigned long": "ul",
    "long long": "ll",
    "unsigned long long": "ull",
}
_LITERAL = re.compile(rf"\(({'|'.join(_LITERAL_SUFFIXES)})\)(-?\d+)")
_THUNK = re.compile(r"\{virtual override thunk\(\{(virtual )?offset\([-\d, ]+\)\}, (.*)\)\}")
_QUALIFIERS = re.compile(r"( const| volatile| &&?)+$")
_EMPTY_PACK = re.compile(r"(?:, )+(?=>|, )")
_MEMBER_ADDRESS = re.compile(r"((?:<|, )&[\w:]+)\([^()]*\)(?=[,>])")
_ABBREVIATED_STREAM = re.compile(r"std::basic_(istream|ostream|iostream)<char, std::char_traits<char> >(?!::~?basic_)")


def demangled(names: Iterable[str]) -> list[str]:
    """Itanium and MSVC C++, Rust, D and Swift. Any other name stays as it is."""
    names = list(names)
    mangled = {
        name.removesuffix(_PLT) for name in names if _MANGLED.match(name) and len(name) < _MAX_MANGLED_CHARACTERS
    }
    if not mangled or not find_spec("multi_demangle"):  # it has no wheel for Windows on ARM
        return names
    import multi_demangle

    harmless = list(filter(_HARMLESS.match, mangled))
    results = multi_demangle.demangle_symbols(harmless, multi_demangle.DemangleOptions.name_only())
    plain = {old: _as_gnu(new) if old.startswith("_Z") else new for old, new in zip(harmless, results, strict=True)}
    plain |= _demangled_apart(sorted(mangled - plain.keys()))
    stems = (name.removesuffix(_PLT) for name in names)
    return [plain.get(stem, stem) + name[len(stem) :] for name, stem in zip(names, stems, strict=True)]


def _demangled_apart(names: list[str]) -> dict[str, str]:
    """In a process of its own. A name that kills it stays mangled, and after a few of those so do the rest."""
    plain: dict[str, str] = {}
    for _attempt in range(3):
        if not names:
            break
        request = json.dumps([list(map(str, sys.path)), names]).encode()
        try:
            command = [sys.executable, "-I", "-S", "-c", _APART]
            output = subprocess.run(command, input=request, capture_output=True, timeout=_APART_LIMIT_S).stdout
        except (OSError, subprocess.TimeoutExpired):
            break
        lines = output.split(b"\n")[:-1]
        plain.update(zip(names, map(json.loads, lines), strict=False))
        names = names[len(lines) + 1 :]
    return plain


def _as_gnu(name: str) -> str:
    if thunk := _THUNK.fullmatch(name):
        return f"{'' if thunk[1] else 'non-'}virtual thunk to {_as_gnu(thunk[2])}"
    name = _LITERAL.sub(lambda literal: literal[2] + _LITERAL_SUFFIXES[literal[1]], _EMPTY_PACK.sub("", name))
    name = _MEMBER_ADDRESS.sub(r"\1", _QUALIFIERS.sub("", name))
    return _ABBREVIATED_STREAM.sub(r"std::\1", name)
