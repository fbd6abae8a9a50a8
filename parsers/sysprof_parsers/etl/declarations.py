"""What the tables of events are written with."""

from typing import TypeAlias

from sysprof_parsers.etl.values import Layout

Events: TypeAlias = dict[int, tuple[str, tuple[Layout, ...] | None]]
"""By opcode: the name, and the fields if they are known."""


def alike(names: dict[int, str], *fields: Layout) -> Events:
    """Events that share their fields."""
    return {opcode: (name, fields) for opcode, name in names.items()}


def each(kind: Layout, names: str) -> tuple[Layout, ...]:
    """A field of one kind for each word of `names`."""
    return tuple(name / kind for name in names.split())


def only_if(condition: bool, *fields: Layout) -> tuple[Layout, ...]:
    """For fields that some versions lack."""
    return fields if condition else ()
