"""Deletes runs, each in its own transaction, and notes how far their files went, so that they stay gone."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import DATES, is_date
from tbwatch.database import catalog, inbox, receipts, rows, series
from tbwatch.database.catalog import StoredRun
from tbwatch.database.connection import Connection, as_float
from tbwatch.database.files import Files
from tbwatch.database.points import signed_crcs
from tbwatch.database.rows import RunRow
from tbwatch.database.run_views import judged_runs, state_and_reason
from tbwatch.model import Batch, Receipt, RunKey, slice_batch
from tbwatch.verdict import RunState, Verdict

Labels = frozenset[tuple[str, str]]

_OF_RUN = "series_id IN (SELECT id FROM tbwatch_series WHERE run_id = ?)"
_ENDS = """
SELECT name, head, known_offset, known_crc, max(last_offset),
    max(CASE WHEN ended_at BETWEEN ? AND ? THEN ended_at END)
FROM tbwatch_series AS series JOIN tbwatch_stretches ON series_id = series.id
JOIN tbwatch_files AS files ON files.run_id = series.run_id AND number = file
WHERE series.run_id = ? GROUP BY name, generation, head, known_offset, known_crc ORDER BY generation
"""
MARK = "source, run, file, head, known_offset, known_crc, last_offset, last_wall_time"
PUT_MARK = f"INSERT INTO tbwatch_pruned ({MARK}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_EMPTY = "UPDATE tbwatch_runs SET labels_id = NULL, last_write = NULL, kept_step = NULL WHERE id = ?"
_IS_GOING = "SELECT 1 FROM tbwatch_verdicts WHERE run_id = ? AND state IN ('running', 'stalled')"
_FORGET_REPORTERS = """
DELETE FROM tbwatch_reporters WHERE valid_until < ? AND watcher IN (
    SELECT watcher FROM tbwatch_reporters EXCEPT SELECT watcher FROM tbwatch_verdicts
)"""
_START = "/"  # Before the name of a start that was judged. Its file may have no points.


class PrunedFile(NamedTuple):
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


def candidates(db: Connection) -> list[StoredRun]:
    """The listed runs, each with the last write to it or its folders. Of a store in any format."""
    with db.reading():
        folders = catalog.folders(db)
        return [
            run._replace(last_write=_last_write([run, *folders.get(run.id, ())])) for run in catalog.runs(db)
        ]


def count_points(
    db: Connection, run: StoredRun, *, only_if_unchanged: bool = False, keep: Labels = frozenset()
) -> int | None:
    """What `delete_run` would return. By the view, which every format has."""
    query = "SELECT count(*) FROM scalars WHERE source = ? AND run = ?"
    with db.reading():
        if _has_had(db, run, keep) or (only_if_unchanged and _is_running(db, run)):
            return None
        folders = catalog.folders(db, id=run.id).get(run.id, ())
        return sum(db.one(query, each.source, each.run) for each in (run, *folders))


def delete_run(
    db: Connection, run: StoredRun, *, only_if_unchanged: bool, keep: Labels = frozenset()
) -> int | None:
    """How many points went with it and its folders. None if it is gone, or was spared.

    It is spared for a label to `keep`. With `only_if_unchanged`, also for a new write or if it is running.
    """
    with db.writing():
        if not (own := rows.locked_run(db, run.source, run.run)) or own.labels_id is None:
            return None
        names = [run.run, *(folder.run for folder in catalog.folders(db, id=own.id).get(own.id, ()))]
        locked = {name: row for name in sorted(names) if (row := rows.locked_run(db, run.source, name))}
        run = run._replace(id=own.id)
        if only_if_unchanged and (_last_write(locked.values()) != run.last_write or _is_running(db, run)):
            return None
        if _has_had(db, run, keep):
            return None
        return sum(_prune(db, run._replace(id=row.id, run=name)) for name, row in locked.items())


def never_used(db: Connection, labels: Labels) -> Labels:
    """Those that no run has ever had."""
    with db.reading():
        stored = db.rows("SELECT json FROM tbwatch_labels") if labels else ()
    return labels.difference(*(json.loads(text).items() for (text,) in stored))


def forget_reporters(db: Connection) -> None:
    """Those that are gone, and have no verdict left. Each pod leaves one."""
    with db.writing():
        db.change(_FORGET_REPORTERS, db.now())


def without_pruned(db: Connection, batches: Sequence[Batch], receipt: Receipt | None) -> list[Batch]:
    """A sender with no receipt cannot say that it was reset, so it brings back all that it sends."""
    pruned = pruned_files(db, {(batch.source, batch.run) for batch in batches})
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


def among(db: Connection, unlisted: Collection[RunKey], receipt: Receipt | None) -> set[RunKey]:
    """Which of these runs are pruned. A reset brings one back."""
    return {(source, run) for source, run, _ in _staying(db, unlisted, receipt)}


def stay_pruned(db: Connection, verdicts: Sequence[Verdict], receipt: Receipt | None) -> set[RunKey]:
    """The same for the runs of these verdicts. A new start brings one back too."""
    files = _staying(db, {(verdict.source, verdict.run) for verdict in verdicts}, receipt)
    begun = {
        (each.source, each.run)
        for each in verdicts
        if each.is_news and (each.source, each.run, each.start) not in files
    }
    return {(source, run) for source, run, _ in files} - begun


def merge_inbox(db: Connection, run_id: int) -> None:
    query = "SELECT tag FROM tbwatch_series JOIN tbwatch_waiting ON series_id = id WHERE run_id = ?"
    waiting = [tag for (tag,) in db.rows(query, run_id)]
    inbox.merge(db, series.load(db, Files(db, run_id), waiting).values())


def drop(db: Connection, run_id: int, *, keeps_hparams: bool = False) -> int:
    """Leaves no note. It needs the run's lock, and `merge_inbox` first. Returns how many points went."""
    points = sum(
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run_id) for table in ("curve", "hidden")
    )
    for table in ("stretches", "rollups"):
        db.change(f"DELETE FROM tbwatch_{table} WHERE {_OF_RUN}", run_id)
    hparams = () if keeps_hparams else ("hparams", "folders")
    for table in ("series", "files", "run_labels", "verdicts", "shown", "incidents", *hparams):
        db.change(f"DELETE FROM tbwatch_{table} WHERE run_id = ?", run_id)
    db.change(_EMPTY, run_id)
    rows.drop_if_unused(db, RunRow(run_id, None, None))
    return points


