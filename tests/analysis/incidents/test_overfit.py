import math
import random

import pytest

from tbwatch.analysis.incidents import Detector
from tests.analysis.incidents.logs import Point, batches, curve, falling, flat, found, incidents, together

TRAINING = [2 * 0.9**n for n in range(40)]
RISING = [2, 1.5, 1.2, 1, 1, 1, *(1 + 0.1 * n for n in range(34))]


def epochs(training, evaluation):
    return together(curve(training), curve(evaluation, "val/loss"))


def test_it_is_told_once_with_both_losses():
    (incident,) = incidents(epochs([2, 1.5, 1, 1, 1, 1, *[0.5] * 20], [3, 2, 1, 1, 1, 1, 1.5, *[2.5] * 19]))
    assert incident[:3] == ("overfit", "val/loss", 10)
    assert (
        incident.message
        == "val/loss has risen from 1 to 2.5 by step 10, while train/loss fell from 1 to 0.5."
    )


def test_a_smaller_rise_counts_if_the_training_loss_has_collapsed():
    evaluation = [min(each, 1.5) for each in RISING]
    assert [kind for kind, _ in found(epochs(TRAINING, evaluation))] == ["overfit"]
    assert found(epochs([max(each, 0.7) for each in TRAINING], evaluation)) == []


@pytest.mark.parametrize(
    ("training", "evaluation"),
    [
        ([1] * 40, RISING),
        (TRAINING, falling(40)),
        (TRAINING, [2, 1.5, *[1] * 20, 5, 5, *[1] * 16]),
        (TRAINING, flat(40, 1, 0.25)),
    ],
    ids=["training has stopped too", "both fall", "two bad evaluations", "noise"],
)
def test_not_this(training, evaluation):
    assert found(epochs(training, evaluation)) == []


def test_an_evaluation_that_logs_each_batch_is_averaged():
    def log(levels):
        rng, points = random.Random(0), []
        for epoch, (training, level) in enumerate(zip(TRAINING, levels, strict=True)):
            points.append(Point("train/loss", epoch, 0, training))
            for n in range(50):  # The easy batches come first.
                value = level * math.exp(n / 20) * rng.lognormvariate(0, 0.3)
                points.append(Point("val/loss", 50 * epoch + n, 0, value))
        return points

    assert found(log([1] * 40)) == []
    assert [kind for kind, _ in found(log(RISING))] == ["overfit"]


def test_terms_are_paired_by_name():
    def log(term):
        training = curve([1] * 40, "train/box_loss"), curve(TRAINING, "train/cls_loss")
        return together(*training, curve(RISING, f"val/{term}_loss"))

    assert (len(found(log("box"))), len(found(log("cls")))) == (0, 1)


def test_keras_has_the_two_losses_in_two_folders():
    trainer, evaluator = Detector(), Detector()
    trainer.add(*batches(curve(TRAINING, "epoch_loss"), "fit/train"))
    before = trainer.save()
    evaluator.add(*batches(curve(RISING, "epoch_loss"), "fit/validation"), trainer)
    assert [each[:2] for each in evaluator.incidents] == [("overfit", "epoch_loss")]
    assert trainer.save() == before
