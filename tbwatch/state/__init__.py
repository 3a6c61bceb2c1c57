"""The state directory: cursors per sink and file, sizes by path, and the findings that were said."""

import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from tbwatch.common.database import transaction
from tbwatch.errors import StateError
from tbwatch.model import Cursor, FileInfo, Receipt, parent, run_name
from tbwatch.state.directory import StateDirectory, describe_fault, guarded, open_state

HEALTH = "tbwatch.health"  # The kind of the sink that judges the runs. No user can name it, or is shown it.
USERS_SINKS = f"SELECT id, kind, target, name FROM sinks WHERE kind != '{HEALTH}' ORDER BY id"

_SAVE_RECEIPT = "UPDATE sinks SET writes = ? WHERE watcher = ?"
_SAVE_REPORTED = "UPDATE sinks SET reported = ? WHERE id = ?"
_AT_THE_START = Cursor()
_FEEDS_OF_SOURCE = "(SELECT id FROM feeds WHERE source = ?)"


class KnownSink(NamedTuple):
    id: int
    kind: str
    target: str
    name: str


class KnownLogdir(NamedTuple):
    """A source on disk that the user has not named, and where it was at the last start."""

    source: str
    shared_name: str | None  # None only until its first start on this format.
    path: str
    real_path: str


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
        self._path = directory
        self._mutex = threading.RLock()
        with self._guarded():
            self._directory = StateDirectory(directory) if directory else None
            try:
                self._db = self._directory.open_database() if self._directory else open_state(":memory:")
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

    @property
    def is_locked(self) -> bool:
        """Whether the directory is still this process's."""
        return self._directory is not None and self._directory.is_locked

    def restore_if_deleted(self) -> bool:
        """Write the directory anew, from the files that are still open. True if that was needed."""
        with self._guarded():
            if not (self._directory and self._directory.is_deleted()):
                return False
            self._db = self._directory.restore(self._db)
            return True

    # Places

    def home(self) -> str | None:
        """Where the state directory was at the last start."""
        return next((os.fsdecode(path) for (path,) in self._rows("SELECT path FROM home")), None)

    def logdirs(self) -> list[KnownLogdir]:
        rows = self._rows("SELECT * FROM logdirs ORDER BY real_path")
        return [KnownLogdir(source, name, *map(os.fsdecode, paths)) for source, name, *paths in rows]

    def save_places(self, home: str, logdirs: Iterable[KnownLogdir], targets: Mapping[int, str]) -> None:
        """All at once, since a sink's move is told from the others'. `targets` are new ones, by sink."""
        with self._writing():
            self._db.execute("DELETE FROM home")
            self._db.execute("INSERT INTO home VALUES (?)", (os.fsencode(home),))
            self._db.executemany(
                "INSERT OR REPLACE INTO logdirs VALUES (?, ?, ?, ?)",
                ((source, name, *map(os.fsencode, paths)) for source, name, *paths in logdirs),
            )
            self._db.executemany(
                "UPDATE sinks SET target = ? WHERE id = ?",
                ((os.fsencode(target), sink) for sink, target in targets.items()),
            )

    def newest_cursors(self, source: str, limit: int) -> list[tuple[str, Cursor]]:
        """Of any sink, with their paths, in the files that were written last."""
        query = f"""
            SELECT cursors.path, max(byte_offset), anchor FROM cursors
            JOIN files ON files.source = ? AND files.path = cursors.path
            WHERE feed IN {_FEEDS_OF_SOURCE} AND length(anchor)
            GROUP BY cursors.path ORDER BY modified DESC LIMIT ?
        """
        rows = self._rows(query, source, source, limit)
        return [(os.fsdecode(path), Cursor(*cursor)) for path, *cursor in rows]

    # Sinks

    def sinks(self) -> list[KnownSink]:
        rows = self._rows(USERS_SINKS)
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
        self.sync()

    def absent_sinks(self, present: Collection[int], longer_than: float) -> list[KnownSink]:
        """Those that every start has gone without for that many seconds."""
        now, is_present = time.time(), f"id IN ({', '.join(map(str, present))})"
        with self._writing():
            self._db.execute(f"UPDATE sinks SET absent_since = NULL WHERE {is_present}")
            self._db.execute(
                f"UPDATE sinks SET absent_since = ? WHERE absent_since IS NULL AND NOT {is_present}", (now,)
            )
        absent = self._rows("SELECT id FROM sinks WHERE absent_since <= ?", now - longer_than)
        return [sink for sink in self.sinks() if (sink.id,) in absent]

    def forget_sink(self, sink: int) -> None:
        with self._writing():
            self._db.execute("DELETE FROM sinks WHERE id = ?", (sink,))

    def receipt(self, sink: int) -> Receipt:
        ((watcher, writes, was_reset),) = self._rows(
            "SELECT watcher, writes, was_reset FROM sinks WHERE id = ?", sink
        )
        return Receipt(watcher, writes, bool(was_reset))

    def save_receipt(self, receipt: Receipt) -> None:
        with self._writing():
            self._db.execute(_SAVE_RECEIPT, (receipt.writes, receipt.watcher))

    def reported(self, sink: int) -> int:
        return int(self._rows("SELECT reported FROM sinks WHERE id = ?", sink)[0][0])

    def save_reported(self, sink: int, revision: int, receipt: Receipt) -> None:
        with self._writing():
            self._db.execute(_SAVE_RECEIPT, (receipt.writes, receipt.watcher))
            self._db.execute(_SAVE_REPORTED, (revision, sink))

    def end_reset(self, sink: int) -> None:
        with self._writing():
            self._db.execute("UPDATE sinks SET was_reset = 0 WHERE id = ?", (sink,))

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
        self.sync()
        return True

    def forget_progress(self, sink: int) -> None:
        with self._writing():
            self._forget_progress(sink)
        self.sync()

    def register_feed(self, sink: int, source: str, sent_as: str, selection: str) -> tuple[int, str | None]:
        """The feed's id, and the selection that it had before; None if it is new.

        Under another name it is a new feed: to the sink, that source has no history yet.
        """
        with self._writing():
            self._db.execute(
                "DELETE FROM feeds WHERE sink = ? AND source = ? AND sent_as != ?", (sink, source, sent_as)
            )
            for feed, before in self._rows(
                "SELECT id, selection FROM feeds WHERE sink = ? AND source = ?", sink, source
            ):
                self._db.execute("UPDATE feeds SET selection = ? WHERE id = ?", (selection, feed))
                return feed, before
            self._db.execute(_SAVE_REPORTED, (0, sink))
            insert = "INSERT INTO feeds (sink, source, sent_as, selection) VALUES (?, ?, ?, ?)"
            return self._db.execute(insert, (sink, source, sent_as, selection)).lastrowid or 0, None

    # Progress

    def cursor(self, feed: int, path: str) -> Cursor:
        rows = self._rows("SELECT * FROM cursors WHERE feed = ? AND path = ?", feed, os.fsencode(path))
        return Cursor(*rows[0][2:]) if rows else _AT_THE_START

    def furthest_cursor(self, source: str, path: str) -> Cursor:
        """Of any sink."""
        query = f"SELECT * FROM cursors WHERE feed IN {_FEEDS_OF_SOURCE} AND path = ? ORDER BY byte_offset"
        rows = self._rows(query, source, os.fsencode(path))
        return Cursor(*rows[-1][2:]) if rows else _AT_THE_START

    def forget_run(self, feed: int, run: str, paths: Iterable[str]) -> None:
        """It is sure to hold after a power cut only once `sync` was called."""
        with self._writing():
            keys = ((feed, os.fsencode(path)) for path in paths)
            self._db.executemany("DELETE FROM cursors WHERE feed = ? AND path = ?", keys)
            self._db.execute("DELETE FROM declared WHERE feed = ? AND run = ?", (feed, run))

    def has_progress(self, feed: int) -> bool:
        return bool(self._rows("SELECT 1 FROM cursors WHERE feed = ? AND byte_offset LIMIT 1", feed))

    def with_left_out(self, feed: int, directory: str) -> list[str]:
        """The files of a directory in which values were passed for want of a declaration."""
        query = "SELECT path FROM cursors WHERE feed = ? AND has_left_out AND path > ? AND path < ?"
        stem = os.fsencode(directory and f"{directory}/")
        paths = (os.fsdecode(path) for (path,) in self._rows(query, feed, stem, stem + b"\xff" * 256))
        return [path for path in paths if parent(path) == directory]

    def declared(self, feed: int, run: str) -> dict[str, str]:
        """Each tag that the run has declared, with the first file that does."""
        return dict(self._rows("SELECT tag, file FROM declared WHERE feed = ? AND run = ?", feed, run))

    def commit(
        self,
        cursors: Iterable[tuple[int, str, Cursor]],
        declared: Iterable[tuple[int, str, str, str]],
        receipt: Receipt,
    ) -> None:
        """Cursors by feed and path, and the declarations that they have passed: feed, run, tag and file."""
        with self._writing():
            self._db.execute(_SAVE_RECEIPT, (receipt.writes, receipt.watcher))
            self._db.executemany(
                "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((feed, os.fsencode(path), *cursor) for feed, path, cursor in cursors),
            )
            self._db.executemany("INSERT OR REPLACE INTO declared VALUES (?, ?, ?, ?)", declared)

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

    def renames(self, source: str) -> list[tuple[str, str]]:
        """Old and new directories."""
        rows = self._rows("SELECT old, new FROM renames WHERE source = ?", source)
        return [(os.fsdecode(old), os.fsdecode(new)) for old, new in rows]

    def save_renames(self, source: str, renames: Iterable[tuple[str, str]]) -> None:
        with self._writing():
            self._db.execute("DELETE FROM renames WHERE source = ?", (source,))
            rows = ((source, os.fsencode(old), os.fsencode(new)) for old, new in renames)
            self._db.executemany("INSERT INTO renames VALUES (?, ?, ?)", rows)

    # Findings, in the table `reports`

    def findings(self, source: str, path: str, event: str) -> list[str]:
        """The keys of those that were said."""
        query = "SELECT key FROM reports WHERE source = ? AND path = ? AND event = ?"
        return [key for (key,) in self._rows(query, source, os.fsencode(path), event)]

    def save_findings(self, source: str, path: str, event: str, keys: Iterable[str], *, alone: bool) -> None:
        """In the place of that event's keys. If they stand `alone`, the file's other findings go too."""
        about = (source, os.fsencode(path), event)
        with self._writing():
            delete = "DELETE FROM reports WHERE source = ? AND path = ? AND (event = ? OR ?)"
            self._db.execute(delete, (*about, alone))
            self._db.executemany("INSERT INTO reports VALUES (?, ?, ?, ?)", ((*about, key) for key in keys))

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
                insert = (
                    f"INSERT OR {'REPLACE' if table in ('cursors', 'declared') else 'IGNORE'} INTO {table}"
                )
                for row in getattr(excerpt, table):
                    self._db.execute(f"{insert} VALUES ({', '.join('?' * len(row))})", row)

    def _forget_progress(self, sink: int) -> None:
        self._db.execute(_SAVE_REPORTED, (0, sink))
        for table in ("cursors", "declared"):
            self._db.execute(
                f"DELETE FROM {table} WHERE feed IN (SELECT id FROM feeds WHERE sink = ?)", (sink,)
            )

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:  # Not by `_guarded`, which costs as much as a lookup.
            with self._mutex:
                return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise StateError(describe_fault(error, self._path)) from error

    def sync(self) -> None:
        """A lost commit only repeats points, except one that forgets progress: that must reach the disk."""
        self._rows("PRAGMA wal_checkpoint(FULL)")

    def _unlock(self) -> None:
        if self._directory:
            self._directory.unlock()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._guarded(), transaction(self._db):
            yield

    def _guarded(self) -> AbstractContextManager[None]:
        return guarded(self._mutex, self._path)
