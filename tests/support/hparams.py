"""Hyperparameters as trainers write them, and as a store shows them."""

import json

from tensorboard.plugins.hparams import summary_v2

from tests.support.events import EPOCH, record
from tests.support.stores import ask


def session(wall_time=EPOCH, **values):
    """A record of the hparams plugin, by TensorBoard's own writer."""
    return record(wall_time=wall_time, summary=summary_v2.hparams_pb(values, start_time_secs=0))


def text(tag, wall_time=EPOCH, **values):
    value = {
        "tag": f"{tag}/text_summary",
        "metadata": {"plugin_data": {"plugin_name": "text"}},
        "tensor": {"dtype": "DT_STRING", "string_val": [json.dumps(values).encode()]},
    }
    return record(wall_time=wall_time, summary={"value": [value]})


def listed(database):
    """Each run of the view `runs`, with its hyperparameters as numbers or text."""
    runs = {row["run"]: {} for row in ask(str(database), "SELECT run FROM runs")}
    for row in ask(str(database), "SELECT * FROM hparams"):
        runs.setdefault(row["run"], {})[row["key"]] = row["value"] if row["number"] is None else row["number"]
    return runs
