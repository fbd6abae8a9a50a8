"""The command line. Its modules import polars, rich and the rest only inside commands, so that `--help` is quick."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    # The default has the collector walk the imported modules again and again, for a tenth of a short command's time.
    gc.set_threshold(500_000)
    try:
        from sysprof.cli.app import run

        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
