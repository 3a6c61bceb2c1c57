"""A short cut for PostgreSQL: the live writes of many watchers, in one transaction of a few statements.

It stores what `write` would, where every point only lengthens its curve in the file of the point before.
A write of which it is not sure is left to that, whole. So is one whose run or watcher is locked:
this waits for no row, so it is part of no deadlock, and no write holds up the others.
"""

import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tbwatch.database import reports, rollups
from tbwatch.database.connection import Connection, Row
from tbwatch.database.points import signed_crcs
from tbwatch.database.schema import POINT
from tbwatch.database.write import Written
from tbwatch.model import Batch, Receipt, RunKey, labels_json
from tbwatch.verdict import Report

# Each join is a look-up for each of a few rows. By stale statistics, the planner would read whole indexes.
_BY_LOOK_UPS = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"
_NOW = "extract(epoch FROM statement_timestamp())::float8"
_LOCK_WATCHERS = "SELECT id, writes FROM tbwatch_watchers WHERE id = ANY (?) FOR NO KEY UPDATE SKIP LOCKED"
_LOCK_RUNS = """
SELECT runs.source, runs.name, id FROM unnest(?::text[], ?::text[]) AS sent (source, name)
JOIN tbwatch_runs AS runs ON ARRAY[runs.source, runs.name] = ARRAY[sent.source, sent.name]
FOR NO KEY UPDATE OF runs SKIP LOCKED
"""
# No row if the file was ever replaced or pruned, or the run has other labels. The OFFSET keeps the planner
# from finding series by their tags, which all runs share.
_ENDS = """
WITH origins AS MATERIALIZED (
    SELECT nth, run_id, labels_id, files.number AS file
    FROM unnest(?::int[], ?::text[], ?::bigint[], ?::text[])
        WITH ORDINALITY AS sent (run_id, file, head, json, nth)
    JOIN tbwatch_runs AS runs ON runs.id = run_id
    CROSS JOIN LATERAL (
        SELECT number, generation, head FROM tbwatch_files WHERE run_id = runs.id AND name = sent.file
        ORDER BY generation DESC LIMIT 1
    ) AS files
    WHERE generation = 0 AND (sent.head IS NULL OR sent.head = files.head)
    AND sent.json = (SELECT json FROM tbwatch_labels WHERE id = labels_id)
    AND NOT EXISTS (
        SELECT 1 FROM tbwatch_pruned WHERE source = runs.source AND run = runs.name AND file = sent.file
    )
)
SELECT nth, tag, series.id, greatest(series.top, last_step, 0), last_offset, last_ordinal, unrolled,
    labels_id, origins.file, stretch
FROM origins
CROSS JOIN LATERAL (SELECT * FROM tbwatch_series WHERE run_id = origins.run_id OFFSET 0) AS series
JOIN tbwatch_stretches AS stretches
    ON series_id = series.id AND stretches.file = newest_file AND stretch = newest_stretch
WHERE tag = ANY (?) AND newest_file = origins.file AND latest_file = origins.file AND second_step IS NOT NULL
"""
_TYPECODES = "qqqiiddiiq"  # Of the columns below.
_APPEND = f"""
WITH points AS (
    INSERT INTO tbwatch_curve ({POINT}) SELECT * FROM unnest(
        ?::bigint[], ?::bigint[], ?::bigint[], ?::int[], ?::int[], ?::float8[], ?::float8[],
        ?::int[], ?::int[], ?::bigint[]
    ) RETURNING *
), last AS (
    SELECT DISTINCT ON (series_id) *, count(*) OVER own AS added,
        min(nullif(value, 'NaN')) OVER own AS low, max(nullif(value, 'NaN')) OVER own AS high
    FROM points WINDOW own AS (PARTITION BY series_id) ORDER BY series_id, step DESC
), grown AS (
    UPDATE tbwatch_stretches AS own SET ended_at = wall_time, last_offset = byte_offset,
        last_ordinal = ordinal, last_step = step, top = step, points = points + added
    FROM last WHERE own.series_id = last.series_id AND own.file = last.file AND own.stretch = last.stretch
)
UPDATE tbwatch_series SET revision = revision + added, unrolled = unrolled + added,
    top = step, top_value = value, lowest = least(lowest, low), highest = greatest(highest, high),
    latest_step = step, latest_wall_time = wall_time, latest_value = value
FROM last WHERE id = series_id
"""
_NOTE_WRITES = """
UPDATE tbwatch_runs SET last_write = greatest(last_write, modified), kept_step = NULL
FROM (
    SELECT run_id, max(least(modified, ?)) AS modified
    FROM unnest(?::int[], ?::float8[]) AS sent (run_id, modified) GROUP BY run_id
) AS sent WHERE id = run_id
"""
_RUNNING_SOURCES = """
SELECT DISTINCT watcher, source FROM tbwatch_verdicts JOIN tbwatch_runs ON id = run_id
WHERE watcher = ANY (?) AND state = 'running'
"""
# Of watchers that were not overdue, and whose runs need no new judgement.
_RENEW = f"""
UPDATE tbwatch_reporters
SET valid_for = seconds, valid_until = {_NOW} + seconds, is_watching = watches, is_gone = 0
FROM (
    SELECT sent.* FROM unnest(?::text[], ?::float8[], ?::int[]) AS sent (id, seconds, watches)
    JOIN tbwatch_reporters AS known ON known.watcher = sent.id WHERE known.valid_until >= {_NOW}
    AND NOT EXISTS ({reports.CONTESTED.format(watcher="known.watcher", now=_NOW)})
    FOR NO KEY UPDATE OF known SKIP LOCKED
) AS sent WHERE watcher = sent.id RETURNING watcher
"""
_COUNT = "UPDATE tbwatch_watchers SET writes = writes + 1 WHERE id = ANY (?)"


