"""One source's scanner: lists and polls its storage, and keeps its snapshot current."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing

import structlog

from tbwatch.config.settings import SourceSettings
from tbwatch.errors import explain
from tbwatch.inventory import Inventory
from tbwatch.model import FileInfo, parent
from tbwatch.reports import Reporter, is_under_any
from tbwatch.schedule import Schedule
from tbwatch.state import State
from tbwatch.storage import open_storage
from tbwatch.storage.protocol import Listing, Storage
from tbwatch.telemetry.metrics import CountedStorage, Metrics

log = structlog.get_logger()

_UPKEEP = 1.0  # How often sizes are saved and failed listings are tried again.
_MOST_RETRIES = 100  # With more failed listings than this, they wait for the rescan.
_LOGDIR_POLL = 0.25
_REST_PER_LISTING = 4  # However many hints come, listing takes at most a fifth of the time.


class Scanner:
    def __init__(self, settings: SourceSettings, state: State, metrics: Metrics, *, once: bool) -> None:
        storage = open_storage(settings.location, settings.selection.runs, settings.follow_symlinks)
        self.settings = settings
        self.storage: Storage = CountedStorage(storage, metrics, settings.name)
        self.reporter = Reporter(settings.name, storage.locate, state, metrics)
        self.inventory = Inventory(settings, state, self.reporter)
        self.started = threading.Event()  # The first listing was tried.
        self.finished = threading.Event()  # The last listing is published.
        self.gave_up = False  # The log directory did not come in time.
        self._once = once
        self._schedule = Schedule(settings.interval)
        self._wake = threading.Event()
        self._finishing = self._stopping = False
        self._hints: deque[str] = deque()
        self._looks: deque[str] = deque()
        self._missing_since: float | None = None
        self._has_listed = False
        metrics.files.labels(settings.name).set_function(lambda: self.inventory.present)

    @property
    def is_complete(self) -> bool:
        """Whether the whole tree was listed. A daemon that is still waiting for it has missed nothing."""
        if self._missing_since is not None:
            return not self._once and not self.gave_up
        return self.finished.is_set() and not self.reporter.unlisted()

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
        if not self._once:
            self._follow()
        self._list_all()
        while self._once and self._missing_since is not None and not (self.gave_up or self._finishing):
            self._sleep(_LOGDIR_POLL)
            self._list_all()
        self.inventory.save()
        self.finished.set()
        while not self._stopping:
            self._poll(_drain(self._looks))
            self.inventory.save()
            self._sleep(math.inf)

    def _follow(self) -> None:
        rescan_at = upkeep_at = poll_at = hints_at = 0.0
        with closing(self.storage.watch(self._hint)) as watch:
            while not (self._finishing or self.gave_up):
                now = time.monotonic()
                if watch.renew() or now >= rescan_at or self._missing_since is not None:
                    self._list_all()
                    rescan_at = time.monotonic() + self.settings.rescan
                elif self._hints and now >= hints_at:
                    self._list_hinted(_drain(self._hints))
                    hints_at = now + (1 + _REST_PER_LISTING) * (time.monotonic() - now)
                self.started.set()
                due = _drain(self._looks)
                if now >= poll_at:
                    due.update(self._schedule.take_due(now))
                    poll_at = now + self.settings.interval
                self._poll(due)
                if now >= upkeep_at:
                    self.inventory.save()
                    if len(unlisted := self.reporter.unlisted()) <= _MOST_RETRIES:
                        self._hints.extend(unlisted)
                    upkeep_at = now + _UPKEEP
                wake_at = min(rescan_at, upkeep_at, max(poll_at, self._schedule.next_due))
                if self._missing_since is not None:
                    wake_at = min(wake_at, now + _LOGDIR_POLL)
                elif self._hints:
                    wake_at = min(wake_at, hints_at)
                self._sleep(wake_at - time.monotonic())

    def _hint(self, directory: str) -> None:
        self._hints.append(directory)
        self._wake.set()

    def _sleep(self, seconds: float) -> None:
        self._wake.wait(min(seconds, threading.TIMEOUT_MAX))
        self._wake.clear()

    def _list_all(self) -> None:
        self._hints.clear()
        try:
            listing = self._list("")
        except FileNotFoundError:
            self._note_missing()
            self._update([], self.inventory.absent_from([], ()))
        else:
            if not (self._has_listed or listing.files or listing.failures):
                self._note_empty()
            self._update(listing.files, self.inventory.absent_from(listing.files, listing.failures))
            self._has_listed |= "" not in listing.failures
        self.inventory.forget_long_gone()

    def _list_hinted(self, directories: set[str]) -> None:
        if "" in directories:
            self._list_all()
            return
        tops = [top for top in sorted(directories) if not is_under_any(parent(top), directories)]
        self._update([file for top in tops for file in self._list(top).files], [])

    def _list(self, top: str) -> Listing:
        try:
            listing = self.storage.list(top)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not top:
                raise
            listing = Listing(failures={top: error})
        if not top:
            if self._missing_since is not None:
                self.reporter.listed("", {})  # Whatever is wrong now is news.
            self._missing_since = None
        messages = {
            path: f"Cannot list {self.storage.locate(path)}: {explain(error)}"
            for path, error in listing.failures.items()
        }
        if self.reporter.listed(top, messages) and top:
            self._hint("")
        return listing

    def _poll(self, paths: Iterable[str]) -> None:
        files, gone = [], []
        for path in paths:
            try:
                files.append(self.storage.stat(path))
            except OSError as error:
                if isinstance(error, FileNotFoundError):
                    gone.append(path)
                if not self.reporter.is_unlisted(path):
                    self._hint(parent(path))  # A listing finds its successor, or names the fault.
        self._update(files, gone)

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

    def _note_missing(self) -> None:
        now, patience = time.monotonic(), self.settings.wait_for_logdir
        missing = f"The log directory {self.storage.locate('')} does not exist"
        if self._missing_since is None:
            self._missing_since = now
            if patience:
                self.reporter.awaiting(f"{missing}. Waiting for it; check the path if it should be there.")
            else:
                self.reporter.listed(
                    "", {"": f"{missing}. Check the path, or wait for it with --wait-for-logdir."}
                )
        if not self.gave_up and now - self._missing_since >= patience:
            self.gave_up = True
            if patience:
                message = f"{missing} after {patience:g}s. Check the path, or raise --wait-for-logdir."
                log.error("logdir_missing", message=message, source=self.settings.name)

    def _note_empty(self) -> None:
        root, runs = self.storage.locate(""), self.settings.selection.runs
        if runs.include or runs.exclude:
            found = f"No run under {root} both passes the filters and has an event file"
            remedy = "--include-run and --exclude-run, which match a run's whole path below that directory"
        else:
            found = f"No file under {root} has 'tfevents' in its name"
            remedy = "that this is the trainer's log directory"
        if self._once:
            log.warning("no_event_files", message=f"{found}. Check {remedy}.", source=self.settings.name)
        else:
            message = f"{found} yet. If none comes, check {remedy}."
            log.info("no_event_files", message=message, source=self.settings.name)


def _drain(queue: deque[str]) -> set[str]:
    return {queue.popleft() for _ in range(len(queue))}
