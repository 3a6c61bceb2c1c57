"""Which verdicts and hyperparameters a sink lacks, and when it next hears that the watcher is there."""

import math
import time

from tbwatch.analysis.facts import LEAST_LIMIT
from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.deliver.feed import AboutARun
from tbwatch.deliver.outlet import Outlet
from tbwatch.deliver.tries import Tries
from tbwatch.health.monitor import Monitor
from tbwatch.verdict import Report, Verdict

_VALID_FOR = 120.0
_LEAST_VALID = 2.0
_BEATS = 4  # Within that time.


class Reporter:
    """A report that fails is tried again later, and holds up no point."""

    def __init__(self, account: Account, outlet: Outlet, monitor: Monitor, settings: Settings) -> None:
        self._account, self._ledger, self._outlet, self._monitor = account, account.ledger, outlet, monitor
        self._feeds = {feed.scanner.settings.name: feed for feed in self._ledger.feeds}
        self._once, self._stall_after = settings.once, settings.stall_after
        self._reported = self._ledger.state.reported(self._ledger.id)
        self._tries = Tries(account, "how the runs are doing")
        self._beat_at = 0.0
        self._has_taken_leave = False
        self._is_unheard = False  # Some hyperparameters were passed over, so the state stays before them.

    @property
    def due_at(self) -> float:
        monitor = self._monitor
        if self._reported < monitor.database.revision:
            return self._tries.next_at
        if not monitor.has_running or self._has_taken_leave or self._once:
            return math.inf
        return max(0.0 if monitor.is_concluded else self._beat_at, self._tries.next_at)

    @property
    def is_done(self) -> bool:
        """At the end. Only if no later start can make up for it is a sink that is down waited for."""
        if self._account.error and not self._monitor.is_last_word:
            return self._monitor.is_concluded or not self._monitor.keeping
        is_hopeless = self._tries.are_used_up and not self._account.error
        return self._monitor.is_concluded and (self.due_at == math.inf or is_hopeless)

    @property
    def _is_heard(self) -> bool:
        """A server of an earlier release ignores hyperparameters. It gets them once it is upgraded."""
        return getattr(self._account.sink, "takes_hparams", True)

    def has_retired(self, source: str, run: str) -> bool:
        """Whether the sink has had the last that will be said of a run that was renamed."""
        revision = self._monitor.retired_at.get((source, run))
        return revision is not None and self._reported >= revision

    def tell_if_due(self) -> bool:
        """False after a fault of the sink. Raises StateError."""
        if self._is_unheard and self._is_heard:
            self._reported, self._is_unheard = self._ledger.state.reported(self._ledger.id), False
        if time.monotonic() < self.due_at:
            return True
        traits, error, was_heard = self._account.traits, None, self._is_heard
        is_watching = not (self._once or self._monitor.is_concluded)
        changes = self._monitor.database.changes_after(self._reported)
        hparams, report = self._own(changes.hparams), self._report(self._own(changes.verdicts), is_watching)
        # First, so that a run's folder is not listed for a moment.
        if traits.write_hparams and hparams and was_heard:
            error = self._outlet.tell(traits.write_hparams, hparams)
        if traits.write_report and not error:
            error = self._outlet.tell(traits.write_report, report, is_a_write=bool(report.verdicts))
        self._tries.note(error, is_at_the_end=self._monitor.is_concluded)
        if error:
            return False
        self._beat_at, self._has_taken_leave = time.monotonic() + report.valid_for / _BEATS, not is_watching
        before, self._reported = self._reported, changes.revision
        self._is_unheard |= bool(hparams) and not (was_heard and self._is_heard)
        if self._reported != before and not self._is_unheard:
            self._ledger.state.save_reported(self._ledger.id, self._reported, self._ledger.receipt)
        return True

    def hurry(self) -> None:
        self._tries.next_at = 0.0

    def start_anew(self) -> None:
        self._reported = 0

    def _own(self, changed: list[AboutARun]) -> list[AboutARun]:
        feeds = ((self._feeds.get(each.source), each) for each in changed)
        return [own for feed, each in feeds if feed and (own := feed.own(each))]

    def _report(self, verdicts: list[Verdict], is_watching: bool) -> Report:
        valid_for = max(self._stall_after or LEAST_LIMIT, _LEAST_VALID)
        valid_for = min(valid_for, _VALID_FOR) if is_watching else valid_for
        return Report(self._ledger.receipt.watcher, verdicts, valid_for, is_watching)
