"""The name of the container or systemd unit that a control group's path stands for."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sysprof.backends.linux.recorder import procfs

# docker-ID.scope, libpod-ID.scope, cri-containerd-ID.scope, crio-ID.scope, /docker/ID, /kubepods/…/ID.
# conmon, which watches a container from outside, has a group with the same id.
_ID = re.compile(r"(?<!conmon-)\b[0-9a-f]{64}\b")
_NAMED = re.compile(r"/lxc(?:\.payload)?[./]([^/]+)|/machine-([^/]+)\.scope")
_UNIT = re.compile(r"[^/]+\.(?:service|scope|socket|mount|swap)(?=/|$)")
_SHORT_ID = 12


def container_id(group: str) -> str | None:
    return next(reversed(_ID.findall(group)), None)


def container_of(group: str, names_by_id: Mapping[str, str]) -> str | None:
    """A container wins over the units around and inside it, and an inner unit over an outer one."""
    if found_id := container_id(group):
        return names_by_id.get(found_id, found_id[:_SHORT_ID])
    if named := _NAMED.search(group):
        return (named[1] or named[2]).replace(r"\x2d", "-")
    return next(reversed(_UNIT.findall(group)), None)


def look_up_name(wanted_id: str, var: Path = Path("/var")) -> str | None:
    """From the files that Kubernetes, Docker and Podman keep in their usual places. No daemon is asked."""
    with suppress(OSError):
        for log in (var / "log/containers").glob(f"*_*_*-{wanted_id}.log"):
            pod, namespace, container = log.name.removesuffix(f"-{wanted_id}.log").split("_", 2)
            return f"{namespace}/{pod}/{container}"
    unreadable = (ValueError, LookupError, TypeError)
    with suppress(*unreadable):
        docker = json.loads(procfs.read_whole(f"{var}/lib/docker/containers/{wanted_id}/config.v2.json"))
        return str(docker["Name"]).removeprefix("/")
    with suppress(*unreadable):
        podman = json.loads(procfs.read_whole(f"{var}/lib/containers/storage/overlay-containers/containers.json"))
        return next((str(entry["names"][0]) for entry in podman if entry["id"] == wanted_id), None)
    return None
