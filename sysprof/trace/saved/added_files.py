"""Finds the files that a user has put into the folder of a saved trace."""

import os
import re
from pathlib import Path

from sysprof.errors import Error
from sysprof.trace.saved.manifest import MANIFEST, RAW, read_manifest

# Where there is no list to go by, the names that sysprof gives.
_TABLE_NAMES = re.compile(r"[a-z_]+/part-0\.parquet|keyed/[a-z_]+\.parquet|payloads/\d+\.parquet")
_RAW_NAMES = re.compile(
    rf"{RAW}/(perf\.data|trace\.etl|notes\.jsonl|kallsyms|sysprof\.wprp|perf-\d+\.map|jit-\d+\.dump"
    r"|(binaries|trace\.etl\.\w+)/.+)"
)
_LEFT_BY_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")


def files_in(folder: Path) -> list[str]:
    """Every file and link at any depth, as a manifest would name it."""
    found = []
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [Path(parent, name).relative_to(folder).as_posix() for name in (*files, *links)]
    return sorted(found)


def added_files(folder: Path) -> list[str]:
    try:
        manifest = read_manifest(folder, folder.name)
    except Error:
        listed, patterns = set(), [_TABLE_NAMES, _RAW_NAMES]
    else:
        listed = {*manifest.files, *(manifest.raw_files or ())}
        patterns = [_RAW_NAMES] if manifest.raw_files is None else []

    def is_ours(file: str) -> bool:
        return file == MANIFEST or file in listed or any(pattern.fullmatch(file) for pattern in patterns)

    return [file for file in files_in(folder) if not is_ours(file) and Path(file).name not in _LEFT_BY_FILE_MANAGERS]
