"""The usual write: points that only make a curve longer. A few statements serve any number of series."""

from collections.abc import Sequence
from itertools import islice, repeat
from operator import add, lt

from tbwatch.analysis.curves import File, follow
from tbwatch.database import rollups, series, stretches
from tbwatch.database.connection import Connection, Row
from tbwatch.database.files import moment_in
from tbwatch.database.schema import FILE, STEP
from tbwatch.database.series import Series, steps_of

Piece = tuple[Series, File, list[Row]]


def only_lengthens(piece: Piece) -> bool:
    """Whether these next points of a file can change no cut, and share no step with any other point."""
    own, file, points = piece
    if newest := own.newest:
        # Until a stretch has two steps, it is open whether it cuts.
        is_decided = newest.second_step is not None or (newest.index == 0 and newest.reached is None)
        highest = own.tip.step if own.tip else max(newest.last_step, own.top or 0)
        if newest.file != file or not is_decided or points[0][STEP] <= highest:
            return False
    steps = steps_of(points)
    return all(map(lt, steps, islice(steps, 1, None)))


def append(db: Connection, pieces: Sequence[Piece]) -> None:
    if not pieces:
        return
    rollups.extend(db, ((own, points) for own, _, points in pieces))
    rows: list[Row] = []
    summaries = []
    for own, file, points in pieces:
        steps = steps_of(points)
        ((stretch, _),) = follow(
            own.newest,
            steps,
            lambda row: moment_in(file, points[row]),  # noqa: B023
            lambda *_: False,
        )
        own.newest, own.top = stretch, steps[-1]
        own.note(file, points, steps)
        rows += points if len(points[0]) > FILE else map(add, points, repeat(own.place_of(stretch)))
        summaries.append(stretches.as_row(own.files, own.id, stretch))
    db.put_points("tbwatch_curve", rows)
    stretches.save(db, summaries)
    series.save(db, (own for own, _, _ in pieces))
