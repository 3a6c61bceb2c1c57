"""Writes that share a commit in PostgreSQL store what each would alone, and none waits for another."""

import math
import random
from array import array
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from tbwatch.database import catalog, locate, prune, rollups
from tbwatch.database.together import Heartbeat, LiveWrite, write_together
from tbwatch.database.write import Written, write
from tbwatch.model import Receipt
from tests.database.test_live_writes import Trainer
from tests.support.reports import typed, verdict

ODD = 'a\0"{,}\\ NULL \N{SYMBOL FOR NULL}'
NUMBERS = [math.nan, math.inf, -math.inf, 5e-324, -1.7976931348623157e308, 0.1]
OF_SERIES = "tbwatch_runs AS runs JOIN tbwatch_series AS series ON run_id = runs.id"
TABLES = [
    "SELECT name, last_write FROM tbwatch_runs",
    "SELECT run, step FROM runs",
    "SELECT run, tag, step, wall_time, value, file, byte_offset, ordinal, crc, labels::text FROM scalars",
    f"SELECT name, (to_jsonb(series) - 'id' - 'run_id')::text FROM {OF_SERIES}",
    *(
        f"SELECT name, tag, (to_jsonb(own) - 'series_id' - 'labels_id')::text "
        f"FROM {OF_SERIES} JOIN tbwatch_{table} AS own ON series_id = series.id"
        for table in ("stretches", "curve", "rollups")
    ),
]


@pytest.fixture
def url(postgresql):
    return postgresql.make_database()


@pytest.fixture
def db(url):
    with closing(locate(url).connect()) as db:
        yield db


def alone(db, writes):
    return [write(db, *each) for each in writes]


def history(db, source, seed, store):
    """Each round's answers, and at last the tables."""
    rng, trainers = random.Random(seed), [Trainer(run) for run in ("a", "b", ODD)]
    receipts = [Receipt(f"{source} {number}") for number in range(3)]

    def flush(trainer):
        if rng.random() < 0.07:
            trainer.do_something_odd(rng)
        batch = trainer.flush(rng.choice([["x"], [ODD], ["x", ODD], [ODD, "x"]]))
        values = [rng.choice(NUMBERS) if rng.random() < 0.1 else rng.random() for _ in batch.tags]
        return replace(batch, source=source, value=array("d", values))

    for _ in range(25):
        writes = [
            LiveWrite([flush(trainer) for _ in range(rng.randint(1, 2))], rng.choice([*receipts, None]), None)
            for trainer in rng.sample(trainers, 3)
        ]
        yield [each.pruned for each in store(db, writes)]
        if rng.random() < 0.06:
            prune.delete_run(db, rng.choice(catalog.runs(db, source)), only_if_unchanged=False)
    yield [write(db, [], receipt).writes for receipt in receipts]
    for query in TABLES:
        yield sorted(map(repr, db.rows(f"{query} WHERE source = ?", source)))


def test_sharing_a_commit_changes_nothing_that_is_stored(db, monkeypatch):
    monkeypatch.setattr(rollups, "_FEWEST", 12)
    outcomes = []

    def together(db, writes):
        outcomes.extend(found := write_together(db, writes))
        return [written or write(db, *each) for written, each in zip(found, writes, strict=True)]

    for seed in range(4):
        found = [*history(db, f"shared {seed}", seed, together)]
        assert found == [*history(db, f"alone {seed}", seed, alone)]
    assert 0.2 < outcomes.count(None) / len(outcomes) < 0.8


def live(db, names):
    """For each name, a trainer that has begun, and a maker of its watcher's next write."""
    trainers = {name: Trainer(name) for name in names}
    for name, trainer in trainers.items():
        write(db, [trainer.flush("x"), trainer.flush("x")], Receipt(name))
    return lambda name, watcher=None, writes=1: LiveWrite(
        [trainers[name].flush("x")], Receipt(watcher or name, writes), None
    )


def test_a_write_that_is_stale_repeated_or_locked_out_is_left_and_the_others_are_stored(db, url):
    next_of = live(db, "abcdef")
    writes = [first := next_of("a"), first, first._replace(receipt=None), next_of("b", writes=2)]
    writes += [next_of("c"), next_of("d"), next_of("e", watcher="unknown", writes=0), next_of("f")]
    with psycopg.connect(url) as other:
        other.execute("SELECT FROM tbwatch_runs WHERE name = 'c' FOR UPDATE")
        other.execute("SELECT FROM tbwatch_watchers WHERE id = 'd' FOR UPDATE")
        assert write_together(db, writes) == [Written(2, 0), *[None] * 6, Written(2, 0)]
    assert db.rows("SELECT run FROM scalars WHERE step = 3 ORDER BY run") == [("a",), ("f",)]
    assert db.rows("SELECT id FROM tbwatch_watchers WHERE writes != 1 ORDER BY id") == [("a",), ("f",)]
    assert write_together(db, [first, LiveWrite([], Receipt("f", 2), None)]) == [None, Written(2, 0)]


def test_a_heartbeat_shares_a_commit_unless_its_runs_must_be_judged_anew(db):
    for watcher, run in [("usual", "a"), ("late", "b"), ("stale", "c"), ("outvoted", "d")]:
        write(db, [], Receipt(watcher), typed(verdict(run=run), watcher=watcher))
    write(db, [], None, typed(verdict("failed", "d", evidence=3), watcher="knowing"))
    db.change("UPDATE tbwatch_reporters SET valid_until = 0 WHERE watcher = 'late'")

    def beat(watcher, writes=1):
        heartbeat = Heartbeat(typed(watcher=watcher, valid_for=9000), admits="logs".__eq__)
        return LiveWrite([], Receipt(watcher, writes), heartbeat)

    beats = [beat("usual"), beat("late"), beat("stale", writes=2), beat("outvoted")]
    assert write_together(db, beats) == [Written(1, 0), None, None, None]
    query = """
        SELECT watcher, valid_for, is_watching FROM tbwatch_reporters
        WHERE valid_until - ? BETWEEN 8000 AND 9000
    """
    assert db.rows(query, db.now()) == [("usual", 9000, 1)]
