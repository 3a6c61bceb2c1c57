"""The tailed files of one source, and what becomes of each place after a listing, a read or a wait.

All of it runs under the scheduler's lock.
"""

import math
import time
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count

from tbwatch.deliver.errand import Errand, Reading
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.queue import FeedQueue
from tbwatch.deliver.retries import Retries
from tbwatch.deliver.tailed import FeedRun, Phase, Place, TailedFile, TailedRun
from tbwatch.events import findings
from tbwatch.events.tail import Clock, Damage, Mismatch, Next
from tbwatch.model import Cursor, FileInfo
from tbwatch.scan.inventory import Entry
from tbwatch.scan.scanner import Scanner

_QUIET_AFTER = 10.0  # A file that has grown stays in memory for once or twice as long.


class Tailing:
    def __init__(self, scanner: Scanner, *, once: bool, patience: float) -> None:
        self.scanner = scanner
        self.queues: dict[Feed, FeedQueue] = {}
        self.retries = Retries(scanner, patience)
        self._once = once
        self._files: dict[str, TailedFile] = {}
        self._runs: dict[str, TailedRun] = {}
        self._timers: list[tuple[float, int, Place]] = []  # A heap.
        self._turns = count(1)
        self._drop_quiet_at = 0.0
        self._is_finishing = False
        self._believe_at = math.inf

    @property
    def next_timer(self) -> float:
        return min(self._timers[0][0] if self._timers else math.inf, self._drop_quiet_at or math.inf)

    def clock(self, file: FileInfo, now: float) -> Clock:
        settle = 0.0 if now >= self._believe_at else self.scanner.settings.settle
        # A daemon has time to see for itself. A single pass trusts the storage's clock.
        return Clock(now, settle, max(0.0, time.time() - file.modified) if self._once else 0.0)

    def lacked_by(self, feed: Feed) -> Iterator[Place]:
        return (self._files[path].places[feed] for path in list(feed.lacking))

    def listed(self, entries: Iterable[Entry], now: float) -> None:
        turn = next(self._turns)
        for entry in entries:
            file = entry.file
            if tailed := self._files.get(file.path) or self._begin(file, now):
                self._update(tailed, entry, turn, now)
                self._drop_quiet_at = self._drop_quiet_at or now + _QUIET_AFTER

    def start_anew(self, feed: Feed, now: float) -> None:
        """Its cursors were taken out of the state."""
        feed.start_anew()
        self.queues[feed] = FeedQueue(feed, self.queues[feed].inbox)
        for run in self._runs.values():
            run.feeds.pop(feed, None)
        for tailed in self._files.values():
            if old := tailed.places.pop(feed, None):
                old.phase = Phase.DONE
                self._place(tailed, feed, Cursor())
        self.listed(self.scanner.inventory.entries(), now)

    def forget(self, feed: Feed, directory: str) -> bool:
        """Its progress in a run that is gone. False if that is back, or some of it is still on its way."""
        files, run = self.scanner.inventory.gone_directory(directory), self._runs.get(directory)
        places = [place for each in run.files.values() if (place := each.places.get(feed))] if run else []
        if not files or any(
            not place.is_settled or place in self.queues[feed].inbox.unsaved for place in places
        ):
            return False
        feed.state.forget_run(feed.id, files[0].run, (file.path for file in files))
        for place in places:
            place.cursor = place.sent = place.stored = Cursor()
            place.feed_run.declarations = None
        return True

    def finish(self, believe_at: float, give_up_at: float) -> None:
        """Everything that waits gets another try now. From `believe_at` on, a doubt need not settle."""
        self._is_finishing, self._believe_at = True, believe_at
        self.retries.finish(give_up_at)
        self._try_now(self._files)

    def run_timers(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            at, _, place = heappop(self._timers)
            if place.phase is Phase.WAITING and place.not_before == at:
                self.queues[place.feed].add(place)
        if self._drop_quiet_at and now >= self._drop_quiet_at:
            for tailed in list(self._files.values()):
                self.drop_if_quiet(tailed, now)
            self._drop_quiet_at = now + _QUIET_AFTER if self._files else 0.0

    def read(self, errand: Errand, readings: list[Reading], now: float) -> None:
        turn = next(self._turns)
        if worth_trying := self.retries.succeeded(errand.file.path, now):
            self._try_now(worth_trying)
        for place, (step, piece, declarations) in zip(errand.places, readings, strict=True):
            if not self._release(place, errand):
                continue
            queue, tailed = self.queues[place.feed], place.tailed
            place.feed_run.declarations = declarations
            place.advance(step, now)
            if piece.batches or step.cursor != place.sent:
                place.sent = step.cursor
                queue.inbox.put(piece, now)
            if tailed.gone_since is not None:
                self._give_up(place, tailed.gone_since)
            elif step.next is Next.GO_ON or tailed.file is not errand.file:
                if place.goal < tailed.file.size and (
                    step.next is Next.REST or place.goal <= step.cursor.offset
                ):
                    place.turn, place.goal = turn, 0
                queue.add(place)
            elif step.next is Next.WAIT:
                self._await_settling(place, errand.clock)
            else:
                self._rest(place, errand.clock)
            self._carry_on(place)

    def failed(self, errand: Errand, error: OSError, now: float) -> None:
        tailed = errand.places[0].tailed
        retry_at = now if tailed.gone_since else self.retries.failed(errand.file.path, error, now)
        for place in errand.places:
            if self._release(place, errand):
                if tailed.gone_since is not None:
                    self._give_up(place, tailed.gone_since)
                else:
                    self._wait(place, retry_at if tailed.file is errand.file else now)
                self._carry_on(place)

    def drop_if_quiet(self, tailed: TailedFile, now: float) -> None:
        """From then on, the state alone has its cursors."""
        if now < tailed.changed_at + _QUIET_AFTER and tailed.gone_since is None:
            return
        for feed, place in tailed.places.items():
            if not place.is_settled or place in self.queues[feed].inbox.unsaved:
                return
        if self._files.get(path := tailed.file.path) is tailed:
            del self._files[path], tailed.run.files[path]
            if not tailed.run.files:
                self._runs.pop(tailed.run.directory).feeds.clear()
            tailed.places.clear()  # Else only the cycle collector would free them.

    def _begin(self, file: FileInfo, now: float) -> TailedFile | None:
        """None if every sink has it as it is."""
        cursors = {feed: cursor for feed in self.queues if (cursor := feed.saved_cursor(file)) is not None}
        if all(cursor.has_read(file) for cursor in cursors.values()):
            return None
        run = self._runs.get(file.directory) or self._runs.setdefault(
            file.directory, TailedRun(file.directory)
        )
        tailed = self._files[file.path] = run.files[file.path] = TailedFile(file, run)
        for feed, cursor in cursors.items():
            place = self._place(tailed, feed, cursor)
            if not cursor.version and cursor.size > file.size:
                place.size_before_shrink, place.shrank_at = cursor.size, now
        return tailed

    def _place(self, tailed: TailedFile, feed: Feed, cursor: Cursor) -> Place:
        run = tailed.run
        feed_run = run.feeds.get(feed) or run.feeds.setdefault(feed, FeedRun(run))
        tailed.places[feed] = Place(tailed, feed, feed_run, cursor, cursor, cursor)
        return tailed.places[feed]

    def _update(self, tailed: TailedFile, entry: Entry, turn: int, now: float) -> None:
        old, file, run = tailed.file, entry.file, tailed.run
        tailed.file, tailed.gone_since = file, entry.gone_since
        if entry.has_grown:
            tailed.changed_at = now
        if file.path in self.retries.failing:
            self.retries.listed(file.path, is_gone=entry.gone_since is not None)
        if entry.is_live and not (run.is_live or self._once):
            run.is_live = True
            for feed, feed_run in run.feeds.items():
                feed_run.ticket = None
                self.queues[feed].offer(feed_run)
        for feed, place in tailed.places.items():
            queue = self.queues[feed]
            if file.size < old.size and place.phase is not Phase.DONE:
                place.size_before_shrink, place.shrank_at = max(place.size_before_shrink, old.size), now
            if entry.gone_since is not None:
                if place.phase is not Phase.READING:
                    self._give_up(place, entry.gone_since)
            elif place.phase is Phase.WAITING:
                queue.add(place)
            elif place.phase is Phase.DONE and not place.cursor.has_read(file):
                place.turn, place.goal = turn, 0
                queue.add(place)
            if place.phase is Phase.QUEUED and not queue.inbox.keeps_up(now):
                queue.peek_later(place)
            place.count_lag()
        if entry.gone_since is not None:
            self.drop_if_quiet(tailed, now)

    def _release(self, place: Place, errand: Errand) -> bool:
        """False if its feed has started anew meanwhile."""
        self.queues[place.feed].inbox.held[place.feed, errand.lane] -= errand.cost
        if not errand.is_last:
            place.feed_run.is_blocked = False
        return place.phase is Phase.READING

    def _carry_on(self, place: Place) -> None:
        place.count_lag()
        if place.feed_run.queued:
            self.queues[place.feed].offer(place.feed_run)
        if place.is_settled:
            self.queues[place.feed].inbox.wake.set()  # Its writer may be waiting to end.

    def _rest(self, place: Place, clock: Clock) -> None:
        if not place.is_cut_off:
            place.size_before_shrink = 0
            self.queues[place.feed].set_aside(place, Phase.DONE)
        elif clock.now < place.shrank_at + clock.settle and not self._is_finishing:
            self._wait(place, place.shrank_at + clock.settle)  # A copy under way brings it back.
        else:
            self._give_up(place, time.time())

    def _await_settling(self, place: Place, clock: Clock) -> None:
        assert isinstance(place.doubt, Damage | Mismatch)
        scanner, path = self.scanner, place.tailed.file.path
        scanner.look(path)
        pause = max(
            scanner.storage.longest_pause, scanner.settings.interval
        )  # NFS fills a hole with no sign.
        self._wait(place, min(place.doubt.since + clock.settle, self._believe_at, clock.now + pause))
        # Someone waits for a single pass. A daemon speaks only of a file that never comes to rest.
        if self._once or clock.now > place.doubted_since + 2 * clock.settle:
            scanner.finding_log.say(path, findings.settling(place.cursor.offset, clock.settle))

    def _wait(self, place: Place, until: float) -> None:
        place.not_before = until
        self.queues[place.feed].set_aside(place, Phase.WAITING)
        heappush(self._timers, (until, next(self._turns), place))

    def _give_up(self, place: Place, gone_since: float) -> None:
        place.give_up(gone_since)
        queue = self.queues[place.feed]
        queue.set_aside(place, Phase.DONE)
        queue.inbox.wake.set()

    def _try_now(self, paths: Iterable[str]) -> None:
        for tailed in filter(None, map(self._files.get, paths)):
            for feed, place in tailed.places.items():
                if place.phase is Phase.WAITING:
                    self.queues[feed].add(place)
