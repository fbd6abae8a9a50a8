"""Whether a path that a trace names may be touched.

Opening a FIFO blocks, opening a device can act on it, and merely examining a path on a share contacts a host of the
trace's choosing. So a path is followed one step at a time, and each step is judged before it is taken.
"""

import os
import re
import stat
import sys
from functools import cached_property
from pathlib import Path

_MAX_LINKS = 40
_MAX_PATH_CHARACTERS = 4096
_NETWORK = re.compile(
    r"nfs4?|cifs|smb3|smbfs|autofs|afs|ceph|lustre|davfs|fuse\.(sshfs|glusterfs|rclone|s3fs|gvfsd-fuse)"
)
_KERNEL_INTERFACES = ("proc", "sysfs", "debugfs", "tracefs")
_WINDOWS_DEVICE = re.compile(r"[\\/](con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\.[^\\/]*)?$", re.IGNORECASE)
_DRIVE_REMOTE = 4

MISSING = "is not on this machine"
ON_SHARE = "is on a network share, which sysprof opens only when asked"
NOT_A_FILE = "is not a regular file"


class TracePaths:
    def __init__(self) -> None:
        self._folders: dict[str, tuple[str, str | None]] = {}

    def refusal(self, path: str) -> str | None:
        """Why not to open it, as a predicate; None for a regular file on a local disk."""
        if "\0" in path or len(path) > _MAX_PATH_CHARACTERS:
            return MISSING
        if re.match(r"[\\/]{2}|\\Device\\Mup\\", path):
            return ON_SHARE
        try:
            if sys.platform == "win32":
                return _windows_refusal(path)
            if sys.platform != "linux" or not path.startswith("/"):
                return MISSING
            folder, _, name = path.rpartition("/")
            if folder not in self._folders:
                self._folders[folder] = self._follow("", folder)
            real, refusal = self._folders[folder]
            if refusal is None:
                real, refusal = self._follow(real, name)
            return refusal or (None if stat.S_ISREG(os.lstat(real or "/").st_mode) else NOT_A_FILE)
        except (OSError, ValueError):
            return MISSING

    def mount_refusal(self, real_path: str) -> str | None:
        """Why not to step onto this very path, if something is mounted there."""
        kind = self._mounts.get(real_path)
        return kind and (ON_SHARE if _NETWORK.fullmatch(kind) else NOT_A_FILE if kind in _KERNEL_INTERFACES else None)

    def _follow(self, real: str, rest: str) -> tuple[str, str | None]:
        steps, links = rest.split("/")[::-1], 0
        while steps:
            step = steps.pop()
            if step in ("", ".", ".."):
                real = real.rpartition("/")[0] if step == ".." else real
                continue
            following = f"{real}/{step}"
            if refusal := self.mount_refusal(following):
                return following, refusal
            try:
                if not stat.S_ISLNK(os.lstat(following).st_mode):
                    real = following
                    continue
                target, links = str(Path(following).readlink()), links + 1
            except OSError as error:
                return following, "may not be read by this user" if isinstance(error, PermissionError) else MISSING
            if links > _MAX_LINKS:
                return following, MISSING
            real = "" if target.startswith("/") else real
            steps += target.split("/")[::-1]
        return real, None

    @cached_property
    def _mounts(self) -> dict[str, str]:
        """The type of the topmost file system at each mount point."""
        return mount_types(Path("/proc/self/mounts")) if sys.platform == "linux" else {}


def mount_types(table: Path) -> dict[str, str]:
    try:
        lines = [line.split(" ") for line in os.fsdecode(table.read_bytes()).split("\n")]
    except OSError:
        return {}
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), line[1]): line[2] for line in lines if len(line) > 2}


def _windows_refusal(path: str) -> str | None:
    if not re.match(r"[A-Za-z]:[\\/]", path):
        return MISSING
    if _WINDOWS_DEVICE.search(path):
        return NOT_A_FILE
    if sys.platform == "win32":
        import ctypes

        if ctypes.windll.kernel32.GetDriveTypeW(path[:2] + "\\") == _DRIVE_REMOTE:
            return ON_SHARE
    for step in [*reversed(Path(path).parents), Path(path)]:
        if step.is_symlink() and not re.match(r"(\\\\\?\\)?[A-Za-z]:|[^\\/]", str(step.readlink())):
            return ON_SHARE
    return None if Path(path).is_file() else NOT_A_FILE if Path(path).exists() else MISSING
