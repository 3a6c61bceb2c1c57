"""TensorBoard's smoothing: a debiased exponential average of the finite values so far.

Each value counts `weight` times as much as the next. One that is not finite stays as it is, and ages nothing.
"""

import math

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]

_ERROR = 1e-10  # Relative. What weighs less is forgotten.


def smooth(values: Numbers, weight: float, begins: Flags | None = None) -> Numbers:
    """The average at each value. It starts anew wherever `begins` is true."""
    finite = np.isfinite(values)
    return np.where(finite, smooth_spans(values, finite.astype(np.int64), weight, begins), values)


def smooth_spans(
    means: Numbers, sizes: NDArray[np.int64], weight: float, begins: Flags | None = None
) -> Numbers:
    """The average at the end of each span, given its `weighted_means` and how many finite values it has."""
    if not (used := means[sizes > 0]).size:
        return np.full(len(means), math.nan)
    with np.errstate(all="ignore"):
        decay = weight**sizes
        mass = 1 - decay
        half = np.where(sizes > 0, means, 0.0) / 2 * mass  # Or rounding could overflow the largest floats.
        if begins is not None:
            decay[begins] = 0
        # Each round doubles how far back the sums reach, until nothing older has any weight.
        reach = 1
        while reach < len(means) and decay[reach:].any():
            half[reach:] += decay[reach:] * half[:-reach]
            mass[reach:] += decay[reach:] * mass[:-reach]
            decay[reach:] *= decay[:-reach]
            reach *= 2
        return np.asarray(np.clip(half / mass * 2, used.min(), used.max()))


def weighted_means(values: Numbers, lengths: NDArray[np.int64], weight: float) -> Numbers:
    """Of each span of these lengths, as if the values began there. Each must have a finite one."""
    finite, ends = np.isfinite(values), np.cumsum(lengths)
    seen = np.cumsum(finite)
    with np.errstate(all="ignore"):
        shares = np.where(finite, weight ** (np.repeat(seen[ends - 1], lengths) - seen), 0.0)
        shares /= np.repeat(np.add.reduceat(shares, ends - lengths), lengths)
        return np.nan_to_num(np.add.reduceat(np.where(finite, values, 0.0) * shares, ends - lengths))


def run_up(weight: float, values: Numbers | None = None) -> int:
    """How many finite values before a point matter to it. A huge one among `values` lingers for longer."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]) if values is not None else np.empty(0)
    contrast = math.log(sizes.max()) - math.log(sizes.min()) if sizes.size else 0
    return math.ceil((math.log(_ERROR) - contrast) / math.log(weight)) if weight else 0
