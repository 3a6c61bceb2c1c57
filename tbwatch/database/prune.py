"""Deletes runs, each in its own transaction, and notes how far their files went, so that they stay gone."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import DATES, is_date
from tbwatch.database import inbox, receipts, series
from tbwatch.database.catalog import StoredRun
from tbwatch.database.connection import Connection, as_float
from tbwatch.database.files import Files
from tbwatch.database.points import signed_crcs
from tbwatch.model import Batch, Receipt, slice_batch
from tbwatch.verdict import Verdict

_OF_RUN = "series_id IN (SELECT id FROM tbwatch_series WHERE run_id = ?)"
_ENDS = """
SELECT name, head, known_offset, known_crc, max(last_offset),
    max(CASE WHEN ended_at BETWEEN ? AND ? THEN ended_at END)
FROM tbwatch_series AS series JOIN tbwatch_stretches ON series_id = series.id
JOIN tbwatch_files AS files ON files.run_id = series.run_id AND number = file
WHERE series.run_id = ? GROUP BY name, generation, head, known_offset, known_crc ORDER BY generation
"""
_COLUMNS = "source, run, file, head, known_offset, known_crc, last_offset, last_wall_time"
_INSERT = f"INSERT INTO tbwatch_pruned ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_START = "/"  # Before the name of a start that was judged. Its file may have no points.


class _PrunedFile(NamedTuple):
    id: int
    head: int | None
    known_offset: int  # One of its records, with its checksum.
    known_crc: int
    last_offset: int
    last_wall_time: float | None

    def is_replaced_by(self, batch: Batch) -> bool:
        """When unsure, it is: a run that comes back does less harm than a new one that is dropped."""
        offsets = batch.byte_offset
        if self.head is not None and batch.head not in (None, self.head):
            return True
        if not (covered := bisect_right(offsets, self.last_offset)):
            return False
        row = bisect_left(offsets, self.known_offset)
        if row < len(batch) and offsets[row] == self.known_offset:
            if signed_crcs(batch)[row] != self.known_crc:
                return True
        elif self.head is None or batch.head is None:
            return True
        return any(map(as_float(self.last_wall_time).__lt__, filter(is_date, batch.wall_time[:covered])))


def count_points(db: Connection, run: StoredRun) -> int:
    """By the view, which every format has."""
    with db.reading():
        return int(db.one("SELECT count(*) FROM scalars WHERE source = ? AND run = ?", run.source, run.run))


def delete_run(db: Connection, run: StoredRun, *, only_if_unchanged: bool) -> int | None:
    """How many points went with it. None if it is gone already, or was spared for a new write."""
    with db.writing():
        query = f"SELECT id, last_write FROM tbwatch_runs WHERE source = ? AND name = ?{db.for_update}"
        for run_id, last_write in db.rows(query, run.source, run.run):
            if last_write == run.last_write or not only_if_unchanged:
                return _delete(db, run._replace(id=run_id))
    return None


def without_pruned(db: Connection, batches: Sequence[Batch], receipt: Receipt | None) -> list[Batch]:
    """A sender with no receipt cannot say that it was reset, so it brings back all that it sends."""
    pruned = _pruned_files(db, {(batch.source, batch.run) for batch in batches})
    revives_until = receipts.revives_until(db, receipt) if receipt and pruned else math.inf
    kept = []
    for batch in batches:
        if file := pruned.get(key := (batch.source, batch.run, batch.file)):
            if file.id <= revives_until or file.is_replaced_by(batch):
                db.change("DELETE FROM tbwatch_pruned WHERE id = ?", pruned.pop(key).id)
            elif covered := bisect_right(batch.byte_offset, file.last_offset):
                if file.head is None:  # Its known record has vouched for this one.
                    db.change("UPDATE tbwatch_pruned SET head = ? WHERE id = ?", batch.head, file.id)
                    pruned[key] = file._replace(head=batch.head)
                batch = slice_batch(batch, covered, len(batch))
        kept.append(batch)
    return list(filter(None, kept))


def stay_pruned(db: Connection, verdicts: Sequence[Verdict], receipt: Receipt | None) -> set[tuple[str, str]]:
    """Which of these runs, none of which is listed. A reset brings one back, and so does a new start."""
    pruned = _pruned_files(db, {(verdict.source, verdict.run) for verdict in verdicts})
    revives_until = receipts.revives_until(db, receipt) if receipt and pruned else math.inf
    files = {
        (source, run, name.removeprefix(_START))
        for (source, run, name), file in pruned.items()
        if file.id > revives_until
    }
    begun = {
        (each.source, each.run)
        for each in verdicts
        if each.is_news and (each.source, each.run, each.start) not in files
    }
    return {(source, run) for source, run, _ in files} - begun


def _delete(db: Connection, run: StoredRun) -> int:
    query = "SELECT tag FROM tbwatch_series JOIN tbwatch_waiting ON series_id = id WHERE run_id = ?"
    waiting = [tag for (tag,) in db.rows(query, run.id)]
    inbox.merge(db, series.load(db, Files(db, run.id), waiting).values())
    _remember(db, run)
    points = sum(
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run.id) for table in ("curve", "hidden")
    )
    for table in ("stretches", "rollups"):
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run.id)
    for table in ("series", "files", "run_labels", "verdicts", "shown", "incidents"):
        db.change(f"DELETE FROM tbwatch_{table} WHERE run_id = ?", run.id)
    db.change("DELETE FROM tbwatch_runs WHERE id = ?", run.id)
    return points


def _remember(db: Connection, run: StoredRun) -> None:
    earlier = _pruned_files(db, [(run.source, run.run)])
    for name, ends in {row[0]: row[1:] for row in db.rows(_ENDS, *DATES, run.id)}.items():
        if before := earlier.get((run.source, run.run, name)):  # It came back with new points.
            db.change("DELETE FROM tbwatch_pruned WHERE id = ?", before.id)
            ends = (ends[0], before.known_offset, before.known_crc, *ends[3:])
        db.change(_INSERT, run.source, run.run, name, *ends)
    verdicts = db.rows("SELECT json FROM tbwatch_verdicts WHERE run_id = ?", run.id)
    for name in {_START + json.loads(text)["start"] for (text,) in verdicts}:
        if before := earlier.get((run.source, run.run, name)):
            db.change("DELETE FROM tbwatch_pruned WHERE id = ?", before.id)
        db.change(_INSERT, run.source, run.run, name, None, -1, 0, -1, None)


def _pruned_files(
    db: Connection, runs: Collection[tuple[str, str]]
) -> dict[tuple[str, str, str], _PrunedFile]:
    query = f"SELECT id, {_COLUMNS} FROM tbwatch_pruned WHERE source = ? AND run IN ({{}})"
    return {
        row[1:4]: _PrunedFile(row[0], *row[4:])
        for source in {source for source, _ in runs}
        for row in db.rows_among(query, [run for owner, run in runs if owner == source], source)
    }
