"""The order in which one feed gets its files.

Live runs go first, the least behind before the others. The backlog goes in order of arrival. Within a run,
files that came together go in name order, so that a declaration is read before the files that rely on it.
"""

from heapq import heappop, heappush

from tbwatch.deliver.feed import Feed
from tbwatch.deliver.inbox import Inbox, Lane, lane_of
from tbwatch.deliver.tailed import FeedRun, Phase, Place


class FeedQueue:
    """The heaps are never searched. An entry that no longer holds is dropped when it comes to the top."""

    def __init__(self, feed: Feed, inbox: Inbox) -> None:
        self.rests_until = 0.0  # Until then, it takes no small read of a live run.
        self._has_read = False
        self.feed = feed
        self.inbox = inbox
        self.under_way: set[Place] = set()  # Queued, or being read.
        self.waiting: set[Place] = set()
        self._to_peek_at: set[Place] = set()
        self._lanes: tuple[list[tuple[int, str, int, FeedRun]], ...] = [], []

    def add(self, place: Place) -> None:
        place.phase, tailed = Phase.QUEUED, place.tailed
        self.under_way.add(place)
        self.waiting.discard(place)
        heappush(place.feed_run.queued, (place.turn, tailed.order, tailed.file.path, place))
        self.offer(place.feed_run)

    def set_aside(self, place: Place, phase: Phase) -> None:
        place.phase = phase
        self.under_way.discard(place)
        (self.waiting.add if phase is Phase.WAITING else self.waiting.discard)(place)

    def rest(self, now: float) -> None:
        """Where reads are free, one of its own for many looks costs less than a share in each."""
        if self._has_read and self.feed.scanner.storage.reads_are_free and not self.first(Lane.LIVE):
            self.rests_until, self._has_read = now + self.inbox.rests_for, False

    def peek_later(self, place: Place) -> None:
        """Its sink cannot take it now. An old file in a bucket is not worth the request."""
        if place.tailed.run.is_live or self.feed.scanner.storage.reads_are_free:
            self._to_peek_at.add(place)

    def next_to_peek_at(self) -> Place | None:
        while self._to_peek_at:
            place = self._to_peek_at.pop()
            if place.phase is Phase.QUEUED and place.cursor.size < place.tailed.file.size:
                return place
        return None

    def offer(self, feed_run: FeedRun) -> None:
        """Enter the run in its lane, if it has a file to read."""
        if not feed_run.ticket and (place := next_in(feed_run)):
            run = feed_run.run
            rank = place.tailed.file.size - place.cursor.offset if run.is_live else place.turn
            feed_run.ticket = (rank, run.directory, id(feed_run), feed_run)
            heappush(self._lanes[lane_of(run)], feed_run.ticket)

    def first(self, lane: Lane) -> Place | None:
        tickets = self._lanes[lane]
        while tickets:
            feed_run = tickets[0][-1]
            if feed_run.ticket is tickets[0]:
                if place := next_in(feed_run):
                    return place
                feed_run.ticket = None
            heappop(tickets)
        return None

    def start(self, place: Place, *, is_last: bool) -> None:
        """Of the run's next place. While a file's last bytes are read, the run's next file may be too."""
        feed_run = place.feed_run
        heappop(feed_run.queued)
        self._has_read = True
        place.phase, feed_run.ticket, feed_run.is_blocked = Phase.READING, None, not is_last
        if feed_run.queued:
            self.offer(feed_run)


def next_in(feed_run: FeedRun) -> Place | None:
    queued = feed_run.queued
    while queued and not feed_run.is_blocked:
        turn, _, _, place = queued[0]
        if place.phase is Phase.QUEUED and place.turn == turn:
            return place
        heappop(queued)
    return None
