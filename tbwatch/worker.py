"""One sink's worker: read, write, retry, and only then commit."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import structlog

from tbwatch.backlog import Backlog
from tbwatch.backoff import backoff
from tbwatch.config.settings import Settings, SinkSettings
from tbwatch.errors import ConfigError, StateError, StoreError, explain
from tbwatch.feed import Feed
from tbwatch.gather import Gatherer, Parcel
from tbwatch.portions import Portions
from tbwatch.pulse import Pulse
from tbwatch.scan import Scanner
from tbwatch.sinks.protocol import STANDARD_OUTPUT, ReaderGone, Sink, TooLarge
from tbwatch.state import State
from tbwatch.telemetry.metrics import Metrics
from tbwatch.text import as_unicode, counted

log = structlog.get_logger()

_TICK = 0.1
_LAST_TRIES = 1.0  # At the end, how long files that cannot be read are tried, and the longest backoff.


class Worker:
    def __init__(
        self,
        sink: Sink,
        sink_settings: SinkSettings,
        settings: Settings,
        scanners: Sequence[Scanner],
        state: State,
        metrics: Metrics,
    ) -> None:
        self.name = sink_settings.name
        self.place = (
            "standard output" if sink.target == STANDARD_OUTPUT else as_unicode(sink.target) or self.name
        )
        self.pulse = Pulse(f"The worker of the sink {self.name}")
        self.started = threading.Event()  # Opening the sink was tried.
        self.delivered = 0
        self.refused: Counter[str] = Counter()
        self.is_complete = False  # It has ended with nothing left to deliver.
        self.error: Exception | None = None  # Why the sink is failing.
        self._sink = sink
        self._settings = settings
        self._state = state
        self._metrics = metrics
        self._id = state.register_sink(sink_settings.kind, sink.target, self.name)
        self._wake = threading.Event()
        self.feeds = [
            Feed(each, sink_settings, self._id, state, metrics, self._wake.set) for each in scanners
        ]
        self.backlog = Backlog(self.feeds)
        self._gatherer = Gatherer(self.backlog, once=settings.once, patience=settings.drain_timeout)
        self._parcel: Parcel | None = None  # Kept across retries: its files may be gone by then.
        self._unstored = Portions(getattr(sink, "points_per_write", None))  # Of that parcel.
        self._is_open = False
        self._failures = 0
        self._failing_since = self._retry_at = 0.0
        self._paused_until = 0.0  # At the sink's request, which holds during the drain too.
        self._stopping = False
        self._patience: float | None = None
        self._grace = 0.0
        self._waiting_since: float | None = None
        self._delivered = metrics.points_delivered.labels(self.name)
        metrics.sink_up.labels(self.name).set_function(lambda: self.error is None)
        metrics.sink_lag.labels(self.name).set_function(self.bytes_left)

    def bytes_left(self) -> int:
        try:
            return self.backlog.bytes_left()
        except StateError:  # The worker meets it too, and ends the process with the cause.
            return 0

    def finish(self, patience: float, believe_at: float = math.inf, grace: float = math.inf) -> None:
        """End once all that is published is delivered.

        Damage gets up to `patience` to settle, and a store that is failing already up to `grace` to heal.
        """
        self._grace = min(grace, self._settings.drain_timeout)
        self._gatherer.believe_at = believe_at
        self._patience = patience
        self._wake.set()

    def stop(self) -> None:
        """End after the write that is under way."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        try:
            while not self._stopping:
                self.pulse.beat()
                # Before the refresh, so that the refresh is sure to see the last scan.
                if self._patience is not None and not self._gatherer.is_finishing:
                    self._gatherer.finish(self._grace)
                    self._retry_at = self._paused_until
                self.backlog.refresh(favour_live=not self._settings.once)
                if time.monotonic() >= self._retry_at and self._deliver():
                    continue
                if self._has_given_up() or (self._gatherer.is_finishing and self._has_finished()):
                    break
                self.pulse.wait(self._wake, self._time_to_next_try())
        finally:
            self._close_sink()

    def _deliver(self) -> bool:
        """Move the parcel on by one write. False if there is none, or it failed."""
        if not self._is_open and not self._open_sink():
            return False
        if self._parcel is None:
            self._parcel = self._gatherer.gather()
            self._unstored.fill(self._parcel.batches)
        if self._unstored and not self._write():
            return False
        return bool(self._unstored) or self._commit(self._parcel)

    def _commit(self, parcel: Parcel) -> bool:
        moved = [
            (run.feed.id, task.file.path, task.cursor)
            for task, run in parcel.tasks.items()
            if task.cursor != task.committed
        ]
        if moved:
            try:
                self._state.commit(moved, parcel.declared)
            except StateError as error:
                return self._failed(error, str(error))
        self.backlog.committed((run, task) for task, run in parcel.tasks.items())
        self._parcel = None
        self._recovered()
        return bool(parcel.tasks)

    def _open_sink(self) -> bool:
        try:
            store_id = self._sink.open()
            if store_id is not None and self._state.adopt_store(self._id, store_id):
                self._parcel = None
                self.backlog.start_anew()
                self.backlog.refresh(favour_live=not self._settings.once)
            self._is_open = True
        except Exception as error:  # A sink is anyone's code, and whatever it raises is retried.
            self._sink_failed(error)
        self.started.set()
        return self._is_open

    def _write(self) -> bool:
        portion = self._unstored.next()
        points = sum(map(len, portion))
        try:
            refused = self._sink.write(portion) or {}
        except TooLarge:
            self._unstored.too_large(points)
            return True
        except Exception as error:
            return self._sink_failed(error)
        self._unstored.stored(points)  # If the commit fails, only the commit is tried again.
        if self._unstored:
            self._recovered()
        stored = points - sum(refused.values())
        self.delivered += stored
        self._delivered.inc(stored)
        for reason, count in refused.items():
            if count and not self.refused[reason]:
                message = (
                    f"The sink refused {counted(count, 'point')}. More for this reason are only counted."
                )
                log.warning("points_refused", message=message, sink=self.name, reason=reason)
            self.refused[reason] += count
            self._metrics.points_refused.labels(self.name, reason).inc(count)
        return True

    def _sink_failed(self, error: Exception) -> bool:
        self._close_sink()
        if isinstance(error, ReaderGone):
            self.error = error
            return False
        if isinstance(error, ConfigError | StateError):
            return self._failed(error, str(error))
        return self._failed(error, f"Cannot write to {self.place}: {explain(error)}")

    def _failed(self, error: Exception, message: str) -> bool:
        now = time.monotonic()
        if self.error is None:
            self._failing_since = now
        if _kind_of(error) != _kind_of(self.error):
            log.error("sink_failing", message=message, sink=self.name)
        self.error = error
        self._failures += 1
        delay = backoff(self._failures)
        self._paused_until = now + (error.retry_after if isinstance(error, StoreError) else 0)
        self._retry_at = self._paused_until + (delay if self._patience is None else min(delay, _LAST_TRIES))
        return False

    def _recovered(self) -> None:
        if self.error is not None:
            log.info("sink_recovered", sink=self.name)
        self.error, self._failures = None, 0

    def _close_sink(self) -> None:
        self._is_open = False
        with suppress(Exception):  # Sinks do not buffer, so nothing is lost here.
            self._sink.close()

    def _has_given_up(self) -> bool:
        if self.error is None or not self._settings.once:
            return isinstance(self.error, ReaderGone)
        failing_for = time.monotonic() - self._failing_since
        return isinstance(self.error, ReaderGone | ConfigError) or failing_for >= self._settings.drain_timeout

    def _has_finished(self) -> bool:
        # A pass cannot tell that it has nothing to do until it has seen the store's id.
        if self.error and (self.backlog or self._settings.once):
            return False
        self.is_complete = not self.backlog
        if self._gatherer.expects_more():
            return False
        now = time.monotonic()
        self._waiting_since = self._waiting_since or now
        in_doubt = any(task.doubt for task in self.backlog.tasks())
        patience = (self._patience or 0.0) if in_doubt else 0.0
        return self.is_complete or now >= self._waiting_since + patience + _LAST_TRIES

    def _time_to_next_try(self) -> float:
        if self._gatherer.awaited and not self.error:  # Each read wakes the worker as it ends.
            return _TICK
        timers = [self._retry_at] if self.error else (task.not_before for task in self.backlog.tasks())
        longest = _TICK if self._gatherer.is_finishing else math.inf
        return min(min(timers, default=math.inf) - time.monotonic(), longest)


def _kind_of(error: Exception | None) -> tuple[type, str]:
    """A sink that fails in a new way is logged again: a wrong token may only show once the server is up."""
    return type(error), error.cause if isinstance(error, StoreError) else ""
