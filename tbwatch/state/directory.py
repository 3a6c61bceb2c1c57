"""Locks and opens a state directory, makes it anew if it is deleted, and words its faults."""

import errno
import os
import socket
import sqlite3
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress

from tbwatch.common.database import NewerDatabase, UnusableDatabase, is_damage, open_database
from tbwatch.errors import ConfigError, StateError, StateLocked, explain, sqlite_code
from tbwatch.state.schema import SCHEMA


class StateDirectory:
    """Locked from its construction to `unlock`."""

    def __init__(self, path: str) -> None:
        if os.path.isfile(path):
            raise ConfigError(f"The state directory {path} is a file. Give --state a directory.")
        self._path = path
        self._lock_path, self._database_path = os.path.join(path, "lock"), os.path.join(path, "state.db")
        self._inodes: dict[str, int | None] = {}  # Of the files that are open.
        self._claim = self._claim_the_name()
        try:
            self._lock = self._take_lock()
        except BaseException:
            self._release_claim()
            raise

    @property
    def is_locked(self) -> bool:
        return self._is_in_place(self._lock_path)

    def open_database(self) -> sqlite3.Connection:
        db = open_state(self._database_path)
        self._inodes[self._database_path] = _inode(self._database_path)
        return db

    def is_deleted(self) -> bool:
        """If the directory above is gone too, all has been moved, and the open files have gone along."""
        is_whole = all(map(self._is_in_place, self._inodes))
        return not is_whole and os.path.isdir(os.path.dirname(os.path.abspath(self._path)))

    def restore(self, db: sqlite3.Connection) -> sqlite3.Connection:
        """Returns the connection to use from now on."""
        if not self.is_locked:
            old, self._lock = self._lock, self._take_lock()
            old.close()
        if self._is_in_place(self._database_path):
            return db
        for suffix in ("", "-wal", "-shm", "-journal", ".new"):
            with suppress(FileNotFoundError):
                os.remove(self._database_path + suffix)
        with closing(sqlite3.connect(f"{self._database_path}.new")) as copy:
            db.backup(copy)
        db.close()
        os.replace(f"{self._database_path}.new", self._database_path)
        return self.open_database()

    def unlock(self) -> None:
        self._lock.close()
        self._release_claim()

    def _is_in_place(self, path: str) -> bool:
        return _inode(path) == self._inodes[path]

    def _take_lock(self) -> sqlite3.Connection:
        """SQLite's own file lock: the same on every platform, and gone with the process."""
        os.makedirs(self._path, exist_ok=True)
        lock = sqlite3.connect(self._lock_path, isolation_level=None, check_same_thread=False, timeout=0.2)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            lock.close()
            raise (self._taken() if sqlite_code(error) == "SQLITE_BUSY" else error) from None
        self._inodes[self._lock_path] = _inode(self._lock_path)
        return lock

    def _claim_the_name(self) -> socket.socket | None:
        """A lock that outlasts the directory: on Linux, the name of a socket that nobody reads."""
        if sys.platform != "linux":
            return None
        real_path = os.path.realpath(self._path)
        os.makedirs(os.path.dirname(real_path), exist_ok=True)
        above = os.stat(os.path.dirname(real_path))  # Two containers may each have their own at one path.
        name = f"{above.st_dev}-{above.st_ino}-{zlib.crc32(os.fsencode(real_path))}"
        claim = None
        try:
            claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            claim.bind(f"\0tbwatch-{name}")
        except OSError as error:
            if claim:
                claim.close()
            # Anyone can take a name, so where there is a lock file, that decides.
            if error.errno == errno.EADDRINUSE and not os.path.exists(self._lock_path):
                raise self._taken() from None
            return None
        return claim

    def _release_claim(self) -> None:
        if self._claim:
            self._claim.close()

    def _taken(self) -> StateLocked:
        return StateLocked(
            f"The state directory {self._path} is locked by another tbwatch. "
            "Stop that one first. To run beside it, give another --state."
        )


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def open_state(path: str) -> sqlite3.Connection:
    db, _ = open_database(path, SCHEMA, durable=False, verify=True)
    db.execute("PRAGMA foreign_keys = ON")
    return db


@contextmanager
def guarded(lock: AbstractContextManager[object], directory: str | None) -> Iterator[None]:
    """Holds the lock, and turns every fault of a database in that directory into a StateError."""
    try:
        with lock:
            yield
    except (OSError, sqlite3.Error, UnusableDatabase) as error:
        raise StateError(describe_fault(error, directory)) from error


def describe_fault(error: Exception, directory: str | None) -> str:
    start_anew = (
        "Restore it, or move it away to start anew: everything is then sent again, "
        "which repeats rows in jsonl and csv but not in sqlite. If the logs have moved, give --name OLD_PATH."
    )
    if isinstance(error, NewerDatabase):
        return f"The state in {directory} {error}. Upgrade tbwatch, or give another --state."
    if isinstance(error, UnusableDatabase):
        return f"The state in {directory} {error}. {start_anew}"
    if isinstance(error, sqlite3.Error) and is_damage(error):
        return f"The state in {directory} is damaged ({error}). {start_anew}"
    return f"Cannot use the state directory {directory}: {explain(error)}"
