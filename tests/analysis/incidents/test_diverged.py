import math
import random
from math import nan

import pytest

from tests.analysis.incidents.logs import (
    DIVERGING,
    HEALTHY,
    START,
    curve,
    falling,
    flat,
    found,
    incidents,
    together,
)

SEEDS = range(5)


@pytest.mark.parametrize("shape", HEALTHY)
def test_healthy_losses(shape):
    for seed in SEEDS:
        assert incidents(curve(HEALTHY[shape](random.Random(seed)))) == [], seed


@pytest.mark.parametrize("shape", DIVERGING)
def test_diverging_losses(shape):
    for seed in SEEDS:
        values, began = DIVERGING[shape](random.Random(seed))
        ((kind, step),) = found(curve(values))
        assert kind == "diverged"
        assert began - 1 <= step <= began + (1500 if shape == "slow" else 5), seed


def test_the_message():
    (incident,) = incidents(curve([1.6] * 803 + [7.7] * 3, first=100, every=100))
    assert incident.message == "train/loss jumped from 1.6 to 7.7 at step 80,400 and has stayed high."
    assert incident.wall_time == START + 80_600


def test_an_explosion_that_ends_in_nan_is_two():
    assert found(curve([*falling(100), 1e3, 1e9, nan])) == [("diverged", 102), ("nonfinite", 103)]


def test_a_second_jump_counts_only_after_a_recovery_or_a_long_rest():
    first = falling(300) + flat(50, 5)
    assert found(curve(first + flat(50, 30))) == [("diverged", 301)]
    assert found(curve(first + flat(50, 1) + flat(50, 5))) == [("diverged", 301), ("diverged", 401)]
    assert found(curve(first + flat(2000, 5) + flat(50, 30))) == [("diverged", 301), ("diverged", 2351)]


def test_a_loss_that_jumps_at_each_epoch_is_told_a_few_times():
    assert len(found(curve((flat(1000, 1) + flat(20, 2.5)) * 10))) == 3


def test_tags_on_other_step_axes_show_one_event():
    values = falling(1000) + flat(200, 6) + flat(300, 1)
    means = [sum(values[n : n + 20]) / 20 for n in range(0, 1500, 20)]
    epochs = curve(means, "loss_epoch", seconds=20)
    assert found(together(curve(values, "loss_step"), epochs)) == [("diverged", 1001)]


@pytest.mark.parametrize("order", [together, lambda *ranks: [point for rank in ranks for point in rank]])
def test_ranks_are_judged_apart_and_told_once(order):
    def ranks(shape):
        return order(*(curve(shape(n), start=START + n / 100, file=f"rank{n}") for n in range(6)))

    assert found(ranks(lambda n: falling(300, 4 * 3**n, 3**n))) == []
    assert found(ranks(lambda n: falling(300 + n) + flat(50, 6))) in [
        [("diverged", 301 + n)] for n in range(6)
    ]


def test_a_resume_keeps_the_level_and_a_new_training_does_not():
    first, later = curve(falling(1000)), {"start": START + 2000, "file": "b"}
    assert found(first + curve(flat(30, 4), first=951, **later)) == [("diverged", 951)]
    assert found(first + curve(falling(1000), **later)) == []
    assert found(first + curve(falling(1000)[100:], first=101, **later)) == []


def test_a_file_for_each_point():
    points = [point._replace(file=str(point.step)) for point in curve(falling(100) + flat(20, 6))]
    assert found(points) == [("diverged", 101)]


def test_a_step_that_starts_again_at_each_epoch():
    rng = random.Random(0)
    epochs = [curve(flat(30, 1, 1.5, rng), start=START + 30 * n) for n in range(300)]
    assert found([point for epoch in epochs for point in epoch]) == []


def test_a_warm_restart_is_known_by_its_learning_rate():
    rates = [0.5 + 0.5 * math.cos(math.pi * (n % 1000) / 1000) for n in range(3000)]
    losses = [0.2 + 0.8 * rate + 2 * math.exp(-n / 50) for n, rate in enumerate(rates)]
    assert found(curve(losses)) != []
    assert found(together(curve(losses), curve(rates, "lr"))) == []
    assert found(together(curve(losses[:2000] + flat(30, 9)), curve(rates, "lr"))) == [("diverged", 2001)]


def test_a_first_loss_that_was_divided_by_the_logging_interval():
    assert found(curve([0.04, *falling(100)], first=0, every=100)) == []
