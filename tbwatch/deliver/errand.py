"""One step in one file: read and decoded once, for all the sinks that are level there."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tbwatch.common.text import natural_order
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.inbox import Lane, Piece
from tbwatch.deliver.tailed import Place
from tbwatch.events.declarations import Declarations
from tbwatch.events.tail import Clock, Step, Tail
from tbwatch.model import Batch, FileInfo, without_points_of
from tbwatch.scan.scanner import Scanner
from tbwatch.storage.protocol import Read


class Reading(NamedTuple):
    """For one place."""

    step: Step
    piece: Piece
    declarations: Declarations  # From then on.


@dataclass(slots=True, eq=False)
class Errand:
    """Its reader has the places to itself until it hands the errand in."""

    scanner: Scanner
    file: FileInfo
    places: list[Place]
    clock: Clock
    lane: Lane
    cost: int
    is_last: bool  # It should reach the end of the file.
    after: list[threading.Lock]  # The run's earlier errands, which may declare tags.
    done: threading.Lock

    def read(self) -> list[Reading]:
        """Raises OSError."""
        with self.scanner.storage.open(self.file.path) as read:
            tail = tail_of(self.scanner, self.file, read)
            if self.after:
                tail.read = self._fetch_and_wait(tail)
            return self._readings(tail)

    def _fetch_and_wait(self, tail: Tail) -> Read:
        """Files are fetched side by side, and decoded in turn."""
        read, cursor = tail.read, self.places[0].cursor
        start, end = window = tail.window_at(cursor)
        try:
            fetched = {window: read(start, end)} if start < end and cursor.offset <= self.file.size else {}
        finally:
            for earlier in self.after:
                with earlier:
                    pass
        # Only once: the tail relies on a later read being a later look at the file.
        return lambda start, end: fetched.pop((start, end), None) or read(start, end)

    def _readings(self, tail: Tail) -> list[Reading]:
        file, readings, before, stamp = self.file, [], None, None
        for place in self.places:
            feed = place.feed
            known = place.feed_run.declarations or Declarations(feed.state.declared(feed.id, file.run))
            if not before or (known is not before and known.first_files != before.first_files):
                step = tail.step(place.cursor, place.doubt, known.within(file.name), self.clock)
                declared = step.decoded.declared if step.decoded else set()
                before, after, stamp = known, known.adding(declared, file.name) if declared else known, None
                if step.findings:
                    self.scanner.finding_log.say(file.path, *step.findings)
            if step.findings and any(finding.is_damage for finding in step.findings):
                feed.met_damage = True
            if feed.stamp != stamp:
                batches, stamp = feed.batches(step, file), feed.stamp
            own = [*batches, *self._left_out(place, before, after)] if declared else batches
            if step.decoded and step.decoded.hparams:
                feed.note_configs(step, file)
            piece = Piece(place, step.cursor, own, declared, self.lane, self.cost)
            readings.append(Reading(step, piece, after))
        return readings

    def _left_out(self, place: Place, before: Declarations, after: Declarations) -> Iterator[Batch]:
        """What new declarations make of the run's later files, if those happened to be read first."""
        feed, run = place.feed, place.tailed.run
        # Memory first: a file leaves it only once its cursor is in the state.
        cursors = {
            path: other.cursor for path, each in run.files.copy().items() if (other := each.places.get(feed))
        }
        for path in set(feed.state.with_left_out(feed.id, run.directory)).difference(cursors):
            cursors[path] = feed.state.cursor(feed.id, path)
        passed = [
            entry.file._replace(size=min(entry.file.size, cursor.offset))
            for path, cursor in cursors.items()
            if cursor.has_left_out and (entry := self.scanner.inventory.get(path)) and not entry.gone_since
        ]
        for file in sorted(passed, key=lambda file: natural_order(file.name)):
            if natural_order(file.name) > place.tailed.order:
                with suppress(FileNotFoundError):  # Else it would hold up the file that declares.
                    yield from self._gained(feed, file, before, after)

    def _gained(
        self, feed: Feed, file: FileInfo, before: Declarations, after: Declarations
    ) -> Iterator[Batch]:
        tail = tail_of(self.scanner, file, partial(self.scanner.storage.read, file.path))
        steps = (tail.steps_to_end(each.before(file.name)) for each in (before, after))
        for old, new in zip(*steps, strict=False):
            had = feed.batches(old, file)
            for batch in feed.batches(new, file):
                if gained := without_points_of(batch, had[0]) if had else batch:
                    yield gained


def tail_of(scanner: Scanner, file: FileInfo, read: Read) -> Tail:
    storage, max_record = scanner.storage, scanner.settings.max_record_size
    return Tail(file, read, scanner.decoder, storage.window, max_record, storage.reads_are_free)
