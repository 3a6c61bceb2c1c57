"""What the `prometheus` sink remembers of each event file, on disk, whether or not its run is exported.

With that it tells a point that comes again from a new one, and a file that grows from one that is only read.
"""

import math
import sqlite3
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter

from tbwatch.model import Batch, RunKey
from tbwatch.sinks.latest import Sighting, is_credible

_KEPT_FOR = 14  # Times `expire_after`.
_LARGEST_FLUSH = 1 << 18  # Of a writer that makes a new file for each.
_SHORTEST_PAUSE = 5.0  # Between two new files, for their pace to say anything.
_FLUSH_LAG = 600.0
_MOST_CACHED = 2000  # Files.

_SAVE_FILE = "UPDATE seen_files SET (head, modified, written, size) = (?2, ?3, ?4, ?5) WHERE id = ?1"
_SAVE_RUN = """
UPDATE seen_runs SET (received, modified, wall_time, grew, nonfinite, unkeyed) = (?2, ?3, ?4, ?5, ?6, ?7)
WHERE id = ?1
"""
_RUN_ROW = attrgetter("id", "received", "modified", "wall_time", "grew", "nonfinite", "unkeyed")
_FILE_ROW = attrgetter("id", "head", "modified", "written", "size")


@dataclass(slots=True, eq=False)
class _SeenRun:
    id: int
    received: float = -math.inf
    modified: float = -math.inf  # The newest, by the storage's clock.
    wall_time: float = -math.inf  # The newest, by the trainer's.
    grew: float = -math.inf
    nonfinite: int = 0
    unkeyed: int = 0  # So many were counted before keys were kept, with wall times up to `unkeyed_until`.
    unkeyed_until: float = -math.inf


@dataclass(slots=True, eq=False)
class _SeenFile:
    run: _SeenRun
    id: int
    head: int | None
    modified: float
    written: float  # `modified`, but no later than when tbwatch saw it.
    size: int


