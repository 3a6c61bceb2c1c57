"""An evaluation loss that keeps rising well above its best while the training loss falls."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf, isfinite, nan
from statistics import median
from typing import NamedTuple

from tbwatch.analysis.incidents.alarms import Alarm, alarm, figure
from tbwatch.analysis.incidents.columns import Column
from tbwatch.analysis.incidents.saved import Numbers, numbers
from tbwatch.verdict import Kind

# Either pair will do: the shares by which the evaluation loss rises and the training loss falls.
RISES_AND_FALLS = (1.0, 0.1), (0.3, 0.75)
IN_A_ROW = 3
REMEMBERED = 8
ABOVE_WOBBLE = 3


@dataclass
class History:
    """A training loss's means over blocks that grow with it: about 100 for a million points."""

    points: int = 0
    total: float = 0.0  # Of the block that is not yet whole.
    ends: Numbers = field(default_factory=numbers)  # The value of `points` after each block.
    steps: Numbers = field(default_factory=numbers)
    means: Numbers = field(default_factory=numbers)

    def add(self, column: Column) -> None:
        start = 0
        while start < len(column.values):
            begin = int(self.ends[-1]) if self.ends else 0
            size = begin // 8 or 1
            part = column.values[start : start + begin + size - self.points]
            start += len(part)
            self.points += len(part)
            self.total = sum(part, self.total)
            if self.points == begin + size:
                self.ends.append(self.points)
                self.steps.append(column.steps[start - 1])
                self.means.append(self.total / size)
                self.total = 0.0


class Training(NamedTuple):
    """The loss that an evaluation loss is compared with."""

    tag: str
    history: History  # It has taken this batch already.
    column: Column | None
    is_sibling: bool = False  # It is another run's, so only the steps line the two up.

    def points_before(self, row: int) -> int:
        later = len(self.column.rows) - bisect_left(self.column.rows, row) if self.column else 0
        return self.history.points - later

    def level(self, row: int, step: int) -> float:
        history = self.history
        if self.is_sibling:
            blocks = max((n for n, each in enumerate(history.steps, 1) if each <= step), default=0)
        else:
            blocks = bisect_right(history.ends, self.points_before(row))
        return history.means[blocks - 1] if blocks else nan


@dataclass
class Overfit:
    """Works on means of blocks. An evaluation that logs each of its batches is one block."""

    points: int = 0  # In whole blocks.
    size: int = 0  # This and the next three are of the open block.
    total: float = 0.0
    step: int = 0
    trained: int = 0
    is_per_batch: bool = True  # Until a block shows otherwise, only more training ends one.
    means: Numbers = field(default_factory=numbers)
    best: float = inf
    best_step: int = 0
    best_time: float = 0.0
    training_at_best: float = nan
    is_alarmed: bool = False

    def add(self, column: Column, training: Training) -> Iterator[Alarm]:
        at = 0
        while at < len(column.values):
            quota = self.points // 32 or 1
            if self.size >= quota and training.points_before(column.rows[at]) != self.trained:
                self.is_per_batch = self.size > quota
                yield from self._close(column, at, training)
                continue
            if not self.size:
                if column.steps[at] < self.step:
                    if self.is_alarmed:
                        yield alarm(Kind.OVERFIT, column, at)
                    vars(self).update(vars(Overfit()))
                    quota = 1
                self.step = column.steps[at]
            part = column.values[at : at + max(1, quota - self.size)]
            at += len(part)
            self.size, self.total = self.size + len(part), sum(part, self.total)
            self.trained = training.points_before(column.rows[at - 1])
            if self.size >= quota and (training.is_sibling or not self.is_per_batch):
                yield from self._close(column, at - 1, training)

    def _close(self, column: Column, at: int, training: Training) -> Iterator[Alarm]:
        mean = self.total / self.size
        self.points, self.size, self.total = self.points + self.size, 0, 0.0
        if not isfinite(mean) or not mean:
            return
        self.means.append(mean)
        del self.means[:-REMEMBERED]
        last = self.means[-IN_A_ROW:]
        if len(last) < IN_A_ROW:
            return
        level, now = median(last), training.level(column.rows[at], self.step)
        if level < self.best:
            self.best, self.best_step, self.best_time = level, self.step, column.times[at]
            self.training_at_best = now
            if self.is_alarmed:
                self.is_alarmed = False
                yield alarm(Kind.OVERFIT, column, at)
        elif not self.is_alarmed and self._has_parted(min(last), now):
            self.is_alarmed = True
            message = (
                f"{column.tag} has risen from {figure(self.best)} to {figure(mean)} by step {self.step:,},"
                f" while {training.tag} fell from {figure(self.training_at_best)} to {figure(now)}."
            )
            yield alarm(Kind.OVERFIT, column, at, self.best_time, self.step, message)

    def _has_parted(self, height: float, training: float) -> bool:
        rise, fall = height - self.best, self.training_at_best - training
        drops = [earlier - later for earlier, later in pairwise(self.means) if later < earlier]
        wobble = median(drops) if len(drops) > 1 else 0.0
        return rise >= ABOVE_WOBBLE * wobble and any(
            rise >= rises * abs(self.best) and fall >= falls * abs(self.training_at_best)
            for rises, falls in RISES_AND_FALLS
        )
