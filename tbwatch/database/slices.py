"""The part of one series that a query asks for."""

from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from tbwatch.analysis.curves import Moment
from tbwatch.database import inbox
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.files import Files
from tbwatch.database.schema import HIGHEST_STEP, LOWEST_STEP, STEP


class Missing(LookupError):
    """The store has no such series, or no such place in it."""


class Extent(NamedTuple):
    """What reading needs to know of a stretch."""

    file: int
    stretch: int
    first_step: int
    last_step: int
    top: int | None
    points: int


_EXTENT = ", ".join(Extent._fields)
_AT_ONCE = 1000
NO_SERIES = "There is no such series. /api/v1/latest lists each source, run and tag."


class Slice:
    def __init__(
        self, db: Connection, source: str, run: str, tag: str, steps: tuple[int | None, int | None]
    ) -> None:
        query = f"""
            SELECT series.id, run_id, hidden
            FROM tbwatch_runs AS runs JOIN tbwatch_series AS series ON run_id = runs.id
            WHERE {db.dialect.is_run} AND tag = ?
        """
        if not (found := db.rows(query, source, run, tag)):
            raise Missing(NO_SERIES)
        self.db, self.source, self.run, self.tag = db, source, run, tag
        self.id: int = found[0][0]
        self.files = Files(db, found[0][1])
        self.hidden: int = found[0][2]  # Of the whole series.
        self.low = LOWEST_STEP if steps[0] is None else steps[0]
        self.high = HIGHEST_STEP if steps[1] is None else steps[1]

    @cached_property
    def live(self) -> list[Row]:
        """Its points in the inbox. They follow all others of their stretch, and all of the curve."""
        points = inbox.points_of(self.db, self.id)
        return [point for point in points if self.low <= point[STEP] <= self.high]

    def extents(self, start: tuple[int, int] | None = None) -> Iterator[Extent]:
        """Its stretches in the order of writing, file by file, from that file and stretch on."""
        query = f"""
            SELECT began_at, {_EXTENT},
                (SELECT max(stretch) FROM tbwatch_stretches WHERE series_id = ? AND file = number)
            FROM tbwatch_files CROSS JOIN tbwatch_stretches
            WHERE run_id = ? AND series_id = ? AND file = number AND stretch = 0 ORDER BY number
        """
        firsts = self.db.rows(query, self.id, self.files.run_id, self.id)
        self.files.load(row[1] for row in firsts)
        firsts.sort(key=lambda row: Moment(self.files[row[1]], as_float(row[0])))
        later = f"""
            SELECT {_EXTENT} FROM tbwatch_stretches
            WHERE series_id = ? AND file = ? AND stretch BETWEEN ? AND ? ORDER BY stretch
        """
        for _, *first, last in dropwhile(lambda row: start and row[1] != start[0], firsts):
            index = start[1] if start and start[0] == first[0] else 0
            if not index:
                yield Extent(*first)
            for low in range(max(index, 1), last + 1, _AT_ONCE):
                rows = self.db.rows(later, self.id, first[0], low, low + _AT_ONCE - 1)
                yield from map(Extent._make, rows)

    def require(self, file: int, stretch: int) -> None:
        query = "SELECT 1 FROM tbwatch_stretches WHERE series_id = ? AND file = ? AND stretch = ?"
        if not self.db.rows(query, self.id, file, stretch):
            raise Missing("`after` is not from this series, or the run was pruned. Start again without it.")
