"""What is failing in a source now. Each cause is logged when it begins and when it ends."""

import logging
import threading
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

import structlog

from tbwatch.errors import RemoteError, explain
from tbwatch.model import parent

log = structlog.get_logger()

_Attempt = tuple[str, str]  # What was tried, and on which path.
_POLL = ("poll", "")


class _Cause(NamedTuple):
    path: str  # The one that was named.
    message: str
    failing: set[_Attempt]


class Faults:
    def __init__(self, source: str, locate: Callable[[str], str]) -> None:
        self._source = source
        self._locate = locate
        self._lock = threading.Lock()
        self._unlisted: set[str] = set()
        self._failing: set[_Attempt] = set()
        self._causes: dict[object, _Cause] = {}  # Each was logged.

    @property
    def is_down(self) -> bool:
        """Whether the log directory itself cannot be listed."""
        return "" in self._unlisted or _POLL in self._failing

    def listed(self, top: str, failures: Mapping[str, OSError]) -> bool:
        """Take the outcome of a listing at `top`. True if something recovered."""
        with self._lock:
            recovered = {
                path for path in self._unlisted if is_within(path, top) and not is_under_any(path, failures)
            }
            self._unlisted = self._unlisted - recovered | failures.keys()
            if not top and "" not in failures:
                self._recover(_POLL)
            for path in sorted(recovered):
                self._recover(("list", path))
            for path, error in sorted(failures.items()):
                self._fail(("list", path), error)
        return bool(recovered)

    def polled(self, error: OSError | None) -> None:
        """Take the outcome of a look at the live runs."""
        with self._lock:
            if error:
                self._fail(_POLL, error)
            else:
                self._recover(_POLL)

    def missing(self, message: str, *, is_awaited: bool) -> None:
        """The log directory is missing, as it is before every trainer's start."""
        with self._lock:
            self._forget({_POLL, *(("list", path) for path in self._unlisted)})
            self._unlisted = {""}
            self._causes["missing"] = _Cause("", message, {("list", "")})
            self._failing.add(("list", ""))
            self._say_failing("", message, logging.WARNING if is_awaited else logging.ERROR)

    def messages(self) -> list[str]:
        return [cause.message for cause in list(self._causes.values())]

    def unlisted(self) -> set[str]:
        return set(self._unlisted)

    def is_unlisted(self, path: str) -> bool:
        return is_under_any(path, self._unlisted)

    def is_unreadable(self, path: str) -> bool:
        return ("read", path) in self._failing

    def read_failed(self, path: str, error: OSError) -> None:
        with self._lock:
            if not self.is_unlisted(path):
                self._fail(("read", path), error)

    def read_done(self, path: str) -> None:
        """The file was read, or is gone."""
        if ("read", path) in self._failing:
            with self._lock:
                self._recover(("read", path))

    def _fail(self, attempt: _Attempt, error: OSError) -> None:
        kind, path = attempt
        verb = "read" if kind == "read" else "list"
        cause: object = attempt
        if isinstance(error, RemoteError):
            # A bucket fails for all its files at once. But the right to list is not the right to read.
            cause = error.cause if error.may_pass else (error.cause, verb)
        if cause not in self._causes:
            message = f"Cannot {verb} {self._locate(path)}: {explain(error)}"
            self._causes[cause] = _Cause(path, message, set())
            self._say_failing(path, message, logging.ERROR)
        self._causes[cause].failing.add(attempt)
        self._failing.add(attempt)

    def _say_failing(self, path: str, message: str, level: int) -> None:
        log.log(level, "source_failing", message=message, source=self._source, path=self._locate(path))

    def _recover(self, attempt: _Attempt) -> None:
        for path in self._forget({attempt}):
            place = self._locate(path)
            log.info(
                "source_recovered", message=f"{place} is no longer failing.", source=self._source, path=place
            )

    def _forget(self, attempts: set[_Attempt]) -> set[str]:
        """Returns the paths that were named for the causes that this ends."""
        self._failing -= attempts
        for cause in self._causes.values():
            cause.failing.difference_update(attempts)
        ended = [key for key, cause in self._causes.items() if not cause.failing]
        return {self._causes.pop(key).path for key in ended}


def is_within(path: str, directory: str) -> bool:
    return not directory or path == directory or path.startswith(directory + "/")


def is_under_any(path: str, directories: Container[str]) -> bool:
    while path and path not in directories:
        path = parent(path)
    return path in directories
