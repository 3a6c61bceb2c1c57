import gzip
import json
import math
import os
import pickle
import struct
from collections import Counter, defaultdict
from itertools import count, pairwise
from operator import itemgetter

import pytest
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwatch.cli import main
from tbwatch.inspection.restarts import Steps
from tbwatch.storage.local import LocalStorage
from tests.support import ROOT
from tests.support.events import (
    EPOCH,
    A,
    B,
    append,
    flipped,
    frame,
    header,
    log,
    record,
    scalar,
    tensor_scalar,
    write,
)

DATA = ROOT / "tests" / "data"


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments, status=0):
        assert main(["inspect", "--json", *map(str, arguments)]) == status
        return json.loads(capsys.readouterr().out)

    return inspect


@pytest.fixture(params=[200, LocalStorage.window])
def any_window(request, monkeypatch):
    monkeypatch.setattr(LocalStorage, "window", request.param)


def findings(found):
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


def test_real_writers_give_their_expected_rows_and_every_other_value_is_named(inspect, decoder, any_window):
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
            "last_step": next((step for step in reversed(steps) if step), 0),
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

    found = inspect(DATA / "writers", status=3)

    assert {(run["run"], tag["tag"]): tag for run in found["runs"] for tag in run["scalars"]} == expected
    for run in found["runs"]:
        for tag in run["non_scalars"]:
            others[run["run"], tag["tag"]] -= tag["count"]
    assert set(others.values()) == {0}
    assert (found["version"], found["totals"]["scalars"]) == (1, len(rows))


def test_each_kind_of_value_is_named_also_beside_a_scalar(inspect, logs, decoder, any_window):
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
    (run,) = inspect(logs)["runs"]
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


def test_a_tensor_counts_only_after_its_declaration(inspect, logs, any_window):
    write(logs / A, header() + tensor_scalar(1) + tensor_scalar(2) + tensor_scalar(3, plugin="scalars"))
    write(logs / B, header(1) + tensor_scalar(4))
    found = inspect(logs)
    (run,) = found["runs"]
    assert [(tag["count"], tag["min_step"]) for tag in run["scalars"]] == [(2, 3)]
    assert [(tag["kind"], tag["count"]) for tag in run["non_scalars"]] == [("undeclared", 2)]
    assert findings(found) == [("undeclared_tag", len(header()), None)]


def test_tags_that_go_back_together_are_one_restart(inspect, logs, any_window):
    def both(*steps, writer=0):
        return b"".join(scalar(step, tag, writer=writer) for step in steps for tag in ("loss", "rate"))

    write(logs / A, header() + both(1, 2, 3, 2, 3, 4))
    write(logs / B, header(1) + both(3, 4, writer=1))
    (run,) = inspect(logs)["runs"]
    common, middle = {"tag": "loss", "tag_count": 2}, len(header() + both(1, 2, 3))
    assert run["restarts"] == [
        {"kind": "rollback", "file": A, "offset": middle, "from_step": 3, "to_step": 2, **common},
        {"kind": "new_file", "file": B, "offset": len(header(1)), "from_step": 4, "to_step": 3, **common},
    ]


def take_turns(logs, *turns):
    """Each turn is a file, a tag and its steps. Every point is written a second after the one before."""
    clock = count(EPOCH)
    for file, tag, steps in turns:
        append(logs / file, b"".join(scalar(step, tag, wall_time=next(clock)) for step in steps))


def restarts(run):
    assert run["restart_count"] == len(run["restarts"])
    return [itemgetter("kind", "file", "from_step", "to_step")(each) for each in run["restarts"]]


