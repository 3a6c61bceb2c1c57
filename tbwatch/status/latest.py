"""A run's latest values and its step, from the ends of its event files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import File, Moment
from tbwatch.analysis.latest import Point, contenders_by_tag, latest, newest_file, run_step
from tbwatch.common.text import natural_order
from tbwatch.decode import load_decoder
from tbwatch.model import FileInfo
from tbwatch.selection import Globs
from tbwatch.storage.protocol import Storage
from tbwatch.tail import Tail


class _Round(NamedTuple):
    depth: int  # Of each file.
    most_files: int


_ROUNDS = (_Round(1 << 20, 16), _Round(8 << 20, 1024), _Round(64 << 20, 1024))
_REMOTE_ROUNDS = (_Round(1 << 20, 16), _Round(8 << 20, 32))
_UNASKED_ROUNDS = 2  # A tag that never has a step must not make every plain `status` slow.
_MOST_DEPTHS = 16  # What a round reads in all, as a multiple of its depth.


class Value(NamedTuple):
    tag: str
    step: int
    value: float
    wall_time: float
    file: str
    is_certain: bool  # Else the latest may lie in what was not read.


class Latest(NamedTuple):
    values: list[Value]  # By tag.
    step: int | None
    is_complete: bool  # Else more tags may lie further back.


class _End(NamedTuple):
    """What was read of one file."""

    points: dict[str, Point]  # Each tag's latest.
    unread_before: Moment | None  # None if it was read whole.


class _Ends:
    """What they tell together, and which files could tell otherwise."""

    def __init__(self, ends: dict[FileInfo, _End], tags: tuple[str, ...]) -> None:
        self.unfinished = {file: end for file, end in ends.items() if end.unread_before}
        self.by_tag: dict[str, Point] = {}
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

    def result(self) -> Latest:
        values = [
            Value(tag, p.step, p.value, p.wall_time, p.file.name, is_certain=not any(self.doubts_about(tag)))
            for tag, p in sorted(self.by_tag.items())
        ]
        step = None if any(self.doubts_about_step()) else run_step(self._points)
        return Latest(values, step, is_complete=not self.unfinished)

    def _may_displace(self, best: Point | None) -> Iterator[tuple[FileInfo, dict[str, Point]]]:
        """The files where an unread point could take the place of `best`, with what was read of them."""
        moment = best.moment if best and best.step else None
        for file, (points, unread_before) in self.unfinished.items():
            if moment is None or (unread_before and moment < unread_before):
                yield file, points


def read_latest(
    storage: Storage, files: Sequence[FileInfo], declared: set[str], tags: tuple[str, ...], max_record: int
) -> Latest:
    """Reads further back while a wanted tag does not show, or what was not read could change an answer."""
    ends = {file: _unread(file) for file in sorted(files, key=lambda file: natural_order(file.name))}
    wanted = set(files)
    for number, limits in enumerate(_REMOTE_ROUNDS if storage.is_remote else _ROUNDS, 1):
        chosen = set(_newest([file for file in ends if file in wanted], limits))
        for file in filter(chosen.__contains__, list(ends)):  # In name order, for the tags that they declare.
            ends[file] = _read_end(storage, file, limits.depth, declared, max_record)
        found = _Ends(ends, tags)
        wanted = set(found.unfinished) if found.lacks_a_tag else found.in_doubt()
        if not wanted or (number >= _UNASKED_ROUNDS and not (tags or found.lacks_a_tag)):
            break
    return found.result()


def _newest(files: list[FileInfo], limits: _Round) -> Iterator[FileInfo]:
    """As many as a round may read. At a tie, the last of `files` goes first."""
    left = _MOST_DEPTHS * limits.depth
    for file in sorted(files, key=lambda file: file.modified)[::-1][: limits.most_files]:
        if (left := left - min(file.size, limits.depth)) < 0:
            return
        yield file


def _unread(file: FileInfo) -> _End:
    return _End({}, Moment(File(file.name), file.modified) if file.size else None)


def _read_end(storage: Storage, file: FileInfo, depth: int, declared: set[str], max_record: int) -> _End:
    """To the tail, the end alone is a file that starts with damage, so it finds the first whole record."""
    end = storage.read(file.path, max(0, file.size - depth), file.size) if file.size else b""
    piece = file._replace(size=len(end))
    tail = Tail(piece, lambda start, stop: end[start:stop], load_decoder(), storage.window, max_record, False)
    points: dict[str, Point] = {}
    unread_before = file.modified
    for step in tail.steps_to_end(declared):
        if batch := step.batch("", file, {}):
            if not points:
                unread_before = batch.wall_time[0]
            for tag, point in contenders_by_tag(batch):
                points[tag] = latest(points.get(tag), point)
    return _End(points, Moment(File(file.name), unread_before) if file.size > depth else None)
