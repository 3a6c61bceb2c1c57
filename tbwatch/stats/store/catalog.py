"""What the store holds: sources, runs, tags and latest values. Nothing here reads a point."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tbwatch.stats.store.connection import Connection, as_float

# NaN is NULL in SQLite, and above every number in PostgreSQL.
_IS_NONFINITE = (
    f"latest_step IS NOT NULL AND (latest_value IS NULL OR abs(latest_value) > {sys.float_info.max})"
)
_SERIES_OF_RUNS = "tbwatch_runs AS runs JOIN tbwatch_series AS series ON series.run_id = runs.id"


class Source(NamedTuple):
    source: str
    runs: int
    last_write: float | None


class Run(NamedTuple):
    id: int
    source: str
    run: str
    labels_json: str
    last_write: float | None  # None if a database of version 1 held no believable wall time for it.

    @property
    def labels(self) -> dict[str, str]:
        return dict(json.loads(self.labels_json))

    def age(self, now: float) -> float:
        return math.inf if self.last_write is None else max(now - self.last_write, 0)

    def has_words(self, words: Iterable[str]) -> bool:
        """Whether each word, in lower case, stands in its name, its source or a label's `key=value`."""
        text = "\n".join([self.source, self.run, *map("=".join, self.labels.items())]).lower()
        return all(word in text for word in words)


class Summary(NamedTuple):
    last_step: int | None = None
    tags: int = 0
    nonfinite_tags: int = 0


class Latest(NamedTuple):
    source: str
    run: str
    tag: str
    step: int
    wall_time: float
    value: float
    revision: int


def sources(db: Connection, limit: int, offset: int) -> list[Source]:
    query = "SELECT source, count(*), max(last_write) FROM tbwatch_runs GROUP BY source ORDER BY source"
    return [Source(*row) for row in db.rows(f"{query} LIMIT ? OFFSET ?", limit, offset)]


def runs(db: Connection, source: str | None = None) -> list[Run]:
    where, names = _where({"source": source})
    query = f"""
        SELECT runs.id, source, name, coalesce(labels.json, '{{}}'), last_write
        FROM tbwatch_runs AS runs LEFT JOIN tbwatch_labels AS labels ON labels.id = labels_id
        WHERE {where} ORDER BY source, name
    """
    return [Run(*row) for row in db.rows(query, *names)]


def summaries(db: Connection, run_ids: Sequence[int]) -> dict[int, Summary]:
    query = f"""
        SELECT run_id, max(latest_step), count(latest_step), count(CASE WHEN {_IS_NONFINITE} THEN 1 END)
        FROM tbwatch_series WHERE run_id IN ({{}}) GROUP BY run_id
    """
    found = {run_id: Summary(*rest) for run_id, *rest in db.rows_among(query, run_ids)}
    return dict.fromkeys(run_ids, Summary()) | found


def nonfinite_run_ids(db: Connection) -> set[int]:
    return {
        run_id for (run_id,) in db.rows(f"SELECT DISTINCT run_id FROM tbwatch_series WHERE {_IS_NONFINITE}")
    }


def tags(db: Connection, source: str | None, run: str | None, limit: int, offset: int) -> list[str]:
    where, names = _where({"source": source, "name": run})
    query = f"""
        SELECT DISTINCT tag FROM {_SERIES_OF_RUNS} WHERE latest_step IS NOT NULL AND {where}
        ORDER BY tag LIMIT ? OFFSET ?
    """
    return [tag for (tag,) in db.rows(query, *names, limit, offset)]


def latest(
    db: Connection, source: str | None, run: str | None, tag: str | None, limit: int, offset: int
) -> list[Latest]:
    where, names = _where({"source": source, "name": run, "tag": tag})
    query = f"""
        SELECT source, name, tag, latest_step, latest_wall_time, latest_value, revision FROM {_SERIES_OF_RUNS}
        WHERE latest_step IS NOT NULL AND {where} ORDER BY source, name, tag LIMIT ? OFFSET ?
    """
    return [
        Latest(source, run, tag, step, as_float(wall_time), as_float(value), revision)
        for source, run, tag, step, wall_time, value, revision in db.rows(query, *names, limit, offset)
    ]


def _where(wanted: dict[str, str | None]) -> tuple[str, list[str]]:
    given = {column: name for column, name in wanted.items() if name is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "TRUE", list(given.values())
