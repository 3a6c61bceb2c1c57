import json

import pytest

from tbwatch.analysis.hparams import combine
from tbwatch.model import Config


def plugin(wall_time=1.0, **values):
    return Config("", wall_time, values)


def file(**values):
    return Config("", None, values)


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([plugin(amp=1, seed=2.0**53), file(amp=True, seed=2**53 + 1)], {"amp": True, "seed": 2**53 + 1}),
        ([plugin(amp=0), file(amp=True)], {"amp": 0}),
        ([plugin(2.0, lr=2), plugin(1.0, lr=1, wd=1)], {"lr": 2, "wd": 1}),
        ([plugin(1.0, amp=1), Config("config", 2.0, {"amp": True})], {"amp": True}),
        ([Config("args", 1.0, {"lr": 1}), Config("args", 2.0, {"lr": 2})], {"lr": 2}),
        (
            [
                Config("config", 1.0, {"name": "vit", "n": 1}),
                Config("data_config", 2.0, {"name": "c4", "n": 1}),
            ],
            {"data_config/name": "c4", "n": 1, "name": "vit"},
        ),
    ],
)
def test_which_value_holds(configs, expected):
    assert json.dumps(combine({"r": configs})["r"].values) == json.dumps(
        expected
    )  # Unlike ==, it tells types.


def test_a_grid_that_one_writer_logs_keeps_each_trial_once():
    trials = {f"r/170000000{n}.5": [plugin(n, lr=n)] for n in range(3)}
    combined = combine({"r": [], **trials})
    assert {run: each.values["lr"] for run, each in combined.items()} == {
        "r/1700000000.5": 0, "r/1700000001.5": 1, "r": 2,
    }  # fmt: skip


def test_folders_that_agree_all_join_their_parent():
    configs = {".": [], "1700000000.5": [plugin(1.0, lr=1)], "1700000001.25": [plugin(2.0, lr=1, wd=0)]}
    (only,) = combine(configs).values()
    assert (only.values, only.folders) == ({"lr": 1, "wd": 0}, ["1700000000.5", "1700000001.25"])


@pytest.mark.parametrize(
    ("run", "config"),
    [("r/trial", plugin(lr=1)), ("r/1700000000.5", file(lr=1)), ("x/1700000000.5", plugin(lr=1))],
)
def test_what_is_no_folder(run, config):
    assert {name: each.values for name, each in combine({"r": [], run: [config]}).items()} == {
        "r": {}, run: {"lr": 1},
    }  # fmt: skip
