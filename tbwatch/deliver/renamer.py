"""Which renamed runs a sink has not been told of, and when it may drop them."""

import math
import time
from itertools import islice

from tbwatch.deliver.account import Account
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.outlet import Outlet
from tbwatch.deliver.reporter import Reporter
from tbwatch.deliver.scheduler import Scheduler
from tbwatch.deliver.tries import Tries
from tbwatch.model import Rename, run_name
from tbwatch.scan.renames import Renamed

_AT_ONCE = 200
_LOOK_EVERY = 0.5
_REST_PER_LOOK = 20


class Renamer:
    """Each start tells of all that are known, since a repeat does no harm and mends a restored store."""

    def __init__(
        self, account: Account, outlet: Outlet, scheduler: Scheduler, reporter: Reporter | None
    ) -> None:
        self._account, self._outlet, self._scheduler, self._reporter = account, outlet, scheduler, reporter
        self._tries = Tries(account, "of renamed runs")
        self._told: set[Renamed] = set()
        self._look_at = 0.0
        self._is_at_the_end = False

    @property
    def due_at(self) -> float:
        return max(self._look_at, self._tries.next_at)

    def finish(self) -> bool:
        """Once the sink has all else. True after a last look has found nothing more to tell."""
        if not self._is_at_the_end:
            self._is_at_the_end, self._tries.next_at = True, 0.0
            self.look_now()
        return bool(self._look_at or self._tries.are_used_up or self._account.error)

    def look_now(self) -> None:
        """For any thread."""
        self._look_at = 0.0

    def start_anew(self) -> None:
        self._told.clear()
        self.look_now()

    def tell_if_due(self) -> bool:
        """False after a fault of the sink. Raises StateError."""
        if (began := time.monotonic()) < self.due_at:
            return True
        self._look_at, ledger = math.inf, self._account.ledger  # First, so that no `look_now` is missed.
        known = [(feed, each) for feed in ledger.feeds for each in feed.scanner.renames.known.values()]
        self._told &= {each for _, each in known}
        if not (untold := [(feed, each) for feed, each in known if each not in self._told]):
            return True
        self.look_now()
        if not (ready := list(islice((pair for pair in untold if self._let_go(*pair)), _AT_ONCE))):
            self._look_at = began + max(_LOOK_EVERY, _REST_PER_LOOK * (time.monotonic() - began))
            return True
        ledger.state.sync()
        renames = [Rename(feed.sent_as, run_name(each.old), run_name(each.new)) for feed, each in ready]
        assert self._account.traits.write_renames
        error = self._outlet.tell(self._account.traits.write_renames, renames)
        self._tries.note(error, is_at_the_end=self._is_at_the_end)
        if not error:
            self._told.update(each for _, each in ready)
            ledger.state.save_receipt(ledger.receipt)
        return not error

    def _let_go(self, feed: Feed, renamed: Renamed) -> bool:
        """The old cursors go before the sink is told, so that a run that gets its name back is sent whole."""
        if not (pairs := feed.scanner.renames.pairs(renamed.old, renamed.new)):
            return False
        for old, new in pairs:
            if (cursor := feed.saved_cursor(new)) is None:  # The sink leaves the new name out.
                self._told.add(renamed)
            if not cursor or not (cursor.offset >= old.size or cursor.has_read(new)):
                return False
        if self._reporter and not self._reporter.has_retired(
            feed.scanner.settings.name, run_name(renamed.old)
        ):
            return False
        return self._scheduler.forget(feed, renamed.old)
