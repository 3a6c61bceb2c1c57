"""Moves one series' points between its curve and the hidden ones."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter

from tbwatch.analysis.curves import Moment, Stretch, last_at_each_step
from tbwatch.database import extremes, rollups
from tbwatch.database.connection import LIST_LENGTH, Connection, Row
from tbwatch.database.files import moment_in
from tbwatch.database.schema import BYTE_OFFSET, CRC, FILE, ORDINAL, POINT, STEP
from tbwatch.database.series import Series, steps_of, values_of

IN_STRETCH = "file = ? AND stretch = ? AND series_id = ?"
IS_POINT = f"step = ? AND byte_offset = ? AND ordinal = ? AND crc = ? AND {IN_STRETCH}"

_WINDOW = 20_000

position_of = itemgetter(BYTE_OFFSET, ORDINAL)  # In its file.


def key_of(point: Row) -> Row:
    """The parameters of IS_POINT."""
    return point[: CRC + 1] + point[FILE:]


def hidden_points(db: Connection, place: Row, low: int, high: int) -> Iterator[list[Row]]:
    """A stretch's, between two steps, a window at a time."""
    query = f"""
        SELECT {POINT} FROM tbwatch_hidden
        WHERE {IN_STRETCH} AND (step, byte_offset, ordinal, crc) > (?, ?, ?, ?) AND step <= ?
        ORDER BY step, byte_offset, ordinal, crc LIMIT {_WINDOW}
    """
    after: Row = (low, -1, 0, 0)
    while points := db.rows(query, *place, *after, high):
        yield points
        if len(points) < _WINDOW:
            return
        after = points[-1][: CRC + 1]


