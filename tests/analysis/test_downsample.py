"""The points of a long series that a chart needs."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tbwatch.analysis.downsample import as_entries, downsample, means


def picked(steps, values, most):
    """The rows that are kept, with their counts and means."""
    points = np.zeros(len(steps), [("step", "q"), ("wall_time", "d"), ("value", "d")])
    points["step"], points["value"] = steps, values
    kept, rows = downsample(as_entries(points), most)
    return rows, kept["count"], means(kept)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats()), max_size=60), st.integers(5, 30))
def test_downsampling_keeps_the_ends_the_extremes_and_something_nonfinite(points, most):
    steps, values = np.array([p[0] for p in points], "q"), np.array([p[1] for p in points], "d")
    rows, counts, _ = picked(steps, values, most)
    kept, finite = values[rows], values[np.isfinite(values)]
    assert (len(rows) <= most, list(rows), counts.sum()) == (True, sorted(set(rows)), len(points))
    assert not points or (rows[0], rows[-1]) == (0, len(points) - 1)
    assert not len(finite) or {finite.min(), finite.max()} <= set(kept)
    assert np.isfinite(kept).all() == np.isfinite(values).all()


def test_each_kept_point_has_the_mean_of_what_it_stands_for():
    rows, counts, averages = picked(np.arange(8), np.array([5, 4, 9, 6, math.nan, 2, 1, 3]), 5)
    assert (rows.tolist(), counts.tolist()) == ([0, 2, 4, 6, 7], [1, 2, 2, 2, 1])
    assert averages.tolist() == [5, 6.5, 6, 1.5, 3]


def test_one_far_step_does_not_take_the_detail_from_the_rest():
    rows, _, _ = picked(np.array([*range(10_000), 10**15]), np.sin(np.arange(10_001)), 300)
    assert len(rows) > 90
