"""Whether memory stays bounded on many scheduler events, and whether the cost of a saved trace follows the range."""

import json
import sys

from tests.benchmarks.inputs import MANY_EVENTS
from tests.benchmarks.timing import SYSPROF, TUI_ON_EVERY_TAB, in_turns, print_heading, print_row, timed

MOST_MIB = 1536
MOST_GROWTH = 1.2


def saved(inputs, events):
    return inputs.made(
        f"pingpong-{events}.sysprof",
        lambda out: timed([SYSPROF, "import", inputs.pingpong(events), "-o", out], inputs.folder / "output"),
    )


def _peaks(inputs, commands):
    """One run of each command on half the events and on all. Returns the number of missed targets."""
    print_heading("Work", "Time", "Peak", "Peak at half the size", "Target")
    misses = 0
    for title, command in commands.items():
        half, whole = (timed(command(events), inputs.folder / "output") for events in (MANY_EVENTS // 2, MANY_EVENTS))
        is_missed = whole.peak_mib > MOST_MIB or whole.peak_mib > MOST_GROWTH * half.peak_mib
        target = f"{MOST_MIB:,} MiB, {MOST_GROWTH:g}×" + (" MISSED" if is_missed else "")
        growth = f"{half.peak_mib:,} MiB ({whole.peak_mib / half.peak_mib:.2f}×)"
        print_row(title, f"{whole.seconds:.1f} s", f"{whole.peak_mib:,} MiB", growth, target)
        misses += is_missed
    return misses


def of_commands(inputs):
    output = inputs.folder / "saved.sysprof"
    commands = {"`import`": lambda events: [SYSPROF, "import", inputs.pingpong(events), "-o", output, "--force"]}
    for name in ("report", "explain"):
        commands[f"`{name}`, raw"] = lambda events, name=name: [SYSPROF, name, inputs.pingpong(events)]
        commands[f"`{name}`, saved"] = lambda events, name=name: [SYSPROF, name, saved(inputs, events)]
    return _peaks(inputs, commands)


def of_tui(inputs):
    tui = [sys.executable, "-c", TUI_ON_EVERY_TAB]
    commands = {
        "The TUI through every tab, raw": lambda events: [*tui, inputs.pingpong(events)],
        "The TUI through every tab, saved": lambda events: [*tui, saved(inputs, events)],
    }
    return _peaks(inputs, commands)


def of_ranges(inputs, rounds):
    """Each range lies in the middle of the trace. Returns 1 if a tenth takes over half the time of the whole."""
    path = saved(inputs, MANY_EVENTS)
    asking = f"import sysprof; print(sysprof.open({str(path)!r}).info.duration_ns)"
    duration_ms = json.loads(timed([sys.executable, "-c", asking], inputs.folder / "output").text) // 10**6
    shares = {"All": 1, "A tenth": 0.1, "A hundredth": 0.01}
    ranges = [
        ["--from", f"{duration_ms * (1 - share) / 2:.0f}ms", "--to", f"{duration_ms * (1 + share) / 2:.0f}ms"]
        for share in shares.values()
    ]
    print_heading("Range of the saved trace", "`report`", "Peak")
    results = in_turns([[SYSPROF, "report", path, *words] for words in ranges], inputs.folder, rounds)
    for title, result in zip(shares, results, strict=True):
        print_row(title, result.described, f"{result.peak_mib:,} MiB")
    return int(results[1].seconds > results[0].seconds / 2)
