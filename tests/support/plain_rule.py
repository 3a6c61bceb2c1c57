"""The rule for curves, sentence by sentence and pair by pair. Slow, and written without tbwatch's code.

Each function takes the points of one run.
"""

import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from functools import reduce
from typing import NamedTuple

EARLIEST, LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2010, 2100))


class Point(NamedTuple):
    file: str
    content: int  # How often the file had been replaced.
    byte_offset: int
    ordinal: int
    tag: str
    step: int
    wall_time: float
    value: float


def is_before(p, q):
    if p.file == q.file:
        return (p.content, p.byte_offset, p.ordinal) < (q.content, q.byte_offset, q.ordinal)
    if EARLIEST <= p.wall_time < LATEST and EARLIEST <= q.wall_time < LATEST and p.wall_time != q.wall_time:
        return p.wall_time < q.wall_time
    return _with_numbers(p.file) < _with_numbers(q.file)


def stretches(points):
    """Those of one file and tag are in their order."""
    found = []
    for written in _grouped(points, lambda p: (p.file, p.content, p.tag)):
        for index, point in enumerate(written):
            if index == 0 or point.step < written[index - 1].step:
                found.append([])
            found[-1].append(point)
    return found


def curves(points):
    """By tag, then by step."""
    every = stretches(points)

    def start(stretch):
        return next((p.step for p in stretch if p.step != 0), None)

    def steps(stretch):
        return sorted({p.step for p in stretch})

    def ended_before(stretch):
        return [s for s in every if s[0].tag == stretch[0].tag and is_before(s[-1], stretch[0])]

    def just_before(stretch):
        same_file = [s for s in ended_before(stretch) if _file(s[0]) == _file(stretch[0])]
        return same_file[-1] if same_file else None

    restarts = {
        _file(stretch[0])
        for stretch in every
        if not just_before(stretch)
        and len(steps(stretch)) >= 2
        and any(start(stretch) <= earlier[-1].step for earlier in ended_before(stretch))
    }

    def cuts(stretch):
        if not (previous := just_before(stretch)):
            return _file(stretch[0]) in restarts
        return len(steps(stretch)) >= 2 and set(steps(stretch)[:2]) <= set(steps(previous))

    hidden = set()
    for stretch in every:
        if cuts(stretch) and (lowest := start(stretch)) is not None:
            hidden |= {p for earlier in ended_before(stretch) for p in earlier if p.step >= lowest}
    left = [p for p in points if p not in hidden]
    shown = [_last(at_one_step) for at_one_step in _grouped(left, lambda p: (p.tag, p.step))]
    return sorted(shown, key=lambda p: (p.tag, p.step))


def latest(points):
    """By tag. For steps that are not negative."""
    return {
        series[0].tag: _last([p for p in series if p.step != 0] or series)
        for series in _grouped(points, lambda p: p.tag)
    }


def run_step(points):
    """The newest file is the one that was last written at a step other than 0."""
    files = [file for file in _grouped(points, _file) if any(p.step != 0 for p in file)]
    if not files:
        return 0
    newest = _file(_last([p for file in files for p in file if p.step != 0]))
    steps = [p.step for p in latest([p for p in points if _file(p) == newest]).values()]
    votes = Counter(step for step in steps if step != 0)
    return max(votes, key=lambda step: (votes[step], step))


def _file(point):
    return point.file, point.content


def _with_numbers(name):
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _last(points):
    return reduce(lambda p, q: q if is_before(p, q) else p, points)


def _grouped(points, key):
    groups = defaultdict(list)
    for point in sorted(points, key=lambda p: p[:4]):
        groups[key(point)].append(point)
    return groups.values()
