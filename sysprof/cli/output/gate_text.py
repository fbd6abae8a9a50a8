"""The verdict of `diff --fail-above`, in sentences."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sysprof import text
from sysprof.cli.comparison import Comparison

if TYPE_CHECKING:
    from sysprof.analysis.diff.gate import Verdict

MEASURES = {"duration": "duration", "cpu": "CPU time", "off_cpu": "waiting time", "disk": "disk time"}

_ENOUGH_RUNS = 5
_ONE_RUN = (
    "One run a side cannot show how much runs differ by chance, so this verdict may be luck. "
    f"Record each side with `sysprof record --repeat {_ENOUGH_RUNS}`, and compare the two folders."
)


@dataclass(frozen=True)
class GateText:
    """Without arguments, that of no gate."""

    failure: str | None = None
    success: str | None = None
    doubt: str | None = None
    """What the verdict cannot know."""
    as_json: dict[str, list[str]] = field(default_factory=lambda: {"failed": [], "undecided": [], "unusable": []})


def gate_text(sides: Comparison, verdict: "Verdict", limit_percent: float) -> GateText:
    limit, unusable = f"the {limit_percent:g}% of --fail-above", _unusable(sides)
    as_json = {
        "failed": [row["measure"] for row in verdict.failed],
        "undecided": [row["measure"] for row in verdict.undecided],
        "unusable": list(unusable),
    }
    doubt = _doubt(sides, verdict) if sides.has_many_runs else _ONE_RUN
    if unusable:
        run, flaw = next(iter(unusable.items()))
        return GateText(f"--fail-above cannot judge by {run}: {flaw}. Record it again.", as_json=as_json)
    if verdict.failed:
        return GateText(f"{'; '.join(map(_growth, verdict.failed))}. That is more than {limit}.", None, doubt, as_json)
    return GateText(None, f"No growth beyond {limit} was shown.", doubt, as_json)


def _unusable(sides: Comparison) -> dict[str, str]:
    """A run that was cut short, or whose command gave up early, looks faster than it is."""
    flaws: dict[str, str] = {}
    for side, other in ((sides.before, sides.after), (sides.after, sides.before)):
        # Some commands always end with a status, as a server does that is stopped by a signal.
        if not other.failed_commands:
            flaws |= dict.fromkeys(side.failed_commands, "its command failed, and that of the other side did not")
        for run, codes in side.losses.items():
            flaws[run] = f"it is incomplete ({', '.join(codes)}), so its totals are too low"
    return flaws


def _doubt(sides: Comparison, verdict: "Verdict") -> str | None:
    if verdict.failed or not verdict.undecided:
        return None
    fewest = min(len(sides.before.runs), len(sides.after.runs))
    why = "There are too few runs to tell" if fewest < _ENOUGH_RUNS else "These runs are too few for their noise"
    changes = " and ".join(f"the {MEASURES[row['measure']]} by {interval(row)}" for row in verdict.undecided)
    return f"{why}: the change may have moved {changes}. Record at least {max(_ENOUGH_RUNS, 2 * fewest)} runs a side."


def interval(total: dict[str, Any]) -> str:
    """Of a total's change, in percent where there is something to take them of."""
    ends_ns = total["low_ns"], total["high_ns"]
    if not total["before_ns"]:
        return " to ".join(map(text.duration, ends_ns))
    return " to ".join(f"{end_ns / total['before_ns']:+.1%}" for end_ns in ends_ns)


def _growth(total: dict[str, Any]) -> str:
    by = "" if total["change_ratio"] is None else f" by {text.percent(total['change_ratio'])}"
    if "low_ns" in total:
        by += f" ({interval(total)})"
    span = f"from {text.duration(total['before_ns'])} to {text.duration(total['after_ns'])}"
    return f"{MEASURES[total['measure']]} grew{by}{by and ','} {span}"
