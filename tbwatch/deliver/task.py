"""One sink's work on one file."""

import math
from concurrent.futures import Future
from dataclasses import dataclass, field

from tbwatch.common.text import natural_order
from tbwatch.errors import StoreError
from tbwatch.model import Batch, Cursor, FileInfo
from tbwatch.tail import Doubt, Mismatch


@dataclass(slots=True, eq=False)
class Task:
    """A file that holds something that the sink has not had."""

    file: FileInfo
    cursor: Cursor  # How far it was read.
    committed: Cursor  # How far that is stored.
    goal: int  # Its size when its turn began. Past that, its siblings go first.
    lap: int = 0
    doubt: Doubt | None = None
    doubted_since: float = 0.0
    not_before: float = 0.0
    failures: int = 0
    misses: int = 0  # Reads that found it gone or shorter, since it was last listed.
    fault: StoreError | None = None  # Why its last read failed, in a remote store.
    reads: dict[tuple[int, int], Future[bytes]] = field(default_factory=dict)  # Of the step under way.
    replay: Future[list[Batch]] | None = None  # Of other files, for the tags that this step declares.
    newer: FileInfo | None = None  # What was listed during that step.
    size_before_shrink: int = 0
    shrank_at: float = 0.0
    _order: tuple[str, str] | None = None

    @property
    def turn(self) -> tuple[int, tuple[str, str]]:
        """Its place among its run's tasks. Thousands of them are sorted for each parcel."""
        self._order = self._order or natural_order(self.file.name)
        return self.lap, self._order

    @property
    def is_done(self) -> bool:
        return self.not_before == math.inf

    def mark_done(self) -> None:
        """It is read to its end, or gone."""
        self.not_before = math.inf

    def update(self, file: FileInfo, now: float) -> None:
        if self.reads:  # Else a file that changes faster than it can be read would never be read.
            self.newer = file
            return
        if file.size < self.file.size:
            self.size_before_shrink, self.shrank_at = max(self.size_before_shrink, self.file.size), now
        self.file, self.not_before, self.misses, self.newer = file, 0.0, 0, None

    def end_step(self, now: float) -> None:
        self.reads, self.replay = {}, None
        if self.newer:
            self.lap += self.is_done  # Its siblings have waited for it.
            self.update(self.newer, now)

    def bytes_left(self, file: FileInfo) -> int:
        return file.size if isinstance(self.doubt, Mismatch) else max(0, file.size - self.committed.offset)
