"""A file for as long as it is being written or a sink lacks some of it, and each sink's place in it."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, field
from enum import Enum, auto

from tbwatch.common.text import natural_order
from tbwatch.deliver.feed import Feed
from tbwatch.events.declarations import Declarations
from tbwatch.events.tail import Doubt, Mismatch, Step
from tbwatch.model import Cursor, FileInfo


class Phase(Enum):
    QUEUED = auto()
    READING = auto()
    WAITING = auto()  # For a doubt to settle, or to try a read again.
    DONE = auto()  # Read to the end, or gone.


@dataclass(slots=True, eq=False)
class TailedRun:
    directory: str
    is_live: bool = False
    files: dict[str, TailedFile] = field(default_factory=dict)
    feeds: dict[Feed, FeedRun] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class FeedRun:
    """A run as one sink gets it."""

    run: TailedRun
    declarations: Declarations | None = None  # Loaded with the first read.
    queued: list[tuple[int, tuple[str, str], str, Place]] = field(default_factory=list)  # A heap.
    is_blocked: bool = False  # By a read that will leave more of its file to read.
    last_read: threading.Lock | None = None  # Locked until that read is handed in.
    ticket: tuple[int, str, int, FeedRun] | None = None  # Its entry in a lane of the feed's queue.


class TailedFile:
    __slots__ = ("changed_at", "file", "gone_since", "order", "places", "run")

    def __init__(self, file: FileInfo, run: TailedRun) -> None:
        self.file = file  # As it was last listed.
        self.run = run
        self.order = natural_order(file.name)
        self.gone_since: float | None = None
        self.changed_at = -math.inf  # It stays only if it is seen to change.
        self.places: dict[Feed, Place] = {}


@dataclass(slots=True, eq=False)
class Place:
    """One sink's place in one file."""

    tailed: TailedFile
    feed: Feed
    feed_run: FeedRun
    cursor: Cursor  # How far it was read.
    sent: Cursor  # The last that went to the writer.
    stored: Cursor  # The last that the sink has stored.
    phase: Phase = Phase.DONE
    doubt: Doubt | None = None
    doubted_since: float = 0.0
    not_before: float = 0.0
    turn: int = 0  # When it joined the queue.
    goal: int = 0  # The file's size when that turn began. Past that, the run's other files go first.
    size_before_shrink: int = 0
    shrank_at: float = 0.0

    @property
    def is_settled(self) -> bool:
        return self.phase is Phase.DONE and self.stored is self.sent

    @property
    def is_cut_off(self) -> bool:
        """Whether the file has lost bytes at its end that were not read yet."""
        return self.size_before_shrink > max(self.tailed.file.size, self.cursor.offset)

    def is_level_with(self, other: Place) -> bool:
        return self.cursor == other.cursor and self.doubt == other.doubt

    def count_lag(self) -> None:
        file, lacking = self.tailed.file, self.feed.lacking
        if self.is_settled:
            lacking.pop(file.path, None)
        elif isinstance(self.doubt, Mismatch):
            lacking[file.path] = file.size
        else:
            lacking[file.path] = max(0, file.size - self.stored.offset)

    def advance(self, step: Step, now: float) -> None:
        if step.started_over and not step.is_repaired:
            old_size = max(self.size_before_shrink, 0 if self.cursor.version else self.cursor.size)
            self.feed.lost_bytes += max(0, old_size - self.cursor.offset)
            self.size_before_shrink = 0
        if not self.doubt:
            self.doubted_since = now
        self.cursor, self.doubt = step.cursor, step.doubt

    def give_up(self, gone_since: float) -> None:
        """What is unread is gone."""
        file = self.tailed.file
        if isinstance(self.doubt, Mismatch):  # The cursor is in a file that is no more.
            self.feed.note_gone(file, 0, file.size, gone_since)
        else:
            size = max(self.size_before_shrink, 0 if self.cursor.has_read(file) else file.size)
            self.feed.note_gone(file, self.cursor.offset, size, gone_since)
        self.doubt, self.size_before_shrink = None, 0
