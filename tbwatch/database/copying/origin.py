"""The store that is copied. It is only read, while others may write it."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

from tbwatch.common.database import connect_to_read
from tbwatch.database import upgrade
from tbwatch.database.connection import Connection, Database, Row
from tbwatch.database.sqlite import Sqlite
from tbwatch.errors import ConfigError, NewStore

T = TypeVar("T")


class Origin:
    """A SQLite file that nobody has open is read without locks. So a reading is repeated if it changes."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._open()

    def read(self, work: Callable[[], T]) -> T:
        """In one transaction of `db`. Work that stores what it has read must `check` first."""
        while True:
            try:
                self.check()
                with self.db.reading():
                    result = work()
                    self.check()
                return result
            except Exception:  # Half-written pages can look like anything.
                if not self._has_changed():
                    raise
            self.close()
            self._open()

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return self.db.rows(sql, *parameters)

    def check(self) -> None:
        if self._has_changed():
            raise NewStore("the file has changed")

    def close(self) -> None:
        self.db.close()

    def _open(self) -> None:
        path = self.database.target
        stamp = _stamp(path) if isinstance(self.database, Sqlite) and os.path.exists(path) else None
        self.db: Connection = self.database.connect(create=False, read_only=True)
        self._stamp = stamp if stamp and self.db.one("PRAGMA journal_mode") != "wal" else None

    def _has_changed(self) -> bool:
        return bool(self._stamp and self._stamp != _stamp(self.database.target))


@contextmanager
def opened(database: Database, say: Callable[[str], None]) -> Iterator[Origin]:
    """In the present format. An older file is upgraded in a temporary copy."""
    with closing(Origin(database)) as origin:
        if not upgrade.is_due(origin.db):
            yield origin
            return
    if not isinstance(database, Sqlite):
        raise ConfigError(f"{database.target} has an older format. Start `tbwatch serve` on it once.")
    with tempfile.TemporaryDirectory(prefix="tbwatch-copy-") as directory:
        say(f"{database.target} has an older format, so a copy of it is upgraded in {directory} ($TMPDIR).")
        _back_up(database.target, (snapshot := Sqlite(os.path.join(directory, "upgraded.db"))).target)
        snapshot.connect().close()
        with closing(Origin(snapshot)) as origin:
            yield origin


def _back_up(path: str, to: str) -> None:
    is_whole = False
    while not is_whole:
        before = _stamp(path)
        with closing(connect_to_read(path)) as db, closing(sqlite3.connect(to)) as backup:
            db.backup(backup)
            is_whole = before == _stamp(path) or db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def _stamp(path: str) -> tuple[int, int, int]:
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns
