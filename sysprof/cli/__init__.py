"""The command line. Its modules import polars, rich and the rest only inside commands, so that `--help` is quick."""

import gc
import signal
import sys
from typing import NoReturn

_INTERRUPTED = 128 + signal.SIGINT


def main() -> NoReturn:
    interrupts = []

    def interrupt(number: int, _frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    # The default has the collector walk the imported modules again and again, for a tenth of a short command's time.
    gc.set_threshold(500_000)
    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        from sysprof.cli.app import run

        run(sys.argv[1:])
    except BaseException as error:
        # An import that is interrupted may raise any other exception in its place, and typer exits with 1.
        if interrupts or isinstance(error, KeyboardInterrupt):
            sys.exit(_INTERRUPTED)
        raise
    finally:
        gc.freeze()
