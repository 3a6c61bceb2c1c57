"""The verdicts that the sink still needs, since each is reported only once.

Those of running runs are put back after a restart. Others wait for their run's first point.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tbwatch.common.database import Schema, UnusableDatabase, open_database, transaction
from tbwatch.errors import StateError
from tbwatch.verdict import RunState, Verdict

_SCHEMA = Schema(
    "mlflow verdicts",
    """
CREATE TABLE held (key TEXT PRIMARY KEY, state TEXT NOT NULL, watcher TEXT NOT NULL, verdict TEXT NOT NULL)
""",
)


class Claim(NamedTuple):
    watcher: str
    verdict: Verdict


class Held:
    """The file is made when there is something to hold, so never by a Dask worker."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None

    def open(self) -> None:
        if self._path.exists():
            self._connected()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def get(self, key: str) -> Claim | None:
        return self._where("key", key).get(key)

    def running(self) -> dict[str, Claim]:
        return self._where("state", RunState.RUNNING)

    def put(self, claims: Mapping[str, Claim]) -> None:
        if claims:
            rows = (
                (key, verdict.state, watcher, verdict.as_text()) for key, (watcher, verdict) in claims.items()
            )
            with transaction(db := self._connected()):
                db.executemany("INSERT OR REPLACE INTO held VALUES (?, ?, ?, ?)", rows)

    def release(self, keys: Iterable[str]) -> None:
        """MLflow has these now. Those of running runs stay."""
        if self._db:
            with transaction(self._db):
                rows = ((key, RunState.RUNNING) for key in keys)
                self._db.executemany("DELETE FROM held WHERE key = ? AND state != ?", rows)

    def _where(self, column: str, value: str) -> dict[str, Claim]:
        query = f"SELECT key, watcher, verdict FROM held WHERE {column} = ?"
        rows = self._db.execute(query, (value,)) if self._db else ()
        return {key: Claim(watcher, Verdict.from_text(text)) for key, watcher, text in rows}

    def _connected(self) -> sqlite3.Connection:
        try:
            self._db = self._db or open_database(str(self._path), _SCHEMA, durable=True, verify=True)[0]
        except UnusableDatabase as error:
            raise StateError(
                f"{self._path} {error}. Delete it, and run `tbwatch reset` for the sink."
            ) from None
        return self._db
