"""`sysprof.open`."""

import errno
import gc
import os
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sysprof import text
from sysprof.backends.inputs.archives import Unpacker, is_tar
from sysprof.backends.inputs.locate import STDIN, Found, FoundSaved, find
from sysprof.backends.inputs.source import Source
from sysprof.bulk import bulk_work
from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.symbols.options import SymbolOptions
from sysprof.trace.forks import check_not_forked
from sysprof.trace.pickling import allow_pickling
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View
from sysprof_parsers.errors import FormatError

_LARGE_RECORDS = 200_000
_large_stores: weakref.WeakSet[Store] = weakref.WeakSet()


def open(
    path: AnyPath,
    *,
    symbols: AnyPath | Iterable[AnyPath] = (),
    kallsyms: AnyPath | None = None,
    symbol_servers: bool = False,
) -> Trace:
    """Open a perf.data, an ETL or a saved trace. It is known by its content, and may be a folder or be compressed.

    `symbols` are binaries, debug files, folders of them, copied roots or what `perf archive` wrote. `kallsyms` is a
    copy of the recorded machine's /proc/kallsyms. `symbol_servers` allows downloads from DEBUGINFOD_URLS and
    _NT_SYMBOL_PATH.
    """
    return open_for(path, symbol_options(symbols, kallsyms, symbol_servers))


def symbol_options(symbols: AnyPath | Iterable[AnyPath], kallsyms: AnyPath | None, servers: bool) -> SymbolOptions:
    paths = [symbols] if isinstance(symbols, str | os.PathLike) else symbols
    return SymbolOptions(tuple(map(_existing, paths)), None if kallsyms is None else _existing(kallsyms), servers)


def open_for(path: AnyPath, options: SymbolOptions, *, stacks: bool = True) -> Trace:
    """Without `stacks` the Trace may lack them, so it is only for a caller that knows all the questions."""
    check_not_forked()
    given = os.fsdecode(path)
    name = "The piped input" if given == STDIN else text.printable(given)
    if not given or "\0" in given:
        raise Error(f"{given!r} is not the name of a file. Name a perf.data, an ETL or a saved trace.")
    # A Store refers to itself, and the collector does not know how much memory hangs on a dropped one.
    if _large_stores:
        gc.collect()
    unpacker = Unpacker(name)
    try:
        with bulk_work():
            found = find(given, name, unpacker)
            view = _read(found, name, _with_archives_unpacked(options, unpacker), stacks)
    except BaseException as error:
        unpacker.clean_up()
        if cause := _explained(error, name, given):
            raise Error(cause) from error
        raise
    view.store.problems.add("damaged_archive", unpacker.damaged_files)
    # Symbols and saved tables are read later, so the unpacked files must last as long as the Store.
    weakref.finalize(view.store, unpacker.clean_up)
    if view.store.info.records > _LARGE_RECORDS:
        _large_stores.add(view.store)
    if isinstance(found, FoundSaved) and given != STDIN:
        allow_pickling(view.store, name, partial(_reopened, Path(given).absolute(), options))
    return Trace(view)


def _reopened(path: AnyPath, options: SymbolOptions) -> View:
    return view_of(open_for(path, options))


def _existing(path: AnyPath) -> Path:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for some bad names)
        raise Error(f"Cannot read symbols from {text.printable(os.fsdecode(path))}: it does not exist. Check the path.")
    return Path(path).absolute()


def _with_archives_unpacked(options: SymbolOptions, unpacker: Unpacker) -> SymbolOptions:
    paths = (unpacker.extract_tar(path) if is_tar(path) else path for path in options.paths)
    return replace(options, paths=tuple(paths))


def _read(found: Found | FoundSaved, name: str, options: SymbolOptions, stacks: bool) -> View:
    if isinstance(found, FoundSaved):
        return _read_saved(found.folder.absolute(), name, options)
    files = tuple(path.absolute() for path in found.files)
    return View(found.format.read(Source(name, files, options, found.folder and found.folder.absolute(), stacks)))


def _read_saved(folder: Path, name: str, options: SymbolOptions) -> View:
    from sysprof.trace.saved.reader import open_saved

    view = open_saved(folder, name)
    if options == SymbolOptions():
        return view
    from sysprof.symbols.saved_traces import with_more_symbols

    return replace(view, store=with_more_symbols(view.store, options))


def _explained(error: BaseException, name: str, given: str) -> str | None:
    match error:
        case FormatError():
            return f"Cannot read {name}: {text.printable(str(error))}. Copy or record it again."
        case MemoryError():
            return f"Cannot read {name}: out of memory. Free some, or run `sysprof import` on a larger machine."
        case FileNotFoundError() if not os.path.exists(given):  # noqa: PTH110
            return f"{name} does not exist. Check the path, or make a trace with `sysprof record`."
        case PermissionError():
            return f"Cannot read {name}: permission denied. Ask its owner for access; after sudo, `sudo chown` it."
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return f"Cannot read {name}: {tempfile.gettempdir()} is full. Set TMPDIR to a folder with more room."
        case OSError():
            return f"Cannot read {name}: {error.strerror or error}. Check the path and the disk."
    return None
