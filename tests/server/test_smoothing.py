"""Smoothed samples, against a plain loop over every point."""

import math
import random
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbwatch.analysis.smoothing import smooth
from tbwatch.database import locate, sample
from tbwatch.database.slices import Slice
from tbwatch.database.smoothed import Smoother
from tests.support.api import batch
from tests.support.events import EPOCH, B
from tests.support.plain_smoothing import smoothed

LOSS = {"source": "logs", "run": "run", "tag": "loss"}
ODD = [math.nan, math.inf, -math.inf]


def close_to(values, **keywords):
    return pytest.approx(values, rel=1e-9, nan_ok=True, **keywords)


def check(api, steps, values, weight, **choice):
    expected = dict(zip(steps, smoothed(values, weight), strict=True))
    reply = api.get("series/sampled", **LOSS, smoothing=weight, **{"view": "curves", "points": 60} | choice)
    assert list(map(float, reply["smoothed"])) == close_to([expected[s] for s in reply["step"]], abs=0)
    assert reply["step"]
    return reply


def noisy(length, seed):
    rng = random.Random(seed)
    return [rng.choice(ODD) if rng.random() < 0.01 else rng.uniform(1, 2) for _ in range(length)]


@given(st.lists(st.floats(-1e6, 1e6) | st.sampled_from(ODD)), st.sampled_from([0, 0.3, 0.9, 0.999]))
def test_an_array_is_smoothed_as_by_the_loop(values, weight):
    assert smooth(np.array(values), weight).tolist() == close_to(smoothed(values, weight), abs=1e-6)


@pytest.mark.parametrize("value", [0.1, sys.float_info.max, -5e-324])
def test_a_constant_stays_as_it_is(value):
    assert set(smooth(np.full(500, value), 0.6)) == {value}


@pytest.mark.slow
def test_a_sample_is_smoothed_over_every_point_at_any_range(serve, database):
    api, steps, values = serve("--db", database), range(0, 60_000, 3), noisy(20_000, 1)
    values[5000:5100] = [1e30 * (1 + n % 7) for n in range(100)]  # It lingers for long.
    values[9000:12_000] = [math.nan] * 3000  # These age nothing.
    api.ingest(batch(steps, values))
    ranges = [{}, {"min_step": 15_600}, {"min_step": 36_001, "max_step": 36_050}, {"spacing": "log"}]
    for weight in (0.6, 0.99, 0.999):
        for choice in ranges:
            check(api, steps, values, weight, **choice)
    assert api.get("series/sampled", **LOSS, smoothing=0.6, min_step=10**6)["smoothed"] == []
    assert api.get("series/sampled", **LOSS)["smoothed"] is None
    for weight in (1, -0.1, "nan"):
        assert api.ask("series/sampled", **LOSS, smoothing=weight).status == 422


def test_smoothing_follows_new_points_and_a_restart(serve, database):
    api, values = serve("--db", database), noisy(6003, 2)
    for start, stop in ((0, 4000), (4000, 6000), (6000, 6003)):
        api.ingest(batch(range(start, stop), values[start:stop], start=start))
        check(api, range(stop), values[:stop], 0.999)

    # The spans end where they did, with the same sums. Only the clock tells that they are others.
    again = [*values[2000:]]
    again[100], again[101] = again[101], again[100]
    api.ingest(batch(range(2000, 6003), again, file=B, wall_times=[EPOCH + 9000 + n for n in range(4003)]))
    check(api, range(6003), values[:2000] + again, 0.999)

    for choice in ({}, {"min_step": 3000}, {"min_step": 50, "spacing": "log"}):
        reply = api.get("series/sampled", **LOSS, smoothing=0.99, points=60, **choice)
        [second] = reply["breaks"]
        first, later = smoothed(values, 0.99), smoothed(again, 0.99)
        expected = [first[s] for s in reply["step"][:second]] + [
            later[s - 2000] for s in reply["step"][second:]
        ]
        assert list(map(float, reply["smoothed"])) == close_to(expected)


def test_log_spacing_gives_each_power_of_ten_its_share(serve):
    api = serve()
    api.ingest(batch(range(20_000), noisy(20_000, 3)))
    for most in (5, 12, 400):
        reply = api.get("series/sampled", **LOSS, spacing="log", points=most)
        assert (len(reply["step"]) <= most, reply["total"]) == (True, 20_000)
        assert reply["step"] == [total - 1 for total in np.cumsum(reply["count"])]
    assert min(np.histogram(reply["step"], [0, 100, 1000, 10_000, 20_000])[0]) > 400 / 10


def test_only_the_run_up_is_read_and_only_once(serve, tmp_path, monkeypatch):
    def points_read(weight):
        with closing(locate(str(tmp_path / "store.db")).connect()) as db, db.reading():
            part, rows, numbers = Slice(db, *LOSS.values(), (None, None)), [], db.numbers
            found = sample.of_curve(part, 50)
            monkeypatch.setattr(db, "numbers", lambda *query: (rows.append(r) or r for r in numbers(*query)))
            smoother.smooth(part, found, weight)
        return len(rows)

    api, smoother, values = serve("--db", "store.db"), Smoother(), noisy(31_000, 4)
    api.ingest(batch(range(30_000), values[:30_000]))
    assert points_read(0.6) < 6000 < 25_000 < points_read(0.999)
    api.ingest(batch(range(30_000, 31_000), values[30_000:], start=30_000))
    assert 0 < points_read(0.999) < 2000
