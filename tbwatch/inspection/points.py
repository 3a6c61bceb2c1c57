"""Counts a run's scalars by tag, and finds their latest steps and the run's."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis.curves import File, Moment
from tbwatch.analysis.latest import SeriesPoint, contenders, latest, newest_file, run_step
from tbwatch.events.decode.result import Decoded
from tbwatch.inspection.restarts import RestartFinder
from tbwatch.inspection.results import Scalars

_COLUMNS = itemgetter("wall_time", "value", "byte_offset", "ordinal")


class PointTally:
    """Takes one file after another, each between `start_file` and `end_file`."""

    def __init__(self, only_tag: str | None) -> None:
        self.by_tag: dict[str, Scalars] = {}
        self.finder = RestartFinder(only_tag)
        self._file = File("")
        self._last_read: dict[str, int] = {}  # Each tag's step.
        self._latest: dict[str, SeriesPoint] = {}  # In the files that have ended.
        self._latest_in_file: dict[str, SeriesPoint] = {}
        self._newest: list[SeriesPoint] = []  # Each tag's latest in the newest file.

    @property
    def step(self) -> int | None:
        return run_step(self._newest)

    def start_file(self, name: str) -> None:
        self._file = File(name)

    def start_over(self) -> None:
        """The file was replaced while it was read."""
        self.end_file()
        self._file = File(self._file.name, self._file.generation + 1)

    def add(self, decoded: Decoded) -> None:
        if not decoded.tags:
            return
        tag_index = np.asarray(decoded.columns["tag_index"])
        by_tag = np.argsort(tag_index, kind="stable")
        steps, values = (np.asarray(decoded.columns[name])[by_tag] for name in ("step", "value"))
        counts = np.bincount(tag_index)
        self._count(decoded.tags, counts, steps, values)
        all_steps, all_rows, start = steps.tolist(), by_tag.data, 0
        for tag, stop in zip(decoded.tags, np.cumsum(counts).tolist(), strict=True):
            self._follow(decoded, tag, all_steps[start:stop], all_rows[start:stop])
            start = stop

    def end_file(self) -> None:
        self.finder.end_file(self._file)
        for tag, point in self._latest_in_file.items():
            self._latest[tag] = latest(self._latest.get(tag), point)
            self.by_tag[tag].last_step = self._latest[tag].step
        points = [*self._newest, *self._latest_in_file.values()]
        newest = newest_file(points)
        self._newest = [point for point in points if point.file == newest] or points[:1]
        self._latest_in_file.clear()

    def _follow(self, decoded: Decoded, tag: str, steps: list[int], rows: Sequence[int]) -> None:
        """`rows` are the places of the tag's points in `decoded`."""
        file = self._file
        wall_times, values, offsets, ordinals = _COLUMNS(decoded.columns)

        def moment_of(index: int) -> Moment:
            row = rows[index]
            return Moment(file, wall_times[row], offsets[row], ordinals[row])

        self.finder.add(tag, steps, moment_of)
        for index in contenders(steps):
            point = SeriesPoint(file, steps[index], wall_times[rows[index]], values[rows[index]])
            self._latest_in_file[tag] = latest(self._latest_in_file.get(tag), point)

    def _count(
        self, tags: list[str], counts: NDArray[np.intp], steps: NDArray[np.int64], values: NDArray[np.float64]
    ) -> None:
        """The points come sorted by tag."""
        starts = np.cumsum(counts) - counts
        tallies = [
            self.by_tag.setdefault(tag, Scalars(tag, step, step, step))
            for tag, step in zip(tags, steps[starts].tolist(), strict=True)
        ]
        previous = np.roll(steps, 1)
        previous[starts] = [self._last_read.get(tally.tag, tally.min_step) for tally in tallies]
        is_back, is_repeat = steps < previous, steps == previous
        is_repeat[starts] &= [tally.count > 0 for tally in tallies]
        flags = [is_back, is_repeat, np.isnan(values), np.isinf(values)]
        figures = [
            starts,
            counts,
            np.minimum.reduceat(steps, starts),
            np.maximum.reduceat(steps, starts),
            steps[starts + counts - 1],
            *(np.add.reduceat(flag, starts, dtype=np.int64) for flag in flags),
        ]
        for tally, row in zip(tallies, np.column_stack(figures).tolist(), strict=True):
            start, count, lowest, highest, self._last_read[tally.tag], back, repeated, nan, infinite = row
            tally.min_step, tally.max_step = min(tally.min_step, lowest), max(tally.max_step, highest)
            tally.count += count
            tally.steps_back += back
            tally.steps_repeated += repeated
            tally.nan += nan
            tally.infinite += infinite
            if (nan or infinite) and tally.first_nonfinite_step is None:
                first = start + np.isfinite(values[start : start + count]).argmin()
                tally.first_nonfinite_step = int(steps[first])
