"""One tag's points, out of a batch."""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from tbwatch.model import Batch

_FEW = 32  # Up to this many points, a plain loop is the quickest.


class Column(NamedTuple):
    tag: str
    rows: Sequence[int]  # In the batch.
    steps: Sequence[int]
    times: Sequence[float]
    values: Sequence[float]

    def between(self, start: int, stop: int) -> "Column":
        """Of those rows."""
        if start <= self.rows[0] and self.rows[-1] < stop:
            return self
        part = slice(bisect_left(self.rows, start), bisect_left(self.rows, stop))
        return Column(self.tag, self.rows[part], self.steps[part], self.times[part], self.values[part])


def columns_of(batch: Batch, indexes: Sequence[int]) -> list[Column]:
    """For those of `batch.tags`."""
    found = []
    for index, rows in zip(indexes, _rows(batch, indexes), strict=True):
        numbers: tuple[array[Any], ...] = batch.step, batch.wall_time, batch.value
        parts: list[Any]
        if isinstance(rows, range):
            parts = [each[rows.start : rows.stop : rows.step] for each in numbers]
        elif len(rows) > 1:
            parts = list(map(itemgetter(*rows), numbers))
        else:
            parts = [[each[row] for row in rows] for each in numbers]
        if rows:
            found.append(Column(batch.tags[index], rows, *parts))
    return found


def byte_of_each(numbers: "array[Any]", place: int) -> bytes:
    """Counted from the least significant. Bytes are searched many times faster than numbers."""
    size = numbers.itemsize
    return numbers.tobytes()[place if sys.byteorder == "little" else size - 1 - place :: size]


def _rows(batch: Batch, indexes: Sequence[int]) -> Sequence[Sequence[int]]:
    if len(batch.step) > _FEW and len(batch.tags) <= 256:
        codes = byte_of_each(batch.tag_index, 0)
        return [_places(codes, bytes([index])) for index in indexes]
    rows: dict[int, list[int]] = {index: [] for index in indexes}
    for row, index in enumerate(batch.tag_index):
        if index in rows:
            rows[index].append(row)
    return list(rows.values())


def _places(codes: bytes, code: bytes) -> Sequence[int]:
    first = codes.find(code)
    stride = codes.find(code, first + 1) - first
    if stride > 0 and codes[first::stride] == code * codes.count(code):
        return range(first, len(codes), stride)
    return list(accumulate([len(gap) + 1 for gap in codes.split(code)], initial=-1))[1:-1]