def _prune(db: Connection, run: StoredRun) -> int:
    """A run that is still going returns with its next point, and nobody sends its hyperparameters then."""
    merge_inbox(db, run.id)
    _remember(db, run)
    return drop(db, run.id, keeps_hparams=bool(db.rows(_IS_GOING, run.id)))


def _is_running(db: Connection, run: StoredRun) -> bool:
    query = f"SELECT {state_and_reason(db.dialect)} FROM {judged_runs(db.dialect)} WHERE runs.id = ?"
    return _has_table(db, "tbwatch_verdicts") and db.one(query, run.id) == RunState.RUNNING


def _has_had(db: Connection, run: StoredRun, labels: Labels) -> bool:
    """Any of them, from any watcher. One that only repeated another's points has them in its verdict."""
    if not labels:
        return False
    had = [run.labels]
    if _has_table(db, "tbwatch_run_labels"):
        had += map(json.loads, rows.used_labels(db, run.id).values())
    if _has_table(db, "tbwatch_verdicts"):
        verdicts = db.rows("SELECT json FROM tbwatch_verdicts WHERE run_id = ?", run.id)
        had += (json.loads(text)["labels"] for (text,) in verdicts)
    return any(labels & each.items() for each in had)


def _has_table(db: Connection, name: str) -> bool:
    """A dry run upgrades nothing."""
    return db.version == db.dialect.version or db.has_table(name)


def _last_write(runs: Iterable[StoredRun | RunRow]) -> float | None:
    return max((run.last_write for run in runs if run.last_write is not None), default=None)


def _staying(db: Connection, runs: Collection[RunKey], receipt: Receipt | None) -> set[tuple[str, str, str]]:
    pruned = pruned_files(db, runs)
    revives_until = receipts.revives_until(db, receipt) if receipt and pruned else math.inf
    return {
        (source, run, name.removeprefix(_START))
        for (source, run, name), file in pruned.items()
        if file.id > revives_until
    }


def _remember(db: Connection, run: StoredRun) -> None:
    earlier = pruned_files(db, [(run.source, run.run)])
    files = {row[0]: row[1:] for row in db.rows(_ENDS, *DATES, run.id)}
    for name, ends in files.items():
        if before := earlier.get((run.source, run.run, name)):  # It came back with new points.
            db.change("DELETE FROM tbwatch_pruned WHERE id = ?", before.id)
            ends = (ends[0], before.known_offset, before.known_crc, *ends[3:])
        db.change(PUT_MARK, run.source, run.run, name, *ends)
    verdicts = db.rows("SELECT json FROM tbwatch_verdicts WHERE run_id = ?", run.id)
    starts = {_START + json.loads(text)["start"] for (text,) in verdicts}
    for name in starts if starts or files else [_START]:  # Else it has only hyperparameters.
        if before := earlier.get((run.source, run.run, name)):
            db.change("DELETE FROM tbwatch_pruned WHERE id = ?", before.id)
        db.change(PUT_MARK, run.source, run.run, name, None, -1, 0, -1, None)


def pruned_files(db: Connection, runs: Collection[tuple[str, str]]) -> dict[tuple[str, str, str], PrunedFile]:
    query = f"SELECT id, {MARK} FROM tbwatch_pruned WHERE source = ? AND run IN ({{}})"
    return {
        row[1:4]: PrunedFile(row[0], *row[4:])
        for source in {source for source, _ in runs}
        for row in db.rows_among(query, [run for owner, run in runs if owner == source], source)
    }
