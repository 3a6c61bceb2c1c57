"""The state directory: cursors per sink and file, sizes by path, and what was already reported."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tbwatch.common.database import (
    NewerDatabase,
    Schema,
    UnusableDatabase,
    is_damage,
    open_database,
    run_script,
    transaction,
)
from tbwatch.errors import ConfigError, StateError, explain, sqlite_code
from tbwatch.model import Cursor, FileInfo, Receipt, parent, run_name


def _add_receipts(db: sqlite3.Connection) -> None:
    run_script(
        db,
        """
ALTER TABLE sinks ADD watcher TEXT;
ALTER TABLE sinks ADD writes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sinks ADD was_reset INTEGER NOT NULL DEFAULT 0
""",
    )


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
    [_add_receipts],
)
_SAVE_RECEIPT = "UPDATE sinks SET writes = ? WHERE watcher = ?"
_FEEDS_OF_SOURCE = "(SELECT id FROM feeds WHERE source = ?)"


class KnownSink(NamedTuple):
    id: int
    kind: str
    target: str
    name: str


class Excerpt(NamedTuple):
    """The rows about some of a source's files, by table, for a pass over them elsewhere."""

    source: str = ""
    paths: Sequence[str] = ()
    sinks: Sequence[Any] = ()
    feeds: Sequence[Any] = ()
    cursors: Sequence[Any] = ()
    declared: Sequence[Any] = ()
    reports: Sequence[Any] = ()


