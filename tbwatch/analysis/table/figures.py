"""Curves, summed up for the table."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis.shown import Rows, Shown
from tbwatch.analysis.table.rows import LEVELS, Figures

_PARTS = 10


def figures_of(shown: Shown) -> Iterator[Figures]:
    value, starts = shown.value, shown.bounds[:-1]
    ends = value[shown.bounds[1:] - 1], np.fmin.reduceat(value, starts), np.fmax.reduceat(value, starts)
    return map(Figures, *(end.tolist() for end in ends))


def of_folders(folders: Iterable[Mapping[str, Figures]]) -> dict[str, Figures]:
    """Of a run's folders, the oldest first."""
    found: dict[str, Figures] = {}
    for figures in folders:
        for tag, own in figures.items():
            old = found.get(tag, own)
            found[tag] = own._replace(
                min=np.fmin(old.min, own.min).item(), max=np.fmax(old.max, own.max).item()
            )
    return found


def trends_of(value: NDArray[np.float64], bounds: Rows) -> list[bytes]:
    """For each curve, the means of equal shares of its points. If all are positive, on a log scale."""
    sizes = bounds[1:] - bounds[:-1]
    parts = np.minimum(sizes, _PARTS)[:, None]
    edges = bounds[:-1, None] + sizes[:, None] * np.minimum(np.arange(_PARTS + 1), parts) // parts
    starts = np.minimum(edges[:, :-1], edges[:, -1:] - 1)  # A short curve repeats its last point.
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(value, starts.ravel()).reshape(starts.shape)
        means = sums / np.maximum(edges[:, 1:] - starts, 1)
        means[np.isinf(means)] = np.nan
        means = np.where(np.fmin.reduce(means, axis=1, keepdims=True) > 0, np.log(means), means)
        low, high = np.fmin.reduce(means, axis=1, keepdims=True), np.fmax.reduce(means, axis=1, keepdims=True)
        # Rounding alone must not give a constant a shape.
        heights = np.where(high - low > 1e-9 * np.abs(high), (means - low) / (high - low), 0.5)
        levels = np.where(np.isnan(means), LEVELS, np.minimum(heights * LEVELS, LEVELS - 1)).astype(np.uint8)
    flat = levels.tobytes()
    return [flat[at * _PARTS : at * _PARTS + size] for at, size in enumerate(parts.ravel().tolist())]
