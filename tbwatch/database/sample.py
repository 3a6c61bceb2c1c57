"""The points of one series that a chart needs, from rollups wherever those are fine enough."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis.downsample import ENTRY, Entries, as_entries, buckets_for, downsample
from tbwatch.database import rollups
from tbwatch.database.connection import Row
from tbwatch.database.schema import FILE, STEP, STRETCH, VALUE, WALL_TIME
from tbwatch.database.slices import Extent, Slice

_PLOTTED = np.dtype([("step", "q"), ("wall_time", "d"), ("value", "d")])
_PLACED = np.dtype([*_PLOTTED.descr, ("place", "q")])
_ROLLED = np.dtype(list(zip(ENTRY.names or (), map("<{}".format, rollups.ENTRY.format[1:]), strict=True)))
_FEW_STRETCHES = 100


class Sample(NamedTuple):
    entries: Entries
    rows: NDArray[np.intp]  # Which of `among` they are.
    among: Entries  # One that stands for several covers the curve's steps after the one before it.
    stretch_of: NDArray[np.intp]  # For each of `among`. It never falls.


def of_curve(part: Slice, most: int) -> Sample:
    entries = np.concatenate([_curve(part, part.low, part.high, most), _entries(map(_plotted, part.live))])
    return Sample(*downsample(entries, most), entries, np.zeros(len(entries), np.intp))


def of_scalars(part: Slice, most: int) -> Sample:
    extents = list(part.extents())
    entries, stretch_of = (
        _by_stretch(part, extents, most) if _lie_apart(extents) else _all_at_once(part, extents)
    )
    starts = np.flatnonzero(np.diff(stretch_of)) + 1
    kept, rows = downsample(entries, most, ends=[*(starts - 1).tolist(), *starts.tolist()])
    return Sample(kept, rows, entries, stretch_of)


def _curve(part: Slice, low: int, high: int, most: int) -> Entries:
    query = "SELECT last_step, entries FROM tbwatch_rollups WHERE series_id = ? AND last_step BETWEEN ? AND ?"
    rows = part.db.rows(f"{query} ORDER BY last_step", part.id, low, high)
    # The first may reach below the range. It is read whole, which also gives the curve's first point.
    rolled = np.frombuffer(b"".join(entries for _, entries in rows[1:]), _ROLLED).astype(ENTRY)
    if rolled["count"].sum() < rollups.SPAN * buckets_for(most) or len(rows) < 2:
        return _read(part, low, high)
    parts, taken = [_read(part, low, rows[0][0])], 0
    # Where points are sparse, one rollup would fill many buckets.
    widest = 12 * (rows[-1][0] - rows[0][0]) / buckets_for(most)
    for (before, _), (last, _) in pairwise(rows):
        if last - before > widest:
            start, stop = np.searchsorted(rolled["step"], [before, last], side="right")
            parts += [rolled[taken:start], _read(part, before + 1, last)]
            taken = stop
    end = [_read(part, rows[-1][0] + 1, high)] if rows[-1][0] < high else []
    return np.concatenate([*parts, rolled[taken:], *end])


def _read(part: Slice, low: int, high: int) -> Entries:
    query = "SELECT step, wall_time, value FROM tbwatch_curve WHERE series_id = ? AND step BETWEEN ? AND ?"
    return _entries(part.db.numbers(f"{query} ORDER BY step", part.id, low, high))


def _lie_apart(extents: Sequence[Extent]) -> bool:
    """Whether each stretch has its uncut steps of the curve to itself."""
    if len(extents) > _FEW_STRETCHES:
        return False
    uncut = sorted((extent.first_step, extent.top) for extent in extents if extent.top is not None)
    return all(top < first_step for (_, top), (first_step, _) in pairwise(uncut))


def _by_stretch(part: Slice, extents: Sequence[Extent], most: int) -> tuple[Entries, NDArray[np.intp]]:
    query = """
        SELECT step, wall_time, value FROM tbwatch_hidden
        WHERE series_id = ? AND file = ? AND stretch = ? AND step BETWEEN ? AND ?
        ORDER BY step, byte_offset, ordinal
    """
    parts = []
    for extent in extents:
        hidden = _entries(part.db.numbers(query, part.id, *extent[:2], part.low, part.high))
        shown = _entries([])
        if extent.top is not None:
            low, high = max(part.low, extent.first_step), min(part.high, extent.top)
            has_repeats = len(hidden) and hidden["step"][0] <= high
            shown = _read(part, low, high) if has_repeats else _curve(part, low, high, most)
        live = _entries(_plotted(point) for point in part.live if (point[FILE], point[STRETCH]) == extent[:2])
        entries = np.concatenate([hidden, shown, live])
        parts.append(entries[np.argsort(entries["step"], kind="stable")] if len(hidden) else entries)
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))


def _all_at_once(part: Slice, extents: Sequence[Extent]) -> tuple[Entries, NDArray[np.intp]]:
    query = """
        SELECT step, wall_time, value, file * 4294967296 + stretch FROM {}
        WHERE series_id = ? AND step BETWEEN ? AND ?
    """
    hidden = query.format("tbwatch_hidden") + "ORDER BY file, stretch, step, byte_offset, ordinal"
    found = [
        np.fromiter(part.db.numbers(sql, part.id, part.low, part.high), _PLACED)
        for sql in (hidden, query.format("tbwatch_curve"))
    ]
    live = ((*_plotted(point), point[FILE] << 32 | point[STRETCH]) for point in part.live)
    points = np.concatenate([*found, np.fromiter(live, _PLACED)])
    places = np.array([extent.file << 32 | extent.stretch for extent in extents])
    by_place = np.argsort(places)
    stretch_of = by_place[np.searchsorted(places[by_place], points["place"])]
    order = np.lexsort((points["step"], stretch_of))  # Stable, and at one step the shown point is the last.
    return as_entries(points[order]), stretch_of[order]


def _plotted(point: Row) -> Row:
    return point[STEP], point[WALL_TIME], point[VALUE]


def _entries(points: Iterable[Row]) -> Entries:
    return as_entries(np.fromiter(points, _PLOTTED))  # NULL becomes NaN.
