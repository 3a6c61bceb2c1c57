"""The server's connections to its database."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

import anyio.to_thread
import structlog
from fastapi import HTTPException

from tbwatch.database import inbox
from tbwatch.database.connection import Connection, Database
from tbwatch.errors import ConfigError, explain

log = structlog.get_logger()

T = TypeVar("T")

_READERS = 8
_IDLE_AFTER = 3.0
_FAULTS = (OSError, sqlite3.Error, ConfigError)


class Pool:
    """Runs work in threads. Reads and writes queue apart, so a backfill does not hold up the page."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._readers = anyio.CapacityLimiter(_READERS)
        self._writers = anyio.CapacityLimiter(database.writers)
        self._used_at = 0.0
        self.lull = inbox.Lull()
        self.created: str | None = None  # The database's address, if it had to be made.
        self._failing: set[str] = set()  # A full disk fails writes alone.

    async def read(self, work: Callable[[Connection], T]) -> T:
        def in_transaction(db: Connection) -> T:
            with db.reading():
                return work(db)

        return await anyio.to_thread.run_sync(self._run, "read", in_transaction, limiter=self._readers)

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await anyio.to_thread.run_sync(self._run, "write to", work, limiter=self._writers)

    def connect(self) -> Connection:
        db = self._database.connect()
        self.created = self._database.target if db.is_new else self.created
        return db

    def look_after(self) -> None:
        """Each second, in a thread. An idle server lets go of its file, so that people can replace it."""
        if self.lull.has_come():
            with suppress(HTTPException):
                self._run("write to", inbox.empty)
        if time.monotonic() > self._used_at + _IDLE_AFTER:
            self.close()
        with suppress(Empty):
            for _ in range(self._idle.qsize()):
                (db := self._idle.get_nowait()).rest()
                self._idle.put(db)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _run(self, verb: str, work: Callable[[Connection], T]) -> T:
        self._used_at = time.monotonic()
        try:
            try:
                result = self._use(self._idle.get_nowait(), work)
            except (Empty, *_FAULTS):  # An idle connection may be from before the database's restart.
                result = self._use(self.connect(), work)
        except _FAULTS as error:
            if verb not in self._failing:
                cause = explain(error)
                is_whole = isinstance(error, ConfigError)
                log.error(
                    "database_failing",
                    message=cause if is_whole else f"Cannot {verb} {self._database.target}: {cause}",
                )
            self._failing.add(verb)
            detail = "The server cannot use its database just now. Its log says why."
            raise HTTPException(503, detail, {"Retry-After": "1"}) from None
        if verb in self._failing:
            self._failing.discard(verb)
            log.info("database_recovered")
        return result

    def _use(self, db: Connection, work: Callable[[Connection], T]) -> T:
        try:
            result = work(db)
        except _FAULTS:
            db.close()
            self.close()
            raise
        except BaseException:
            self._idle.put(db)
            raise
        self._idle.put(db)
        return result
