"""One write, as the requests that it takes. After a request fails, it can go on where it was."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from tbwatch.model import Batch
from tbwatch.sinks.remote_write.points import Point, oldest_first
from tbwatch.sinks.remote_write.receiver import (
    BAD_TIME,
    FUTURE,
    LONG_LABEL,
    OUT_OF_ORDER,
    SAME_MILLISECOND,
    TOO_OLD,
    Receiver,
)
from tbwatch.sinks.remote_write.search import count_too_old, find_behind
from tbwatch.sinks.web import Refused

_POINTS_PER_REQUEST = 5000
_LONGEST_WAIT = 10.0  # For a point from a trainer whose clock is a little ahead.
_REMEMBERED = 100_000


class Recent:
    """Which point took each of the milliseconds last sent. Servers drop a second one, often in silence."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def holder(self, slot: int) -> int | None:
        return self._newer.get(slot, self._older.get(slot))

    def add(self, points: Iterable[Point]) -> None:
        if len(self._newer) >= _REMEMBERED:
            self._older, self._newer = self._newer, {}
        self._newer.update((_slot(point), point.id) for point in points)


class Delivery:
    def __init__(self, batches: Sequence[Batch], receiver: Receiver, recent: Recent) -> None:
        self._receiver = receiver
        self._recent = recent
        self._unread = oldest_first(batches)
        self._requests: list[list[Point]] = []  # A stack, with the oldest points on top.
        self._refused: Counter[str] = Counter()

    def finish(self) -> Counter[str]:
        while True:
            while self._requests:
                self._requests[-1:] = filter(None, reversed(self._try(self._requests[-1])))
            if not (points := list(islice(self._unread, _POINTS_PER_REQUEST))):
                return +self._refused
            if sendable := self._sendable(points):
                # Not even these go early: a sample in the future can lock out all others.
                time.sleep(min(max(0.0, sendable[-1].time / 1000 - time.time()), _LONGEST_WAIT))
                self._requests.append(sendable)

    def _sendable(self, points: Iterable[Point]) -> list[Point]:
        latest = (time.time() + _LONGEST_WAIT) * 1000
        sendable: dict[int, Point] = {}
        for point in points:
            slot = _slot(point)
            holder = sendable[slot].id if slot in sendable else self._recent.holder(slot)
            if not point.time:
                self._refused[BAD_TIME] += 1
            elif point.time > latest:
                self._refused[FUTURE] += 1
            elif point.series.has_long_label:
                self._refused[LONG_LABEL] += 1
            elif holder is None:
                sendable[slot] = point
            elif holder != point.id:
                self._refused[SAME_MILLISECOND] += 1
        return list(sendable.values())

    def _try(self, points: list[Point]) -> list[list[Point]]:
        """Returns the requests that are left of this one. If it raises, nothing has been counted."""
        middle = len(points) // 2
        halves = [points[:middle], points[middle:]]
        try:
            reason = self._receiver.send(points)
        except Refused as refusal:
            if refusal.status == 413 and len(points) > 1:
                return halves
            raise
        if reason is None:
            self._recent.add(points)
            return []
        if len(points) == 1:
            self._refused[reason] += 1
            return []
        if reason == TOO_OLD and (too_old := count_too_old(self._receiver, points)):
            self._refused[TOO_OLD] += too_old
            return [points[too_old:]]
        if reason in (OUT_OF_ORDER, SAME_MILLISECOND) and (
            behind := dict(find_behind(self._receiver, points))
        ):
            self._refused.update(filter(None, behind.values()))
            return [[point for point in points if point not in behind]]
        return halves


def _slot(point: Point) -> int:
    return hash((point.series.id, point.time))
