"""Joins the scanners to the sinks: one scheduler, readers for each source, and a writer for each sink."""

from collections.abc import Sequence
from functools import partial

from tbwatch.common.background import Spawn
from tbwatch.config.settings import Settings, SinkSettings
from tbwatch.deliver.account import Account
from tbwatch.deliver.feed import HealthFeed
from tbwatch.deliver.ledger import Ledger
from tbwatch.deliver.readers import Readers
from tbwatch.deliver.scheduler import Scheduler
from tbwatch.deliver.writer import Writer
from tbwatch.health.monitor import Monitor
from tbwatch.scan.scanner import Scanner
from tbwatch.state import HEALTH, State


class Health:
    """The judge of runs as one more sink, with cursors of its own. It is in no status."""

    def __init__(self, monitor: Monitor, scanners: Sequence[Scanner], state: State) -> None:
        settings = SinkSettings(HEALTH, "", "health")
        self.monitor = monitor
        self.account = Account(monitor, settings, Ledger(monitor, settings, scanners, state))
        self.account.ledger.adopt_store(monitor.database.id)
        self._feeds = {feed.scanner.settings.name: feed for feed in self.account.ledger.feeds}
        monitor.lacking = self._lacking
        for source, feed in self._feeds.items():
            assert isinstance(feed, HealthFeed)
            feed.on_configs = partial(monitor.hear, source)

    def _lacking(self, source: str) -> set[str]:
        """While the state's disk is full nothing more will come, and a crash must still be told."""
        return set() if self.account.error else set(self._feeds[source].lacking)


class Delivery:
    def __init__(
        self,
        settings: Settings,
        scanners: Sequence[Scanner],
        accounts: Sequence[Account],
        spawn: Spawn,
        health: Health | None = None,
    ) -> None:
        self._scheduler = Scheduler(scanners, once=settings.once, patience=settings.drain_timeout)
        self.readers = [Readers(scanner, self._scheduler, spawn) for scanner in scanners]
        monitor = health.monitor if health else None
        self.writers = [Writer(account, self._scheduler, settings, monitor) for account in accounts]
        self.health_writer = Writer(health.account, self._scheduler, settings, None) if health else None
        self.all_writers = [*self.writers, *filter(None, [self.health_writer])]
        # After the scheduler, so that a file which the judge knows of is also known to be unread.
        if monitor:
            monitor.listen(spawn)

    def finish(self, patience: float, believe_at: float, grace: float) -> None:
        """Have the writers end once all that is listed is delivered.

        A doubt gets up to `patience` seconds to settle, and is believed from `believe_at` on.
        A source that is failing already gets `grace` seconds to heal.
        """
        self._scheduler.finish(believe_at, grace)
        for writer in self.all_writers:
            writer.finish(patience)
