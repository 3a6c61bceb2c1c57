"""One series' points, a page at a time: the curve by step, and every point in the order of writing."""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from tbwatch.database.connection import Row, as_float
from tbwatch.database.schema import BYTE_OFFSET, CURVE_BETWEEN, FILE, LABELS_ID, ORDINAL, POINT, STEP, STRETCH
from tbwatch.database.slices import Extent, Slice
from tbwatch.model import NUMBER_COLUMNS, Batch

_FEW_POINTS = 500  # Stretches that are no longer are read together.


class PagePlace(NamedTuple):
    """Of one point. Those of one file sort in the order of writing."""

    file: int
    stretch: int
    step: int
    byte_offset: int
    ordinal: int


_place = itemgetter(FILE, STRETCH, STEP, BYTE_OFFSET, ORDINAL)


def place_of(point: Row) -> PagePlace:
    return PagePlace(*_place(point))


def of_curve(part: Slice, after: PagePlace | None, limit: int) -> list[Row]:
    """Up to `limit` points; fewer only at the end."""
    low = part.low
    if after:
        part.require(after.file, after.stretch)
        low = max(low, after.step + 1)
    if low > part.high:
        return []
    points = part.db.rows(f"{CURVE_BETWEEN} LIMIT ?", part.id, low, part.high, limit)
    if len(points) < limit:
        points += [point for point in part.live if point[STEP] >= low]
    return points[:limit]


def of_scalars(part: Slice, after: PagePlace | None, limit: int) -> list[Row]:
    """Up to `limit` points; fewer only at the end."""
    if after:
        part.require(after.file, after.stretch)
    points: list[Row] = []
    for group in _groups(part.extents(after[:2] if after else None), limit):
        points += _of_group(part, group, after, limit - len(points))
        after = None
        if len(points) >= limit:
            break
    return points[:limit]


def batches(part: Slice, points: Sequence[Row]) -> Iterator[Batch]:
    query = "SELECT id, json FROM tbwatch_labels WHERE id IN ({})"
    labels: dict[int, str] = dict(part.db.rows_among(query, list({point[LABELS_ID] for point in points})))
    part.files.load(point[FILE] for point in points)
    for (file, labels_id), group in groupby(points, key=itemgetter(FILE, LABELS_ID)):
        columns = dict(zip(POINT.split(", "), zip(*group, strict=True), strict=True))
        columns["crc"] = tuple(crc % 2**32 for crc in columns["crc"])
        numbers: dict[str, Any] = {
            name: array(code, map(as_float, columns[name]) if code == "d" else columns[name])
            for name, code in NUMBER_COLUMNS.items()
        }
        yield Batch(
            source=part.source, run=part.run, file=part.files[file].name, modified=0.0,
            labels=json.loads(labels[labels_id]), tags=[part.tag],
            tag_index=array("i", [0]) * len(columns["step"]), **numbers,
        )  # fmt: skip


def _groups(extents: Iterable[Extent], limit: int) -> Iterator[list[Extent]]:
    """Each long stretch alone, and the short ones of a file in a row, about a page at a time."""
    for (_, is_long), alike in groupby(
        extents, key=lambda extent: (extent.file, extent.points > _FEW_POINTS)
    ):
        group, points = [], 0
        for extent in alike:
            group.append(extent)
            points += extent.points
            if is_long or points >= limit:
                yield group
                group, points = [], 0
        if group:
            yield group


def _of_group(part: Slice, group: Sequence[Extent], after: PagePlace | None, wanted: int) -> list[Row]:
    """The next points of these stretches: all of them, or at least as many as are wanted."""
    first, last = group[0], group[-1]
    low = max(part.low, min(extent.first_step for extent in group))
    high = min(part.high, max(extent.last_step for extent in group))
    if first is last:
        points = _of_stretch(part, first, (low, high), after, wanted)
    else:
        where = "WHERE series_id = ? AND file = ? AND stretch BETWEEN ? AND ? AND step BETWEEN ? AND ?"
        query = (
            f"SELECT {POINT} FROM tbwatch_curve {where} UNION ALL SELECT {POINT} FROM tbwatch_hidden {where}"
        )
        points = part.db.rows(query, *(part.id, first.file, first.stretch, last.stretch, low, high) * 2)
    if first is not last or len(points) < wanted:
        points += (
            p for p in part.live if p[FILE] == first.file and first.stretch <= p[STRETCH] <= last.stretch
        )
    return sorted((point for point in points if not after or _place(point) > after), key=_place)


def _of_stretch(
    part: Slice, extent: Extent, steps: tuple[int, int], after: PagePlace | None, wanted: int
) -> list[Row]:
    query = f"""
        SELECT {POINT} FROM {{}} WHERE series_id = ? AND file = ? AND stretch = ?
        AND (step, byte_offset, ordinal) > (?, ?, ?) AND step <= ? ORDER BY {{}} LIMIT ?
    """
    start, high = max((steps[0], -1, 0), after[2:] if after else (steps[0], -1, 0)), steps[1]
    place = (part.id, extent.file, extent.stretch)
    points = part.db.rows(
        query.format("tbwatch_hidden", "step, byte_offset, ordinal"), *place, *start, high, wanted
    )
    if len(points) == wanted:  # The page ends there, and the curve may have far more steps than this stretch.
        high = points[-1][STEP]
    if extent.top is not None:
        points += part.db.rows(
            query.format("tbwatch_curve", "step"), *place, *start, min(high, extent.top), wanted
        )
    return points
