"""When to look at each file next: often while it is written, and less the longer it has been quiet."""

import heapq
import math

_WARM_FOR = 3600.0  # After this, only rescans look at a file.
_SLOWEST_LOCAL = 1.0  # PyTorch flushes every two minutes, so a quiet file is not a finished one.
_QUIET_PER_PERIOD = 30


class Schedule:
    """Looks are gathered into ticks, at least one interval apart, since one listing serves many files."""

    def __init__(self, interval: float, *, is_remote: bool) -> None:
        self._interval = interval
        self._slowest = math.inf if is_remote else _SLOWEST_LOCAL - interval  # A tick may add one interval.
        self._next_tick = 0.0
        self._heap: list[tuple[float, str]] = []
        self._files: dict[str, tuple[float, float]] = {}  # When each is due, and when it last changed.

    @property
    def next_due(self) -> float:
        return max(self._heap[0][0], self._next_tick) if self._heap else math.inf

    def changed(self, path: str, at: float, now: float) -> None:
        quiet = now - at
        if quiet >= _WARM_FOR:
            self.remove(path)
            return
        period = max(self._interval, min(quiet / _QUIET_PER_PERIOD, self._slowest))
        if self._files.get(path, (None,))[0] != now + period:
            heapq.heappush(self._heap, (now + period, path))
        self._files[path] = (now + period, at)

    def remove(self, path: str) -> None:
        self._files.pop(path, None)

    def take_due(self, now: float, *, ahead: bool = False) -> set[str]:
        """The files to look at now, or `ahead` of their tick. Each is booked again as if unchanged."""
        if now < self.next_due and not ahead:
            return set()
        self._next_tick = now + self._interval
        paths = set()
        # A file that changed was booked just after the last tick, and must not miss this one by as little.
        while self._heap and self._heap[0][0] <= now + self._interval / 2:
            due, path = heapq.heappop(self._heap)
            if path in self._files and self._files[path][0] == due:  # Else it was booked anew since.
                paths.add(path)
                self.changed(path, self._files[path][1], now)
        return paths

    def take_all(self) -> set[str]:
        """For one last look."""
        paths = set(self._files)
        self._files.clear()
        return paths
