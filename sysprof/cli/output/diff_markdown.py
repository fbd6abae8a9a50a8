"""The result of `sysprof diff` as GitHub-flavoured Markdown, for a pull request or a job's summary."""

import re
import sys
from typing import TYPE_CHECKING

from sysprof.cli.comparison import Comparison
from sysprof.cli.output.diff_text import Block, blocks, legend, side_name
from sysprof.cli.output.gate_text import GateText
from sysprof.text import printable

if TYPE_CHECKING:
    import polars as pl

_ALWAYS_OPEN = ("Totals", "What grew")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!@$]")


def print_markdown(
    sides: Comparison, tables: dict[str, "pl.DataFrame"], grown: "pl.DataFrame", gate: GateText, top: int | None
) -> None:
    shown = list(blocks(sides, tables, grown, top))
    verdict = ": failed" if gate.failure else ": passed" if gate.success else ""
    sentences = (gate.failure or gate.success, gate.doubt)
    paragraphs = [
        f"## sysprof diff{verdict}",
        f"From {_code(side_name(sides.before))} to {_code(side_name(sides.after))}.",
        *(_prose(sentence) for sentence in sentences if sentence),
        *map(_block, shown),
        _prose(legend(sides, shown) or ""),
    ]
    sys.stdout.buffer.write("\n\n".join(paragraphs).strip().encode() + b"\n")


def _block(block: Block) -> str:
    body = f"{_prose(block.detail)}\n\n{_table(block)}".strip()
    if block.title in _ALWAYS_OPEN:
        return f"### {block.title}\n\n{body}"
    return f"<details><summary>{block.title}</summary>\n\n{body}\n\n</details>"


def _table(block: Block) -> str:
    columns = [column for column in block.columns if not column.is_empty]
    cells = [
        [
            column.header,
            "--:" if column.right else "---",
            # Inside a table a bar ends the cell even in code.
            *(_code(cell).replace("|", "\\|") if column.elastic else _prose(cell) for cell in column.cells),
        ]
        for column in columns
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*cells, strict=True))


def _code(name: str) -> str:
    """A name from a trace is never read as markup, a link or a mention: its fence is longer than any inside it."""
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {printable(name)} {fence}" if "`" in name or not name else f"`{printable(name)}`"


def _prose(sentence: str) -> str:
    """What stands between backticks stays code."""
    pieces = re.split("(`[^`]+`)", printable(sentence))
    return "".join(piece if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))
