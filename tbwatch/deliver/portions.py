"""Cuts a parcel's batches into writes, for a sink whose server takes only so many points at once."""

import sys
from collections import deque
from collections.abc import Iterable

from tbwatch.model import Batch, slice_batch


class Portions:
    def __init__(self, most: int | None) -> None:
        self._most = self._size = most or sys.maxsize
        self._batches: deque[Batch] = deque()
        self._stored = 0  # Of the first batch's points.

    def __bool__(self) -> bool:
        return bool(self._batches)

    def fill(self, batches: Iterable[Batch]) -> None:
        self._batches, self._stored = deque(batches), 0

    def next(self) -> list[Batch]:
        portion, start, room = [], self._stored, self._size
        for batch in self._batches:
            portion.append(slice_batch(batch, start, start + room))
            start, room = 0, room - len(portion[-1])
            if not room:
                break
        return portion

    def stored(self, points: int) -> None:
        self._stored += points
        while self._batches and self._stored >= len(self._batches[0]):
            self._stored -= len(self._batches.popleft())
        # Slowly, so that one outsized point does not keep writes small, and a fixed limit is seldom met.
        self._size = min(self._size + self._size // 32 + 1, self._most)

    def too_large(self, points: int) -> None:
        self._size = max(points // 2, 1)
