"""Which content of a file in one store is which in another.

Each store numbers the contents that it has seen, so one that came late has the second as its first.
"""

from collections.abc import Sequence
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple

from tbwatch.analysis.curves import File
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.files import Files
from tbwatch.database.slots import SMALLEST_RECORD

_CONTENTS = (
    "SELECT number, name, generation, head, known_offset, known_crc FROM tbwatch_files WHERE run_id = ?"
)
_STRETCHES = """
FROM tbwatch_series CROSS JOIN tbwatch_stretches WHERE run_id = ? AND series_id = id AND file = ?
"""
_AT_STEP = "SELECT byte_offset, ordinal, crc FROM tbwatch_{} WHERE series_id = ? AND file = ? AND step = ?"
_RENUMBER = "UPDATE tbwatch_files SET generation = ? WHERE run_id = ? AND number = ?"


class _End(NamedTuple):
    """A tag's last point in a content."""

    position: Row
    step: int
    wall_time: float
    series_id: int


class Content(NamedTuple):
    db: Connection
    run_id: int
    number: int
    name: str
    generation: int
    head: int | None
    known_offset: int  # One of its records, with its checksum.
    known_crc: int

    @property
    def known(self) -> tuple[int, int]:
        return self.known_offset, self.known_crc

    def stretches(self, columns: str, rest: str = "") -> list[Row]:
        return self.db.rows(f"SELECT {columns} {_STRETCHES} {rest}", self.run_id, self.number)

    def began_at(self) -> float:
        return as_float(self.stretches("min(began_at)")[0][0])

    def ends(self) -> dict[str, _End]:
        rows = self.stretches("tag, last_offset, last_ordinal, last_step, ended_at, id", "ORDER BY stretch")
        return {row[0]: _End(row[1:3], row[3], as_float(row[4]), row[5]) for row in rows}

    def records_at(self, series_id: int, step: int) -> set[Row]:
        queries = map(_AT_STEP.format, ("curve", "hidden"))
        return {row for query in queries for row in self.db.rows(query, series_id, self.number, step)}


class _Likeness(IntEnum):
    DIFFERENT = 0
    COMPATIBLE = 1
    SAME_START = 2
    SAME_END = 3  # The shorter one's last point is in the other.


def of_run(db: Connection, run_id: int) -> dict[str, list[Content]]:
    """By the file's name, the oldest first."""
    found: dict[str, list[Content]] = {}
    for row in db.rows(f"{_CONTENTS} ORDER BY sort_key, name, generation", run_id):
        found.setdefault(row[1], []).append(Content(db, run_id, *row))
    return found


def of_file(db: Connection, run_id: int, name: str) -> list[Content]:
    rows = db.rows(f"{_CONTENTS} AND name = ? ORDER BY generation", run_id, name)
    return [Content(db, run_id, *row) for row in rows]


def place(theirs: Sequence[Content], db: Connection, files: Files) -> dict[int, File]:
    """What all contents of one file are in this store, by their numbers in the other. New ones are added.

    That may renumber this store's, so `files` must know none of them yet.
    """
    order = of_file(db, files.run_id, theirs[0].name)
    twins = _twins(theirs, order)
    after = 0
    for content in theirs:
        if content not in twins:
            while after < len(order) and _is_only_here_and_older(order[after], content, twins):
                after += 1
            order.insert(after, twins.setdefault(content, content))
        after = order.index(twins[content]) + 1
    moved = [(new, each) for new, each in enumerate(order) if each.db is db and each.generation != new]
    aside = [(-1 - new, each) for new, each in moved]  # No two may share a generation, even for a moment.
    db.change_each(_RENUMBER, ((new, each.run_id, each.number) for new, each in aside + moved))
    placed = {}
    for content in theirs:
        file = File(content.name, order.index(twins[content]))
        placed[content.number] = files.ensure(file, (0, content.known_offset, 0, content.known_crc))
        files.note_head(file, content.head)
    return placed


def _is_only_here_and_older(own: Content, other: Content, twins: dict[Content, Content]) -> bool:
    return own not in twins.values() and own.began_at() < other.began_at()


def _twins(theirs: Sequence[Content], own: Sequence[Content]) -> dict[Content, Content]:
    """The likeliest pairs first, and of those the newest."""
    pairs = [(_likeness(one, other), one, other) for one in theirs[::-1] for other in own[::-1]]
    twins: dict[Content, Content] = {}
    for likeness, one, other in sorted(pairs, key=itemgetter(0), reverse=True):
        if likeness and one not in twins and other not in twins.values():
            twins[one] = other
    return twins


def _likeness(one: Content, other: Content) -> _Likeness:
    """A file that is cut back and written on keeps its head, so the points have a say too."""
    if None not in (one.head, other.head) and one.head != other.head:
        return _Likeness.DIFFERENT
    if one.known_offset == other.known_offset and one.known_crc != other.known_crc:
        return _Likeness.DIFFERENT
    ends, other_ends = one.ends(), other.ends()
    if shared := sorted(ends.keys() & other_ends.keys()):
        tag = max(shared, key=lambda tag: min(ends[tag].position, other_ends[tag].position))
        (shorter, end), (longer, far) = sorted(
            [(one, ends[tag]), (other, other_ends[tag])], key=lambda side: side[1].position
        )
        own, rivals = shorter.records_at(end.series_id, end.step), longer.records_at(far.series_id, end.step)
        if (last := {row for row in own if row[:2] == end.position}) & rivals:
            return _Likeness.SAME_END
        # Further off, it may be the same step logged again, in a part of the file that only one store has.
        is_in_the_way = any(abs(row[0] - end.position[0]) < SMALLEST_RECORD for row in rivals)
        if last and (is_in_the_way or end.position == far.position or end.wall_time > far.wall_time):
            return _Likeness.DIFFERENT
    return _Likeness.SAME_START if one.known == other.known else _Likeness.COMPATIBLE
