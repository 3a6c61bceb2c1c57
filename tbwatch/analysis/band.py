"""The mean and the spread of several curves, step by step.

Every curve is read at the same steps: those that any of them has. Between two of its own points it is read
off the line that joins them, and it has no say before its first point or after its last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_READINGS = 20_000_000  # Curves times steps. Past that, the steps are thinned.
_NOTICEABLE = 0.1  # The share of the curves whose coming or going breaks the line.


class Curve(NamedTuple):
    steps: NDArray[np.int64]  # They rise, and there is at least one.
    values: NDArray[np.float64]

    @property
    def first_nonfinite(self) -> int | None:
        steps = self.steps[~np.isfinite(self.values)]
        return int(steps[0]) if len(steps) else None


class Band(NamedTuple):
    steps: NDArray[np.int64]
    mean: NDArray[np.float64]  # Of the finite values; NaN if there is none.
    spread: NDArray[np.float64]  # Their sample standard deviation; NaN for fewer than two.
    finite: NDArray[np.int64]  # How many curves are in those.
    nonfinite: NDArray[np.int64]  # How many others are NaN or infinite.
    starts: NDArray[np.intp]  # The rows from which the mean is of other curves than before.
    is_interpolated: bool


def band_of(curves: Sequence[Curve]) -> Band:
    steps = _steps(curves)
    mean, squares = np.zeros((2, len(steps)))
    finite, nonfinite, changes = np.zeros((3, len(steps)), np.int64)
    is_interpolated = False
    with np.errstate(all="ignore"):
        for curve in curves:
            span = slice(np.searchsorted(steps, curve.steps[0]), np.searchsorted(steps, curve.steps[-1]) + 1)
            before = np.searchsorted(curve.steps, steps[span], side="right") - 1
            is_logged = curve.steps[before] == steps[span]
            is_interpolated |= not is_logged.all()
            values = np.where(is_logged, curve.values[before], np.interp(steps[span], *curve))
            counts = np.isfinite(values)
            finite[span] += counts
            nonfinite[span] += ~np.isfinite(curve.values[before])
            turns = span.start + np.flatnonzero(np.diff(counts, prepend=False, append=False))
            changes[turns[turns < len(steps)]] += 1
            # Welford's way, since a sum of squares loses a small spread around a large mean.
            distance = np.where(counts, values - mean[span], 0)
            mean[span] += distance / np.maximum(finite[span], 1)
            squares[span] += np.where(counts, distance * (values - mean[span]), 0)
        spread = np.where(finite > 1, np.sqrt(squares / (finite - 1)), np.nan)
    starts = np.flatnonzero(changes[1:] > _NOTICEABLE * finite[1:]) + 1
    return Band(steps, np.where(finite, mean, np.nan), spread, finite, nonfinite, starts, is_interpolated)


def _steps(curves: Sequence[Curve]) -> NDArray[np.int64]:
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    stride = len(steps) * len(curves) // _MOST_READINGS + 1
    if stride == 1:
        return steps
    turns = [step for curve in curves for step in (*curve.steps[[0, -1]], curve.first_nonfinite)]
    return np.union1d(steps[::stride], [step for step in turns if step is not None])
