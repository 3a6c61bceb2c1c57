"""Makes room for points that belong before others of their file, as after `reset` of a run that was pruned.

The later points are set aside under stretch numbers below zero, to be added again after the missing ones.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tbwatch.analysis.curves import File, Stretch
from tbwatch.database import stretches
from tbwatch.database.connection import Connection, Row
from tbwatch.database.curve import IN_STRETCH, Curve, hidden_points, position_of
from tbwatch.database.files import moment_in
from tbwatch.database.recut import Recut
from tbwatch.database.schema import FILE, HIGHEST_STEP, LOWEST_STEP, STEP
from tbwatch.database.series import Series

_LATER = f"{IN_STRETCH} AND step >= ? AND (byte_offset, ordinal) > (?, ?)"


class Gap:
    def __init__(self, db: Connection, own: Series, file: File, first_missing: Row) -> None:
        self._db, self._series, self._position = db, own, position_of(first_missing)
        where = "AND file = ? AND (last_offset, last_ordinal) > (?, ?) ORDER BY stretch"
        self._later = stretches.load(db, own.files, own.id, where, own.files.number(file), *self._position)

    def set_aside(self) -> tuple[Recut, Counter[File]]:
        """Returns what `finish_all` needs, to leave the series as if those points had not come."""
        db, own, curve = self._db, self._series, Curve(self._db, self._series)
        edge = curve.last_before(self._later[0], self._position, self._later[0].last_step)
        lows = [edge[STEP] if edge else self._later[0].first_step, *(s.first_step for s in self._later[1:])]
        moved = []
        for stretch, low in zip(self._later, lows, strict=True):
            curve.hide(stretch, low, stretch.last_step)
            update = f"UPDATE tbwatch_hidden SET stretch = -1 - stretch WHERE {_LATER}"
            moved.append(db.change(update, *own.place_of(stretch), low, *self._position))
        curve.finish()
        kept = [_up_to(self._later[0], edge, moved[0])] if edge else []
        dropped = self._later[len(kept) :]
        recut = Recut(db, own)
        more_back = recut.cut_short(kept, dropped, freed=(min(lows), max(s.last_step for s in self._later)))
        db.change_each(f"DELETE FROM tbwatch_stretches WHERE {IN_STRETCH}", map(own.place_of, dropped))
        return recut, more_back

    def take_back(self, missing: Sequence[Row]) -> Iterator[list[Row]]:
        """The missing points and those that were set aside, in the order of their file."""
        curve, rest = Curve(self._db, self._series), list(missing)
        for stretch in self._later:
            number, index, series_id = self._series.place_of(stretch)
            for points in hidden_points(self._db, (number, -1 - index, series_id), LOWEST_STEP, HIGHEST_STEP):
                curve.forget_hidden(points)
                due = [point for point in rest if position_of(point) < position_of(points[-1])]
                rest = rest[len(due) :]
                yield sorted([*due, *(point[:FILE] for point in points)], key=position_of)
        if rest:
            yield rest


def _up_to(stretch: Stretch, last: Row, moved: int) -> Stretch:
    has_two_steps = last[STEP] > stretch.first_step
    return replace(
        stretch,
        ended=moment_in(stretch.file, last),
        last_step=last[STEP],
        second_step=stretch.second_step if has_two_steps else None,
        rolls_back=stretch.rolls_back and has_two_steps,
        points=stretch.points - moved,
    )
