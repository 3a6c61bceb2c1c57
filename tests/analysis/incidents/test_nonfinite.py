from math import inf, nan

import pytest

from tests.analysis.incidents.logs import START, curve, falling, flat, found, incidents, together


def steps(points):
    return [step for kind, step in found(points) if kind == "nonfinite"]


@pytest.mark.parametrize(("value", "word"), [(nan, "NaN"), (inf, "infinite"), (-inf, "infinite")])
def test_a_loss_is_told_at_its_first_bad_point(value, word):
    (incident,) = incidents(curve([*flat(1499, 1), value]))
    assert incident[:5] == (
        "nonfinite",
        "train/loss",
        1500,
        f"train/loss became {word} at step 1,500.",
        START + 1500,
    )


def test_a_wall_time_that_is_no_date_is_left_out():
    assert incidents(curve([nan], start=0))[0].wall_time is None


def test_one_event_in_many_tags_on_other_step_axes():
    points = together(
        curve(flat(100, 1) + [nan] * 100),
        curve(flat(150, 1) + [nan] * 50, "train/aux_loss"),
        curve(flat(100, 1) + [nan] * 100, "grad_norm"),
        curve([1, 1, nan, nan], "val/loss", seconds=50),
    )
    assert steps(points) == [101]


def test_a_mean_of_the_epoch_that_holds_a_bad_batch_is_the_same_event():
    batches = curve([*flat(620, 1), nan, *flat(79, 1)])
    assert steps(together(batches, curve([1] * 6 + [nan], "loss_epoch", seconds=100))) == [621]


def test_a_recovery_ends_the_event():
    assert steps(curve([1, nan, nan, *flat(7, 1), nan])) == [2, 11]


def test_a_flickering_loss_is_told_a_few_times():
    assert steps(curve([nan, 1] * 500)) == [1]
    assert steps(curve([nan, *flat(49, 1)] * 100)) == [1, 51, 101]


@pytest.mark.parametrize("resume", [{"file": "b"}, {"head": 1}, {}], ids=["file", "replaced", "rollback"])
@pytest.mark.parametrize("start", [START, 0])
def test_a_resume_ends_the_event(resume, start):
    first = curve(flat(20, 1) + [nan] * 5, start=start)
    assert steps(first + curve([1, 1, nan], first=15, start=start + 99, **resume)) == [21, 17]


def test_a_resume_that_is_bad_at_once_does_not():
    assert steps(curve([1, nan]) + curve([nan], first=3, start=START + 99, file="b")) == [2]


@pytest.mark.parametrize("order", [together, lambda *ranks: [point for rank in ranks for point in rank]])
def test_ranks_show_one_event(order):
    ranks = [curve(flat(50 + n, 1) + [nan] * 30, start=START + n / 100, file=f"rank{n}") for n in range(12)]
    assert steps(order(*ranks)) == [51]
    ranks = [curve(flat(50, 1) + [nan if n == 11 else 1] * 30, file=f"rank{n}") for n in range(12)]
    assert steps(order(*ranks)) == [51]


def test_an_evaluation_loss_that_is_always_nan_hides_nothing():
    points = together(curve([*flat(130, 1), nan]), curve([nan] * 2, "val/loss", first=50, every=50))
    assert steps(points) == [50, 131]


@pytest.mark.parametrize(
    ("norms", "every", "expected"),
    [
        ([inf] * 20 + flat(50, 1), 1, []),
        ([*flat(200, 1), inf, inf, inf, 1, nan] * 5, 1, []),
        ([1, 1, inf, 70, inf, inf, 1], 50, []),
        ([nan] * 40, 1, [1]),
        (flat(200, 1) + [nan] * 10, 1, [201]),
        ([1] + [inf] * 5, 50, [51]),
    ],
)
def test_a_gradient_norm_must_stay_bad(norms, every, expected):
    assert steps(curve(norms, "train/grad_norm", every=every)) == expected


def test_a_limit_on_the_norm_may_be_infinite():
    assert steps(curve([inf] * 100, "max_grad_norm")) == []


def test_transformers_zero_is_told_at_once():
    losses = curve([*falling(50), 0])
    assert steps(together(losses, curve([*flat(50, 1), nan], "train/grad_norm"))) == [51]
    assert steps(together(losses, curve(flat(51, 1), "train/grad_norm"))) == []
