import gzip
import json
import math
import os
import struct
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwatch.cli import main
from tbwatch.storage.local import LocalStorage
from tests.support.events import A, B, flipped, frame, header, log, record, scalar, tensor_scalar, write

DATA = Path(__file__).parent / "data"


@pytest.fixture
def report(capsys):
    def report(*arguments, status=0):
        assert main(["inspect", "--json", *map(str, arguments)]) == status
        return json.loads(capsys.readouterr().out)

    return report


@pytest.fixture(params=[200, LocalStorage.window])
def any_window(request, monkeypatch):
    monkeypatch.setattr(LocalStorage, "window", request.param)


def problems(found):
    files = [file for run in found["runs"] for file in run["files"]]
    return [(p["event"], p["offset"], p["size"]) for file in files for p in file["problems"]]


def values(step, *fields):
    return record(step=step, summary=Summary(value=fields))


def tags_in(path):
    data, start = path.read_bytes(), 0
    while start + 12 <= len(data):
        end = start + 16 + struct.unpack_from("<Q", data, start)[0]
        try:
            if end <= len(data):
                yield from (value.tag for value in Event.FromString(data[start + 12 : end - 4]).summary.value)
        except DecodeError:
            pass
        start = end


def test_real_writers_give_their_expected_rows_and_every_other_value_is_named(report, decoder, any_window):
    with gzip.open(DATA / "writers.expected.jsonl.gz") as lines:
        rows = sorted(map(json.loads, lines), key=lambda row: (row["file"], row["byte_offset"]))
    series = defaultdict(list)
    for row in rows:
        series[row["run"], row["tag"]].append((row["step"], float(row["value"])))
    expected = {}
    for (run, tag), points in series.items():
        steps = [step for step, _ in points]
        expected[run, tag] = {
            "tag": tag,
            "count": len(points),
            "min_step": min(steps),
            "max_step": max(steps),
            "last_step": steps[-1],
            "steps_back": sum(b < a for a, b in pairwise(steps)),
            "steps_repeated": sum(b == a for a, b in pairwise(steps)),
            "nan": sum(math.isnan(value) for _, value in points),
            "infinite": sum(math.isinf(value) for _, value in points),
            "first_nonfinite_step": next((step for step, value in points if not math.isfinite(value)), None),
        }
    others = Counter()
    for path in (DATA / "writers").rglob("*tfevents*"):
        others.update((path.parent.relative_to(DATA / "writers").as_posix(), tag) for tag in tags_in(path))
    others.subtract((row["run"], row["tag"]) for row in rows)

    found = report(DATA / "writers", status=3)

    assert {(run["run"], tag["tag"]): tag for run in found["runs"] for tag in run["scalars"]} == expected
    for run in found["runs"]:
        for tag in run["non_scalars"]:
            others[run["run"], tag["tag"]] -= tag["count"]
    assert set(others.values()) == {0}
    assert (found["version"], found["totals"]["scalars"]) == (1, len(rows))


def test_each_kind_of_value_is_named_also_beside_a_scalar(report, logs, decoder, any_window):
    text = {"dtype": "DT_STRING", "string_val": [b"hi"]}
    vector = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 2}]}, "float_val": [1, 2]}
    write(
        logs / A,
        header()
        + values(1, {"tag": "loss", "simple_value": 1}, {"tag": "weights", "histo": {"num": 1}})
        + values(2, {"tag": "note", "tensor": text, "metadata": {"plugin_data": {"plugin_name": "text"}}})
        + values(3, {"tag": "note", "tensor": text}, {"tag": "pair", "tensor": vector}, {"tag": "void"})
        + values(4, {"tag": "word", "tensor": text}, {"tag": "picture", "image": {"width": 1}})
        + tensor_scalar(5, "other", plugin="mine"),
    )
    (run,) = report(logs)["runs"]
    found = {tag["tag"]: tag for tag in run["non_scalars"]}
    assert {tag: (it["kind"], it["count"]) for tag, it in found.items()} == {
        "weights": ("histogram", 1),
        "note": ("text", 2),
        "pair": ("tensor", 1),
        "void": ("empty", 1),
        "word": ("tensor", 1),
        "picture": ("image", 1),
        "other": ("plugin", 1),
    }
    assert "[2]" in found["pair"]["reason"]
    assert "DT_STRING" in found["word"]["reason"]
    assert found["weights"]["offset"] == len(header())


def test_a_tensor_counts_only_after_its_declaration(report, logs, any_window):
    write(logs / A, header() + tensor_scalar(1) + tensor_scalar(2) + tensor_scalar(3, plugin="scalars"))
    write(logs / B, header(1) + tensor_scalar(4))
    found = report(logs)
    (run,) = found["runs"]
    assert [(tag["count"], tag["min_step"]) for tag in run["scalars"]] == [(2, 3)]
    assert [(tag["kind"], tag["count"]) for tag in run["non_scalars"]] == [("undeclared", 2)]
    assert problems(found) == [("undeclared_tag", len(header()), None)]


def test_tags_that_go_back_together_are_one_restart(report, logs, any_window):
    def both(*steps):
        return b"".join(scalar(step) + scalar(step, "rate") for step in steps)

    write(logs / A, header() + both(1, 2, 3, 2, 3, 4))
    write(logs / B, header(1) + both(3, 3))
    (run,) = report(logs)["runs"]
    common = {"tag": "loss", "tag_count": 2}
    assert run["restarts"] == [
        {"file": A, "offset": len(header() + both(1, 2, 3)), "from_step": 3, "to_step": 2, **common},
        {"file": B, "offset": len(header(1)), "from_step": 4, "to_step": 3, **common},
    ]


