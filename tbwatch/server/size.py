"""Metrics of the server's version and of its store's size."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily

from tbwatch.common.background import in_background
from tbwatch.database import size
from tbwatch.database.connection import Database
from tbwatch.database.sqlite import Sqlite
from tbwatch.server.pool import Pool, Unavailable
from tbwatch.version import __version__

_REST = 100  # Times as long as the last count took, whoever scrapes however often.
_SHORTEST_REST, _LONGEST_REST = 1.0, 600.0
_HUNG_AFTER = 60.0
_MEANINGS = {
    "bytes": "Bytes that the store takes on disk.",
    "runs": "Runs in the store.",
    "series": "Series in the store: one for each run and tag.",
    "points": "Points in the store.",
}


class SizeMetrics:
    """A scrape waits for no database: it gets the last count, and begins the next."""

    def __init__(self, pool: Pool, database: Database, store_format: int) -> None:
        self._pool, self._kind = pool, "sqlite" if isinstance(database, Sqlite) else "postgresql"
        self._info = {"version": __version__, "database": self._kind, "format": str(store_format)}
        self._size: size.Size | None = None
        self._is_up, self._due_at = True, -math.inf
        self._begin()
        wait([self._counting], timeout=1)

    def collect(self) -> Iterator[Metric]:
        if self._counting.done() and time.monotonic() >= self._due_at:
            self._begin()
        is_hung = not self._counting.done() and time.monotonic() > self._began_at + _HUNG_AFTER
        yield InfoMetricFamily("tbwatch_server", "The program's version, and the store's format.", self._info)
        meaning = "0 while the server cannot read its database."
        yield GaugeMetricFamily("tbwatch_server_database_up", meaning, self._is_up and not is_hung)
        for name, count in self._size._asdict().items() if self._size else ():
            yield GaugeMetricFamily(f"tbwatch_server_stored_{name}", _MEANINGS[name], count)

    def _begin(self) -> None:
        self._began_at = time.monotonic()
        self._counting = in_background(self._count)

    def _count(self) -> None:
        found, rest = None, 0.0
        with suppress(Unavailable):  # The pool has logged it.
            found = self._pool.read_here(lambda db: size.measure(db, self._kind))
            rest = min(_REST * (time.monotonic() - self._began_at), _LONGEST_REST)
        self._size, self._is_up = found, found is not None
        self._due_at = time.monotonic() + max(rest, _SHORTEST_REST)
