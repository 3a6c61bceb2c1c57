"""A whole run's curves in memory, by the rule of `curves`. Only stretches are looked at one by one."""

import sys
from collections.abc import Callable, Sequence
from itertools import compress, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis import curves
from tbwatch.analysis.curves import File, Moment, Stretch
from tbwatch.model import Batch

Rows = NDArray[np.intp]


class Shown(NamedTuple):
    """By tag, and then by step. Tag `i` has the rows from `bounds[i]` up to `bounds[i + 1]`, at least one."""

    tags: list[str]
    bounds: Rows
    step: NDArray[np.int64]
    wall_time: NDArray[np.float64]
    value: NDArray[np.float64]

    def only(self, is_wanted: Callable[[str], bool]) -> "Shown":
        if all(kept := list(map(is_wanted, self.tags))):
            return self
        sizes = np.diff(self.bounds)
        rows, bounds = np.repeat(kept, sizes), np.cumsum([0, *sizes[kept]])
        return Shown(list(compress(self.tags, kept)), bounds, *(column[rows] for column in self[2:]))


def shown_of(batches: Sequence[Batch]) -> Shown:
    """`batches` are one run's, at least one, in the order of the reader."""
    points = _Points(batches)
    step, bounds = points.step, points.bounds
    # Most tags are in one file, where their steps only rise.
    is_odd = step[1:] <= step[:-1]
    if len(points.files) > 1:
        is_odd |= points.file[1:] != points.file[:-1]
    is_odd[bounds[1:-1] - 1] = False
    if not is_odd.any():
        return Shown(points.tags, bounds, step, points.wall_time, points.value)

    odd_tags = np.flatnonzero(np.logical_or.reduceat(np.append(is_odd, False), bounds[:-1])).tolist()
    stretches = {tag: points.stretches(bounds[tag], bounds[tag + 1]) for tag in odd_tags}
    for own in stretches.values():
        curves.note_reached(own)
    restarts = {stretch.file for own in stretches.values() for stretch in own if stretch.goes_back}
    parts = [np.arange(start, stop) for start, stop in pairwise(bounds.tolist())]
    for tag, own in stretches.items():
        curves.cut(own, restarts.__contains__)
        parts[tag] = points.last_at_each_step(points.uncut(own))
    rows, bounds = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
    return Shown(points.tags, bounds, step[rows], points.wall_time[rows], points.value[rows])


class _Points:
    """By tag, then by file, and then as they were written."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.tags = sorted({sys.intern(tag) for batch in batches for tag in batch.tags})  # Runs share them.
        numbers = {tag: number for number, tag in enumerate(self.tags)}
        narrow = np.min_scalar_type(len(numbers))  # Up to 16 bits, a stable sort takes linear time.
        codes = np.concatenate(
            [np.array([numbers[tag] for tag in each.tags], narrow).take(each.tag_index) for each in batches]
        )
        order = codes.argsort(kind="stable")
        self.bounds = codes.take(order).searchsorted(np.arange(len(numbers) + 1, dtype=narrow))

        def column(name: str, kind: str) -> NDArray[Any]:
            return np.frombuffer(b"".join([getattr(batch, name) for batch in batches]), kind).take(order)

        self.step, self.wall_time = column("step", "q"), column("wall_time", "d")
        self.value = column("value", "d")
        self.files, of_batches = _files(batches)
        self.file = np.broadcast_to(0, len(order))
        if len(self.files) > 1:
            self.file = np.repeat(of_batches, list(map(len, batches))).take(order)

    def stretches(self, start: int, stop: int) -> dict[Stretch, range]:
        """Those of the tag that has these rows, each with its own."""
        step, file = self.step[start:stop], self.file[start:stop]
        breaks = np.flatnonzero((step[1:] < step[:-1]) | (file[1:] != file[:-1])) + start + 1
        found: dict[Stretch, range] = {}
        parts = map(range, [start, *breaks.tolist()], [*breaks.tolist(), stop])
        for _, of_file in groupby(parts, key=lambda rows: self.file[rows.start]):
            last = None
            for rows in of_file:
                last = self._stretch(rows, last, found[last] if last else range(0))
                found[last] = rows
        return found

    def uncut(self, stretches: dict[Stretch, range]) -> Rows:
        kept = [
            np.arange(rows.start, self._after(rows, stretch.top))
            for stretch, rows in stretches.items()
            if stretch.top is not None
        ]
        return np.concatenate(kept)

    def last_at_each_step(self, rows: Rows) -> Rows:
        """`curves.last_at_each_step` for all steps at once."""
        rows = rows[self.step[rows].argsort(kind="stable")]
        step, file = self.step[rows], self.file[rows]
        rows = rows[np.append((step[1:] != step[:-1]) | (file[1:] != file[:-1]), True)]  # Within each file.
        step = self.step[rows]
        firsts = np.flatnonzero(np.append(True, step[1:] != step[:-1]))
        shown: Rows = rows[firsts]
        contested, rivals = np.arange(len(shown)), np.diff(firsts, append=len(rows))
        for turn in range(1, rivals.max()):
            contested = contested[rivals[contested] > turn]
            held, rival = shown[contested], rows[firsts[contested] + turn]
            shown[contested] = np.where(self._is_earlier(rival, held), held, rival)
        return shown

    def _is_earlier(self, rival: Rows, held: Rows) -> NDArray[np.bool_]:
        """The rival's file comes later by name, so only dates can say that it is."""
        times, (first, last) = (self.wall_time[rival], self.wall_time[held]), curves.DATES
        names = np.cumsum([not file.generation for file in self.files])
        is_other_file: NDArray[np.bool_] = names[self.file[rival]] != names[self.file[held]]
        return is_other_file & (first <= times[0]) & (times[0] < times[1]) & (times[1] <= last)

    def _stretch(self, rows: range, last: Stretch | None, before: range) -> Stretch:
        """The rule needs only its first two steps and its last."""
        second = min(self._after(rows, self.step[rows[0]]), rows[-1])
        telling = [rows[0], second, rows[-1]]
        ((stretch, _),) = curves.follow(
            last,
            [self.step.item(row) for row in telling],
            lambda place: self._moment(telling[place]),
            lambda _, step: (row := self._after(before, step) - 1) in before and self.step[row] == step,
        )
        return stretch

    def _after(self, rows: range, step: int) -> int:
        return rows.start + int(self.step[rows.start : rows.stop].searchsorted(step, side="right"))

    def _moment(self, row: int) -> Moment:
        return Moment(self.files[self.file[row]], self.wall_time.item(row), row)


def _files(batches: Sequence[Batch]) -> tuple[list[File], list[int]]:
    """Them, and which each batch is of. One that is replaced while it is read begins again."""
    files, of_batches = [File(batches[0].file)], [0]
    for before, batch in pairwise(batches):
        if before.file != batch.file:
            files.append(File(batch.file))
        elif batch.byte_offset[0] <= before.byte_offset[-1] or batch.head != before.head:
            files.append(File(batch.file, files[-1].generation + 1))
        of_batches.append(len(files) - 1)
    return files, of_batches
