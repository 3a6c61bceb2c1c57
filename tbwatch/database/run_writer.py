"""Takes one run's points, each by the cheapest way that is right for it: `inbox`, `append` or `recut`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tbwatch.analysis.curves import File, Stretch
from tbwatch.database import inbox, replays, series, slots, stretches
from tbwatch.database.append import SeriesPiece, append, only_lengthens
from tbwatch.database.connection import Connection, Row
from tbwatch.database.curve import position_of
from tbwatch.database.files import Files
from tbwatch.database.gaps import Gap
from tbwatch.database.points import points_by_tag
from tbwatch.database.recut import Recut, finish_all
from tbwatch.database.series import Series
from tbwatch.model import Batch


class RunWriter:
    """For one transaction, which holds the run's lock. `flush` must come last."""

    def __init__(
        self, db: Connection, run_id: int, live: list[SeriesPiece] | None = None, *, relabels: bool = False
    ) -> None:
        """Pieces for the inbox are added to `live`, where the caller gathers those of all runs."""
        self.files = Files(db, run_id)
        self._db, self._live, self._relabels = db, live, relabels
        self._series: dict[str, Series] = {}
        self._queued: dict[Series, dict[File, list[Row]]] = {}

    def add(self, batch: Batch, labels_id: int) -> bool:
        """False if the store had all of it."""
        file, by_tag = self.files.current(batch.file), points_by_tag(batch, labels_id)
        points = dict(zip(self.series(list(by_tag)), by_tag.values(), strict=True))
        first = by_tag[batch.tags[batch.tag_index[0]]][0]
        has_filled = False
        if not file:
            file = self.files.ensure(File(batch.file), first)
        elif self._begins_other_content(file, batch, points):
            file = self.files.ensure(File(file.name, file.generation + 1), first)
        elif back := {own: points[own] for own in points if self._goes_back(own, file, points[own][0])}:
            found = self._compare(file, back)
            if any(replay.is_replaced for replay in found.values()):
                file = self.files.ensure(File(file.name, file.generation + 1), first)
            else:
                has_filled = any(replay.missing for replay in found.values())
                for own, replay in found.items():
                    self._take_replay(own, file, replay, labels_id)
                points |= {own: replay.further for own, replay in found.items()}
        self.files.note_head(file, batch.head)
        for own, new in points.items():
            if new and file.generation:
                self._take_from_older_contents(own, file, new)
            self.queue(own, file, new)
        return has_filled or any(points.values())

    def merge(self, own: Series, file: File, points: list[Row]) -> int:
        """Take what another store has in that content of a file. Returns how many points were new.

        The series must have had none of that content since the last flush.
        """
        inbox.merge(self._db, [own])
        holders = replays.holders(self._db, own, file, points) if own.newest else {}
        new = len(points) - len(holders)
        if holders:
            points = [each for each in points if each not in holders or holders[each] < file]
            if len(points) > new:
                self._take_from_older_contents(own, file, points)
        if points and (last := self._last_stretch(own, file)):
            if edge := bisect_left(points, (last.ended.byte_offset, last.ended.ordinal), key=position_of):
                self._settle([own])
                self._fill_gap(own, file, points[:edge])
            points = points[edge:]
        self.queue(own, file, points)
        return new

    def series(self, tags: Sequence[str]) -> list[Series]:
        if missing := [tag for tag in tags if tag not in self._series]:
            self._series |= series.load(self._db, self.files, missing)
        return [self._series[tag] for tag in tags]

    def queue(self, own: Series, file: File, points: list[Row]) -> None:
        """These follow all that the series has of that file."""
        if points:
            self._queued.setdefault(own, {}).setdefault(file, []).extend(points)

    def flush(self) -> None:
        self._store(self._live)

    def _store(self, live: list[SeriesPiece] | None) -> None:
        queued, self._queued = self._queued, {}
        pieces = (
            SeriesPiece.of(own, *next(iter(files.items())))
            for own, files in queued.items()
            if len(files) == 1
        )
        longer = {piece.series: piece for piece in pieces if only_lengthens(piece)}
        others = [own for own in queued if own not in longer]
        if live is not None and not others:  # Else one of those may yet cut these.
            live += [longer.pop(own) for own in list(longer) if inbox.takes(self._db, longer[own])]
        if not (longer or others):
            return
        inbox.merge(self._db, [*longer, *others])
        append(self._db, list(longer.values()))
        if recuts := {own: Recut(self._db, own) for own in others}:
            more_back: Counter[File] = Counter()
            for own in others:
                more_back.update(recuts[own].add(queued[own]))
            finish_all(self._db, recuts, more_back, self.series)

    def _settle(self, wanted: Sequence[Series]) -> None:
        """Have every point of these series in its place, to be looked up."""
        if any(own in self._queued for own in wanted):
            self._store(None)
        inbox.merge(self._db, wanted)

    def _begins_other_content(self, file: File, batch: Batch, wanted: Iterable[Series]) -> bool:
        if batch.head is not None and (head := self.files.head(file)) is not None:
            return batch.head != head
        # A tag that the file has had shows a replacement by its own points.
        if all(self._queued.get(own, {}).get(file) or self._last_stretch(own, file) for own in wanted):
            return False
        return replays.is_too_late_for_its_place(self._db, self.files, file, batch)

    def _goes_back(self, own: Series, file: File, first: Row) -> bool:
        if queued := self._queued.get(own, {}).get(file):
            end = position_of(queued[-1])
        elif not (last := self._last_stretch(own, file)):
            return False
        elif own.tip and last is own.newest:
            end = position_of(own.tip)
        else:
            end = last.ended.byte_offset, last.ended.ordinal
        return bool(position_of(first) <= end)

    def _last_stretch(self, own: Series, file: File) -> Stretch | None:
        if not own.newest or own.newest.file == file:
            return own.newest
        return stretches.last_in(self._db, self.files, own.id, self.files.number(file))

    def _compare(self, file: File, back: Mapping[Series, list[Row]]) -> dict[Series, replays.Replay]:
        self._settle(list(back))
        lasts = {own: last for own in back if (last := self._last_stretch(own, file))}
        return {own: replays.compare(self._db, own, last, back[own]) for own, last in lasts.items()}

    def _take_replay(self, own: Series, file: File, replay: replays.Replay, labels_id: int) -> None:
        if self._relabels:
            replays.relabel(self._db, replay.stored, labels_id)
        if replay.slot:
            slots.fill(self._db, own, replay.slot, replay.missing)
        elif replay.missing:
            self._fill_gap(own, file, replay.missing)

    def _fill_gap(self, own: Series, file: File, missing: Sequence[Row]) -> None:
        gap = Gap(self._db, own, file, missing[0])
        recut, more_back = gap.set_aside()
        finish_all(self._db, {own: recut}, more_back, self.series)
        for window in gap.take_back(missing):
            self.queue(own, file, window)
            self._store(None)

    def _take_from_older_contents(self, own: Series, file: File, points: list[Row]) -> None:
        if any(other != file for other in self._queued.get(own, ())):
            self._store(None)
        if replays.may_be_in_older_contents(self._db, own, file, points):
            self._settle([own])
            replays.take_from_older_contents(self._db, own, file, points)
