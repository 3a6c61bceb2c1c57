"""Finds the points that a server objects to, in few requests. Prometheus names the fault but not the sample.

Trying newer points first would be simple, but once a series has a sample it takes no older one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from tbwatch.sinks.remote_write.points import TimedPoint, by_series
from tbwatch.sinks.remote_write.receiver import OUT_OF_ORDER, WriteReceiver

_HOUR = 3_600_000  # Prometheus takes samples up to this far behind its newest.
_CAREFUL_PROBES = 12


def count_too_old(receiver: WriteReceiver, points: Sequence[TimedPoint]) -> int:
    """How many of these points, oldest first, no series would take."""
    times = sorted({point.time for point in points})
    too_old = probes = 0
    while too_old < len(times):
        # Up to an hour past a time that is too old, a probe cannot move the server's newest sample on.
        # Longer strides risk that, but a year of sparse points would take a request each.
        reach = times[too_old - 1] + (_HOUR << max(0, probes - _CAREFUL_PROBES)) if too_old else 0
        tried = max(too_old, bisect_right(times, reach) - 1)
        if receiver.reaches_back_to(times[tried]):
            too_old = bisect_left(times, True, too_old, tried, key=receiver.reaches_back_to)
            break
        too_old, probes = tried + 1, probes + 1
    return bisect_right(points, times[too_old - 1], key=lambda point: point.time) if too_old else 0


def find_behind(
    receiver: WriteReceiver, points: Sequence[TimedPoint]
) -> Iterator[tuple[TimedPoint, str | None]]:
    """The points that are not after their series' newest sample. One with no reason was sent before."""
    for members in _colliding(receiver, by_series(points)):
        behind = bisect_left(members, True, 1, key=lambda point: not receiver.rehearse([point]))
        if behind < len(members) and _is_newest_sample(receiver, newest := members[behind]):
            for point in members[:behind]:
                yield point, None if point.was_written_before(newest) else OUT_OF_ORDER
        else:
            yield from ((point, OUT_OF_ORDER) for point in members[: behind - 1])
            yield members[behind - 1], receiver.rehearse([members[behind - 1]]) or OUT_OF_ORDER


def _colliding(receiver: WriteReceiver, series: list[list[TimedPoint]]) -> list[list[TimedPoint]]:
    if not receiver.rehearse([members[0] for members in series]):
        return []
    if len(series) == 1:
        return series
    middle = len(series) // 2
    return _colliding(receiver, series[:middle]) + _colliding(receiver, series[middle:])


def _is_newest_sample(receiver: WriteReceiver, point: TimedPoint) -> bool:
    """For a point that does not collide. If it would a millisecond earlier, the server has this very one."""
    return receiver.is_atomic and receiver.rehearse([point._replace(time=point.time - 1)]) == OUT_OF_ORDER
