"""One sink's worker: read, write, retry, and only then commit."""

import math
import threading
import time
from collections.abc import Sequence
from itertools import chain

import structlog

from tbwatch.common.pulse import Pulse
from tbwatch.config.settings import Settings, SinkSettings
from tbwatch.deliver.backlog import Backlog
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.gather import Gatherer
from tbwatch.deliver.outlet import Outlet
from tbwatch.deliver.parcel import Parcel
from tbwatch.errors import ConfigError, StateError
from tbwatch.scan.scanner import Scanner
from tbwatch.sinks.protocol import ReaderGone, Sink
from tbwatch.state import State
from tbwatch.telemetry.metrics import Metrics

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
        self.id = state.register_sink(sink_settings.kind, sink.target, self.name)
        self.receipt = state.receipt(self.id)
        check_every = max([1.0, *(source.rescan for source in settings.sources)])
        self.outlet = Outlet(sink, self.name, metrics, check_every)
        self.pulse = Pulse(f"The worker of the sink {self.name}")
        self.started = threading.Event()  # Opening the sink was tried.
        self.is_complete = False  # It has ended with nothing left to deliver.
        self._settings = settings
        self._state = state
        self._wake = threading.Event()
        self.feeds = [Feed(each, sink_settings, self.id, state, metrics, self._wake.set) for each in scanners]
        self.backlog = Backlog(self.feeds)
        self._gatherer = Gatherer(
            self.backlog,
            once=settings.once,
            patience=settings.drain_timeout,
            wants_hparams=self.outlet.takes_hparams,
        )
        self._parcel = Parcel()  # Kept across retries: its files may be gone by then.
        self._stopping = False
        self._patience: float | None = None
        self._grace = 0.0
        self._waiting_since: float | None = None
        metrics.sink_lag.labels(self.name).set_function(self.bytes_left)

    def bytes_left(self) -> int:
        try:
            return self.backlog.bytes_left()
        except StateError:  # The worker meets it too, and ends the process with the cause.
            return 0

    def has_nothing_left(self) -> bool:
        try:
            return not (self.backlog.files_left() or self._parcel.batches)
        except StateError:
            return False

    def adopt_store(self, store_id: str) -> None:
        """A store that is new gets everything again."""
        was_known = self._state.store_id(self.id) is not None
        if self._state.adopt_store(self.id, store_id):
            if was_known:
                message = f"{self.outlet.place} is another store than before, so it gets everything again."
                log.info("store_changed", message=message, sink=self.name)
            self.receipt.writes = 0
            self._start_anew()

    def has_progress(self) -> bool:
        return any(self._state.has_progress(feed.id) for feed in self.feeds)

    def refill_store(self) -> None:
        """It has lost writes that it had confirmed."""
        self._state.forget_progress(self.id)
        message = (
            f"{self.outlet.place} has lost points that it had confirmed, as after a restore or a failover. "
            "It gets everything again, and keeps each point once. Those whose files are gone stay lost."
        )
        log.warning("store_went_back", message=message, sink=self.name)
        self._start_anew()

    def save_receipt(self) -> None:
        self._state.save_receipt(self.receipt)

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
                    self.outlet.hurry(_LAST_TRIES, check_store=not self._settings.once)
                self.backlog.refresh(favour_live=not self._settings.once)
                if time.monotonic() >= self.outlet.retry_at and self._deliver():
                    continue
                if self._has_given_up() or (self._gatherer.is_finishing and self._has_finished()):
                    break
                self.pulse.wait(self._wake, self._time_to_next_try())
        finally:
            self.outlet.close()

    def _start_anew(self) -> None:
        # What was held for minutes may be gone from the logs. Such a sink takes a repeat only once.
        self._parcel = self._parcel.without_progress() if self.outlet.write_every else Parcel()
        self.is_complete = False
        self.outlet.load([], [])
        self.backlog.start_anew()
        self.backlog.refresh(favour_live=not self._settings.once)

    def _deliver(self) -> bool:
        """Move the parcel on by one write. True if there may be more to do at once."""
        outlet = self.outlet
        if not outlet.is_open:
            outlet.open(self)
            self.started.set()
        if outlet.is_open:
            has_read = not self._parcel.is_sealed and self._gather()
            outlet.advance()
            if outlet.is_open and not self._parcel.is_sealed:
                outlet.recovered()
                return has_read
            if outlet.is_open:
                return outlet.is_loaded or self._commit(self._parcel)
        return outlet.error is None

    def _gather(self) -> bool:
        """Read on, and seal the parcel unless the sink wants it to grow. False if nothing was read."""
        parcel, gatherer = self._parcel, self._gatherer
        has_read = gatherer.gather(parcel)
        is_last = gatherer.is_finishing and not has_read and not gatherer.expects_more()
        if not parcel.batches or parcel.is_full or is_last or time.monotonic() >= self._write_at():
            parcel.is_sealed = True
            self.outlet.load(parcel.batches, parcel.hparams)
        return has_read

    def _write_at(self) -> float:
        """A single pass writes only full parcels and its last. A drain has no time for that."""
        hold = self.outlet.write_every
        if hold and self._settings.once:
            return math.inf
        return self._parcel.began + (min(hold, _LAST_TRIES) if self._gatherer.is_finishing else hold)

    def _commit(self, parcel: Parcel) -> bool:
        """If this fails, it alone is tried again: the points are stored."""
        moved = [
            (run.feed.id, task.file.path, task.cursor)
            for task, run in parcel.tasks.items()
            if task.cursor != task.committed
        ]
        if moved:
            try:
                self._state.commit(moved, parcel.declared, self.receipt)
            except StateError as error:
                self.outlet.failed(error, str(error))
                return False
        self.backlog.committed((run, task) for task, run in parcel.tasks.items())
        self._parcel = Parcel()
        self.outlet.recovered()
        return bool(parcel.tasks)

    def _has_given_up(self) -> bool:
        error = self.outlet.error
        if error is None or not self._settings.once:
            return isinstance(error, ReaderGone)
        failing_for = time.monotonic() - self.outlet.failing_since
        return isinstance(error, ReaderGone | ConfigError) or failing_for >= self._settings.drain_timeout

    def _has_finished(self) -> bool:
        # A pass cannot tell that it has nothing to do until it has seen the store's id.
        if self.outlet.error and (self.backlog or self._settings.once):
            return False
        self.is_complete = not (self.backlog or self._parcel.batches)
        if self._gatherer.expects_more() or self._parcel.batches:
            return False
        now = time.monotonic()
        self._waiting_since = self._waiting_since or now
        in_doubt = any(task.doubt for task in self.backlog.tasks())
        patience = (self._patience or 0.0) if in_doubt else 0.0
        return self.is_complete or now >= self._waiting_since + patience + _LAST_TRIES

    def _time_to_next_try(self) -> float:
        outlet = self.outlet
        if self._gatherer.awaited and not outlet.error:  # Each read wakes the worker as it ends.
            return _TICK
        timers = chain(
            [outlet.check_at, self._write_at()], (task.not_before for task in self.backlog.tasks())
        )
        longest = _TICK if self._gatherer.is_finishing else math.inf
        return min((outlet.retry_at if outlet.error else min(timers)) - time.monotonic(), longest)
