"""Which file is read when, and for which sinks."""

import gc
import math
import sys
import threading
from collections import Counter

import pytest

import tbwatch
from tbwatch.deliver.parcel import Parcel
from tbwatch.deliver.tailed import TailedFile
from tbwatch.errors import StateError
from tbwatch.model import slice_batch
from tests.support.events import A, B, append, header, log, make_old, scalar, scalars, tensor_scalar, write
from tests.support.memory_sink import MemorySink, rig_of

MEGABYTES = scalars(1, 100) * 1000  # About four.


def test_sinks_that_are_level_share_each_read(rig, logs):
    sinks = [MemorySink(name) for name in "abc"]
    write(logs / A, log(1, 2))
    watcher = rig.start(*sinks)
    watcher.look()
    append(logs / A, scalar(3))
    watcher.look()
    assert [sink.steps for sink in sinks] == [[1, 2, 3]] * 3
    assert len(rig.reads) <= 4  # A file whose time is within the clock's tick is looked at once more.
    assert len({id(batch.step) for sink in sinks for batch in sink.batches}) == 2


def test_a_backfill_is_read_once_for_sinks_of_any_speed(rig, logs):
    fast, slow = MemorySink("fast"), MemorySink("slow")
    slow.points_per_write = 1000
    write(logs / A, header() + MEGABYTES)
    assert rig.once(fast, slow) == {"fast", "slow"}
    assert len(fast.steps) == len(slow.steps) == 100_000
    assert len(rig.reads) == len(MEGABYTES) // 2**20 + 1


def test_a_sink_that_is_down_holds_up_no_other_and_is_level_again_after_reading_for_itself(rig, logs):
    up, down = MemorySink("up"), MemorySink("down")
    write(logs / A, log(1, 1))
    watcher = rig.start(up, down)
    watcher.look()
    down.is_down = True
    append(logs / A, MEGABYTES)
    watcher.look()
    assert (len(up.steps), len(down.steps)) == (100_001, 1)
    assert watcher.status("down").lag == len(MEGABYTES)
    down.is_down = False
    watcher.look()
    append(logs / A, scalar(7))
    watcher.look()
    assert up.steps == down.steps
    assert up.batches[-1].step is down.batches[-1].step


def test_a_sink_that_takes_many_seconds_for_each_write_is_left_behind(rig, logs):
    fast, slow = MemorySink("fast"), MemorySink("slow")
    fast_had = []

    def dawdle():
        rig.clock.now += 10
        fast_had.append(len(fast.steps))

    slow.before_write = dawdle
    write(logs / A, header() + MEGABYTES * 2)
    assert rig.once(fast, slow) == {"fast", "slow"}
    assert fast.steps == slow.steps
    assert len(rig.reads) > 2 * len(MEGABYTES) // 2**20 + 1 or fast_had[-1] == 200_000


def test_a_sink_that_hangs_in_the_check_of_its_store_holds_up_no_other(rig, logs):
    sound, hung = MemorySink("sound"), MemorySink("hung")
    hung.check_store = lambda: rig.watcher.stall("hung", math.inf)
    write(logs / A, log(1, 1))
    watcher = rig.start(sound, hung)
    watcher.look()
    append(logs / A, MEGABYTES)
    for _ in range(2):
        watcher.look()
    assert (len(sound.steps), len(hung.steps)) == (100_001, 1)


def test_a_slow_sink_does_not_use_up_the_drain_of_a_fast_one(rig, logs):
    fast, slow = MemorySink("fast"), MemorySink("slow")
    slow.before_write = lambda: rig.watcher.stall("slow", 2)
    write(logs / A, header() + MEGABYTES * 2)
    assert rig.start(fast, slow).drain() == {"fast"}
    assert len(fast.steps) == 200_000


def test_a_live_run_does_not_wait_for_a_backfill(rig, sink, logs):
    for run in "abz":
        write(logs / run / A, header() + (b"" if run == "z" else MEGABYTES))
        make_old(logs / run / A)
    watcher = rig.start(sink)

    def train():
        if len(sink.writes) == 1:
            append(logs / "z" / A, scalar(1))
            watcher.scanner.look(f"z/{A}")

    sink.before_write = train
    watcher.look()
    assert len(sink.writes) > 6
    assert "z" in [batches[0].run for batches in sink.writes[:4]]


def test_a_first_read_goes_in_name_order(rig, sink, logs):
    write(logs / B, log(1, 1, writer=1))
    write(logs / A, header() + MEGABYTES)
    rig.start(sink).look()
    assert [batch.file for batch in sink.batches] == [A] * (len(sink.batches) - 1) + [B]


def test_a_failed_commit_is_tried_again_without_a_second_write(rig, sink, logs, monkeypatch):
    write(logs / A, log(1, 2))
    watcher = rig.start(sink, once=True)

    def full(*_):
        monkeypatch.undo()
        raise StateError("The disk is full.")

    monkeypatch.setattr(watcher.state, "commit", full)
    assert watcher.drain() == {"memory"}
    rig.once(sink)
    assert (sink.steps, rig.events) == ([1, 2], ["sink_failing", "sink_recovered"])


