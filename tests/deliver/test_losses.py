"""Files that vanish, shrink or are replaced before a sink has them."""

import os

import pytest

from tests.support.events import A, B, append, header, log, scalar, scalars, write
from tests.support.lockstep import SETTLE
from tests.support.memory_sink import MemorySink


def lost(watcher, name="memory"):
    return watcher.status(name).lost["logs"]


def test_a_file_deleted_between_listing_and_reading_is_reported_once(rig, sink, logs):
    write(logs / "a" / A, log(1, 2))
    write(logs / "b" / A, log(3, 4))
    watcher = rig.start(sink, once=True)
    watcher.scan()
    os.remove(logs / "a" / A)
    assert watcher.drain() == {"memory"}
    assert (sink.steps, rig.events, lost(watcher)) == ([3, 4], ["file_gone"], len(log(1, 2)))


def test_a_file_replaced_between_listing_and_reading_is_read_as_it_is_now(rig, sink, logs):
    write(logs / A, log(1, 9))
    watcher = rig.start(sink, once=True)
    watcher.scan()
    write(logs / A, log(1, 2, writer=1))
    assert (watcher.drain(), sink.steps) == ({"memory"}, [1, 2])


def test_a_file_replaced_in_mid_backlog_counts_what_was_lost(rig, sink, logs):
    write(logs / A, old := header() + scalars(1, 100) * 2000)
    watcher = rig.start(sink)
    sink.before_write = lambda: sink.writes or write(logs / A, log(1, 1, writer=1))
    watcher.look()
    last_read = sink.batches[-2].byte_offset[-1] + len(scalar(1))
    assert (rig.events, lost(watcher)) == (["file_replaced"], len(old) - last_read)


def test_bytes_that_are_cut_off_before_they_are_read_are_counted(rig, sink, logs):
    write(logs / A, log(1, 5))
    watcher = rig.start(sink)
    watcher.scan()
    write(logs / A, log(1, 2))
    watcher.scan()
    watcher.look(SETTLE + 1)
    assert (sink.steps, rig.events, lost(watcher)) == ([1, 2], ["file_gone"], len(scalars(3, 5)))


def test_bytes_that_are_cut_off_across_a_restart_are_counted(rig, sink, logs):
    write(logs / A, log(1, 2))
    watcher = rig.start(sink)
    watcher.look()
    sink.is_down = True
    for more in (scalar(3), scalars(4, 9)):
        append(logs / A, more)
        watcher.look()
    watcher.look()
    write(logs / A, log(1, 4))
    sink.is_down = False
    watcher = rig.start(sink)
    watcher.look()
    watcher.look(SETTLE + 1)
    assert (sink.steps, lost(watcher)) == ([1, 2, 3, 4], len(scalars(5, 9)))


def test_a_file_that_vanishes_and_returns_while_its_sink_is_down_is_read(rig, sink, logs):
    write(logs / A, log(1, 1))
    watcher = rig.start(sink)
    sink.before_write = lambda: setattr(sink, "is_down", True)
    watcher.look()
    write(logs / B, log(2, 2, writer=1))
    watcher.look()
    os.remove(logs / B)
    watcher.look()
    write(logs / B, log(2, 2, writer=1))
    sink.is_down, sink.before_write = False, lambda: None
    watcher.look()
    assert sink.steps == [1, 2]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("others", [[], [MemorySink("other")]], ids=["alone", "beside another"])
@pytest.mark.parametrize("path", [A, B], ids=["a file that it has read from", "a new file"])
def test_a_file_replaced_by_one_as_large_while_a_sink_is_down_counts_as_lost(
    rig, sink, logs, restarts, others, path
):
    write(logs / A, log(1, 2))
    watcher = rig.start(sink, *others)
    watcher.look()
    sink.is_down = True
    append(logs / A, scalar(3))  # Its write fails, and is held for as long as the process lasts.
    watcher.look()
    append(logs / A, scalars(4, 9)) if path == A else write(logs / B, log(1, 9, writer=1))
    for _ in range(2):
        watcher.look()
    write(logs / path, log(11, 19, writer=2))
    watcher.look()
    sink.is_down = False
    watcher = rig.start(sink, *others) if restarts else watcher
    watcher.look()
    missed = log(1, 9) if path == B else scalars(3 if restarts else 4, 9)
    assert (lost(watcher), rig.events.count("file_replaced")) == (len(missed), 1)
    assert sink.steps[-9:] == list(range(11, 20))


def test_a_file_that_was_replaced_before_it_grew_has_lost_nothing(rig, sink, logs):
    write(logs / A, log(1, 2))
    write(logs / B, header(writer=1))
    watcher = rig.start(sink)
    watcher.look()
    sink.is_down = True
    append(logs / B, scalar(3))
    watcher.look()
    write(logs / A, log(11, 12, writer=2))
    watcher.look()
    append(logs / A, scalars(13, 19))
    watcher.look()
    sink.is_down = False
    watcher.look()
    assert (lost(watcher), sink.steps) == (0, [1, 2, 3, *range(11, 20)])
