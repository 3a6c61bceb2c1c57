"""What goes to a sink between two commits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from tbwatch.common.text import natural_order
from tbwatch.deliver.inbox import Piece
from tbwatch.deliver.tailed import Place
from tbwatch.model import Batch, Cursor, join_batches

# Of a parcel that is held for a sink with rare writes. A point takes 40 bytes.
_MOST_POINTS = 1 << 20
_MOST_FILES = 5000
_MOST_LOOSE_BATCHES = 10_000  # A live file gives a batch per look, and each takes a kilobyte.
_SMALL_BATCH = 1000


@dataclass
class Parcel:
    """Points, and the progress that may be committed once the sink has stored them."""

    batches: list[Batch] = field(default_factory=list)
    cursors: dict[Place, Cursor] = field(default_factory=dict)
    declared: list[tuple[int, str, str, str]] = field(default_factory=list)
    points: int = 0
    cost: int = 0
    began: float = math.inf
    is_sealed: bool = False  # It is on its way to the sink, and takes no more.
    _loose: int = 0

    @property
    def is_full(self) -> bool:
        return self.points >= _MOST_POINTS or len(self.cursors) >= _MOST_FILES

    def without_progress(self) -> "Parcel":
        return Parcel(self.batches, points=self.points, began=self.began if self.batches else math.inf)

    def take(self, pieces: Iterable[Piece], now: float) -> None:
        batches = []
        for place, cursor, own_batches, declared, _, cost in pieces:
            self.cursors[place] = cursor
            self.cost += cost
            batches += own_batches
            if declared:
                file = place.tailed.file
                self.declared += [(place.feed.id, file.run, tag, file.name) for tag in declared]
        self.add(batches, now)

    def add(self, batches: list[Batch], now: float) -> None:
        self.batches += batches
        self.points += sum(map(len, batches))
        self._loose += len(batches)
        self.began = min(self.began, now) if self.cursors else self.began
        if self._loose > _MOST_LOOSE_BATCHES:
            self._join_small_batches()

    def _join_small_batches(self) -> None:
        def kind(batch: Batch) -> tuple[str, str, str, bool]:
            return batch.source, batch.run, batch.file, len(batch) < _SMALL_BATCH

        by_file = sorted(self.batches, key=lambda batch: (batch.source, batch.run, natural_order(batch.file)))
        self.batches, self._loose = [], 0
        for (*_, is_small), group in groupby(by_file, key=kind):
            batches = list(group)
            self.batches += [join_batches(batches)] if is_small else batches
