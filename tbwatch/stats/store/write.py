"""Stores batches, each point once, and keeps the summaries of their runs and series.

A file's generation rises when it is replaced, so (generation, byte_offset, ordinal) is the order of writing.
"""

import time
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tbwatch.model import Batch, labels_json, last_rows, recency, slice_batch
from tbwatch.stats.store.connection import Connection, Placement, Row, as_float

_SERIES = """
SELECT tag, series.id, files.name, latest_wall_time
FROM tbwatch_series AS series LEFT JOIN tbwatch_files AS files ON files.id = latest_file_id
WHERE series.run_id = ? AND tag IN ({})
"""
_STORED = """
SELECT series_id, byte_offset, ordinal, crc, labels_id FROM tbwatch_points
WHERE file_id = ? AND generation = ? AND byte_offset BETWEEN ? AND ? AND series_id IN ({})
"""
_RELABEL = """
UPDATE tbwatch_points SET labels_id = ?
WHERE file_id = ? AND series_id = ? AND byte_offset = ? AND ordinal = ? AND crc = ?
"""
_SET_FILE = "UPDATE tbwatch_files SET generation = ?, last_byte_offset = ?, last_crc = ? WHERE id = ?"
_SET_LATEST = """
UPDATE tbwatch_series
SET revision = revision + 1, latest_file_id = ?, latest_step = ?, latest_wall_time = ?, latest_value = ?
WHERE id = ?
"""
_SET_LAST_WRITE = (
    "UPDATE tbwatch_runs SET last_write = ? WHERE id = ? AND (last_write IS NULL OR last_write < ?)"
)


class _Series(NamedTuple):
    id: int
    latest_file: str | None
    latest_wall_time: float | None


def write(db: Connection, batches: Sequence[Batch]) -> None:
    """All of them, or none."""
    batches = [batch for batch in batches if len(batch)]
    with db.writing():
        # Every writer takes its locks in this one order, so none waits for another in a circle.
        labels_ids = {
            labels: _row_of(db, "labels", "id", json=labels)[0]
            for labels in sorted({labels_json(batch.labels) for batch in batches})
        }
        runs = {
            (source, name): _row_of(db, "runs", "id, labels_id", db.for_update, source=source, name=name)
            for source, name in sorted({(batch.source, batch.run) for batch in batches})
        }
        for batch in batches:
            run_id, old_labels_id = runs[batch.source, batch.run]
            if (labels_id := labels_ids[labels_json(batch.labels)]) != old_labels_id:
                db.change("UPDATE tbwatch_runs SET labels_id = ? WHERE id = ?", labels_id, run_id)
                runs[batch.source, batch.run] = run_id, labels_id
            _write_batch(db, batch, run_id, labels_id)


def _write_batch(db: Connection, batch: Batch, run_id: int, labels_id: int) -> None:
    file_id, generation, last_offset, last_crc = _row_of(
        db, "files", "id, generation, last_byte_offset, last_crc", run_id=run_id, name=batch.file
    )
    series = _series_of(db, run_id, batch.tags)
    placement = Placement([series[tag].id for tag in batch.tags], file_id, generation, labels_id)

    # A batch that goes back in its file is a repeat, the rest of a record that was split, or other content.
    overlap = bisect_right(batch.byte_offset, last_offset)
    repeated = _take_repeats(db, slice_batch(batch, 0, overlap), series, placement) if overlap else 0
    if repeated < overlap:
        continues_last_record = (batch.byte_offset[repeated], batch.crc[repeated]) == (last_offset, last_crc)
        if not continues_last_record:
            placement = placement._replace(generation=generation + 1)
            repeated = 0
    if repeated == len(batch):
        return

    new = slice_batch(batch, repeated, len(batch))
    if repeated:
        placement = placement._replace(series_ids=[series[tag].id for tag in new.tags])
    db.put_points(new, placement)
    db.change(_SET_FILE, placement.generation, new.byte_offset[-1], new.crc[-1], file_id)
    written = min(new.modified, time.time())  # One clock that is ahead must not keep a run live for good.
    db.change(_SET_LAST_WRITE, written, run_id, written)
    _set_latest(db, new, series, file_id)


def _take_repeats(db: Connection, batch: Batch, series: dict[str, _Series], placement: Placement) -> int:
    """How many of the first points are stored already. They get the batch's labels."""
    _, file_id, generation, labels_id = placement
    ids = [series[tag].id for tag in batch.tags]
    rows = db.rows_among(_STORED, ids, file_id, generation, batch.byte_offset[0], batch.byte_offset[-1])
    stored = {row[:4]: row[4] for row in rows}
    keys = list(
        zip(map(ids.__getitem__, batch.tag_index), batch.byte_offset, batch.ordinal, batch.crc, strict=True)
    )
    count = next((row for row, key in enumerate(keys) if key not in stored), len(keys))
    db.change_each(_RELABEL, ((labels_id, file_id, *key) for key in keys[:count] if stored[key] != labels_id))
    return count


def _set_latest(db: Connection, batch: Batch, series: dict[str, _Series], file_id: int) -> None:
    now = time.time()
    newer, older = [], []
    for tag, row in last_rows(batch).items():
        series_id, file, wall_time = series[tag]
        if (
            file is None
            or file == batch.file
            or recency(batch.wall_time[row], batch.file, now) > recency(as_float(wall_time), file, now)
        ):
            newer.append((file_id, batch.step[row], batch.wall_time[row], batch.value[row], series_id))
        else:
            older.append((series_id,))
    db.change_each(_SET_LATEST, newer)
    if older:
        db.change_each("UPDATE tbwatch_series SET revision = revision + 1 WHERE id = ?", older)


def _series_of(db: Connection, run_id: int, tags: Sequence[str]) -> dict[str, _Series]:
    def find(tags: Sequence[str]) -> dict[str, _Series]:
        return {tag: _Series(*rest) for tag, *rest in db.rows_among(_SERIES, tags, run_id)}

    found = find(tags)
    if not (missing := [tag for tag in dict.fromkeys(tags) if tag not in found]):
        return found
    db.change_each(
        "INSERT INTO tbwatch_series (run_id, tag) VALUES (?, ?)", ((run_id, tag) for tag in missing)
    )
    return found | find(missing)


def _row_of(db: Connection, table: str, columns: str, lock: str = "", **key: object) -> Row:
    """The row with this key, which is made if need be."""
    select, insert = _select_and_insert(table, columns, lock, *key)
    while not (rows := db.rows(select, *key.values())):  # Others may make or prune it meanwhile.
        db.change(insert, *key.values())
    return rows[0]


@cache
def _select_and_insert(table: str, columns: str, lock: str, *key: str) -> tuple[str, str]:
    return (
        f"SELECT {columns} FROM tbwatch_{table} WHERE {' AND '.join(f'{name} = ?' for name in key)}{lock}",
        f"INSERT INTO tbwatch_{table} ({', '.join(key)}) VALUES ({', '.join('?' * len(key))}) "
        "ON CONFLICT DO NOTHING",
    )