GOOD, NEXT = log(1, 2), scalar(3)
LARGE = record(graph_def=bytes(2000))


@pytest.mark.parametrize(
    ("data", "problem", "scalars", "status"),
    [
        (GOOD + flipped(NEXT) + scalar(4), ("damage_skipped", len(GOOD), len(NEXT)), 3, 3),
        (GOOD + frame(b"\xff") + NEXT, ("damage_skipped", len(GOOD), 17), 3, 3),
        (GOOD + flipped(NEXT), ("damage_at_end", len(GOOD), len(NEXT)), 2, 3),
        (GOOD + NEXT[:20], ("cut_record", len(GOOD), 20), 2, 0),
        (GOOD + LARGE + NEXT, ("record_too_large", len(GOOD), len(LARGE) - 16), 3, 0),
        (b"version https://git-lfs.github.com/spec/v1\n", ("not_an_event_file", None, None), 0, 0),
        (b"", ("empty_file", None, None), 0, 0),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_problems_come_by_offset(report, logs, any_window, data, problem, scalars, status):
    write(logs / A, data)
    found = report(logs / A, "--max-record-size", "1KiB", status=status)
    assert (problems(found), found["totals"]["scalars"]) == ([problem], scalars)


def test_long_lists_are_cut_and_still_counted(report, logs):
    write(logs / A, header() + (scalar(2) + scalar(1) + frame(b"\xff")) * 150)
    (run,) = report(logs, status=3)["runs"]
    assert (run["restart_count"], len(run["restarts"])) == (150, 100)
    assert (run["files"][0]["problem_count"], len(run["files"][0]["problems"])) == (150, 100)


def test_files_that_are_left_out_are_named(report, logs):
    names = [f".{A}", f"{A}.tmp", "renamed.bin", f".git/{A}"]
    for name in [*names, f"{A}.profile-empty"]:
        write(logs / name, GOOD)
    write(logs / "notes.txt", b"brain.Event:2")
    os.mkfifo(logs / "pipe")
    (logs / "loop").symlink_to(logs)
    (logs / B).symlink_to("nothing")
    found = [(problem["event"], problem["path"]) for problem in report(logs)["problems"]]
    assert sorted(found) == [*sorted(("left_out", name) for name in [*names, B]), ("no_event_files", ".")]


def test_one_tag_is_answered_for_with_near_matches(report, logs):
    write(logs / "a" / A, log(1, 3, tag="train/Loss") + scalar(1, "accuracy"))
    write(logs / "b" / A, log(1, 2) + scalar(5, "accuracy") + scalar(1, "accuracy"))
    found = report(logs, "--tag", "loss")
    assert found["tag"] == {"name": "loss", "runs": 1, "scalars": 2, "non_scalars": 0, "near": ["train/Loss"]}
    assert [(run["run"], len(run["scalars"]), run["restarts"]) for run in found["runs"]] == [("b", 1, [])]
    assert report(logs, "--tag", "acuracy")["tag"]["near"] == ["accuracy"]


@pytest.mark.parametrize("place", ["fsspec", "gcs-fake"], indirect=True)
def test_a_url_is_read(run, place):
    place.put(f"logs/a/{A}", GOOD + NEXT[:20])
    found = json.loads(run("inspect", place.logs, "--json").stdout)
    assert (problems(found), found["totals"]["scalars"]) == ([("cut_record", len(GOOD), 20)], 2)


def test_names_stay_text_and_nothing_is_written(run, logs, tmp_path):
    write(logs / "red\x1b[31m" / A, log(1, 2, tag="a\nb\x9b") + scalar(3, "x", math.nan))
    done = run("inspect", logs)
    assert done.status == 0
    assert all(line.isprintable() for line in done.stdout.split("\n"))
    assert "Run red\\x1b[31m\n" in done.stdout
    assert "a\\nb\\x9b  2  steps 1 to 2\n" in done.stdout
    assert "1 NaN, first at step 3" in done.stdout
    assert not [*tmp_path.glob(".tbwatch"), *tmp_path.glob("*.db")]


def test_a_reader_that_leaves_early_gets_no_traceback(run, logs):
    write(logs / A, header() + values(1, *({"tag": f"{n:0200}", "simple_value": 1} for n in range(1000))))
    done = run("inspect", logs, prefix=("sh", "-c", '"$@" | head -n 1', "sh"))
    assert (done.stdout, done.stderr) == ("Run .\n", "")


def test_what_cannot_be_read_is_named_and_the_rest_is_shown(run, logs, unprivileged):
    for name in "abc":
        write(logs / name / A, GOOD)
    (logs / "a").chmod(0)
    (logs / "b" / A).chmod(0)
    done = run("inspect", logs, prefix=unprivileged)
    (logs / "a").chmod(0o700)
    assert (done.status, done.stdout.count("! unreadable")) == (1, 2)
    assert "loss  2  steps 1 to 2" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [([], 2, "Give one file"), (["missing"], 1, "does not exist"), ([".", "--tags", "a"], 2, "'--tag'")],
)
def test_bad_input_is_explained(capsys, monkeypatch, logs, arguments, status, words):
    monkeypatch.chdir(logs)
    assert main(["inspect", *arguments]) == status
    assert words in capsys.readouterr().err
