"""Unchecked access to memory. Python runs these bodies; compiled code runs the forms in `intrinsics`."""

from sysprof_parsers.columns.arrays import Array, Bytes


def load16(data: Bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 2].tobytes(), "little")


def load32(data: Bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 4].tobytes(), "little")


def load64(data: Bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 8].tobytes(), "little", signed=True)


def move(target: Array, at: int, source: Array, begin: int, count: int) -> None:
    target[at : at + count] = source[begin : begin + count]


def prefetch(values: Array, index: int) -> None:
    """Ask the CPU for an element that will soon be needed. Any index is harmless."""
