"""Reads `state.db` beside its owner: it never takes the state's lock, and makes no file."""

import json
import os
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tbwatch.common.database import UnusableDatabase, check_meta, connect_to_read, is_at_rest, is_damage
from tbwatch.errors import StateError, explain
from tbwatch.model import Cursor, FileInfo
from tbwatch.selection import Globs
from tbwatch.state import USERS_SINKS, KnownSink
from tbwatch.state.directory import describe_fault
from tbwatch.state.schema import SCHEMA

_TRIES = 5
_SQLITE_LOCK_BYTE = 0x40000000


class StoredFeed(NamedTuple):
    runs: list[Globs]  # The source's filter and the sink's.
    cursors: dict[str, Cursor]


@dataclass
class StoredState:
    sinks: list[KnownSink]
    feeds: dict[tuple[str, str, str], StoredFeed]  # By the sink's kind and target, and the source.
    files: dict[str, list[FileInfo]]  # By source, less those that are gone.
    foreign: set[tuple[str, str]]  # Source and path of each that is no event file.
    declared: dict[tuple[str, str], str]  # By source and run, the tags as a JSON list.

    def declared_tags(self, source: str, run: str) -> set[str]:
        return set(json.loads(self.declared.get((source, run), "[]")))


def is_locked(directory: str) -> bool:
    """Only asks. Even a moment's lock could turn away a tbwatch that is starting."""
    try:
        with open(os.path.join(directory, "lock"), "rb", buffering=0) as lock:
            try:
                if hasattr(os, "lockf"):
                    os.lockf(lock.fileno(), os.F_TEST, 0)
                else:  # On Windows, a locked byte cannot be read.
                    lock.seek(_SQLITE_LOCK_BYTE)
                    lock.read(1)
            except (BlockingIOError, PermissionError):
                return True
    except FileNotFoundError:
        pass
    except OSError as error:
        raise StateError(f"Cannot read the state in {directory}: {explain(error)}") from None
    return False


def read_stored(directory: str) -> StoredState:
    path = Path(directory, "state.db")
    for tries_left in reversed(range(_TRIES)):  # A tbwatch may start or stop meanwhile.
        try:
            if stored := _try(path):
                return stored
        except (OSError, sqlite3.Error, UnusableDatabase) as error:
            if tries_left:
                time.sleep(0.02)
            elif isinstance(error, UnusableDatabase) or (
                isinstance(error, sqlite3.Error) and is_damage(error)
            ):
                raise StateError(describe_fault(error, directory)) from None
            else:
                raise StateError(f"Cannot read the state in {directory}: {explain(error)}") from None
    raise StateError(f"The state in {directory} keeps changing hands. Try again.")


def _try(path: Path) -> StoredState | None:
    # This also gives the true cause of a fault: SQLite only says that it cannot open the file.
    before, was_at_rest = path.stat().st_mtime_ns, is_at_rest(str(path))
    with closing(sqlite3.connect(":memory:")) as copy:
        with closing(connect_to_read(str(path))) as db:
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()  # Fails where `backup` would spin.
            db.backup(copy)  # One moment of it, and held for milliseconds.
        return _read(copy) if not was_at_rest or path.stat().st_mtime_ns == before else None


def _read(db: sqlite3.Connection) -> StoredState:
    stored = StoredState([], {}, defaultdict(list), set(), {})
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():  # It is being made.
        return stored
    has_meta = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'tbwatch_meta'").fetchone()
    meta = dict(db.execute("SELECT key, value FROM tbwatch_meta")) if has_meta else {}
    check_meta(meta, SCHEMA.kind, SCHEMA.version)
    for id, kind, target, name in db.execute(USERS_SINKS):
        stored.sinks.append(KnownSink(id, kind, os.fsdecode(target), name))
    for id, kind, target, source, selection in db.execute(
        "SELECT feeds.id, kind, target, source, selection FROM feeds JOIN sinks ON sinks.id = sink"
    ):
        rows = db.execute(
            "SELECT path, byte_offset, anchor, head, size, version FROM cursors WHERE feed = ?", (id,)
        )
        stored.feeds[kind, os.fsdecode(target), source] = StoredFeed(
            [Globs(tuple(include), tuple(exclude)) for (include, exclude), *_ in json.loads(selection)],
            {os.fsdecode(path): Cursor(*cursor) for path, *cursor in rows},
        )
    for source, path, *rest in db.execute(
        "SELECT source, path, size, version, modified FROM files WHERE gone_since IS NULL"
    ):
        stored.files[source].append(FileInfo(os.fsdecode(path), *rest))
    for source, path in db.execute("SELECT source, path FROM reports WHERE event = 'not_an_event_file'"):
        stored.foreign.add((source, os.fsdecode(path)))
    for source, run, tags in db.execute(
        "SELECT source, run, json_group_array(tag) FROM declared JOIN feeds ON id = feed GROUP BY source, run"
    ):
        stored.declared[source, run] = tags
    return stored
