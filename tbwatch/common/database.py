"""Opens tbwatch's SQLite files. Each carries its kind, its format version and an id."""

import os
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tbwatch.common.mounts import is_on_local_disk
from tbwatch.errors import sqlite_code

PATIENCE = 5.0  # With another process's lock.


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
    path: str, schema: Schema, *, durable: bool, verify: bool = False
) -> tuple[sqlite3.Connection, str]:
    """A connection, and the database's id. `verify` reads all of it, to find damage now."""
    connection = connect(path)
    with damage_named(connection):
        database_id, version = _identify(connection, schema)
        if verify and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise UnusableDatabase("is damaged")
        configure(connection, path, durable=durable)
        return connection, database_id if version == schema.version else _bring_up_to_date(connection, schema)


def connect(path: str) -> sqlite3.Connection:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=PATIENCE)


def connect_to_read(path: str) -> sqlite3.Connection:
    """It changes no file, and makes none. Of a file that `is_at_rest`, it does not notice a new writer."""
    if is_at_rest(path):  # Else even a reader makes -wal and -shm files, which another user cannot open.
        mode = "immutable=1"
    else:
        mode = "mode=ro&readonly_shm=1" if os.path.exists(f"{os.path.realpath(path)}-shm") else "mode=ro"
    return sqlite3.connect(f"{Path(path).as_uri()}?{mode}", uri=True, isolation_level=None, timeout=PATIENCE)


def is_at_rest(path: str) -> bool:
    """Whether it is in WAL mode, and nobody has it open. Asking drops this process's locks on it."""
    with open(path, "rb") as file:
        return file.read(19)[18:] == b"\2" and not os.path.exists(log_of(path))


def log_of(path: str) -> str:
    return f"{os.path.realpath(path)}-wal"


def configure(connection: sqlite3.Connection, path: str, *, durable: bool) -> None:
    """Without `durable`, a power cut may undo the last commits."""
    # With WAL, readers and the writer never wait. But it needs shared memory, which ends at this machine.
    uses_wal = path == ":memory:" or is_on_local_disk(path)
    _set_journal(connection, "WAL" if uses_wal else "DELETE")
    connection.execute(f"PRAGMA synchronous = {'NORMAL' if uses_wal and not durable else 'FULL'}")
    connection.execute("PRAGMA journal_size_limit = 67108864")


@contextmanager
def damage_named(connection: sqlite3.Connection) -> Iterator[None]:
    """For the opening of a database. On any fault the connection is closed."""
    try:
        yield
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


def _set_journal(connection: sqlite3.Connection, mode: str) -> None:
    """When two processes switch at once, SQLite fails one. A file that is read-only keeps its mode."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            return
        except sqlite3.OperationalError as error:
            if sqlite_code(error) == "SQLITE_READONLY":
                return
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
