import csv
import random
import sys

import pytest
from tensorboard.compat.proto.event_pb2 import Event

import tbwatch
from tbwatch.analysis import shown
from tests.database.test_random_histories import random_history
from tests.support import plain_rule
from tests.support.events import A, B, append, flipped, frame_quickly, header, log, scalar, scalars, write
from tests.support.outputs import DATA, SHARED, needs_shared, sqlite_rows

COLUMNS = ["run", "tag", "step", "wall_time", "value"]


def spelt(rows):
    return sorted((*row[:4], repr(row[4])) for row in rows)


def write_history(run, files):
    for points in files:
        events = (
            Event(
                wall_time=p.wall_time,
                step=p.step,
                summary={"value": [{"tag": p.tag, "simple_value": p.value}]},
            )
            for p in points
        )
        write(run / points[0].file, header() + b"".join(frame_quickly(e.SerializeToString()) for e in events))


@pytest.mark.slow
def test_random_histories_have_the_curves_of_sql_and_of_the_plain_rule(run, logs, tmp_path, monkeypatch):
    monkeypatch.setattr(shown, "_ENOUGH", 500)
    rng, expected, written = random.Random(16), [], 0
    for name in map("run{}".format, range(100)):
        files = random_history(rng, 12, ["a", "b", "c"])
        files = [
            [p._replace(value=float(100 * n + i)) for i, p in enumerate(own)] for n, own in enumerate(files)
        ]
        write_history(logs / name, files)
        written += sum(map(len, files))
        points = plain_rule.curves([point for own in files for point in own])
        expected += [(name, p.tag, p.step, p.wall_time, p.value) for p in points]
    assert 1000 < len(expected) < 0.8 * written
    frame = tbwatch.curves(logs)
    assert list(frame.itertuples(index=False, name=None)) == sorted(expected)
    only = tbwatch.curves(logs, tags="b").itertuples(index=False, name=None)
    assert list(only) == sorted(row for row in expected if row[1] == "b")
    assert run("--once", logs).status == 0
    stored = sqlite_rows(tmp_path / "tbwatch.db", "curves")
    assert spelt([row[name] for name in COLUMNS] for row in stored) == spelt(expected)


@pytest.mark.slow
@needs_shared
def test_public_runs_show_as_many_points_as_in_tensorboard():
    with open(SHARED / "public.curves.tsv") as file:
        counts = {
            row["run"]: int(row["shown_by_tensorboard"]) for row in csv.DictReader(file, delimiter="\t")
        }
    found = tbwatch.curves(SHARED / "public").run.value_counts().to_dict()
    assert found == {run: count for run, count in counts.items() if count}


def test_a_lightning_run_pivots_though_it_logs_its_epoch_twice():
    logs = DATA / "trainers" / "lightning-test-after-fit"
    frame = tbwatch.curves(logs)
    assert len(frame) < sum(map(len, tbwatch.read(logs)))
    assert frame.pivot(index="step", columns="tag", values="value").loc[39, "epoch"] == 4


@pytest.mark.parametrize(
    ("runs", "tags", "found"),
    [
        ("r[1]", None, {("r[1]", "loss"), ("r[1]", "m[0]"), ("r1", "loss"), ("r1", "m[0]")}),
        ("r1", "m[0]", {("r1", "m[0]")}),
        (["r1", "*/x"], ("lo*",), {("r1", "loss"), ("deep/x", "loss")}),
        ([], None, set()),
        (None, "nothing", set()),
    ],
)
def test_names_globs_and_lists_choose(logs, runs, tags, found):
    for run in ("r1", "r[1]", "deep/x"):
        write(logs / run / A, log(1, 2) + scalar(1, "m[0]"))
    frame = tbwatch.curves(logs, runs=runs, tags=tags)
    assert set(zip(frame.run, frame.tag, strict=True)) == found
    assert set(frame.run.cat.categories) == {run for run, _ in found}


def test_an_empty_directory_gives_the_same_columns_and_types(logs):
    empty = tbwatch.curves(logs), tbwatch.runs(logs)
    write(logs / A, log(1, 2))
    for none, some in zip(empty, (tbwatch.curves(logs), tbwatch.runs(logs)), strict=True):
        assert (len(none), list(none), list(map(str, none.dtypes))) == (
            0,
            list(some)[:5],
            list(map(str, some.dtypes))[:5],
        )
    assert list(empty[0]) == COLUMNS


@pytest.mark.parametrize("function", [tbwatch.curves, tbwatch.runs])
def test_what_is_wrong_is_said(function, logs, monkeypatch):
    with pytest.raises(FileNotFoundError):
        function(logs / "nowhere")
    with pytest.raises(TypeError, match="tags takes a name"):
        function(logs, tags=3)
    write(logs / A, flipped(log(1, 2)) + scalars(3, 4))
    with pytest.warns(RuntimeWarning, match=A):
        assert function(logs).step.max() == 4
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="extra 'pandas'"):
        function(logs)


def test_a_file_that_is_replaced_while_it_is_read_is_a_new_start(logs):
    write(logs / B, log(1, 9, writer=1))
    (old,) = tbwatch.read(logs)
    write(logs / B, header())
    append(logs / B, scalars(1, 3, value=7))
    (both,) = shown.shown_in([old, *tbwatch.read(logs)], bool)
    assert (both.step.tolist(), both.value.tolist()) == ([1, 2, 3], [7, 7, 7])
