"""Says what is wrong with a source once, however many sinks and polls meet it."""

import logging
import threading
from collections.abc import Callable, Container, Mapping

import structlog

from tbwatch.errors import StateError, StoreError, explain
from tbwatch.findings import Finding
from tbwatch.model import parent
from tbwatch.state import State
from tbwatch.storage.protocol import REQUEST_KINDS, Observer
from tbwatch.telemetry.metrics import Metrics

log = structlog.get_logger()

_Attempt = tuple[str, str]  # What was tried, and on which path.
_POLL = ("poll", "")


class Reporter:
    def __init__(self, source: str, locate: Callable[[str], str], state: State, metrics: Metrics) -> None:
        self._source = source
        self._locate = locate
        self._state = state
        self._unsaved: set[tuple[str, str, str]] = set()
        self._lock = threading.Lock()
        self._unlisted: set[str] = set()
        self._failing: set[_Attempt] = set()
        # Each that was logged, with the path that it named and all that fails for it.
        self._causes: dict[object, tuple[str, set[_Attempt]]] = {}
        self._damaged_bytes = metrics.damaged_bytes.labels(source)
        self._out_of_order_writes = metrics.out_of_order_writes.labels(source)
        metrics.source_up.labels(source).set_function(lambda: not self._failing)

    def report(self, path: str, finding: Finding) -> None:
        # A replaced file is a new file: what was said of the old one no longer holds.
        if not self.is_first(path, finding.event, finding.key, alone=finding.event == "file_replaced"):
            return
        place = {} if finding.offset is None else {"offset": finding.offset, "bytes": finding.size}
        (log.warning if finding.is_warning else log.info)(
            finding.event, message=finding.message, source=self._source, file=self._locate(path), **place
        )
        if finding.event == "out_of_order_write":
            self._out_of_order_writes.inc()
        # Damage at the end is met again, as skipped, when records follow it.
        elif finding.is_damage and self.is_first(path, "damage", finding.key):
            self._damaged_bytes.inc(finding.size or 0)

    def is_first(self, path: str, event: str, key: str, *, alone: bool = False) -> bool:
        """True once for each occurrence, also across restarts."""
        if (path, event, key) in self._unsaved:
            return False
        try:
            return self._state.add_report(self._source, path, event, key, alone=alone)
        except StateError:  # A full disk must not silence a warning. The workers report that failure.
            self._unsaved.add((path, event, key))
            return True

    def is_foreign(self, path: str) -> bool:
        return self._state.has_report(self._source, path, "not_an_event_file", "")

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
        """Take the outcome of a remote store's listing of live runs."""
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
            self._causes["missing"] = ("", {("list", "")})
            self._failing.add(("list", ""))
            self._say_failing("", message, logging.WARNING if is_awaited else logging.ERROR)

    def unlisted(self) -> set[str]:
        return set(self._unlisted)

    def is_unlisted(self, path: str) -> bool:
        return is_under_any(path, self._unlisted)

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
        if isinstance(error, StoreError):
            # A store fails for all its files at once. But the right to list is not the right to read.
            cause = error.cause if error.may_pass else (error.cause, verb)
        if cause not in self._causes:
            self._say_failing(path, f"Cannot {verb} {self._locate(path)}: {explain(error)}", logging.ERROR)
        self._causes.setdefault(cause, (path, set()))[1].add(attempt)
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
        for _, failing in self._causes.values():
            failing -= attempts
        ended = [cause for cause, (_, failing) in self._causes.items() if not failing]
        return {self._causes.pop(cause)[0] for cause in ended}


def observer_of(source: str, metrics: Metrics) -> Observer:
    """Counts a storage's requests, and gives each of its warnings once in a run of tbwatch."""
    counters = {kind: metrics.store_requests.labels(source, kind) for kind in REQUEST_KINDS}
    said: set[tuple[str, str]] = set()
    lock = threading.Lock()

    def warn(place: str, event: str, message: str) -> None:
        with lock:
            if (place, event) not in said:
                said.add((place, event))
                log.warning(event, message=message, source=source, path=place)

    return Observer(lambda kind: counters[kind].inc(), warn)


def is_within(path: str, directory: str) -> bool:
    return not directory or path == directory or path.startswith(directory + "/")


def is_under_any(path: str, directories: Container[str]) -> bool:
    while path and path not in directories:
        path = parent(path)
    return path in directories