@pytest.mark.parametrize(("ignores_repeats", "commits"), [(False, range(10, 30)), (True, range(2, 6))])
def test_only_a_sink_that_ignores_repeats_has_its_cursors_saved_less_often(
    rig, sink, logs, monkeypatch, ignores_repeats, commits
):
    sink.ignores_repeats, saved = ignores_repeats, []
    write(logs / A, header())
    watcher = rig.start(sink)
    watcher.look()
    commit = watcher.state.commit
    monkeypatch.setattr(watcher.state, "commit", lambda *rows: saved.append(commit(*rows)))
    for step in range(1, 11):
        append(logs / A, scalar(step))
        watcher.scanner.look(A)
        watcher.look(pause=0.01)
    watcher.look()
    assert len(saved) in commits
    rig.once(sink)
    assert sink.steps == list(range(1, 11))


def test_a_sink_that_opens_and_fails_at_each_write_is_never_said_to_have_recovered(rig, sink, logs):
    ids = iter(range(1000))
    sink.open = lambda: str(next(ids))  # As an empty file is a new store each time.
    sink.before_write = lambda: 1 / 0
    write(logs / A, log(1, 2))
    watcher = rig.start(sink)
    for _ in range(3):
        watcher.look()
    assert [event for event in rig.events if event.startswith("sink_")] == ["sink_failing"]


def test_files_that_have_gone_quiet_leave_memory_and_are_read_on_from_the_state(rig, sink, logs):
    def tailed():
        return sum(type(each) is TailedFile and each.run.directory == "quiet" for each in gc.get_objects())

    write(logs / "quiet" / A, log(1, 1))
    watcher = rig.start(sink)
    watcher.look(pause=1)
    append(logs / "quiet" / A, scalar(2))
    watcher.look(pause=1)
    assert tailed() == 1
    for _ in range(3):
        watcher.look()
    sink.writes.clear()
    gc.collect()
    assert tailed() == 0
    append(logs / "quiet" / A, scalar(3))
    watcher.look()
    assert sink.steps == [3]


def test_a_held_parcel_joins_its_small_batches_and_keeps_each_files_order(logs, monkeypatch):
    monkeypatch.setattr("tbwatch.deliver.parcel._MOST_LOOSE_BATCHES", 5)
    tags = ["loss", "acc", "lr"]
    for run in "ab":
        write(logs / run / A, b"".join(scalar(step, tags[step % 3]) for step in range(12)))
    parcel, whole = Parcel(), list(tbwatch.read(logs))
    for start in range(0, 12, 2):
        parcel.add([slice_batch(batch, start, start + 2) for batch in whole], now=0)
    held = [
        (batch.run, batch.tags[index], step)
        for batch in parcel.batches
        for index, step in zip(batch.tag_index, batch.step, strict=True)
    ]
    assert held == [(run, tags[step % 3], step) for run in "ab" for step in range(12)]
    assert (len(parcel.batches), parcel.points) == (2, 24)


def second_sink_on_runs_with_an_undeclared_tag(rig, logs, count):
    data = header() + tensor_scalar(1, "bare") + tensor_scalar(1, "loss", "scalars")
    for run in range(count):
        write(logs / str(run) / A, data)
    rig.once(MemorySink("first"))
    return MemorySink("second")


def new_files_before_as_many_empty_ones(rig, logs, count):
    data, sink = log(1, 1), MemorySink()
    for number in range(count):
        write(logs / f"{B}.{number}", b"")
    rig.once(sink)
    for number in range(count):
        write(logs / f"{A}.{number}", data)
    return sink


@pytest.mark.parametrize(
    "prepare", [second_sink_on_runs_with_an_undeclared_tag, new_files_before_as_many_empty_ones]
)
def test_work_grows_with_the_number_of_files_and_not_with_its_square(tmp_path, prepare):
    def work(count):
        done = Counter()
        with rig_of(logs := tmp_path / str(count) / "logs") as rig:
            sink = prepare(rig, logs, count)
            threading.setprofile(lambda *_: done.update(["calls"]))
            try:
                watcher = rig.start(sink, once=True)
                watcher.state._db.set_progress_handler(lambda: done.update(["sql"]), 10)
                watcher.drain()
            finally:
                threading.setprofile(sys.getprofile())
        assert len(sink.steps) == count
        return done

    few, many = work(40), work(200)
    assert many["calls"] < 6 * few["calls"]
    assert many["sql"] < 6 * few["sql"]


def test_a_sink_that_finds_even_one_point_too_large_is_failing(rig, sink, logs):
    def refuse():
        raise tbwatch.TooLarge

    sink.before_write = refuse
    write(logs / A, log(1, 4))
    assert (rig.once(sink), rig.events) == (set(), ["sink_failing"])
