import random
from itertools import accumulate

import pytest

from tests.analysis.incidents.logs import START, Point, found, incidents


def paced(gaps, every=1, start=START, tag="train/loss"):
    return [Point(tag, every * n, time, 1.0) for n, time in enumerate(accumulate(gaps, initial=start))]


def test_the_messages():
    (quick,) = incidents(paced([20] * 100 + [80] * 15, every=100))
    assert (
        quick.message
        == "Training slowed from 5 to 1.25 steps a second at step 10,100, as timed on train/loss."
    )
    (slow,) = incidents(paced([600] * 10 + [1500] * 9))
    assert (
        slow.message == "Training slowed from 600 to 1,500 seconds a step at step 11, as timed on train/loss."
    )


@pytest.mark.parametrize("gap", [1.8, 10, 100])
def test_a_lasting_fall_is_told_once(gap):
    rng = random.Random(0)
    gaps = [each * rng.uniform(0.5, 1.5) for each in [1] * 1000 + [gap] * 2000]
    ((kind, step),) = found(paced(gaps))
    assert kind == "slowdown"
    assert 1000 <= step <= 1050


@pytest.mark.parametrize(
    "gaps",
    [
        [1] * 1000 + [1.5] * 2000,
        [1] * 1000 + [3] * 180 + [1] * 1000,
        [1] * 1000 + [7200] + [1] * 1000,
        [1] * 1000 + ([1] * 30 + [300]) * 20,
        [1] * 1000 + ([1] * 5 + [60]) * 50,
        [1080] * 10 + [1080, 1080, 3000] * 10,
        [1] * 1000 + [-3600] + [1] * 5000,
    ],
    ids=[
        "by a third",
        "for nine minutes",
        "one pause",
        "pauses",
        "many pauses",
        "rare points",
        "clock set back",
    ],
)
def test_not_this(gaps):
    assert found(paced(gaps)) == []


def test_it_needs_dates_and_no_reinforcement_learning():
    gaps = [1] * 1000 + [3] * 1000
    assert found(paced(gaps, start=0)) == []
    assert found(paced(gaps, tag="policy_loss")) == []
    assert len(found(paced(gaps, tag="loss_gen"))) == 1


def test_a_second_fall_after_a_recovery():
    assert len(found(paced(([1] * 3000 + [3] * 300) * 2))) == 2


def test_a_resume_is_compared_with_what_went_before_and_a_new_training_is_not():
    first, second = (
        paced([1] * 1000),
        [each._replace(file="b") for each in paced([3] * 300, start=START + 9000)],
    )
    assert found(first + second) == []
    assert len(found(first + [each._replace(step=each.step + 900) for each in second])) == 1
