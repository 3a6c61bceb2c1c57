"""The files of one feed that cannot be read: what is said of them, and when they are tried again.

In a remote store, files that fail for one cause take turns, so that a thousand cost no more than a few.
Once one of them can be read, all are tried.
"""

import math
import sys
import time
from collections.abc import Callable, Iterable

from tbwatch.common.backoff import backoff
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.task import Task
from tbwatch.errors import StoreError, explain
from tbwatch.tail import ShorterThanListed

_TURN = 0.5
_LONGEST_QUEUE = 300.0
_LONGEST_BACKOFF_AT_END = 2.0
_MOST_MISSES = 5  # By then a fresh listing should have explained why a file is not as it was listed.
_NEVER = sys.float_info.max  # Infinity would mean that the file is done.


class Retries:
    def __init__(self, feed: Feed, tasks: Callable[[], Iterable[Task]], patience: float) -> None:
        """At the end, a store is given up once it has done nothing but fail for `patience` seconds."""
        self.give_up_at = math.inf
        self._feed = feed
        self._tasks = tasks
        self._patience = patience
        self._is_finishing = False
        self._last_turns: dict[str, float] = {}  # By cause.

    @property
    def may_heal(self) -> bool:
        return any(task.fault and task.fault.may_pass and not task.is_done for task in self._tasks())

    def finish(self, grace: float) -> None:
        """A store that is failing already gets `grace` seconds more."""
        self._is_finishing = True
        self._last_turns.clear()
        self.give_up_at = time.monotonic() + grace if self.may_heal else math.inf

    def succeeded(self, task: Task, now: float) -> None:
        self.give_up_at = math.inf
        if task.fault and self._last_turns.pop(task.fault.cause, now) > now:
            for other in self._tasks():
                if other.fault and other.fault.cause == task.fault.cause and not other.is_done:
                    other.not_before = 0.0
        task.failures, task.misses, task.fault = 0, 0, None

    def failed(self, task: Task, error: OSError, now: float) -> None:
        scanner, path = self._feed.scanner, task.file.path
        is_miss = isinstance(error, FileNotFoundError | ShorterThanListed)
        if is_miss:
            task.misses += 1
            if task.misses < _MOST_MISSES:
                scanner.look(path)  # Only the scanner declares a file gone: it sees it return.
            if self._feed.is_remote:
                message = f"{explain(error)} Its listing shows no change. Check for a cache or a proxy."
                error = StoreError(message, "not as listed", may_pass=True)
        if not is_miss or task.misses >= _MOST_MISSES:
            scanner.reporter.read_failed(path, error)
        task.failures += 1
        task.fault = error if isinstance(error, StoreError) else None
        if task.fault and task.fault.may_pass:
            self.give_up_at = min(self.give_up_at, now + self._patience)
        task.not_before = self._next_try(task, now)

    def _next_try(self, task: Task, now: float) -> float:
        delay = min(backoff(task.failures), _LONGEST_BACKOFF_AT_END if self._is_finishing else math.inf)
        if not task.fault:
            # On whole seconds, so that a thousand failing files do not wake the worker a thousand times.
            return now + delay if delay < 1 else math.ceil(now + delay)
        if self._is_finishing and not task.fault.may_pass:
            return _NEVER
        if task.failures == 1:
            return now + delay
        turn = min(max(self._last_turns.get(task.fault.cause, now), now) + _TURN, now + _LONGEST_QUEUE)
        self._last_turns[task.fault.cause] = turn
        return max(now + delay, turn)
