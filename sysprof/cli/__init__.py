"""The command line. Its modules import polars, rich and the rest only inside commands, so that `--help` is quick."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from sysprof.cli.app import run

        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
