"""The table of runs, from what is kept for each run and series. Of points, it reads only the inbox's."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from tbwatch.analysis.table import Figures, Row
from tbwatch.analysis.table.figures import of_folders
from tbwatch.database import catalog, steps, upgrade
from tbwatch.database.catalog import matching
from tbwatch.database.connection import Connection, Database, as_float
from tbwatch.database.extremes import MIN_AND_MAX, NO_EXTREMES
from tbwatch.database.hparams import Cache
from tbwatch.database.run_views import INCIDENTS, IS_LISTED
from tbwatch.database.schema import WAITING_POINTS
from tbwatch.database.sources import Sources
from tbwatch.errors import ConfigError
from tbwatch.model import RunKey
from tbwatch.verdict import Incident, Kind

_SERIES = "tbwatch_runs AS runs CROSS JOIN tbwatch_series AS series"
_MERGED = f"SELECT run_id, tag, top_value, lowest, highest FROM {_SERIES} WHERE top IS NOT NULL"
_WAITING = f"""
SELECT run_id, tag, (SELECT value FROM tbwatch_inbox WHERE id = waiting.newest), {MIN_AND_MAX}
FROM {_SERIES} CROSS JOIN tbwatch_waiting AS waiting CROSS JOIN {WAITING_POINTS}
WHERE waiting.series_id = series.id"""


def connect(database: Database) -> Connection:
    """For someone who may only read."""
    db = database.connect(create=False, read_only=True)
    if upgrade.is_due(db):
        db.close()
        raise ConfigError(
            f"{database.target} has the format of an earlier tbwatch. "
            "Start a watcher or `tbwatch serve` on it, which upgrades it."
        )
    return db


def rows(
    db: Connection, source: Sources = None, tags: Collection[str] | None = None, known: Cache | None = None
) -> list[Row]:
    """By source and name. Only the curves of `tags` get figures, or all if that is None."""
    runs, standings = catalog.runs(db, source), catalog.standings(db, source)
    last_steps = steps.by_run_id(db, source)
    hparams, incidents = (known or Cache()).by_run_id(db, source), _incidents(db, source)
    figures, folders = _figures(db, source, tags), catalog.folders(db, source=source)
    table = []
    for run in runs:
        state, reason, _, step = standings.get(run.id) or (None, None, None, None)
        own = figures[run.id]
        if run.id in folders:
            own = of_folders(figures[folder.id] for folder in folders[run.id]) | own
        table.append(
            Row(
                run.source, run.run, run.labels, state, reason,
                step if last_steps[run.id] is None else last_steps[run.id],
                run.last_write, incidents.get(run.id, ()), hparams.get(run.id, {}), own,
            )
        )  # fmt: skip
    return table


def folders(db: Connection, source: Sources = None) -> dict[RunKey, list[str]]:
    """By their parent, the oldest first."""
    found = catalog.folders(db, source=source)
    parents = db.rows_among("SELECT id, source, name FROM tbwatch_runs WHERE id IN ({})", list(found))
    return {(source, name): [folder.run for folder in found[run_id]] for run_id, source, name in parents}


def tag_counts(db: Connection, source: Sources = None) -> dict[str, int]:
    """How many rows have each tag."""
    where, names = matching({"source": source})
    query = (
        f"SELECT tag, count(*) FROM {_SERIES} WHERE run_id = runs.id AND {where} AND {IS_LISTED} GROUP BY tag"
    )
    counts: Counter[str] = Counter(dict(db.rows(query, *names)))
    parents = {each.id: parent for parent, own in catalog.folders(db, source=source).items() for each in own}
    query = "SELECT run_id, tag FROM tbwatch_series WHERE run_id IN ({})"
    lent = {(parents[run_id], tag) for run_id, tag in db.rows_among(query, list(parents))}
    counts.update(tag for _, tag in lent.difference(db.rows_among(query, list(set(parents.values())))))
    return dict(sorted(counts.items()))


def _figures(db: Connection, source: Sources, tags: Collection[str] | None) -> dict[int, dict[str, Figures]]:
    where, names = matching({"source": source})

    def read(query: str, end: str = "") -> Iterable[Sequence[Any]]:
        query += f" AND run_id = runs.id AND {where}"
        if tags is None:
            return db.rows(f"{query} {end}", *names)
        return db.rows_among(f"{query} AND tag IN ({{}}) {end}", list(tags), *names)

    found: dict[int, dict[str, Figures]] = defaultdict(dict)
    for run_id, tag, last, lowest, highest in read(_MERGED):
        found[run_id][tag] = _checked(last, lowest, highest)
    for run_id, tag, last, *ends in read(_WAITING, "GROUP BY series.id") if db.dialect.uses_inbox else ():
        before = found[run_id].get(tag, ())
        found[run_id][tag] = _checked(last, *NO_EXTREMES.widened([*ends, *before[1:]]))
    return found


def _checked(last: float | None, lowest: float | None, highest: float | None) -> Figures:
    if lowest is None or highest is None or lowest > highest:
        return Figures(math.nan, math.nan, math.nan)
    return Figures(as_float(last), lowest, highest)


def _incidents(db: Connection, source: Sources) -> dict[int, list[Incident]]:
    where, names = matching({"runs.source": source})
    query = f"""
        SELECT runs.id, kind, tag, step, message, wall_time, is_news FROM {INCIDENTS}
        WHERE {where} ORDER BY own.id != runs.id, own.name, coalesce(wall_time, 0), step
    """
    found = defaultdict(list)
    for run_id, kind, tag, step, message, wall_time, is_news in db.rows(query, *names):
        found[run_id].append(Incident(Kind(kind), tag, step, message, wall_time, bool(is_news)))
    return found
