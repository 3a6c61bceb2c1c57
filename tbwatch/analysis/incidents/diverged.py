"""A training loss that jumps far above its recent level and stays there, or climbs there by degrees."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf, isfinite, log, sqrt
from statistics import median

from tbwatch.analysis.incidents.alarms import Alarm, alarm, figure
from tbwatch.analysis.incidents.columns import Column
from tbwatch.analysis.incidents.level import HIGH, LARGEST_BLOCK, Level
from tbwatch.analysis.incidents.saved import Numbers, numbers
from tbwatch.verdict import Kind

JUMP, SHORT_JUMP, NOISY_JUMP, EARLY_JUMP, CLIMB = 1.75, 2.0, 2.5, 5.0, 3.0  # Times the level.
NOISY = 0.02  # The share of points that are high.
EARLY_POINTS = 10
BEST_BLOCKS = 6  # A best level must have held for that many, so that it is no lucky batch.
# The share of its fall so far that a loss must give back. Near a floor, ten times the level may be nothing.
GIVEN_BACK, GIVEN_BACK_IF_QUIET, GIVEN_BACK_IN_CLIMB, GIVEN_BACK_AT_WARM_RESTART = 0.2, 0.02, 0.5, 0.9
STAYS_STEPS, STAYS_POINTS = 40, 15  # Either will do.
RECOVERY = 5
SETTLES_AFTER = 256
FREE_ALARMS = 3  # Later ones need longer streaks, for a loss that jumps at each epoch.

LastRaise = Callable[[int], float]  # The step at which the learning rate was last raised, as of a row.


@dataclass
class LearningRate:
    """Notes when it doubles after a fall, as at a warm restart and not in the warm-up."""

    last: float = -inf
    low: float = inf
    raised_at: float = -inf

    def add(self, column: Column | None) -> LastRaise:
        rows, steps = [], [self.raised_at]
        if column:
            last, limit = self.last, 2 * self.low
            for at, value in enumerate(column.values):
                if value < last:
                    limit = 2 * value
                elif value > limit:
                    limit = 2 * value
                    rows.append(column.rows[at])
                    steps.append(float(column.steps[at]))
                last = value
            self.last, self.low, self.raised_at = last, limit / 2, steps[-1]
        return lambda row: steps[bisect_left(rows, row)]


@dataclass
class Divergence(Level):
    step: int = 0
    restarts: int = 0  # Of the steps, in this file.
    is_inherited: bool = False  # From another file, and this one has had no point yet.
    old_start: float = -inf  # `start` from before the restarts.
    opening: Numbers = field(default_factory=numbers)  # The first values.
    is_sum: bool = False
    streak: Numbers = field(
        default_factory=numbers
    )  # Points in a row that are high, or after an alarm that are low again.
    streak_steps: Numbers = field(default_factory=numbers)
    streak_since: float = 0.0
    moves: Numbers = field(default_factory=numbers)  # The last steps at which the level moved.
    best: float = inf  # The lowest level, the step from which it held, and the time until which it did.
    best_step: int = 0
    best_time: float = 0.0
    alarms: int = 0
    alarmed_at: int = 0  # The value of `points` then. 0 once it is over.
    safe: float = 0.0  # What it must come back under.

    def add(self, column: Column, last_raise: LastRaise) -> Iterator[Alarm]:
        steps, values = list(column.steps), list(column.values)
        if self.is_inherited and self.points < EARLY_POINTS and steps[0] == self.step:  # Another rank.
            vars(self).update(vars(Divergence()))
        self.is_inherited = False
        is_plain = self.step <= steps[0] and steps == sorted(steps) and all(values) and isfinite(sum(values))
        start = 0
        while start < len(values):
            part = values[start : start + self.room]
            stop = start + len(part)
            is_calm = len(self.opening) == EARLY_POINTS and not (self.streak or self.alarmed_at)
            if is_plain and is_calm and max(part) <= self.gate:
                self.step = steps[stop - 1]
                if self.learn(part) and (found := self._climb(column, stop - 1, last_raise)):
                    yield found
            else:
                for at in range(start, stop):
                    if steps[at] < self.step and self._go_back(steps[at]):
                        yield alarm(Kind.DIVERGED, column, at)
                    if found := self._take(column, at, last_raise):
                        yield found
            start = stop

    def _go_back(self, step: int) -> bool:
        """A short way back, the level still holds. True if this ends an alarm."""
        del self.streak[:], self.streak_steps[:]
        if step >= 0.9 * self.step and self.points >= EARLY_POINTS:
            return False
        was_alarmed = bool(self.alarmed_at)
        vars(self).update(
            vars(Divergence(restarts=self.restarts + 1, old_start=max(self.start, self.old_start)))
        )
        return was_alarmed

    def _take(self, column: Column, at: int, last_raise: LastRaise) -> Alarm | None:
        step, value = column.steps[at], column.values[at]
        before, self.step = self.step, step
        if not isfinite(value):  # It will not come back, so there is no more to wait for.
            is_telling = len(self.streak) > 1 and self.points >= 5 and not self.alarmed_at
            return self._jump(column, at, 2, last_raise) if is_telling else None
        if not value:  # A placeholder, or Transformers' NaN.
            return None
        if len(self.opening) < EARLY_POINTS:
            self._open(before, step, value)
        if self.alarmed_at:
            return alarm(Kind.DIVERGED, column, at) if self._is_over(value) else None
        if value > self.gate and len(self.streak) < LARGEST_BLOCK:
            if not self.streak:
                self.streak_since = column.times[at]
            self.streak.append(value)
            self.streak_steps.append(step)
            needed = self._stay_needed() if len(self.streak) > 2 else 3
            return self._jump(column, at, needed, last_raise) if len(self.streak) >= needed else None
        values = [*self.streak, value]
        self.longest = max(self.longest, float(len(self.streak)))
        del self.streak[:], self.streak_steps[:]
        return self._climb(column, at, last_raise) if self.learn(values) else None

    def _open(self, before: int, step: int, value: float) -> None:
        """Two ways of logging make a healthy loss seem to explode at once."""
        self.opening.append(value)
        first = self.opening[0]
        # One batch's loss, divided by the logging interval like the sums that follow it.
        if len(self.opening) == 2 and before <= 1 and step >= 5 and self.gate < value < 2 * step * first:
            self.move_to(value)
            self.start = value
        if len(self.opening) == EARLY_POINTS:  # A running sum grows by about its first value each time.
            gains = [later - earlier for earlier, later in pairwise(self.opening)]
            self.is_sum = min(gains) > 0 and median(gains[-4:]) < 2 * median([first, *gains[:3]])

    def _stay_needed(self) -> int:
        needed = self.points_needed
        if self.step - self.streak_steps[0] < STAYS_STEPS:
            needed = max(needed, min(STAYS_POINTS, self.points // 4))
        return needed * (1 << min(max(0, self.alarms + 1 - FREE_ALARMS), 5))

    def _times_needed(self) -> float:
        if self.restarts > 1 and self.points < LARGEST_BLOCK:  # Each epoch would be a new chance to err.
            return inf
        if self.points < 5:
            return EARLY_JUMP - (self.points - 1) / 2
        least = SHORT_JUMP if len(self.streak) < STAYS_POINTS else JUMP
        if self.high > NOISY * self.seen or self.points < 2 * EARLY_POINTS:
            least = NOISY_JUMP
        return max(least, (1 + self.noise) * (1 + self.noise))

    def _jump(self, column: Column, at: int, points: int, last_raise: LastRaise) -> Alarm | None:
        height, level = median(self.streak[-points:]), self.level
        if last_raise(column.rows[at]) >= self.best_step:
            share = GIVEN_BACK_AT_WARM_RESTART
        else:
            share = GIVEN_BACK_IF_QUIET if self.high < 1 and height > 10 * abs(level) else GIVEN_BACK
        is_known = self.points >= LARGEST_BLOCK and level > 0
        if not self._is_far(height, level, self._times_needed(), share):
            return None
        if not (is_known or points == 2 or _stands_out(self.streak, level, height)):
            return None
        halfway = sqrt(level) * sqrt(height) if level > 0 else (level + height) / 2
        enough = min(height, max(halfway, level + (JUMP - 1) * abs(level)))
        value, step = next(
            each for each in zip(self.streak, self.streak_steps, strict=True) if each[0] >= enough
        )
        end = "has stayed high" if isfinite(column.values[at]) else "did not come back"
        message = f"jumped from {figure(level)} to {figure(value)} at step {int(step):,} and {end}."
        return self._alarm(column, at, level, self.streak_since, int(step), message)

    def _climb(self, column: Column, at: int, last_raise: LastRaise) -> Alarm | None:
        """Called when the level has moved."""
        self.moves.append(self.step)
        del self.moves[:-BEST_BLOCKS]
        if len(self.medians) < BEST_BLOCKS:
            return None
        if (held := max(self.medians[-BEST_BLOCKS:])) <= self.best:
            self.best, self.best_step, self.best_time = held, int(self.moves[0]), column.times[at]
            return None
        if self.level - self.best < abs(self.best):
            return None
        was_raised = last_raise(column.rows[at]) >= self.best_step
        share = GIVEN_BACK_AT_WARM_RESTART if was_raised else GIVEN_BACK_IN_CLIMB
        if not self._is_far(min(self.medians[-3:]), self.best, CLIMB, share):
            return None
        if not _stands_out(self.medians, self.best, self.level):
            return None
        message = (
            f"has climbed from {figure(self.best)} at step {self.best_step:,}"
            f" to {figure(self.level)} at step {self.step:,}."
        )
        return self._alarm(column, at, self.best, self.best_time, self.step, message)

    def _is_far(self, height: float, level: float, times: float, share: float) -> bool:
        fall = max(self.start, self.old_start) - level
        return not self.is_sum and height - level >= max((times - 1) * abs(level), share * fall)

    def _alarm(self, column: Column, at: int, level: float, since: float, step: int, message: str) -> Alarm:
        self.alarms, self.alarmed_at, self.safe = self.alarms + 1, self.points, level + HIGH * abs(level)
        del self.streak[:], self.streak_steps[:]
        return alarm(Kind.DIVERGED, column, at, since, step, f"{column.tag} {message}")

    def _is_over(self, value: float) -> bool:
        """Once it has come back, or has long rested at a new level from which it could jump again."""
        noise = self.seen, self.high, self.tops[:]
        has_moved = self.learn([value])
        self.seen, self.high, self.tops = noise
        if value > self.safe:
            del self.streak[:]
        else:
            self.streak.append(value)
        if len(self.streak) >= RECOVERY:
            self.move_to(median(self.streak))
        elif not (
            has_moved
            and self.points - self.alarmed_at >= SETTLES_AFTER
            and self.level - self.medians[0] <= 0.1 * abs(self.level)
        ):
            return False
        del self.streak[:]
        self.alarmed_at, self.best = 0, inf
        return True


def _stands_out(values: Sequence[float], level: float, height: float) -> bool:
    """Whether the height is far more above the level than these values differ from one to the next."""
    if level > 0 and min(values) > 0:
        values, level, height = [log(value) for value in values], log(level), log(height)
    return height - level >= 5 * median(abs(later - earlier) for earlier, later in pairwise(values))
