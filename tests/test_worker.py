"""A scanner and a worker in this process, so that a test can act between a listing and its reading."""

import os
import threading
from itertools import pairwise

import pytest
from structlog.testing import capture_logs

import tbwatch
from tbwatch.config.load import load_settings
from tbwatch.deliver.parcel import Parcel
from tbwatch.deliver.worker import Worker
from tbwatch.errors import StateError
from tbwatch.model import slice_batch
from tbwatch.scan.scanner import Scanner, open_source
from tbwatch.scan.schedule import Schedule
from tbwatch.state import State
from tbwatch.telemetry.metrics import Metrics
from tests.support.events import A, B, append, header, log, make_old, scalar, scalars, write
from tests.support.process import TIMEOUT


class Rig:
    """Also the sink: it keeps each write."""

    target = "memory"

    def __init__(self, logs):
        self.writes, self.before_write = [], lambda: None
        self.state, self.metrics = State(None), Metrics()
        settings = load_settings({"logdir": [str(logs)], "name": "s"}, {})
        (source,) = settings.sources
        self.scanner = Scanner(
            source, open_source(source, self.metrics), self.state, self.metrics, once=True, patience=0
        )
        self.worker = Worker(self, settings.sinks[0], settings, [self.scanner], self.state, self.metrics)
        self.scanning = threading.Thread(target=self.scanner.run, daemon=True)
        self.scanning.start()
        assert self.scanner.finished.wait(TIMEOUT)

    def deliver(self):
        self.worker.finish(patience=0)
        with capture_logs() as lines:
            self.worker.run()
        self.scanner.stop()
        self.events = [line["event"] for line in lines if line["log_level"] != "debug"]
        return [(batch.run, step) for batches in self.writes for batch in batches for step in batch.step]

    def sees(self, path):
        self.scanner.inventory.update(self.scanner.storage.poll([path]).files, [], watching=True)

    def lost_bytes(self):
        return self.metrics.registry.get_sample_value(
            "tbwatch_lost_bytes_total", {"source": "s", "sink": "sqlite"}
        )

    def open(self): ...

    def write(self, batches):
        self.before_write()
        self.writes.append(batches)

    def close(self): ...


def test_a_file_deleted_between_listing_and_reading_is_reported_once(logs):
    write(logs / "a" / A, log(1, 2))
    write(logs / "b" / A, log(1, 2))
    rig = Rig(logs)
    os.remove(logs / "a" / A)
    assert rig.deliver() == [("b", 1), ("b", 2)]
    assert (rig.events, rig.lost_bytes(), rig.worker.is_complete) == (["file_gone"], len(log(1, 2)), True)


def test_a_file_replaced_between_listing_and_reading_is_read_as_it_is_now(logs):
    write(logs / A, log(1, 9))
    rig = Rig(logs)
    write(logs / A, log(1, 2, writer=1))
    assert (rig.deliver(), rig.worker.is_complete) == ([(".", 1), (".", 2)], True)


def test_a_file_replaced_in_mid_backlog_counts_what_was_lost(logs):
    old = header() + scalars(1, 100) * 2000
    write(logs / A, old)
    rig = Rig(logs)

    def replace():
        if not rig.writes:
            write(logs / A, log(1, 1, writer=1))
            rig.sees(A)

    rig.before_write = replace
    rig.deliver()
    last_read = rig.writes[0][-1].byte_offset[-1] + len(scalar(1))
    assert (rig.events, rig.lost_bytes()) == (["file_replaced"], len(old) - last_read)


def test_a_live_run_does_not_wait_for_a_backfill(logs):
    for run in ("a", "b", "z"):
        write(logs / run / A, header() + (b"" if run == "z" else scalars(1, 100) * 1000))
        make_old(logs / run / A)
    rig = Rig(logs)

    def train():
        if len(rig.writes) == 1:
            append(logs / "z" / A, scalar(1))
            rig.sees(f"z/{A}")

    rig.before_write = train
    rig.deliver()
    assert len(rig.writes) > 4
    assert rig.writes[2][0].run == "z"


def test_a_first_read_goes_in_name_order(logs):
    write(logs / B, log(1, 1, writer=1))
    write(logs / A, header() + scalars(1, 100) * 1000)
    rig = Rig(logs)
    rig.deliver()
    files = [batch.file for batches in rig.writes for batch in batches]
    assert files == [A] * (len(files) - 1) + [B]


def test_a_failed_commit_is_tried_again_without_a_second_write(logs, monkeypatch):
    write(logs / A, log(1, 2))
    rig = Rig(logs)

    def full(*_):
        monkeypatch.undo()
        raise StateError("The disk is full.")

    monkeypatch.setattr(rig.state, "commit", full)
    assert (rig.deliver(), rig.events) == ([(".", 1), (".", 2)], ["sink_failing", "sink_recovered"])
    assert rig.state.cursor(rig.worker.feeds[0].id, A).offset == len(log(1, 2))


def test_a_file_is_looked_at_less_often_the_longer_it_is_quiet_but_each_second_for_an_hour():
    schedule = Schedule(interval=0.1, is_remote=False)
    schedule.changed("f", at=0, now=0)
    looks = [tick / 10 for tick in range(40_000) if schedule.take_due(tick / 10 + tick * 1e-7)]
    gaps = [later - earlier for earlier, later in pairwise(looks)]
    assert gaps[:20] == pytest.approx([0.1] * 20)
    assert 0.8 < max(gaps) <= 1.0001
    assert looks[-1] == pytest.approx(3600, abs=1)


def test_a_file_that_vanishes_and_returns_while_a_parcel_is_held_is_read(logs):
    write(logs / A, log(1, 1))
    write(logs / B, log(2, 2, writer=1))
    rig = Rig(logs)
    write(logs / B, b"")  # Its first read comes up short, so its cursor does not move.

    def fail_once():
        rig.before_write = lambda: None
        rig.scanner.stop()
        rig.scanning.join()
        rig.scanner.inventory.update([], [B], watching=True)
        rig.worker.backlog.refresh(favour_live=True)
        write(logs / B, log(2, 2, writer=1))
        rig.sees(B)
        raise ConnectionError

    rig.before_write = fail_once
    assert rig.deliver() == [(".", 1), (".", 2)]


def test_bytes_that_are_cut_off_before_they_are_read_are_counted(logs):
    write(logs / A, log(1, 5))
    rig = Rig(logs)
    rig.worker.backlog.refresh(favour_live=True)
    write(logs / A, log(1, 2))
    rig.sees(A)
    assert rig.deliver() == [(".", 1), (".", 2)]
    assert (rig.events, rig.lost_bytes()) == (["file_gone"], len(scalars(3, 5)))


def test_a_held_parcel_joins_its_small_batches_and_keeps_each_files_order(logs, monkeypatch):
    monkeypatch.setattr("tbwatch.deliver.parcel._MOST_LOOSE_BATCHES", 5)
    tags = ["loss", "acc", "lr"]
    for run in "ab":
        write(logs / run / A, b"".join(scalar(step, tags[step % 3]) for step in range(12)))
    parcel, whole = Parcel(), list(tbwatch.read(logs))
    for start in range(0, 12, 2):
        parcel.add(slice_batch(batch, start, start + 2) for batch in whole)
    held = [
        (batch.run, batch.tags[index], step)
        for batch in parcel.batches
        for index, step in zip(batch.tag_index, batch.step, strict=True)
    ]
    assert held == [(run, tags[step % 3], step) for run in "ab" for step in range(12)]
    assert (len(parcel.batches), parcel.points) == (2, 24)
