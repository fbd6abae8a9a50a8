"""From linker names to the names in the source, without parameters, spelled as perf and gdb spell them."""

import re
from collections.abc import Iterable

_MANGLED = ("_Z", "_R", "?", "_D", "$s")
_MAX_MANGLED_CHARACTERS = 1 << 13
_PLT = "@plt"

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
    rows = [row for row, name in enumerate(names) if name.startswith(_MANGLED) and len(name) < _MAX_MANGLED_CHARACTERS]
    if rows:
        import multi_demangle

        mangled = [names[row].removesuffix(_PLT) for row in rows]
        plain = multi_demangle.demangle_symbols(mangled, multi_demangle.DemangleOptions.name_only())
        for row, before, after in zip(rows, mangled, plain, strict=True):
            names[row] = (_as_gnu(after) if before.startswith("_Z") else after) + names[row][len(before) :]
    return names


def _as_gnu(name: str) -> str:
    if thunk := _THUNK.fullmatch(name):
        return f"{'' if thunk[1] else 'non-'}virtual thunk to {_as_gnu(thunk[2])}"
    name = _LITERAL.sub(lambda literal: literal[2] + _LITERAL_SUFFIXES[literal[1]], _EMPTY_PACK.sub("", name))
    name = _MEMBER_ADDRESS.sub(r"\1", _QUALIFIERS.sub("", name))
    return _ABBREVIATED_STREAM.sub(r"std::\1", name)