class Seen:
    """Changes are made in the caller's transaction. If that fails, this object is of no more use."""

    def __init__(self, db: sqlite3.Connection, expire_after: float) -> None:
        db.execute("PRAGMA foreign_keys = ON")
        self._db = db
        self._expire_after = expire_after
        self._runs: dict[RunKey, _SeenRun] = {}
        self._files: dict[tuple[str, str, str], _SeenFile] = {}
        self._unsaved: set[_SeenFile] = set()

    def note(self, batch: Batch, now: float) -> Sighting:
        file, is_new = self._files.get((batch.source, batch.run, batch.file)), False
        if not file:
            file, is_new = self._load(batch, now)
        self._unsaved.add(file)
        run, wall_time = file.run, _wall_time(batch, now)
        has_grown = _keeps_pace(run, batch, now) if is_new else _has_grown(file, batch)
        if has_grown or batch.modified != file.modified:  # Else it is only read again.
            file.head, file.modified, file.size = batch.head, batch.modified, batch.file_size
            file.written = min(batch.modified, now)
        if has_grown and not self._is_being_copied(run, batch, wall_time, now):
            # As long after the last batch as the storage says, since tbwatch may have been stopped meanwhile.
            run.grew = min(now, run.received + max(0.0, batch.modified - run.modified))
        if now - run.received >= self._expire_after:  # Its counter has gone, and begins anew.
            run.nonfinite = 0
        # Either clock may be wrong, so any sign of life counts.
        is_recent = now - max(file.written, wall_time, run.grew) < self._expire_after
        if not math.isfinite(sum(batch.value)):
            new = self._count_nonfinite(run, file.id, batch)
            if is_recent:  # Else old NaNs would raise an alarm when it resumes.
                run.nonfinite += new
        run.received = now
        run.modified, run.wall_time = max(run.modified, batch.modified), max(run.wall_time, wall_time)
        return Sighting(is_recent, file.written, run.grew, run.nonfinite)

    def save(self, now: float) -> None:
        """Also forgets the runs that have long been silent."""
        self._db.executemany(_SAVE_FILE, map(_FILE_ROW, self._unsaved))
        self._db.executemany(_SAVE_RUN, map(_RUN_ROW, {file.run for file in self._unsaved}))
        self._unsaved.clear()
        horizon = now - _KEPT_FOR * self._expire_after
        forgotten = self._db.execute("DELETE FROM seen_runs WHERE received < ?", (horizon,)).rowcount
        if forgotten or len(self._files) > _MOST_CACHED:
            self._runs.clear()
            self._files.clear()

    def _is_being_copied(self, run: _SeenRun, batch: Batch, wall_time: float, now: float) -> bool:
        """It has new file times, and passes through its wall times far quicker than they came."""
        outruns_clock = wall_time - run.wall_time > 2 * (now - run.received) + _FLUSH_LAG
        return outruns_clock and now - batch.modified < self._expire_after

    def _load(self, batch: Batch, now: float) -> tuple[_SeenFile, bool]:
        """And whether it is new."""
        key = batch.source, batch.run
        run = self._runs[key] = self._runs.get(key) or self._load_run(key)
        query = "SELECT id, head, modified, written, size FROM seen_files WHERE run = ? AND name = ?"
        if row := self._db.execute(query, (run.id, batch.file)).fetchone():
            file = _SeenFile(run, *row)
        else:
            fields = batch.head, batch.modified, min(batch.modified, now), batch.file_size
            insert = "INSERT INTO seen_files VALUES (NULL, ?, ?, ?, ?, ?, ?)"
            file = _SeenFile(
                run, self._db.execute(insert, (run.id, batch.file, *fields)).lastrowid or 0, *fields
            )
        self._files[*key, batch.file] = file
        return file, not row

    def _load_run(self, key: RunKey) -> _SeenRun:
        query = f"SELECT {', '.join(_SeenRun.__annotations__)} FROM seen_runs WHERE source = ? AND run = ?"
        if row := self._db.execute(query, key).fetchone():
            return _SeenRun(*row)
        insert = "INSERT INTO seen_runs (source, run) VALUES (?, ?)"
        return _SeenRun(self._db.execute(insert, key).lastrowid or 0)

    def _count_nonfinite(self, run: _SeenRun, file_id: int, batch: Batch) -> int:
        """Those that have not come before."""

        def count_new(rows: list[int]) -> int:
            keys = ((file_id, batch.byte_offset[row], batch.ordinal[row], batch.crc[row]) for row in rows)
            insert = "INSERT OR IGNORE INTO seen_nonfinite VALUES (?, ?, ?, ?)"
            return self._db.executemany(insert, keys).rowcount

        rows = list(compress(range(len(batch)), (not math.isfinite(value) for value in batch.value)))
        if run.unkeyed:
            early = count_new([row for row in rows if not batch.wall_time[row] > run.unkeyed_until])
            counted_before = min(early, run.unkeyed)
            run.unkeyed -= counted_before
            return early - counted_before + count_new(rows)
        return count_new(rows)


def _wall_time(batch: Batch, now: float) -> float:
    """The last that is a real date. A few points tell whether the trainer's clock gives dates at all."""
    for each in batch.wall_time[:-101:-1]:
        if is_credible(each, now):
            return each
    return -math.inf


def _has_grown(before: _SeenFile, batch: Batch) -> bool:
    """By its size, since some storages keep the time of an open file."""
    return batch.head != before.head or batch.file_size > before.size


def _keeps_pace(run: _SeenRun, batch: Batch, now: float) -> bool:
    """Whether a new file came about as long after the last as it was written. Some flush to new files."""
    pause = now - run.received
    is_small = batch.file_size < _LARGEST_FLUSH
    return is_small and pause >= _SHORTEST_PAUSE and pause / 2 < batch.modified - run.modified < pause * 2
