"""Which tags are losses, seen through what a NaN or a jump in them does."""

from math import nan

import pytest

from tbwatch.analysis.incidents.tags import is_evaluation
from tests.analysis.incidents.logs import curve, falling, flat, found, together

JUMPING = falling(200) + flat(40, 6)
JUMP = [("diverged", 201)]


def kinds(tag, **options):
    return [kind for kind, _ in found(curve([*JUMPING, nan], tag), **options)]


@pytest.mark.parametrize(
    "tag",
    ["loss", "lm loss", "Loss/train", "Training loss", "TrainIterStats/loss", "Logloss", "trainLoss",
     "train/nll", "cross_entropy_1", "train/box_loss", "loss_3d", "d0.loss_cls",
     "multi_scale_loss", "losses/total"],
)  # fmt: skip
def test_training_losses(tag):
    assert kinds(tag) == ["diverged", "nonfinite"]


@pytest.mark.parametrize(
    "tag",
    ["val_loss", "Loss/test", "lm loss validation", "EvalStats/avg_loss", "z_loss", "train/aux_loss",
     "loss/kl", "cumulative_loss", "loss_gen", "Loss/D", "losses/value_loss", "Loss/surrogate"],
)  # fmt: skip
def test_losses_that_may_rise_but_not_be_nan(tag):
    assert kinds(tag) == ["nonfinite"]


@pytest.mark.parametrize(
    "tag",
    ["loss_scale", "loss-scale vs samples", "Loss/learning_rate", "losses/approx_kl", "loss_weight",
     "best_loss", "losses/explained_variance", "val/loss_best", "time/loss",
     "metrics/AP_small", "glossary"],
)  # fmt: skip
def test_no_losses(tag):
    assert kinds(tag) == []


@pytest.mark.parametrize(
    "run", ["fit/validation", "loss_val", "test", "eval_holdout", "t5/training_eval/c4", "loss_G"]
)
def test_a_folder_can_say_that_a_loss_is_not_the_training_loss(run):
    assert kinds("loss", run=run) == ["nonfinite"]


@pytest.mark.parametrize(
    "run", [".", "fit/train", "loss_train", "lr_test", "test1", "val_split_0.2", "Dec29_dev-box"]
)
def test_other_folders_do_not(run):
    assert kinds("loss", run=run) == ["diverged", "nonfinite"]


@pytest.mark.parametrize(
    ("other", "expected"),
    [("loss_dis", []), ("errD", []), ("rollout/ep_rew_mean", []), ("charts/episodic_return", []),
     ("train/rewards/chosen", JUMP), ("eval/gen_len", JUMP)],
)  # fmt: skip
def test_one_tag_can_show_a_gan_or_reinforcement_learning(other, expected):
    points = together(curve(JUMPING), curve(flat(240, 1), other))
    assert found(points) == expected
    assert found(points, loss_tags=("train/l*",)) == JUMP


def test_named_losses_replace_the_guess():
    points = together(curve([1, nan]), curve(JUMPING, "objective"))
    assert found(points, loss_tags=("obj*",)) == JUMP


def test_terms_count_only_without_their_sum():
    term = curve(JUMPING, "train/box_loss")
    assert found(term) == JUMP
    assert found(together(term, curve(falling(240)))) == []


def test_evaluation_is_a_whole_word():
    assert all(
        map(is_evaluation, ["val/acc", "Validation loss", "testAcc", "loss_dev", "EvalStats/x", "val1"])
    )
    assert not any(map(is_evaluation, ["value", "interval", "latest", "device", "retrieval"]))
