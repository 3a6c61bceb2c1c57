"""Points that go back in their file: repeats, the filling of a gap, or the start of a new content."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from tbwatch.analysis.curves import File, Stretch
from tbwatch.database import series, stretches
from tbwatch.database.connection import Connection, Row
from tbwatch.database.curve import IS_POINT, Curve, key_of
from tbwatch.database.schema import BYTE_OFFSET, CRC, FILE, LABELS_ID, ORDINAL, POINT, WALL_TIME
from tbwatch.database.series import Series, steps_of

position_of = itemgetter(BYTE_OFFSET, ORDINAL)
_content_of = itemgetter(BYTE_OFFSET, ORDINAL, CRC)


class Stored(NamedTuple):
    """Those of some points that the store has, in any content of their file."""

    shown: list[Row]
    hidden: list[Row]
    stretches: list[Stretch]  # Those that lie where the points do.


class Replay(NamedTuple):
    stored: Stored
    missing: list[Row]  # They belong before the last point that the store has of that file.
    further: list[Row]
    is_replaced: bool


def compare(db: Connection, own: Series, last: Stretch, points: list[Row]) -> Replay:
    """`last` is the series' last stretch in the file's present content."""
    edge = bisect_right(points, (last.ended.byte_offset, last.ended.ordinal), key=position_of)
    inner = points[:edge]
    stored = _find(db, own, last.file, inner)
    found = {_content_of(point): point[FILE] for point in (*stored.shown, *stored.hidden)}
    missing = [point for point in inner if _content_of(point) not in found]
    same = sum(number == own.files.number(last.file) for number in found.values())
    is_replaced = same < len(inner) and (
        any(point[WALL_TIME] > last.ended.wall_time for point in missing)
        or _count_between(db, own, [each for each in stored.stretches if each.file == last.file], points)
        > same
    )
    return Replay(stored, missing, points[edge:], is_replaced)


def relabel(db: Connection, stored: Stored, labels_id: int) -> None:
    for table, points in (("tbwatch_curve", stored.shown), ("tbwatch_hidden", stored.hidden)):
        stale = ((labels_id, *key_of(point)) for point in points if point[LABELS_ID] != labels_id)
        db.change_each(f"UPDATE {table} SET labels_id = ? WHERE {IS_POINT}", stale)


def take_from_older_contents(db: Connection, own: Series, file: File, points: Sequence[Row]) -> None:
    """A record that a replaced file still has is stored once, as part of the new content."""
    stored = _find(db, own, file, points)
    if stored.shown or stored.hidden:
        curve = Curve(db, own)
        curve.forget_shown(stored.shown)
        curve.forget_hidden(stored.hidden)
        curve.finish()
        series.save(db, [own])


def overlaps_older_contents(db: Connection, own: Series, file: File, points: Sequence[Row]) -> bool:
    return bool(file.generation and _stretches_around(db, own, file, points))


def _stretches_around(db: Connection, own: Series, file: File, points: Sequence[Row]) -> list[Stretch]:
    where = """
        AND file IN (SELECT number FROM tbwatch_files WHERE run_id = ? AND name = ?)
        AND last_offset >= ? AND first_offset <= ?
    """
    offsets = points[0][BYTE_OFFSET], points[-1][BYTE_OFFSET]
    return stretches.load(db, own.files, own.id, where, own.files.run_id, file.name, *offsets)


def _find(db: Connection, own: Series, file: File, points: Sequence[Row]) -> Stored:
    """A record's checksum covers its step, so each point is looked for at its own."""
    if not (around := _stretches_around(db, own, file, points)):
        return Stored([], [], [])
    wanted, steps = set(map(_content_of, points)), sorted(set(steps_of(points)))
    indexes: dict[int, list[int]] = {}
    for stretch in around:
        indexes.setdefault(own.files.number(stretch.file), []).append(stretch.index)
    query = f"SELECT {POINT} FROM tbwatch_curve WHERE series_id = ? AND step IN ({{}})"
    shown = [point for point in db.rows_among(query, steps, own.id) if point[FILE] in indexes]
    query = f"""
        SELECT {POINT} FROM tbwatch_hidden WHERE series_id = ? AND file = ? AND step BETWEEN ? AND ?
        AND byte_offset BETWEEN ? AND ? AND stretch IN ({{}})
    """
    bounds = steps[0], steps[-1], points[0][BYTE_OFFSET], points[-1][BYTE_OFFSET]
    hidden = [
        point
        for number in (indexes if own.hidden else ())
        for point in db.rows_among(query, indexes[number], own.id, number, *bounds)
    ]
    shown, hidden = ([point for point in found if _content_of(point) in wanted] for found in (shown, hidden))
    return Stored(shown, hidden, around)


def _count_between(db: Connection, own: Series, around: Sequence[Stretch], points: Sequence[Row]) -> int:
    """How many points those stretches of one file have, from the place of the first point to the last's."""
    if not around:
        return 0
    where = """
        series_id = ? AND file = ? AND stretch BETWEEN ? AND ? AND step BETWEEN ? AND ?
        AND (byte_offset, ordinal) >= (?, ?) AND (byte_offset, ordinal) <= (?, ?)
    """
    indexes = [stretch.index for stretch in around]
    steps = [step for stretch in around for step in (stretch.first_step, stretch.last_step)]
    parameters = (
        own.id, own.files.number(around[0].file), min(indexes), max(indexes), min(steps), max(steps),
        *position_of(points[0]), *position_of(points[-1]),
    )  # fmt: skip
    tables = ("tbwatch_curve", "tbwatch_hidden")
    return sum(db.one(f"SELECT count(*) FROM {table} WHERE {where}", *parameters) for table in tables)
