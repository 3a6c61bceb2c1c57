"""Opens tbwatch's SQLite files. Each carries its kind, its format version and an id."""

import os
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tbwatch.errors import sqlite_code

_PATIENCE = 5.0  # With another process's lock.


class Schema(NamedTuple):
    kind: str
    script: str  # Makes version 1.
    upgrades: Sequence[Callable[[sqlite3.Connection], None]] = ()  # Each leads to the next version.

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)


class UnusableDatabase(Exception):
    """Says what the file is, to follow its name in a sentence."""


class NewerDatabase(UnusableDatabase):
    pass


def open_database(
    path: str, schema: Schema, *, durable: bool, create: bool = True, verify: bool = False
) -> tuple[sqlite3.Connection, str]:
    """A connection, and the database's id. Without `durable`, a power cut may undo the last commits.

    `verify` reads all of it, to find damage now.
    """
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=_PATIENCE)
    try:
        database_id, version = _identify(connection, schema)
        if not version and not create:
            raise UnusableDatabase("has no tables of tbwatch")
        if verify and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise UnusableDatabase("is damaged")
        _use_wal(connection)
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        connection.execute("PRAGMA journal_size_limit = 67108864")
        return connection, database_id if version == schema.version else _bring_up_to_date(connection, schema)
    except BaseException as error:
        connection.close()
        if isinstance(error, sqlite3.Error) and is_damage(error):
            raise UnusableDatabase(f"is damaged, or is no SQLite database ({error})") from None
        raise


def is_damage(error: sqlite3.Error) -> bool:
    return sqlite_code(error) in ("SQLITE_CORRUPT", "SQLITE_NOTADB")


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:  # Commits, or rolls back.
        yield


def run_script(connection: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this stays in the transaction."""
    for statement in script.split(";\n"):
        connection.execute(statement)


def check_meta(meta: dict[str, str], kind: str, version: int) -> tuple[str, int]:
    """The id and the version in the rows of `tbwatch_meta`, if this release can use such a database."""
    if meta.get("kind") != kind or "id" not in meta or not meta.get("version", "").isdecimal():
        raise UnusableDatabase(f"is not a tbwatch {kind} database")
    if int(meta["version"]) > version:
        raise NewerDatabase(
            f"is from a newer tbwatch (format {meta['version']}; this one reads up to {version})"
        )
    return meta["id"], int(meta["version"])


def _use_wal(connection: sqlite3.Connection) -> None:
    """So that readers and the writer never wait. When two processes switch at once, SQLite fails one."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if sqlite_code(error) != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _identify(connection: sqlite3.Connection, schema: Schema) -> tuple[str, int]:
    """Version 0 is a database that has nothing of ours yet."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'tbwatch_meta'").fetchone():
        return "", 0
    meta = dict(connection.execute("SELECT key, value FROM tbwatch_meta"))
    return check_meta(meta, schema.kind, schema.version)


def _bring_up_to_date(connection: sqlite3.Connection, schema: Schema) -> str:
    with transaction(connection):
        database_id, version = _identify(connection, schema)  # Another process may have been quicker.
        if not version:
            database_id, version = uuid.uuid4().hex, 1
            connection.execute("CREATE TABLE tbwatch_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
            rows = [("kind", schema.kind), ("version", "1"), ("id", database_id)]
            connection.executemany("INSERT INTO tbwatch_meta VALUES (?, ?)", rows)
            run_script(connection, schema.script)
        for upgrade in schema.upgrades[version - 1 :]:
            upgrade(connection)
        connection.execute("UPDATE tbwatch_meta SET value = ? WHERE key = 'version'", (str(schema.version),))
        return database_id
