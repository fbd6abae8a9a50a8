"""From linker names to the names in the source, without parameters, as perf and WPA show them."""

from collections.abc import Iterable

_MANGLED = ("_Z", "_R", "?", "_D", "$s")
_MAX_MANGLED_CHARACTERS = 1 << 13


def demangled(names: Iterable[str]) -> list[str]:
    names = list(names)
    rows = [row for row, name in enumerate(names) if name.startswith(_MANGLED) and len(name) < _MAX_MANGLED_CHARACTERS]
    if rows:
        import multi_demangle

        parts = [names[row].partition("@plt") if names[row].endswith("@plt") else (names[row], "", "") for row in rows]
        plain = multi_demangle.demangle_symbols([part[0] for part in parts], multi_demangle.DemangleOptions.name_only())
        for row, name, part in zip(rows, plain, parts, strict=True):
            names[row] = name + part[1]
    return names
