"""Batches as the points of series, oldest first."""

import heapq
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from tbwatch.model import Batch

_LONGEST_LABEL = 2048  # In bytes. It is Mimir's default limit, and other servers cut labels in silence.


class RemoteSeries:
    """One run's tag."""

    __slots__ = ("has_long_label", "id", "labels")

    def __init__(self, batch: Batch, tag: str) -> None:
        labels = {**batch.labels, "source": batch.source, "run": batch.run, "tag": tag}
        self.labels = {name: text for name, text in labels.items() if text}  # The protocol has no empty ones.
        self.id = hash(frozenset(self.labels.items()))
        self.has_long_label = any(len(text.encode()) > _LONGEST_LABEL for text in labels.values())


class TimedPoint(NamedTuple):
    time: int  # In milliseconds. 0 if the wall time is no time.
    series: RemoteSeries
    value: float
    step: int
    file: str
    byte_offset: int
    id: int  # Tells a point that comes again from another one in its millisecond.

    def was_written_before(self, other: "TimedPoint") -> bool:
        return self.file == other.file and self.byte_offset <= other.byte_offset


def oldest_first(batches: Sequence[Batch]) -> Iterator[TimedPoint]:
    """Points of one millisecond keep their order. They are made lazily: a write can hold a million."""
    return heapq.merge(*map(_points, batches), key=attrgetter("time"))


def oldest_time(batches: Sequence[Batch]) -> int:
    return _milliseconds(
        min((time for batch in batches for time in batch.wall_time if time > 0), default=1e15)
    )


def by_series(points: Iterable[TimedPoint]) -> list[list[TimedPoint]]:
    groups: dict[int, list[TimedPoint]] = {}
    for point in points:
        groups.setdefault(point.series.id, []).append(point)
    return list(groups.values())


def _points(batch: Batch) -> Iterator[TimedPoint]:
    series = [RemoteSeries(batch, tag) for tag in batch.tags]
    times = array("q", map(_milliseconds, batch.wall_time))
    for row in array("q", sorted(range(len(batch)), key=times.__getitem__)):
        value = batch.value[row]
        yield TimedPoint(
            times[row],
            series[batch.tag_index[row]],
            math.nan if math.isnan(value) else value,  # One particular NaN would mark the series as stale.
            batch.step[row],
            batch.file,
            batch.byte_offset[row],
            hash((batch.file, batch.byte_offset[row], batch.crc[row], batch.ordinal[row])),
        )


def _milliseconds(wall_time: float) -> int:
    # By way of microseconds, since the float for 0.123 may lie just below it.
    return round(min(wall_time, 1e15) * 1e6) // 1000 if 0 < wall_time < math.inf else 0
