"""A busy server asks watchers to gather their points, since a write costs it far more than a point."""

import random

_EASY_RATE = 200  # Writes a second.
_GATHER_FOR = 1.1  # It falls between two looks of a watcher, and leaves a point time to be stored within 2 s.
_CHANGE = 0.2  # Of the share, in a second. If all were asked at once, they would write in waves.


class Pace:
    def __init__(self) -> None:
        self._share = 0.0  # Of the replies that ask.
        self._writes = 0
        self._counted_since = 0.0

    def gather_for(self, now: float) -> float:
        """For the reply to one write."""
        if (seconds := now - self._counted_since) >= 1:
            change = _CHANGE if self._writes > _EASY_RATE * seconds else -_CHANGE * seconds
            self._share = min(max(self._share + change, 0), 1)
            self._writes, self._counted_since = 0, now
        self._writes += 1
        return _GATHER_FOR if random.random() < self._share else 0.0
