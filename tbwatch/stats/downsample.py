"""Picks the points of a long series that a chart needs. A spike or a NaN is never averaged away."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_POINTS = 5  # The two ends, and one bucket's lowest, highest and first non-finite value.


class Sample(NamedTuple):
    rows: NDArray[np.intp]  # Of the points that are kept.
    counts: NDArray[np.intp]  # Each stands for itself and those left out before it.
    means: NDArray[np.float64]  # Of the finite values among those, or NaN.


def downsample(steps: NDArray[np.int64], values: NDArray[np.float64], most: int) -> Sample:
    finite = np.isfinite(values)
    rows = np.arange(len(values)) if len(values) <= most else _extremes(steps, values, finite, most)
    counts = np.diff(rows, prepend=-1)
    starts = rows - counts + 1
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(np.where(finite, values, 0.0), starts)
        return Sample(rows, counts, sums / np.add.reduceat(finite, starts, dtype=np.intp))


def _extremes(
    steps: NDArray[np.int64], values: NDArray[np.float64], finite: NDArray[np.bool], most: int
) -> NDArray[np.intp]:
    starts = _bucket_starts(steps, (most - 2) // 3)
    lowest = _first_minima(np.where(finite, values, np.inf), starts)
    highest = _first_minima(np.where(finite, -values, np.inf), starts)
    nonfinite = _first_minima(finite, starts)
    ends = [0, len(values) - 1]
    return np.unique(np.concatenate([ends, lowest, highest, nonfinite[~finite[nonfinite]]]))


def _bucket_starts(steps: NDArray[np.int64], buckets: int) -> NDArray[np.intp]:
    """Half by step and half by count, so that neither a dense stretch nor one far step takes every bucket."""
    travelled = np.cumsum(np.abs(np.diff(steps.astype(np.float64), prepend=float(steps[0]))))
    position = travelled / (travelled[-1] or 1) + np.linspace(0, 1, len(steps))
    return np.unique(np.searchsorted(position, np.linspace(0, position[-1], buckets, endpoint=False)))


def _first_minima(numbers: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[np.intp]:
    minima = np.repeat(np.minimum.reduceat(numbers, starts), np.diff(starts, append=len(numbers)))
    matches = np.flatnonzero(numbers == minima)
    return matches[np.searchsorted(matches, starts)]
