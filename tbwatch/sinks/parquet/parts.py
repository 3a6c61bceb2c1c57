"""Keeps each point in one part of a directory that other watchers write to as well.

A writer lists the directory before it stores a part, and leaves out the points that are there. It lists
again afterwards, so of two writes that cross, the later one sees both. It then takes the common points out
of the part whose name sorts last. A point so always stays in the first part that has it, whoever tidies,
and whenever. Nothing rests on a lock, a clock or a conditional write: the folder's turn only makes it rare.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import structlog

from tbwatch.common.pulse import still_working
from tbwatch.common.text import counted
from tbwatch.model import Batch, join_batches
from tbwatch.sinks.parquet import keys, part
from tbwatch.sinks.parquet.index import Index
from tbwatch.sinks.parquet.part import EventFile, PartStretch
from tbwatch.storage.folder import Folder

log = structlog.get_logger()

# Of the new parts that are compared with the others in one go.
_MOST_ROWS = 1 << 20
_MOST_STRETCHES = 10_000

Ranges = Mapping[EventFile, tuple[int, int]]  # The first and the last offset.


class _Part(NamedTuple):
    name: str
    size: int
    stretches: Sequence[PartStretch]


class Parts:
    def __init__(self, folder: Folder, index: Index) -> None:
        self._folder = folder
        self._index = index
        self._sizes: dict[str, int] = {}  # By the last listing.
        self._own: _Part | None = None

    def catch_up(self) -> None:
        """Make the index match the directory, and take out what is there twice."""
        self._with_listing(lambda: None)

    def add(self, batches: Sequence[Batch], turn: str) -> None:
        """Store the points that the directory lacks."""
        by_file = sorted(filter(None, batches), key=EventFile.of)
        files = {file: list(group) for file, group in groupby(by_file, key=EventFile.of)}
        ranges = {file: keys.offset_range(group) for file, group in files.items()}
        # As a rule each file's points follow all that are stored, and others need not wait for this.
        encoded = None if self._overlapping(ranges) else self._encode(files, ranges)

        def encode_if_need_be() -> None:
            nonlocal encoded
            if encoded is None or self._overlapping(ranges):
                encoded = self._encode(files, ranges)

        with self._folder.turn(turn):
            self._with_listing(encode_if_need_be)
            if not encoded:
                return
            name, data, stretches = encoded
            self._folder.put(name, data)
        self._own = _Part(name, len(data), stretches)
        self.catch_up()

    def _with_listing(self, then: Callable[[], None]) -> None:
        """A part that is trimmed or deleted while it is read is no fault."""
        self._sizes = self._list()
        while True:
            try:
                if all(map(self._admit, self._new_groups())):
                    return then()
                self._sizes = self._list()
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) or getattr(error, "cause", "") == "damaged"):
                    raise
                before, self._sizes = self._sizes, self._list()
                if before.items() <= self._sizes.items():
                    raise

    def _list(self) -> dict[str, int]:
        return {name: size for name, size in self._folder.sizes().items() if part.NAME.fullmatch(name)}

    def _new_groups(self) -> Iterator[list[_Part]]:
        group: list[_Part] = []
        rows = stretches = 0
        for name in sorted(self._index.keep_only(self._sizes)):
            size = self._sizes[name]
            if self._own and self._own[:2] == (name, size):
                group.append(self._own)
            else:
                group.append(_Part(name, size, part.read_stretches(self._folder, name, size)))
                still_working()
            rows += sum(stretch.rows for stretch in group[-1].stretches)
            stretches += len(group[-1].stretches)
            if rows >= _MOST_ROWS or stretches >= _MOST_STRETCHES:
                yield group
                group, rows, stretches = [], 0, 0
        if group:
            yield group

    def _admit(self, group: Sequence[_Part]) -> bool:
        """Add new parts to the index. False if it first had to trim some."""
        suspects, ranges = set[str](), dict[EventFile, tuple[int, int]]()
        for name, (file, first, last, _), others in self._overlaps(group):
            suspects |= {name, *others}
            known = ranges.get(file, (first, last))
            ranges[file] = min(known[0], first), max(known[1], last)
        if repeats := self._repeats(sorted(suspects), ranges):
            for name, unwanted in repeats.items():
                self._trim(name, unwanted)
            return False
        for each in group:
            self._index.add(*each)
        return True

    def _overlaps(self, group: Sequence[_Part]) -> Iterator[tuple[str, PartStretch, list[str]]]:
        """The stretches of the group that overlap with others, each with its own part and with theirs."""
        furthest: dict[EventFile, tuple[int, str]] = {}
        for stretch, name in sorted((stretch, each.name) for each in group for stretch in each.stretches):
            others = self._index.parts_with(stretch.file, stretch.first_offset, stretch.last_offset)
            reach, reached_by = furthest.get(stretch.file, (-1, ""))
            if stretch.first_offset <= reach:
                others.append(reached_by)
            furthest[stretch.file] = max((reach, reached_by), (stretch.last_offset, name))
            if others:
                yield name, stretch, others

    def _repeats(self, names: Iterable[str], ranges: Ranges) -> dict[str, dict[EventFile, keys.Keys]]:
        """By part, the keys that an earlier one of these has."""
        held = dict[EventFile, dict[str, keys.Keys]]()
        for name, file, found in self._keys(names, ranges):
            held.setdefault(file, {})[name] = found
        repeats = dict[str, dict[EventFile, keys.Keys]]()
        for file, by_name in held.items():
            for name, repeated in zip(by_name, keys.repeated(list(by_name.values())), strict=True):
                if repeated.size:
                    repeats.setdefault(name, {})[file] = repeated
        return repeats

    def _trim(self, name: str, unwanted: Mapping[EventFile, keys.Keys]) -> None:
        self._folder.put(name, part.without(self._read(name), name, unwanted))
        count = sum(each.shape[1] for each in unwanted.values())
        message = (
            f"Two watchers stored {counted(count, 'point')} twice. The repeats were taken out of {name}."
        )
        log.info("repeats_removed", message=message, points=count)

    def _keys(self, names: Iterable[str], ranges: Ranges) -> Iterator[tuple[str, EventFile, keys.Keys]]:
        for name in names:
            for file, found in part.keys_in(self._read(name), name):
                if file in ranges:
                    yield name, file, keys.within(found, *ranges[file])

    def _overlapping(self, ranges: Ranges) -> set[str]:
        return {name for file, offsets in ranges.items() for name in self._index.parts_with(file, *offsets)}

    def _encode(
        self, files: Mapping[EventFile, list[Batch]], ranges: Ranges
    ) -> tuple[str, bytes, list[PartStretch]] | None:
        """Without the points that are stored. None if that leaves none."""
        stored = dict[EventFile, list[keys.Keys]]()
        for _, file, found in self._keys(self._overlapping(ranges), ranges):
            stored.setdefault(file, []).append(found)
        new = dict(files)
        for file, group in files.items():
            if file in stored or not keys.are_rising(group):
                new[file] = [keys.without(stored.get(file, []), join_batches(group))]
        new = {file: group for file, group in new.items() if any(group)}
        return part.encode(new) if new else None

    def _read(self, name: str) -> bytes:
        still_working()
        return self._folder.read(name, 0, self._sizes[name])
