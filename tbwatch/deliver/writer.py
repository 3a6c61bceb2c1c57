"""One sink's thread: take what was read, write it, retry, and only then commit the cursors."""

import math
import threading
import time
from contextlib import suppress

import structlog

from tbwatch.common.text import counted
from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.deliver.outlet import Outlet
from tbwatch.deliver.parcel import Parcel
from tbwatch.deliver.renamer import Renamer
from tbwatch.deliver.reporter import Reporter
from tbwatch.deliver.scheduler import Scheduler
from tbwatch.errors import ConfigError, StateError
from tbwatch.health.monitor import Monitor
from tbwatch.sinks.protocol import ReaderGone
from tbwatch.telemetry.metrics import Exporter

log = structlog.get_logger()

_TICK = 0.1
_SAVE_EVERY = 1.0  # The cursors of a sink that keeps each point once, to which a repeat does no harm.
_SAVE_JUDGE_EVERY = 10.0  # To save what it knows costs as much as to learn it.
_MOST_UNSAVED = 5000  # Their files stay in memory.
_PROOF_WITHIN = 1.0
_LAST_TRIES = 1.0  # At the end, how long files that cannot be read are tried, and the longest backoff.


class Writer:
    def __init__(
        self, account: Account, scheduler: Scheduler, settings: Settings, monitor: Monitor | None
    ) -> None:
        self.account = account
        self.pulse = account.pulse
        self.started = threading.Event()  # Opening the sink was tried.
        self._scheduler = scheduler
        self._settings = settings
        self._inbox = scheduler.add_sink(account.ledger.feeds, *_times_to_wait(account, settings))
        self._outlet = Outlet(account, max([1.0, *(source.rescan for source in settings.sources)]))
        self._parcel = Parcel()  # Kept across retries: its files may be gone by then.
        self._unsaved_declared: list[tuple[int, str, str, str]] = []
        self._save_at = self._opened_at = 0.0
        self._is_stopping = self._is_finishing = self._tells_of_catching_up = False
        self._patience: float | None = None
        self._waiting_since: float | None = None
        self._reporter: Reporter | None = None
        self._renamer: Renamer | None = None
        account.ledger.on_start_anew = self._start_anew
        if monitor and account.traits.takes_verdicts_or_hparams:
            self._reporter = Reporter(account, self._outlet, monitor, settings)
            monitor.listeners.append(self._inbox.wake.set)
        if account.traits.write_renames:
            self._renamer = Renamer(account, self._outlet, scheduler, self._reporter)
            for feed in account.ledger.feeds:
                feed.scanner.renames.listeners += [self._renamer.look_now, self._inbox.wake.set]
        self._tellers = [each for each in (self._reporter, self._renamer) if each]

    @property
    def has_nothing_left(self) -> bool:
        return not (self.account.lacks_files or self._parcel.batches)

    def tell_when_caught_up(self) -> None:
        """With all that is listed by now."""
        self._tells_of_catching_up = True
        self._inbox.wake.set()

    def finish(self, patience: float) -> None:
        """End once all that is listed is delivered. A doubt gets up to `patience` seconds to settle."""
        self._patience = patience
        self._inbox.wake.set()

    def stop(self) -> None:
        """End after the write that is under way."""
        self._is_stopping = True
        self._inbox.wake.set()

    def run(self) -> None:
        outlet = self._outlet
        try:
            while not self._is_stopping:
                self.pulse.beat()
                if self._patience is not None and not self._is_finishing:
                    self._is_finishing = True
                    outlet.hurry(_LAST_TRIES, check_store=not self._settings.once)
                    if self._reporter:
                        self._reporter.hurry()
                has_more = time.monotonic() >= outlet.retry_at and self._deliver()
                self._scheduler.note_sink(
                    self._inbox, is_open=outlet.is_open, is_failing=bool(self.account.error)
                )
                if self._tells_of_catching_up:
                    self._tell_if_caught_up()
                if has_more:
                    continue
                if self._has_given_up() or (self._is_finishing and self._has_finished()):
                    break
                self.pulse.wait(self._inbox.wake, self._next_try() - time.monotonic())
            self._scheduler.note_sink(self._inbox, is_open=False, is_failing=True)
            with suppress(StateError):  # It was said, or costs only repeats.
                self._save()
        finally:
            outlet.close()

    def _deliver(self) -> bool:
        """Move the parcel on by one write. True if there may be more to do at once."""
        outlet, account = self._outlet, self.account
        if not self._save_if_due():  # Else a restart would repeat ever more.
            return False
        if not outlet.is_open:
            self._inbox.note_busy()
            outlet.open()
            self.started.set()
            self._opened_at = time.monotonic()
            if outlet.is_open and not self._parcel.is_sealed:
                self._inbox.note_idle()
        if not (outlet.is_open and self._tell()):
            return account.error is None
        has_taken = not self._parcel.is_sealed and self._gather()
        outlet.advance()
        if not outlet.is_open:
            return account.error is None
        if outlet.is_loaded:
            return True
        if is_stored := self._parcel.is_sealed:
            self._note_stored()
        if not self._save_if_due():
            return False
        if is_stored:
            self._scheduler.wake_for(self._inbox)
        if has_taken or is_stored or not (account.error and self._awaits_proof()):
            account.recovered()
        return has_taken or is_stored

    def _tell(self) -> bool:
        """All that is no point. False after a fault."""
        try:
            return all(each.tell_if_due() for each in self._tellers)
        except StateError as error:
            self._outlet.failed(error, str(error))
            return False

    def _awaits_proof(self) -> bool:
        """A sink that was failing has opened. Only a write can show that it has recovered."""
        return time.monotonic() < self._opened_at + _PROOF_WITHIN and self._scheduler.expects_more(
            self._inbox
        )

    def _gather(self) -> bool:
        """Fill the parcel, and seal it unless the sink wants it to grow. False if nothing had come."""
        parcel, now = self._parcel, time.monotonic()
        pieces = self._scheduler.take(self._inbox) if self._inbox.is_due(now) else []
        parcel.take(pieces, now)
        if parcel.cursors or parcel.batches:
            is_due = not parcel.batches or parcel.is_full or now >= self._write_at()
            if is_due or (self._is_finishing and not self._scheduler.expects_more(self._inbox)):
                parcel.is_sealed = True
                self._inbox.note_busy(parcel.cost)
                self._outlet.load(parcel.batches)
        if pieces:
            self._scheduler.wake_for(self._inbox)
        return bool(pieces)

    def _write_at(self) -> float:
        """A single pass writes only full parcels and its last. A drain has no time for that."""
        hold = self.account.traits.write_every
        if hold and self._settings.once:
            return math.inf
        return self._parcel.began + (min(hold, _LAST_TRIES) if self._is_finishing else hold)

    def _note_stored(self) -> None:
        parcel, self._parcel = self._parcel, Parcel()
        self._unsaved_declared += parcel.declared
        self._scheduler.stored(self._inbox, parcel.cursors)
        self._inbox.note_idle()
        if (wish := getattr(self.account.sink, "gather_for", None)) is not None:
            self._inbox.gathers_for = 0.0 if self._is_finishing or self._settings.once else wish

    def _save_if_due(self) -> bool:
        """False if the state cannot be written."""
        can_wait = isinstance(self.account.sink, Monitor) and self._is_finishing and self.account.lacks_files
        is_due = (self._is_finishing and not can_wait) or time.monotonic() >= self._save_at
        if self._inbox.unsaved and (is_due or len(self._inbox.unsaved) > _MOST_UNSAVED):
            try:
                self._save()
            except StateError as error:
                self._outlet.failed(error, str(error))
                return False
        return True

    def _save(self) -> None:
        ledger = self.account.ledger
        if cursors := self._inbox.unsaved.copy():
            pause = _SAVE_EVERY * self.account.traits.ignores_repeats
            if isinstance(sink := self.account.sink, Monitor):
                sink.save()
                pause = _SAVE_JUDGE_EVERY
            rows = ((place.feed.id, place.tailed.file.path, cursor) for place, cursor in cursors.items())
            ledger.state.commit(rows, self._unsaved_declared, ledger.receipt)
            self._unsaved_declared = []
            self._scheduler.saved(self._inbox, cursors)
            self._save_at = time.monotonic() + pause

    def _start_anew(self) -> None:
        # What was held for minutes may be gone from the logs. Such a sink takes a repeat only once.
        self._parcel = self._parcel.without_progress() if self.account.traits.write_every else Parcel()
        self._unsaved_declared, self.account.is_complete = [], False
        self._outlet.load([])
        for each in self._tellers:
            each.start_anew()
        self._scheduler.start_anew(self._inbox)

    def _tell_if_caught_up(self) -> None:
        account = self.account
        has_gaps = any(feed.scanner.has_gaps for feed in account.ledger.feeds)
        is_behind = has_gaps or self._inbox.unsaved or not self.has_nothing_left
        if self._outlet.is_open and not (is_behind or account.error):
            self._tells_of_catching_up = False
            account.ledger.end_reset()
            points = account.delivered
            sent = f"Sent {counted(points, 'point')} to" if points else "Nothing was new for"
            message = f"{sent} {account.place}, which is now up to date. Watching for more."
            log.info("caught_up", message=message, sink=account.name, points=points)

    def _has_given_up(self) -> bool:
        error = self.account.error
        if error is None or not self._settings.once:
            return isinstance(error, ReaderGone)
        if self._outlet.is_open and not isinstance(error, StateError):
            return False
        failing_for = time.monotonic() - self.account.failing_since
        return isinstance(error, ReaderGone | ConfigError) or failing_for >= self._settings.drain_timeout

    def _has_finished(self) -> bool:
        if not self._has_all_points() or (self._reporter and not self._reporter.is_done):
            return False
        return not self._renamer or self._renamer.finish()

    def _has_all_points(self) -> bool:
        # First: it waits for a read being handed in.
        expects_more = self._scheduler.expects_more(self._inbox)
        account, is_behind = self.account, not self.has_nothing_left or bool(self._inbox.unsaved)
        # A pass cannot tell that it has nothing to do until it has seen the store's id.
        if account.error and (is_behind or self._settings.once):
            return False
        account.is_complete = not is_behind
        if not is_behind:
            return True
        if expects_more or self._parcel.batches:
            return False
        now = time.monotonic()
        self._waiting_since = self._waiting_since or now
        patience = (self._patience or 0.0) if self._scheduler.has_doubts(self._inbox) else 0.0
        return now >= self._waiting_since + patience + _LAST_TRIES

    def _next_try(self) -> float:
        inbox, outlet = self._inbox, self._outlet
        now, error = time.monotonic(), self.account.error
        if error and outlet.retry_at > now:
            return min(outlet.retry_at, now + _TICK if self._is_finishing else math.inf)
        at_most = now + _TICK if self._is_finishing or error else math.inf
        take_at = inbox.due_at if inbox.pieces else math.inf
        save_at = self._save_at if inbox.unsaved else math.inf
        tell_at = min((each.due_at for each in self._tellers), default=math.inf)
        return min(outlet.check_at, tell_at, self._write_at(), take_at, save_at, at_most)


def _times_to_wait(account: Account, settings: Settings) -> tuple[float, float]:
    """To gather and to rest. What is only scraped or judged gains nothing from a write after each look."""
    if settings.once:
        return 0.0, 0.0
    interval = min(source.interval for source in settings.sources)
    if isinstance(account.sink, Monitor):
        return 0.0, min(2.0, 9.5 * interval)
    return min(1.0, 4.5 * interval) * isinstance(account.sink, Exporter), 0.0  # It falls between two looks.
