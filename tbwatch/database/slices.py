"""The part of one series that a query asks for."""

from functools import cached_property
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


class Slice:
    def __init__(
        self, db: Connection, source: str, run: str, tag: str, steps: tuple[int | None, int | None]
    ) -> None:
        query = """
            SELECT series.id, run_id, hidden
            FROM tbwatch_runs AS runs JOIN tbwatch_series AS series ON run_id = runs.id
            WHERE source = ? AND name = ? AND tag = ?
        """
        if not (found := db.rows(query, source, run, tag)):
            raise Missing("There is no such series. /api/v1/latest lists each source, run and tag.")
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

    def extents(self) -> list[Extent]:
        """All of the series' stretches in the order of writing, file by file."""
        query = f"""
            SELECT began_at, {", ".join(Extent._fields)} FROM tbwatch_stretches
            WHERE series_id = ? ORDER BY file, stretch
        """
        began: dict[int, float] = {}
        by_file: dict[int, list[Extent]] = {}
        for row in self.db.rows(query, self.id):
            began.setdefault(row[1], as_float(row[0]))
            by_file.setdefault(row[1], []).append(Extent._make(row[1:]))
        self.files.load(began)
        files = sorted(began, key=lambda number: Moment(self.files[number], began[number]))
        return [extent for number in files for extent in by_file[number]]
