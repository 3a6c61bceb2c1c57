"""A run's latest values and its step, from the ends of its event files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

from tbwatch.analysis.curves import File, Moment
from tbwatch.analysis.latest import SeriesPoint, contenders_by_tag, latest, newest_file, run_step
from tbwatch.common.text import natural_order
from tbwatch.events.reader import Reader
from tbwatch.events.tail import Step
from tbwatch.model import FileInfo
from tbwatch.selection import Globs


class _Round(NamedTuple):
    depth: int  # Of each file.
    most_files: int


_ROUNDS = (_Round(1 << 20, 16), _Round(8 << 20, 1024), _Round(64 << 20, 1024))
_UNASKED_ROUNDS = 2  # A tag that never has a step must not make every plain `status` slow.
_MOST_DEPTHS = 16  # What a round reads in all, as a multiple of its depth.


class TagValue(NamedTuple):
    tag: str
    step: int
    value: float
    wall_time: float
    file: str
    is_certain: bool  # Else the latest may lie in what was not read.


class RunValues(NamedTuple):
    values: list[TagValue]  # By tag.
    step: int | None
    is_complete: bool  # Else more tags may lie further back.


class _End(NamedTuple):
    """What was read of one file."""

    points: dict[str, SeriesPoint]  # Each tag's latest.
    unread_before: Moment | None  # None if it was read whole.


class _Ends:
    """What they tell together, and which files could tell otherwise."""

    def __init__(self, ends: dict[FileInfo, _End], tags: tuple[str, ...]) -> None:
        self.unfinished = {file: end for file, end in ends.items() if end.unread_before}
        self.by_tag: dict[str, SeriesPoint] = {}
        wanted = Globs(tags)
        for end in ends.values():
            for tag, point in end.points.items():
                if wanted.admits(tag):
                    self.by_tag[tag] = latest(self.by_tag.get(tag), point)
        self.lacks_a_tag = not all(any(map(Globs((glob,)).admits, self.by_tag)) for glob in tags or ("*",))
        self._points = [point for end in ends.values() for point in end.points.values()]
        newest = newest_file(self._points)
        stepped = (point for point in self._points if point.step and point.file == newest)
        self._last = max(stepped, key=lambda point: point.wall_time, default=None)

    def doubts_about(self, tag: str) -> Iterator[FileInfo]:
        for file, points in self._may_displace(self.by_tag[tag]):
            if tag not in points or not points[tag].step:
                yield file

    def doubts_about_step(self) -> Iterator[FileInfo]:
        for file, points in self._may_displace(self._last):
            if not any(point.step for point in points.values()):
                yield file

    def in_doubt(self) -> set[FileInfo]:
        return set(self.doubts_about_step()).union(*map(self.doubts_about, self.by_tag))

    def result(self) -> RunValues:
        values = [
            TagValue(
                tag, p.step, p.value, p.wall_time, p.file.name, is_certain=not any(self.doubts_about(tag))
            )
            for tag, p in sorted(self.by_tag.items())
        ]
        step = None if any(self.doubts_about_step()) else run_step(self._points)
        return RunValues(values, step, is_complete=not self.unfinished)

    def _may_displace(self, best: SeriesPoint | None) -> Iterator[tuple[FileInfo, dict[str, SeriesPoint]]]:
        """The files where an unread point could take the place of `best`, with what was read of them."""
        moment = best.moment if best and best.step else None
        for file, (points, unread_before) in self.unfinished.items():
            if moment is None or (unread_before and moment < unread_before):
                yield file, points


def read_latest(
    reader: Reader,
    runs: Mapping[str, Sequence[FileInfo]],
    ever_declared: Callable[[str], Iterable[str]],
    tags: tuple[str, ...],
) -> Iterator[tuple[str, RunValues | OSError]]:
    """Reads further back while a wanted tag does not show, or what was not read could change an answer."""
    yield from ((run, RunValues([], None, is_complete=True)) for run, files in runs.items() if not files)
    depths: dict[FileInfo, int] = defaultdict(int)
    wanted: dict[str, Collection[FileInfo]] = dict(runs)
    for number, limits in enumerate(_ROUNDS, 1):
        depths |= {file: limits.depth for files in wanted.values() for file in _newest(files, limits)}
        # Also those that are settled: what is now read before them may declare their tags.
        files, wanted = [file for run in wanted for file in runs[run]], {}
        for run, readings in reader.runs(files, depths.__getitem__, ever_declared):
            try:
                found = _Ends({file: _end(file, steps, depths[file]) for file, steps in readings}, tags)
            except OSError as error:
                yield run, error
                continue
            further = found.unfinished if found.lacks_a_tag else found.in_doubt()
            if further and number < (len(_ROUNDS) if tags or found.lacks_a_tag else _UNASKED_ROUNDS):
                wanted[run] = further
            else:
                yield run, found.result()


def _newest(files: Iterable[FileInfo], limits: _Round) -> Iterator[FileInfo]:
    """As many as a round may read."""
    left = _MOST_DEPTHS * limits.depth
    for file in nlargest(
        limits.most_files, files, key=lambda file: (file.modified, natural_order(file.name))
    ):
        if (left := left - min(file.size, limits.depth)) < 0:
            return
        yield file


def _end(file: FileInfo, steps: Iterable[Step], depth: int) -> _End:
    points: dict[str, SeriesPoint] = {}
    unread_before = file.modified
    for step in steps if depth else ():
        if batch := step.batch("", file, {}):
            if not points:
                unread_before = batch.wall_time[0]
            for tag, point in contenders_by_tag(batch):
                points[tag] = latest(points.get(tag), point)
    return _End(points, Moment(File(file.name), unread_before) if file.size > depth else None)
