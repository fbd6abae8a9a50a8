"""Keeps the CPU samples of a scheduler trace in memory, since finding them among its millions of events is slow."""

import polars as pl

from sysprof.trace.store import Store
from sysprof.trace.view import View

_MOST_SAMPLES = 1_000_000


def keep_samples(store: Store) -> None:
    """For a screen, which asks for them again after every zoom."""
    samples = View(store).events(pl.col("primary")).head(_MOST_SAMPLES + 1).collect()
    if samples.height <= _MOST_SAMPLES:
        _kept(store)["samples"] = samples.rechunk()


def primary_samples(view: View) -> pl.LazyFrame:
    """The keyed events of the primary kind."""
    kept = _kept(view.store).get("samples")
    return view.events(pl.col("primary")) if kept is None else view.narrowed(kept.lazy(), "events")


def _kept(store: Store) -> dict[str, pl.DataFrame]:
    return store.cached("kept_samples", dict)
