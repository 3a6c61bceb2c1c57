"""Says which file is read next, and for which sinks. It has no thread: scanners, readers and writers call it.

Sinks that are level in a file share one read. So a backlog is read as fast as the slowest of them takes it,
unless that one is down or very slow. Then it is left behind, and reads for itself until it is level again.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tbwatch.deliver.errand import Errand, Reading
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.inbox import Inbox, Lane, Piece
from tbwatch.deliver.queue import FeedQueue, next_in
from tbwatch.deliver.tailed import Phase, Place
from tbwatch.deliver.tailing import Tailing
from tbwatch.model import Cursor, FileInfo
from tbwatch.scan.inventory import Entry
from tbwatch.scan.scanner import Scanner

_LEAST_COST = 1024  # Of a step, however few bytes it reads.
_SMALL = 64 << 10  # A live run's read of less than this waits for no sink.
_LOOK_AGAIN = 0.25  # At a sink that is waited for.
_LANES = tuple(Lane)


class Peek(NamedTuple):
    """A look at the first record of a file that a sink cannot take now, to know later if it was replaced."""

    place: Place
    file: FileInfo


class Scheduler:
    def __init__(self, scanners: Sequence[Scanner], *, once: bool, patience: float) -> None:
        self.wake_readers: dict[Scanner, Callable[[], None]] = {}
        self._tailings = {scanner: Tailing(scanner, once=once, patience=patience) for scanner in scanners}
        self._feeds: dict[Inbox, Sequence[Feed]] = {}
        self._once = once
        self._waits_for_sinks = True
        self._lock = threading.Lock()
        for scanner in scanners:
            scanner.listeners.append(partial(self._listed, scanner))

    def add_sink(self, feeds: Sequence[Feed], gathers_for: float, rests_for: float) -> Inbox:
        self._feeds[inbox := Inbox(gathers_for, rests_for)] = feeds
        for feed in feeds:
            self._tailings[feed.scanner].queues[feed] = FeedQueue(feed, inbox)
        return inbox

    def finish(self, believe_at: float, grace: float) -> None:
        """Doubts are believed from `believe_at` on, and a failing source gets `grace` seconds more."""
        with self._lock:
            self._waits_for_sinks = self._once  # A daemon's drain is short, and a slow sink would use it up.
            for inbox in self._feeds:
                inbox.gathers_for = inbox.rests_for = 0.0
            for tailing in self._tailings.values():
                tailing.finish(believe_at, time.monotonic() + grace)
                for queue in tailing.queues.values():
                    queue.rests_until = 0.0
        self._wake_all()

    # For scanners

    def _listed(self, scanner: Scanner, entries: list[Entry]) -> None:
        with self._lock:
            self._tailings[scanner].listed(entries, time.monotonic())
        self.wake_readers[scanner]()

    # For readers

    def next_errand(self, scanner: Scanner) -> Errand | Peek | float:
        """Or else how long there will be none, unless the readers are woken."""
        with self._lock:
            tailing, now = self._tailings[scanner], time.monotonic()
            if now >= tailing.next_timer:
                tailing.run_timers(now)
            wake_at = tailing.next_timer
            for lane in _LANES:
                for feed, queue in tailing.queues.items():
                    if now < queue.rests_until and lane is Lane.LIVE:
                        wake_at = min(wake_at, queue.rests_until)
                    elif (place := queue.first(lane)) and queue.inbox.has_room(feed, lane):
                        if errand := self._start(tailing, place, lane, now):
                            return errand
                        wake_at = min(wake_at, now + _LOOK_AGAIN)
            for queue in tailing.queues.values():
                queue.inbox.flush()
                if queue.inbox.rests_for:
                    queue.rest(now)
                if place := queue.next_to_peek_at():
                    return Peek(place, place.tailed.file)
            return wake_at - now

    def hand_in(self, errand: Errand, outcome: list[Reading] | OSError) -> None:
        with self._lock:
            if isinstance(outcome, OSError):
                self._tailings[errand.scanner].failed(errand, outcome, time.monotonic())
            else:
                self._tailings[errand.scanner].read(errand, outcome, time.monotonic())
        errand.done.release()

    def peeked(self, peek: Peek, head: bytes) -> None:
        place, file = peek
        with self._lock:
            if place.phase is Phase.QUEUED:
                place.cursor = place.cursor.aware_of(head, file.size)
                self._save_awareness(place)

    def _start(self, tailing: Tailing, first: Place, lane: Lane, now: float) -> Errand | None:
        """None while a sink that is level with the first is worth waiting for."""
        scanner, file = tailing.scanner, first.tailed.file
        unread, window = file.size - first.cursor.offset, scanner.storage.window
        places, is_small = [], lane is Lane.LIVE and unread < _SMALL
        for feed, place in first.tailed.places.items():
            if is_small and now < tailing.queues[feed].rests_until:
                continue
            if place is first or (next_in(place.feed_run) is place and place.is_level_with(first)):
                inbox = tailing.queues[feed].inbox
                if place is first or inbox.has_room(feed, lane):
                    places.append(place)
                elif self._waits_for_sinks and inbox.keeps_up(now) and not (is_small and inbox.is_open):
                    return None
        cost, is_last = max(_LEAST_COST, min(window, unread)), unread <= window
        (done := threading.Lock()).acquire()
        after = []
        for place in places:
            queue, feed_run = tailing.queues[place.feed], place.feed_run
            queue.start(place, is_last=is_last)
            queue.inbox.held[place.feed, lane] += cost
            if feed_run.last_read and feed_run.last_read.locked():
                after.append(feed_run.last_read)
            feed_run.last_read, place.goal = done, place.goal or file.size
        clock = tailing.clock(file, now)
        return Errand(scanner, file, places, clock, lane, cost, is_last, after, done)

    # For writers

    def take(self, inbox: Inbox) -> list[Piece]:
        with self._lock:
            return inbox.take()

    def wake_for(self, inbox: Inbox) -> None:
        """It has more room."""
        for feed in self._feeds[inbox]:
            if self._queue(feed).under_way:
                self.wake_readers[feed.scanner]()

    def stored(self, inbox: Inbox, cursors: Mapping[Place, Cursor]) -> None:
        with self._lock:
            for place, cursor in cursors.items():
                place.stored = inbox.unsaved[place] = cursor
                place.count_lag()

    def saved(self, inbox: Inbox, cursors: Mapping[Place, Cursor]) -> None:
        with self._lock:
            now = time.monotonic()
            for place, cursor in cursors.items():
                if inbox.unsaved.get(place) is cursor:
                    del inbox.unsaved[place]
                self._tailings[place.feed.scanner].drop_if_quiet(place.tailed, now)

    def note_sink(self, inbox: Inbox, *, is_open: bool, is_failing: bool) -> None:
        if (inbox.is_open, inbox.is_failing) == (is_open, is_failing):
            return
        with self._lock:
            if is_failing and not inbox.is_failing:
                for feed in self._feeds[inbox]:
                    for place in self._tailings[feed.scanner].lacked_by(feed):
                        self._save_awareness(place)
                        self._queue(feed).peek_later(place)
            inbox.is_open, inbox.is_failing = is_open, is_failing
        self._wake_all()

    def start_anew(self, inbox: Inbox) -> None:
        with self._lock:
            inbox.clear()
            for feed in self._feeds[inbox]:
                self._tailings[feed.scanner].start_anew(feed, time.monotonic())
        self._wake_all()

    def forget(self, feed: Feed, directory: str) -> bool:
        with self._lock:
            return self._tailings[feed.scanner].forget(feed, directory)

    def expects_more(self, inbox: Inbox) -> bool:
        """Whether a read is under way or worth another try, in a source that has not failed for too long."""
        with self._lock:
            for feed in self._feeds[inbox]:
                retries = self._tailings[feed.scanner].retries
                is_reading = self._queue(feed).under_way or retries.may_heal(feed.lacking)
                if is_reading and time.monotonic() < retries.give_up_at:
                    return True
            return bool(inbox.pieces)

    def has_doubts(self, inbox: Inbox) -> bool:
        with self._lock:
            return any(place.doubt for feed in self._feeds[inbox] for place in self._queue(feed).waiting)

    def _save_awareness(self, place: Place) -> None:
        """So that a later start, too, can tell how much a replaced file has lost."""
        if (aware := place.stored.aware_of(place.cursor.head, place.cursor.size)) != place.stored:
            self._queue(place.feed).inbox.unsaved[place] = aware

    def _queue(self, feed: Feed) -> FeedQueue:
        return self._tailings[feed.scanner].queues[feed]

    def _wake_all(self) -> None:
        for wake in self.wake_readers.values():
            wake()
