"""Runs the command line in this process, which saves each test a second of imports."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from sysprof.cli.app import run


@dataclass
class Outcome:
    status: int
    raw_out: bytes
    err: str

    @property
    def out(self):
        return self.raw_out.decode()

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.raw_out)

    def line(self, text):
        """The words of the first line of stdout that holds `text`."""
        lines = [line for line in self.out.splitlines() if text in line]
        assert lines, self.out + self.err
        return " ".join(lines[0].split())


def sysprof_command(*words, encoding="utf-8"):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, newline="\n", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        run([str(word) for word in words])
    return Outcome(ended.value.code, out.buffer.getvalue(), err.buffer.getvalue().decode(encoding))
