"""The server's connections to its database."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Literal, TypeVar

import anyio.to_thread
import structlog
from fastapi import HTTPException

from tbwatch.common.background import in_background
from tbwatch.database import inbox
from tbwatch.database.connection import Connection, Database
from tbwatch.errors import ConfigError, explain
from tbwatch.server import limits
from tbwatch.server.room import Busy
from tbwatch.telemetry.tally import Tally

log = structlog.get_logger()

T = TypeVar("T")

Weight = Literal["usual", "chart", "large"]

# A page asks for dozens of charts at once. A large read takes some 50 MB. Both mostly hold the interpreter.
_READERS: dict[Weight, int] = {"usual": 4, "chart": 2, "large": 1}
_PROBE_SECONDS = 3  # The chart's probe waits for 5.
_IDLE_AFTER = 3.0
_FAILING = "The server cannot use its database just now. Its log says why."
_FAULTS = (OSError, sqlite3.Error, ConfigError)


class Unavailable(HTTPException):
    def __init__(self, detail: str) -> None:
        super().__init__(503, detail, {"Retry-After": "1"})


class Pool:
    """Runs work in threads. Writes and each weight of read queue apart, so that none holds up the others."""

    def __init__(self, database: Database, overload: Tally) -> None:
        self._database, self._overload = database, overload
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._readers = {weight: anyio.CapacityLimiter(most) for weight, most in _READERS.items()}
        self._queries = dict.fromkeys(self._readers.values(), 0)
        self._probe: asyncio.Future[bool] | None = None
        self._writers = anyio.CapacityLimiter(database.writers)
        self._used_at = 0.0
        self.writes_together = database.writes_together
        self.lull = inbox.Lull()
        self.created: str | None = None  # The database's address, if it had to be made.
        self.faults = 0
        self._failing: set[str] = set()  # A full disk fails writes alone.

    async def read(self, work: Callable[[Connection], T], weight: Weight = "usual") -> T:
        readers = self._readers[weight]
        if self._queries[readers] >= readers.total_tokens + limits.WAITING_QUERIES:
            raise Busy("queries waiting", self._overload)
        self._queries[readers] += 1  # The limiter's own count lags behind a burst.
        try:
            return await anyio.to_thread.run_sync(self.read_here, work, limiter=readers)
        finally:
            self._queries[readers] -= 1

    async def probe(self) -> None:
        """Raises unless the database can be read. It waits behind no query, and probes share one read."""
        if not self._probe or self._probe.done():
            self._probe = asyncio.wrap_future(in_background(self._is_readable))
        done, _ = await asyncio.wait([self._probe], timeout=_PROBE_SECONDS)
        if not done:
            raise Unavailable(f"The database did not answer within {_PROBE_SECONDS}s.")
        if not done.pop().result():
            raise Unavailable(_FAILING)

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await anyio.to_thread.run_sync(self.run, "write to", work, limiter=self._writers)

    def connect(self) -> Connection:
        db = self._database.connect()
        self.created = self._database.target if db.is_new else self.created
        return db

    def look_after(self) -> None:
        """Each second, in a thread. An idle server lets go of its file, so that people can replace it."""
        if self.lull.has_come():
            with suppress(Unavailable):
                self.run("write to", inbox.empty)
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

    def _is_readable(self) -> bool:
        with suppress(Unavailable):
            return self.read_here(lambda _: True)
        return False

    def read_here(self, work: Callable[[Connection], T]) -> T:
        """In the caller's thread."""

        def in_transaction(db: Connection) -> T:
            with db.reading():
                return work(db)

        return self.run("read", in_transaction)

    def run(self, verb: str, work: Callable[[Connection], T]) -> T:
        """In the caller's thread. A fault is logged once for each `verb`."""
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
            self.faults += 1
            raise Unavailable(_FAILING) from None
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
