"""The state's `health.db`: the cases, their verdicts and hyperparameters, and the messages that wait."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import fields
from itertools import count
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
    run_script,
    transaction,
)
from tbwatch.config.settings import Settings
from tbwatch.model import Hparams, RunKey
from tbwatch.state.directory import guarded
from tbwatch.verdict import Incident, Kind, Verdict

log = structlog.get_logger()

# `configs` has what each file gave, and `hparams` what each run's come to. It shares the verdicts' revisions.
_TO_VERSION_2 = """
CREATE TABLE configs (
    source TEXT, run TEXT, path BLOB, version TEXT NOT NULL, configs TEXT NOT NULL, is_new INTEGER NOT NULL,
    PRIMARY KEY (source, run, path)
);
CREATE TABLE hparams (
    revision INTEGER PRIMARY KEY, source TEXT NOT NULL, run TEXT NOT NULL, wall_time REAL NOT NULL,
    start TEXT NOT NULL, folders TEXT NOT NULL, mapping TEXT NOT NULL, UNIQUE (source, run)
)
"""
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
    [lambda db: run_script(db, _TO_VERSION_2)],
)
_NAME = "health.db"
_MOST_CHANGES, _MOST_BYTES = 200, 1 << 20  # For a sink at a time.
_LAST_REVISION = "SELECT max(revision) FROM verdicts UNION SELECT max(revision) FROM hparams"
_CHANGES = """
SELECT revision, verdict, NULL, NULL, NULL, NULL FROM verdicts WHERE revision > ?1
UNION ALL SELECT revision, mapping, folders, source, run, wall_time FROM hparams WHERE revision > ?1
ORDER BY revision
"""
_SAVE_CASE = """
INSERT INTO cases VALUES (?, ?, ?, ?)
ON CONFLICT (source, run) DO UPDATE SET facts = excluded.facts, memory = coalesce(excluded.memory, memory)
"""
_content_of = attrgetter(*(field.name for field in fields(Content)))
_facts_of = attrgetter(*(field.name for field in fields(FileFacts)[2:] if field.init))
as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Watched(NamedTuple):
    """From when until when a source has been watched."""

    began: float
    looked_at: float


class Changes(NamedTuple):
    verdicts: list[Verdict]
    hparams: list[Hparams]
    revision: int  # That they reach.


class HealthDatabase:
    """Safe to share between threads. Every failure is a StateError."""

    def __init__(self, directory: str | None, settings: Settings) -> None:
        """With no directory, all is kept in memory."""
        self._directory = directory
        self._path = os.path.join(directory, _NAME) if directory else ":memory:"
        self._loss_tags = settings.loss_tag
        self._lock = threading.RLock()
        with self._guarded():
            self._db, database_id = self._open()
            self.revision: int = max(last or 0 for (last,) in self._db.execute(_LAST_REVISION))
        without_hparams = sorted(source.name for source in settings.sources if not source.hparams)
        # With another, all is read again.
        self.id = f"{database_id} {as_json([self._loss_tags, without_hparams])}"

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
        loss_tags = as_json(self._loss_tags)
        with self.writing():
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
        saved = []
        with self.revising() as (db, next_revision):
            rows = ((next_revision(), each.source, each.run, each.as_text()) for each in verdicts)
            db.executemany("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?)", rows)
            for source, case, memory in cases:
                saved += self._save_case(source, case, memory)
            db.executemany("INSERT INTO outbox (recipient, item) VALUES (?, ?)", items)
        for file in saved:
            file.is_saved = True

    def save_looks(self, looked_at: Mapping[str, float]) -> None:
        with self.writing():
            update = "UPDATE sources SET looked_at = ? WHERE source = ?"
            self._db.executemany(update, ((at, source) for source, at in looked_at.items()))

    def changes_after(self, revision: int) -> Changes:
        """As many as a sink takes at a time."""
        verdicts, hparams, size = list[Verdict](), list[Hparams](), 0
        with self._guarded(), closing(self._db.execute(_CHANGES, (revision,))) as rows:
            for reached, text, folders, source, run, wall_time in rows:
                if folders:
                    hparams.append(Hparams(source, run, {}, wall_time, json.loads(text), json.loads(folders)))
                    size += len(text) + len(folders)
                else:
                    verdicts.append(Verdict.from_text(text))
                if max(len(verdicts), len(hparams)) == _MOST_CHANGES or size >= _MOST_BYTES:
                    return Changes(verdicts, hparams, reached)
                revision = reached
            return Changes(verdicts, hparams, max(revision, self.revision))

    def waiting(self, recipient: str, limit: int) -> list[tuple[int, str]]:
        query = "SELECT number, item FROM outbox WHERE recipient = ? ORDER BY number LIMIT ?"
        return self.rows(query, recipient, limit)

    def replace(self, recipient: str, numbers: Sequence[int], item: str | None) -> None:
        with self.writing():
            self._db.executemany("DELETE FROM outbox WHERE number = ?", zip(numbers))
            if item is not None:
                self._db.execute("INSERT INTO outbox VALUES (?, ?, ?)", (numbers[0], recipient, item))

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._guarded(), transaction(self._db):
            yield self._db

    @contextmanager
    def revising(self) -> Iterator[tuple[sqlite3.Connection, Callable[[], int]]]:
        """Writing, with revisions for what the sinks are to hear of."""
        # By the clock, so that a database that is made anew does not start below what sinks have had.
        revisions = count(first := max(self.revision, time.time_ns() // 1000) + 1)
        with self.writing() as db:
            yield db, revisions.__next__
        if (unused := next(revisions)) > first:
            self.revision = unused - 1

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
            for table in ("files",) if case.files else ("files", "cases", "verdicts", "configs", "hparams"):
                self._db.execute(f"DELETE FROM {table} WHERE source = ? AND run = ?", key)
        files = [file for file in case.files.values() if case.has_lost_files or not file.is_saved]
        if case.files:
            facts = as_json([case.found, case.news_since, case.told, case.news_at])
            self._db.execute(
                _SAVE_CASE, (*key, facts, memory and as_json([memory.detector.save(), memory.steps]))
            )
        rows = ((*key, file.name, as_json([_content_of(file.content), *_facts_of(file)])) for file in files)
        self._db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", rows)
        return files

    def _rows(self, what: str, source: str) -> Iterable[Any]:
        return self._db.execute(f"SELECT {what} WHERE source = ?", (source,))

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
