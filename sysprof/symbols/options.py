"""Where the user wants symbols looked for."""

from dataclasses import dataclass
from pathlib import Path

from sysprof.symbols.table_cache import TableCache


@dataclass(frozen=True)
class SymbolOptions:
    paths: tuple[Path, ...] = ()
    """Binaries, debug files, folders of them, or copied roots."""
    kallsyms: Path | None = None
    servers: bool = False
    """Whether the user asked for debuginfod and symbol servers."""
    cache: TableCache | None = None
