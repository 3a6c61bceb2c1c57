"""The sink `sqlite:FILE`: every point exactly once, behind the views `scalars` and `curves`."""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, repeat

from tbwatch.database import NewerDatabase, Schema, UnusableDatabase, open_database, transaction
from tbwatch.errors import ConfigError
from tbwatch.model import Batch, labels_json
from tbwatch.sinks.checks import file_target, refuse_unknown_options
from tbwatch.sinks.protocol import STANDARD_OUTPUT, SinkContext

_COLUMNS = """
    runs.source AS source, runs.name AS run, series.tag AS tag, step, wall_time,
    CAST(value AS REAL) AS value, files.name AS file, byte_offset, ordinal, crc, labels.json AS labels
"""
# CROSS JOIN fixes the order of the loops: from the few names down to the many points.
_JOINED = """
    tbwatch_runs AS runs
    CROSS JOIN tbwatch_series AS series ON series.run_id = runs.id
    CROSS JOIN tbwatch_points AS points ON points.series_id = series.id
    CROSS JOIN tbwatch_files AS files ON files.id = points.file_id
    CROSS JOIN tbwatch_labels AS labels ON labels.id = points.labels_id
"""

# A file's generation rises when it is replaced, so (generation, byte_offset, ordinal) is the order of
# writing. `value` has no declared type, because a REAL column turns -0.0 into 0.0.
_SCHEMA = Schema(
    "scalars",
    1,
    f"""
CREATE TABLE tbwatch_runs (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, name TEXT NOT NULL, UNIQUE (source, name)
);
CREATE TABLE tbwatch_series (
    id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL REFERENCES tbwatch_runs, tag TEXT NOT NULL,
    UNIQUE (run_id, tag)
);
CREATE TABLE tbwatch_files (
    id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL REFERENCES tbwatch_runs, name TEXT NOT NULL,
    generation INTEGER NOT NULL DEFAULT 0, last_offset INTEGER NOT NULL DEFAULT -1, UNIQUE (run_id, name)
);
CREATE TABLE tbwatch_labels (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);
CREATE TABLE tbwatch_points (
    series_id INTEGER REFERENCES tbwatch_series, file_id INTEGER REFERENCES tbwatch_files,
    byte_offset INTEGER, ordinal INTEGER, crc INTEGER, generation INTEGER NOT NULL,
    labels_id INTEGER NOT NULL REFERENCES tbwatch_labels, step INTEGER NOT NULL, wall_time REAL, value,
    PRIMARY KEY (series_id, file_id, byte_offset, ordinal, crc)
) WITHOUT ROWID;
CREATE VIEW scalars AS SELECT {_COLUMNS} FROM {_JOINED};
CREATE VIEW curves AS
SELECT source, run, tag, step, wall_time, value, file, byte_offset, ordinal, crc, labels
FROM (
    SELECT {_COLUMNS}, min(step) OVER (
        PARTITION BY runs.source, runs.name, series.tag
        ORDER BY files.name DESC, points.generation DESC, byte_offset DESC, ordinal DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS lowest_later_step
    FROM {_JOINED}
)
WHERE lowest_later_step IS NULL OR step < lowest_later_step
""",
)

_INSERT = "INSERT OR REPLACE INTO tbwatch_points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_RELABEL = """
UPDATE tbwatch_points SET labels_id = ?7
WHERE series_id = ?1 AND file_id = ?2 AND byte_offset = ?3 AND ordinal = ?4 AND crc = ?5 AND generation = ?6
"""


class SqliteSink:
    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        if context.target in (STANDARD_OUTPUT, ":memory:"):
            raise ConfigError("a database needs a file. Write it as in sqlite:tbwatch.db.")
        self.target = file_target(context, "sqlite:tbwatch.db")
        self._db: sqlite3.Connection | None = None

    def open(self) -> str:
        try:
            self._db, database_id = open_database(self.target, _SCHEMA, durable=True)
        except UnusableDatabase as error:
            remedy = (
                "Upgrade tbwatch"
                if isinstance(error, NewerDatabase)
                else "Move it away to have it filled anew"
            )
            raise ConfigError(f"{self.target} {error}. {remedy}, or name another file.") from None
        self._opened = os.stat(self.target)
        return database_id

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._db
        with transaction(self._db):
            for batch in batches:
                _store(self._db, batch)
        # SQLite goes on writing to a file that has no name any more.
        if not (os.path.exists(self.target) and os.path.samestat(self._opened, os.stat(self.target))):
            raise OSError(
                "the file was deleted or replaced. It will be opened again, and filled if it is new"
            )

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None


def _store(db: sqlite3.Connection, batch: Batch) -> None:
    run_id = _id_of(db, "runs", source=batch.source, name=batch.run)
    file_id = _id_of(db, "files", run_id=run_id, name=batch.file)
    labels_id = _id_of(db, "labels", json=labels_json(batch.labels))
    series_ids = [_id_of(db, "series", run_id=run_id, tag=tag) for tag in batch.tags]
    query = "SELECT generation, last_offset FROM tbwatch_files WHERE id = ?"
    generation, last_offset = db.execute(query, (file_id,)).fetchone()

    def rows(*more: Sequence[float]) -> Iterator[tuple[float, ...]]:
        series = map(series_ids.__getitem__, batch.tag_index)
        key = (series, repeat(file_id), batch.byte_offset, batch.ordinal, batch.crc)
        return zip(*key, repeat(generation), repeat(labels_id), *more, strict=False)

    # A batch that goes back in its file is a repeat, or else the start of other content.
    repeated = bisect_right(batch.byte_offset, last_offset)
    if repeated and db.executemany(_RELABEL, islice(rows(), repeated)).rowcount < repeated:
        generation, repeated = generation + 1, 0
    if repeated < len(batch):
        db.executemany(_INSERT, islice(rows(batch.step, batch.wall_time, batch.value), repeated, None))
        update = "UPDATE tbwatch_files SET generation = ?, last_offset = ? WHERE id = ?"
        db.execute(update, (generation, batch.byte_offset[-1], file_id))


def _id_of(db: sqlite3.Connection, table: str, **columns: object) -> int:
    """The id of the row with these values, which is made if need be."""
    values = tuple(columns.values())
    condition = " AND ".join(f"{name} = ?" for name in columns)
    for (found,) in db.execute(f"SELECT id FROM tbwatch_{table} WHERE {condition}", values):
        return int(found)
    insert = f"INSERT INTO tbwatch_{table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(values))})"
    return db.execute(insert, values).lastrowid or 0
