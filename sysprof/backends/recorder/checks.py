"""What a machine can record."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    code: str
    title: str
    """What is to be had, in a few words."""
    ok: bool
    detail: str = ""
    """For a gap: what is missing, and why."""
    fix: str = ""
    essential: bool = False
    """Nothing can be recorded without it."""

    @property
    def message(self) -> str:
        return f"{self.detail} {self.fix}".strip()
