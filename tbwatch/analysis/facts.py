"""What is known of one event file: from its name, its points, its listings and its process."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain, groupby, islice
from operator import sub
from typing import NamedTuple

from tbwatch.analysis.curves import DATES, is_date
from tbwatch.analysis.incidents.tags import is_evaluation
from tbwatch.analysis.latest import contending_rows
from tbwatch.model import CLOCK_SKEW, Batch

LEAST_LIMIT = 1800.0
PAUSES_IN_LIMIT = 5
ENOUGH_WRITES = 3
LAG = 300.0  # Between a point and its file's time. Some writers flush only every two minutes.

_MOMENT = 2.0
_STRIDE = 32
_NAME = re.compile(r"tfevents\.(\d{1,18})\.(?:((?:\d+\.){3}\d+$)|(.+)\.(\d{1,9})\.\d+(?:\D.*)?$|(.*))")
_BOOKKEEPING = re.compile(r"(train/)?epoch$|hp_metric$|hparam/")


class Origin(NamedTuple):
    """What a file's name says."""

    created: float | None = None
    host: str = ""
    pid: int | None = None  # tensorboardX and TensorFlow 1 give none.


def origin_of(name: str) -> Origin:
    if not (match := _NAME.search(name)):
        return Origin()
    created, address, host, pid, rest = match.groups()
    return Origin(
        int(created) if is_date(int(created)) else None, address or host or rest, int(pid) if pid else None
    )


class _Sighting(NamedTuple):
    at: float
    paused: float
    size: int
    in_step: int  # For how many in a row its wall times have kept to our clock's pace.


class Ending(IntEnum):
    """What is known to be over."""

    NONE = 0
    PROCESS = 1
    POD = 2
    COMMAND = 3


class Keeper(IntEnum):
    """What a watcher lives and ends with."""

    NONE = 0
    POD = 1
    COMMAND = 2


@dataclass(slots=True)
class Content:
    """What a file's points say. A write is a step at which it logged."""

    head: int | None = None
    offset: int = -1  # Of the last record that was taken.
    points: int = 0
    writes: int = 0  # Counted up to ENOUGH_WRITES.
    first_step: int | None = None
    last_step: int | None = None
    step: int | None = None  # The latest that most of its tags share, other than 0.
    stepped_at: float = 0.0
    first_wall_time: float | None = None
    last_wall_time: float | None = None
    longest_pause: float = 0.0  # Only one that lengthens the limit is sure to count.
    finished: bool | None = None  # The last value of that tag.
    has_runtime: bool | None = None  # False after Transformers' `train/loss`, and true after its summary.
    trains: bool = False
    evaluates: bool = False

    def add(self, batch: Batch, steps: dict[str, int], now: float) -> None:
        """`steps` has each tag's latest step in this file, and is brought up to date."""
        if self.writes < ENOUGH_WRITES:
            changes = islice(groupby(chain([self.last_step], batch.step)), 1, ENOUGH_WRITES + 1)
            self.writes = min(self.writes + len(list(changes)), ENOUGH_WRITES)
        self.first_step = batch.step[0] if self.first_step is None else self.first_step
        self.head, self.offset, self.last_step = batch.head, batch.byte_offset[-1], batch.step[-1]
        self.points += len(batch)
        self._add_times(batch.wall_time, max(now, batch.modified) + CLOCK_SKEW)
        for row in contending_rows(batch):
            tag = batch.tags[batch.tag_index[row]]
            self._note_tag(tag, batch.value[row])
            if step := batch.step[row]:
                steps[tag] = step
                self.stepped_at = batch.wall_time[row] if is_date(batch.wall_time[row]) else self.stepped_at
        if votes := Counter(steps.values()):
            self.step = max(zip(votes.values(), votes, strict=True))[1]

    def _note_tag(self, tag: str, value: float) -> None:
        if tag == "finished":
            self.finished = value == 1 if value in (0, 1) else None
        elif tag in ("train/loss", "train/train_runtime"):
            self.has_runtime = tag != "train/loss"
        if not (self.trains or _BOOKKEEPING.match(tag)):
            self.evaluates |= (evaluates := is_evaluation(tag))
            self.trains = not evaluates

    def _add_times(self, times: "array[float]", latest: float) -> None:
        samples = [self.last_wall_time or times[0], *times[::_STRIDE], times[-1]]
        enough = max(self.longest_pause, LEAST_LIMIT / PAUSES_IN_LIMIT)
        are_dates = DATES[0] <= min(samples) <= max(samples) <= latest and math.isfinite(sum(samples))
        if not are_dates or _longest_gap(samples) > enough:
            samples = [time for time in (samples[0], *times) if DATES[0] <= time <= latest]
            self.longest_pause = max(self.longest_pause, _longest_gap(samples))
        if samples:
            self.first_wall_time, self.last_wall_time = self.first_wall_time or samples[0], samples[-1]


