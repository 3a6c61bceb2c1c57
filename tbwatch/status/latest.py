"""A run's latest values, from the ends of its event files."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from tbwatch.decode import load_decoder
from tbwatch.model import FileInfo, last_rows, recency
from tbwatch.selection import Globs
from tbwatch.storage.protocol import Storage
from tbwatch.tail import Tail

_DEPTHS = (1 << 20, 8 << 20, 64 << 20)  # Of each file. The next is tried while nothing that is wanted shows.
_REMOTE_DEPTHS = _DEPTHS[:2]
_MOST_FILES = 16


class Point(NamedTuple):
    tag: str
    step: int
    value: float
    wall_time: float
    file: str


class Latest(NamedTuple):
    points: list[Point]  # By tag.
    is_complete: bool  # Else more tags may lie further back.


def read_latest(
    storage: Storage, files: Sequence[FileInfo], declared: set[str], tags: tuple[str, ...], max_record: int
) -> Latest:
    newest = sorted(sorted(files, key=lambda file: file.modified)[-_MOST_FILES:])
    largest, now = max((file.size for file in files), default=0), time.time()
    latest: dict[str, Point] = {}
    for depth in _REMOTE_DEPTHS if storage.is_remote else _DEPTHS:
        ends = (_last_points(storage, file, depth, declared, max_record) for file in newest)
        points = [point for end in ends for point in end if Globs(tags).admits(point.tag)]
        latest = {p.tag: p for p in sorted(points, key=lambda p: recency(p.wall_time, p.file, now))}
        if depth >= largest or all(any(map(Globs((glob,)).admits, latest)) for glob in tags or ("*",)):
            break
    return Latest(sorted(latest.values()), depth >= largest and len(newest) == len(files))


def _last_points(
    storage: Storage, file: FileInfo, depth: int, declared: set[str], max_record: int
) -> list[Point]:
    """To the tail, the end alone is a file that starts with damage, so it finds the first whole record."""
    end = storage.read(file.path, max(0, file.size - depth), file.size) if file.size else b""
    piece = file._replace(size=len(end))
    tail = Tail(piece, lambda start, stop: end[start:stop], load_decoder(), storage.window, max_record, False)
    points = {}
    for step in tail.steps_to_end(declared):
        if batch := step.batch("", file, {}):
            for tag, row in last_rows(batch).items():
                points[tag] = Point(tag, batch.step[row], batch.value[row], batch.wall_time[row], batch.file)
    return list(points.values())
