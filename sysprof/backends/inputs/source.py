"""What a backend is asked to read."""

from dataclasses import dataclass, field
from pathlib import Path

from sysprof.symbols.options import SymbolOptions


@dataclass(frozen=True)
class Source:
    name: str
    """What the user called it, for messages."""
    files: tuple[Path, ...]
    """The plain, unpacked files of one recording: a perf.data and its `data.N` parts, or every .etl."""
    symbols: SymbolOptions = field(default_factory=SymbolOptions)
    folder: Path | None = None
    """The folder or unpacked archive that they came from, which may hold symbols and the recorder's notes too."""
    wants_stacks: bool = True
    """False where the caller may never ask for one, so that the backend may build them later."""
