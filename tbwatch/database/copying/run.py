"""Copies one run, in transactions that are short enough for those who write to it meanwhile."""

import json
from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

from tbwatch.analysis.curves import File
from tbwatch.database import rows, steps
from tbwatch.database.connection import Connection, Row
from tbwatch.database.copying import contents, marks, points
from tbwatch.database.copying.contents import Content
from tbwatch.database.copying.origin import Origin
from tbwatch.database.copying.verdicts import Verdicts
from tbwatch.database.hparams import store_hparams
from tbwatch.database.rows import USE_LABELS, RunRow
from tbwatch.database.run_writer import RunWriter
from tbwatch.model import Hparams, Receipt, RunKey

_MOST_POINTS, _MOST_SERIES = 50_000, 1_000  # In one transaction.
_ROW = "SELECT id, labels_id, last_write FROM tbwatch_runs WHERE source = ? AND name = ?"
_DESCRIBE = "UPDATE tbwatch_runs SET labels_id = ?, last_write = ? WHERE id = ?"
_NOT_RESET = Receipt("")  # So that hyperparameters bring no pruned run back.

Note = Callable[[int, int], None]  # Takes how many more points were looked at, and how many were new.


class Copied(NamedTuple):
    is_new: bool = False
    is_pruned: bool = False  # In the target.


def names(origin: Origin) -> list[RunKey]:
    return origin.read(lambda: origin.rows("SELECT source, name FROM tbwatch_runs ORDER BY source, name"))


def copy_run(origin: Origin, db: Connection, key: RunKey, note: Note) -> Copied:
    def work() -> Copied:
        found = origin.rows(_ROW, *key)  # It may have been pruned since it was listed.
        return _RunCopy(origin, db, key, RunRow(*found[0]), note).do() if found else Copied()

    return origin.read(work)


class _RunCopy:
    """Within one reading of the origin."""

    def __init__(self, origin: Origin, db: Connection, key: RunKey, theirs: RunRow, note: Note) -> None:
        self._origin, self._db, self._key, self._theirs, self._note = origin, db, key, theirs, note
        self._labels = rows.used_labels(origin.db, theirs.id)
        self._files = contents.of_run(origin.db, theirs.id)
        self._pending: dict[tuple[Content, str], list[Row]] = {}
        self._size = 0

    def do(self) -> Copied:
        db = self._db
        with db.reading():
            before = next((RunRow(*row) for row in db.rows(_ROW, *self._key)), None)
            held = contents.of_run(db, before.id) if before else {}
        for name, file in self._files.items():
            # Records may have moved between the contents of a replaced file, so all of those are read.
            only = own[0] if len(own := held.get(name, [])) == len(file) == 1 else None
            for content in file:
                for piece in points.pieces(content, only):
                    self._take(content, piece)
        verdicts, hparams = Verdicts.read(self._origin.db, self._theirs), self._hparams(self._origin.db)
        with db.writing():
            moved = verdicts.put_reporters(db)
            run, labels_ids = self._lock()
            run = self._put_points(run, labels_ids)
            if run.labels_id is None and marks.only_in(db, self._origin.db, self._key):
                rows.drop_if_unused(db, run)
                return Copied(is_pruned=True)
            run = self._describe(run, labels_ids)
            self._put_hparams(hparams, is_newer=not moved and _written(self._theirs) >= _written(run))
            verdicts.put(db, run, moved)
            steps.keep(db, [run.id])
            self._origin.check()
        return Copied(is_new=not before)

    def _take(self, content: Content, piece: points.Piece) -> None:
        self._note(piece.passed, 0)
        if piece.points:
            self._pending.setdefault((content, piece.tag), []).extend(piece.points)
            self._size += len(piece.points)
        if self._size >= _MOST_POINTS or len(self._pending) >= _MOST_SERIES:
            with self._db.writing():
                run = self._put_points(*self._lock())
                steps.keep(self._db, [run.id])
                rows.drop_if_unused(self._db, run)
                self._origin.check()

    def _lock(self) -> tuple[RunRow, dict[int, int]]:
        """The run's row in the target, and the ids that its labels have there."""
        ids = rows.labels_ids(self._db, self._labels.values())
        run = rows.locked_runs(self._db, [self._key])[self._key]
        return run, {theirs: ids[spelt] for theirs, spelt in self._labels.items()}

    def _put_points(self, run: RunRow, labels_ids: dict[int, int]) -> RunRow:
        db, pending = self._db, {}
        pruned = marks.only_in(db, self._origin.db, self._key)
        for (content, tag), read in self._pending.items():
            kept = _as_written(read, labels_ids)
            if mark := pruned.get(content.name):
                kept = marks.uncovered(mark, self._files[content.name], content, kept)
            if kept:
                pending[content, tag] = kept
        writer = RunWriter(db, run.id)
        files: dict[int, File] = {}
        for name in dict.fromkeys(content.name for content, _ in pending):
            files |= contents.place(self._files[name], db, writer.files)
        tags = list(dict.fromkeys(tag for _, tag in pending))
        series = dict(zip(tags, writer.series(tags), strict=True))
        new = sum(
            writer.merge(series[tag], files[each.number], kept) for (each, tag), kept in pending.items()
        )
        writer.flush()
        self._note(self._size, new)
        self._pending, self._size = {}, 0
        return self._describe(run, labels_ids) if pending else run

    def _describe(self, run: RunRow, labels_ids: dict[int, int]) -> RunRow:
        """Its labels are those of the store that has the later write."""
        theirs = self._theirs
        self._db.change_each(USE_LABELS, ((run.id, each) for each in labels_ids.values()))
        if theirs.labels_id is not None and (run.labels_id is None or _written(theirs) > _written(run)):
            run = RunRow(run.id, labels_ids[theirs.labels_id], theirs.last_write)
            self._db.change(_DESCRIBE, *run[1:], run.id)
        return run

    def _hparams(self, db: Connection) -> Hparams:
        of_run = "JOIN tbwatch_runs ON id = run_id WHERE source = ? AND name = ?"
        values = db.one(f"SELECT json FROM tbwatch_hparams {of_run}", *self._key)
        folders = db.rows(f"SELECT folder FROM tbwatch_folders {of_run} ORDER BY nth", *self._key)
        return Hparams(*self._key, {}, 0, json.loads(values or "{}"), [folder for (folder,) in folders])

    def _put_hparams(self, theirs: Hparams, *, is_newer: bool) -> None:
        if theirs.values or theirs.folders:
            own = self._hparams(self._db)
            first, second = (theirs, own) if is_newer else (own, theirs)
            folders = list(dict.fromkeys([*theirs.folders, *own.folders]))
            if (merged := own._replace(values=first.values or second.values, folders=folders)) != own:
                store_hparams(self._db, [merged], _NOT_RESET)


def _written(run: RunRow) -> float:
    return -inf if run.last_write is None else run.last_write


def _as_written(read: list[Row], labels_ids: dict[int, int]) -> list[Row]:
    """As a batch would give them."""
    return [
        (
            step,
            offset,
            nth,
            crc,
            labels_ids[labels],
            nan if at is None else at,
            nan if value is None else value,
        )
        for step, offset, nth, crc, labels, at, value, _, _, _ in read
    ]