@dataclass(slots=True)
class FileFacts:
    name: str
    content: Content = field(default_factory=Content)
    has_args: bool = False  # Transformers' text summary of that name.
    size: int = -1  # As it was last listed. Its points may come first.
    modified: float = 0.0
    listed_at: float = 0.0  # When that size was first seen.
    has_grown: bool = False  # To that size, while it was watched.
    unseen_since: float = math.inf  # Any write before this is old, or would have been seen.
    is_live: bool = False  # It was seen to be written, and so is no copy.
    skew: float = 0.0  # By how much its writer's clock is behind.
    process: int | None = None  # While its writer is known to live, what tells it from another of its id.
    ending: Ending = Ending.NONE
    ended_at: float = 0.0
    exit_status: int = 0  # Negative for a signal.
    signal: int = 0  # The one with which its command was told to stop.
    pid: int | None = None  # That of its name, or else of the process that was seen to write it.
    # Not kept across restarts.
    path: str = field(default="", init=False)  # Empty until it is listed.
    is_saved: bool = field(default=False, init=False)
    keeper: Keeper = field(default=Keeper.NONE, init=False)
    is_gone: bool = field(default=False, init=False)
    origin: Origin = field(init=False)
    _sighting: _Sighting | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.origin = origin_of(self.name)
        self.pid = self.pid or self.origin.pid

    @property
    def began(self) -> float:
        """By its writer's clock, if that is known."""
        return self.content.first_wall_time or self.origin.created or self.modified

    @property
    def paused(self) -> float:
        """The same for its last point."""
        return self.content.last_wall_time or (self.modified if self.content.points else self.began)

    @property
    def last_write(self) -> float:
        """A file's own time is the better one, unless it is that of a copy, is stale or is in the future."""
        if self.is_live and self.has_grown:
            return self.listed_at
        modified = self.modified if self.modified <= self.listed_at + _MOMENT else 0.0
        paused = self.paused if self.paused <= self.listed_at + LAG else 0.0
        is_modified_true = modified and (
            abs(modified - paused) <= LAG or (self.is_live and modified > paused)
        )
        return min(modified if is_modified_true or not paused else paused, self.listed_at)

    @property
    def is_copy(self) -> bool:
        return not self.is_live and self.paused < self.modified - LAG

    @property
    def is_closed(self) -> bool | None:
        """False if it says that more is to come, and None if it says nothing."""
        if self.content.finished is not None:
            return self.content.finished
        return self.content.has_runtime or (self.content.has_runtime if self.has_args else None)

    @property
    def is_training(self) -> bool:
        return self.content.trains

    @property
    def is_evaluating(self) -> bool:
        """As after `trainer.evaluate()`, which says nothing of how the training went."""
        return self.content.evaluates and not self.content.trains

    @property
    def is_first(self) -> bool:
        """Of its process, by the count that ends its name. A container that restarts has its id again."""
        return self.name.removesuffix(".v2").endswith(f".{self.origin.pid}.0")

    def is_by_process_of(self, earlier: "FileFacts") -> bool:
        return self.origin.pid is not None and self.origin[1:] == earlier.origin[1:] and not self.is_first

    def note_listing(self, size: int, modified: float, now: float, *, has_grown: bool) -> None:
        self.size, self.modified, self.listed_at, self.has_grown = size, modified, now, has_grown
        self.is_live |= abs(now - (self.origin.created or 0)) <= LAG

    def note_writer(self, pid: int, token: int) -> None:
        self.pid, self.process, self.is_live = pid, token, True

    def note_points(self, now: float) -> None:
        if (paused := self.content.last_wall_time) is None:
            self.is_live |= self.has_grown
            return
        if self.ending and paused > self.ended_at + _MOMENT:  # What was taken for its writer was not.
            self.ending = Ending.NONE
        if abs(now - paused) <= LAG:
            self.is_live, self.skew = True, 0.0
        elif not self.is_live and self.has_grown:
            self._note_pace(now, paused)

    def _note_pace(self, now: float, paused: float) -> None:
        """Its writer's clock may be wrong. A copy that is under way grows too, but outruns our clock."""
        if self._sighting and self._sighting.size == self.size:
            return
        last = self._sighting
        is_in_step = last and paused - last.paused <= 2 * (now - last.at) + _MOMENT
        self._sighting = _Sighting(now, paused, self.size, last.in_step + 1 if last and is_in_step else 0)
        if self._sighting.in_step == 2:  # A copy's last piece may be small.
            self.is_live, self.skew = True, now - paused

    def end(self, ending: Ending, at: float, exit_status: int = 0, signal: int = 0) -> None:
        self.process = None
        if ending is Ending.COMMAND or not self.ending:
            self.ending, self.ended_at, self.exit_status, self.signal = ending, at, exit_status, signal


def limit_after(files: Iterable[FileFacts]) -> float:
    """How long a run with these files may go without a write."""
    return max(LEAST_LIMIT, *(PAUSES_IN_LIMIT * file.content.longest_pause for file in files))


def _longest_gap(times: list[float]) -> float:
    return max(map(sub, times[1:], times), default=0.0)
