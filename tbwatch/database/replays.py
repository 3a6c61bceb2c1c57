"""Points that go back in their file: repeats, the filling of a gap, or the start of a new content."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from tbwatch.analysis.curves import File, Stretch
from tbwatch.database import series, slots, stretches
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.curve import IS_POINT, Curve, key_of, position_of
from tbwatch.database.files import Files
from tbwatch.database.schema import BYTE_OFFSET, CRC, FILE, LABELS_ID, ORDINAL, POINT, WALL_TIME
from tbwatch.database.series import Series, steps_of
from tbwatch.model import Batch

_content_of = itemgetter(BYTE_OFFSET, ORDINAL, CRC)


class StoredRows(NamedTuple):
    """Those of some points that the store has, in any content of their file."""

    shown: list[Row]
    hidden: list[Row]


class Replay(NamedTuple):
    stored: StoredRows
    further: list[Row]  # Past the last point that the store has of that file.
    missing: Sequence[Row] = ()  # Before it.
    slot: Stretch | None = None  # Where those fit as they are.
    is_replaced: bool = False


def compare(db: Connection, own: Series, last: Stretch, points: list[Row]) -> Replay:
    """`last` is the series' last stretch in the file's present content."""
    edge = bisect_right(points, (last.ended.byte_offset, last.ended.ordinal), key=position_of)
    inner, number = points[:edge], own.files.number(last.file)
    replay = Replay(_find(db, own, last.file, inner), points[edge:])
    found = {_content_of(point): point[FILE] for part in replay.stored for point in part}
    if (same := sum(file == number for file in found.values())) == len(inner):
        return replay
    missing = [point for point in inner if _content_of(point) not in found]
    if any(point[WALL_TIME] > last.ended.wall_time for point in missing):
        return replay._replace(is_replaced=True)
    where = "AND file = ? AND last_offset > ? AND first_offset < ?"
    around = stretches.load(db, own.files, own.id, where, number, *_reach_of(points))
    slot = None if found or replay.further else slots.find(db, own, around, missing)
    is_replaced = not slot and _count_in_the_way(db, own, around, points) > same
    return replay._replace(missing=missing, slot=slot, is_replaced=is_replaced)


def is_too_late_for_its_place(db: Connection, files: Files, file: File, batch: Batch) -> bool:
    """Whether it starts within what the store has of the file, and was written after all of that."""
    query = """
        SELECT max(last_offset), max(ended_at) FROM tbwatch_series CROSS JOIN tbwatch_stretches
        WHERE run_id = ? AND series_id = id AND file = ?
    """
    ((last_offset, ended_at),) = db.rows(query, files.run_id, files.number(file))
    return batch.wall_time[0] > as_float(ended_at) and batch.byte_offset[0] <= last_offset


def holders(db: Connection, own: Series, file: File, points: Sequence[Row]) -> dict[Row, File]:
    """Those that the store has, each with the content of the file that it is in."""
    found = {_content_of(point): point[FILE] for part in _find(db, own, file, points) for point in part}
    return {
        point: own.files[found[key]] for point in points if found and (key := _content_of(point)) in found
    }


def relabel(db: Connection, stored: StoredRows, labels_id: int) -> None:
    for table, points in (("tbwatch_curve", stored.shown), ("tbwatch_hidden", stored.hidden)):
        stale = ((labels_id, *key_of(point)) for point in points if point[LABELS_ID] != labels_id)
        db.change_each(f"UPDATE {table} SET labels_id = ? WHERE {IS_POINT}", stale)


def may_be_in_older_contents(db: Connection, own: Series, file: File, points: Sequence[Row]) -> bool:
    if not own.newest:
        return False
    if own.tip and own.newest.file != file:  # No stretch's summary has those.
        return True
    highest = own.newest.last_step if own.reached is None else max(own.reached, own.newest.last_step)
    return min(steps_of(points)) <= highest and bool(_stretches_around(db, own, file, points))


def take_from_older_contents(db: Connection, own: Series, file: File, points: Sequence[Row]) -> None:
    """A record that a replaced file still has is stored once, as part of the new content."""
    stored = _find(db, own, file, points)
    if stored.shown or stored.hidden:
        curve = Curve(db, own)
        curve.forget_shown(stored.shown)
        curve.forget_hidden(stored.hidden)
        curve.finish()
        series.save(db, [own])


def _stretches_around(db: Connection, own: Series, file: File, points: Sequence[Row]) -> dict[int, list[int]]:
    """The indexes of those that could have these points, by the number of the file's content."""
    query = """
        SELECT file, stretch FROM tbwatch_stretches WHERE series_id = ?
        AND last_offset >= ? AND first_offset <= ? AND last_step >= ? AND first_step <= ?
        AND file IN (SELECT number FROM tbwatch_files WHERE run_id = ? AND name = ?)
    """
    steps = steps_of(points)
    bounds = points[0][BYTE_OFFSET], points[-1][BYTE_OFFSET], min(steps), max(steps)
    indexes: dict[int, list[int]] = {}
    for number, index in db.rows(query, own.id, *bounds, own.files.run_id, file.name):
        indexes.setdefault(number, []).append(index)
    return indexes


def _find(db: Connection, own: Series, file: File, points: Sequence[Row]) -> StoredRows:
    """A record's checksum covers its step, so each point is looked for at its own."""
    if not (around := _stretches_around(db, own, file, points)):
        return StoredRows([], [])
    wanted, steps = set(map(_content_of, points)), sorted(set(steps_of(points)))
    shown = [point for point in Curve(db, own).shown_at(steps) if point[FILE] in around]
    query = f"""
        SELECT {POINT} FROM tbwatch_hidden WHERE series_id = ? AND file = ? AND step BETWEEN ? AND ?
        AND byte_offset BETWEEN ? AND ? AND stretch IN ({{}})
    """
    bounds = steps[0], steps[-1], points[0][BYTE_OFFSET], points[-1][BYTE_OFFSET]
    hidden = [
        point
        for number in (around if own.hidden else ())
        for point in db.rows_among(query, around[number], own.id, number, *bounds)
    ]
    return StoredRows(
        *([point for point in part if _content_of(point) in wanted] for part in (shown, hidden))
    )


def _count_in_the_way(db: Connection, own: Series, around: Sequence[Stretch], points: Sequence[Row]) -> int:
    """How many points of those stretches lie among these, or too close for both records to fit."""
    if not around:
        return 0
    where = """
        series_id = ? AND file = ? AND stretch BETWEEN ? AND ? AND step BETWEEN ? AND ?
        AND byte_offset > ? AND byte_offset < ?
        AND NOT (byte_offset = ? AND ordinal < ?) AND NOT (byte_offset = ? AND ordinal > ?)
    """
    indexes = [stretch.index for stretch in around]
    steps = [step for stretch in around for step in (stretch.first_step, stretch.last_step)]
    parameters = (
        own.id, own.files.number(around[0].file), min(indexes), max(indexes), min(steps), max(steps),
        *_reach_of(points), *position_of(points[0]), *position_of(points[-1]),
    )  # fmt: skip
    tables = ("tbwatch_curve", "tbwatch_hidden")
    return sum(db.one(f"SELECT count(*) FROM {table} WHERE {where}", *parameters) for table in tables)


def _reach_of(points: Sequence[Row]) -> tuple[int, int]:
    """No other record of their file starts between these offsets, but among them."""
    margin = slots.SMALLEST_RECORD
    return points[0][BYTE_OFFSET] - margin, min(points[-1][BYTE_OFFSET] + margin, 2**63 - 1)
