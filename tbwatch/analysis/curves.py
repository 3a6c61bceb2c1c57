"""The rule for curves: one point per step, less only what a restart abandoned.

It works on summaries of stretches: first `follow`, then `note_reached`, `cut` and `last_at_each_step`.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, groupby, islice, pairwise
from operator import gt, itemgetter
from typing import NamedTuple, TypeVar

from tbwatch.common.text import natural_order

T = TypeVar("T")

DATES = 1262304000, 4102444800  # From 2010 to 2100.


class File(NamedTuple):
    """One content of an event file. Each replacement is a new generation."""

    name: str
    generation: int = 0


@dataclass(slots=True, eq=False)
class Moment:
    """Where a point stands among those of its run. `<` means that it was written earlier."""

    file: File
    wall_time: float
    byte_offset: int = 0
    ordinal: int = 0

    def __lt__(self, other: "Moment") -> bool:
        if self.file.name == other.file.name:
            return self.place < other.place
        if self.wall_time != other.wall_time and is_date(self.wall_time) and is_date(other.wall_time):
            return self.wall_time < other.wall_time
        return natural_order(self.file.name) < natural_order(other.file.name)

    @property
    def place(self) -> tuple[File, int, int]:
        return self.file, self.byte_offset, self.ordinal


@dataclass(slots=True, eq=False)
class Stretch:
    """A longest sequence of one tag's points in one file whose step never falls."""

    index: int  # Among the tag's stretches in its file.
    began: Moment
    ended: Moment
    first_step: int
    last_step: int
    second_step: int | None = None  # The first that differs from `first_step`.
    points: int = 0
    rolls_back: bool = False  # Its first two steps are both in the stretch just before it.
    reached: int | None = None  # The highest last step of those that had ended before it began.
    top: int | None = None  # No cut hides its points up to this step. None if all are hidden.

    @property
    def file(self) -> File:
        return self.began.file

    @property
    def start(self) -> int | None:
        """Stray points are logged at step 0, so that one does not count."""
        return self.first_step or self.second_step

    @property
    def goes_back(self) -> bool:
        """Whether it makes its file a restart."""
        if self.index or self.second_step is None or self.start is None or self.reached is None:
            return False
        return self.start <= self.reached

    def grow(self, steps: Sequence[int], ended: Moment) -> bool:
        """Take its next points. True if they bring its second step."""
        self.ended, self.last_step, self.top = ended, steps[-1], steps[-1]
        self.points += len(steps)
        if self.second_step is not None or steps[-1] == self.first_step:
            return False
        self.second_step = steps[bisect_right(steps, self.first_step)]
        return True

    def cuts_from(self, is_restart: Callable[[File], bool]) -> int | None:
        cuts = self.rolls_back if self.index else is_restart(self.file)
        return self.start if cuts else None


def is_date(wall_time: float) -> bool:
    """Some trainers log a count or a simulated time."""
    return DATES[0] <= wall_time <= DATES[1]


def follow(
    last: Stretch | None,
    steps: Sequence[int],
    moment_of: Callable[[int], Moment],
    had_step: Callable[[int, int], bool],
) -> Iterator[tuple[Stretch, slice]]:
    """Take a tag's next points in one file, and yield the stretch that each part of them has joined or begun.

    `last` is the tag's last stretch in that file. `had_step(index, step)` says whether the stretch with that
    index, which is `last` or the one before it, had the step before this call.
    """
    known = last.index if last else -1
    falls = compress(count(1), map(gt, steps, islice(steps, 1, None)))
    before: Sequence[int] = ()
    for start, stop in pairwise((0, *falls, len(steps))):
        part, ended = steps[start:stop], moment_of(stop - 1)
        if not last or part[0] < last.last_step:
            last = Stretch(last.index + 1 if last else 0, moment_of(start), ended, part[0], part[0])
        if last.grow(part, ended) and last.index:
            assert last.second_step is not None
            last.rolls_back = all(
                _holds(before, step) or (last.index - 1 <= known and had_step(last.index - 1, step))
                for step in (last.first_step, last.second_step)
            )
        yield last, slice(start, stop)
        before = part


def note_reached(stretches: Iterable[Stretch], reached: int | None = None) -> None:
    """Set `reached` in one tag's stretches. Those that are left out must have ended, at that step at most."""
    for _, stretch, is_end in _timeline(stretches):
        if not is_end:
            stretch.reached = reached
        elif reached is None or stretch.last_step > reached:
            reached = stretch.last_step


def cut(stretches: Iterable[Stretch], is_restart: Callable[[File], bool]) -> None:
    """Lower the `top` of each of one tag's stretches that a later one cuts."""
    lowest: int | None = None
    for _, stretch, is_end in reversed(list(_timeline(stretches))):
        if not is_end:
            if (start := stretch.cuts_from(is_restart)) is not None:
                lowest = start if lowest is None else min(lowest, start)
        elif lowest is not None and stretch.top is not None and lowest <= stretch.top:
            stretch.top = lowest - 1 if lowest > stretch.first_step else None


def last_at_each_step(
    points: Iterable[T], step_of: Callable[[T], int], moment_of: Callable[[T], Moment]
) -> dict[int, T]:
    """Of the points that no cut hides, those that are shown."""
    shown: dict[int, T] = {}
    for point in points:
        step = step_of(point)
        if step not in shown or moment_of(shown[step]) < moment_of(point):
            shown[step] = point
    return shown


def last_ended(stretches: Iterable[Stretch]) -> Stretch:
    *_, (_, stretch, _) = _timeline(stretches)
    return stretch


def _timeline(stretches: Iterable[Stretch]) -> Iterator[tuple[Moment, Stretch, bool]]:
    """Each beginning and end. Merged and not sorted, so that no clock can change the order within a file."""
    by_file = sorted(stretches, key=lambda stretch: (stretch.file, stretch.index))
    lines = [
        [event for each in group for event in ((each.began, each, False), (each.ended, each, True))]
        for _, group in groupby(by_file, key=lambda stretch: stretch.file.name)
    ]
    lines.sort(key=lambda line: line[0][0])
    if all(one[-1][0] < other[0][0] for one, other in pairwise(lines)):  # As a rule, files follow each other.
        return chain.from_iterable(lines)
    return iter(heapq.merge(*lines, key=itemgetter(0)))


def _holds(steps: Sequence[int], step: int) -> bool:
    row = bisect_left(steps, step)
    return row < len(steps) and steps[row] == step
