"""One source's scanner: lists and polls its storage, and tells of each file that changes."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import closing

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.common.pulse import Pulse
from tbwatch.errors import RemoteError
from tbwatch.events.decode import load_decoder
from tbwatch.model import FileInfo, parent
from tbwatch.scan.faults import Faults, is_under_any
from tbwatch.scan.finding_log import FindingLog
from tbwatch.scan.inventory import Entry, Inventory
from tbwatch.scan.logdir import Logdir
from tbwatch.scan.renames import Renames
from tbwatch.scan.schedule import Schedule
from tbwatch.scan.source import Source
from tbwatch.state import State
from tbwatch.storage.protocol import Listing
from tbwatch.telemetry.status import SourceStatus

log = structlog.get_logger()

_UPKEEP = 1.0  # How often sizes are saved, and at best how often failed listings are tried again.
_MOST_RETRIES = 100  # With more failed listings than this, they wait for the rescan.
_LOGDIR_POLL = 0.25
_REST_PER_LISTING = 4  # However many hints come, listing takes at most a fifth of the time.


class Scanner:
    def __init__(self, source: Source, state: State, *, once: bool, patience: float) -> None:
        """A last listing that may yet succeed is tried for `patience` seconds."""
        settings, storage = self.settings, self.storage = source.settings, source.storage
        self.decoder = load_decoder()
        self.faults = Faults(settings.name, storage.locate)
        self.finding_log = FindingLog(settings.name, storage.locate, state)
        self.inventory = Inventory(settings, state, self.finding_log)
        self.renames = Renames(settings.name, storage, state, self.inventory)
        self.logdir = Logdir(settings, self.faults, once=once)
        self.listeners: list[Callable[[list[Entry]], None]] = []
        self.on_listing: Callable[[Listing, bool], None] = lambda listing, is_whole: None
        self.pulse = Pulse(f"The scanner of {settings.name}")
        self.reader_pulses: set[Pulse] = set()
        self.started = threading.Event()  # The first listing was tried.
        self.finished = threading.Event()  # The last listing is handed on.
        self.has_turned = False  # Its path is a link that now leads to another source.
        self.missed: set[str] = set()  # By a poll. The next listing tells a deleted file from a moved one.
        self._requests = source.requests
        self._once = once
        self._patience = patience
        self._schedule = Schedule(settings.interval, storage.longest_pause)
        self._logdir_poll = max(
            _LOGDIR_POLL, min(settings.interval, settings.wait_for_logdir, storage.longest_pause)
        )
        self._wake = threading.Event()
        self._finishing = self._stopping = False
        self._hints: deque[str] = deque()
        self._looks: deque[str] = deque()
        self._retries = 0
        self._retry_at = 0.0
        self._has_listed = False

    @property
    def pulses(self) -> list[Pulse]:
        return [self.pulse, *self.reader_pulses.copy()]

    def status(self, hung_after: float) -> SourceStatus:
        return SourceStatus(
            self.settings,
            files=self.inventory.present,
            is_missing=self.logdir.is_missing,
            is_hung=any(pulse.stuck_for() > hung_after for pulse in self.pulses),
            is_listed=self.is_complete,
            faults=self.faults.messages(),
            requests=dict(self._requests),
            damaged_bytes=self.finding_log.damaged_bytes,
            out_of_order_writes=self.finding_log.out_of_order_writes,
        )

    @property
    def is_complete(self) -> bool:
        """Whether the whole tree was listed. A daemon that is still waiting for it has missed nothing."""
        if self.logdir.is_missing:
            return self.finished.is_set() and not self._once and not self.logdir.gave_up
        return self.finished.is_set() and not self.has_gaps

    @property
    def has_gaps(self) -> bool:
        """Whether a part of the tree that is there cannot be listed."""
        return not self.logdir.is_missing and bool(self.faults.unlisted())

    @property
    def is_failing(self) -> bool:
        return not self.logdir.is_missing and self.faults.is_down

    @property
    def has_looked(self) -> bool:
        """Whether it can see the log directory, and is not behind with the looks that were asked for."""
        is_prompt = not (self._looks or self.missed) and self.pulse.stuck_for() < _UPKEEP / 2
        return (self.finished.is_set() or (self.started.is_set() and is_prompt)) and not self.faults.is_down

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
            elif any(isinstance(error, RemoteError) and error.may_pass for error in errors):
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
        unlisted, now = self.faults.unlisted(), time.monotonic()
        if not unlisted or self.logdir.is_missing:
            self._retries, self._retry_at = 0, 0.0
        elif len(unlisted) <= _MOST_RETRIES and now >= self._retry_at:
            self._hints.extend(unlisted)
            self._retries += 1
            self._retry_at = now + min(backoff(self._retries + 3), self.storage.longest_pause)

    def _hint(self, directory: str) -> None:
        self._hints.append(directory)
        self._wake.set()

    def _sleep(self, seconds: float) -> None:
        self.pulse.wait(self._wake, seconds)

    def _list_all(self) -> Listing:
        self._hints.clear()
        began, polled, missed = time.monotonic(), set[str](), self.missed.copy()

        def poll_meanwhile() -> None:
            """A long listing must not delay live runs, nor cost them their last flush in a drain."""
            self.pulse.beat()
            due = self._schedule.take_all() if self._finishing else self._schedule.take_due(time.monotonic())
            polled.update(self._poll(_drain(self._looks) | due))

        self._schedule.take_due(began, ahead=True)  # The listing is their look.
        try:
            listing = self.storage.list("", poll_meanwhile)
        except FileNotFoundError:
            listing = Listing()
            self.logdir.note_missing()
        else:
            self.has_turned |= listing.has_turned
            self.inventory.disown(listing.repeats)
            self.logdir.note_found()
            self.faults.listed("", listing.failures)
            if not (self._has_listed or listing.files or listing.failures):
                self.logdir.note_empty()
            self.on_listing(listing, True)
        # What was polled meanwhile is newer than the listing, or about as new.
        gone = missed.difference(file.path for file in listing.files)
        gone |= set(self.inventory.absent_from(listing.files, listing.failures)) - polled
        # A run that was renamed during the listing may be in it twice.
        gone.update(self._ask_about(set(self.renames.possible_origins(listing.files)) - gone)[1])
        polled |= gone
        self._update([file for file in listing.files if file.path not in polled], sorted(gone))
        self.missed -= missed
        self._has_listed |= not self.logdir.is_missing and "" not in listing.failures
        self.inventory.forget_long_gone()
        self.inventory.fresh.clear()  # What has been seen beside its original is a copy.
        self.renames.update(self.pulse.beat)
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
            self.on_listing(listing, False)
            if self.faults.listed(top, listing.failures):
                self._hint("")
        # At once, or a renamed run would for a moment be two, or be lost.
        _, gone = self._ask_about(self.renames.possible_origins(files))
        self._update(files, gone)

    def _poll(self, paths: Collection[str]) -> set[str]:
        """Returns the paths that it has news of."""
        files, gone = self._ask_about([path for path in paths if path not in self.missed])
        if gone and not (self._once or self._finishing):
            self.missed.update(gone)
            self._hint("")
        self._update(files, [path for path in gone if path not in self.missed])
        return {file.path for file in files}.union(gone)

    def _ask_about(self, paths: Collection[str]) -> tuple[list[FileInfo], list[str]]:
        """Those that are there, perhaps with others, and those that are gone."""
        if not paths:
            return [], []
        listing = self.storage.poll(paths)
        found = {file.path for file in listing.files}
        gone = [path for path in paths if path not in found and not is_under_any(path, listing.failures)]
        self.faults.polled(listing.failures.get(""))
        for directory in listing.to_list:
            if not self.faults.is_unlisted(directory):
                self._hint(directory)
        return listing.files, gone

    def _update(self, files: list[FileInfo], gone: list[str]) -> None:
        if not (changed := self.inventory.update(files, gone, watching=self._has_listed)):
            return
        if self.inventory.has_other_members:
            self.renames.update(self.pulse.beat)
            changed = [
                entry for entry in changed if self.inventory.get(entry.file.path)
            ]  # It may forget some.
        now, wall_now, changes = time.monotonic(), time.time(), {}
        for file, gone_since, *_ in changed:
            if gone_since is not None:
                self._schedule.remove(file.path)
                self.faults.read_done(file.path)
            elif not self._once:
                # An mtime can be days older than the write, so it is used only where nothing else is known.
                changes[file.path] = now if self._has_listed else now - max(0.0, wall_now - file.modified)
        self._schedule.changed(changes, now)
        for listener in self.listeners:
            listener(changed)
        if log.is_enabled_for(logging.DEBUG):
            for file, gone_since, *_ in changed:
                log.debug("file_seen", file=file.path, size=file.size, gone=gone_since is not None)


def _drain(queue: deque[str]) -> set[str]:
    return {queue.popleft() for _ in range(len(queue))}
