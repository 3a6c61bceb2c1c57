"""The files of one source that cannot be read: what is said of them, and when they are tried again.

In a bucket, files that fail for one cause take turns, so that a thousand cost no more than a few.
Once one of them can be read, all are tried.
"""

import math
from collections.abc import Container
from dataclasses import dataclass

from tbwatch.common.backoff import backoff
from tbwatch.errors import RemoteError, explain
from tbwatch.events.tail import ShorterThanListed
from tbwatch.scan.scanner import Scanner

_TURN = 0.5
_LONGEST_QUEUE = 300.0
_LONGEST_BACKOFF_AT_END = 2.0
_MOST_MISSES = 5  # By then a fresh listing should have explained why a file is not as it was listed.


@dataclass(slots=True)
class _Failures:
    count: int = 0
    misses: int = 0  # Reads that found the file gone or shorter, since it was last listed.
    error: RemoteError | None = None  # The last, if other files may share its cause.


class Retries:
    def __init__(self, scanner: Scanner, patience: float) -> None:
        """At the end, a source is given up once it has done nothing but fail for `patience` seconds."""
        self.give_up_at = math.inf
        self.failing: dict[str, _Failures] = {}  # By path.
        self._scanner = scanner
        self._patience = patience
        self._is_finishing = False
        self._last_turns: dict[str, float] = {}  # By cause.

    def may_heal(self, paths: Container[str]) -> bool:
        return any(
            each.error and each.error.may_pass and path in paths for path, each in self.failing.items()
        )

    def finish(self, give_up_at: float) -> None:
        """A source that is failing already gets until then."""
        self._is_finishing = True
        self._last_turns.clear()
        self.give_up_at = give_up_at if self.may_heal(self.failing) else math.inf

    def listed(self, path: str, *, is_gone: bool) -> None:
        if is_gone:
            del self.failing[path]
            self._scanner.faults.read_done(path)
        else:
            self.failing[path].misses = 0

    def succeeded(self, path: str, now: float) -> list[str]:
        """Returns the files that are worth trying at once."""
        self.give_up_at = math.inf
        if not (failures := self.failing.pop(path, None)):
            return []
        self._scanner.faults.read_done(path)
        if not (failures.error and self._last_turns.pop(cause := failures.error.cause, now) > now):
            return [path]
        return [
            path,
            *(path for path, each in self.failing.items() if each.error and each.error.cause == cause),
        ]

    def failed(self, path: str, error: OSError, now: float) -> float:
        """Returns when to try again."""
        failures = self.failing.setdefault(path, _Failures())
        failures.count += 1
        is_miss = isinstance(error, FileNotFoundError | ShorterThanListed)
        if is_miss:
            failures.misses += path not in self._scanner.missed
            message = f"{explain(error)} Its listing shows no change. Check for a cache or a proxy."
            error = RemoteError(message, "not as listed", may_pass=True)
        if is_miss and failures.misses < _MOST_MISSES:
            self._scanner.look(path)  # Only the scanner declares a file gone: it sees it return.
        else:
            self._scanner.faults.read_failed(path, error)
        failures.error = error if isinstance(error, RemoteError) else None
        if failures.error and failures.error.may_pass:
            self.give_up_at = min(self.give_up_at, now + self._patience)
        return self._next_try(failures, now)

    def _next_try(self, failures: _Failures, now: float) -> float:
        delay = min(backoff(failures.count), _LONGEST_BACKOFF_AT_END if self._is_finishing else math.inf)
        if not (error := failures.error):
            # On whole seconds, so that a thousand failing files do not wake a reader a thousand times.
            return now + delay if delay < 1 else math.ceil(now + delay)
        if self._is_finishing and not error.may_pass:
            return math.inf
        if failures.count == 1:
            return now + delay
        turn = min(max(self._last_turns.get(error.cause, now), now) + _TURN, now + _LONGEST_QUEUE)
        self._last_turns[error.cause] = turn
        return max(now + delay, turn)