class Heartbeat(NamedTuple):
    report: Report  # With no verdicts.
    admits: Callable[[str], bool]  # The sources that its sender may write.


class LiveWrite(NamedTuple):
    """Points, or a heartbeat, or only a receipt to be checked."""

    batches: Sequence[Batch]
    receipt: Receipt | None
    heartbeat: Heartbeat | None


# Of a batch: its run, its file's name and head, and its labels.
_Origin = tuple[RunKey, str, int | None, str]
_Ends = dict[_Origin, dict[str, Row]]  # By tag: where each series ends that such a batch may lengthen.


def write_together(db: Connection, writes: Sequence[LiveWrite]) -> list[Written | None]:
    """None for each that is left to `write`."""
    with db.writing():
        db.change(_BY_LOOK_UPS)
        counts = _counts(db, [write.receipt for write in writes])
        in_order = {place: writes[place] for place in counts}
        done = _renew(db, {place: write.heartbeat for place, write in in_order.items() if write.heartbeat})
        done |= _append(db, {place: write for place, write in in_order.items() if write.batches})
        done |= {place for place, write in in_order.items() if not (write.batches or write.heartbeat)}
    outcomes: list[Written | None] = [None] * len(writes)
    for place in done:
        count = counts[place]
        outcomes[place] = Written(None if count is None else count + bool(writes[place].batches), pruned=0)
    return outcomes


def _counts(db: Connection, receipts: Sequence[Receipt | None]) -> dict[int, int | None]:
    """The store's count for each place that has no receipt, or a watcher's first and a sound one."""
    watchers = [receipt.watcher for receipt in receipts if receipt]
    stored: dict[str, int] = dict(db.rows(_LOCK_WATCHERS, watchers))
    counts: dict[int, int | None] = {}
    for place, receipt in enumerate(receipts):
        if not receipt:
            counts[place] = None
        elif (count := stored.pop(receipt.watcher, -1)) >= receipt.writes and not receipt.starts_over:
            counts[place] = count
    return counts


