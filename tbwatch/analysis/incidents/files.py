"""Tells a file that a resume began from one that another rank writes at the same time."""

from typing import Any, NamedTuple
from zlib import crc32

from tbwatch.analysis.curves import is_date
from tbwatch.model import Batch

MOST_FILES = 256  # One that is forgotten and writes again counts as new.


class Origin(NamedTuple):
    """One content of a file."""

    number: int  # In the order in which they were first seen.
    began: float  # 0 if that is no date.

    def follows(self, number: int, time: float) -> bool:
        """Whether it began after that file's point of that time."""
        return self.number > number and (not self.began or not is_date(time) or self.began >= time)


class Files:
    def __init__(self, saved: Any = ()) -> None:
        self._known = {key: Origin(*origin) for key, *origin in saved}

    def origin_of(self, batch: Batch) -> tuple[Origin, bool]:
        """And whether this is its first batch."""
        key = crc32(ascii((batch.file, batch.head)).encode())
        if key in self._known:
            return self._known[key], False
        number = next(reversed(self._known.values())).number + 1 if self._known else 0
        if len(self._known) == MOST_FILES:
            del self._known[next(iter(self._known))]
        self._known[key] = Origin(number, batch.wall_time[0] if is_date(batch.wall_time[0]) else 0.0)
        return self._known[key], True

    def save(self) -> object:
        return [[key, *origin] for key, origin in self._known.items()]
