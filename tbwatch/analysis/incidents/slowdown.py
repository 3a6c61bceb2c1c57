"""Steps per second that fall far and stay low. Pauses are left out of the count."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from statistics import median

from tbwatch.analysis.curves import is_date
from tbwatch.analysis.incidents.alarms import Alarm, alarm, figure
from tbwatch.analysis.incidents.columns import Column
from tbwatch.analysis.incidents.saved import Numbers, numbers
from tbwatch.verdict import Kind

SLOW, RECOVERED = 0.6, 0.8  # Of the usual pace.
STAYS_SECONDS, STAYS_LAPS = 600, 3
LAP_SECONDS = 20  # At least. So any longer gap ends a lap, and only a lap's last gap can be a pause.
PAUSE = 4  # Times the gaps before it.
SAMPLE_SECONDS, FEWEST_SAMPLES, MOST_SAMPLES = 60, 3, 60


@dataclass
class Pace:
    step: int = 0  # This and `time` are where the lap began.
    time: float = -inf
    gaps: int = 0  # In the lap so far.
    last_time: float = 0.0
    last_gap: float = inf  # Of the lap before.
    rates: Numbers = field(default_factory=numbers)  # Recent samples.
    steps: int = 0  # This and `seconds` are of the next sample, or of the slow laps if there are any.
    seconds: float = 0.0
    slow_laps: int = 0
    slow_step: int = 0
    slow_since: float = 0.0
    usual: float = 0.0

    def add(self, column: Column) -> Iterator[Alarm]:
        times, due, began = column.times, self.time + LAP_SECONDS, -1 - self.gaps
        for at, time in enumerate(times):
            if time >= due and column.steps[at] != self.step and is_date(time):
                if self._lap(column.steps[at], time, times[at - 1] if at else self.last_time, at - began):
                    yield from self._alarms(column, at)
                self.step, self.time = column.steps[at], time
                due, began = time + LAP_SECONDS, at
        self.gaps, self.last_time = len(times) - 1 - began, times[-1]

    def _lap(self, step: int, time: float, time_before: float, gaps: int) -> bool:
        """True if it has now been slow for long enough."""
        steps, seconds, gap = step - self.step, time - self.time, time - time_before
        gap_before = (seconds - gap) / (gaps - 1) if gaps > 1 else self.last_gap
        self.last_gap = gap
        if step < self.step / 2:  # Another training, which may have another batch size.
            vars(self).update(vars(Pace()))
        if steps < 0 or seconds == inf or gap > max(LAP_SECONDS, PAUSE * gap_before):
            return False
        is_slow = steps <= SLOW * self.usual * seconds
        if self.slow_laps and (
            steps > RECOVERED * self.usual * seconds
            or self.steps + steps > SLOW * self.usual * (self.seconds + seconds)
        ):
            self.slow_laps = 0
        elif is_slow and not self.slow_laps:
            self.steps, self.seconds, self.slow_step, self.slow_since = 0, 0.0, step, self.time
            self.slow_laps = 1
        elif self.slow_laps:
            self.slow_laps += 1
        self.steps, self.seconds = self.steps + steps, self.seconds + seconds
        if not self.slow_laps and self.seconds >= SAMPLE_SECONDS:
            self.rates.append(self.steps / self.seconds)
            del self.rates[:-MOST_SAMPLES]
            self.usual = median(self.rates) if len(self.rates) >= FEWEST_SAMPLES else 0.0
            self.steps, self.seconds = 0, 0.0
        return is_slow and self.slow_laps >= STAYS_LAPS and self.seconds >= STAYS_SECONDS

    def _alarms(self, column: Column, at: int) -> Iterator[Alarm]:
        """It is over at once, since the new pace is the usual one from now on."""
        before, now = self.usual, self.steps / self.seconds
        if before >= 1:
            change = f"{figure(before)} to {figure(now)} steps a second"
        else:
            change = f"{figure(1 / before)} to {figure(1 / now)} seconds a step"
        message = f"Training slowed from {change} at step {self.slow_step:,}, as timed on {column.tag}."
        yield alarm(Kind.SLOWDOWN, column, at, self.slow_since, self.slow_step, message)
        yield alarm(Kind.SLOWDOWN, column, at)
        del self.rates[:]
        self.usual, self.slow_laps, self.steps, self.seconds = 0.0, 0, 0, 0.0
