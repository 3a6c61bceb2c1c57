"""Picks the points of a long series that a chart needs. A spike or a NaN is never averaged away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_POINTS = 5  # The two ends, and one bucket's lowest, highest and first non-finite value.

# A real point, which also stands for those left out before it. `sum` is of the `finite` among those `count`.
ENTRY = np.dtype(
    [("step", "q"), ("wall_time", "d"), ("value", "d"), ("sum", "d"), ("count", "q"), ("finite", "q")]
)
Entries = NDArray[np.void]


def as_entries(points: NDArray[np.void]) -> Entries:
    """Each stands for itself."""
    entries = np.empty(len(points), ENTRY)
    for name in ("step", "wall_time", "value"):
        entries[name] = points[name]
    entries["count"], entries["finite"] = 1, np.isfinite(points["value"])
    entries["sum"] = np.where(entries["finite"], points["value"], 0.0)
    return entries


def buckets_for(most: int) -> int:
    return (most - 2) // 3


def downsample(entries: Entries, most: int, ends: Sequence[int] = ()) -> tuple[Entries, NDArray[np.intp]]:
    """At most that many, and which rows they were. The rows `ends` are kept, unless they are too many."""
    if len(entries) <= most:
        return entries, np.arange(len(entries))
    ends = ends if len(ends) <= (most - FEWEST_POINTS) // 2 else ()
    rows = np.unique([0, len(entries) - 1, *ends, *_extremes(entries, buckets_for(most - len(ends)))])
    kept, starts = entries[rows], np.concatenate([[0], rows[:-1] + 1])
    with np.errstate(all="ignore"):
        for name in ("sum", "count", "finite"):
            kept[name] = np.add.reduceat(entries[name], starts)
    return kept, rows


def means(entries: Entries) -> NDArray[np.float64]:
    """Of the finite values that each stands for, or NaN."""
    with np.errstate(all="ignore"):
        return np.asarray(entries["sum"] / entries["finite"])


def _extremes(entries: Entries, buckets: int) -> list[int]:
    values, starts = entries["value"], _bucket_starts(entries, buckets)
    finite = np.isfinite(values)
    lowest = _first_minima(np.where(finite, values, np.inf), starts)
    highest = _first_minima(np.where(finite, -values, np.inf), starts)
    nonfinite = _first_minima(finite, starts)
    return list(np.concatenate([lowest, highest, nonfinite[~finite[nonfinite]]]).tolist())


def _bucket_starts(entries: Entries, buckets: int) -> NDArray[np.intp]:
    """Half by step and half by count, so that neither a dense stretch nor one far step takes every bucket."""
    steps = entries["step"].astype(np.float64)
    travelled, counted = np.cumsum(np.abs(np.diff(steps, prepend=steps[0]))), np.cumsum(entries["count"])
    position = travelled / (travelled[-1] or 1) + counted / counted[-1]
    return np.unique(np.searchsorted(position, np.linspace(0, position[-1], buckets, endpoint=False)))


def _first_minima(numbers: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[np.intp]:
    minima = np.repeat(np.minimum.reduceat(numbers, starts), np.diff(starts, append=len(numbers)))
    matches = np.flatnonzero(numbers == minima)
    return matches[np.searchsorted(matches, starts)]
