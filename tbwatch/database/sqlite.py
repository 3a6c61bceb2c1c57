"""The store in a SQLite file."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import iadd

from tbwatch.common.database import UnusableDatabase, configure, connect, connect_to_read, damage_named
from tbwatch.database import opening
from tbwatch.database.connection import Connection, Row
from tbwatch.database.schema import POINT, Dialect
from tbwatch.database.sqlite_file import OpenFile, remove_orphaned_log
from tbwatch.errors import ConfigError

_DIALECT = Dialect(
    version=5,
    uses_inbox=True,
    first_tables="""
CREATE TABLE tbwatch_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE tbwatch_labels (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);
CREATE TABLE tbwatch_runs (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, name TEXT NOT NULL,
    labels_id INTEGER REFERENCES tbwatch_labels, last_write REAL, UNIQUE (source, name)
)""",
    name_indexes="""
CREATE UNIQUE INDEX tbwatch_series_by_tag ON tbwatch_series (run_id, tag);
CREATE UNIQUE INDEX tbwatch_files_by_name ON tbwatch_files (run_id, name, generation);
CREATE INDEX tbwatch_pruned_by_run ON tbwatch_pruned (source, run)""",
    id="INTEGER PRIMARY KEY",
    serial="INTEGER PRIMARY KEY AUTOINCREMENT",
    integer="INTEGER",
    real="REAL",
    value="",  # A REAL column would turn -0.0 into 0.0.
    text="TEXT",
    blob="BLOB",
    clustered=" WITHOUT ROWID",
    by_text="",
    is_run="runs.source = ? AND runs.name = ?",
    join="CROSS JOIN",  # Fixes the order of the loops: from the few names down to the many points.
    # The + keeps SQLite from first reading the whole table into an index of its own.
    points_of_series="{} AS points ON points.series_id = series.id AND +points.labels_id = labels.id",
    seldom="{}",
    shown_value="CAST(value AS REAL)",
    shown_labels="labels.json",
    hparams="""
CASE WHEN pairs.type IN ('true', 'false') THEN pairs.type ELSE pairs.atom END AS value,
CASE WHEN pairs.type IN ('true', 'false') THEN 'boolean'
    WHEN pairs.type IN ('integer', 'real') THEN 'number' ELSE pairs.type END AS type,
CAST(CASE WHEN pairs.type IN ('integer', 'real') THEN pairs.atom END AS REAL) AS number""",
    pairs="json_each(stored.json) AS pairs",
    now="(julianday('now') - 2440587.5) * 86400",
)
_PUT = f"INSERT INTO {{}} ({POINT}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_SHORT_ROW = "(?, ?, ?, ?, ?, ?, ?)"
# Running a statement costs more than storing a row. Older SQLite takes 999 parameters.
_PUT_MANY = {
    count: f"INSERT INTO {{}} ({POINT}) SELECT *, ?, ?, ? FROM (VALUES {', '.join([_SHORT_ROW] * count)})"
    for count in (128, 16)
}
_FEWEST_AT_ONCE = min(_PUT_MANY)


class Sqlite:
    writers, writes_together = 1, False

    def __init__(self, path: str) -> None:
        self.target = path

    def connect(self, *, create: bool = True, read_only: bool = False) -> Connection:
        if not create and not os.path.exists(self.target):
            raise ConfigError(f"{self.target} does not exist. Check the path.")
        try:
            return self._open_to_read() if read_only else self._open(create)
        except UnusableDatabase as error:
            remedy = "Move it away to have it filled anew" if create else "Check the path"
            raise opening.refusal(self.target, error, remedy, "file") from None

    def _open_to_read(self) -> Connection:
        with damage_named(raw := connect_to_read(self.target)):
            opening.identify(db := _SqliteConnection(raw, OpenFile(raw, self.target)), must_exist=True)
            return db

    def _open(self, create: bool) -> Connection:
        remove_orphaned_log(self.target)
        with damage_named(raw := connect(self.target)):
            db = _SqliteConnection(raw, file := OpenFile(raw, self.target))
            has_tables = opening.identify(db, must_exist=not create)
            configure(raw, self.target, durable=True)
            file.note_log()
            raw.execute("PRAGMA temp_store = MEMORY")  # Else each long INSERT writes its undo log to a file.
            raw.execute("PRAGMA secure_delete = FAST")  # Else each page that is freed is written once more.
            opening.bring_up_to_date(db, self.target, has_tables=has_tables)
            file.note_log()
            return db


class _SqliteConnection(Connection):
    dialect = _DIALECT
    for_update = ""  # A writer has the whole file.

    def __init__(self, db: sqlite3.Connection, file: OpenFile) -> None:
        self._db, self._file = db, file

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        self._file.check()
        changes = self._db.total_changes
        self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self._db:  # Commits, or rolls back.
            yield
        if writes:
            self._file.check()
            self._file.written(self._db.total_changes - changes)

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return self._db.execute(sql, parameters).fetchall()

    def numbers(self, sql: str, *parameters: object) -> Iterable[Row]:
        return self._db.execute(sql, parameters)

    def change(self, sql: str, *parameters: object) -> int:
        return self._db.execute(sql, parameters).rowcount

    def change_each(self, sql: str, parameters: Iterable[Sequence[object]]) -> None:
        self._db.executemany(sql, parameters)

    def put_points(self, table: str, points: Sequence[Row]) -> None:
        self._db.executemany(_PUT.format(table), points)

    def put_placed(self, table: str, parts: Iterable[tuple[Sequence[Row], Row]]) -> None:
        rest: list[Row] = []
        for points, place in parts:
            start = 0
            for count, insert in _PUT_MANY.items() if len(points) >= _FEWEST_AT_ONCE else ():
                if starts := range(start, len(points) - count + 1, count):
                    blocks = (reduce(iadd, points[at : at + count], list(place)) for at in starts)
                    self._db.executemany(insert.format(table), blocks)
                    start = starts[-1] + count
            for point in points[start:]:
                rest.append(point + place)
        self.put_points(table, rest)

    def has_table(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def is_taken(self, name: str) -> bool:
        return bool(
            self.rows("SELECT 1 FROM sqlite_master WHERE lower(name) = ? AND type != 'trigger'", name)
        )

    def view_query(self, name: str) -> str:
        return self.one("SELECT sql FROM sqlite_master WHERE type = 'view' AND name = ?", name) or ""

    def lock_schema(self) -> None:
        """A writer has the whole file."""

    def supersede(self, renamed: dict[str, str], script: Sequence[str]) -> None:
        # Else SQLite checks every view, and a user's may call a function that only their program has.
        self.change("PRAGMA legacy_alter_table = ON")
        for old, new in renamed.items():
            self.change(f"ALTER TABLE {old} RENAME TO {new}")
        for name, sql in self.rows("SELECT name, sql FROM sqlite_master WHERE name IN ('scalars', 'curves')"):
            self.change(f"DROP VIEW {name}")
            self.change(re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), sql))
        self.extend(script)

    def extend(self, script: Sequence[str]) -> None:
        for statement in script:
            self.change(statement)

    def replace_view(self, name: str, query: str) -> None:
        self.change(f"DROP VIEW IF EXISTS {name}")
        self.change(f"CREATE VIEW {name} AS {query}")

    def rest(self) -> None:
        self._file.rest()

    def close(self) -> None:
        self._file.close()
