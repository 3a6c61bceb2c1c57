"""Puts missing points between two neighbours in one stretch, where they change no cut."""

from collections.abc import Sequence
from itertools import pairwise

from tbwatch.analysis.curves import Stretch
from tbwatch.database import series, stretches
from tbwatch.database.connection import Connection, Row
from tbwatch.database.curve import Curve, position_of
from tbwatch.database.schema import BYTE_OFFSET, STEP
from tbwatch.database.series import Series, steps_of

SMALLEST_RECORD = 24  # In bytes, with one scalar. Two that start closer are from different contents.


def find(db: Connection, own: Series, around: Sequence[Stretch], missing: Sequence[Row]) -> Stretch | None:
    """The stretch that has such a place for all of them. `around` are those that lie where they do."""
    if len(around) != 1 or (stretch := around[0]).second_step is None:
        return None
    curve, first, last = Curve(db, own), missing[0], missing[-1]
    before = curve.last_before(stretch, position_of(first), first[STEP])
    if not before or before[STEP] < stretch.second_step or not (after := curve.next_after(stretch, before)):
        return None
    if any(one > other for one, other in pairwise(steps_of([*missing, after]))):
        return None
    room = min(first[BYTE_OFFSET] - before[BYTE_OFFSET], after[BYTE_OFFSET] - last[BYTE_OFFSET])
    if room < SMALLEST_RECORD:
        return None
    following = stretches.at(db, own.files, own.id, own.files.number(stretch.file), stretch.index + 1)
    may_roll_back = following and {following.first_step, following.second_step} & set(steps_of(missing))
    return None if may_roll_back else stretch


def fill(db: Connection, own: Series, found: Stretch, missing: Sequence[Row]) -> None:
    """`found` may be out of date, since another series can have changed its cut."""
    stretch = stretches.at(db, own.files, own.id, own.files.number(found.file), found.index)
    assert stretch
    if own.newest and own.place_of(own.newest) == own.place_of(stretch):
        own.newest = stretch
    curve = Curve(db, own)
    curve.add({stretch: missing})
    curve.finish()
    stretch.points += len(missing)
    own.revision += len(missing)
    stretches.save(db, [stretches.as_row(own.files, own.id, stretch)])
    series.save(db, [own])
