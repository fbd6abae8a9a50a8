"""Text as editors and shells save it."""

import io
import json
from typing import IO


def text_reader(file: IO[bytes]) -> io.TextIOWrapper:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Every kind of line end becomes `\\n`."""
    head = file.read(4)
    file.seek(0)
    return io.TextIOWrapper(file, json.detect_encoding(head), errors="replace")


def decoded(content: bytes) -> str:
    return text_reader(io.BytesIO(content)).read()
