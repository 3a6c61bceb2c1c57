"""Files that change and do not grow, and records that are wrong by the thousand."""

import os
import shutil
from unittest.mock import patch

import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tests.support.events import (
    A,
    B,
    append,
    frame_quickly,
    header,
    log,
    make_old,
    overwrite,
    scalar,
    scalars,
    write,
)
from tests.support.outputs import jsonl_rows, query, sqlite_rows

SINKS = ("--sink=sqlite:out.db", "--sink=jsonl:out.jsonl", "--settle=50ms")


def tags(rows):
    return {(row["step"], row["tag"]) for row in rows}


def test_a_tag_that_is_rewritten_in_the_middle_arrives(run, place, tmp_path):
    place.put(f"logs/{A}", log(1, 2) + scalar(3, "loss") + scalars(4, 5))
    run("--once", *SINKS, place.logs)
    place.put(f"logs/{A}", log(1, 2) + scalar(3, "less") + scalars(4, 5))
    again = run("--once", *SINKS, place.logs)
    assert (again.status, again.problems()) == (0, ["file_replaced"])
    assert (3, "less") in tags(sqlite_rows(tmp_path / "out.db")) & tags(jsonl_rows(tmp_path / "out.jsonl"))


@pytest.mark.parametrize("grows", [False, True])
def test_a_hole_that_is_filled_after_it_was_skipped_is_read(daemon, logs, tmp_path, grows):
    write(logs / A, log(1, 2) + bytes(len(scalar(3))) + scalars(4, 5))
    tbwatch = daemon(*SINKS, logs)
    tbwatch.until_logged("caught_up")
    assert tbwatch.stop().problems() == ["damage_skipped"]
    overwrite(logs / A, len(log(1, 2)), scalar(3))
    append(logs / A, scalar(6) if grows else b"")
    assert daemon(*SINKS, logs).stop().problems() == ["file_replaced"]
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "out.db")) == list(range(1, 6 + grows))


def touch(path):
    make_old(path)


def copy_over(path):
    shutil.copyfile(path, path.with_name("copy"))
    os.replace(path.with_name("copy"), path)


@pytest.mark.parametrize("change", [touch, copy_over])
@pytest.mark.parametrize("middle", [b"", b"junk" * 30, bytes(99)], ids=["sound", "damaged", "hole"])
def test_a_touch_or_an_equal_copy_sends_nothing(rig, sink, logs, change, middle):
    write(logs / A, log(1, 20) + middle + scalars(21, 40))
    watcher = rig.start(sink, window=300, settle=1)
    for _ in range(2):
        watcher.look()
    said = rig.events
    change(logs / A)
    for _ in range(2):
        watcher.look()
    assert (sink.steps, rig.events, watcher.status("memory").lag) == (list(range(1, 41)), said, 0)


def test_an_edit_is_noticed_also_when_the_file_was_seen_empty_on_the_way(rig, sink, logs):
    write(logs / A, log(1, 3))
    watcher = rig.start(sink, settle=1)
    watcher.look()
    write(logs / A, b"")
    watcher.look()
    write(logs / A, log(1, 1) + scalar(7) + scalar(3))
    for _ in range(2):
        watcher.look()
    assert 7 in sink.steps


@pytest.mark.parametrize("is_down", [False, True])
def test_an_edit_that_was_seen_is_not_forgotten_when_the_file_grows_across_a_restart(
    rig, sink, logs, is_down
):
    write(logs / A, log(1, 3))
    write(logs / B, header(writer=1))
    watcher = rig.start(sink)
    watcher.look()
    write(logs / A, log(1, 1) + scalar(7) + scalar(3))
    make_old(logs / A)
    watcher.look()
    if is_down:  # It then only notes how large the file has become.
        sink.is_down = True
        append(logs / B, scalar(9, writer=1))
        watcher.look()
        append(logs / A, scalar(4))
        watcher.look()
        watcher.look()
        sink.is_down = False
    append(logs / A, scalar(5))
    watcher = rig.start(sink, settle=1)
    for _ in range(2):
        watcher.look()
    assert 7 in sink.steps


def test_a_filled_hole_is_no_loss(rig, sink, logs):
    write(logs / A, log(1, 2) + bytes(len(scalar(3))) + scalars(4, 40))
    watcher = rig.start(sink, window=300, settle=0)
    sink.before_write = lambda: 4 in sink.steps and overwrite(logs / A, len(log(1, 2)), scalar(3))
    with patch("tbwatch.deliver.inbox.QUANTUM", 300):  # So that it is filled in mid-backlog.
        watcher.look()
    assert (set(sink.steps), watcher.status("memory").lost["logs"]) == (set(range(1, 41)), 0)


@pytest.mark.parametrize("limits", [(100, 1000), (1000, 100)])
def test_a_touch_sends_nothing_after_the_limit_on_records_has_changed(rig, sink, logs, limits):
    write(logs / A, log(1, 2) + scalar(3, "long" * 50) + scalar(4))
    rig.start(sink, max_record_size=limits[0]).look()
    sink.writes.clear()
    touch(logs / A)
    watcher = rig.start(sink, max_record_size=limits[1], settle=1)
    for _ in range(2):
        watcher.look()
    assert sink.steps == []


def event(step, *values):
    return Event(wall_time=1e9, step=step, summary={"value": values}).SerializeToString()


def not_utf8(step):
    return frame_quickly(event(step, {"tag": "AAAA", "simple_value": 1}).replace(b"AAAA", b"\xff" * 4))


def undeclared(number):
    return frame_quickly(event(1, {"tag": f"t{number}", "tensor": {"dtype": "DT_FLOAT", "float_val": [1]}}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "name", "status"), [(not_utf8, "damage_skipped", 3), (undeclared, "undeclared_tag", 0)]
)
def test_the_same_finding_in_every_record_gives_a_few_lines_with_a_count(
    run, logs, tmp_path, fault, name, status
):
    write(logs / A, header() + b"".join(map(fault, range(3000))) + scalar(1))
    first = run("--once", *SINKS, logs)
    assert (first.status, [line.get("count") for line in first.logs(name)]) == (status, [None] * 5 + [2995])
    assert len(query(tmp_path / ".tbwatch/state.db", "SELECT * FROM reports")) <= 11
    assert run("--once", *SINKS, "--sink=csv:out.csv", logs).logs(name) == []


def test_findings_that_come_one_at_a_time_are_said_ever_more_seldom_and_all_counted(rig, sink, logs):
    write(logs / A, header())
    watcher = rig.start(sink)
    for step in range(1, 121):
        append(logs / A, not_utf8(step))
        watcher.look()
    assert [line.get("count") for line in rig.lines if line["event"] == "damage_skipped"] == [None] * 5 + [
        1,
        10,
        100,
    ]
    assert watcher.scanner.finding_log.damaged_bytes == 120 * len(not_utf8(1))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit")
def test_a_record_of_five_million_values_is_refused_by_name_within_500_mb(run, logs, tmp_path, decoder):
    one_value = event(0, {"tag": "a", "simple_value": 1})[11:]  # Less the time and the summary's own header.
    summary = one_value * 5_000_000
    size = bytes(len(summary) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
    write(logs / "huge" / A, log(1, 1) + frame_quickly(b"\x2a" + size + summary) + scalar(2))
    write(logs / "other" / B, log(3, 4))
    done = run("--once", *SINKS, logs, prefix=("prlimit", "--data=500000000"))
    (finding,) = done.logs("damage_skipped")
    assert (done.status, finding["file"]) == (3, str(logs / "huge" / A))
    assert "more than 250,000 values" in finding["message"]
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "out.db")) == [1, 2, 3, 4]
