"""The latest value per run and tag, within a cap on series. No I/O and no clock."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from tbwatch.analysis.curves import is_date
from tbwatch.analysis.latest import SeriesPoint, contenders_by_tag, latest
from tbwatch.model import CLOCK_SKEW, Batch, RunKey, labels_json

_IDLE_AFTER = 3600.0


class Sighting(NamedTuple):
    """What a batch says of its run, given all that came before it."""

    is_recent: bool  # Enough to be shown.
    written: float  # By the storage's clock, and never in the future.
    grew: float  # When the run was last seen to grow, by ours, or -inf.
    nonfinite: int  # In all.


class ShownSeries(NamedTuple):
    point: SeriesPoint
    received: float


@dataclass
class ShownRun:
    labels: str = "{}"
    last_write: float = -math.inf
    stray_time: float = 0.0  # The last wall time at step 0. Such a point may be no series' latest.
    grew: float = -math.inf
    nonfinite: int = 0
    series: dict[str, ShownSeries] = field(default_factory=dict)  # By tag, the longest unchanged first.

    def last_wall_time(self, now: float) -> float | None:
        """The latest that is a real date, by the trainer's clock."""
        wall_times = (self.stray_time, *(series.point.wall_time for series in self.series.values()))
        return max((each for each in wall_times if is_credible(each, now)), default=None)


class Shown:
    def __init__(self, max_series: int, expire_after: float) -> None:
        self.runs: dict[RunKey, ShownRun] = {}
        # Tags that were set or removed since the owner last cleared this.
        self.changed: defaultdict[RunKey, set[str]] = defaultdict(set)
        self.evicted = 0
        self.expire_after = expire_after
        self._max_series = max_series
        self._count = 0

    def restore(self, runs: dict[RunKey, ShownRun]) -> None:
        self.runs = runs
        self.changed.clear()
        self._count = sum(len(run.series) for run in runs.values())

    def add(self, batch: Batch, sighting: Sighting, now: float) -> None:
        key = batch.source, batch.run
        run = self.runs.get(key)
        if sighting.is_recent:
            run = run or self.runs.setdefault(key, ShownRun())
            self._update(run, batch, sighting.written, now)
        if run:
            run.grew, run.nonfinite = sighting.grew, sighting.nonfinite

    def expire(self, now: float) -> None:
        horizon = now - self.expire_after
        for key, run in list(self.runs.items()):
            if run.last_write > now:  # Our own clock was set back.
                run.last_write = now
            expired = takewhile(lambda series: series.received <= horizon, run.series.values())
            self._remove_oldest(key, len(list(expired)))

    def drop(self, runs: Iterable[RunKey]) -> None:
        for key in runs:
            if run := self.runs.get(key):
                self._remove_oldest(key, len(run.series))

    def enforce_cap(self, now: float) -> None:
        """Among live runs the largest gives way, so that one job cannot push out the others."""
        if self._count <= self._max_series:
            return
        self.expire(now)
        before = self._count
        for key in self._dispensable(now):
            if self._count <= self._max_series:
                break
            self._remove_oldest(key, min(len(self.runs[key].series), self._count - self._max_series))
        largest = [(-len(run.series), run.last_write, key) for key, run in self.runs.items()]
        heapq.heapify(largest)
        losses: Counter[RunKey] = Counter()
        for _ in range(self._count - self._max_series):
            size, last_write, key = largest[0]
            heapq.heapreplace(largest, (size + 1, last_write, key))
            losses[key] += 1
        for key, count in losses.items():  # At once: to find its first item, a dict passes all that went.
            self._remove_oldest(key, count)
        self.evicted += before - self._count

    def _update(self, run: ShownRun, batch: Batch, written: float, now: float) -> None:
        run.labels = labels_json(batch.labels)
        run.last_write = max(run.last_write, written)
        changed = self.changed[batch.source, batch.run]
        for tag, point in contenders_by_tag(batch):
            if not point.step and is_credible(point.wall_time, now):
                run.stray_time = max(run.stray_time, point.wall_time)
            old = run.series.pop(tag, None)
            run.series[tag] = ShownSeries(latest(old.point if old else None, point), now)
            self._count += old is None
            changed.add(tag)

    def _dispensable(self, now: float) -> list[RunKey]:
        """In the order in which they go: what seems a copy of old logs, and then the longest idle."""
        ranked = []
        for key, run in self.runs.items():
            if now - run.grew < min(self.expire_after, _IDLE_AFTER):  # Saves a pass over its series.
                continue
            wall_time = run.last_wall_time(now)
            if wall_time and now - max(wall_time, run.grew) >= self.expire_after:
                ranked.append((0, wall_time, key))
            elif now - (alive := max(run.last_write, wall_time or -math.inf, run.grew)) >= _IDLE_AFTER:
                ranked.append((1, alive, key))
        return [key for _, _, key in sorted(ranked)]

    def _remove_oldest(self, key: RunKey, count: int) -> None:
        series = self.runs[key].series
        for tag in list(islice(series, count)):
            del series[tag]
            self.changed[key].add(tag)
        self._count -= count
        if not series:
            del self.runs[key]


def is_credible(wall_time: float, now: float) -> bool:
    return is_date(wall_time) and wall_time <= now + CLOCK_SKEW
