"""One source's scanner: lists and polls its storage, and keeps its snapshot current."""

import math
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import closing

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.common.pulse import Pulse
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import StoreError
from tbwatch.model import FileInfo, parent
from tbwatch.scan.inventory import Inventory
from tbwatch.scan.logdir import Logdir
from tbwatch.scan.reports import Reporter, is_under_any, observer_of
from tbwatch.scan.schedule import Schedule
from tbwatch.state import State
from tbwatch.storage import open_storage
from tbwatch.storage.fetch import Fetcher
from tbwatch.storage.protocol import Listing, Storage
from tbwatch.telemetry.metrics import Metrics

log = structlog.get_logger()

_UPKEEP = 1.0  # How often sizes are saved, and at best how often failed listings are tried again.
_MOST_RETRIES = 100  # With more failed listings than this, they wait for the rescan.
_LOGDIR_POLL = 0.25
_REST_PER_LISTING = 4  # However many hints come, listing takes at most a fifth of the time.


def open_source(source: SourceSettings, metrics: Metrics) -> Storage:
    observer = observer_of(source.name, metrics)
    return open_storage(source.location, source.selection.runs, source.follow_symlinks, observer)


class Scanner:
    def __init__(
        self,
        settings: SourceSettings,
        storage: Storage,
        state: State,
        metrics: Metrics,
        *,
        once: bool,
        patience: float,
    ) -> None:
        """A last listing that may yet succeed is tried for `patience` seconds."""
        self.settings = settings
        self.storage = storage
        self.reporter = Reporter(settings.name, storage.locate, state, metrics)
        self.fetcher = Fetcher(storage)
        self.inventory = Inventory(settings, state, self.reporter)
        self.logdir = Logdir(settings, self.reporter, once=once)
        self.pulse = Pulse(f"The scanner of {settings.name}")
        self.started = threading.Event()  # The first listing was tried.
        self.finished = threading.Event()  # The last listing is published.
        self._once = once
        self._patience = patience
        self._schedule = Schedule(settings.interval, is_remote=storage.is_remote)
        remote_poll = min(settings.interval, settings.wait_for_logdir)
        self._logdir_poll = max(_LOGDIR_POLL, remote_poll) if storage.is_remote else _LOGDIR_POLL
        self._wake = threading.Event()
        self._finishing = self._stopping = False
        self._hints: deque[str] = deque()
        self._looks: deque[str] = deque()
        self._retries = 0
        self._retry_at = 0.0
        self._has_listed = False
        metrics.files.labels(settings.name).set_function(lambda: self.inventory.present)

    @property
    def is_complete(self) -> bool:
        """Whether the whole tree was listed. A daemon that is still waiting for it has missed nothing."""
        if self.logdir.is_missing:
            return self.finished.is_set() and not self._once and not self.logdir.gave_up
        return self.finished.is_set() and not self.reporter.unlisted()

    @property
    def is_failing(self) -> bool:
        return not self.logdir.is_missing and self.reporter.is_down

    def look(self, path: str) -> None:
        """Ask for a fresh look at one file, even after the last listing."""
        self._looks.append(path)
        self._wake.set()

    def finish(self) -> None:
        self._finishing = True
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self.finish()

    def run(self) -> None:
        self.pulse.beat()
        if not self._once:
            self._follow()
        self._list_last()
        self.inventory.save()
        self.finished.set()
        while not self._stopping:
            self._poll(_drain(self._looks))
            self.inventory.save()
            self._sleep(math.inf)

    def _list_last(self) -> None:
        give_up_at, failures = math.inf, 0
        while not self._stopping:
            errors = self._list_all().failures.values()
            if self._once and self.logdir.is_missing and not self.logdir.gave_up:
                self._sleep(self._logdir_poll)
            elif any(isinstance(error, StoreError) and error.may_pass for error in errors):
                give_up_at, failures = min(give_up_at, time.monotonic() + self._patience), failures + 1
                if time.monotonic() >= give_up_at:
                    return
                self._sleep(min(backoff(failures), give_up_at - time.monotonic()))
            else:
                return

    def _follow(self) -> None:
        rescan_at = upkeep_at = hints_at = 0.0
        with closing(self.storage.watch(self._hint)) as watch:
            while not (self._finishing or self.logdir.gave_up):
                now = time.monotonic()
                if watch.renew() or now >= rescan_at:
                    self._list_all()
                    rescan_at = time.monotonic() + self._time_to_rescan()
                elif self._hints and now >= hints_at:
                    self._list_hinted(_drain(self._hints))
                    hints_at = now + (1 + _REST_PER_LISTING) * (time.monotonic() - now)
                    rescan_at = min(rescan_at, time.monotonic() + self._time_to_rescan())
                self.started.set()
                self._poll(_drain(self._looks) | self._schedule.take_due(time.monotonic()))
                if now >= upkeep_at:
                    self.inventory.save()
                    self._retry_unlisted()
                    upkeep_at = now + _UPKEEP
                wake_at = min(
                    rescan_at, upkeep_at, self._schedule.next_due, hints_at if self._hints else math.inf
                )
                self._sleep(wake_at - time.monotonic())

    def _time_to_rescan(self) -> float:
        return min(self.settings.rescan, self._logdir_poll if self.logdir.is_missing else math.inf)

    def _retry_unlisted(self) -> None:
        unlisted, now = self.reporter.unlisted(), time.monotonic()
        if not unlisted or self.logdir.is_missing:
            self._retries, self._retry_at = 0, 0.0
        elif len(unlisted) <= _MOST_RETRIES and now >= self._retry_at:
            self._hints.extend(unlisted)
            self._retries += 1
            self._retry_at = now + backoff(self._retries + 3) if self.storage.is_remote else 0.0

    def _hint(self, directory: str) -> None:
        self._hints.append(directory)
        self._wake.set()

    def _sleep(self, seconds: float) -> None:
        self.pulse.wait(self._wake, seconds)

    def _list_all(self) -> Listing:
        self._hints.clear()
        began, polled = time.monotonic(), set[str]()

        def poll_meanwhile() -> None:
            """A long listing must not delay live runs, nor cost them their last flush in a drain."""
            self.pulse.beat()
            due = self._schedule.take_all() if self._finishing else self._schedule.take_due(time.monotonic())
            polled.update(self._poll(_drain(self._looks) | due))

        if self.storage.is_remote:
            self._schedule.take_due(began, ahead=True)  # The listing is their look.
        try:
            listing = self.storage.list("", poll_meanwhile)
        except FileNotFoundError:
            listing = Listing()
            self.logdir.note_missing()
        else:
            self.logdir.note_found()
            self.reporter.listed("", listing.failures)
            if not (self._has_listed or listing.files or listing.failures):
                self.logdir.note_empty()
        # What was polled meanwhile is newer than the listing, or about as new.
        gone = [
            path for path in self.inventory.absent_from(listing.files, listing.failures) if path not in polled
        ]
        self._update([file for file in listing.files if file.path not in polled], gone)
        self._has_listed |= not self.logdir.is_missing and "" not in listing.failures
        self.inventory.forget_long_gone()
        return listing

    def _list_hinted(self, directories: set[str]) -> None:
        if "" in directories:
            self._list_all()
            return
        files = []
        for top in sorted(top for top in directories if not is_under_any(parent(top), directories)):
            if self._finishing:  # The last listing covers the rest.
                break
            listing = self.storage.list(top, self.pulse.beat)
            files += listing.files
            if self.reporter.listed(top, listing.failures):
                self._hint("")
        self._update(files, [])

    def _poll(self, paths: Collection[str]) -> set[str]:
        """Returns the paths that it has news of."""
        if not paths:
            return set()
        listing = self.storage.poll(paths)
        found = {file.path for file in listing.files}
        missed = [path for path in paths if path not in found]
        gone = [path for path in missed if not is_under_any(path, listing.failures)]
        if self.storage.is_remote:  # There a poll is a listing already.
            self.reporter.polled(listing.failures.get(""))
        else:
            for path in missed:
                if not self.reporter.is_unlisted(path):
                    self._hint(parent(path))  # A listing finds its successor, or names the fault.
        self._update(listing.files, gone)
        return found.union(gone)

    def _update(self, files: list[FileInfo], gone: list[str]) -> None:
        changed = self.inventory.update(files, gone, watching=self._has_listed)
        now, wall_now = time.monotonic(), time.time()
        for file, gone_since, _ in changed:
            log.debug("file_seen", file=file.path, size=file.size, gone=gone_since is not None)
            if gone_since is not None:
                self._schedule.remove(file.path)
                self.reporter.read_done(file.path)
            elif not self._once:
                # An mtime can be days older than the write, so it is used only where nothing else is known.
                quiet = 0.0 if self._has_listed else max(0.0, wall_now - file.modified)
                self._schedule.changed(file.path, now - quiet, now)


def _drain(queue: deque[str]) -> set[str]:
    return {queue.popleft() for _ in range(len(queue))}
