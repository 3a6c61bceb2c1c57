import math

import pytest

import tbwatch
from tests.support.outputs import SHARED, needs_shared
from tests.support.sweeps import add_hparams, lightning, sweep


def test_a_sweep_sorts_and_groups(logs):
    sweep(logs)
    frame = tbwatch.runs(logs, tags="val_loss")
    assert list(frame) == [
        "run", "state", "step", "last_write", "incidents", "lr", "seed", "opt/name", "output_dir",
        "val_loss", "min(val_loss)", "max(val_loss)",
    ]  # fmt: skip
    assert list(frame.sort_values("val_loss").run) == ["version_10", "version_3", "version_1", "version_2"]
    assert list(frame.incidents) == ["", "nonfinite", "", ""]
    assert frame.groupby("lr")["min(val_loss)"].mean().to_dict() == {0.001: 1.25, 0.5: (1 / 64 + 0.25) / 2}


def test_names_that_clash_keep_every_value(logs):
    lightning(logs, {"step": 5, "lr": 0.5, "loss": "mse"}, step=[7], lr=[0.25], loss=[2])
    (row,) = tbwatch.runs(logs).to_dict("records")
    expected = {"step": 1, "hparam(step)": 5, "last(step)": 7, "lr": 0.5, "last(lr)": 0.25}
    assert row | expected | {"loss": 2, "hparam(loss)": "mse"} == row


def test_gaps_and_mixed_types_sort_and_lose_nothing(logs):
    lightning(logs / "a", {"batch": "auto", "seed": 2**60 + 1, "clip": math.inf, "amp": True}, loss=[1])
    lightning(logs / "b", {"batch": 128, "clip": 1.5, "huge": 2**70}, loss=[1])
    lightning(logs / "c", {"batch": 32, "seed": 2**60, "clip": 1, "amp": False}, loss=[1])
    frame = tbwatch.runs(logs)
    orders = {key: "".join(frame.sort_values(key).run) for key in ("batch", "seed", "clip", "amp")}
    assert orders == {"batch": "cba", "seed": "cab", "clip": "cba", "amp": "cab"}
    assert [list(frame[each].run) for each in (frame.batch == 32, frame["clip"] > 2, frame.amp)] == [
        ["c"],
        ["a"],
        ["a"],
    ]


def test_a_run_that_is_asked_for_brings_its_folders(logs):
    lightning(logs / "r[0]", {}, loss=[3])
    add_hparams(logs / "r[0]", {"lr": 0.5}, {"score": 1, "loss": 9})
    add_hparams(logs / "r[0]", {"lr": 0.5}, {"score": 0.5}, second=1)
    (row,) = tbwatch.runs(logs, runs="r[0]").to_dict("records")
    assert row | {"run": "r[0]", "lr": 0.5, "loss": 3, "score": 0.5, "max(score)": 1} == row


def test_keras_results_stand_beside_their_hyperparameters(logs):
    for run, units in [(logs, 2), (logs / "wide", 8)]:
        lightning(run, {"units": units})
        lightning(run / "train", {}, epoch_loss=[9, units])
        lightning(run / "validation", {}, epoch_loss=[9, 1 / units])
    frame = tbwatch.runs(logs, tags="validation/*")
    assert frame.groupby("units")["validation/epoch_loss"].mean().to_dict() == {2: 0.5, 8: 0.125}
    assert "epoch_loss" not in frame


@pytest.mark.slow
@needs_shared
def test_the_winner_of_a_real_sweep():
    best = tbwatch.runs(SHARED.parent / "trainers" / "sweep-lightning").sort_values("val_loss").iloc[0]
    assert (best.run, best.lr, best.hidden, best.seed, round(best.val_loss, 6)) == (
        "version_6",
        0.1,
        16,
        0,
        0.016025,
    )


def test_a_bucket_gives_its_files_of_hyperparameters(logs, make_bucket):
    sweep(logs)
    bucket = make_bucket("gcs-fake")
    for path in logs.glob("*/*"):
        bucket.put(f"logs/{path.relative_to(logs)}", path.read_bytes())
    frame = tbwatch.runs(f"{bucket.top}/logs")
    assert list(zip(frame.lr, frame.seed, strict=True)) == [(0.001, 0), (0.5, 0), (0.001, 1), (0.5, 1)]
