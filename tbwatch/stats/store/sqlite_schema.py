"""The store's tables in SQLite, and how each version leads to the next."""

import sqlite3
import time

from tbwatch.common.database import Schema, run_script
from tbwatch.model import recency
from tbwatch.stats.store.connection import KIND, as_float
from tbwatch.stats.store.views import create_views

# CROSS JOIN fixes the order of the loops: from the few names down to the many points.
_VIEWS = create_views(join="CROSS JOIN", value="CAST(value AS REAL)", labels="labels.json")

# Values have no declared type, because a REAL column turns -0.0 into 0.0.
_VERSION_1 = f"""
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
{_VIEWS}"""

# The new name stops a writer of version 1 that is still running, which would leave the summaries behind.
_SUMMARIES = """
ALTER TABLE tbwatch_runs ADD labels_id INTEGER REFERENCES tbwatch_labels;
ALTER TABLE tbwatch_runs ADD last_write REAL;
ALTER TABLE tbwatch_series ADD revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tbwatch_series ADD latest_file_id INTEGER REFERENCES tbwatch_files;
ALTER TABLE tbwatch_series ADD latest_step INTEGER;
ALTER TABLE tbwatch_series ADD latest_wall_time REAL;
ALTER TABLE tbwatch_series ADD latest_value;
ALTER TABLE tbwatch_files ADD last_crc INTEGER;
ALTER TABLE tbwatch_files RENAME last_offset TO last_byte_offset
"""
_SET_LATEST = """
UPDATE tbwatch_series
SET revision = 1, latest_file_id = ?, latest_step = ?, latest_wall_time = ?, latest_value = ?
WHERE id = ?
"""
# Version 1 has no time of writing, so the newest believable wall time stands in for it.
_SET_RUN = """
UPDATE tbwatch_runs SET labels_id = :labels, last_write = :written
WHERE id = :run AND (last_write IS NULL OR last_write < :written)
"""


def _add_summaries(db: sqlite3.Connection) -> None:
    """Version 2 keeps what the lists of runs and latest values need, so that they read no points."""
    run_script(db, _SUMMARIES)
    now = time.time()
    for series_id, run_id in db.execute("SELECT id, run_id FROM tbwatch_series").fetchall():
        if lasts := _last_of_each_file(db, series_id, run_id, now):
            (written, _), labels_id, *latest = max(lasts)
            db.execute(_SET_LATEST, (*latest, series_id))
            db.execute(
                _SET_RUN, {"labels": labels_id, "written": written if written > 0 else None, "run": run_id}
            )


def _last_of_each_file(
    db: sqlite3.Connection, series_id: int, run_id: int, now: float
) -> list[tuple[tuple[float, str], int, int, int, float | None, float | None]]:
    files = db.execute("SELECT id, name, generation FROM tbwatch_files WHERE run_id = ?", (run_id,))
    return [
        (recency(as_float(wall_time), name, now), labels_id, file_id, step, wall_time, value)
        for file_id, name, generation in files.fetchall()
        for labels_id, step, wall_time, value in db.execute(
            "SELECT labels_id, step, wall_time, value FROM tbwatch_points "
            "WHERE series_id = ? AND file_id = ? "
            f"ORDER BY {'generation DESC, ' if generation else ''}byte_offset DESC, ordinal DESC LIMIT 1",
            (series_id, file_id),
        )
    ]


SCHEMA = Schema(KIND, _VERSION_1, [_add_summaries])
