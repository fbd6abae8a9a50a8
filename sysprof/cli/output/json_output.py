"""Results as JSON on standard output: one object, in which a table is an array of row objects."""

import io
import json
import sys
from collections.abc import Mapping
from typing import Any


def print_json(result: Mapping[str, Any]) -> None:
    """UTF-8 whatever the locale, with a line for each key and each row."""
    sys.stdout.buffer.write(_encoded(result, b"\n") + b"\n")
    sys.stdout.buffer.flush()


def _encoded(value: Any, newline: bytes) -> bytes:
    if isinstance(value, Mapping) and value:
        inner = newline + b"  "
        members = (inner + json.dumps(key).encode() + b": " + _encoded(item, inner) for key, item in value.items())
        return b"{" + b",".join(members) + newline + b"}"
    if hasattr(value, "write_ndjson"):
        from sysprof.export.rows import write_json

        rows = io.BytesIO()
        write_json([value], rows)
        return rows.getvalue().rstrip().replace(b"\n", newline)
    return json.dumps(value, default=lambda moment: moment.isoformat()).encode()
