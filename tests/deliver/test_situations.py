"""What happens to real log directories. Each case runs with one process, and with restarts."""

import math
import os
import shutil
import signal
import time

import pytest
from tensorboard.compat.proto.event_pb2 import Event

from bench.data import frame
from tests.support.events import (
    EPOCH,
    A,
    B,
    append,
    flipped,
    header,
    log,
    make_old,
    overwrite,
    scalar,
    scalars,
    write,
)  # fmt: skip
from tests.support.outputs import (
    DATA,
    SHARED,
    csv_rows,
    expected_rows,
    jsonl_rows,
    needs_shared,
    points,
    sqlite_rows,
)
from tests.support.tiers import amount

SINKS = ("--sink=sqlite:out.db", "--sink=jsonl:out.jsonl", "--sink=csv:out.csv", "--sink=prometheus")


class Scene:
    """A daemon with four sinks. JSON Lines keeps every repeat, so it shows whether a point came once."""

    def __init__(self, daemon, directory, restarts):
        self.directory = directory
        self.restarts = restarts
        self._daemon = daemon
        self._processes = []

    @property
    def tbwatch(self):
        return self._processes[-1]

    def start(self, *arguments, **keywords):
        self._start = lambda: self._processes.append(self._daemon(*SINKS, *arguments, **keywords))
        self._start()

    def catch_up(self, count, *, in_doubt=False):
        """Wait until `count` points are delivered. With restarts, tbwatch stays down until the next call."""
        if self.tbwatch.process.poll() is not None:
            self._start()
        self.tbwatch.until(lambda: self._lines() >= count)
        self.tbwatch.until_scanned()
        if not in_doubt:
            self.tbwatch.until(lambda: self.tbwatch.metric("tbwatch_sink_lag_bytes") == 0)
        assert len(self.rows()) == count
        if self.restarts:
            assert self.tbwatch.stop().status in ((0, 1) if in_doubt else (0,)), self.tbwatch.stderr

    def end(self, count, dropped=()):
        self.restarts = True
        self.catch_up(count)
        delivered = points(self.rows())
        kept = points(row for row in self.rows() if row["run"] not in dropped)
        assert points(sqlite_rows(self.directory / "out.db")) == kept
        assert points(csv_rows(self.directory / "out.csv")) == delivered

    def _lines(self):
        """Cheaper than `rows`, to ask while waiting."""
        path = self.directory / "out.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def rows(self):
        return jsonl_rows(self.directory / "out.jsonl")

    def steps(self, **where):
        return sorted(row["step"] for row in self.rows() if where.items() <= row.items())

    def curves(self):
        return sqlite_rows(self.directory / "out.db", "curves")

    def logs(self, event):
        return [line for process in self._processes for line in process.logs(event)]

    def problems(self):
        return [event for process in self._processes for event in process.problems()]


@pytest.fixture(params=["one-process", pytest.param("restarts", marks=pytest.mark.slow)])
def scene(request, daemon, tmp_path):
    return Scene(daemon, tmp_path, restarts=request.param == "restarts")


def steps(first, last):
    return list(range(first, last + 1))


def test_two_writers_in_one_run(scene, logs):
    first = "events.out.tfevents.1000.host"
    write(logs / A, log(1, 5))
    write(logs / B, log(1, 5, writer=1))
    scene.start(logs)
    scene.catch_up(10)
    assert scene.problems() == []
    append(logs / A, scalars(6, 10))
    scene.catch_up(15)
    write(logs / first, log(1, 5, writer=2))
    scene.catch_up(20)
    append(logs / A, scalar(11))
    scene.end(21)
    assert [scene.steps(file=name) for name in (first, A, B)] == [steps(1, 5), steps(1, 11), steps(1, 5)]
    assert scene.problems() == ["out_of_order_write"] * 2
    assert [line["file"] for line in scene.logs("out_of_order_write")] == [str(logs / A), str(logs / first)]


def test_the_profilers_empty_file_sorts_last(scene, logs):
    write(logs / A, log(1, 1))
    write(logs / f"{B}.profile-empty", header(1))
    scene.start(logs)
    scene.catch_up(1)
    append(logs / A, scalars(2, 10))
    scene.end(10)
    assert (scene.steps(), scene.problems()) == (steps(1, 10), [])