class State:
    """Safe to share between threads. Every failure is a StateError."""

    def __init__(self, directory: str | None) -> None:
        """Open and lock `directory`; with None, keep everything in memory."""
        self._directory = directory
        self._mutex = threading.RLock()
        self._lock: sqlite3.Connection | None = None
        with self._guarded():
            if directory:
                self._lock = _lock(directory)
            try:
                self._db = _open(os.path.join(directory, "state.db") if directory else ":memory:")
            except BaseException:
                self._unlock()
                raise

    @staticmethod
    def exists(directory: str) -> bool:
        try:
            os.stat(os.path.join(directory, "state.db"))
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise StateError(describe_fault(error, directory)) from None
        return True

    def close(self) -> None:
        with self._mutex:
            self._db.close()
            self._unlock()

    # Sinks

    def sinks(self) -> list[KnownSink]:
        rows = self._rows("SELECT id, kind, target, name FROM sinks ORDER BY id")
        return [KnownSink(id, kind, os.fsdecode(target), name) for id, kind, target, name in rows]

    def register_sink(self, kind: str, target: str, name: str) -> int:
        key = (kind, os.fsencode(target))
        with self._writing():
            if not self._db.execute(
                "UPDATE sinks SET name = ? WHERE kind = ? AND target = ?", (name, *key)
            ).rowcount:
                self._db.execute("INSERT INTO sinks (kind, target, name) VALUES (?, ?, ?)", (*key, name))
            name_it = "UPDATE sinks SET watcher = ? WHERE kind = ? AND target = ? AND watcher IS NULL"
            self._db.execute(name_it, (uuid.uuid4().hex, *key))
            return int(self._rows("SELECT id FROM sinks WHERE kind = ? AND target = ?", *key)[0][0])

    def reset_sink(self, sink: KnownSink) -> None:
        """Forget all of it, but that it was reset: a store then takes back the runs that were pruned."""
        with self._writing():
            self._db.execute("DELETE FROM sinks WHERE id = ?", (sink.id,))
            insert = "INSERT INTO sinks (kind, target, name, was_reset) VALUES (?, ?, ?, 1)"
            self._db.execute(insert, (sink.kind, os.fsencode(sink.target), sink.name))
        self._sync()

    def receipt(self, sink: int) -> Receipt:
        ((watcher, writes, was_reset),) = self._rows(
            "SELECT watcher, writes, was_reset FROM sinks WHERE id = ?", sink
        )
        return Receipt(watcher, writes, bool(was_reset))

    def save_receipt(self, receipt: Receipt) -> None:
        with self._writing():
            self._db.execute(_SAVE_RECEIPT, (receipt.writes, receipt.watcher))

    def store_id(self, sink: int) -> str | None:
        store_id: str | None = self._rows("SELECT store_id FROM sinks WHERE id = ?", sink)[0][0]
        return store_id

    def adopt_store(self, sink: int, store_id: str) -> bool:
        """Note the id of the sink's store. If it is a new one, forget the sink's progress and say so."""
        with self._writing():
            if self.store_id(sink) == store_id:
                return False
            self._forget_progress(sink)
            self._db.execute("UPDATE sinks SET store_id = ?, writes = 0 WHERE id = ?", (store_id, sink))
        self._sync()
        return True

    def forget_progress(self, sink: int) -> None:
        with self._writing():
            self._forget_progress(sink)
        self._sync()

    def register_feed(self, sink: int, source: str, selection: str) -> tuple[int, str | None]:
        """The feed's id, and the selection that it had before; None if it is new."""
        with self._writing():
            for feed, before in self._rows(
                "SELECT id, selection FROM feeds WHERE sink = ? AND source = ?", sink, source
            ):
                self._db.execute("UPDATE feeds SET selection = ? WHERE id = ?", (selection, feed))
                return feed, before
            insert = "INSERT INTO feeds (sink, source, selection) VALUES (?, ?, ?)"
            return self._db.execute(insert, (sink, source, selection)).lastrowid or 0, None

    # Progress

    def cursor(self, feed: int, path: str) -> Cursor:
        query = "SELECT byte_offset, anchor, head, size, version FROM cursors WHERE feed = ? AND path = ?"
        rows = self._rows(query, feed, os.fsencode(path))
        return Cursor(*rows[0]) if rows else Cursor()

    def has_progress(self, feed: int) -> bool:
        return bool(self._rows("SELECT 1 FROM cursors WHERE feed = ? LIMIT 1", feed))

    def declared(self, feed: int, run: str) -> set[str]:
        return {
            tag for (tag,) in self._rows("SELECT tag FROM declared WHERE feed = ? AND run = ?", feed, run)
        }

    def commit(
        self,
        cursors: Iterable[tuple[int, str, Cursor]],
        declared: Iterable[tuple[int, str, str]],
        receipt: Receipt | None = None,
    ) -> None:
        """Store cursors by feed and path, the tags by feed and run that they have passed, and a receipt."""
        with self._writing():
            if receipt:
                self._db.execute(_SAVE_RECEIPT, (receipt.writes, receipt.watcher))
            self._db.executemany(
                "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, ?, ?, ?)",
                ((feed, os.fsencode(path), *cursor) for feed, path, cursor in cursors),
            )
            self._db.executemany("INSERT OR IGNORE INTO declared VALUES (?, ?, ?)", declared)

    # Files

    def files(self, source: str) -> list[tuple[FileInfo, float | None]]:
        """Each file as it was last seen, and since when it is gone."""
        rows = self._rows(
            "SELECT path, size, version, modified, gone_since FROM files WHERE source = ?", source
        )
        return [(FileInfo(os.fsdecode(row[0]), *row[1:4]), row[4]) for row in rows]

    def save_files(self, source: str, files: Iterable[tuple[FileInfo, float | None]]) -> None:
        with self._writing():
            self._db.executemany(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
                ((source, os.fsencode(file.path), *file[1:], gone_since) for file, gone_since in files),
            )

    def forget_files(self, source: str, paths: Iterable[str], emptied_runs: Iterable[str]) -> None:
        keys = [(source, os.fsencode(path)) for path in paths]
        with self._writing():
            self._db.executemany("DELETE FROM files WHERE source = ? AND path = ?", keys)
            self._db.executemany("DELETE FROM reports WHERE source = ? AND path = ?", keys)
            self._db.executemany(f"DELETE FROM cursors WHERE feed IN {_FEEDS_OF_SOURCE} AND path = ?", keys)
            self._db.executemany(
                f"DELETE FROM declared WHERE feed IN {_FEEDS_OF_SOURCE} AND run = ?",
                ((source, run) for run in emptied_runs),
            )

    # Reports

    def add_report(self, source: str, path: str, event: str, key: str, *, alone: bool = False) -> bool:
        """Note a report, and say whether it is new. A new one that stands `alone` drops the file's others."""
        row = (source, os.fsencode(path), event, key)
        with self._mutex:
            if self.has_report(source, path, event, key):
                return False
            with self._writing():
                if alone:
                    self._db.execute("DELETE FROM reports WHERE source = ? AND path = ?", row[:2])
                self._db.execute("INSERT INTO reports VALUES (?, ?, ?, ?)", row)
            return True

    def has_report(self, source: str, path: str, event: str, key: str) -> bool:
        query = "SELECT 1 FROM reports WHERE source = ? AND path = ? AND event = ? AND key = ?"
        return bool(self._rows(query, source, os.fsencode(path), event, key))

    def reports_after(self, source: str, path: str, event: str) -> list[tuple[str, str]]:
        """The path and key of each such report on a file that sorts after `path`."""
        query = "SELECT path, key FROM reports WHERE source = ? AND path > ? AND event = ?"
        return [(os.fsdecode(row[0]), row[1]) for row in self._rows(query, source, os.fsencode(path), event)]

    # Excerpts

    def excerpt(self, source: str, paths: Sequence[str]) -> Excerpt:
        def rows(table: str, condition: str, keys: Iterable[object]) -> list[Any]:
            query = f"SELECT * FROM {table} WHERE {condition}"
            return [row for key in keys for row in self._rows(query, source, key)]

        stored, runs = list(map(os.fsencode, paths)), {run_name(parent(path)) for path in paths}
        return Excerpt(
            source,
            paths,
            sinks=self._rows("SELECT * FROM sinks"),
            feeds=self._rows("SELECT * FROM feeds WHERE source = ?", source),
            cursors=rows("cursors", f"feed IN {_FEEDS_OF_SOURCE} AND path = ?", stored),
            declared=rows("declared", f"feed IN {_FEEDS_OF_SOURCE} AND run = ?", runs),
            reports=rows("reports", "source = ? AND path = ?", stored),
        )

    def absorb(self, excerpt: Excerpt) -> None:
        """Take its rows in the place of ours. Sinks and feeds that are here already stay as they are."""
        with self._writing():
            keys = [(excerpt.source, os.fsencode(path)) for path in excerpt.paths]
            self._db.executemany("DELETE FROM reports WHERE source = ? AND path = ?", keys)
            for table in ("sinks", "feeds", "cursors", "declared", "reports"):
                insert = f"INSERT OR {'REPLACE' if table == 'cursors' else 'IGNORE'} INTO {table}"
                for row in getattr(excerpt, table):
                    self._db.execute(f"{insert} VALUES ({', '.join('?' * len(row))})", row)

    def _forget_progress(self, sink: int) -> None:
        for table in ("cursors", "declared"):
            self._db.execute(
                f"DELETE FROM {table} WHERE feed IN (SELECT id FROM feeds WHERE sink = ?)", (sink,)
            )

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, parameters).fetchall()

    def _sync(self) -> None:
        """A lost commit only repeats points, except one that forgets progress: that must reach the disk."""
        self._rows("PRAGMA wal_checkpoint(FULL)")

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._guarded(), transaction(self._db):
            yield

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        except (OSError, sqlite3.Error, UnusableDatabase) as error:
            raise StateError(describe_fault(error, self._directory)) from error


