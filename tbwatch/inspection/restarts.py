"""Finds a run's restarts by the rule for curves, from one file after another."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import File, Moment, Stretch, follow, note_reached
from tbwatch.inspection.results import LISTED, Restart


class _Fall(NamedTuple):
    """Where one tag goes back."""

    offset: int
    ordinal: int
    tag: str
    from_step: int
    to_step: int


class Steps:
    """Those of a stretch, in no more memory than their changes of stride."""

    __slots__ = ("_corners", "_strides")

    def __init__(self, first: int) -> None:
        self._corners = array("q", [first])
        self._strides = array("Q")  # From each corner to the next.

    def __contains__(self, step: int) -> bool:
        row = bisect_right(self._corners, step) - 1
        if 0 <= row < len(self._strides):
            return (step - self._corners[row]) % self._strides[row] == 0
        return step == self._corners[-1]

    def extend(self, steps: Sequence[int]) -> None:
        """They never fall, and may repeat."""
        stride = steps[1] - steps[0] if len(steps) > 2 else 0
        if stride and steps == list(range(steps[0], steps[0] + stride * len(steps), stride)):
            self.extend(steps[:2])
            self._corners[-1] = steps[-1]
            return
        corners, strides = self._corners, self._strides
        for step in steps:
            if not (stride := step - corners[-1]):
                continue
            if strides and strides[-1] == stride:
                corners[-1] = step
            else:
                corners.append(step)
                strides.append(stride)


class _Course:
    """One tag in the file that is being read."""

    def __init__(self) -> None:
        self.last: Stretch | None = None
        self.steps: dict[int, Steps] = {}  # Of the last two stretches, by index.
        self.step_before = 0  # Where the stretch before the last ended.
        self.highest = 0  # Of the last steps of all stretches but the last.
        self.told = 0  # The index of the last rollback that was noted.

    def had_step(self, index: int, step: int) -> bool:
        return step in self.steps[index]


class _Series:
    """What decides whether a tag goes back from one file to another."""

    def __init__(self) -> None:
        self.firsts: list[Stretch] = []  # One in each file.
        self.lowest: int | None = None  # Of its starts.
        # Of later stretches that ended higher than any before in their file. Jittery steps make many.
        self._peaks: dict[File, tuple[array[int], array[float]]] = {}

    def note_peak(self, stretch: Stretch) -> None:
        if stretch.file not in self._peaks:
            self._peaks[stretch.file] = array("q"), array("d")
        steps, wall_times = self._peaks[stretch.file]
        steps.append(stretch.last_step)
        wall_times.append(stretch.ended.wall_time)

    def stretches(self) -> Iterator[Stretch]:
        yield from self.firsts
        for file, peaks in self._peaks.items():
            for index, (step, wall_time) in enumerate(zip(*peaks, strict=True), 1):
                moment = Moment(file, wall_time)
                yield Stretch(index, moment, moment, step, step)

    def fall(self, tag: str, stretch: Stretch, from_step: int) -> _Fall:
        """A step 0 is a stray, unless nothing of the tag is left: then it began anew, from there."""
        assert stretch.start is not None
        is_anew = self.lowest is None or stretch.start <= self.lowest
        to_step = stretch.first_step if is_anew else stretch.start
        return _Fall(stretch.began.byte_offset, stretch.began.ordinal, tag, from_step, to_step)


class RestartFinder:
    def __init__(self, only_tag: str | None) -> None:
        """With `only_tag` the others are still followed, since any of them can make a file a restart."""
        self._only_tag = only_tag
        self._series: dict[str, _Series] = defaultdict(_Series)
        self._courses: dict[str, _Course] = defaultdict(_Course)
        self._falls: list[_Fall] = []  # Within this file.
        self._places: dict[File, int] = {}  # In the order of reading.
        self._rollbacks: list[tuple[int, Restart]] = []  # The first few, each with its file's place.
        self._rollback_count = 0

    def add(self, tag: str, steps: Sequence[int], moment_of: Callable[[int], Moment]) -> None:
        course, series = self._courses[tag], self._series[tag]
        for stretch, part in follow(course.last, steps, moment_of, course.had_step):
            if stretch is not course.last:
                if course.last:
                    self._end_stretch(course, series)
                course.last = stretch
                course.steps.pop(stretch.index - 2, None)
                course.steps[stretch.index] = Steps(stretch.first_step)
            course.steps[stretch.index].extend(steps[part])
            if stretch.rolls_back and course.told != stretch.index:
                course.told = stretch.index
                if self._only_tag in (None, tag):
                    self._falls.append(series.fall(tag, stretch, course.step_before))

    def end_file(self, file: File) -> None:
        place = self._places[file] = len(self._places)
        for tag, course in self._courses.items():
            self._end_stretch(course, self._series[tag])
        restart: Restart | None = None
        tags: set[str] = set()
        for fall in sorted(self._falls):
            if restart and fall.tag not in tags:  # One rollback takes each tag back once.
                restart.tag_count += 1
            else:
                restart, tags = _restart("rollback", file, fall, 1), set()
                self._rollback_count += 1
                if len(self._rollbacks) < LISTED:
                    self._rollbacks.append((place, restart))
            tags.add(fall.tag)
        self._courses.clear()
        self._falls.clear()

    def restarts(self) -> tuple[int, list[Restart]]:
        """How many there are, and the first few by file and offset."""
        new_files = [(self._places[file], restart) for file, restart in self._new_files()]
        listed = sorted(new_files + self._rollbacks, key=lambda pair: (pair[0], pair[1].offset))
        return len(new_files) + self._rollback_count, [restart for _, restart in listed[:LISTED]]

    def _new_files(self) -> Iterator[tuple[File, Restart]]:
        restarted: set[File] = set()
        # A file for each flush can hold no restart, and thousands of them take long to put in order.
        if not any(each.second_step is not None for s in self._series.values() for each in s.firsts):
            return
        for series in self._series.values():
            if len(series.firsts) > 1:
                note_reached(series.stretches())
                restarted.update(stretch.file for stretch in series.firsts if stretch.goes_back)
        falls: dict[File, list[_Fall]] = defaultdict(list)
        for tag, series in self._series.items():
            for stretch in series.firsts if self._only_tag in (None, tag) else ():
                start = stretch.cuts_from(restarted.__contains__)
                if start is not None and stretch.reached is not None and start <= stretch.reached:
                    falls[stretch.file].append(series.fall(tag, stretch, stretch.reached))
        for file, found in falls.items():
            yield file, _restart("new_file", file, min(found), len(found))

    @staticmethod
    def _end_stretch(course: _Course, series: _Series) -> None:
        stretch = course.last
        assert stretch
        course.step_before = stretch.last_step
        if not stretch.index:
            series.firsts.append(stretch)
            course.highest = stretch.last_step
        elif stretch.last_step > course.highest:
            series.note_peak(stretch)
            course.highest = stretch.last_step
        if (start := stretch.start) is not None and (series.lowest is None or start < series.lowest):
            series.lowest = start


def _restart(kind: str, file: File, fall: _Fall, tag_count: int) -> Restart:
    return Restart(kind, file.name, fall.offset, fall.tag, fall.from_step, fall.to_step, tag_count)