UNEVEN = [3, 4, 9, 9, 11, 13, 15, 40]
CASES = {
    "two writers take turns": ([((B, A)[step % 2], [step]) for step in range(1, 101)], [], 100),
    "one rank dies": ([(A, range(20)), (B, range(26)), (A, range(20, 40))], [], 39),
    "a duplicate launch": ([(A, range(51)), (B, [10, 11, 12])], [("new_file", B, 50, 10)], 12),
    "the first launch goes on": ([(A, range(51)), (B, [10, 11, 12]), (A, range(51, 96))], [], 95),
    "a later evaluation": ([(A, [7, 15, 23]), (B, [0])], [], 23),
    "a later evaluation in the same file": ([(A, [7, 15, 23, 0])], [], 23),
    "a resume validates first": ([(A, [100, 200, 300]), (B, [0, 400, 500])], [], 500),
    "and then goes back": ([(A, [100, 200, 300]), (B, [0, 200, 250])], [("new_file", B, 300, 200)], 250),
    "evaluation in the background": ([(A, [10, 30, 20, 40, 20])], [], 20),
    "a resume at the last step": ([(A, [1, 2, 3]), (B, [3, 4])], [("new_file", B, 3, 3)], 4),
    "a rollback": ([(A, [*range(1, 11), 6, 7])], [("rollback", A, 10, 6)], 7),
    "a rollback to uneven steps": ([(A, [*UNEVEN, 4, 4, 13])], [("rollback", A, 40, 4)], 13),
    "a step between uneven ones": ([(A, [*UNEVEN, 4, 12])], [], 12),
    "a step between even ones": ([(A, [*range(0, 100, 10), 20, 25])], [], 25),
    "a step of an older stretch": ([(A, [1, 2, 3, 9, 5, 7, 1, 2])], [], 2),
    "extreme steps": ([(A, [-(2**63), 2**63 - 1] * 2)], [("rollback", A, 2**63 - 1, -(2**63))], 2**63 - 1),
    "a rerun": ([(A, range(100)), (B, range(5))], [("new_file", B, 99, 0)], 4),
    "the later name came first": ([(B, [1, 2, 3, 4]), (A, [2, 3])], [("new_file", A, 4, 2)], 3),
    "a later stretch went furthest": ([(A, [2, 1, 9, 0]), (B, [5, 6])], [("new_file", B, 9, 5)], 6),
    "no step was given": ([(A, [0] * 10)], [], 0),
}


@pytest.mark.parametrize(("turns", "expected", "step"), CASES.values(), ids=CASES)
def test_restarts_and_steps_follow_the_rule_for_curves(inspect, logs, any_window, turns, expected, step):
    take_turns(logs, *((file, "loss", steps) for file, steps in turns))
    (run,) = inspect(logs)["runs"]
    assert (restarts(run), run["step"], run["scalars"][0]["last_step"]) == (expected, step, step)


def test_a_rare_tag_goes_back_with_the_restart_of_another(inspect, logs, capsys):
    before = (A, "val", [9, 19, 29]), (A, "test", [10]), (A, "loss", range(35))
    take_turns(logs, *before, (B, "loss", range(15, 21)), (B, "val", [19]), (B, "test", [20]))
    (run,) = inspect(logs)["runs"]
    assert (restarts(run), run["step"]) == ([("new_file", B, 34, 15)], 20)
    assert restarts(inspect(logs, "--tag=val")["runs"][0]) == [("new_file", B, 29, 19)]
    assert restarts(inspect(logs, "--tag=test")["runs"][0]) == []
    main(["inspect", str(logs)])
    text = capsys.readouterr().out
    assert "Run . (at step 20)\n" in text
    assert "`curves` leaves out the points that they abandoned" in text
    assert f"'loss' (and 1 other tag) from step 34 back to 15, with the new file {B}\n" in text


def test_without_dates_files_go_by_the_numbers_in_their_names(inspect, logs):
    write(logs / f"{A}-9", b"".join(scalar(step, wall_time=100 * step) for step in (1, 2, 3)))
    write(logs / f"{A}-10", b"".join(scalar(step, wall_time=step - 3) for step in (4, 5, 6)))
    (run,) = inspect(logs)["runs"]
    assert [file["name"] for file in run["files"]] == [f"{A}-9", f"{A}-10"]
    assert (restarts(run), run["step"], run["scalars"][0]["last_step"]) == ([], 6, 6)


def test_a_run_with_no_scalars_has_no_step(inspect, logs):
    write(logs / A, header())
    assert inspect(logs)["runs"][0]["step"] is None


def test_even_steps_take_no_memory():
    steps = Steps(0)
    before = len(pickle.dumps(steps))
    for first in range(0, 1_000_000, 1000):
        steps.extend(sorted([*range(first, first + 1000, 10)] * (1 + first % 3)))
    assert [step in steps for step in (-10, 0, 5, 500_000, 999_990, 10**6)] == [0, 1, 0, 1, 1, 0]
    assert len(pickle.dumps(steps)) < before + 100


