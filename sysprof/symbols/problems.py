"""Tells the user which modules lack names or have doubtful ones, in proportion to how much they matter."""

from dataclasses import dataclass

from sysprof import text
from sysprof.symbols.modules import Doubt, Lack, Module, Naming
from sysprof.trace.problems import Problems
from sysprof_parsers.columns.arrays import Array

MISSING_SYMBOLS = "missing_symbols"
MATTERING_SAMPLES = 0.01
MATTERING_FRAMES = 0.05
"""Callers and waits have no samples of their own, so a module also matters for its share of the distinct frames."""
MAX_ROWS = 12


@dataclass
class _Share:
    samples: int = 0
    frames: int = 0


class Shortfalls:
    def __init__(self, samples: int, frames: int) -> None:
        self._samples, self._frames = max(samples, 1), max(frames, 1)
        self._shares: dict[tuple[str, str, str], _Share] = {}

    def add(self, module: Module, naming: Naming, samples: Array) -> None:
        """`samples` has the count for each address of the naming."""
        named = naming.hits.indexes >= 0
        self._add(module, naming.lack, samples[~named].tolist())
        if doubt := naming.doubt:
            self._add(module, doubt, samples[named if doubt.applies is None else doubt.applies].tolist())

    def _add(self, module: Module, flaw: Lack | Doubt, samples: list[int]) -> None:
        if not samples:
            return
        if isinstance(flaw, Lack):
            key = MISSING_SYMBOLS, module.module or "?", f"and have no function name: {flaw.reason}. {flaw.remedy}."
        else:
            key = flaw.code, module.module or "?", flaw.message
        share = self._shares.setdefault(key, _Share())
        share.samples, share.frames = share.samples + sum(samples), share.frames + len(samples)

    def report(self, problems: Problems) -> None:
        rows, others, other_samples = 0, 0, 0
        for (code, name, rest), share in sorted(self._shares.items(), key=lambda item: -item[1].samples):
            if share.samples / self._samples >= MATTERING_SAMPLES:
                count, amount = share.samples, f"{text.percent(share.samples / self._samples)} of the samples"
            elif share.frames / self._frames >= MATTERING_FRAMES or code != MISSING_SYMBOLS:
                count, amount = share.frames, f"{text.percent(share.frames / self._frames)} of the distinct frames"
            else:
                count, amount = 0, ""
            if count and rows < MAX_ROWS:
                rows += 1
                problems.add(code, count, text.printable(f"{amount} are in {name}, {rest}"))
            elif code == MISSING_SYMBOLS and share.samples:
                others, other_samples = others + 1, other_samples + share.samples
        if other_samples / self._samples >= MATTERING_SAMPLES:
            problems.add(
                MISSING_SYMBOLS,
                other_samples,
                f"{text.percent(other_samples / self._samples)} of the samples are spread over "
                f"{text.counted(others, 'lesser module')}, and have no function name. Give them with --symbols.",
            )