def _renew(db: Connection, heartbeats: Mapping[int, Heartbeat]) -> set[int]:
    """Returns the places of those that are stored."""
    if not heartbeats:
        return set()
    sources = defaultdict(list)
    for watcher, source in db.rows(_RUNNING_SOURCES, [each.report.watcher for each in heartbeats.values()]):
        sources[watcher].append(source)
    own = {
        place: report
        for place, (report, admits) in heartbeats.items()
        if all(map(admits, sources[report.watcher]))
    }
    renewed = db.rows(
        _RENEW,
        [report.watcher for report in own.values()],
        array("d", [report.valid_for for report in own.values()]),
        array("i", [report.is_watching for report in own.values()]),
    )
    return {place for place, report in own.items() if (report.watcher,) in renewed}


def _append(db: Connection, writes: Mapping[int, LiveWrite]) -> set[int]:
    """The same."""
    if not (batches := [batch for write in writes.values() for batch in write.batches]):
        return set()
    run_ids = _lock_runs(db, batches)
    ends = _ends(db, batches, run_ids)  # Only now: a statement does not see what is committed while it runs.
    points: list[Row] = []
    taken, free = set(), set(run_ids)  # A run's second write here would not follow these ends.
    for place, write in writes.items():
        runs = {(batch.source, batch.run) for batch in write.batches}
        if runs <= free and (own := _points_of(write.batches, ends)):
            free -= runs
            points += own
            taken.add(place)
    if taken:
        _store(db, points, [writes[place] for place in taken], run_ids)
    return taken


def _lock_runs(db: Connection, batches: Sequence[Batch]) -> dict[RunKey, int]:
    found = db.rows(_LOCK_RUNS, [batch.source for batch in batches], [batch.run for batch in batches])
    return {(source, name): run_id for source, name, run_id in found}


def _ends(db: Connection, batches: Sequence[Batch], run_ids: Mapping[RunKey, int]) -> _Ends:
    ends: _Ends = {_origin(batch): {} for batch in batches}
    runs, *rest = zip(*ends, strict=True)
    tags = {tag for batch in batches for tag in batch.tags}
    by_nth = dict(enumerate(ends.values(), 1))
    for row in db.rows(_ENDS, [*map(run_ids.get, runs)], *map(list, rest), list(tags)):
        by_nth[row[0]][row[1]] = row[2:]
    return ends


def _origin(batch: Batch) -> _Origin:
    return (batch.source, batch.run), batch.file, batch.head, labels_json(batch.labels)


def _points_of(batches: Sequence[Batch], ends: _Ends) -> list[Row] | None:
    """None unless each follows its series' last, and none is due for a rollup."""
    points: list[Row] = []
    moved: dict[int, tuple[int, int, int, int]] = {}
    for batch in batches:
        by_index = list(map(ends[_origin(batch)].get, batch.tags))
        places = batch.step, batch.byte_offset, batch.ordinal
        rows = zip(batch.tag_index, *places, signed_crcs(batch), batch.wall_time, batch.value, strict=True)
        for index, step, offset, ordinal, crc, wall_time, value in rows:
            if not (end := by_index[index]):
                return None
            series_id, top, last_offset, last_ordinal, unrolled, labels_id, file, stretch = end
            if series_id in moved:
                top, last_offset, last_ordinal, unrolled = moved[series_id]
            follows = step > top and (offset, ordinal) > (last_offset, last_ordinal)
            if not follows or rollups.is_due(unrolled + 1):
                return None
            moved[series_id] = step, offset, ordinal, unrolled + 1
            points.append((step, offset, ordinal, crc, labels_id, wall_time, value, file, stretch, series_id))
    return points


def _store(
    db: Connection, points: Sequence[Row], writes: Sequence[LiveWrite], run_ids: Mapping[RunKey, int]
) -> None:
    db.change(_APPEND, *map(array, _TYPECODES, zip(*points, strict=True)))
    batches = [batch for write in writes for batch in write.batches]
    ids = array("i", [run_ids[batch.source, batch.run] for batch in batches])
    db.change(_NOTE_WRITES, time.time(), ids, array("d", [batch.modified for batch in batches]))
    db.change(_COUNT, [write.receipt.watcher for write in writes if write.receipt])
