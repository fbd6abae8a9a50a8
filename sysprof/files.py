"""Outputs that appear whole or not at all. A folder, which is a recording, is only for its owner to read."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sysprof.errors import Error

AnyPath: TypeAlias = str | os.PathLike[str]

_PARTIAL = ".partial"


def check_output(path: AnyPath, force: bool = False, *, folder: bool = False) -> Path:
    """Refuse, before any long work, an output that cannot or may not be written. Gives its real path."""
    with _explained(path):
        target = Path(os.path.realpath(path))
        if not os.fspath(path):
            raise Error("The output's name is empty. Give it one.")
        if not folder and _is_stream(Path(path)):
            return Path(path)
        if target.exists():
            if target.is_dir() != folder:
                raise Error(f"{path} exists and is {'not ' if folder else ''}a folder. Choose another name.")
            if not force:
                raise Error(f"{path} already exists. Choose another name, or replace it with --force (force=True).")
        if not target.parent.is_dir():
            raise Error(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if not os.access(target.parent, os.W_OK | os.X_OK):
            raise Error(f"Cannot write {path}: no permission to write in {target.parent}. Choose another place.")
        return target


@contextmanager
def atomic_file(path: AnyPath, force: bool = False) -> Iterator[BinaryIO]:
    """A file to write, which takes the name `path` if the block ends well. A pipe or device is written directly."""
    target = check_output(path, force)
    with _explained(path):
        if _is_stream(target):
            with target.open("wb") as stream:
                yield stream
            return
        # Not from tempfile, whose files ignore the umask.
        partial = target.with_name(_prefix(target) + os.urandom(6).hex() + _PARTIAL)
        try:
            with partial.open("xb") as file:
                with suppress(OSError):
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(check_output(path, force))
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: AnyPath, force: bool = False) -> Iterator[Path]:
    """An empty folder to fill, which takes the name `path` if the block ends well.

    `force` replaces any folder, so the caller makes sure that it is one of its own.
    """
    target = check_output(path, force, folder=True)
    with _explained(path):
        partial = Path(tempfile.mkdtemp(_PARTIAL, _prefix(target), target.parent))
        try:
            yield partial
            if check_output(path, force, folder=True).exists():
                _swap(partial, target)
            else:
                partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """A new file inside an `atomic_folder`, which is on the disk when the block ends."""
    path.parent.mkdir(0o700, exist_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _prefix(target: Path) -> str:
    return f".{target.name[:40]}."


@contextmanager
def _explained(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise Error(f"Cannot write {path}: {cause}. Nothing was replaced; fix that or choose another place.") from error


def _swap(new: Path, old: Path) -> None:
    """Exchange two folders: in one step where the system can, so that a kill never leaves `old` missing."""
    if _exchanged(os.fsencode(new), os.fsencode(old)):
        return
    aside = new.with_suffix(".old")
    old.rename(aside)
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise
    aside.rename(new)


def _exchanged(first: bytes, second: bytes) -> bool:
    at_cwd, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if sys.platform != "win32":
        with suppress(ImportError, AttributeError, OSError):
            import ctypes

            libc = ctypes.CDLL(None)
            if sys.platform == "darwin":
                return bool(libc.renamex_np(first, second, exchange) == 0)
            return bool(libc.renameat2(at_cwd, first, at_cwd, second, exchange) == 0)
    return False
