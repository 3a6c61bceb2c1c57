"""Keeps a SQLite file whole while people rename it, or put a backup in its place.

In WAL mode the last commits are in a log beside the file, which SQLite finds by name. A renamed file would
lack them, and a backup under the old name would be given them, which damages it. So the log is kept empty
unless writes are streaming in, and it goes with the file that it belongs to.
"""

import math
import os
import sqlite3
import time
from contextlib import suppress

from tbwatch.common.database import PATIENCE, log_of, transaction
from tbwatch.errors import NewStore

_PAUSE, _STREAM = 1.0, 20  # A stream is that many small writes, with no pause of so many seconds.
_LARGE = 5_000  # Rows.


class OpenFile:
    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        self._db, self._path = db, path
        self._log = log_of(path)
        self._seen = os.stat(path)
        self._log_seen: os.stat_result | None = None
        self._layout: object = None
        self._written_at, self._small_writes = -math.inf, 0
        self._has_logged = self._is_overwritten = False

    def note_log(self) -> None:
        """Once the journal's mode is settled, and again once the tables are."""
        self._layout = self._read_layout()  # Opens it.
        self._log_seen = _stat(self._log)

    def check(self) -> None:
        """SQLite goes on with a file that has lost its name, and with its cache of an overwritten one."""
        found = _stat(self._path)
        if not (found and os.path.samestat(found, self._seen)) or not self._has_own_log():
            raise NewStore("the file was deleted or replaced. It will be opened again, and filled if need be")
        if self._has_logged and found.st_size < self._seen.st_size and not self._may_shrink():
            self._is_overwritten = True
            raise NewStore("the file was overwritten. It will be opened again, and filled if need be")
        if found.st_mtime_ns != self._seen.st_mtime_ns:
            self._seen = found
            self._db.execute("PRAGMA shrink_memory")

    def written(self, rows: int) -> None:
        if not rows:
            return
        is_streaming = rows < _LARGE and time.monotonic() < self._written_at + _PAUSE
        self._small_writes = self._small_writes + 1 if is_streaming else 0
        self._has_logged, self._written_at = True, time.monotonic()
        if self._small_writes < _STREAM:
            self._empty_log(patience=0)

    def rest(self) -> None:
        if self._has_logged and time.monotonic() > self._written_at + _PAUSE / 2:
            with suppress(NewStore):
                self.check()
                self._empty_log(patience=0)

    def close(self) -> None:
        found = _stat(self._path)
        if self._is_overwritten and self._log_seen and self._has_own_log():
            with suppress(OSError):
                os.truncate(self._log, 0)  # Else closing would write it into the file.
                _remove_log(self._log)
        elif self._log_seen and not (found and os.path.samestat(found, self._seen)):
            self._empty_log(PATIENCE)  # Into the file that is open, wherever it is now.
            # Others may have that file open too. They must not share a log with the next one of its name.
            with suppress(OSError, sqlite3.Error), transaction(self._db):
                if self._has_own_log():
                    _remove_log(self._log)
        self._db.close()

    def _may_shrink(self) -> bool:
        """It does so only in auto_vacuum, or after a VACUUM, which counts as a change of the schema."""
        with suppress(sqlite3.DatabaseError):
            if self._read_layout() != self._layout:
                return True
            return bool(self._db.execute("PRAGMA auto_vacuum").fetchone()[0])
        return False

    def _read_layout(self) -> object:
        return self._db.execute("PRAGMA schema_version").fetchone()

    def _has_own_log(self) -> bool:
        if not self._log_seen:
            return True
        found = _stat(self._log)
        return bool(found and os.path.samestat(found, self._log_seen))

    def _empty_log(self, patience: float) -> None:
        """What is committed is safe in the log, so a reader in the way or a full disk only puts this off."""
        with suppress(sqlite3.Error):
            self._db.execute(f"PRAGMA busy_timeout = {1000 * patience:.0f}")
            try:
                self._has_logged = bool(self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {1000 * PATIENCE:.0f}")
        with suppress(OSError):
            if os.path.samestat(found := os.stat(self._path), self._seen):
                self._seen = found


def remove_orphaned_log(path: str) -> None:
    """Before a new file is made. Whoever still has the old one open keeps its log too."""
    if _stat(log_of(path)) and not _stat(path):
        _remove_log(log_of(path))


def _remove_log(log: str) -> None:
    for name in (log.removesuffix("wal") + "shm", log):
        with suppress(FileNotFoundError):
            os.remove(name)


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
