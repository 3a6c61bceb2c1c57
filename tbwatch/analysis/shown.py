"""Whole runs' curves in memory, by the rule of `curves`. Only stretches are looked at one by one."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis import curves
from tbwatch.analysis.curves import File, Moment, Stretch
from tbwatch.model import Batch

Rows = NDArray[np.intp]

_ENOUGH = 30_000  # Points. Short runs are taken together, since each call of numpy costs as much as 1,000.


class Shown(NamedTuple):
    """Curve `i` has the rows from `bounds[i]` up to `bounds[i + 1]`: at least one, and by step."""

    series: list[tuple[str, str]]  # Run and tag, in their order.
    bounds: Rows
    step: NDArray[np.int64]
    wall_time: NDArray[np.float64]
    value: NDArray[np.float64]

    @property
    def sizes(self) -> Rows:
        return np.diff(self.bounds)


def shown_in(batches: Iterable[Batch], wants_tag: Callable[[str], bool]) -> Iterator[Shown]:
    """For one run or a few at a time. `batches` come as the reader gives them, with all of their tags:
    any of those may show that a file is a restart.
    """
    held: list[Batch] = []
    points = 0
    for batch in batches:
        if points >= _ENOUGH and batch.run != held[-1].run:
            yield _only(_shown(held), wants_tag)
            held, points = [], 0
        held.append(batch)
        points += len(batch)
    if held:
        yield _only(_shown(held), wants_tag)


def _only(shown: Shown, wants_tag: Callable[[str], bool]) -> Shown:
    if all(kept := [wants_tag(tag) for _, tag in shown.series]):
        return shown
    rows, bounds = np.repeat(kept, shown.sizes), np.cumsum([0, *shown.sizes[kept]])
    return Shown(list(compress(shown.series, kept)), bounds, *(column[rows] for column in shown[2:]))


def _shown(batches: Sequence[Batch]) -> Shown:
    points = _Points(batches)
    step, bounds, codes = points.step, points.bounds, points.codes
    # Whether the next row is of the same series, and has the same step or begins another stretch.
    goes_on = codes[1:] == codes[:-1]
    repeats, breaks = goes_on & (step[1:] == step[:-1]), goes_on & (step[1:] < step[:-1])
    if len(points.files) > len({batch.run for batch in batches}):
        breaks |= goes_on & (points.file[1:] != points.file[:-1])
    if not (repeats.any() or breaks.any()):
        return Shown(points.series, bounds, step, points.wall_time, points.value)

    is_plain = np.append(~repeats, True)
    stretches = []
    for code in np.unique(codes[1:][breaks]).tolist():
        is_plain[bounds[code] : bounds[code + 1]] = False
        stretches.append(points.stretches(bounds[code], bounds[code + 1]))
        curves.note_reached(stretches[-1])
    restarts = {stretch.file for own in stretches for stretch in own if stretch.goes_back}
    parts = [np.flatnonzero(is_plain)]
    for own in stretches:
        curves.cut(own, restarts.__contains__)
        parts.append(points.last_at_each_step(points.uncut(own)))
    rows = np.concatenate(parts)
    rows = rows[codes[rows].argsort(kind="stable")]
    return Shown(points.series, _bounds(codes[rows]), step[rows], points.wall_time[rows], points.value[rows])


def _bounds(codes: NDArray[np.unsignedinteger[Any]]) -> Rows:
    return codes.searchsorted(np.arange(int(codes[-1]) + 2, dtype=codes.dtype))


class _Points:
    """By series, then by file, and then as they were written."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.series: list[tuple[str, str]] = []
        narrow = np.min_scalar_type(sum(len(batch.tags) for batch in batches))  # 16 bits sort in linear time.
        parts = []
        for run, of_run in groupby(batches, key=lambda batch: batch.run):
            own = list(of_run)
            tags = sorted(map(sys.intern, set[str]().union(*(batch.tags for batch in own))))
            code_of = dict(zip(tags, range(len(self.series), sys.maxsize), strict=False)).__getitem__
            self.series += [(run, tag) for tag in tags]
            parts += [np.array(list(map(code_of, batch.tags)), narrow).take(batch.tag_index) for batch in own]
        codes = np.concatenate(parts).astype(np.min_scalar_type(len(self.series)))
        self._batches, self._order = batches, codes.argsort(kind="stable")
        self.codes = codes.take(self._order)
        self.bounds = _bounds(self.codes)
        self.step, self.wall_time = self._column("step", "q"), self._column("wall_time", "d")
        self.value = self._column("value", "d")
        self.files, self._of_batches = _files(batches)

    @cached_property
    def file(self) -> Rows:
        return np.repeat(self._of_batches, list(map(len, self._batches))).take(self._order)

    @cached_property
    def _names(self) -> Rows:
        """For each file a number, which its generations share."""
        return np.cumsum([not file.generation for file in self.files])

    def _column(self, name: str, kind: str) -> NDArray[Any]:
        return np.frombuffer(b"".join([getattr(batch, name) for batch in self._batches]), kind).take(
            self._order
        )

    def stretches(self, start: int, stop: int) -> dict[Stretch, range]:
        """Those of the series that has these rows, each with its own."""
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
        is_other_file: NDArray[np.bool_] = self._names[self.file[rival]] != self._names[self.file[held]]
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
    names = [f"{batch.run}/{batch.file}" for batch in batches]
    files, of_batches = [File(names[0])], [0]
    for name, (before, batch) in zip(names[1:], pairwise(batches), strict=True):
        if name != files[-1].name:
            files.append(File(name))
        elif batch.byte_offset[0] <= before.byte_offset[-1] or batch.head != before.head:
            files.append(File(name, files[-1].generation + 1))
        of_batches.append(len(files) - 1)
    return files, of_batches
