"""One write, as the requests that it takes. After a request fails, it can go on where it was."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from tbwatch.common.pulse import pause
from tbwatch.model import Batch
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.http.writes import refused_alone
from tbwatch.sinks.remote_write.points import TimedPoint, oldest_first
from tbwatch.sinks.remote_write.receiver import (
    BAD_TIME,
    FUTURE,
    LONG_LABEL,
    NAN,
    OUT_OF_ORDER,
    SAME_MILLISECOND,
    TOO_OLD,
    WriteReceiver,
)
from tbwatch.sinks.remote_write.search import count_too_old, find_behind

_POINTS_PER_REQUEST = 5000
_LONGEST_WAIT = 10.0  # For a point from a trainer whose clock is a little ahead.
_REMEMBERED = 100_000
_NEVER_TOO_OLD = 3000.0  # Seconds. Servers reach back an hour from their newest sample.
_AGENTS_MEMORY = 120  # Seconds. It may forget a series whose newest sample is five minutes old.


class _Memory:
    """Forgets what was set longest ago."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def get(self, key: int) -> int | None:
        return self._newer.get(key, self._older.get(key))

    def update(self, items: Iterable[tuple[int, int]]) -> None:
        if len(self._newer) >= _REMEMBERED:
            self._older, self._newer = self._newer, {}
        self._newer.update(items)


class Recent:
    """What the server has taken of late."""

    def __init__(self) -> None:
        self._holders = _Memory()
        self._newest = _Memory()
        self._met = _Memory()

    def holder(self, slot: int) -> int | None:
        """Which point took that millisecond. Servers drop a second one, often in silence."""
        return self._holders.get(slot)

    def is_late(self, point: TimedPoint) -> bool:
        return point.time < (self._newest.get(point.series.id) or 0)

    def was_met(self, point: TimedPoint, since: float) -> bool:
        """Whether the server has shown that it has the series, since that time of the monotonic clock."""
        return (met := self._met.get(point.series.id)) is not None and met >= since

    def meet(self, points: Iterable[TimedPoint]) -> None:
        now = math.ceil(time.monotonic())
        self._met.update((point.series.id, now) for point in points)

    def add(self, points: Sequence[TimedPoint]) -> None:
        self._holders.update((_slot(point), point.id) for point in points)
        lasts = {point.series.id: point for point in points}.values()
        self.meet(lasts)
        self._newest.update([(point.series.id, point.time) for point in lasts if not self.is_late(point)])


