"""Counts a run's scalars by tag, and finds where their steps go back."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tbwatch.decode.result import Decoded
from tbwatch.inspection.report import LISTED, Restart, Scalars


class _StepBack(NamedTuple):
    offset: int
    tag: str
    from_step: int
    to_step: int


class PointTally:
    def __init__(self, only_tag: str | None) -> None:
        self.by_tag: dict[str, Scalars] = {}
        self.restarts: list[Restart] = []
        self.restart_count = 0
        self._only_tag = only_tag
        self._restart: Restart | None = None
        self._restarted_tags: set[str] = set()

    def add(self, file: str, decoded: Decoded) -> None:
        for back in sorted(self._count(decoded)):
            # One restart takes each tag back once.
            if self._restart and self._restart.file == file and back.tag not in self._restarted_tags:
                self._restart.tag_count += 1
            else:
                self._restart, self._restarted_tags = Restart(file, *back), set()
                self.restart_count += 1
                if len(self.restarts) < LISTED:
                    self.restarts.append(self._restart)
            self._restarted_tags.add(back.tag)

    def _count(self, decoded: Decoded) -> Iterator[_StepBack]:
        if not decoded.tags:
            return
        tag_index = np.asarray(decoded.columns["tag_index"])
        by_tag = np.argsort(tag_index, kind="stable")
        steps, values, offsets = (
            np.asarray(decoded.columns[name])[by_tag] for name in ("step", "value", "byte_offset")
        )
        counts = np.bincount(tag_index)
        starts = np.cumsum(counts) - counts
        tallies = [
            self.by_tag.setdefault(tag, Scalars(tag, step, step, step))
            for tag, step in zip(decoded.tags, steps[starts].tolist(), strict=True)
        ]
        previous = np.roll(steps, 1)
        previous[starts] = [tally.last_step for tally in tallies]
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
            start, count, lowest, highest, tally.last_step, back, repeated, nan, infinite = row
            tally.min_step, tally.max_step = min(tally.min_step, lowest), max(tally.max_step, highest)
            tally.count += count
            tally.steps_back += back
            tally.steps_repeated += repeated
            tally.nan += nan
            tally.infinite += infinite
            if (nan or infinite) and tally.first_nonfinite_step is None:
                first = start + np.isfinite(values[start : start + count]).argmin()
                tally.first_nonfinite_step = int(steps[first])
        places = (column[is_back].tolist() for column in (offsets, tag_index[by_tag], previous, steps))
        for offset, index, from_step, to_step in zip(*places, strict=True):
            if self._only_tag in (None, decoded.tags[index]):
                yield _StepBack(offset, decoded.tags[index], from_step, to_step)
