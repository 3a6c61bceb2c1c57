"""The short cut for live points stores what the long way does, and for less."""

import random
from array import array
from contextlib import closing

import pytest

from tbwatch import Batch
from tbwatch.database import catalog, inbox, live, locate, prune
from tbwatch.database.write import write
from tbwatch.model import Receipt
from tests.support.events import EPOCH, A, B


@pytest.fixture
def connect(tmp_path):
    opened = []

    def connect():
        opened.append(db := locate(str(tmp_path / f"{len(opened)}.db")).connect())
        db.change("PRAGMA synchronous = OFF")
        return closing(db)

    return connect


class Trainer:
    def __init__(self, run):
        self.run, self.file, self.head, self.labels = run, A, 1, {}
        self.step = self.offset = self.clock = 0

    def flush(self, tags):
        self.step, self.offset, self.clock = self.step + 1, self.offset + 50, self.clock + 1
        columns = {
            "step": ("q", self.step), "byte_offset": ("q", self.offset), "crc": ("I", 2**32 - self.clock),
            "wall_time": ("d", EPOCH + self.clock), "value": ("d", self.clock / 2),
        }  # fmt: skip
        return Batch(
            source="logs", run=self.run, file=self.file, head=self.head, labels=self.labels, tags=list(tags),
            modified=EPOCH + self.clock - 3 * (self.clock % 4 == 0),
            tag_index=array("i", range(len(tags))), ordinal=array("I", range(len(tags))),
            **{name: array(code, [value] * len(tags)) for name, (code, value) in columns.items()},
        )  # fmt: skip

    def do_something_odd(self, rng):
        match rng.randrange(7):
            case 0:
                self.step = max(0, self.step - rng.choice([1, 4]))
            case 1:
                self.offset = max(0, self.offset - 50)
            case 2:
                self.file = B if self.file == A else A
            case 3:  # Replaced by a longer file, which only its head gives away.
                self.head = (self.head or 0) + 1
            case 4:
                self.head = None
            case 5:
                self.labels = {"try": str(self.clock)}
            case 6:
                self.head = 1


def play(db, seed):
    """What can be seen of the store after each write of a random history."""
    rng, trainers, receipt = random.Random(seed), [Trainer(run) for run in "ab"], Receipt("w")
    for _ in range(40):
        batches = []
        for trainer in rng.choices(trainers, k=rng.randint(1, 3)):
            if rng.random() < 0.08:
                trainer.do_something_odd(rng)
            batches.append(trainer.flush(rng.choice(["x", "y", "xy"])))
        write(db, batches, receipt if rng.random() < 0.9 else None)
        if rng.random() < 0.04:
            prune.delete_run(db, rng.choice(catalog.runs(db)), only_if_unchanged=False)
        tables = "scalars", "curves", "tbwatch_pruned", "tbwatch_files"
        rows = [sorted(db.rows(f"SELECT * FROM {table}"), key=repr) for table in tables]
        yield rows, catalog.runs(db), catalog.latest(db, None, None, None, 9, 0)


@pytest.mark.parametrize("seed", range(25))
def test_the_short_cut_changes_nothing_that_can_be_read(connect, monkeypatch, seed):
    monkeypatch.setattr(inbox, "_LONGEST_CHAIN", 12)
    with connect() as db:
        found = list(play(db, seed))
    monkeypatch.setattr(live, "divide", lambda db, batches: ([], batches))
    with connect() as db:
        assert found == list(play(db, seed))


def test_a_live_batch_costs_one_query(connect):
    trainers, statements = [Trainer(str(run)) for run in range(50)], []
    with connect() as db:
        for _ in range(3):
            write(db, [trainer.flush("xy") for trainer in trainers])
        db._db.set_trace_callback(statements.append)
        write(db, [trainer.flush("xy") for trainer in trainers])
        assert sum(statement.lstrip().startswith("SELECT") for statement in statements) < len(trainers) + 10
        assert db.rows("SELECT step, count(*) FROM curves GROUP BY step") == [(n, 100) for n in (1, 2, 3, 4)]
