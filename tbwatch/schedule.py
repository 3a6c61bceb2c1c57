"""When to look at each file next: often while it is written, and less the longer it has been quiet."""

import heapq
import math

_WARM_FOR = 3600.0  # After this, only rescans look at a file.
_SLOWEST = 1.0  # PyTorch flushes every two minutes, so a quiet file is not a finished one.
_QUIET_PER_PERIOD = 30


class Schedule:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._heap: list[tuple[float, str]] = []
        self._files: dict[str, tuple[float, float]] = {}  # When each is due, and when it last changed.

    @property
    def next_due(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def changed(self, path: str, at: float, now: float) -> None:
        quiet = now - at
        if quiet >= _WARM_FOR:
            self.remove(path)
            return
        # Looks are gathered into ticks of one interval, which may add that much.
        period = max(self._interval, min(quiet / _QUIET_PER_PERIOD, _SLOWEST - self._interval))
        if self._files.get(path, (None,))[0] != now + period:
            heapq.heappush(self._heap, (now + period, path))
        self._files[path] = (now + period, at)

    def remove(self, path: str) -> None:
        self._files.pop(path, None)

    def take_due(self, now: float) -> list[str]:
        """The files to look at now. Each is booked again as if it will prove unchanged."""
        paths = []
        while self.next_due <= now:
            due, path = heapq.heappop(self._heap)
            if path in self._files and self._files[path][0] == due:  # Else it was booked anew since.
                paths.append(path)
                self.changed(path, self._files[path][1], now)
        return paths