def test_rsync(scene, logs, decoder):
    write(logs / A, log(1, 5))
    scene.start(logs)
    scene.catch_up(5)
    write(logs / f".{A}.Xy12Zq", log(1, 10))
    scene.catch_up(5)
    os.replace(logs / f".{A}.Xy12Zq", logs / A)
    scene.end(10)
    assert (scene.steps(file=A), scene.problems()) == (steps(1, 10), [])


@pytest.mark.slow
def test_a_writer_uploads_the_whole_file_at_each_flush(scene, logs, decoder):
    write(logs / A, log(1, 5))
    scene.start(logs)
    scene.catch_up(5)
    write(logs / A, b"")
    scene.catch_up(5)
    write(logs / A, log(1, 10))
    scene.end(10)
    assert (scene.steps(), scene.problems()) == (steps(1, 10), [])


def test_nfs_shows_zeros_that_are_filled_in_later(scene, logs, decoder):
    write(logs / A, log(1, 5) + bytes(len(scalars(6, 10))) + scalars(11, 15))
    scene.start(logs, "--settle=1h")
    scene.catch_up(5, in_doubt=True)
    overwrite(logs / A, len(log(1, 5)), scalars(6, 10))
    scene.end(15)
    assert scene.steps() == steps(1, 15)
    assert set(scene.problems()) <= {"undelivered"}


@pytest.mark.slow
def test_a_record_arrives_in_pieces(scene, logs, decoder, run):
    write(logs / A, log(1, 5))
    scene.start(logs, "--settle=0")
    scene.catch_up(5)
    restarts = scene.restarts
    for index, byte in enumerate(scalar(6)[:-1], 1):
        append(logs / A, bytes([byte]))
        if not restarts or index in (3, 12, 20, len(scalar(6)) - 1):
            scene.catch_up(5)
    append(logs / A, scalar(6)[-1:])
    scene.catch_up(6)
    append(logs / A, scalar(7)[:20])
    scene.catch_up(6)
    write(logs / B, log(7, 9, writer=1))
    scene.end(9)
    assert (scene.steps(), scene.problems()) == (steps(1, 9), [])
    once = run("--once", "--state=other", logs)
    assert (once.status, once.problems()) == (0, [])


@pytest.mark.parametrize("files", ["made", pytest.param("catboost", marks=[pytest.mark.slow, needs_shared])])
def test_retraining_overwrites_the_file_at_the_same_size_then_shorter(scene, logs, decoder, files):
    if files == "made":
        versions = [scalars(0, 499), scalars(0, 499, writer=1), scalars(0, 99, writer=2)]
    else:
        folders = [SHARED / "public" / f"catboost-{version}" for version in ("v1", "v1b", "v2")]
        versions = [(folder / "catboost_info/learn/events.out.tfevents").read_bytes() for folder in folders]
    assert len(versions[0]) == len(versions[1]) > len(versions[2])
    scene.start(logs)
    for version, count in zip(versions, (500, 1000, 1100), strict=True):
        write(logs / "events.out.tfevents", version)
        make_old(logs / "events.out.tfevents")
        scene.catch_up(count)
    scene.end(1100)
    assert scene.problems() == ["file_replaced"] * 2
    assert points(scene.curves()) == points(scene.rows()[-100:])


def test_a_writers_append_replaces_the_object(scene, logs, decoder):
    scene.start(logs)
    for step in (1, 2, 3):
        write(logs / A, scalar(step))
        scene.catch_up(step)
    scene.end(3)
    assert (scene.steps(), scene.problems()) == ([1, 2, 3], ["file_replaced"] * 2)
    message = scene.logs("file_replaced")[0]["message"]
    assert "between two polls are lost" in message
    assert "replaces the file when it means to append" in message


def test_log_text_lands_inside_the_file(scene, logs, decoder, run):
    text = b"Epoch 3: loss went down\n"
    write(logs / A, log(1, 5) + text + scalars(6, 10))
    scene.start(logs, "--settle=1h")
    scene.catch_up(5, in_doubt=True)
    scene.tbwatch.stop()
    scene.start(logs, "--settle=200ms")
    scene.catch_up(10)
    scene.end(10)
    assert scene.steps() == steps(1, 10)
    (skipped,) = scene.logs("damage_skipped")
    assert (skipped["file"], skipped["offset"], skipped["bytes"]) == (
        str(logs / A),
        len(log(1, 5)),
        len(text),
    )
    assert run("--once", "--state=other", "--settle=200ms", logs).status == 3


