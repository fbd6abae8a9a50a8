"""How to install perf on this machine."""

import os
import platform
from contextlib import suppress
from pathlib import Path

_COMMANDS = {
    "debian": "apt install linux-perf",
    "fedora": "dnf install perf",
    "rhel": "dnf install perf",
    "suse": "zypper install perf",
    "arch": "pacman -S perf",
    "alpine": "apk add perf",
}
_MODULES = Path("/lib/modules")


def install_advice() -> str:
    families: list[str] = []
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        families = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    command = _for_ubuntu() if "ubuntu" in families else next(filter(None, map(_COMMANDS.get, families)), None)
    if command is None:
        return "Install it: most distributions call the package `perf` or `linux-perf`."
    # Where the user is root, as in most containers, there may be no sudo.
    return f"Install it: `{'sudo ' if os.geteuid() else ''}{command}`."


def _for_ubuntu() -> str:
    """Ubuntu has a package for each of its own kernels. WSL2 and containers run another's, and any perf will do."""
    kernel = platform.release()
    is_ubuntus = (_MODULES / kernel).is_dir() and "microsoft" not in kernel.lower() and kernel.count("-") >= 2
    return f"apt install linux-tools-{kernel if is_ubuntus else 'generic'}"
