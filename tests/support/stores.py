"""The SQL store in either database: batches for it, its backups, and what a watcher says of it."""

import os
import sqlite3
from array import array
from contextlib import closing
from pathlib import Path

import pytest

from tbwatch import Batch
from tests.support import outputs, postgresql
from tests.support.events import EPOCH, A
from tests.support.outputs import copy_sqlite, sink_of, sql_rows
from tests.support.postgresql import query


def made(steps, content=0, tag="loss", per_record=1, **fields):
    """Each point's value names its content and its place."""
    count = range(len(steps))
    columns = {
        "tag_index": array("i", [0] * len(steps)),
        "step": array("q", steps),
        "wall_time": array("d", [EPOCH + row for row in count]),
        "value": array("d", [1000 * content + row for row in count]),
        "byte_offset": array("q", [50 * (row // per_record) for row in count]),
        "ordinal": array("I", [row % per_record for row in count]),
        "crc": array("I", [1000 * content + row // per_record for row in count]),
    }
    usual = {"source": "logs", "run": "run", "file": A, "modified": EPOCH, "labels": {}, "tags": [tag]}
    return Batch(**usual | columns | fields)


def is_postgresql(database):
    return database.startswith("postgresql://")


def ask(database, sql):
    return query(database, sql) if is_postgresql(database) else outputs.query(database, sql)


def change(database, script):
    if is_postgresql(database):
        query(database, script)
    else:
        with closing(sqlite3.connect(database)) as db:
            db.executescript(script)


def contents(database):
    """All that a command could change: a dump, or each file in the SQLite file's directory."""
    if is_postgresql(database):
        return postgresql.dump(database)
    with os.scandir(os.path.dirname(database)) as entries:
        return {entry.name: Path(entry).read_bytes() for entry in entries}


def span(first, last):
    return list(range(first, last + 1))


def delivered(watcher):
    return watcher.metric("tbwatch_points_delivered_total")


def warnings(*watchers):
    """Apart from those of the outage, while the database is away."""
    return [event for watcher in watchers for event in watcher.problems() if event != "sink_failing"]


class StoreUnderTest:
    """A database, and the way in which watchers reach it."""

    def __init__(self, database, api, directory):
        self.database, self.api, self._directory = database, api, directory
        self.sink = f"--sink=stats:{api.url}" if api else sink_of(database)
        self._is_sqlite = not is_postgresql(database)

    def steps(self, run="run", view="scalars"):
        return sorted(row["step"] for row in sql_rows(self.database, view) if row["run"] == run)

    def back_up(self):
        if not self._is_sqlite:
            return postgresql.dump(self.database)
        backup = self._directory / f"backup-{len(list(self._directory.glob('backup-*.db')))}.db"
        copy_sqlite(self.database, backup)
        return backup

    def restore(self, backup):
        if self._is_sqlite:
            copy_sqlite(backup, self.database)
            return
        # Under another name first: a database that is empty for a moment would be a new one.
        server, _, name = self.database.rpartition("/")
        query(f"{server}/postgres", f"CREATE DATABASE {name}_restored")
        query(f"{self.database}_restored", backup)
        query(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
        query(f"{server}/postgres", f"ALTER DATABASE {name}_restored RENAME TO {name}")


_SERVER = pytest.param("server on sqlite", marks=pytest.mark.slow)
three_ways = pytest.mark.parametrize("store", ["sqlite", "postgresql", _SERVER], indirect=True)
on_sqlite = pytest.mark.parametrize("store", ["sqlite", _SERVER], indirect=True)
