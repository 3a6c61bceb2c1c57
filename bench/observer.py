"""Notes when the row of each flush can first be read from SQLite by another process."""

import sqlite3
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple

from bench.trainer import Flush

# Not the view `scalars`, which would read the whole inbox for each row. A trainer's steps only rise,
# so a row is there once its series ends at it or later.
_ROW = """
SELECT 1 FROM tbwatch_runs AS runs
CROSS JOIN tbwatch_series AS series ON series.run_id = runs.id
CROSS JOIN tbwatch_stretches AS stretches ON stretches.series_id = series.id
LEFT JOIN tbwatch_waiting AS waiting ON waiting.series_id = series.id
LEFT JOIN tbwatch_inbox AS inbox ON inbox.id = waiting.newest
WHERE runs.source = 'bench' AND runs.name = ? AND series.tag = ?
AND coalesce(inbox.byte_offset, last_offset) >= ?
"""


class Sighting(NamedTuple):
    flush: Flush
    at: float
    error: float  # The row may have been there for this long already.

    @property
    def delay(self) -> float:
        return self.at - self.flush.at


class Observer:
    def __init__(self, database: Path) -> None:
        self.sightings: list[Sighting] = []
        self._db = sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, isolation_level=None)
        self._awaited: defaultdict[str, deque[Flush]] = defaultdict(deque)
        self._version = None
        self._last_look = time.monotonic()

    def expect(self, flush: Flush) -> None:
        self._awaited[flush.run].append(flush)

    def awaits(self, run_prefix: str = "") -> bool:
        return any(flushes and run.startswith(run_prefix) for run, flushes in self._awaited.items())

    def look(self) -> None:
        """Costs one pragma, unless something was committed."""
        began = time.monotonic()
        (version,) = self._db.execute("PRAGMA data_version").fetchone()
        if version != self._version:
            self._version = version
            self._db.execute("BEGIN")
            for flushes in self._awaited.values():
                while flushes and self._db.execute(_ROW, flushes[0][:3]).fetchall():
                    now = time.monotonic()
                    self.sightings.append(Sighting(flushes.popleft(), now, now - self._last_look))
            self._db.execute("COMMIT")
        self._last_look = began

    def close(self) -> None:
        self._db.close()
