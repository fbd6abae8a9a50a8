import pytest
from rich.cells import cell_len

from sysprof import text
from sysprof.cli.output import layout


def drawn(lines):
    return ["".join(part for part, _ in line) for line in lines]


def sample_table():
    return drawn(
        layout.table(
            layout.figures("Time", [1500, None], text.duration),
            layout.figures("Empty", [None, None]),
            layout.figures("Count", [1234567, 1], optional=True),
            layout.names("Module", ["日本語" * 30, "\x1b[2J"]),
            layout.names("Function", ["std::" + "vector<" * 50 + "::end", "[b]x[/b]"]),
        )
    )


@pytest.mark.parametrize("width", [30, 41, 60, 80, 200])
def test_a_table_fits_and_keeps_figures_whole(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    header, first, second = sample_table()
    assert max(map(cell_len, (header, first, second))) <= width
    assert "1.50 µs" in first
    assert ("1,234,567" in first) == (width >= 80)
    assert first.endswith("end")
    assert cell_len(first[: first.index("std")]) == header.index("Function") == second.index("[b]x[/b]")
    assert r"\x1b[2J" in second
    assert "Empty" not in header


def test_a_pipe_gets_whole_names_and_sentences(monkeypatch, capsys):
    monkeypatch.delenv("COLUMNS", raising=False)
    assert "vector<" * 50 in sample_table()[1]
    assert len(layout.paragraph("word " * 100)) == 1


def test_a_sparkline_tells_little_from_nothing():
    assert layout.sparkline([0, None, 1, 500, 1000]) == "  ▁▄█"
    assert layout.sparkline([0, 0]) == "  "
    assert layout.sparklines("", [[1], [8]]).cells == ["▁", "█"]
