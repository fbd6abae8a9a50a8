"""The user behind sudo, as whom the command runs and who gets the result."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Owner:
    uid: int
    gid: int
    groups: tuple[int, ...]
    variables: Mapping[str, str]
    """Those that sudo set to root's."""

    def take(self, folder: Path) -> None:
        """Hand over a private folder from the inside out: until the last step, nobody else can change what is in it."""
        if sys.platform != "win32":
            # Some file systems know no owners.
            with suppress(OSError):
                for _, _, files, descriptor in os.fwalk(folder, topdown=False):
                    for name in files:
                        os.chown(name, self.uid, self.gid, dir_fd=descriptor, follow_symlinks=False)
                    os.fchown(descriptor, self.uid, self.gid)


def invoking_user() -> Owner | None:
    """None unless sudo made us root."""
    if sys.platform == "win32":
        return None
    import pwd

    uid, gid = (os.environ.get(name, "") for name in ("SUDO_UID", "SUDO_GID"))
    if os.geteuid() != 0 or not all(text.isdecimal() and int(text) < 2**32 - 1 for text in (uid, gid)) or not int(uid):
        return None
    try:
        account = pwd.getpwuid(int(uid))
    except KeyError:
        return Owner(int(uid), int(gid), (), {})
    variables = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": account.pw_shell}
    return Owner(int(uid), int(gid), tuple(os.getgrouplist(account.pw_name, int(gid))), variables)
