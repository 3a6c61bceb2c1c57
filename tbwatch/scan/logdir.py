"""What is said of a log directory that is missing or empty, and how long it is waited for."""

import time

import structlog

from tbwatch.common.text import as_unicode
from tbwatch.config.settings import SourceSettings
from tbwatch.scan.faults import Faults

log = structlog.get_logger()


class Logdir:
    def __init__(self, settings: SourceSettings, faults: Faults, *, once: bool) -> None:
        self.gave_up = False  # It did not come in time.
        self._settings = settings
        self._place = as_unicode(settings.location.name)
        self._faults = faults
        self._once = once
        self._missing_since: float | None = None

    @property
    def is_missing(self) -> bool:
        return self._missing_since is not None

    def note_found(self) -> None:
        self._missing_since = None

    def note_missing(self) -> None:
        now, patience = time.monotonic(), self._settings.wait_for_logdir
        missing = f"The log directory {self._place} does not exist"
        if self._missing_since is None:
            self._missing_since = now
            if patience:
                message = f"{missing}. Waiting for it; check the path if it should be there."
            else:
                message = f"{missing}. Check the path, or wait for it with --wait-for-logdir."
            self._faults.missing(message, is_awaited=bool(patience))
        if not self.gave_up and now - self._missing_since >= patience:
            self.gave_up = True
            if patience:
                message = f"{missing} after {patience:g}s. Check the path, or raise --wait-for-logdir."
                log.error("logdir_missing", message=message, source=self._settings.name)

    def note_empty(self) -> None:
        runs = self._settings.selection.runs
        if runs.shard and runs.shard.total > 1:
            found = f"No run under {self._place} falls to shard {runs.shard.number}/{runs.shard.total}"
            remedy = "the other shards: with few runs, some have none"
        elif runs.include or runs.exclude:
            found = f"No run under {self._place} both passes the filters and has an event file"
            remedy = "--include-run and --exclude-run, which match a run's whole path below that directory"
        else:
            found = f"No file under {self._place} has 'tfevents' in its name"
            remedy = "that this is the trainer's log directory"
        if self._once:
            log.warning("no_event_files", message=f"{found}. Check {remedy}.", source=self._settings.name)
        else:
            message = f"{found} yet. If none comes, check {remedy}."
            log.info("no_event_files", message=message, source=self._settings.name)
