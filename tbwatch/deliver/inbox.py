"""What has been read for one sink and waits for its writer."""

import math
import threading
import time
from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from tbwatch.deliver.feed import Feed
from tbwatch.deliver.tailed import Place, TailedRun
from tbwatch.model import Batch, Cursor

QUANTUM = 1 << 20  # Bytes of event files that a writer takes from each lane at a time.

_LINGER = 0.25  # The longest that a piece waits for readers that are still busy.
_PATIENCE = 3.0  # With a sink that is busy, before the others read on without it.


class Lane(IntEnum):
    """Each has its own room, so that a backfill does not delay a live run."""

    LIVE = 0
    BACKLOG = 1


def lane_of(run: TailedRun) -> Lane:
    return Lane.LIVE if run.is_live else Lane.BACKLOG


class Piece(NamedTuple):
    """What one step in one file gave."""

    place: Place
    cursor: Cursor
    batches: list[Batch]
    declared: set[str]
    lane: Lane
    cost: int  # About how many bytes were read.


class Inbox:
    """Changed under the scheduler's lock, but for the writer's times."""

    def __init__(self, gathers_for: float, rests_for: float) -> None:
        self.gathers_for = gathers_for  # For that many seconds, a few points wait for more.
        self.rests_for = rests_for  # The same for a few bytes, before they are read.
        self.wake = threading.Event()
        self.pieces: list[Piece] = []
        self.due_at = 0.0
        self.held: Counter[tuple[Feed, Lane]] = Counter()  # Bytes that are here, or being read for it.
        self.unsaved: dict[Place, Cursor] = {}  # Stored by the sink, and not yet in the state.
        self.is_open = self.is_failing = False
        self._busy_since: float | None = time.monotonic()
        self._untaken_since = math.inf
        self._was_slow = False
        self._cost = self._in_write = 0

    def has_room(self, feed: Feed, lane: Lane) -> bool:
        """A lone reader takes turns with the writer. Side by side, they would only fight for the GIL."""
        return (
            self.is_open and self.held[feed, lane] + self._in_write < QUANTUM * feed.scanner.storage.readers
        )

    def keeps_up(self, now: float) -> bool:
        """Whether it is worth waiting for, so that a file is read only once."""
        away_since = min(self._busy_since or math.inf, self._untaken_since)
        return not (self.is_failing or self._was_slow or now > away_since + _PATIENCE)

    def note_busy(self, cost: int = 0) -> None:
        """With opening the sink, or with writing what that many bytes gave."""
        if not self._busy_since or cost:
            self._busy_since, self._cost, self._in_write = time.monotonic(), cost, min(cost, QUANTUM)

    def note_idle(self) -> None:
        took = time.monotonic() - self._busy_since if self._busy_since else 0.0
        self._busy_since, self._in_write = None, 0
        self._was_slow = took > max(_PATIENCE, self._cost / QUANTUM)

    def put(self, piece: Piece, now: float) -> None:
        if not self.pieces:
            self.due_at, self._untaken_since = now + max(_LINGER, self.gathers_for), now
            self.wake.set()
        self.pieces.append(piece)
        self.held[piece.place.feed, piece.lane] += piece.cost

    def is_due(self, now: float) -> bool:
        return bool(self.pieces) and now >= self.due_at

    def flush(self) -> None:
        """No more is coming for now."""
        if self.pieces and self.due_at and not (self.gathers_for and self._has_a_few_points()):
            self.due_at = 0.0
            self.wake.set()

    def take(self) -> list[Piece]:
        """A quantum of the live runs, and then one of the backlog. Each run's pieces stay in order."""
        taken: tuple[list[Piece], list[Piece]] = [], []
        room, left = [QUANTUM, QUANTUM], []
        for piece in self.pieces:
            lane = lane_of(piece.place.tailed.run)
            if room[lane] > 0:
                room[lane] -= piece.cost
                taken[lane].append(piece)
                self.held[piece.place.feed, piece.lane] -= piece.cost
            else:
                left.append(piece)
        self.pieces, self._untaken_since = left, time.monotonic() if left else math.inf
        return taken[Lane.LIVE] + taken[Lane.BACKLOG]

    def clear(self) -> None:
        for piece in self.pieces:
            self.held[piece.place.feed, piece.lane] -= piece.cost
        self.pieces, self.unsaved, self._untaken_since = [], {}, math.inf

    def _has_a_few_points(self) -> bool:
        return self.held.total() < QUANTUM and any(piece.batches for piece in self.pieces)
