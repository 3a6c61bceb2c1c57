"""Opens tbwatch's SQLite files. Each carries its kind, its format version and an id."""

import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tbwatch.errors import sqlite_code


class Schema(NamedTuple):
    kind: str
    version: int
    script: str


class UnusableDatabase(Exception):
    """Says what the file is, to follow its name in a sentence."""


class NewerDatabase(UnusableDatabase):
    pass


def open_database(path: str, schema: Schema, *, durable: bool) -> tuple[sqlite3.Connection, str]:
    """A connection, and the database's id. Without `durable`, a power cut may undo the last commits."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=5)
    try:
        database_id = _identify(connection, schema)
        connection.execute("PRAGMA journal_mode = WAL")  # So that readers and the writer never wait.
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        connection.execute("PRAGMA journal_size_limit = 67108864")
        return connection, database_id or _create(connection, schema)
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


def _identify(connection: sqlite3.Connection, schema: Schema) -> str | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'tbwatch_meta'").fetchone():
        return None
    meta: dict[str, str] = dict(connection.execute("SELECT key, value FROM tbwatch_meta"))
    if meta.get("kind") != schema.kind or "id" not in meta or not meta.get("version", "").isdecimal():
        raise UnusableDatabase(f"is not a tbwatch {schema.kind} database")
    if int(meta["version"]) > schema.version:
        raise NewerDatabase(
            f"is from a newer tbwatch (format {meta['version']}; this one reads up to {schema.version})"
        )
    return meta["id"]


def _create(connection: sqlite3.Connection, schema: Schema) -> str:
    with transaction(connection):
        if database_id := _identify(connection, schema):  # Another process was quicker.
            return database_id
        database_id = uuid.uuid4().hex
        connection.execute("CREATE TABLE tbwatch_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        connection.executemany(
            "INSERT INTO tbwatch_meta VALUES (?, ?)",
            [("kind", schema.kind), ("version", str(schema.version)), ("id", database_id)],
        )
        for statement in schema.script.split(";\n"):
            connection.execute(statement)
        return database_id
