"""Configs in, and their values or faults out."""

import json

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_tensor_proto

from tbwatch.events.decode import load_decoder
from tbwatch.events.hparams import in_events, in_file
from tests.support.events import frame_quickly


def text(tag, content, wall_time=1.0):
    value = {"tag": tag, "metadata": {"plugin_data": {"plugin_name": "text"}}}
    summary = {"value": [value | {"tensor": make_tensor_proto(content)}]}
    return frame_quickly(Event(wall_time=wall_time, summary=summary).SerializeToString())


def of_log(data):
    """The configs and the faults."""
    faults = []
    return in_events(load_decoder().decode(data, 0, 0, 1 << 26, set()).hparams, faults.append), faults


def of_file(content, name="hparams.yaml"):
    """The values, or else the one fault."""
    faults = []
    config = in_file(name, content.encode() if isinstance(content, str) else content, faults.append)
    assert len(faults) + bool(config) <= 1
    return faults[0] if faults else config and dict(config.values)


def exactly(values):
    """So that 1, 1.0 and True differ. It also fails on what a store would refuse."""
    spelt = json.dumps(values, sort_keys=True, allow_nan=False, ensure_ascii=False)
    assert not any("\0" in str(each) for pair in values.items() for each in pair)
    return spelt.encode()
