"""Keeps a sample of each curve beside it, so that a chart of a million points need not read them.

A rollup covers the curve's points after the rollup before it, up to its `last_step`. Of each `SPAN` points it
keeps the lowest, the highest and the first non-finite one, and it keeps its last. Each entry also stands for
the points left out before it. Too few points for a rollup, at the curve's end, have none.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, pairwise
from math import isfinite
from operator import itemgetter

from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.schema import CURVE_BETWEEN, HIGHEST_STEP, LOWEST_STEP, STEP, VALUE, WALL_TIME
from tbwatch.database.series import Series

SPAN = 64
ENTRY = struct.Struct(
    "<qdddBB"
)  # Step, wall time, value; the finite values' sum, all points, the finite ones.

_FEWEST = 6 * SPAN  # A rollup has under twice as many, and so fits SQLite's limit for a row within its page.
_WINDOW = 128 * _FEWEST
_PUT = "INSERT INTO tbwatch_rollups VALUES (?, ?, ?)"


def is_due(unrolled: int) -> bool:
    return unrolled >= _FEWEST


def extend(db: Connection, appended: Iterable[tuple[Series, list[Row]]]) -> None:
    """Before these points join the ends of their curves."""
    rollups: list[Row] = []
    for series, points in appended:
        earlier, series.unrolled = series.unrolled, series.unrolled + len(points)
        if is_due(series.unrolled):
            if earlier:
                query = f"{CURVE_BETWEEN} DESC LIMIT ?"
                points = db.rows(query, series.id, LOWEST_STEP, HIGHEST_STEP, earlier)[::-1] + points
            rollups += _rolled(series, points)
            series.unrolled = 0
    db.change_each(_PUT, rollups)


def renew(db: Connection, series: Series, changed: Iterable[tuple[int, int]]) -> None:
    """After the curve has changed in these ranges of steps."""
    bound = "SELECT {}(last_step) FROM tbwatch_rollups WHERE series_id = ? AND last_step {} ?"
    done = LOWEST_STEP - 1
    for low, high in sorted(changed):
        if high > done:
            before = db.one(bound.format("max", "<"), series.id, max(low, done + 1))
            after = db.one(bound.format("min", ">="), series.id, high)
            done = HIGHEST_STEP if after is None else after
            _roll_anew(db, series, LOWEST_STEP if before is None else before + 1, done, is_end=after is None)


def _roll_anew(db: Connection, series: Series, low: int, high: int, *, is_end: bool) -> None:
    db.change(
        "DELETE FROM tbwatch_rollups WHERE series_id = ? AND last_step BETWEEN ? AND ?", series.id, low, high
    )
    while len(points := db.rows(f"{CURVE_BETWEEN} LIMIT ?", series.id, low, high, _WINDOW + 1)) > _WINDOW:
        low = points.pop()[STEP]
        db.change_each(_PUT, _rolled(series, points))
    if is_end:
        series.unrolled = len(points) if len(points) < _FEWEST else 0
    if points and not (is_end and series.unrolled):
        db.change_each(_PUT, _rolled(series, points))


def _rolled(series: Series, points: Sequence[Row]) -> Iterator[Row]:
    starts = range(0, max(len(points) - _FEWEST, 0) + 1, _FEWEST)
    for start, stop in pairwise([*starts, len(points)]):
        yield series.id, points[stop - 1][STEP], b"".join(_entries(points[start:stop]))


def _entries(points: Sequence[Row]) -> Iterator[bytes]:
    values = list(map(itemgetter(VALUE), points))
    try:
        is_all_finite = isfinite(sum(values))
    except TypeError:
        values, is_all_finite = list(map(as_float, values)), False
    kept = {len(values) - 1}
    for start in range(0, len(values), SPAN):
        part = values[start : start + SPAN]
        finite = part if is_all_finite else list(filter(isfinite, part))
        if finite:
            kept.update((start + part.index(min(finite)), start + part.index(max(finite))))
        if len(finite) < len(part):
            kept.add(start + part.index(next(filterfalse(isfinite, part))))
    for before, row in pairwise([-1, *sorted(kept)]):
        part = values[before + 1 : row + 1]
        finite = part if is_all_finite else list(filter(isfinite, part))
        step, wall_time = points[row][STEP], as_float(points[row][WALL_TIME])
        yield ENTRY.pack(step, wall_time, values[row], sum(finite), len(part), len(finite))
