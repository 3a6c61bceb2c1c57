"""When to look at each file next: often while it is written, and less the longer it has been quiet."""

import heapq
import math

_WARM_FOR = 3600.0  # After this, only rescans look at a file.
_QUIET_PER_PERIOD = 30
_ACTIVE_FOR = 300.0  # A writer that buffers, as tensorboardX does, flushes every two minutes.
_IDLE_LOOKS = 1000  # A second, at all the files that have not been seen to change within that time.


class Schedule:
    """Looks are gathered into ticks, at least one interval apart, since one listing serves many files."""

    def __init__(self, interval: float, longest_pause: float) -> None:
        self._interval = interval
        self._longest = longest_pause - interval  # A tick may add one interval.
        self._next_tick = 0.0
        self._heap: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}
        self._changed_at: dict[str, float] = {}
        self._active: set[str] = set()

    @property
    def next_due(self) -> float:
        return max(self._heap[0][0], self._next_tick) if self._heap else math.inf

    def changed(self, changes: dict[str, float], now: float) -> None:
        """Each file with the time of its change."""
        self._active.update(path for path in changes if path in self._changed_at)
        self._changed_at |= changes
        for path in changes:
            self._book(path, now)

    def remove(self, path: str) -> None:
        self._due.pop(path, None)
        self._changed_at.pop(path, None)
        self._active.discard(path)

    def take_due(self, now: float, *, ahead: bool = False) -> set[str]:
        """The files to look at now, or `ahead` of their tick. Each is booked again as if unchanged."""
        if now < self.next_due and not ahead:
            return set()
        self._next_tick = now + self._interval
        paths = set()
        # A file that changed was booked just after the last tick, and must not miss this one by as little.
        while self._heap and self._heap[0][0] <= now + self._interval / 2:
            due, path = heapq.heappop(self._heap)
            if self._due.get(path) == due:  # Else it was booked anew since.
                paths.add(path)
                self._book(path, now)
        return paths

    def take_all(self) -> set[str]:
        """For one last look."""
        paths = set(self._due)
        self._due.clear()
        return paths

    def _book(self, path: str, now: float) -> None:
        quiet = now - self._changed_at[path]
        if quiet >= _WARM_FOR:
            return self.remove(path)
        period = max(self._interval, min(quiet / _QUIET_PER_PERIOD, self._longest))
        if quiet > _ACTIVE_FOR:
            self._active.discard(path)
        if path not in self._active:
            period = max(period, (len(self._changed_at) - len(self._active)) / _IDLE_LOOKS)
        if self._due.get(path) != now + period:
            self._due[path] = now + period
            heapq.heappush(self._heap, (now + period, path))
        return None
