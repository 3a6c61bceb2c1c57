"""`health.db` in the state directory: the cases, their verdicts, and the messages that wait."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

import structlog

from tbwatch.analysis.case import Case, Memory
from tbwatch.analysis.facts import Content, Ending, FileFacts
from tbwatch.analysis.incidents import Detector
from tbwatch.common.database import (
    NewerDatabase,
    Schema,
    UnusableDatabase,
    check_meta,
    connect_to_read,
    open_database,
    transaction,
)
from tbwatch.model import RunKey
from tbwatch.state.directory import guarded
from tbwatch.verdict import Incident, Kind, Verdict

log = structlog.get_logger()

# Facts are JSON lists, in the order of their fields. So a new field goes last, with a default.
_SCHEMA = Schema(
    "health",
    """
CREATE TABLE sources (
    source TEXT PRIMARY KEY, began REAL NOT NULL, looked_at REAL NOT NULL, loss_tags TEXT NOT NULL
);
CREATE TABLE cases (source TEXT, run TEXT, facts TEXT NOT NULL, memory TEXT, PRIMARY KEY (source, run));
CREATE TABLE files (
    source TEXT, run TEXT, name TEXT, facts TEXT NOT NULL, PRIMARY KEY (source, run, name)
) WITHOUT ROWID;
CREATE TABLE verdicts (
    revision INTEGER PRIMARY KEY, source TEXT NOT NULL, run TEXT NOT NULL, verdict TEXT NOT NULL,
    UNIQUE (source, run)
);
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, recipient TEXT NOT NULL, item TEXT NOT NULL)
""",
)
_NAME = "health.db"
_SAVE_CASE = """
INSERT INTO cases VALUES (?, ?, ?, ?)
ON CONFLICT (source, run) DO UPDATE SET facts = excluded.facts, memory = coalesce(excluded.memory, memory)
"""
_content_of = attrgetter(*(field.name for field in fields(Content)))
_facts_of = attrgetter(*(field.name for field in fields(FileFacts)[2:] if field.init))
_as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Watched(NamedTuple):
    """From when until when a source has been watched."""

    began: float
    looked_at: float


class HealthDatabase:
    """Safe to share between threads. Every failure is a StateError."""

    def __init__(self, directory: str | None, loss_tags: tuple[str, ...]) -> None:
        """With no directory, all is kept in memory."""
        self._directory = directory
        self._path = os.path.join(directory, _NAME) if directory else ":memory:"
        self._loss_tags = loss_tags
        self._lock = threading.RLock()
        with self._guarded():
            self._db, database_id = self._open()
            self.revision: int = self._db.execute("SELECT max(revision) FROM verdicts").fetchone()[0] or 0
        self.id = f"{database_id} {_as_json(loss_tags)}"  # With another, all is read again.

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def restore_if_deleted(self) -> None:
        with self._guarded():
            if self._directory and not os.path.exists(self._path):
                with closing(sqlite3.connect(self._path)) as copy:
                    self._db.backup(copy)
                self._db.close()
                self._db, _ = self._open()

    def load(self, source: str, now: float) -> tuple[dict[str, Case], Watched]:
        loss_tags = _as_json(self._loss_tags)
        with self._writing():
            self._db.execute(
                "INSERT OR IGNORE INTO sources VALUES (?, ?, ?, ?)", (source, now, now, loss_tags)
            )
            ((*watched, old_tags),) = self._rows("began, looked_at, loss_tags FROM sources", source)
            cases = {run: _case(run, facts) for run, facts in self._rows("run, facts FROM cases", source)}
            for run, name, facts in self._rows("run, name, facts FROM files", source):
                cases[run].files[name] = _file(name, facts)
            for run, verdict in self._rows("run, verdict FROM verdicts", source):
                cases[run].verdict = Verdict.from_text(verdict)
            if old_tags != loss_tags:
                self._db.execute("UPDATE sources SET loss_tags = ? WHERE source = ?", (loss_tags, source))
                self._db.execute("UPDATE cases SET memory = NULL WHERE source = ?", (source,))
                for case in cases.values():
                    case.forget_points()
                    self._save_case(source, case, None)
        return cases, Watched(*watched)

    def memory(self, source: str, run: str) -> Memory:
        with self._guarded():
            query = "SELECT memory FROM cases WHERE source = ? AND run = ? AND memory IS NOT NULL"
            row = self._db.execute(query, (source, run)).fetchone()
        detector, steps = json.loads(row[0]) if row else (None, {})
        return Memory(Detector(self._loss_tags, detector), steps)

    def save(
        self,
        cases: Iterable[tuple[str, Case, Memory | None]],
        verdicts: Iterable[Verdict],
        items: Iterable[tuple[str, str]],
    ) -> None:
        """At once, so that a crash neither loses a message nor makes it twice. A case with no files goes."""
        # By the clock, so that a database that is made anew does not start below what sinks have had.
        revision, saved = max(self.revision, time.time_ns() // 1000), []
        with self._writing():
            rows = [(each.source, each.run, each.as_text()) for each in verdicts]
            for revision, row in enumerate(rows, revision + 1):  # noqa: B020
                self._db.execute("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?)", (revision, *row))
            for source, case, memory in cases:
                saved += self._save_case(source, case, memory)
            self._db.executemany("INSERT INTO outbox (recipient, item) VALUES (?, ?)", items)
        self.revision = revision if rows else self.revision
        for file in saved:
            file.is_saved = True

    def save_looks(self, looked_at: Mapping[str, float]) -> None:
        with self._writing():
            update = "UPDATE sources SET looked_at = ? WHERE source = ?"
            self._db.executemany(update, ((at, source) for source, at in looked_at.items()))

    def verdicts_after(self, revision: int, limit: int) -> tuple[list[Verdict], int]:
        """And the revision that they reach."""
        with self._guarded():
            query = "SELECT revision, verdict FROM verdicts WHERE revision > ? ORDER BY revision LIMIT ?"
            rows = self._db.execute(query, (revision, limit)).fetchall()
            reached = rows[-1][0] if len(rows) == limit else max([self.revision, *(row[0] for row in rows)])
        return [Verdict.from_text(verdict) for _, verdict in rows], reached

    def waiting(self, recipient: str, limit: int) -> list[tuple[int, str]]:
        with self._guarded():
            query = "SELECT number, item FROM outbox WHERE recipient = ? ORDER BY number LIMIT ?"
            return self._db.execute(query, (recipient, limit)).fetchall()

    def replace(self, recipient: str, numbers: Sequence[int], item: str | None) -> None:
        with self._writing():
            self._db.executemany("DELETE FROM outbox WHERE number = ?", zip(numbers))
            if item is not None:
                self._db.execute("INSERT INTO outbox VALUES (?, ?, ?)", (numbers[0], recipient, item))

    def _open(self) -> tuple[sqlite3.Connection, str]:
        try:
            return open_database(self._path, _SCHEMA, durable=True, verify=True)
        except NewerDatabase:
            raise
        except UnusableDatabase as error:  # It is not worth holding up delivery for.
            message = f"{self._path} {error}, and is made anew from the logs. Unsent notifications are lost."
            log.warning("health_rebuilt", message=message)
            for suffix in ("", "-wal", "-shm", "-journal"):
                with suppress(FileNotFoundError):
                    os.remove(self._path + suffix)
            return open_database(self._path, _SCHEMA, durable=True)

    def _save_case(self, source: str, case: Case, memory: Memory | None) -> list[FileFacts]:
        key = source, case.run
        if case.has_lost_files:
            for table in ("files",) if case.files else ("files", "cases", "verdicts"):
                self._db.execute(f"DELETE FROM {table} WHERE source = ? AND run = ?", key)
        files = [file for file in case.files.values() if case.has_lost_files or not file.is_saved]
        if case.files:
            facts = _as_json([case.found, case.news_since, case.told, case.news_at])
            self._db.execute(
                _SAVE_CASE, (*key, facts, memory and _as_json([memory.detector.save(), memory.steps]))
            )
        rows = ((*key, file.name, _as_json([_content_of(file.content), *_facts_of(file)])) for file in files)
        self._db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", rows)
        return files

    def _rows(self, what: str, source: str) -> Iterable[Any]:
        return self._db.execute(f"SELECT {what} WHERE source = ?", (source,))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._guarded(), transaction(self._db):
            yield

    def _guarded(self) -> AbstractContextManager[None]:
        return guarded(self._lock, self._directory)


def read_verdicts(directory: str, runs: Iterable[RunKey]) -> dict[RunKey, Verdict]:
    """Beside a watcher, and without a trace. What cannot be read is left out."""
    verdicts = {}
    faults = OSError, sqlite3.Error, UnusableDatabase
    with suppress(*faults), closing(connect_to_read(os.path.join(directory, _NAME))) as db:
        check_meta(dict(db.execute("SELECT key, value FROM tbwatch_meta")), _SCHEMA.kind, _SCHEMA.version)
        for key in runs:
            for (verdict,) in db.execute("SELECT verdict FROM verdicts WHERE source = ? AND run = ?", key):
                verdicts[key] = Verdict.from_text(verdict)
    return verdicts


def _case(run: str, saved: str) -> Case:
    found, news_since, told, news_at = json.loads(saved)
    incidents = [Incident(Kind(kind), *rest) for kind, *rest in found]
    return Case(run, found=incidents, news_since=news_since, told=told, news_at=news_at)


def _file(name: str, saved: str) -> FileFacts:
    content, *facts = json.loads(saved)
    file = FileFacts(name, Content(*content), *facts)
    file.ending, file.is_saved = Ending(file.ending), True
    return file
