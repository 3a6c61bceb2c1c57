"""A training loss's recent level and usual noise, learned a block of points at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, inf, log
from statistics import median

from tbwatch.analysis.incidents.saved import Numbers, numbers

LARGEST_BLOCK = 64
BLOCKS = 12
REMEMBERED_POINTS = 512
HIGH = 0.5  # A point is high if it is above the level by this share of it.
CHANCE = 1e-7  # That noise alone makes enough high points in a row.
FEWEST_POINTS, MOST_POINTS = 3, 48


@dataclass
class Level:
    level: float = 0.0
    gate: float = inf  # Points above it are high.
    start: float = 0.0  # The level at the first points.
    points: int = 0  # In whole blocks.
    block: Numbers = field(default_factory=numbers)
    medians: Numbers = field(default_factory=numbers)  # Of the last blocks.
    tops: Numbers = field(
        default_factory=numbers
    )  # How far each one's 95th percentile was above the level before it, as a share.
    seen: float = 0.0  # Recent points, and the high ones among them.
    high: float = 0.0
    longest: float = 0.0  # The most high points in a row that came to nothing. It fades like those.

    @property
    def room(self) -> int:
        """Blocks grow with the series, so that a short one is followed closely and a long one cheaply."""
        return min(self.points // 8 or 1, LARGEST_BLOCK) - len(self.block)

    @property
    def noise(self) -> float:
        """The share of the level by which the highest points of most blocks exceed it."""
        return max(0.0, sorted(self.tops)[len(self.tops) * 2 // 3]) if self.tops else 0.0

    @property
    def points_needed(self) -> int:
        """High ones in a row, to rule out chance. A short or spiky history rules out less."""
        share = min((self.high + 0.5) / (self.seen + 2), 0.9)
        return min(max(ceil(log(CHANCE) / log(share)), round(3 * self.longest), FEWEST_POINTS), MOST_POINTS)

    def learn(self, values: list[float]) -> bool:
        """True if that has moved the level."""
        before = self.points
        while values:
            room = self.room
            self.block.fromlist(values[:room])
            if len(values) >= room:
                self._close(sorted(self.block))
            values = values[room:]
        return self.points != before

    def move_to(self, level: float) -> None:
        del self.medians[:], self.block[:]
        self.medians.extend([level] * 3)
        self._set(level)

    def _close(self, block: Sequence[float]) -> None:
        size = len(block)
        if self.points:
            kept = 1 - size / REMEMBERED_POINTS
            self.seen = self.seen * kept + size
            self.high = self.high * kept + size - bisect_right(block, self.gate)
            self.longest *= kept
            self.tops.append((block[size * 19 // 20] - self.level) / (abs(self.level) or 1))
        self.points += size
        self.medians.append(block[size // 2])
        del self.block[:], self.medians[:-BLOCKS], self.tops[:-BLOCKS]
        if self.points <= 5:
            self.start = median(self.medians)
        last = sorted(self.medians[-3:])
        self._set(last[len(last) // 2])

    def _set(self, level: float) -> None:
        self.level, self.gate = level, level + HIGH * abs(level)
