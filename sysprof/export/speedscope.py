"""speedscope's own JSON: one sampled profile, with a sample for each distinct stack."""

import json
from typing import BinaryIO

from sysprof._version import __version__
from sysprof.export.request import Request
from sysprof.export.stack_text import frame_names, joined, pieces
from sysprof.text import counted

# speedscope knows its format by this text, and never fetches it.
_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write(request: Request, file: BinaryIO) -> str:
    stacks = request.stacks()
    names, sizes = frame_names(stacks), stacks.figures["size"]
    unit = request.unit_of_sizes(stacks.figures)
    outer = {
        "$schema": _SCHEMA,
        "name": request.title,
        "exporter": f"sysprof@{__version__}",
        "activeProfileIndex": 0,
        "shared": {
            "frames": [{"name": name} | ({"file": module} if module else {}) for name, module in names],
        },
    }
    inner = {
        "type": "sampled",
        "name": f"{request.title} ({request.subject})",
        "unit": unit if unit in ("nanoseconds", "bytes") else "none",
        "startValue": 0,
        "endValue": int(sizes.sum()),
        "weights": sizes.tolist(),
    }
    file.write(_left_open(outer) + b',"profiles":[' + _left_open(inner) + b',"samples":[[')
    count = len(names)
    # Each frame has three spellings: within a stack, at the end of one, and at the end of the last.
    texts = pieces([pattern % number for pattern in (b"%d,", b"%d],\n[", b"%d]") for number in range(count)])
    for batch, numbers, ends in stacks.batches():
        numbers[ends - 1] += count
        if batch.stop == len(sizes):
            numbers[-1] += count
        file.write(joined(texts[numbers]))
    file.write(b"]}]}\n")
    return counted(len(sizes), "stack")


def _left_open(members: object) -> bytes:
    return json.dumps(members, separators=(",", ":")).encode().removesuffix(b"}")
