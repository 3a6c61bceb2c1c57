"""One sink's rows in the state: its feeds' cursors, its store's id, and the receipt for its writes."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from tbwatch.config.settings import SinkSettings
from tbwatch.deliver.feed import Feed, HealthFeed
from tbwatch.errors import StateError, StoreWentBack
from tbwatch.scan.scanner import Scanner
from tbwatch.sinks.protocol import CountingSink, Sink, Traits, place_of
from tbwatch.state import HEALTH, State

log = structlog.get_logger()


class Ledger:
    def __init__(self, sink: Sink, settings: SinkSettings, scanners: Sequence[Scanner], state: State) -> None:
        self.state = state
        self.id = state.register_sink(settings.kind, sink.target, settings.name)
        self.receipt = state.receipt(self.id)
        kind_of_feed = HealthFeed if settings.kind == HEALTH else Feed
        self.feeds = [
            kind_of_feed(scanner, settings, self.id, Traits.of(sink), state) for scanner in scanners
        ]
        self.on_start_anew: Callable[[], None] = lambda: None
        self._is_users = settings.kind != HEALTH
        self._name = settings.name
        self._place = place_of(sink, settings.name)

    def adopt_store(self, store_id: str) -> None:
        """A store that is new gets everything again."""
        was_known = self.state.store_id(self.id) is not None
        if self.state.adopt_store(self.id, store_id):
            if was_known and self._is_users:
                message = f"{self._place} is another store than before, so it gets everything again."
                log.info("store_changed", message=message, sink=self._name)
            self.receipt.writes = 0
            self.on_start_anew()

    def compare_writes(self, sink: CountingSink) -> None:
        """The cursors go before the store takes the receipt's count, so that no crash can hide the gap."""
        receipt = sink.receipt = self.receipt
        # Cursors from before there were receipts get one now.
        receipt.starts_over |= not receipt.writes and any(self.state.has_progress(f.id) for f in self.feeds)
        try:
            sink.check_store()
        except StoreWentBack:
            self.refill_store()
            sink.check_store()
        if receipt.starts_over:
            self.save_receipt()

    def refill_store(self) -> None:
        """It has lost writes that it had confirmed."""
        self.state.forget_progress(self.id)
        message = (
            f"{self._place} has lost points that it had confirmed, as after a restore or a failover. "
            "It gets everything again, and keeps each point once. Those whose files are gone stay lost."
        )
        log.warning("store_went_back", message=message, sink=self._name)
        self.receipt.starts_over = True
        self.on_start_anew()

    def save_receipt(self) -> None:
        self.receipt.starts_over = False
        self.state.save_receipt(self.receipt)

    def end_reset(self) -> None:
        """It has been sent everything. From now on, a repeat may be of another watcher's points."""
        if self.receipt.was_reset and not any(feed.scanner.faults.unlisted() for feed in self.feeds):
            with suppress(StateError):  # The next commit meets it too.
                self.state.end_reset(self.id)
                self.receipt.was_reset = False
