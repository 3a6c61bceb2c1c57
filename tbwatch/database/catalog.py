"""What the store holds: sources, runs, states, incidents, tags and latest values. Nothing reads a curve."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import File
from tbwatch.analysis.latest import SeriesPoint, newest_file, run_step
from tbwatch.database.connection import Connection, as_float
from tbwatch.database.run_views import INCIDENTS, IS_LISTED, LATEST, WRITTEN, judged_runs, state_and_reason
from tbwatch.database.sources import SomeSources, Sources
from tbwatch.verdict import Kind, RunState

# NaN is NULL in SQLite, and above every number in PostgreSQL.
_IS_NONFINITE = f"(value IS NULL OR abs(value) > {sys.float_info.max})"
_STEPS = f"""
SELECT run_id, file, step, {WRITTEN}, count(*), count(CASE WHEN {_IS_NONFINITE} THEN 1 END)
FROM {LATEST} WHERE run_id IN ({{}}) AND file IS NOT NULL GROUP BY run_id, file, step
"""
_STEPS_IN_FILE = f"""
SELECT run_id, (
    SELECT last_step FROM tbwatch_stretches WHERE series_id = latest.id AND file = ? AND last_step != 0
    ORDER BY stretch DESC LIMIT 1
) FROM {LATEST} WHERE file != ? AND run_id IN ({{}})
"""
_FILES = "SELECT run_id, number, name, generation FROM tbwatch_files WHERE number = ? AND run_id IN ({})"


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


class _Alike(NamedTuple):
    """The tags of a run whose latest points share a file and a step."""

    file: int
    step: int
    written: float | None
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


def sources(db: Connection, source: Sources, limit: int, offset: int) -> list[StoredSource]:
    where, names = matching({"source": source})
    query = f"""
        SELECT source, count(*), max(last_write) FROM tbwatch_runs AS runs
        WHERE {where} AND {IS_LISTED} GROUP BY source ORDER BY source
    """
    return [StoredSource(*row) for row in db.rows(f"{query} LIMIT ? OFFSET ?", *names, limit, offset)]


def runs(db: Connection, source: Sources = None) -> list[StoredRun]:
    """Of a store in any format."""
    where, names = matching({"source": source})
    query = f"""
        SELECT runs.id, source, name, labels.json, last_write
        FROM tbwatch_runs AS runs JOIN tbwatch_labels AS labels ON labels.id = labels_id
        WHERE {where} AND {IS_LISTED if db.version == db.dialect.version else "TRUE"} ORDER BY source, name
    """
    return [StoredRun(*row) for row in db.rows(query, *names)]


def folders(db: Connection, **parent: object) -> dict[int, list[StoredRun]]:
    """By their parent's id, the oldest first. `parent` has columns of its row. Of a store in any format."""
    where, names = matching({f"parents.{column}": value for column, value in parent.items()})
    query = f"""
        SELECT parents.id, runs.id, runs.source, runs.name, labels.json, runs.last_write
        FROM tbwatch_folders CROSS JOIN tbwatch_runs AS parents CROSS JOIN tbwatch_runs AS runs
        JOIN tbwatch_labels AS labels ON labels.id = runs.labels_id
        WHERE parents.id = run_id AND runs.source = parents.source AND runs.name = folder AND {where}
        AND parents.labels_id IS NOT NULL ORDER BY run_id, nth
    """
    found: dict[int, list[StoredRun]] = {}
    for parent_id, *folder in db.rows(query, *names) if db.version == db.dialect.version else ():
        found.setdefault(parent_id, []).append(StoredRun(*folder))
    return found


def standings(db: Connection, source: Sources) -> dict[int, Standing]:
    """By the run's id. One that no watcher has judged has none."""
    where, names = matching({"source": source})
    query = f"""
        SELECT runs.id, {state_and_reason(db.dialect)}, host, step FROM {judged_runs(db.dialect)}
        WHERE {where} AND verdicts.run_id IS NOT NULL
    """
    return {run_id: Standing(RunState(state), *rest) for run_id, state, *rest in db.rows(query, *names)}


def incident_counts(db: Connection) -> dict[int, dict[Kind, int]]:
    counts: dict[int, dict[Kind, int]] = {}
    query = f"SELECT runs.id, kind, count(*) FROM {INCIDENTS} GROUP BY runs.id, kind ORDER BY runs.id, kind"
    for run_id, kind, count in db.rows(query):
        counts.setdefault(run_id, {})[Kind(kind)] = count
    return counts


