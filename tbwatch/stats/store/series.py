"""One series' points, in the order of writing: by file name, then by generation, offset and ordinal.

With `curves`, a point is hidden when a later one has the same or a lower step, as in the SQL view.
"""

import json
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbwatch.model import NUMBER_COLUMNS, Batch
from tbwatch.stats.store.connection import Connection

LOWEST_STEP, HIGHEST_STEP = -(2**63), 2**63 - 1

_PLOTTED = np.dtype([("step", "q"), ("wall_time", "d"), ("value", "d")])
_PLACE = ("file_id", "generation", "byte_offset", "ordinal")
_WHOLE = np.dtype(_PLOTTED.descr + [(name, "q") for name in (*_PLACE, "crc", "labels_id")])
_WIDEST_WINDOW = 200_000

Points = NDArray[np.void]


class Place(NamedTuple):
    """Of one point in the order of writing."""

    file_id: int
    generation: int
    byte_offset: int
    ordinal: int


class Missing(LookupError):
    """The store has no such series, or no such place in it."""


class _File(NamedTuple):
    name: str
    generation: int

    @property
    def order(self) -> tuple[str, ...]:
        """Only a file that was replaced needs sorting. For the others this is the order of the index."""
        return _PLACE[1:] if self.generation else _PLACE[2:]


class Series:
    def __init__(
        self,
        db: Connection,
        source: str,
        run: str,
        tag: str,
        steps: tuple[int | None, int | None],
        curves: bool,
    ) -> None:
        query = """
            SELECT series.id, run_id
            FROM tbwatch_runs AS runs JOIN tbwatch_series AS series ON run_id = runs.id
            WHERE source = ? AND name = ? AND tag = ?
        """
        if not (found := db.rows(query, source, run, tag)):
            raise Missing("There is no such series. /api/v1/latest lists each source, run and tag.")
        self._db, (self._id, run_id) = db, found[0]
        self._source, self._run, self._tag = source, run, tag
        self._min_step = LOWEST_STEP if steps[0] is None else steps[0]
        self._max_step = HIGHEST_STEP if steps[1] is None else steps[1]
        self._curves = curves
        files = db.rows(
            "SELECT id, name, generation FROM tbwatch_files WHERE run_id = ? ORDER BY name", run_id
        )
        self._files = {file_id: _File(*rest) for file_id, *rest in files}

    def plotted(self) -> Points:
        """Every point's step, wall time and value."""
        points = self._read(_PLOTTED, self._start(None))
        return points[_unhidden(points["step"], None)] if self._curves else points

    def page(self, after: Place | None, limit: int) -> Points:
        """Up to `limit` whole points; fewer only at the end."""
        after, window = self._start(after), limit
        found = np.empty(0, _WHOLE)
        while len(found) < limit and len(points := self._read(_WHOLE, after, window)):
            after = place_of(points[-1])
            if self._curves:
                points = points[_unhidden(points["step"], self._lowest_step(after))]
            found, window = np.concatenate([found, points]), min(4 * window, _WIDEST_WINDOW)
        return found[:limit]

    def batches(self, points: Points) -> Iterator[Batch]:
        ids = np.unique(points["labels_id"]).tolist()
        labels: dict[int, str] = dict(
            self._db.rows_among("SELECT id, json FROM tbwatch_labels WHERE id IN ({})", ids)
        )
        start = 0
        for (file_id, labels_id), group in groupby(points[["file_id", "labels_id"]].tolist()):
            part = points[start : (start := start + len(list(group)))]
            numbers: dict[str, Any] = {
                name: array(code, part[name].tolist()) for name, code in NUMBER_COLUMNS.items()
            }
            yield Batch(
                source=self._source, run=self._run, file=self._files[file_id].name, modified=0.0,
                labels=json.loads(labels[labels_id]), tags=[self._tag], tag_index=array("i", [0]) * len(part),
                **numbers,
            )  # fmt: skip

    def _start(self, after: Place | None) -> Place | None:
        """In `curves`, the last point below the range hides all of the range before it."""
        if after and after.file_id not in self._files:
            raise Missing("`after` is not from this series, or the run was pruned. Start again without it.")
        if self._curves and self._min_step > LOWEST_STEP:
            for file, rest, parameters in reversed(self._stretches(after)):
                backwards = ", ".join(f"{column} DESC" for column in file.order)
                query = f"SELECT {', '.join(_PLACE)} {rest} AND step < ? ORDER BY {backwards} LIMIT 1"
                for row in self._db.rows(query, *parameters, self._min_step):
                    return Place(*row)
        return after

    def _read(self, columns: np.dtype[np.void], after: Place | None, limit: int = 2**62) -> Points:
        parts = [np.empty(0, columns)]
        for file, rest, parameters in self._stretches(after):
            query = f"""
                SELECT {", ".join(columns.names or ())} {rest} AND step BETWEEN ? AND ?
                ORDER BY {", ".join(file.order)} LIMIT ?
            """
            rows = self._db.numbers(query, *parameters, self._min_step, self._max_step, limit)
            parts.append(np.fromiter(rows, columns))  # NULL becomes NaN.
            if not (limit := limit - len(parts[-1])):
                break
        return np.concatenate(parts)

    def _lowest_step(self, after: Place) -> int | None:
        lows = (
            self._db.rows(f"SELECT min(step) {rest}", *parameters)[0][0]
            for _, rest, parameters in self._stretches(after)
        )
        return min((low for low in lows if low is not None), default=None)

    def _stretches(self, after: Place | None) -> list[tuple[_File, str, Sequence[int]]]:
        """For each file with points past `after`: FROM and WHERE for those, and their parameters."""
        rest = "FROM tbwatch_points WHERE series_id = ? AND file_id = ?"
        stretches: list[tuple[_File, str, Sequence[int]]] = []
        for file_id, file in self._files.items():
            if after and after.file_id == file_id:
                past = f"({', '.join(file.order)}) > ({', '.join('?' * len(file.order))})"
                stretches = [(file, f"{rest} AND {past}", (self._id, file_id, *after[-len(file.order) :]))]
            else:
                stretches.append((file, rest, (self._id, file_id)))
        return stretches


def place_of(point: np.void) -> Place:
    return Place(*(int(point[name]) for name in _PLACE))


def _unhidden(steps: NDArray[np.int64], lowest_later: int | None) -> NDArray[np.bool]:
    unhidden = np.ones(len(steps), bool) if lowest_later is None else steps < lowest_later
    unhidden[:-1] &= steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:]
    return unhidden
