"""The latest value per run and tag, within a cap on series. No I/O and no clock."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import NamedTuple

from tbwatch.analysis.curves import File, is_date
from tbwatch.analysis.latest import Point, contenders_by_tag, latest
from tbwatch.model import CLOCK_SKEW, Batch, labels_json

RunKey = tuple[str, str]  # Source and run.
SeriesKey = tuple[str, str, str]  # And tag.

_IDLE_AFTER = 3600.0


class Series(NamedTuple):
    value: float
    step: int
    wall_time: float
    file: str
    received: float

    @property
    def point(self) -> Point:
        return Point(File(self.file), self.step, self.wall_time, self.value)


@dataclass
class Run:
    labels: str = "{}"
    last_write: float = -math.inf
    nonfinite: int = 0
    last_nonfinite: str = ""  # Its key, so that a batch that comes again is not counted again.
    stray_time: float = 0.0  # The last wall time at step 0. Such a point may be no series' latest.
    series: dict[str, Series] = field(default_factory=dict)  # By tag, the longest unchanged first.

    def last_wall_time(self, now: float) -> float | None:
        """The latest that is a real date, by the trainer's clock."""
        wall_times = (self.stray_time, *(series.wall_time for series in self.series.values()))
        return max((each for each in wall_times if _is_credible(each, now)), default=None)


class Latest:
    def __init__(self, max_series: int, expire_after: float) -> None:
        self.runs: dict[RunKey, Run] = {}
        self.changed: set[SeriesKey] = set()  # Set or removed since the owner last cleared this.
        self.evicted = 0
        self._max_series = max_series
        self._expire_after = expire_after
        self._count = 0

    def restore(self, runs: dict[RunKey, Run]) -> None:
        self.runs = runs
        self.changed.clear()
        self._count = sum(len(run.series) for run in runs.values())

    def add(self, batch: Batch, now: float) -> None:
        run = self.runs.setdefault((batch.source, batch.run), Run())
        run.labels = labels_json(batch.labels)
        run.last_write = max(run.last_write, batch.modified)
        _count_nonfinite(run, batch)
        for tag, point in contenders_by_tag(batch):
            if not point.step and _is_credible(point.wall_time, now):
                run.stray_time = max(run.stray_time, point.wall_time)
            old = run.series.pop(tag, None)
            new = latest(old.point if old else None, point)
            run.series[tag] = Series(new.value, new.step, new.wall_time, new.file.name, now)
            self._count += old is None
            self.changed.add((batch.source, batch.run, tag))

    def expire(self, now: float) -> None:
        for key, run in list(self.runs.items()):
            horizon = now - self._expire_after
            self._remove_oldest(key, sum(series.received <= horizon for series in run.series.values()))

    def keep_only(self, wanted: Callable[[str], bool]) -> None:
        for key, run in list(self.runs.items()):
            if not wanted(key[1]):
                self._remove_oldest(key, len(run.series))

    def enforce_cap(self, now: float) -> None:
        """Idle runs go first, then series of the largest run, so that one job cannot push out the others."""
        if self._count <= self._max_series:
            return
        self.expire(now)
        before = self._count
        for key, run in sorted(self.runs.items(), key=lambda item: item[1].last_write):
            if self._count <= self._max_series or now - run.last_write < _IDLE_AFTER:
                break
            self._remove_oldest(key, min(len(run.series), self._count - self._max_series))
        largest = [(-len(run.series), run.last_write, key) for key, run in self.runs.items()]
        heapq.heapify(largest)
        while self._count > self._max_series:
            size, last_write, key = largest[0]
            heapq.heapreplace(largest, (size + 1, last_write, key))
            self._remove_oldest(key, 1)
        self.evicted += before - self._count

    def _remove_oldest(self, key: RunKey, count: int) -> None:
        series = self.runs[key].series
        for tag in list(islice(series, count)):
            del series[tag]
            self.changed.add((*key, tag))
        self._count -= count
        if not series:
            del self.runs[key]


def _is_credible(wall_time: float, now: float) -> bool:
    return is_date(wall_time) and wall_time <= now + CLOCK_SKEW


def _count_nonfinite(run: Run, batch: Batch) -> None:
    if math.isfinite(sum(batch.value)):
        return
    rows = compress(range(len(batch)), (not math.isfinite(value) for value in batch.value))
    keys = [f"{batch.file} {batch.byte_offset[row]} {batch.crc[row]} {batch.ordinal[row]}" for row in rows]
    if keys:
        run.nonfinite += len(keys) - (keys.index(run.last_nonfinite) + 1 if run.last_nonfinite in keys else 0)
        run.last_nonfinite = keys[-1]