class Curve:
    """`finish` must follow any change."""

    def __init__(self, db: Connection, series: Series) -> None:
        self._db, self._series = db, series
        self._changed: list[tuple[int, int]] = []
        self._lacks_lowest = self._lacks_highest = False  # The series' extremes may have left the curve.

    def has_step(self, place: Row, step: int) -> bool:
        """Whether a stretch has a point there, shown or not."""
        where = f"WHERE {IN_STRETCH} AND step = ?"
        query = f"SELECT 1 FROM tbwatch_curve {where} UNION ALL SELECT 1 FROM tbwatch_hidden {where} LIMIT 1"
        return bool(self._db.rows(query, *place, step, *place, step))

    def shown_at(self, steps: Sequence[int]) -> Iterator[Row]:
        """The steps rise. Without their range, PostgreSQL may read all of a series that it thinks short."""
        query = f"""
            SELECT {POINT} FROM tbwatch_curve WHERE series_id = ? AND step BETWEEN ? AND ? AND step IN ({{}})
        """
        for start in range(0, len(steps), LIST_LENGTH):
            part = steps[start : start + LIST_LENGTH]
            yield from self._db.rows_among(query, part, self._series.id, part[0], part[-1])

    def last_before(self, stretch: Stretch, position: Row, high: int) -> Row | None:
        """A stretch's last point up to that position and that step, shown or not."""
        rest = """
            step BETWEEN ? AND ? AND (byte_offset, ordinal) <= (?, ?)
            ORDER BY step DESC, byte_offset DESC, ordinal DESC
        """
        found = self._first_of_each(stretch, rest, stretch.first_step, high, *position)
        return max(found, key=position_of, default=None)

    def next_after(self, stretch: Stretch, point: Row) -> Row | None:
        rest = "step BETWEEN ? AND ? AND (byte_offset, ordinal) > (?, ?) ORDER BY step, byte_offset, ordinal"
        found = self._first_of_each(stretch, rest, point[STEP], stretch.last_step, *position_of(point))
        return min(found, key=position_of, default=None)

    def hide(self, stretch: Stretch, low: int, high: int) -> bool:
        """Take a stretch's points between two steps off the curve. False if it had none there."""
        where = f"FROM tbwatch_curve WHERE {IN_STRETCH} AND step BETWEEN ? AND ?"
        parameters = (*self._series.place_of(stretch), low, high)
        if moved := self._db.change(
            f"INSERT INTO tbwatch_hidden ({POINT}) SELECT {POINT} {where}", *parameters
        ):
            self._lose(self._db.rows(f"SELECT {extremes.MIN_AND_MAX} {where}", *parameters)[0])
            self._db.change(f"DELETE {where}", *parameters)
            self._series.hidden += moved
            self._changed.append((low, high))
        return bool(moved)

    def recall(self, stretch: Stretch, low: int, high: int) -> None:
        """No cut hides a stretch's points between two steps, so each is shown if it is its step's last."""
        for points in hidden_points(self._db, self._series.place_of(stretch), low, high):
            self.forget_hidden(self._contest(points)[0])

    def add(self, arrivals: Mapping[Stretch, Sequence[Row]]) -> None:
        uncut: list[Row] = []
        cut: list[Row] = []
        for stretch, points in arrivals.items():
            place = self._series.place_of(stretch)
            edge = 0 if stretch.top is None else bisect_right(points, stretch.top, key=itemgetter(STEP))
            uncut += (point + place for point in points[:edge])
            cut += (point + place for point in points[edge:])
        self._put_hidden(cut + self._contest(uncut)[1])

    def forget_hidden(self, points: Sequence[Row]) -> None:
        self._db.change_each(f"DELETE FROM tbwatch_hidden WHERE {IS_POINT}", map(key_of, points))
        self._series.hidden -= len(points)

    def forget_shown(self, points: Sequence[Row]) -> None:
        steps = steps_of(points)
        self._db.change_each(
            "DELETE FROM tbwatch_curve WHERE series_id = ? AND step = ?",
            ((self._series.id, s) for s in steps),
        )
        self._changed += zip(steps, steps, strict=True)
        self._lose(values_of(points))

    def finish(self) -> None:
        if not self._changed:
            return
        db, series = self._db, self._series
        rollups.renew(db, series, self._changed)
        query = "SELECT step, value FROM tbwatch_curve WHERE series_id = ? ORDER BY step DESC LIMIT 1"
        ((series.top, series.top_value),) = db.rows(query, series.id) or [(None, None)]
        if self._lacks_lowest or self._lacks_highest:
            series.extremes = extremes.of_curve(db, series.id)
        self._changed, self._lacks_lowest, self._lacks_highest = [], False, False
        series.revision += 1

    def _lose(self, values: Iterable[float | None]) -> None:
        lost = list(values)
        self._lacks_lowest |= self._series.extremes.lowest in lost
        self._lacks_highest |= self._series.extremes.highest in lost

    def _gain(self, values: Iterable[float | None]) -> None:
        self._series.extremes = self._series.extremes.widened(gained := list(values))
        self._lacks_lowest &= self._series.extremes.lowest not in gained
        self._lacks_highest &= self._series.extremes.highest not in gained

    def _contest(self, entrants: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        """Put on the curve those that are the last at their steps. Returns them, and the others."""
        series = self._series
        taken = [] if series.top is None else list(filter(series.top.__ge__, set(steps_of(entrants))))
        holders = list(self.shown_at(sorted(taken)))
        shown = last_at_each_step(chain(holders, entrants), itemgetter(STEP), self._moment_of)
        beaten = [point for point in holders if shown[point[STEP]] is not point]
        winners = [point for point in entrants if shown[point[STEP]] is point]
        self.forget_shown(beaten)
        self._put_hidden(beaten)
        if steps := steps_of(winners):
            self._db.put_points("tbwatch_curve", winners)
            self._gain(values_of(winners))
            self._changed += zip(steps, steps, strict=True)
            series.top = max(steps if series.top is None else (series.top, *steps))
        return winners, [point for point in entrants if shown[point[STEP]] is not point]

    def _first_of_each(self, stretch: Stretch, rest: str, *parameters: object) -> Iterator[Row]:
        for table in ("tbwatch_curve", "tbwatch_hidden"):
            query = f"SELECT {POINT} FROM {table} WHERE {IN_STRETCH} AND {rest} LIMIT 1"
            yield from self._db.rows(query, *self._series.place_of(stretch), *parameters)

    def _put_hidden(self, points: Sequence[Row]) -> None:
        self._db.put_points("tbwatch_hidden", points)
        self._series.hidden += len(points)

    def _moment_of(self, point: Row) -> Moment:
        return moment_in(self._series.files[point[FILE]], point)
