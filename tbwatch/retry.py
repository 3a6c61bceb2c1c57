"""When to try again."""

import math
import random

_FIRST, _LAST = 0.1, 30.0
_SPACING = 0.5
_LONGEST_WAIT, _LONGEST_WAIT_AT_END = 300.0, 2.0


def backoff(failures: int) -> float:
    return min(_FIRST * 2.0 ** min(failures - 1, 20), _LAST) * random.uniform(0.5, 1)


class Retries:
    """The failing files of one feed take turns, so that a thousand of them cost no more than a few."""

    def __init__(self) -> None:
        self.failing_since = math.inf  # Since when nothing but faults that may pass has come of reading.
        self._last_turn = 0.0

    def next_try(self, failures: int, now: float, *, is_finishing: bool) -> float:
        if failures == 1:
            return now + backoff(1)
        latest = now + (_LONGEST_WAIT_AT_END if is_finishing else _LONGEST_WAIT)
        self._last_turn = min(max(self._last_turn, now) + _SPACING, latest)
        return min(max(now + backoff(failures), self._last_turn), latest)

    def end_queue(self, now: float) -> bool:
        """One of the files could be read. Returns whether others are waiting for their turn."""
        last_turn, self._last_turn = self._last_turn, 0.0
        return last_turn > now
