"""Runs with hyperparameters, as Lightning and PyTorch leave them."""

import math

import yaml
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tests.support.events import EPOCH, A, header, make_old, record, scalar, write


def lightning(run, hparams, **curves):
    """Each curve is its values, from step 1 on."""
    points = [scalar(step, tag, value) for tag, own in curves.items() for step, value in enumerate(own, 1)]
    write(run / A, header() + b"".join(points))
    write(run / "hparams.yaml", yaml.safe_dump(hparams).encode())
    make_old(run / A)


def add_hparams(run, numbers, results, second=0):
    start = {"hparams": {key: {"number_value": value} for key, value in numbers.items()}}
    plugin = {
        "plugin_name": "hparams",
        "content": HParamsPluginData(session_start_info=start).SerializeToString(),
    }
    value = {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}}
    events = [record(wall_time=EPOCH + 50 + second, summary={"value": [value]})]
    events += (scalar(0, tag, value, wall_time=EPOCH + 50 + second) for tag, value in results.items())
    write(path := run / f"{EPOCH + second}.25" / A, header() + b"".join(events))
    make_old(path)


def sweep(logs):
    """Of two rates and two seeds. The run that came lowest turned NaN, and version_10 ends lowest."""
    losses = {
        "version_2": (0.5, 0, [4, 1 / 64, math.nan]), "version_10": (0.5, 1, [4, 1, 0.25]),
        "version_1": (0.001, 0, [4, 3, 2]), "version_3": (0.001, 1, [4, 0.5, 1]),
    }  # fmt: skip
    for run, (lr, seed, loss) in losses.items():
        hparams = {"lr": lr, "seed": seed, "opt": {"name": "sgd"}, "output_dir": f"out/{run}"}
        lightning(
            logs / run, hparams, val_loss=loss, val_acc=[0.25, lr + seed / 4], hp_metric=[-1], epoch=[0, 1, 2]
        )
