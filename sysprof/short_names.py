"""Shortens a function's name from its least informative parts, so that its own name is the last to go.

void std::vector<int, std::allocator<int> >::push_back(int const&)
std::vector<…>::push_back(…)
std::vector::push_back
…vector::push_back
…push_back
"""

import re
from collections.abc import Iterator

_LONGEST_PARSED = 20_000
_CLOSERS = {"(": ")", "<": ">", "[": "]"}
# The signs of a C++ operator, the arrow of a Rust function type, a Go receiver and a JVM constructor open nothing.
_TOKENS = re.compile(r"operator ?(?:\(\)|\[\]|[<>=!+*/%&|^~-]+)|->|(?<=\.)\(\*?\w+\)|<(?:cl)?init>|[(<\[)>\]]")
# Rust writes a trait's method as `<Type as Trait>::method`.
_TRAIT_METHOD = re.compile(r"<(?:&|mut |dyn |impl )*([\w:]+).*>(::.+)")
# V8 and Python's perf maps put the function's file after its name.
_FILE_AFTER_NAME = re.compile(r"((?:JS|LazyCompile|Function|Script|Eval):\S*) .*|(py::[^:]+):.*")
_RETURN_TYPE = re.compile(r"^(?:(?!operator)\S+ )+(?=\S*(?:\.|::)\S)")
_QUALIFIER_END = re.compile(r"(?:::|[./])(?=[^\d.:/])")
# What compilers append to a name is no part of it: `parse.part.0`, `drop::h1a2b3c4d5e6f7a8b`.
_COMPILER_SUFFIX = re.compile(r"(?:\.(?:part|isra|constprop|cold|llvm|lto_priv)\b.*|::h[0-9a-f]{16})$")


def shortened(name: str, width: int) -> str:
    """The longest form of the name that has at most `width` characters, or else its shortest, for the caller to cut."""
    if len(name) <= width:
        return name
    form = name
    for form in _forms(name[:_LONGEST_PARSED]):
        if len(form) <= width:
            break
    return form


def _forms(name: str) -> Iterator[str]:
    if with_file := _FILE_AFTER_NAME.fullmatch(name):
        yield with_file[1] or with_file[2]
        return
    if name.startswith("[") or "+0x" in name:  # A placeholder, or a place in a module.
        return
    name = _COMPILER_SUFFIX.sub("", name).replace("(anonymous namespace)::", "")
    yield name
    if trait_method := _TRAIT_METHOD.fullmatch(name):
        name = trait_method[1] + trait_method[2]
    yield _RETURN_TYPE.sub("", _emptied(name, keep_brackets=True))
    bare = _emptied(name, keep_brackets=False).removesuffix(" const").replace("::::", "::").removesuffix("::")
    bare = _RETURN_TYPE.sub("", bare.strip()) or name
    yield bare
    for qualifier in _QUALIFIER_END.finditer(bare):
        yield "…" + bare[qualifier.end() :]


def _emptied(name: str, *, keep_brackets: bool) -> str:
    """The name without what stands in its brackets."""
    kept, awaited, start = [], list[str](), 0
    for token in _TOKENS.finditer(name):
        sign = token[0]
        if sign in _CLOSERS:
            if not awaited:
                kept.append(name[start : token.start()])
                start = token.start()
            awaited.append(_CLOSERS[sign])
        elif awaited and sign == awaited[-1]:
            awaited.pop()
            if not awaited:
                if keep_brackets:
                    kept.append(name[start] + ("…" if token.start() > start + 1 else "") + sign)
                start = token.end()
    return "".join(kept) + name[start:]
