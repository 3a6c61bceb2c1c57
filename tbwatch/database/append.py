"""The usual write: points that only make a curve longer. A few statements serve any number of series."""

from collections.abc import Sequence
from itertools import islice
from operator import lt
from typing import NamedTuple

from tbwatch.analysis.curves import File, Moment, Stretch
from tbwatch.database import rollups, series, stretches
from tbwatch.database.connection import Connection, Row
from tbwatch.database.files import moment_in
from tbwatch.database.schema import VALUE
from tbwatch.database.series import Series, steps_of, values_of


class SeriesPiece(NamedTuple):
    """A series' next points in one file."""

    series: Series
    file: File
    points: list[Row]
    steps: list[int]

    @classmethod
    def of(cls, own: Series, file: File, points: list[Row]) -> "SeriesPiece":
        return cls(own, file, points, steps_of(points))

    def moment_of(self, row: int) -> Moment:
        return moment_in(self.file, self.points[row])


def only_lengthens(piece: SeriesPiece) -> bool:
    """Whether it can change no cut, and shares no step with any other point."""
    own, file, _, steps = piece
    if newest := own.newest:
        # Until a stretch has two steps, it is open whether it cuts.
        is_decided = newest.second_step is not None or (newest.index == 0 and newest.reached is None)
        highest = own.tip.step if own.tip else max(newest.last_step, own.top or 0)
        if newest.file != file or not is_decided or steps[0] <= highest:
            return False
    return all(map(lt, steps, islice(steps, 1, None)))


def append(db: Connection, pieces: Sequence[SeriesPiece]) -> None:
    if not pieces:
        return
    rollups.extend(db, ((piece.series, piece.points) for piece in pieces))
    parts, summaries = [], []
    for own, file, points, steps in pieces:
        ended = moment_in(file, points[-1])
        stretch = own.newest or Stretch(0, moment_in(file, points[0]), ended, steps[0], steps[0])
        stretch.grow(steps, ended)
        own.newest, own.top = stretch, stretch.last_step
        own.top_value, own.extremes = points[-1][VALUE], own.extremes.widened(values_of(points))
        own.note(file, points, steps)
        parts.append((points, own.place_of(stretch)))
        summaries.append(stretches.as_row(own.files, own.id, stretch))
    db.put_placed("tbwatch_curve", parts)
    stretches.save(db, summaries)
    series.save(db, (piece.series for piece in pieces))
