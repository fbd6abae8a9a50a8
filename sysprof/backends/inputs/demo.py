"""The trace that ships in the package. fixtures/demo/make-demo makes it."""

from pathlib import Path


def demo_path() -> Path:
    return Path(__file__).resolve().parents[2] / "demo.sysprof.zip"