def _lock(directory: str) -> sqlite3.Connection:
    """SQLite's own file lock: the same on every platform, and gone with the process."""
    if os.path.isfile(directory):
        raise ConfigError(f"The state directory {directory} is a file. Give --state a directory.")
    os.makedirs(directory, exist_ok=True)
    lock = sqlite3.connect(
        os.path.join(directory, "lock"), isolation_level=None, check_same_thread=False, timeout=0.2
    )
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if sqlite_code(error) != "SQLITE_BUSY":
            raise
        raise StateError(
            f"The state directory {directory} is locked by another tbwatch. "
            "Stop that one first. To run beside it, give another --state."
        ) from None
    return lock


def _open(path: str) -> sqlite3.Connection:
    db, _ = open_database(path, SCHEMA, durable=False, verify=True)
    db.execute("PRAGMA foreign_keys = ON")
    return db


def describe_fault(error: Exception, directory: str | None) -> str:
    start_anew = (
        "Restore it, or move it away to start anew: everything is then sent again, "
        "which repeats rows in jsonl and csv but not in sqlite."
    )
    if isinstance(error, NewerDatabase):
        return f"The state in {directory} {error}. Upgrade tbwatch, or give another --state."
    if isinstance(error, UnusableDatabase):
        return f"The state in {directory} {error}. {start_anew}"
    if isinstance(error, sqlite3.Error) and is_damage(error):
        return f"The state in {directory} is damaged ({error}). {start_anew}"
    return f"Cannot use the state directory {directory}: {explain(error)}"