def incidents(
    db: Connection, source: Sources, run: str | None, kind: str | None, limit: int, offset: int
) -> list[IncidentRow]:
    where, names = of_runs(db, source, run, kind=kind)
    query = f"""
        SELECT runs.source, runs.name, kind, tag, step, message, wall_time FROM {INCIDENTS}
        WHERE {where} ORDER BY runs.source, runs.name, step, kind, own.name LIMIT ? OFFSET ?
    """
    return [IncidentRow(*row) for row in db.rows(query, *names, limit, offset)]


def summaries(db: Connection, run_ids: Sequence[int]) -> dict[int, Summary]:
    found: dict[int, list[_Alike]] = {run_id: [] for run_id in run_ids}
    for run_id, *alike in db.rows_among(_STEPS, run_ids):
        found[run_id].append(_Alike(*alike))
    steps = _steps(db, {run_id: own for run_id, own in found.items() if len(own) > 1})
    return {
        run_id: Summary(
            steps.get(run_id, own[0].step if own else None),
            sum(each.tags for each in own),
            sum(each.nonfinite_tags for each in own),
        )
        for run_id, own in found.items()
    }


def nonfinite_run_ids(db: Connection) -> set[int]:
    return {run_id for (run_id,) in db.rows(f"SELECT DISTINCT run_id FROM {LATEST} WHERE {_IS_NONFINITE}")}


def tags(db: Connection, source: Sources, run: str | None, limit: int, offset: int) -> list[str]:
    where, names = of_runs(db, source, run)
    query = f"""
        SELECT DISTINCT tag FROM tbwatch_runs AS runs JOIN tbwatch_series ON run_id = runs.id
        WHERE {where} ORDER BY tag LIMIT ? OFFSET ?
    """
    return [tag for (tag,) in db.rows(query, *names, limit, offset)]


def latest(
    db: Connection, source: Sources, run: str | None, tag: str | None, limit: int, offset: int
) -> list[LatestRow]:
    where, names = of_runs(db, source, run, tag=tag)
    query = f"""
        SELECT source, name, tag, step, wall_time, value, revision, hidden
        FROM tbwatch_runs AS runs JOIN {LATEST} ON run_id = runs.id
        WHERE {where} ORDER BY source, name, tag LIMIT ? OFFSET ?
    """
    return [
        LatestRow(source, run, tag, step, as_float(wall_time), as_float(value), *rest)
        for source, run, tag, step, wall_time, value, *rest in db.rows(query, *names, limit, offset)
    ]


def _steps(db: Connection, found: Mapping[int, Sequence[_Alike]]) -> dict[int, int | None]:
    """Of runs whose tags differ in their latest points. Each query is for all runs with a file's number."""
    files = {
        (run_id, number): File(*file)
        for number, run_ids in _by_file((run_id, each.file) for run_id in found for each in found[run_id])
        for run_id, _, *file in db.rows_among(_FILES, run_ids, number)
    }
    points: dict[int, list[SeriesPoint]] = {run_id: [] for run_id in found}
    newest = []
    for run_id, own in found.items():
        numbers = {files[run_id, each.file]: each.file for each in own}
        for number, step, written, tags, _ in own:
            points[run_id] += [SeriesPoint(files[run_id, number], step, as_float(written), math.nan)] * tags
        if len(numbers) > 1 and (file := newest_file(points[run_id])):
            newest.append((run_id, numbers[file]))
    # A tag whose latest point is in another file has a say too, if it is in the newest.
    for number, run_ids in _by_file(newest):
        for run_id, step in db.rows_among(_STEPS_IN_FILE, run_ids, number, number):
            if step:
                points[run_id].append(SeriesPoint(files[run_id, number], step, math.nan, math.nan))
    return {run_id: run_step(own) for run_id, own in points.items()}


def _by_file(pairs: Iterable[tuple[int, int]]) -> Iterable[tuple[int, list[int]]]:
    run_ids = defaultdict(list)
    for run_id, number in set(pairs):
        run_ids[number].append(run_id)
    return run_ids.items()


def of_runs(db: Connection, source: Sources, run: str | None, **more: object) -> tuple[str, list[object]]:
    """`matching`, for the source and the name of `runs`."""
    if not isinstance(source, str) or run is None:
        return matching({"runs.source": source, "runs.name": run, **more})
    where, names = matching(more)
    return f"{db.dialect.is_run} AND {where}", [source, run, *names]


def matching(wanted: Mapping[str, object]) -> tuple[str, list[object]]:
    """A condition on the columns that are not None, and its parameters."""
    terms = [
        each.condition(column) if isinstance(each, SomeSources) else (f"{column} = ?", [each])
        for column, each in wanted.items()
        if each is not None
    ]
    return " AND ".join(term for term, _ in terms) or "TRUE", [each for _, own in terms for each in own]
