"""The command that runs this very sysprof as root."""

import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

_SUDO_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def sudo_line(arguments: Sequence[str], programs: Iterable[str] = ()) -> str:
    """sudo has a PATH and a home of its own, so it finds neither what pipx, uv or `pip --user` installed, nor the
    user's own `programs`.
    """
    settings = []
    if any(shutil.which(name) != shutil.which(name, path=_SUDO_PATH) for name in ("perf", *programs)):
        settings.append('"PATH=$PATH"')
    if site.ENABLE_USER_SITE and site.getusersitepackages() in sys.path:
        settings.append(shlex.quote(f"PYTHONUSERBASE={site.getuserbase()}"))
    if path := os.environ.get("PYTHONPATH"):
        settings.append(shlex.quote(f"PYTHONPATH={path}"))
    # -P keeps a file in the current folder from passing for one of Python's modules.
    python = shlex.join([os.fspath(Path(sys.executable).absolute()), "-P", "-m", "sysprof", *arguments])
    return " ".join(["sudo", *(["/usr/bin/env", *settings] if settings else ()), python])


def advises_sudo(advice: str) -> bool:
    return "record with sudo" in advice.lower()
