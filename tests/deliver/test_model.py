"""Random histories of files, sinks and restarts, played against a model and against tbwatch on real files.

For a long run with a new seed: `python -m tests.deliver.test_model EXAMPLES SEED`.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pyarrow.parquet import ParquetFile
from structlog.testing import capture_logs
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.storage.location import resolve
from tests.support.events import EPOCH, A, B, flipped, frame_quickly
from tests.support.lockstep import SETTLE, SINKS, Clock, Fault, Killed, Lockstep, faulty_sinks
from tests.support.model import BARE, DAMAGE, DECLARING, HELD, TENSOR_TAG, File, Model, Point, Record
from tests.support.outputs import jsonl_rows, query
from tests.support.tiers import amount

EXAMPLES, SEED = amount(20, 50), 1
PATHS = [f"a/{A}", f"a/{B}", f"b/{A}"]
WINDOW = 200  # A few records.
LOSS_EVENTS = ("file_replaced", "file_gone", *DAMAGE)

paths = st.sampled_from([PATHS[0], *PATHS])  # Trouble comes from several changes to one file.
kinds = st.lists(
    st.sampled_from(["scalar", "scalar", "several", "image", "declaring", "bare"]), min_size=1, max_size=4
)
places = st.integers(0, 999)  # Taken modulo what there is to choose from.
then_look = st.booleans()

played = Counter()


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = ExitStack()
        self.directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.logs = self.directory / "logs"
        self.clock = self.resources.enter_context(Clock().installed())
        self.log_lines = self.resources.enter_context(capture_logs())
        self.model = Model(list(SINKS))
        self.files = self.model.files
        self.serials = count(1)
        self.former = {}  # What each path held before it was last deleted or replaced.
        self.faults, self.parquet_parts = {}, {}
        self.daemon = None

    @initialize(
        first=kinds, second=kinds, wait=st.booleans(), is_remote=st.sampled_from([False, False, True])
    )
    def begin(self, first, second, wait, is_remote=False):
        self.is_remote = is_remote
        for run in "ab":
            (self.logs / run).mkdir(parents=True)
        self.put(PATHS[0], self.records(["version", *first]))
        self.put(PATHS[2], self.records(second))
        if wait:
            self.catch_up()

    @invariant()
    def count_step(self):
        played["steps"] += 1

    def teardown(self):
        with self.resources:
            try:
                if sys.exception() is None and self.logs.exists():
                    self.catch_up()
            finally:
                self.kill()
        played["examples"] += 1

    # Writers

    @rule(path=paths, kinds=kinds, unwritten=st.just(0) | st.integers(0, 70), look=then_look)
    def append(self, path, kinds, unwritten, look):
        file = self.files.get(path) or File(self.records(["version"]))
        file = File(file.records + self.records(kinds), file.size)
        self.put(path, file.records, max(file.size, file.full_size - unwritten), look=look)

    @rule(path=paths, size=st.integers(1, 20) | places, look=then_look)
    def write_on(self, path, size, look):
        if file := self.files.get(path):
            self.put(path, file.records, min(file.size + size, file.full_size), look=look)

    @rule(
        path=paths,
        kind=st.sampled_from(["scalar", "image"]),
        written=st.integers(1, 35),
        kinds=kinds,
        look=then_look,
    )
    def die_within_a_record_and_resume(self, path, kind, written, kinds, look):
        (whole,) = self.records([kind])
        torn = Record(whole.written, whole.written[:written])
        self.put(path, (*self.files.get(path, File()).records, torn, *self.records(kinds)), look=look)

    @rule(path=paths, size=places, look=then_look)
    def begin_a_copy_over(self, path, size, look):
        if file := self.files.get(path):
            self.put(path, file.records, size % (file.size + 1), look=look)

    @rule(path=paths, keep=st.integers(0, 1) | places, kinds=st.none() | st.just([]) | kinds, look=then_look)
    def replace(self, path, keep, kinds, look):
        """Keeps some first records, or none. With no `kinds`, the size stays too."""
        if file := self.files.get(path):
            keep %= len(file.records) + 1
            kinds = [self.kind_of(record) for record in file.records[keep:]] if kinds is None else kinds
            self.former[path] = file
            self.put(path, file.records[:keep] + self.records(kinds), look=look)

    @precondition(lambda self: not self.is_remote)  # There, the bytes before the cursor vouch for growth.
    @rule(path=paths, look=then_look)
    def replace_the_first_record_alone(self, path, look):
        if (
            (file := self.files.get(path))
            and file.records
            and file.records[0].stored == file.records[0].written
        ):
            first = self.records([self.kind_of(file.records[0])])
            self.put(path, first + file.records[1:], file.size, look=look)

    @rule(path=paths, to=paths, look=then_look)
    def rename(self, path, to, look):
        if path in self.files and path != to:
            os.rename(self.logs / path, self.logs / to)
            self.former[path] = file = self.files.pop(path)
            self.put(to, *file, look=look)

    @rule(path=paths, look=then_look)
    def delete(self, path, look):
        if path in self.files:
            os.remove(self.logs / path)
            self.former[path] = self.files.pop(path)
            self.changed(look)

    @rule(path=paths, look=then_look)
    def bring_back(self, path, look):
        if path in self.former:
            self.put(path, *self.former[path], look=look)

    @rule(run=st.sampled_from("ab"), wait=st.booleans())
    def lose_a_mount_for_a_while(self, run, wait):
        """Its files return with their inodes and times unchanged."""
        away = {path: self.files.pop(path) for path in list(self.files) if path.startswith(run)}
        os.rename(self.logs / run, self.directory / "away")
        self.wait() if wait else self.look()
        os.rename(self.directory / "away", self.logs / run)
        self.files.update(away)

    @rule(path=paths, back=st.integers(0, 3) | places, byte=st.none() | places, look=then_look)
    def damage(self, path, back, byte, look):
        """Flips a bit in a record, or with no `byte` leaves a hole of zeros."""
        if (file := self.files.get(path)) and (records := list(file.records)):
            record = records[at := -1 - back % len(records)]
            if record.stored == record.written:
                size = len(record.written)
                stored = bytes(size) if byte is None else flipped(record.written, byte % size)
                records[at] = record._replace(stored=stored)
                self.put(path, tuple(records), file.size, look=look)

    @rule(path=paths, look=then_look)
    def repair(self, path, look):
        if file := self.files.get(path):
            records = (each._replace(stored=each.written[: len(each.stored)]) for each in file.records)
            self.put(path, tuple(records), file.size, look=look)

    # Sinks

    @rule(sink=st.sampled_from(list(SINKS)), fault=st.sampled_from(Fault))
    def break_sink(self, sink, fault):
        self.faults[sink] = fault

    @rule(sink=st.sampled_from(list(SINKS)), fault=st.sampled_from(Fault), path=paths, kinds=kinds)
    def break_sink_in_a_write(self, sink, fault, path, kinds):
        self.break_sink(sink, fault)
        self.append(path, kinds, unwritten=0, look=False)
        self.wait() if sink == HELD else self.look()

    @rule()
    def mend_sinks(self):
        self.faults.clear()
        self.look()

    # tbwatch, which is started whenever it is needed

    @rule()
    def list_without_reading(self):
        self.started().scan()
        self.model.listed()

    @rule()
    def look(self):
        self.run(lambda daemon: daemon.look(), self.model.looked)

    @rule()
    def wait(self):
        def outlast_doubts(daemon):
            daemon.look()
            for _ in range(3):  # A shrink, then damage in what replaced it, then the held parcel.
                daemon.look(SETTLE + 1)

        self.run(outlast_doubts, self.model.waited)

    @rule()
    def catch_up(self):
        self.faults.clear()
        self.wait()
        self.model.check_losses_are_reported()

    @rule()
    def stop(self):
        def drained(working):
            self.model.looked(working)
            if HELD in working:
                self.model.flushed()

        self.run(lambda daemon: daemon.drain(), drained)
        self.kill()

    @rule()
    def make_a_single_pass(self):
        def make(watcher):
            complete = watcher.drain(patience=SETTLE + 1)
            assert complete >= SINKS.keys() - self.faults.keys(), "the pass gave up"

        self.kill()
        self.daemon = self.start(once=True)
        self.run(make, self.model.waited)
        self.kill()

    @rule()
    def kill(self):
        if self.daemon:
            self.daemon.kill()
        self.daemon = None
        self.model.stopped()

    def started(self):
        self.daemon = self.daemon or self.start()
        return self.daemon

    def start(self, once=False):
        sinks, state = faulty_sinks(self.directory, self.faults), str(self.directory / "state")
        location = resolve(f"local://{self.logs}" if self.is_remote else str(self.logs))
        return Lockstep(location, state, sinks, self.clock, once=once, window=WINDOW)

    def run(self, act, tell_model):
        faults = dict(self.faults)
        try:
            act(self.started())
        except Killed:
            self.kill()
            played["crashes in a write"] += 1
        tell_model([sink for sink in SINKS if self.daemon and sink not in faults])
        for sink in SINKS:
            is_unconfirmed = faults.get(sink) in (Fault.FAILS_AFTER_STORING, Fault.CRASHES_AFTER_STORING)
            self.model.check_rows(sink, self.rows(sink), is_unconfirmed=is_unconfirmed)
        self.model.check_reports(
            [
                (line["file"].partition("/logs/")[2], line["event"], line.get("offset", 0))
                for line in self.log_lines
                if line["event"] in LOSS_EVENTS
            ]
        )
        played["comparisons"] += 1

    def rows(self, sink):
        target = self.directory / sink
        if not target.exists():
            return []
        if sink == "parquet":
            parts = list(target.glob("*.parquet"))
            for part in set(parts) - self.parquet_parts.keys():
                with ParquetFile(part) as file:
                    self.parquet_parts[part] = file.read(use_threads=False).to_pylist()
            rows = [row for part in parts for row in self.parquet_parts[part]]
        else:
            rows = jsonl_rows(target) if sink == "jsonl" else query(target, "SELECT * FROM scalars")
        return [Point(f"{row['run']}/{row['file']}", *map(row.get, Point._fields[1:])) for row in rows]

    # Files

    def records(self, kinds):
        return tuple(make_record(kind, next(self.serials)) for kind in kinds)

    def kind_of(self, record):
        return next(kind for kind in VALUES if len(make_record(kind, 1).written) == len(record.written))

    def put(self, path, records, size=None, *, look=False):
        file = self.files[path] = File(records, File(records).full_size if size is None else size)
        (self.logs / path).write_bytes(file.content)
        self.clock.now += 0.001  # The disk's own clock ticks at random, and a history must replay alike.
        os.utime(self.logs / path, (self.clock.time(),) * 2)
        self.changed(look)

    def changed(self, look):
        played["changes to files"] += 1
        if look:
            self.look()


VALUES = {
    "version": [],
    "scalar": [{"tag": "loss", "simple_value": 0.5}],
    "several": [{"tag": "loss", "simple_value": 0}, {"tag": "no value"}, {"tag": "lr", "simple_value": 2}],
    "image": [{"tag": "sample", "image": {"encoded_image_string": b"png" * 100}}],  # Over the read window.
    "bare": [{"tag": TENSOR_TAG, "tensor": {"dtype": "DT_FLOAT", "float_val": [BARE]}}],
    "declaring": [
        {
            "tag": TENSOR_TAG,
            "tensor": {"dtype": "DT_FLOAT", "float_val": [DECLARING]},
            "metadata": {"plugin_data": {"plugin_name": "scalars"}},
        }
    ],
}


def make_record(kind, serial):
    """No two are alike, and those of a kind have one size. Steps repeat and go back."""
    step, wall_time, values = 1 + serial % 7, float(EPOCH + serial), VALUES[kind]
    what = {"summary": {"value": values}} if values else {"file_version": "brain.Event:2"}
    data = frame_quickly(Event(wall_time=wall_time, step=step, **what).SerializeToString())
    scalars = tuple(
        (
            ordinal,
            value["tag"],
            step,
            wall_time,
            value["tensor"]["float_val"][0] if "tensor" in value else value["simple_value"],
        )
        for ordinal, value in enumerate(values)
        if "simple_value" in value or "tensor" in value
    )
    return Record(data, data, scalars)


def play(examples, seeded_with, *, shrink=True):
    options = settings(
        max_examples=examples,
        stateful_step_count=40,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(seeded_with)(Histories), settings=options)


@pytest.mark.parametrize("examples", [8, pytest.param(EXAMPLES, marks=pytest.mark.slow)])
def test_every_readable_point_arrives_once_and_every_loss_is_reported(examples):
    play(examples, SEED)


@pytest.fixture
def history():
    """After its first reading of one file, with a version and two scalars."""
    history = Histories()
    with history.resources:
        history.begin(["scalar", "scalar"], [], wait=True)
        yield history
        history.kill()


def test_a_file_that_returns_with_a_large_first_record_cut_is_read(history):
    image, scalar = history.records(["image", "scalar"])
    history.put(PATHS[0], (Record(image.written, image.written[:20]), scalar))
    history.catch_up()
    assert len(history.rows("sqlite")) == 3


def test_a_rewritten_file_that_is_deleted_before_it_settles_is_reported(history):
    history.replace(PATHS[0], keep=1, kinds=["scalar"], look=True)
    history.delete(PATHS[0], look=True)
    assert [line["event"] for line in history.log_lines if line["event"] in LOSS_EVENTS] == ["file_gone"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.deliver.test_model")
    parser.add_argument("examples", nargs="?", type=int, default=EXAMPLES)
    parser.add_argument("seed", nargs="?", type=int, default=SEED)
    parser.add_argument("--no-shrink", action="store_true", help="show a failing history at once, as it is")
    options = parser.parse_args()
    play(options.examples, options.seed, shrink=not options.no_shrink)
    print(", ".join(f"{number:,} {name}" for name, number in sorted(played.items())))
