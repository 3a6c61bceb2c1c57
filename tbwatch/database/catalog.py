"""What the store holds: sources, runs, states, incidents, tags and latest values. Nothing reads a curve."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import File
from tbwatch.analysis.latest import SeriesPoint, newest_file, run_step
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.run_views import IS_LISTED, LATEST, judged_runs, state_and_reason
from tbwatch.verdict import Kind, RunState

# NaN is NULL in SQLite, and above every number in PostgreSQL.
_IS_NONFINITE = f"(value IS NULL OR abs(value) > {sys.float_info.max})"
_STEPS = f"""
SELECT latest.run_id, number, name, generation, step, wall_time,
    count(*), count(CASE WHEN {_IS_NONFINITE} THEN 1 END)
FROM {LATEST} JOIN tbwatch_files AS files ON files.run_id = latest.run_id AND number = file
WHERE latest.run_id IN ({{}}) GROUP BY latest.run_id, number, name, generation, step, wall_time
"""
_STEPS_IN_FILE = f"""
SELECT (
    SELECT last_step FROM tbwatch_stretches WHERE series_id = latest.id AND file = ? AND last_step != 0
    ORDER BY stretch DESC LIMIT 1
) FROM {LATEST} WHERE run_id = ? AND file != ?
"""


class StoredSource(NamedTuple):
    source: str
    runs: int
    last_write: float | None


class StoredRun(NamedTuple):
    id: int
    source: str
    run: str
    labels_json: str
    last_write: float | None

    @property
    def labels(self) -> dict[str, str]:
        return dict(json.loads(self.labels_json))

    def age(self, now: float) -> float:
        return math.inf if self.last_write is None else max(now - self.last_write, 0)

    def has_words(self, words: Iterable[str]) -> bool:
        """Whether each word, in lower case, stands in its name, its source or a label's `key=value`."""
        text = "\n".join([self.source, self.run, *map("=".join, self.labels.items())]).lower()
        return all(word in text for word in words)


class Standing(NamedTuple):
    """Of the verdict that is shown."""

    state: RunState
    reason: str
    host: str
    step: int | None


class IncidentRow(NamedTuple):
    source: str
    run: str
    kind: str
    tag: str
    step: int
    message: str
    wall_time: float | None


class Summary(NamedTuple):
    last_step: int | None
    tags: int
    nonfinite_tags: int


class LatestRow(NamedTuple):
    source: str
    run: str
    tag: str
    step: int
    wall_time: float
    value: float
    revision: int
    hidden: int


def sources(db: Connection, limit: int, offset: int) -> list[StoredSource]:
    query = f"""
        SELECT source, count(*), max(last_write) FROM tbwatch_runs AS runs
        WHERE {IS_LISTED} GROUP BY source ORDER BY source
    """
    return [StoredSource(*row) for row in db.rows(f"{query} LIMIT ? OFFSET ?", limit, offset)]


def runs(db: Connection, source: str | None = None) -> list[StoredRun]:
    """Of a store in any format."""
    where, names = _where({"source": source})
    query = f"""
        SELECT runs.id, source, name, labels.json, last_write
        FROM tbwatch_runs AS runs JOIN tbwatch_labels AS labels ON labels.id = labels_id
        WHERE {where} ORDER BY source, name
    """
    return [StoredRun(*row) for row in db.rows(query, *names)]


def standings(db: Connection, source: str | None) -> dict[int, Standing]:
    """By the run's id. One that no watcher has judged has none."""
    where, names = _where({"source": source})
    query = f"""
        SELECT runs.id, {state_and_reason(db.dialect)}, host, step FROM {judged_runs(db.dialect)}
        WHERE {where} AND verdicts.run_id IS NOT NULL
    """
    return {run_id: Standing(RunState(state), *rest) for run_id, state, *rest in db.rows(query, *names)}


def incident_counts(db: Connection) -> dict[int, dict[Kind, int]]:
    counts: dict[int, dict[Kind, int]] = {}
    query = "SELECT run_id, kind, count(*) FROM tbwatch_incidents GROUP BY run_id, kind ORDER BY run_id, kind"
    for run_id, kind, count in db.rows(query):
        counts.setdefault(run_id, {})[Kind(kind)] = count
    return counts


def incidents(
    db: Connection, source: str | None, run: str | None, kind: str | None, limit: int, offset: int
) -> list[IncidentRow]:
    where, names = _where({"source": source, "name": run, "kind": kind})
    query = f"""
        SELECT source, name, kind, tag, step, message, wall_time
        FROM tbwatch_runs AS runs JOIN tbwatch_incidents ON run_id = runs.id
        WHERE {where} AND {IS_LISTED} ORDER BY source, name, step, kind LIMIT ? OFFSET ?
    """
    return [IncidentRow(*row) for row in db.rows(query, *names, limit, offset)]


def summaries(db: Connection, run_ids: Sequence[int]) -> dict[int, Summary]:
    rows: dict[int, list[Row]] = {run_id: [] for run_id in run_ids}
    for row in db.rows_among(_STEPS, run_ids):
        rows[row[0]].append(row[1:])
    return {run_id: _summary(db, run_id, found) for run_id, found in rows.items()}


def nonfinite_run_ids(db: Connection) -> set[int]:
    return {run_id for (run_id,) in db.rows(f"SELECT DISTINCT run_id FROM {LATEST} WHERE {_IS_NONFINITE}")}


def tags(db: Connection, source: str | None, run: str | None, limit: int, offset: int) -> list[str]:
    where, names = _where({"source": source, "name": run})
    query = f"""
        SELECT DISTINCT tag FROM tbwatch_runs AS runs JOIN tbwatch_series ON run_id = runs.id
        WHERE {where} ORDER BY tag LIMIT ? OFFSET ?
    """
    return [tag for (tag,) in db.rows(query, *names, limit, offset)]


def latest(
    db: Connection, source: str | None, run: str | None, tag: str | None, limit: int, offset: int
) -> list[LatestRow]:
    where, names = _where({"source": source, "name": run, "tag": tag})
    query = f"""
        SELECT source, name, tag, step, wall_time, value, revision, hidden
        FROM tbwatch_runs AS runs JOIN {LATEST} ON run_id = runs.id
        WHERE {where} ORDER BY source, name, tag LIMIT ? OFFSET ?
    """
    return [
        LatestRow(source, run, tag, step, as_float(wall_time), as_float(value), *rest)
        for source, run, tag, step, wall_time, value, *rest in db.rows(query, *names, limit, offset)
    ]


def _summary(db: Connection, run_id: int, rows: Sequence[Row]) -> Summary:
    numbers, points = {}, []
    for number, name, generation, step, wall_time, tags, _ in rows:
        numbers[file := File(name, generation)] = number
        points += [SeriesPoint(file, step, as_float(wall_time), math.nan)] * tags
    tags = len(points)
    if len(numbers) > 1 and (newest := newest_file(points)):
        # A tag whose latest point is in another file has a say too, if it is in this one.
        steps = db.rows(_STEPS_IN_FILE, numbers[newest], run_id, numbers[newest])
        points += [SeriesPoint(newest, step, math.nan, math.nan) for (step,) in steps if step]
    return Summary(run_step(points), tags, sum(row[-1] for row in rows))


def _where(wanted: dict[str, str | None]) -> tuple[str, list[str]]:
    given = {column: name for column, name in wanted.items() if name is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "TRUE", list(given.values())