def test_one_bit_flips_in_a_value(scene, logs, decoder):
    write(logs / A, log(1, 4) + flipped(scalar(5)) + scalars(6, 10))
    scene.start(logs, "--settle=100ms")
    scene.catch_up(9)
    scene.end(9)
    assert [(row["step"], row["value"]) for row in scene.rows()] == [
        (s, s / 2) for s in steps(1, 10) if s != 5
    ]
    assert scene.problems() == ["damage_skipped"]


def test_files_and_runs_are_deleted(scene, logs):
    """test_losses.py deletes between the listing and the reading."""
    write(logs / "r" / A, log(1, 5))
    scene.start(logs)
    scene.catch_up(5)
    os.remove(logs / "r" / A)
    scene.catch_up(5)
    write(logs / "r" / B, log(6, 10, writer=1))
    scene.catch_up(10)
    shutil.rmtree(logs / "r")
    scene.catch_up(10)
    write(logs / "r" / A, log(11, 15, writer=2))
    scene.end(15)
    assert (scene.steps(), scene.problems()) == (steps(1, 15), ["file_replaced"])


def test_a_live_run_is_renamed(scene, logs):
    write(logs / "old" / A, log(1, 5))
    scene.start(logs)
    scene.catch_up(5)
    os.rename(logs / "old", logs / "new")
    scene.catch_up(10)
    append(logs / "new" / A, scalars(6, 10))
    scene.end(15, dropped=["old"])
    assert (scene.steps(run="old"), scene.steps(run="new"), scene.problems()) == (
        steps(1, 5),
        steps(1, 10),
        [],
    )


def test_the_log_directory_moves(scene, logs, tmp_path):
    write(logs / "r" / A, log(1, 5))
    scene.start(logs, "--name=x")
    scene.end(5)
    shutil.copytree(logs, tmp_path / "moved")  # As across disks: new inodes.
    shutil.rmtree(logs)
    scene.start(tmp_path / "moved", "--name=x")
    scene.end(5)
    assert (scene.steps(source="x"), scene.problems()) == (steps(1, 5), [])


def test_a_tag_is_declared_only_on_its_first_event(scene, logs, decoder):
    (path,) = (DATA / "writers" / "tf1-metadata-first-only").iterdir()
    data, two_records = path.read_bytes(), 138
    write(logs / A, data[:two_records])
    scene.start(logs)
    scene.catch_up(1)
    append(logs / A, data[two_records:])
    scene.end(10)
    assert scene.steps(tag="loss") == steps(0, 9)


def test_a_job_resumes_from_a_checkpoint(scene, logs):
    write(logs / A, log(1, 10))
    scene.start(logs)
    scene.catch_up(10)
    write(logs / B, log(6, 12, writer=1))
    scene.end(17)
    assert (scene.steps(), scene.problems()) == (sorted(steps(1, 10) + steps(6, 12)), [])
    shown = sorted((row["step"], row["file"]) for row in scene.curves())
    assert shown == [(step, A if step < 6 else B) for step in steps(1, 12)]


@pytest.mark.slow
def test_records_larger_than_the_read_window(scene, logs, decoder):
    """`make bench` measures the memory; test_tail.py bounds each read."""
    image = Event(summary={"value": [{"tag": "image", "image": {"encoded_image_string": b"x" * 2**20}}]})
    image = frame(image)
    write(logs / A, log(1, 1) + frame(Event(graph_def=bytes(200 * 10**6))) + scalar(2))
    scene.start(logs)
    scene.catch_up(2)
    for step in steps(3, last := amount(52, 502)):
        append(logs / A, image + scalar(step))
    scene.end(last)
    os.remove(logs / A)
    assert (scene.steps(), scene.problems()) == (steps(1, last), ["record_too_large"])


@pytest.mark.slow
def test_many_files(scene, logs):
    files = [log(number, number, writer=number) for number in range(3)]
    for run in range(runs := amount(300, 2000)):
        for number, data in enumerate(files):
            write(logs / f"run{run:04}" / f"events.out.tfevents.{number}", data)
    scene.start(logs, prefix=("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"))
    scene.catch_up(3 * runs)
    append(logs / "run0000" / "events.out.tfevents.0", scalar(3))
    scene.end(3 * runs + 1)
    assert len(points(scene.rows())) == 3 * runs + 1
    assert scene.problems() == ["out_of_order_write"]


