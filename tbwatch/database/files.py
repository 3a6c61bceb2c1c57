"""A run's event files. Each content of one has a number in the run, by which points name it."""

from collections.abc import Iterable
from dataclasses import dataclass

from tbwatch.analysis.curves import File, Moment
from tbwatch.common.text import natural_order
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.schema import BYTE_OFFSET, CRC, ORDINAL, WALL_TIME

_SELECT = "SELECT number, name, generation, stretches_back, head FROM tbwatch_files WHERE run_id = ?"


@dataclass(slots=True)
class _Known:
    number: int
    stretches_back: int  # First stretches that go back. One makes it a restart.
    head: int | None  # Unknown if it came from an earlier release, or from a client that does not say.


class Files:
    """Loads only those that are asked for: a run may have a file for each flush."""

    def __init__(self, db: Connection, run_id: int) -> None:
        self.run_id = run_id
        self._db = db
        self._known: dict[File, _Known] = {}
        self._by_number: dict[int, File] = {}

    def __getitem__(self, number: int) -> File:
        if number not in self._by_number:
            self.load([number])
        return self._by_number[number]

    def load(self, numbers: Iterable[int]) -> None:
        missing = [number for number in set(numbers) if number not in self._by_number]
        self._take(self._db.rows_among(f"{_SELECT} AND number IN ({{}})", missing, self.run_id))

    def number(self, file: File) -> int:
        return self._known[file].number

    def current(self, name: str) -> File | None:
        query = f"{_SELECT} AND name = ? ORDER BY generation DESC LIMIT 1"
        return next(iter(self._take(self._db.rows(query, self.run_id, name))), None)

    def ensure(self, file: File, point: Row) -> File:
        """Add it, unless it is there. One of its points serves to know this content again."""
        query = f"{_SELECT} AND name = ? AND generation = ?"
        if file not in self._known and not self._take(self._db.rows(query, self.run_id, *file)):
            query = "SELECT coalesce(max(number) + 1, 0) FROM tbwatch_files WHERE run_id = ?"
            row = (self._db.one(query, self.run_id), *file, 0, None)
            insert = "INSERT INTO tbwatch_files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.change(insert, self.run_id, *row, point[BYTE_OFFSET], point[CRC], sort_key(file.name))
            self._take([row])
        return file

    def head(self, file: File) -> int | None:
        return self._known[file].head

    def note_head(self, file: File, head: int | None) -> None:
        if head is not None and (known := self._known[file]).head is None:
            known.head = head
            update = "UPDATE tbwatch_files SET head = ? WHERE run_id = ? AND number = ?"
            self._db.change(update, head, self.run_id, known.number)

    def is_restart(self, file: File) -> bool:
        return self._known[file].stretches_back > 0

    def count_stretches_back(self, file: File, change: int) -> bool:
        """True if the file has become a restart by that, or is one no longer."""
        known, was_restart = self._known[file], self.is_restart(file)
        known.stretches_back += change
        update = "UPDATE tbwatch_files SET stretches_back = ? WHERE run_id = ? AND number = ?"
        self._db.change(update, known.stretches_back, self.run_id, known.number)
        return self.is_restart(file) != was_restart

    def _take(self, rows: Iterable[Row]) -> list[File]:
        files = []
        for number, name, generation, *rest in rows:
            files.append(file := File(name, generation))
            self._known[file], self._by_number[number] = _Known(number, *rest), file
        return files


def sort_key(name: str) -> str:
    """Lets a view put files in order."""
    return natural_order(name)[0]


def moment_in(file: File, point: Row) -> Moment:
    return Moment(file, as_float(point[WALL_TIME]), point[BYTE_OFFSET], point[ORDINAL])
