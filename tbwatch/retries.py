"""The files of one feed that cannot be read: what is said of them, and when they are tried again.

They take turns, so that a thousand cost no more than a few. Once one can be read, all are tried.
"""

import math
import time
from collections.abc import Callable, Iterable

from tbwatch.backoff import backoff
from tbwatch.errors import StoreError, explain
from tbwatch.feed import Feed
from tbwatch.tail import ShorterThanListed
from tbwatch.task import Task

_TURN = 0.5
_LONGEST_WAIT, _LONGEST_WAIT_AT_END = 300.0, 2.0
_MOST_MISSES = 5  # By then a fresh listing should have explained why a file is not as it was listed.


class Retries:
    def __init__(self, feed: Feed, tasks: Callable[[], Iterable[Task]]) -> None:
        self._feed = feed
        self._tasks = tasks
        self._longest_wait = _LONGEST_WAIT
        self._last_turn = 0.0
        self._failing_since = math.inf  # Since when reading has brought nothing but faults that may pass.

    @property
    def may_heal(self) -> bool:
        return any(task.may_heal for task in self._tasks())

    def has_failed_for(self, seconds: float) -> bool:
        return time.monotonic() >= self._failing_since + seconds

    def finish(self) -> None:
        self._longest_wait, self._last_turn = _LONGEST_WAIT_AT_END, 0.0
        self._failing_since = time.monotonic() if self.may_heal else math.inf

    def succeeded(self, task: Task, now: float) -> None:
        self._failing_since = math.inf
        if task.failures and self._last_turn > now:
            self._last_turn = 0.0
            for other in self._tasks():
                if other.failures and not other.is_done:
                    other.not_before = 0.0
        task.failures, task.misses, task.may_heal = 0, 0, False

    def failed(self, task: Task, error: OSError, now: float) -> None:
        scanner, path = self._feed.scanner, task.file.path
        is_miss = isinstance(error, FileNotFoundError | ShorterThanListed)
        if is_miss:
            task.misses += 1
            scanner.look(path)  # Only the scanner declares a file gone: it sees it return.
            if self._feed.is_remote:
                message = f"{explain(error)} Its listing shows no change. Check for a cache or a proxy."
                error = StoreError(message, "not as listed", may_pass=True)
        if not is_miss or task.misses >= _MOST_MISSES:
            scanner.reporter.read_failed(path, error)
        task.failures += 1
        task.may_heal = isinstance(error, StoreError) and error.may_pass
        if task.may_heal:
            self._failing_since = min(self._failing_since, now)
        task.not_before = now + min(backoff(task.failures), self._longest_wait)
        if task.failures > 1:
            self._last_turn = min(max(self._last_turn, now) + _TURN, now + self._longest_wait)
            task.not_before = max(task.not_before, self._last_turn)