def test_other_things_in_the_directory(scene, logs, decoder):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"
    write(logs / A, log(1, 5))
    write(logs / "events.out.tfevents.4000.empty", b"")
    write(logs / "events.out.tfevents.5000.pointer", pointer)
    write(logs / ".tmpcompose" / f"{A}.250", log(1, 5))
    (logs / "tfevents").mkdir()
    os.mkfifo(logs / "events.out.tfevents.6000.pipe")
    scene.start(logs)
    scene.catch_up(5)
    for shard in range(20):
        write(logs / "ckpt_temp" / f"part-{shard}.data", b"weights")
        shutil.rmtree(logs / "ckpt_temp")
    append(logs / A, scalars(6, 10))
    scene.end(10)
    assert (scene.steps(), scene.problems()) == (steps(1, 10), ["not_an_event_file"])
    assert "git lfs pull" in scene.logs("not_an_event_file")[0]["message"]


def test_awkward_names(scene, tmp_path, decoder):
    root = tmp_path / "2019-05-13T21:15:44,lr=0.1[a]"
    path = root / os.fsdecode(b"caf\xe9 #a?%20") / os.fsdecode(b"events.out.tfevents.\xff\xfe")
    tags = ["new\nline", "nul\0byte", "q\"uo'te", "", "'; DROP TABLE tbwatch_points; --", "损失"]
    write(path, header() + b"".join(scalar(1, tag) for tag in tags))
    scene.start(root)
    scene.catch_up(6)
    append(path, b"".join(scalar(2, tag) for tag in tags))
    scene.restarts = False
    scene.catch_up(12)
    assert {s.labels["tag"]: s.value for s in scene.tbwatch.samples("tensorboard_scalar")} == dict.fromkeys(
        tags, 1
    )
    scene.end(12)
    assert [row["tag"] for row in scene.rows()] == tags * 2
    names = {(row["source"], row["run"], row["file"]) for row in scene.rows()}
    assert names == {(str(root), r"caf\xe9 #a?%20", r"events.out.tfevents.\xff\xfe")}
    assert scene.problems() == []


def test_data_shows_up_days_late(scene, logs):
    write(logs / A, b"")
    make_old(logs / A)
    scene.start(logs)
    scene.catch_up(0)
    write(logs / ".upload", log(1, 10))
    make_old(logs / ".upload")
    os.replace(logs / ".upload", logs / A)
    scene.end(10)
    assert [row["wall_time"] for row in scene.rows()] == [EPOCH + step for step in steps(1, 10)]
    assert scene.problems() == []


def test_the_log_directory_is_not_there_yet(scene, tmp_path, run):
    logs = tmp_path / "later" / "logs"
    once = run("--once", "--state=other", logs)
    assert (once.status, once.problems()) == (1, ["source_failing"])
    assert f"{logs} does not exist" in once.logs("source_failing")[0]["message"]
    scene.start(logs)
    scene.catch_up(0)
    write(logs / A, log(1, 5))
    scene.end(5)
    assert scene.problems() == ["source_failing"]
    assert "Waiting" in scene.logs("source_failing")[0]["message"]


def test_odd_numbers_and_a_kill_between_write_and_commit(logs, decoder, launch, daemon, tmp_path):
    shutil.copytree(DATA / "writers" / "torch-odd", logs / "torch-odd", copy_function=shutil.copy)
    (path,) = (logs / "torch-odd").iterdir()
    expected = [row for row in expected_rows(DATA / "writers.expected.jsonl.gz") if row["run"] == "torch-odd"]
    sinks = ("--sink=killing:out.db", *SINKS[1:])
    (tmp_path / "kill").touch()
    assert launch("--listen=off", *sinks, logs).wait().status == -signal.SIGKILL
    assert len(sqlite_rows(tmp_path / "out.db")) == len(expected) == 53

    tbwatch = daemon(*sinks, logs)
    tbwatch.until_scanned()
    tbwatch.until(lambda: tbwatch.metric("tbwatch_sink_lag_bytes") == 0)
    assert tbwatch.metric("tbwatch_points_delivered_total", sink="killing") == 53
    assert points(sqlite_rows(tmp_path / "out.db")) == points(expected)
    assert set(points(jsonl_rows(tmp_path / "out.jsonl"))) == set(points(expected))
    assert set(points(csv_rows(tmp_path / "out.csv"))) == set(points(expected))
    nonfinite = sum(not math.isfinite(float(row["value"])) for row in expected)
    assert tbwatch.metric("tensorboard_nonfinite_values_total") == nonfinite

    write(logs / "torch-odd" / f"{path.name}.next", scalar(1, "walltimes", value=7))
    append(path, scalar(1, "steps", value=8))
    tbwatch.until(lambda: tbwatch.metric("tensorboard_scalar", tag="walltimes") == 7)
    tbwatch.until(lambda: tbwatch.metric("tensorboard_scalar", tag="steps") == 8)


