"""Changes a saved trace as a forger would, with its checksums made good."""

import json
import zlib

from sysprof.trace.saved.manifest import content_checksum


def reseal(folder, change):
    content = json.loads((folder / "manifest.json").read_bytes())
    change(content)
    (folder / "manifest.json").write_text(json.dumps({**content, "crc32": content_checksum(content)}))


def vouch_for(folder, file):
    data = (folder / file).read_bytes()
    entry = {"size_bytes": len(data), "crc32": zlib.crc32(data)}
    reseal(folder, lambda content: content["files"][file].update(entry))
