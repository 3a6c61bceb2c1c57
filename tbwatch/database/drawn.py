"""Joins samples of several ranges of steps into the one that a chart draws."""

from collections.abc import Callable, Sequence

import numpy as np

from tbwatch.analysis.downsample import FEWEST_POINTS
from tbwatch.database.sample import Sample
from tbwatch.database.schema import LOWEST_STEP
from tbwatch.database.slices import Slice

_EDGES = [round(10 ** (half / 2)) for half in range(4, 38)]  # Two for each power of ten.


def pick(
    part: Slice, sample: Callable[[Slice, int], Sample], most: int, *, by_decade: bool, with_earlier: bool
) -> Sample:
    """`with_earlier` puts the steps before the part among those that it was picked from."""

    def between(low: int, high: int, most: int) -> Sample:
        return sample(Slice(part.db, part.source, part.run, part.tag, (low, high)), most)

    samples = [whole := sample(part, most)]
    if by_decade and whole.entries["count"].sum() > most:
        steps = whole.among["step"]
        edges = [edge for edge in _EDGES if steps.min() < edge < steps.max()][: most // FEWEST_POINTS - 1]
        ranges = zip([part.low, *(edge + 1 for edge in edges)], [*edges, part.high], strict=True)
        samples = [between(low, high, most // (len(edges) + 1)) for low, high in ranges]
    if with_earlier and part.low > LOWEST_STEP:
        earlier = between(LOWEST_STEP, part.low - 1, FEWEST_POINTS)
        samples.insert(0, earlier._replace(entries=earlier.entries[:0], rows=earlier.rows[:0]))
    return _joined(samples) if len(samples) > 1 else samples[0]


def breaks(sample: Sample) -> list[int]:
    """The entries that begin another stretch."""
    return list((np.flatnonzero(np.diff(sample.stretch_of[sample.rows])) + 1).tolist())


def _joined(samples: Sequence[Sample]) -> Sample:
    """Their ranges rise."""
    stretch_of = np.concatenate([each.stretch_of for each in samples])
    order = np.argsort(stretch_of, kind="stable")
    starts = np.cumsum([0, *(len(each.among) for each in samples[:-1])])
    rows = np.argsort(order)[
        np.concatenate([each.rows + start for each, start in zip(samples, starts, strict=True)])
    ]
    entries = np.concatenate([each.entries for each in samples])[np.argsort(rows)]
    among = np.concatenate([each.among for each in samples])[order]
    return Sample(entries, np.sort(rows), among, stretch_of[order])
