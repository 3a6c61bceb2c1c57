"""Cursors per sink, retries, the drain and crashes, with the real command."""

import os
import random
import signal
import sqlite3
import threading
import urllib.error
from contextlib import closing

import pytest

from tests.support.events import (
    A,
    B,
    append,
    flipped,
    header,
    log,
    make_old,
    scalar,
    scalars,
    tensor_scalar,
    write,
)
from tests.support.outputs import csv_rows, jsonl_rows, points, sqlite_rows
from tests.support.process import http_get

pytestmark = pytest.mark.no_fork  # A restart gets a new hash seed, as it would in use.

BOTH = ("--sink=faulty:slow.jsonl", "--sink=jsonl:out.jsonl")
ONLY_THE_DRAIN_LOOKS = ("--interval=1h", "--rescan=1h")


@pytest.fixture
def steps(tmp_path):
    return lambda name="out.jsonl": [row["step"] for row in jsonl_rows(tmp_path / name)]


def test_a_sink_that_is_down_holds_up_no_other_and_catches_up(daemon, logs, tmp_path, steps):
    (tmp_path / "down").touch()
    write(logs / A, log(1, 2))
    tbwatch = daemon(*BOTH, logs)
    tbwatch.until_logged("sink_failing")
    append(logs / A, scalar(3))
    tbwatch.until(lambda: steps() == [1, 2, 3])
    assert tbwatch.metric("tbwatch_sink_up", sink="faulty") == 0
    assert tbwatch.metric("tbwatch_sink_lag_bytes", sink="faulty") == len(log(1, 3))
    assert http_get(tbwatch.url("/readyz")) == http_get(tbwatch.url("/healthz")) == "ok\n"
    os.remove(tmp_path / "down")
    tbwatch.until(lambda: steps("slow.jsonl") == [1, 2, 3])
    tbwatch.until(lambda: len(tbwatch.logs("caught_up")) == 2)
    assert tbwatch.metric("tbwatch_sink_up", sink="faulty") == 1
    assert tbwatch.stop().status == 0
    assert [line["event"] for line in tbwatch.logs() if line.get("sink") == "faulty"] == [
        "sink_failing",
        "sink_recovered",
        "caught_up",
    ]


@pytest.mark.slow
def test_a_sink_that_hangs_shows_its_lag_and_does_not_outlast_the_drain(daemon, run, logs, tmp_path, steps):
    (tmp_path / "hang").touch()
    write(logs / A, log(1, 2))
    tbwatch = daemon(*BOTH, "--drain-timeout=2s", logs)
    tbwatch.until((tmp_path / "hanging").exists)
    append(logs / A, scalar(3))
    tbwatch.until(lambda: tbwatch.metric("tbwatch_sink_lag_bytes", sink="faulty") == len(log(1, 3)))
    assert tbwatch.stop().status == 1
    assert [(line["sink"], line["bytes"]) for line in tbwatch.logs("undelivered")] == [
        ("faulty", len(log(1, 3)))
    ]
    os.remove(tmp_path / "hang")
    assert run("--once", *BOTH, logs).status == 0
    assert steps() == steps("slow.jsonl") == [1, 2, 3]


def test_a_draining_daemon_is_not_ready_and_only_ctrl_c_cuts_it_short(daemon, logs, tmp_path):
    def is_draining():
        try:
            http_get(tbwatch.url("/readyz"))
        except urllib.error.HTTPError as error:
            return error.code == 503

    (tmp_path / "down").touch()
    write(logs / A, log(1, 2))
    tbwatch = daemon(*BOTH, "--drain-timeout=1h", logs)
    tbwatch.process.terminate()
    tbwatch.until(is_draining)
    tbwatch.process.terminate()
    tbwatch.until(lambda: all(is_draining() for _ in range(50)))
    tbwatch.until(lambda: tbwatch.process.send_signal(signal.SIGINT) or tbwatch.logs("stopped"))
    assert (tbwatch.wait().problems(), tbwatch.logs("stopped")[0]["status"]) == (
        ["sink_failing", "undelivered"],
        1,
    )