@pytest.mark.parametrize(
    ("name", "expected", "step"),
    [
        ("pytorch-nan-then-resume", [(39, 5)], 14),
        ("lightning-validate-later", [], 39),
        ("hf-evaluate-later", [], 40),
        ("pytorch-one-rank-dies", [], 39),
    ],
)
def test_real_trainers_restart_only_when_resumed(inspect, name, expected, step):
    (run,) = inspect(DATA / "trainers" / name)["runs"]
    assert ([each[2:] for each in restarts(run)], run["step"]) == (expected, step)


GOOD, NEXT = log(1, 2), scalar(3)
LARGE = record(graph_def=bytes(2000))


@pytest.mark.parametrize(
    ("data", "finding", "scalars", "status"),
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
def test_findings_come_by_offset(inspect, logs, any_window, data, finding, scalars, status):
    write(logs / A, data)
    found = inspect(logs / A, "--max-record-size", "1KiB", status=status)
    assert (findings(found), found["totals"]["scalars"]) == ([finding], scalars)


def test_long_lists_are_cut_and_still_counted(inspect, logs):
    write(logs / A, log(1, 2) + (scalar(1) + scalar(2) + frame(b"\xff")) * 150)
    (run,) = inspect(logs, status=3)["runs"]
    assert (run["restart_count"], len(run["restarts"])) == (150, 100)
    assert (run["files"][0]["problem_count"], len(run["files"][0]["problems"])) == (150, 100)


def test_files_that_are_left_out_are_named(inspect, logs):
    names = [f".{A}", f"{A}.tmp", "renamed.bin", f".git/{A}"]
    for name in [*names, f"{A}.profile-empty"]:
        write(logs / name, GOOD)
    write(logs / "notes.txt", b"brain.Event:2")
    os.mkfifo(logs / "pipe")
    (logs / "loop").symlink_to(logs)
    (logs / B).symlink_to("nothing")
    found = [(each["event"], each["path"]) for each in inspect(logs)["problems"]]
    assert sorted(found) == [*sorted(("left_out", name) for name in [*names, B]), ("no_event_files", ".")]


def test_one_tag_is_answered_for_with_near_matches(inspect, logs):
    write(logs / "a" / A, log(1, 3, tag="train/Loss") + scalar(1, "accuracy"))
    write(logs / "b" / A, log(1, 2) + scalar(5, "accuracy") + scalar(1, "accuracy"))
    found = inspect(logs, "--tag", "loss")
    assert found["tag"] == {"name": "loss", "runs": 1, "scalars": 2, "non_scalars": 0, "near": ["train/Loss"]}
    assert [(run["run"], len(run["scalars"]), run["restarts"]) for run in found["runs"]] == [("b", 1, [])]
    assert inspect(logs, "--tag", "acuracy")["tag"]["near"] == ["accuracy"]


@pytest.mark.parametrize("place", ["fsspec", pytest.param("gcs-fake", marks=pytest.mark.slow)], indirect=True)
def test_a_url_is_read(run, place):
    place.put(f"logs/a/{A}", GOOD + NEXT[:20])
    found = json.loads(run("inspect", place.logs, "--json").stdout)
    assert (findings(found), found["totals"]["scalars"]) == ([("cut_record", len(GOOD), 20)], 2)


def test_names_stay_text_and_nothing_is_written(run, logs, tmp_path):
    write(logs / "red\x1b[31m" / A, log(1, 2, tag="a\nb\x9b") + scalar(3, "x", math.nan))
    done = run("inspect", logs)
    assert done.status == 0
    assert all(line.isprintable() for line in done.stdout.split("\n"))
    assert "Run red\\x1b[31m (at step 3)\n" in done.stdout
    assert "a\\nb\\x9b  2  steps 1 to 2\n" in done.stdout
    assert "1 NaN, first at step 3" in done.stdout
    assert not [*tmp_path.glob(".tbwatch"), *tmp_path.glob("*.db")]


def test_a_reader_that_leaves_early_gets_no_traceback(run, logs):
    write(logs / A, header() + values(1, *({"tag": f"{n:0200}", "simple_value": 1} for n in range(1000))))
    done = run("inspect", logs, prefix=("sh", "-c", '"$@" | head -n 1', "sh"))
    assert (done.stdout, done.stderr) == ("Run . (at step 1)\n", "")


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
