"""Writes a run's history as event files, and keeps it as points for the plain rule."""

import math
from collections import Counter, defaultdict
from itertools import chain, count
from typing import NamedTuple

from tests.support.events import EPOCH, B, append, record, scalar, write
from tests.support.plain_rule import Point


class Logged(NamedTuple):
    file: str
    tag: str
    step: int
    value: float
    wall_time: float | None = None


class Replaced(NamedTuple):
    file: str


def points(file, *steps, tag="loss", take=1):
    """A value tells the file, the take and the step. `(a, b)` is the steps from a to b."""
    steps = chain(*(range(each[0], each[1] + 1) if isinstance(each, tuple) else [each] for each in steps))
    return [Logged(file, tag, step, 10_000.0 * take + 1000 * (file == B) + step) for step in steps]


def nans(file, *steps):
    return [point._replace(value=math.nan) for point in points(file, *steps)]


def by_step(*writers):
    return sorted(chain(*writers), key=lambda point: point.step)


def at_times(written, *times):
    return [point._replace(wall_time=time) for point, time in zip(written, times, strict=True)]


class Logs:
    """Writes event files with rising wall times, and keeps what it wrote as Points."""

    def __init__(self, directory):
        self.directory, self.runs = directory, defaultdict(list)
        self._clock, self._contents = count(EPOCH), Counter()

    def write(self, run, entries):
        for entry in entries:
            path = self.directory / run / entry.file
            if isinstance(entry, Replaced) or not path.exists():
                self._contents[path] += path.exists()
                write(path, record(wall_time=next(self._clock), file_version="brain.Event:2"))
            if isinstance(entry, Logged):
                file, tag, step, value, wall_time = entry
                wall_time = next(self._clock) if wall_time is None else wall_time
                place = file, self._contents[path], path.stat().st_size, 0
                self.runs[run].append(Point(*place, tag, step, wall_time, value))
                append(path, scalar(step, tag, value, wall_time=wall_time))
