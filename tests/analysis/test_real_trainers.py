"""The rule for curves, on the logs of real trainers."""

import math
import struct
from collections import defaultdict

import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tests.support.curve_checks import check_lists, check_series, check_views, in_view
from tests.support.outputs import DATA, SHARED, sink_of
from tests.support.plain_rule import Point

TRAINERS = SHARED.parent / "trainers"


def read_with_tensorboard(directory):
    runs = defaultdict(list)
    for path in directory.rglob("*tfevents*"):
        data, offset = path.read_bytes(), 0
        while offset < len(data):
            (length,) = struct.unpack_from("<Q", data, offset)
            event = Event.FromString(data[offset + 12 : offset + 12 + length])
            for ordinal, value in enumerate(event.summary.value):
                if value.HasField("simple_value"):
                    point = value.tag, event.step, event.wall_time, value.simple_value
                    run = path.parent.relative_to(directory).as_posix()
                    runs[run].append(Point(path.name, 0, offset, ordinal, *point))
            offset += 16 + length
    return runs


# By run: its step, and by tag: the curve's steps, how many points are hidden, and the latest step.
REAL = {
    "hf-evaluate-later/tb": (40, {
        "train/loss": (range(2, 41, 2), 0, 40),
        "train/epoch": (range(0, 41, 2), 5, 40),
        "eval/loss": ([0, 10, 20, 30, 40], 0, 40),
    }),
    "lightning-test-after-fit/version_0": (40, {
        "hp_metric": ([0, 7, 15, 23, 31, 39], 1, 39),
        "epoch": ([*range(1, 40, 2), 40], 5, 40),
        "test_loss": ([40], 0, 40),
    }),
    "lightning-validate-later/version_0": (39, {
        "val_loss": ([0, 7, 15, 23, 31, 39], 0, 39),
        "epoch": ([0, *range(1, 40, 2)], 5, 39),
        "hp_metric": ([0], 1, 0),
    }),
    "pytorch-nan-then-resume": (14, {"train/loss": (range(15), 35, 14), "val/loss": ([9], 4, 9)}),
    "pytorch-one-rank-dies": (39, {"train/loss": (range(40), 26, 39), "val/loss": ([9, 19, 29, 39], 2, 39)}),
}  # fmt: skip


def test_real_trainers_keep_their_whole_curves(run, serve, database):
    assert run("--once", "--name=logs", sink_of(database), DATA / "trainers").status == 0
    api, rows = serve("--db", database), in_view(database, "curves")
    latest = {(each["run"], each["tag"]): (each["hidden"], each["step"]) for each in api.listed("latest")}
    steps = {each["run"]: each["last_step"] for each in api.listed("runs")}
    assert steps == {name: step for name, (step, _) in REAL.items()}
    for name, (_, tags) in REAL.items():
        for tag, (curve, hidden, last) in tags.items():
            assert sorted(row["step"] for row in rows[name] if row["tag"] == tag) == list(curve), (name, tag)
            assert latest[name, tag] == (hidden, last), (name, tag)
    assert all(math.isfinite(row["value"]) for row in rows["pytorch-nan-then-resume"])
    runs = read_with_tensorboard(DATA / "trainers")
    check_views(database, runs)
    check_lists(api, runs)
    for name in "lightning-validate-later/version_0", "pytorch-one-rank-dies":
        check_series(api, name, runs[name])


@pytest.mark.skipif(not TRAINERS.is_dir(), reason="needs ../shared/trainers")
def test_all_real_trainers_follow_the_plain_rule(run, serve, database):
    assert run("--once", sink_of(database), TRAINERS).status == 0
    runs = read_with_tensorboard(TRAINERS)
    check_views(database, runs)
    check_lists(serve("--db", database), runs)
