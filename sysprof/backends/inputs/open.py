"""`sysprof.open`."""

import errno
import gc
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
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
from sysprof.trace.saved import s3
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View
from sysprof_parsers.errors import FormatError
from sysprof_parsers.profiles.profile import DifferenceError

_LARGE_RECORDS = 200_000
_large_stores: weakref.WeakSet[Store] = weakref.WeakSet()


def open(
    path: AnyPath,
    *,
    symbols: AnyPath | Iterable[AnyPath] = (),
    kallsyms: AnyPath | None = None,
    symbol_servers: bool = False,
    logs: AnyPath | Iterable[AnyPath] = (),
    time_zone: str | None = None,
) -> Trace:
    """Open a perf.data, an ETL, a saved trace, the text of `perf script`, folded stacks or a pprof profile.

    Args:
        path: A file, a folder, an s3:// URL, or `-` for standard input. It is known by its content, and may be
            compressed.
        symbols: Binaries, debug files, folders of them, copied roots, or what `perf archive` wrote.
        kallsyms: A copy of the recorded machine's /proc/kallsyms.
        symbol_servers: Allows downloads from DEBUGINFOD_URLS and _NT_SYMBOL_PATH.
        logs: Log files whose lines become `log` regions.
        time_zone: The zone of log times that state none. The default is this machine's.

    Example:
        >>> sysprof.open("run.sysprof")
    """
    options = symbol_options(symbols, kallsyms, symbol_servers)
    log_paths = [Path(log).absolute() for log in _listed(logs)]
    return open_for(path, options, stacks=False, logs=log_paths, time_zone=time_zone)


def symbol_options(symbols: AnyPath | Iterable[AnyPath], kallsyms: AnyPath | None, servers: bool) -> SymbolOptions:
    paths = tuple(map(_existing, _listed(symbols)))
    return SymbolOptions(paths, None if kallsyms is None else _existing(kallsyms), servers)


def open_for(
    path: AnyPath,
    options: SymbolOptions,
    *,
    stacks: bool = True,
    logs: Sequence[Path] = (),
    time_zone: str | None = None,
) -> Trace:
    """With `stacks` they are built at once, which is quicker for a caller that needs them. The Trace is the same."""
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
    if logs:
        from sysprof.backends.logs.load import add_logs

        add_logs(view.store, logs, time_zone)
    if isinstance(found, FoundSaved) and given != STDIN:
        from_anywhere = given if s3.is_url(given) else Path(given).absolute()
        allow_pickling(view.store, name, partial(_reopened, from_anywhere, options, logs, time_zone))
    return Trace(view)


def _reopened(path: AnyPath, options: SymbolOptions, logs: Sequence[Path], time_zone: str | None) -> View:
    return view_of(open_for(path, options, logs=logs, time_zone=time_zone))


def _listed(paths: AnyPath | Iterable[AnyPath]) -> Iterable[AnyPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _existing(path: AnyPath) -> Path:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for some bad names)
        raise Error(f"Cannot read symbols from {text.printable(os.fsdecode(path))}: it does not exist. Check the path.")
    return Path(path).absolute()


def _with_archives_unpacked(options: SymbolOptions, unpacker: Unpacker) -> SymbolOptions:
    paths = (unpacker.extract_tar(path) if is_tar(path) else path for path in options.paths)
    return replace(options, paths=tuple(paths))


def _read(found: Found | FoundSaved, name: str, options: SymbolOptions, stacks: bool) -> View:
    if isinstance(found, FoundSaved):
        return _read_saved(found.folder, name, options)
    files = tuple(path.absolute() for path in found.files)
    return View(found.format.read(Source(name, files, options, found.folder and found.folder.absolute(), stacks)))


def _read_saved(folder: Path | str, name: str, options: SymbolOptions) -> View:
    from sysprof.trace.saved.reader import open_saved

    view = open_saved(folder.absolute() if isinstance(folder, Path) else folder, name)
    if options == SymbolOptions():
        return view
    from sysprof.symbols.saved_traces import with_more_symbols

    return replace(view, store=with_more_symbols(view.store, options))


def _explained(error: BaseException, name: str, given: str) -> str | None:
    match error:
        case DifferenceError():
            return f"{name} is a difference of two profiles: {error}. Give the two themselves to `sysprof diff`."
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
