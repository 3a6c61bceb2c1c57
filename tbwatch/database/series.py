"""What a write needs to know of a series, to and from its row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from tbwatch.analysis.curves import File, Stretch
from tbwatch.analysis.latest import SeriesPoint, contenders, latest
from tbwatch.database import stretches
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.extremes import NO_EXTREMES, Extremes
from tbwatch.database.files import Files
from tbwatch.database.schema import STEP, VALUE, WALL_TIME

_LOAD = f"""
SELECT tag, series.id, revision, hidden, unrolled, series.top, series.reached,
    top_value, lowest, highest, latest_file, latest_step, latest_wall_time, latest_value,
    inbox.step, inbox.byte_offset, inbox.ordinal, inbox.id, inbox.nth, {stretches.COLUMNS}
FROM tbwatch_series AS series
LEFT JOIN tbwatch_stretches AS stretches
    ON stretches.series_id = series.id AND stretches.file = newest_file AND stretches.stretch = newest_stretch
LEFT JOIN tbwatch_waiting AS waiting ON waiting.series_id = series.id
LEFT JOIN tbwatch_inbox AS inbox ON inbox.id = waiting.newest
WHERE run_id = ? AND tag IN ({{}})
"""
_SAVE = """
UPDATE tbwatch_series SET revision = ?, hidden = ?, unrolled = ?, top = ?, reached = ?,
    top_value = ?, lowest = ?, highest = ?, newest_file = ?, newest_stretch = ?,
    latest_file = ?, latest_step = ?, latest_wall_time = ?, latest_value = ?
WHERE id = ?
"""


class Tip(NamedTuple):
    """A series' last point in the inbox. It starts as a point's row does."""

    step: int
    byte_offset: int
    ordinal: int
    id: int
    nth: int  # Of the series' points there.


@dataclass(slots=True, eq=False)
class Series:
    """But for `tip`, it knows nothing of its points in the inbox."""

    files: Files
    id: int
    revision: int = 0
    hidden: int = 0
    unrolled: int = 0  # Points of the curve past its last rollup.
    top: int | None = None  # The curve has no higher step.
    reached: int | None = None  # The highest last step of its stretches, but for the newest.
    top_value: float | None = None
    extremes: Extremes = NO_EXTREMES
    latest: SeriesPoint | None = None
    tip: Tip | None = None
    newest: Stretch | None = None  # The one that ended last.

    def note(self, file: File, points: Sequence[Row], steps: Sequence[int]) -> None:
        """These are its next points in that file."""
        self.revision += len(points)
        for row in contenders(steps):
            wall_time, value = as_float(points[row][WALL_TIME]), as_float(points[row][VALUE])
            self.latest = latest(self.latest, SeriesPoint(file, steps[row], wall_time, value))

    def place_of(self, stretch: Stretch) -> tuple[int, int, int]:
        """How the rows of that stretch's points end."""
        return self.files.number(stretch.file), stretch.index, self.id


def steps_of(points: Iterable[Row]) -> list[int]:
    return list(map(itemgetter(STEP), points))


def values_of(points: Iterable[Row]) -> Iterator[float | None]:
    return map(itemgetter(VALUE), points)


def load(db: Connection, files: Files, tags: Sequence[str]) -> dict[str, Series]:
    """Those that are missing are made. The run's lock keeps others from making them too."""
    found = {row[0]: _from_row(files, row) for row in db.rows_among(_LOAD, tags, files.run_id)}
    if missing := [tag for tag in tags if tag not in found]:
        insert = "INSERT INTO tbwatch_series (run_id, tag) VALUES (?, ?)"
        db.change_each(insert, ((files.run_id, tag) for tag in missing))
        query = "SELECT tag, id FROM tbwatch_series WHERE run_id = ? AND tag IN ({})"
        found |= {tag: Series(files, id) for tag, id in db.rows_among(query, missing, files.run_id)}
    return found


def save(db: Connection, changed: Iterable[Series]) -> None:
    db.change_each(_SAVE, map(_as_row, changed))


def _from_row(files: Files, row: Row) -> Series:
    series = Series(files, *row[1:8])
    if row[8] is not None:
        series.extremes = Extremes(*row[8:10])
    if row[10] is not None:
        series.latest = SeriesPoint(files[row[10]], row[11], as_float(row[12]), as_float(row[13]))
    if row[14] is not None:
        series.tip = Tip(*row[14:19])
    if row[19] is not None:
        series.newest = stretches.from_row(files, row[19:])
    return series


def _as_row(series: Series) -> Row:
    assert series.latest
    number = series.files.number
    newest = (number(series.newest.file), series.newest.index) if series.newest else (None, None)
    return (
        series.revision, series.hidden, series.unrolled, series.top, series.reached, series.top_value,
        *series.extremes, *newest, number(series.latest.file), *series.latest[1:], series.id,
    )  # fmt: skip
