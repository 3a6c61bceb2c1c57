"""Reads one content of a file: each tag's points, in the order of writing, a few at a time."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tbwatch.database import inbox
from tbwatch.database.connection import Connection, Row
from tbwatch.database.copying.contents import Content
from tbwatch.database.curve import IN_STRETCH, hidden_points, position_of
from tbwatch.database.schema import POINT, STEP

_WINDOW = 10_000
# Stretches that agree in all of these have the same points.
_SUMMARY = """
tag, first_step, last_step, points, began_at, first_offset, first_ordinal, ended_at, last_offset, last_ordinal
"""
_SHOWN = f"""
SELECT {POINT} FROM tbwatch_curve WHERE {IN_STRETCH} AND step BETWEEN ? AND ? ORDER BY step LIMIT {_WINDOW}
"""
_WAITING = """
SELECT tag, id FROM tbwatch_series JOIN tbwatch_waiting ON series_id = id WHERE run_id = ? AND newest_file = ?
"""


class Piece(NamedTuple):
    tag: str
    points: list[Row]
    passed: int = 0  # Points that were not read, since the target has them.


def pieces(content: Content, held: Sequence[Content]) -> Iterator[Piece]:
    """`held` are the target's contents of that file. It is asked between its transactions."""
    db, known = content.db, set()
    for other in held:
        if (other.head, other.known) == (content.head, content.known):
            with other.db.reading():
                known.update(other.stretches(_SUMMARY))
    for row in content.stretches(f"id, stretch, hidden, {_SUMMARY}", "ORDER BY id, stretch"):
        series_id, index, has_hidden, tag, low, high, count = row[:7]
        if row[3:] in known:
            yield Piece(tag, [], count)
            continue
        place = content.number, index, series_id
        points: Iterator[Row] = chain.from_iterable(_shown(db, place, low, high))
        if has_hidden:
            hidden = chain.from_iterable(hidden_points(db, place, low, high))
            points = heapq.merge(points, hidden, key=position_of)
        while window := list(islice(points, _WINDOW)):
            yield Piece(tag, window)
    for tag, series_id in db.rows(_WAITING, content.run_id, content.number):
        yield Piece(tag, inbox.points_of(db, series_id))


def _shown(db: Connection, place: Row, low: int, high: int) -> Iterator[list[Row]]:
    while low <= high and (points := db.rows(_SHOWN, *place, low, high)):
        yield points
        low = points[-1][STEP] + 1