class RemoteWriteDelivery:
    """Points that may be refused go apart from the others.

    Thanos and Mimir keep the good samples of a bad request, and those look out of order ever after.
    """

    def __init__(self, batches: Sequence[Batch], receiver: WriteReceiver, recent: Recent) -> None:
        self._receiver = receiver
        self._recent = recent
        self._unread = oldest_first(batches)
        self._next: list[TimedPoint] = []
        self._requests: list[list[TimedPoint]] = []  # Those that are left, the next one first.
        self._refused: Counter[str] = Counter()

    def finish(self, horizon: float, *, may_be_agent: bool) -> Counter[str]:
        """The server would confirm the points up to the time `horizon`, and drop them."""
        self._may_be_agent = may_be_agent
        self._met_since = time.monotonic() - _AGENTS_MEMORY
        # What a failure has left may be behind the horizon by now, as when an agent has restarted.
        self._next = self._after(horizon, self._next)
        self._requests = [self._after(horizon, points) for points in self._requests]
        while True:
            for _, reason in refused_alone(self._requests, self._try):
                self._refused[reason] += 1
            if self._next:
                late: list[TimedPoint] = []
                timely: list[TimedPoint] = []
                for point in self._without_too_old(self._next):
                    (late if self._recent.is_late(point) else timely).append(point)
                self._next, self._requests = [], [late, timely]
            elif not (points := list(islice(self._unread, _POINTS_PER_REQUEST))):
                return +self._refused
            elif sendable := self._sendable(points, horizon):
                # Not even these go early: a sample in the future can lock out all others.
                pause(min(max(0.0, sendable[-1].time / 1000 - time.time()), _LONGEST_WAIT))
                self._next, self._met_since = sendable, time.monotonic() - _AGENTS_MEMORY

    def _after(self, horizon: float, points: list[TimedPoint]) -> list[TimedPoint]:
        unsent = self._unsent(points)
        self._refused[TOO_OLD] += sum(point.time <= horizon for point in unsent)
        return [point for point in unsent if point.time > horizon]

    def _unsent(self, points: list[TimedPoint]) -> list[TimedPoint]:
        return [point for point in points if self._recent.holder(_slot(point)) != point.id]

    def _sendable(self, points: Iterable[TimedPoint], horizon: float) -> list[TimedPoint]:
        latest = (time.time() + _LONGEST_WAIT) * 1000
        sendable: dict[int, TimedPoint] = {}
        for point in points:
            slot = _slot(point)
            holder = sendable[slot].id if slot in sendable else self._recent.holder(slot)
            if not point.time:
                self._refused[BAD_TIME] += 1
            elif point.time <= horizon:
                self._refused[TOO_OLD] += 1
            elif point.time > latest:
                self._refused[FUTURE] += 1
            elif point.series.has_long_label:
                self._refused[LONG_LABEL] += 1
            elif holder is None:
                sendable[slot] = point
            elif holder != point.id:
                self._refused[SAME_MILLISECOND] += 1
        return list(sendable.values())

    def _without_too_old(self, points: list[TimedPoint]) -> list[TimedPoint]:
        """The oldest goes ahead. If it raises, nothing has been counted."""
        if len(points) == 1 or points[0].time > (time.time() - _NEVER_TOO_OLD) * 1000:
            return points
        if not (reason := self._send(points[:1])):
            return points[1:]
        may_be_too_old = reason == TOO_OLD or (reason == OUT_OF_ORDER and not self._receiver.is_atomic)
        too_old = count_too_old(self._receiver, points) if may_be_too_old else 0
        self._refused[TOO_OLD] += too_old
        return points[too_old:]

    def _send(self, points: list[TimedPoint]) -> str | None:
        if not (reason := self._receiver.send(points)):
            self._recent.add(points)
            if self._receiver.is_victoriametrics:
                self._refused[NAN] += sum(math.isnan(point.value) for point in points)
        return reason

    def _introduce(self, points: list[TimedPoint]) -> list[list[TimedPoint]]:
        """Sends the first point of each unknown series alone, and returns the requests that are left.

        An agent that undoes a request keeps the series that were new in it, but never logs their labels,
        and so forwards none of their samples from then on. It objects only to a series that it has.
        """
        if all(point.series.id == points[0].series.id for point in points):
            return [points]
        for index, point in enumerate(points):
            if not self._recent.was_met(point, self._met_since):
                if point.time > points[0].time + _NEVER_TOO_OLD * 1000:  # It would shut out those before it.
                    return [self._unsent(points[:index]), points[index:]]
                self._send([point])
                self._recent.meet([point])
        return [self._unsent(points)]

    def _try(self, points: list[TimedPoint]) -> str | list[list[TimedPoint]]:
        """The reason for a refusal, or the requests that are left. If it raises, nothing has been counted."""
        if self._may_be_agent and (left := self._introduce(points)) != [points]:
            return left
        try:
            reason = self._send(points)
        except Refused as refusal:
            if refusal.status == 413 and len(points) > 1:
                return "too_large"  # Not TooLarge: the halves of a write are not in the order of time.
            raise
        if reason is None:
            return []
        if len(points) == 1:
            return reason
        if reason == TOO_OLD and (too_old := count_too_old(self._receiver, points)):
            self._refused[TOO_OLD] += too_old
            return [points[too_old:]]
        can_search = reason in (OUT_OF_ORDER, SAME_MILLISECOND) and self._receiver.can_rehearse()
        if can_search and (behind := dict(find_behind(self._receiver, points))):
            self._refused.update(filter(None, behind.values()))
            return [[point for point in points if point not in behind]]
        return reason


def _slot(point: TimedPoint) -> int:
    return hash((point.series.id, point.time))
