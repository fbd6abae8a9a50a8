"""`record --repeat`: several runs of one command, as a folder of saved traces that `diff` can compare."""

import re
import shutil
from pathlib import Path

from sysprof.backends.recorder.owner import invoking_user
from sysprof.backends.recorder.record import unused_path
from sysprof.errors import Error
from sysprof.files import AnyPath, check_output

_RUN = re.compile(r"run-\d+\.sysprof")


def prepare_runs(folder: AnyPath, count: int, force: bool) -> list[Path]:
    """Make the folder, and give the path of each run. With `force` an earlier series goes, so that none mix."""
    target = check_output(folder, force=True, folder=True)
    try:
        entries = sorted(target.iterdir()) if target.exists() else []
        if foreign := [entry.name for entry in entries if not _RUN.fullmatch(entry.name) or entry.is_symlink()]:
            raise Error(f"{folder} holds {foreign[0]}, which is not a run. Choose a new or empty folder.")
        if entries and not force:
            raise Error(f"{folder} holds runs already. Choose another name, or replace them with --force.")
        if entries:
            _remove(entries)
        if not target.exists():
            target.mkdir()
            if owner := invoking_user():
                owner.take(target)
    except OSError as error:
        raise Error(f"Cannot write {folder}: {error.strerror}. Choose another place.") from error
    digits = max(len(str(count)), 2)
    return [Path(folder, f"run-{number:0{digits}}.sysprof") for number in range(1, count + 1)]


def set_aside(run: Path) -> Path:
    """Move a run that failed or was interrupted out of its series, where it would pass for a quick one."""
    folder = run.parent.resolve()
    return run.rename(unused_path(folder.with_name(f"{folder.name}-stopped"), ".sysprof"))


def _remove(runs: list[Path]) -> None:
    from sysprof.trace.saved.writer import check_destination

    for run in runs:
        check_destination(run, force=True)  # refuses what is no trace, or has files of the user's
    for run in runs:
        shutil.rmtree(run)
