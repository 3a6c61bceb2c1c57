"""Deletes runs, each in its own transaction, and notes how far their files went, so that they stay gone."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from tbwatch.database import inbox, receipts, series
from tbwatch.database.catalog import Run
from tbwatch.database.connection import Connection, as_float
from tbwatch.database.files import Files
from tbwatch.database.schema import signed_crcs
from tbwatch.model import Batch, Receipt, slice_batch

_OF_RUN = "series_id IN (SELECT id FROM tbwatch_series WHERE run_id = ?)"
_ENDS = f"""
SELECT name, known_offset, known_crc, max(byte_offset), max(wall_time)
FROM (
    SELECT file, byte_offset, wall_time FROM tbwatch_curve WHERE {_OF_RUN}
    UNION ALL SELECT file, byte_offset, wall_time FROM tbwatch_hidden WHERE {_OF_RUN}
) AS points JOIN tbwatch_files ON run_id = ? AND number = file
GROUP BY name, generation, known_offset, known_crc ORDER BY generation
"""
_COLUMNS = "source, run, file, known_offset, known_crc, last_offset, last_wall_time"


class _PrunedFile(NamedTuple):
    id: int
    known_offset: int  # One of its records, with its checksum.
    known_crc: int
    last_offset: int
    last_wall_time: float | None

    def is_replaced_by(self, batch: Batch) -> bool:
        """When unsure, it is: a run that comes back does less harm than a new one that is dropped."""
        offsets = batch.byte_offset
        if offsets[0] <= self.known_offset <= offsets[-1]:
            row = bisect_left(offsets, self.known_offset)
            if (offsets[row], signed_crcs(batch)[row]) != (self.known_offset, self.known_crc):
                return True
        covered = batch.wall_time[: bisect_right(offsets, self.last_offset)]
        return any(map(as_float(self.last_wall_time).__lt__, covered))


def count_points(db: Connection, run: Run) -> int:
    """By the view, which every format has."""
    with db.reading():
        return int(db.one("SELECT count(*) FROM scalars WHERE source = ? AND run = ?", run.source, run.run))


def delete_run(db: Connection, run: Run, *, only_if_unchanged: bool) -> int | None:
    """How many points went with it. None if it is gone already, or was spared for a new write."""
    with db.writing():
        query = f"SELECT id, last_write FROM tbwatch_runs WHERE source = ? AND name = ?{db.for_update}"
        for run_id, last_write in db.rows(query, run.source, run.run):
            if last_write == run.last_write or not only_if_unchanged:
                return _delete(db, run._replace(id=run_id))
    return None


def without_pruned(db: Connection, batches: Sequence[Batch], receipt: Receipt | None) -> list[Batch]:
    """A sender with no receipt cannot say that it was reset, so it brings back all that it sends."""
    pruned = _pruned_files(db, sorted({(batch.source, batch.run) for batch in batches}))
    kept = []
    for batch in batches:
        if file := pruned.get(key := (batch.source, batch.run, batch.file)):
            if not receipt or file.id <= receipts.revives_until(db, receipt) or file.is_replaced_by(batch):
                db.change("DELETE FROM tbwatch_pruned WHERE id = ?", pruned.pop(key).id)
            else:
                batch = slice_batch(batch, bisect_right(batch.byte_offset, file.last_offset), len(batch))
        kept.append(batch)
    return list(filter(None, kept))


def _delete(db: Connection, run: Run) -> int:
    query = "SELECT tag FROM tbwatch_series JOIN tbwatch_waiting ON series_id = id WHERE run_id = ?"
    waiting = [tag for (tag,) in db.rows(query, run.id)]
    inbox.merge(db, series.load(db, Files(db, run.id), waiting).values())
    _remember(db, run)
    points = sum(
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run.id) for table in ("curve", "hidden")
    )
    for table in ("stretches", "rollups"):
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run.id)
    for table in ("series", "files", "run_labels"):
        db.change(f"DELETE FROM tbwatch_{table} WHERE run_id = ?", run.id)
    db.change("DELETE FROM tbwatch_runs WHERE id = ?", run.id)
    return points


def _remember(db: Connection, run: Run) -> None:
    earlier = _pruned_files(db, [(run.source, run.run)])
    for name, ends in {row[0]: row[1:] for row in db.rows(_ENDS, run.id, run.id, run.id)}.items():
        if before := earlier.get((run.source, run.run, name)):  # It came back with new points.
            db.change("DELETE FROM tbwatch_pruned WHERE id = ?", before.id)
            ends = (before.known_offset, before.known_crc, *ends[2:])
        insert = f"INSERT INTO tbwatch_pruned ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        db.change(insert, run.source, run.run, name, *ends)


def _pruned_files(db: Connection, runs: Sequence[tuple[str, str]]) -> dict[tuple[str, str, str], _PrunedFile]:
    query = f"SELECT id, {_COLUMNS} FROM tbwatch_pruned WHERE source = ? AND run IN ({{}})"
    return {
        row[1:4]: _PrunedFile(row[0], *row[4:])
        for source in {source for source, _ in runs}
        for row in db.rows_among(query, [run for owner, run in runs if owner == source], source)
    }
