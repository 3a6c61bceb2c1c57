"""The mean and the spread of curves, at the edges of size and precision."""

import numpy as np
import pytest

from tbwatch.analysis import band
from tbwatch.analysis.band import Curve, band_of


def curve(steps, values):
    return Curve(np.array(steps, np.int64), np.array(values, float))


def test_a_small_spread_around_a_large_mean_is_kept():
    found = band_of([curve([1], [1e12 + offset]) for offset in (-1, 0, 1)])
    assert (found.mean.tolist(), found.spread.tolist()) == ([1e12], [1])


def test_a_run_is_nan_only_from_the_step_at_which_it_logged_that():
    found = band_of([curve([0, 5, 10, 15], [1, 1, 1, 1]), curve([0, 10, 15], [3, np.nan, 3])])
    assert (found.finite.tolist(), found.nonfinite.tolist()) == ([2, 1, 1, 2], [0, 0, 1, 0])


def test_one_of_many_runs_that_ends_breaks_no_line():
    found = band_of([curve([0, 1], [1, 1]), *[curve([0, 1, 2], [1, 1, 1])] * 20])
    assert (found.finite.tolist(), found.starts.tolist()) == ([21, 21, 20], [])


def test_thinned_steps_keep_each_runs_ends_and_first_nan(monkeypatch):
    monkeypatch.setattr(band, "_MOST_READINGS", 50)
    steps = np.arange(1000)
    found = band_of([curve(steps, np.where(steps == 501, np.nan, steps)), curve([3, 997], [9, 2991])])
    assert {0, 3, 501, 997, 999} < set(found.steps.tolist())
    assert len(found.steps) < 40
    assert found.mean[found.finite == 2] == pytest.approx(2 * found.steps[found.finite == 2])
