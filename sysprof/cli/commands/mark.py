"""`sysprof mark`."""

from typing import Annotated

import typer

from sysprof import marks
from sysprof.cli.output import terminal


def mark(text: Annotated[list[str], typer.Argument(metavar="TEXT...", help="What is happening.")]) -> None:
    """Put a named mark on the timeline of the recording that is running.

    It becomes a row of `regions`. With no recording it says so and exits with 0, so a script can keep its marks.
    """
    if not marks.mark(" ".join(text)):
        terminal.note("No recording is running, so nothing was marked.")
