"""Joins the scanners to the sinks: one scheduler, readers for each source, and a writer for each sink."""

from collections.abc import Sequence

from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.deliver.readers import Readers, Spawn
from tbwatch.deliver.scheduler import Scheduler
from tbwatch.deliver.writer import Writer
from tbwatch.scan.scanner import Scanner


class Delivery:
    def __init__(
        self, settings: Settings, scanners: Sequence[Scanner], accounts: Sequence[Account], spawn: Spawn
    ) -> None:
        self._scheduler = Scheduler(scanners, once=settings.once, patience=settings.drain_timeout)
        self.readers = [Readers(scanner, self._scheduler, spawn) for scanner in scanners]
        self.writers = [Writer(account, self._scheduler, settings) for account in accounts]

    def finish(self, patience: float, believe_at: float, grace: float) -> None:
        """Have the writers end once all that is listed is delivered.

        A doubt gets up to `patience` seconds to settle, and is believed from `believe_at` on.
        A source that is failing already gets `grace` seconds to heal.
        """
        self._scheduler.finish(believe_at, grace)
        for writer in self.writers:
            writer.finish(patience)