def test_the_user_deletes_the_sinks_file_and_runs_again(logs, run, tmp_path):
    write(logs / A, log(1, 5))
    readers = {"out.db": sqlite_rows, "out.jsonl": jsonl_rows, "out.csv": csv_rows}
    assert run("--once", *SINKS, logs).status == 0
    for deleted in readers:
        os.remove(tmp_path / deleted)
        assert run("--once", *SINKS, logs).status == 0
        for name, read in readers.items():
            assert [row["step"] for row in read(tmp_path / name)] == steps(1, 5)


def test_a_volume_that_several_users_share(scene, logs, run, unprivileged):
    for directory in ("mine", "theirs", "lost+found"):
        write(logs / directory / A, log(1, 5))
    os.chmod(logs / "lost+found", 0)
    os.chmod(logs / "theirs", 0)
    once = run("--once", "--state=other", logs, prefix=unprivileged)
    assert (once.status, once.problems()) == (1, ["source_failing"])
    assert once.logs("summary")[0]["delivered"] == {"sqlite": 5}
    scene.start(logs, "--rescan=100ms", prefix=unprivileged)
    assert scene.tbwatch.until(lambda: scene.tbwatch.metric("tbwatch_source_up") == 0)
    scene.catch_up(5, in_doubt=True)
    os.chmod(logs / "theirs", 0o755)
    scene.end(10)
    os.chmod(logs / "lost+found", 0o755)
    assert scene.steps(run="mine") == scene.steps(run="theirs") == steps(1, 5)
    assert scene.problems() == ["source_failing"]
    assert f"{logs / 'theirs'}: Permission denied" in scene.logs("source_failing")[0]["message"]


def test_latest_links_to_the_newest_run(scene, logs):
    write(logs / "r1" / A, log(1, 5))
    os.symlink("r1", logs / "latest")
    scene.start(logs)
    scene.catch_up(5)
    write(logs / "r2" / A, log(1, 5, writer=1))
    os.remove(logs / "latest")
    os.symlink(logs / "r2", logs / "latest")
    scene.end(10)
    assert (scene.steps(run="r1"), scene.steps(run="r2"), scene.problems()) == (steps(1, 5), steps(1, 5), [])


def test_the_last_record_is_damaged(scene, logs, decoder, run):
    write(logs / A, log(1, 9) + flipped(scalar(10)))
    scene.start(logs, "--settle=100ms")
    scene.catch_up(9)
    scene.end(9)
    assert (scene.steps(), scene.problems()) == (steps(1, 9), ["damage_at_end"])
    assert run("--once", "--state=other", "--settle=100ms", logs).status == 3
    write(logs / A, log(1, 10))  # The cursor never passed the damage, so a repair is read.
    scene.end(10)


@pytest.mark.slow
def test_a_slow_copy_over_the_file(scene, logs, decoder):
    settle, copy = 2, log(1, 110)
    write(logs / A, log(1, 100))
    scene.start(logs, f"--settle={settle}")
    scene.catch_up(100)
    write(logs / A, b"")
    began, copied = time.monotonic(), 0
    while time.monotonic() - began < 1.5 * settle:  # The copy's slowness is the case.
        append(logs / A, copy[copied : copied + 30])
        copied += 30
        scene.catch_up(100, in_doubt=True)
    assert copied < len(log(1, 100))
    append(logs / A, copy[copied:])
    scene.end(110)
    assert scene.steps() == steps(1, 110)
    assert set(scene.problems()) <= {"undelivered"}


def test_an_unpadded_counter_is_not_out_of_order(scene, logs):
    for number in range(9):
        write(logs / f"{A}-{number}", log(number, number, writer=number))
    scene.start(logs)
    for number in range(9, 12):
        scene.catch_up(number)
        write(logs / f"{A}-{number}", log(number, number, writer=number))
    scene.catch_up(12)
    assert scene.problems() == []
    append(logs / f"{A}-9", scalar(12))
    scene.end(13)
    (warning,) = scene.logs("out_of_order_write")
    assert (warning["file"], f"after {A}-10," in warning["message"]) == (str(logs / f"{A}-9"), True)
