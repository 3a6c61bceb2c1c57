"""Which verdicts a sink has not had yet, and when it is next told that the watcher is still there."""

import math
import time

import structlog

from tbwatch.analysis.facts import LEAST_LIMIT
from tbwatch.common.backoff import backoff
from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.errors import explain
from tbwatch.health.monitor import Monitor
from tbwatch.verdict import Report

log = structlog.get_logger()

_AT_ONCE = 200
_VALID_FOR = 120.0
_LEAST_VALID = 2.0
_BEATS = 4  # Within that time.
_TRIES_AT_THE_END = 3


class Reporter:
    """A report that fails is tried again later, and holds up no point."""

    def __init__(self, account: Account, monitor: Monitor, settings: Settings) -> None:
        self._account, self._ledger, self._monitor = account, account.ledger, monitor
        self._feeds = {feed.scanner.settings.name: feed for feed in self._ledger.feeds}
        self._once, self._stall_after = settings.once, settings.stall_after
        self._reported = self._reaching = self._ledger.state.reported(self._ledger.id)
        self._beat_at = self._retry_at = 0.0
        self._failures = self._failures_at_the_end = 0
        self._has_taken_leave = False

    @property
    def due_at(self) -> float:
        monitor = self._monitor
        if self._reported < monitor.database.revision:
            return self._retry_at
        if not monitor.has_running or self._has_taken_leave or self._once:
            return math.inf
        return max(0.0 if monitor.is_concluded else self._beat_at, self._retry_at)

    @property
    def is_done(self) -> bool:
        """At the end. Only if no later start can make up for it is a sink that is down waited for."""
        if self._account.error and not self._monitor.is_last_word:
            return self._monitor.is_concluded or not self._monitor.keeping
        is_hopeless = self._failures_at_the_end >= _TRIES_AT_THE_END and not self._account.error
        return self._monitor.is_concluded and (self.due_at == math.inf or is_hopeless)

    def next(self) -> Report | None:
        """Raises StateError."""
        if time.monotonic() < self.due_at:
            return None
        is_watching = not (self._once or self._monitor.is_concluded)
        verdicts, self._reaching = self._monitor.database.verdicts_after(self._reported, _AT_ONCE)
        feeds = ((self._feeds.get(verdict.source), verdict) for verdict in verdicts)
        own = [each for feed, verdict in feeds if feed and (each := feed.verdict(verdict))]
        valid_for = max(self._stall_after or LEAST_LIMIT, _LEAST_VALID)
        valid_for = min(valid_for, _VALID_FOR) if is_watching else valid_for
        return Report(self._ledger.receipt.watcher, own, valid_for, is_watching)

    def stored(self, report: Report) -> None:
        """Raises StateError."""
        if self._failures > 1:
            log.info("report_recovered", sink=self._account.name)
        self._beat_at = time.monotonic() + report.valid_for / _BEATS
        self._failures, self._has_taken_leave = 0, not report.is_watching
        if self._reported != self._reaching:
            self._reported = self._reaching
            self._ledger.state.save_reported(self._ledger.id, self._reported, self._ledger.receipt)

    def failed(self, error: BaseException) -> None:
        self._failures += 1
        self._failures_at_the_end += self._monitor.is_concluded
        pause = backoff(self._failures_at_the_end or self._failures)
        self._retry_at = time.monotonic() + (min(pause, 1.0) if self._monitor.is_concluded else pause)
        if self._failures == 2:  # The first is as a rule a sink that is down, which opening it will say.
            message = f"Cannot tell {self._account.place} how the runs are doing: {explain(error)}"
            log.error("report_failing", message=message, sink=self._account.name)

    def hurry(self) -> None:
        self._retry_at = 0.0

    def start_anew(self) -> None:
        self._reported = 0
