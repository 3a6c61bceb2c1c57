"""The tables of `state.db`, and the step from each format to the next."""

import os
import sqlite3

from tbwatch.common.database import Schema, run_script
from tbwatch.common.text import natural_order
from tbwatch.model import FileInfo


def _add_receipts(db: sqlite3.Connection) -> None:
    run_script(
        db,
        """
ALTER TABLE sinks ADD watcher TEXT;
ALTER TABLE sinks ADD writes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sinks ADD was_reset INTEGER NOT NULL DEFAULT 0
""",
    )


def _add_places(db: sqlite3.Connection) -> None:
    """A sink that may be shared has had the bare path as the source's name, so that name stays."""
    run_script(
        db,
        """
ALTER TABLE feeds ADD sent_as TEXT;
UPDATE feeds SET sent_as = source;
CREATE TABLE home (path BLOB NOT NULL);
CREATE TABLE logdirs (source TEXT PRIMARY KEY, shared_name TEXT, path BLOB NOT NULL, real_path BLOB NOT NULL)
""",
    )
    query = "SELECT 1 FROM sinks WHERE kind NOT IN ('sqlite', 'jsonl', 'csv', 'prometheus')"
    was_shared = db.execute(query).fetchone()
    for (source,) in db.execute("SELECT source FROM feeds UNION SELECT source FROM files").fetchall():
        if os.path.isabs(source):
            row = (source, source if was_shared else None, source.encode(), source.encode())
            db.execute("INSERT INTO logdirs VALUES (?, ?, ?, ?)", row)


def _add_digests(db: sqlite3.Connection) -> None:
    """Where a tag was left out, its declaration is known to be no earlier than that file."""
    run_script(
        db,
        """
ALTER TABLE sinks ADD absent_since REAL;
ALTER TABLE cursors ADD digest INTEGER;
ALTER TABLE cursors ADD hole INTEGER;
ALTER TABLE cursors ADD has_left_out INTEGER NOT NULL DEFAULT 0;
CREATE INDEX cursors_with_left_out ON cursors (feed, path) WHERE has_left_out;
ALTER TABLE declared ADD file TEXT NOT NULL DEFAULT ''
""",
    )
    left_out = db.execute(
        "SELECT id, path, key FROM reports JOIN feeds USING (source) WHERE event = 'undeclared_tag'"
    )
    files = [(FileInfo(os.fsdecode(path), 0, "", 0), feed, path, tag) for feed, path, tag in left_out]
    for file, feed, path, tag in sorted(files, key=lambda row: natural_order(row[0].name)):
        db.execute("UPDATE cursors SET has_left_out = 1 WHERE feed = ? AND path = ?", (feed, path))
        place_it = "UPDATE declared SET file = ? WHERE feed = ? AND run = ? AND tag = ?"
        db.execute(place_it, (file.name, feed, file.run, tag))


def _add_reports(db: sqlite3.Connection) -> None:
    """The revision of the last verdict that each sink has had."""
    db.execute("ALTER TABLE sinks ADD reported INTEGER NOT NULL DEFAULT 0")


def _add_renames(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE renames (source TEXT, old BLOB, new BLOB NOT NULL, PRIMARY KEY (source, old))")


# Paths are BLOBs, since file names need not be UTF-8. A feed is one source as one sink gets it.
SCHEMA = Schema(
    "state",
    """
CREATE TABLE sinks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, target BLOB NOT NULL, name TEXT NOT NULL,
    store_id TEXT, UNIQUE (kind, target)
);
CREATE TABLE feeds (
    id INTEGER PRIMARY KEY, sink INTEGER NOT NULL REFERENCES sinks ON DELETE CASCADE,
    source TEXT NOT NULL, selection TEXT NOT NULL, UNIQUE (sink, source)
);
CREATE TABLE cursors (
    feed INTEGER REFERENCES feeds ON DELETE CASCADE, path BLOB, byte_offset INTEGER NOT NULL,
    anchor BLOB NOT NULL, head BLOB NOT NULL, size INTEGER NOT NULL, version TEXT NOT NULL,
    PRIMARY KEY (feed, path)
) WITHOUT ROWID;
CREATE TABLE declared (
    feed INTEGER REFERENCES feeds ON DELETE CASCADE, run TEXT, tag TEXT, PRIMARY KEY (feed, run, tag)
) WITHOUT ROWID;
CREATE TABLE files (
    source TEXT, path BLOB, size INTEGER NOT NULL, version TEXT NOT NULL, modified REAL NOT NULL,
    gone_since REAL, PRIMARY KEY (source, path)
) WITHOUT ROWID;
CREATE TABLE reports (
    source TEXT, path BLOB, event TEXT, key TEXT, PRIMARY KEY (source, path, event, key)
) WITHOUT ROWID
""",
    [_add_receipts, _add_places, _add_digests, _add_reports, _add_renames],
)