@pytest.mark.slow
def test_once_gives_up_on_a_failing_sink_and_moves_no_cursor(run, logs, tmp_path, steps):
    (tmp_path / "down").touch()
    write(logs / A, log(1, 2))
    failed = run("--once", *BOTH, "--drain-timeout=300ms", logs)
    assert (failed.status, failed.problems(), steps()) == (1, ["sink_failing", "undelivered"], [1, 2])
    os.remove(tmp_path / "down")
    assert run("--once", *BOTH, logs).status == 0
    assert steps() == steps("slow.jsonl") == [1, 2]


def test_refused_points_are_counted_and_hold_nothing_up(daemon, logs, steps):
    write(logs / "a" / A, log(1, 3, tag="bad"))
    write(logs / "b" / A, log(1, 2))
    tbwatch = daemon("--sink=faulty:out.jsonl", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_sink_lag_bytes") == 0 and steps() == [1, 2])
    assert tbwatch.metric("tbwatch_points_refused_total", reason="bad_tag") == 3
    assert tbwatch.metric("tbwatch_points_delivered_total") == 2


@pytest.mark.slow
def test_a_sink_added_later_is_backfilled_alone_and_damage_is_reported_once(run, logs, steps):
    write(logs / A, log(1, 1) + flipped(scalar(2)) + scalar(3))
    make_old(logs / A)
    first, second = run("--once", BOTH[1], logs), run("--once", *BOTH, logs)
    assert steps() == steps("slow.jsonl") == [1, 3]
    assert (first.status, first.problems(), second.status, second.problems()) == (
        3,
        ["damage_skipped"],
        3,
        [],
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_the_last_flush(daemon, logs, steps, number):
    write(logs / A, log(1, 1))
    make_old(logs / A)
    tbwatch = daemon(BOTH[1], *ONLY_THE_DRAIN_LOOKS, logs)
    tbwatch.until(steps)
    append(logs / A, scalar(2))
    assert (tbwatch.stop(number).status, steps()) == (0, [1, 2])


@pytest.mark.slow
def test_exit_when_drains_and_skips_damage_before_its_deadline(daemon, logs, tmp_path, steps):
    write(logs / A, log(1, 1))
    tbwatch = daemon(
        BOTH[1], *ONLY_THE_DRAIN_LOOKS, "--exit-when=done", "--settle=1h", "--drain-timeout=4s", logs
    )
    append(logs / A, b"junk" + scalar(2))
    (tmp_path / "done").touch()
    assert (tbwatch.wait().status, steps(), tbwatch.problems()) == (0, [1, 2], ["damage_skipped"])


@pytest.mark.slow
def test_once_waits_for_a_fresh_hole_to_be_filled(launch, logs, steps):
    write(logs / A, log(1, 1) + bytes(len(scalar(2))) + scalar(3))
    tbwatch = launch("--once", BOTH[1], "--settle=1h", logs)
    tbwatch.until_logged("settling")
    write(logs / ".repaired", log(1, 3))
    os.replace(logs / ".repaired", logs / A)
    assert (tbwatch.wait().status, steps(), tbwatch.problems()) == (0, [1, 2, 3], [])


def test_once_can_wait_for_its_log_directory(launch, tmp_path, steps):
    tbwatch = launch("--once", BOTH[1], "--wait-for-logdir=1h", "logs")
    tbwatch.until_logged("source_failing")
    write(tmp_path / "staging" / A, log(1, 2))
    os.rename(tmp_path / "staging", tmp_path / "logs")
    assert (tbwatch.wait().status, steps()) == (0, [1, 2])


def test_new_files_are_found_without_a_rescan_also_in_a_new_root(daemon, logs, tmp_path, steps):
    tbwatch = daemon(BOTH[1], "--rescan=1h", logs)
    write(logs / "deep" / "run" / A, log(1, 1))
    tbwatch.until(lambda: steps() == [1])
    write(tmp_path / "elsewhere" / "run" / A, log(2, 2))
    os.rename(tmp_path / "elsewhere", logs / "moved-in")
    tbwatch.until(lambda: steps() == [1, 2])
    os.rename(logs, tmp_path / "old")
    write(logs / "fresh" / A, log(3, 3))
    tbwatch.until(lambda: steps() == [1, 2, 3])
    write(logs / "fresher" / A, log(4, 4))
    tbwatch.until(lambda: steps() == [1, 2, 3, 4])


@pytest.mark.slow
def test_a_restart_reads_nothing_that_has_not_changed(daemon, logs, steps):
    write(logs / A, log(1, 5) + scalar(6)[:20])
    for _ in range(2):
        tbwatch = daemon(BOTH[1], logs)
        tbwatch.until(steps)
        tbwatch.until_scanned()
        reads = tbwatch.metric("tbwatch_store_requests_total", op="read")
        assert tbwatch.metric("tbwatch_files") == 1
        tbwatch.stop()
    assert reads == 0


def test_bytes_that_vanish_unread_are_counted_and_delivered_if_they_return(daemon, logs, tmp_path, steps):
    (tmp_path / "down").touch()
    write(logs / "r" / A, log(1, 2))
    tbwatch = daemon(*BOTH, logs)
    tbwatch.until_logged("sink_failing")
    append(logs / "r" / A, scalar(3))
    tbwatch.until(lambda: steps() == [1, 2, 3])
    os.rename(logs / "r", tmp_path / "away")
    assert tbwatch.until_logged("file_gone")["bytes"] == len(scalar(3))
    os.remove(tmp_path / "down")
    tbwatch.until(lambda: steps("slow.jsonl") == [1, 2])  # These were in hand.
    assert [tbwatch.metric("tbwatch_lost_bytes_total", sink=s) for s in ("faulty", "jsonl")] == [
        len(scalar(3)),
        0,
    ]
    os.rename(tmp_path / "away", logs / "r")
    tbwatch.until(lambda: steps("slow.jsonl") == [1, 2, 3])
    assert (tbwatch.stop().status, steps()) == (0, [1, 2, 3])


@pytest.mark.slow
def test_the_cursors_of_a_vanished_file_expire(run, logs, tmp_path, steps):
    write(logs / "r" / A, log(1, 1))
    run("--once", BOTH[1], logs)
    for forget_after, delivered in (("7d", [1]), ("0", [1, 1])):
        os.rename(logs / "r", tmp_path / "away")
        for _ in range(2):
            run("--once", BOTH[1], "--forget-after", forget_after, logs)
        os.rename(tmp_path / "away", logs / "r")
        run("--once", BOTH[1], logs)
        assert steps() == delivered


def test_an_unreadable_file_is_reported_once_and_read_when_it_can_be(daemon, run, logs, steps, unprivileged):
    write(logs / A, log(1, 2))
    os.chmod(logs / A, 0)
    once = run("--once", BOTH[1], logs, prefix=unprivileged)
    assert (once.status, once.problems()) == (1, ["source_failing", "undelivered"])
    tbwatch = daemon(*BOTH, logs, prefix=unprivileged)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_store_requests_total", op="read") >= 4)
    os.chmod(logs / A, 0o644)
    tbwatch.until(lambda: steps() == steps("slow.jsonl") == [1, 2])
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["source_failing"])


@pytest.mark.slow
def test_values_that_came_before_the_file_that_declares_them_are_delivered_once(run, logs, steps, decoder):
    deleted = logs / f"{B}.deleted"
    write(logs / B, header(1) + tensor_scalar(3) + scalar(4, "plain") + tensor_scalar(5))
    write(deleted, header(2) + tensor_scalar(6))
    run("--once", BOTH[1], logs)
    assert steps() == [4]
    os.remove(deleted)
    write(logs / A, header() + tensor_scalar(1, plugin="scalars") + tensor_scalar(2))
    append(logs / B, tensor_scalar(7))
    for _ in range(2):
        assert (run("--once", BOTH[1], logs).status, steps()) == (0, [4, 1, 2, 3, 5, 7])


@pytest.mark.slow
def test_a_new_store_has_not_lost_what_was_deleted_before_it(run, logs, tmp_path):
    for name in "ab":
        write(logs / name / A, log(1, 1))
    run("--once", logs)
    os.remove(logs / "a" / A)
    run("--once", logs)
    os.remove(tmp_path / "tbwatch.db")
    refill = run("--once", logs)
    assert (refill.status, refill.problems(), len(sqlite_rows(tmp_path / "tbwatch.db"))) == (0, [], 1)


def test_a_daemon_fills_a_database_that_was_deleted_under_it(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    tbwatch = daemon("--sink=sqlite:out.db", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2)
    os.remove(tmp_path / "out.db")
    append(logs / A, scalar(3))
    tbwatch.until_logged("store_changed")
    assert tbwatch.stop().status == 0
    assert [row["step"] for row in sqlite_rows(tmp_path / "out.db")] == [1, 2, 3]


def test_an_open_query_does_not_hold_up_the_writer(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    tbwatch = daemon("--sink=sqlite:out.db", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2)
    with closing(sqlite3.connect(tmp_path / "out.db", timeout=0)) as reader:
        open_query = reader.execute("SELECT step FROM scalars")
        append(logs / A, scalar(3))
        tbwatch.until(lambda: len(sqlite_rows(tmp_path / "out.db", "curves")) == 3)
        assert open_query.fetchall() == [(1,), (2,)]
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])


def test_a_daemon_goes_on_in_a_new_file_after_a_rotation(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    tbwatch = daemon("--sink=csv:out.csv", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2)
    os.rename(tmp_path / "out.csv", tmp_path / "out.1")
    append(logs / A, scalar(3))
    assert tbwatch.stop().status == 0
    assert [[row["step"] for row in csv_rows(tmp_path / name)] for name in ("out.1", "out.csv")] == [
        [1, 2],
        [3],
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sink", "read"), [("jsonl", jsonl_rows), ("csv", csv_rows), ("sqlite", sqlite_rows)]
)
def test_a_disk_that_fills_loses_and_tears_nothing(run, logs, tmp_path, sink, read):
    """A limit on file size makes the kernel cut a write short and then refuse, as a full disk does."""
    write(logs / A, log(1, 5))
    arguments = ("--once", f"--sink={sink}:out", "--drain-timeout=200ms", logs)
    run(*arguments)
    append(logs / A, scalars(6, 20_000))
    full = run(*arguments, prefix=("sh", "-c", 'ulimit -f 400 && exec "$@"', "sh"))
    assert (full.status, full.problems()) == (1, ["sink_failing", "undelivered"])
    assert len(read(tmp_path / "out")) == 5
    assert run(*arguments).status == 0
    assert [row["step"] for row in read(tmp_path / "out")] == list(range(1, 20_001))


@pytest.mark.slow
def test_kills_under_a_live_writer_lose_nothing(daemon, run, logs, tmp_path):
    sinks = ("--sink=sqlite:out.db", "--sink=jsonl:out.jsonl", "--sink=csv:out.csv")
    rng, data, stop = random.Random(4), log(1, 20_000), threading.Event()
    write(logs / A, b"")

    def train():
        for start in range(0, len(data), 333):
            append(logs / A, data[start : start + 333])
            stop.wait(0.002)

    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        for _ in range(6):
            tbwatch, goal = daemon(*sinks, logs), rng.randrange(1, 3000)
            tbwatch.until(
                lambda t=tbwatch, n=goal: (
                    t.metric("tbwatch_points_delivered_total") >= n or not trainer.is_alive()
                )
            )
            tbwatch.stop(signal.SIGKILL)
    finally:
        stop.set()
        trainer.join()
    assert run("--once", *sinks, logs).status == 0
    stored = sqlite_rows(tmp_path / "out.db")
    assert [row["step"] for row in stored] == list(range(1, 20_001))
    assert (
        set(points(jsonl_rows(tmp_path / "out.jsonl")))
        == set(points(csv_rows(tmp_path / "out.csv")))
        == set(points(stored))
    )
