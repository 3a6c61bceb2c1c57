"""Reads one content of a file: each tag's points, in the order of writing, a few at a time.

What the target is seen to have is passed over, so that a second copy is quick.
"""

import heapq
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from tbwatch.database import inbox
from tbwatch.database.connection import Connection, Row
from tbwatch.database.copying.contents import Content
from tbwatch.database.curve import IN_STRETCH, hidden_points, position_of
from tbwatch.database.schema import POINT, STEP

_WINDOW = 10_000
_WORTH_A_SUM = 100  # Points.
_BETWEEN = f"WHERE {IN_STRETCH} AND step BETWEEN ? AND ?"
_SHOWN = f"SELECT {POINT} FROM tbwatch_curve {_BETWEEN} ORDER BY step LIMIT {_WINDOW}"
_SUM = f"""
SELECT count(*), sum(crc) FROM (
    SELECT crc FROM tbwatch_curve {_BETWEEN} UNION ALL SELECT crc FROM tbwatch_hidden {_BETWEEN}
) AS points"""
_WAITING = """
SELECT tag, id FROM tbwatch_series JOIN tbwatch_waiting ON series_id = id WHERE run_id = ? AND newest_file = ?
"""


class Piece(NamedTuple):
    tag: str
    points: list[Row]
    passed: int = 0  # Points that were not read, since the target has them.


class _Stretch(NamedTuple):
    db: Connection
    place: Row
    has_hidden: bool
    start: Row  # Its tag, and where and when it begins.
    end: Row
    first_step: int
    last_step: int
    points: int

    def checksum(self, last_step: int) -> Row:
        between = *self.place, self.first_step, last_step
        return self.db.rows(_SUM, *between, *between)[0]

    def read(self, low: int) -> Iterator[Row]:
        shown = chain.from_iterable(self._shown(low))
        if not self.has_hidden:
            return shown
        hidden = chain.from_iterable(hidden_points(self.db, self.place, low, self.last_step))
        return iter(heapq.merge(shown, hidden, key=position_of))

    def _shown(self, low: int) -> Iterator[list[Row]]:
        while low <= self.last_step and (points := self.db.rows(_SHOWN, *self.place, low, self.last_step)):
            yield points
            low = points[-1][STEP] + 1


def pieces(content: Content, held: Content | None) -> Iterator[Piece]:
    """`held` is the target's content of that file. The target is asked between its transactions."""
    twins: dict[Row, _Stretch] = {}
    if held and (held.head, held.known) == (content.head, content.known):
        with held.db.reading():
            twins = {each.start: each for each in _stretches(held)}
    for stretch in _stretches(content):
        tag, twin = stretch.start[0], twins.get(stretch.start)
        if twin and (twin.end, twin.points) == (stretch.end, stretch.points):
            yield Piece(tag, [], stretch.points)
            continue
        low, passed = _shared_part(stretch, twin)
        yield Piece(tag, [], passed)
        points = stretch.read(low)
        while window := list(islice(points, _WINDOW)):
            yield Piece(tag, window)
    for tag, series_id in content.db.rows(_WAITING, content.run_id, content.number):
        yield Piece(tag, inbox.points_of(content.db, series_id))


def _stretches(content: Content) -> Iterator[_Stretch]:
    columns = """
        stretch, id, hidden, tag, began_at, first_offset, first_ordinal, ended_at, last_offset, last_ordinal,
        first_step, last_step, points
    """
    for row in content.stretches(columns, "ORDER BY id, stretch"):
        yield _Stretch(content.db, (content.number, *row[:2]), bool(row[2]), row[3:7], row[7:10], *row[10:])


def _shared_part(stretch: _Stretch, twin: _Stretch | None) -> tuple[int, int]:
    """Of a stretch that has grown in one store: the step below which both have the same, and how much."""
    if (
        twin
        and twin.points > _WORTH_A_SUM
        and (step := min(stretch.last_step, twin.last_step)) > twin.first_step
    ):
        with twin.db.reading():
            held = twin.checksum(step - 1)
        if held == stretch.checksum(step - 1):
            return step, held[0]
    return stretch.first_step, 0
