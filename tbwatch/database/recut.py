"""Applies the rule for curves anew to one series, after a write that does more than lengthen it.

Points that come after all others need only the newest stretch and those that they cut, so a counter that
starts again and again costs the same each time. Any other write needs all of the series' stretches.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy

from tbwatch.analysis import curves
from tbwatch.analysis.curves import File, Stretch
from tbwatch.database import inbox, series, stretches
from tbwatch.database.append import SeriesPiece
from tbwatch.database.connection import Connection, Row
from tbwatch.database.curve import Curve
from tbwatch.database.series import Series

Loader = Callable[[Sequence[str]], list[Series]]  # By their tags, and each only once.

_TAGS_TO_CUT = """
SELECT tag FROM tbwatch_series AS series CROSS JOIN tbwatch_stretches AS stretches
WHERE run_id = ? AND series_id = id AND file = ? AND stretch = 0 AND stretches.reached IS NOT NULL
"""


class Recut:
    """First `add`, and then `finish_all` together with the run's other series."""

    def __init__(self, db: Connection, own: Series) -> None:
        self._db, self._series, self._files = db, own, own.files
        self._curve = Curve(db, own)
        self._loaded: dict[tuple[File, int], Stretch] = {}
        self._before: dict[Stretch, Stretch] = {}  # As each is stored. New ones are not here.
        self._arrivals: dict[Stretch, list[Row]] = {}
        self._freed: list[int] = []  # The ends of ranges of steps that have lost their points.
        self._has_all = False
        self._keep([own.newest] if own.newest else [])

    def add(self, points_by_file: Mapping[File, list[Row]]) -> Counter[File]:
        """Take each file's next points. Returns by how many more stretches each file goes back."""
        own = self._series
        for file, points in points_by_file.items():
            self._follow(SeriesPiece.of(own, file, points))
        if own.newest and all(map(self._comes_last, self._arrivals)):
            recent = [own.newest, *(stretch for stretch in self._arrivals if stretch is not own.newest)]
            curves.note_reached(recent, own.reached)
            own.newest.reached = self._before[own.newest].reached
            return self._sum_up(recent, own.reached)
        return self._reconsider_all()

    def cut_short(
        self, kept: Sequence[Stretch], dropped: Sequence[Stretch], freed: Sequence[int]
    ) -> Counter[File]:
        """In the place of `add`: points have left these stretches, and the curve at those steps."""
        self._load_all()
        self._freed += freed
        for stretch in kept:
            self._before[stretch] = self._before.pop(self._loaded[stretch.file, stretch.index])
            self._loaded[stretch.file, stretch.index], self._arrivals[stretch] = stretch, []
        gone = [self._before.pop(self._loaded.pop((stretch.file, stretch.index))) for stretch in dropped]
        more_back = self._reconsider_all()
        more_back.subtract(stretch.file for stretch in gone if stretch.goes_back)
        return more_back

    def restart_changed(self, file: File) -> None:
        """The series' first stretch in that file now cuts, or no longer does."""
        if self._files.is_restart(file):
            self._load("AND file = ? AND stretch = 0", self._files.number(file))
        else:
            self._load_all()

    def finish(self) -> None:
        if self._has_all:
            for stretch in self._loaded.values():
                stretch.top = stretch.last_step
        else:
            starts = [stretch.cuts_from(self._files.is_restart) for stretch in self._loaded.values()]
            if (lowest := min(filter(None, starts), default=None)) is not None:
                self._load("AND top >= ?", lowest)
        curves.cut(self._loaded.values(), self._files.is_restart)
        self._move_stored_points()
        self._curve.add(self._arrivals)
        self._curve.finish()
        self._save()

    def _follow(self, piece: SeriesPiece) -> None:
        own, file, points, steps = piece
        number = self._files.number(file)
        last = own.newest if own.newest and own.newest.file == file else None
        if not last and (stored := stretches.last_in(self._db, self._files, own.id, number)):
            (last,) = self._keep([stored])
        for stretch, part in curves.follow(
            last,
            steps,
            piece.moment_of,
            lambda index, step: self._curve.has_step((number, index, own.id), step),
        ):
            self._loaded[file, stretch.index], self._arrivals[stretch] = stretch, points[part]
        own.note(file, points, steps)

    def _reconsider_all(self) -> Counter[File]:
        self._load_all()
        curves.note_reached(self._loaded.values())
        return self._sum_up(list(self._loaded.values()), None)

    def _sum_up(self, recent: Sequence[Stretch], reached_before: int | None) -> Counter[File]:
        own = self._series
        own.newest = curves.last_ended(recent) if recent else None
        last_steps = [reached_before, *(stretch.last_step for stretch in recent if stretch is not own.newest)]
        own.reached = max((step for step in last_steps if step is not None), default=None)
        more_back: Counter[File] = Counter()
        for stretch in recent:
            went_back = stretch in self._before and self._before[stretch].goes_back
            more_back[stretch.file] += stretch.goes_back - went_back
        return more_back

    def _comes_last(self, stretch: Stretch) -> bool:
        newest = self._series.newest
        assert newest
        return stretch is newest or (
            stretch not in self._before and self._before[newest].ended < stretch.began
        )

    def _move_stored_points(self) -> None:
        for stretch, before in self._before.items():
            low, high = _lowest_cut(stretch), _lowest_cut(before) - 1
            if low <= high and self._curve.hide(stretch, low, high):
                self._freed += [low, high]
        # A point that had lost its step to one of those may have it now.
        freed = [(min(self._freed), max(self._freed))] if self._freed else []
        for stretch, before in self._before.items():
            top = min(_lowest_cut(stretch) - 1, before.last_step)
            for low, high in [(_lowest_cut(before), top), *freed]:
                if (low := max(low, before.first_step)) <= (high := min(high, top)):
                    self._curve.recall(stretch, low, high)

    def _save(self) -> None:
        def is_changed(stretch: Stretch) -> bool:
            if stretch in self._arrivals:
                return True
            before = self._before[stretch]
            return before.top != stretch.top or (not stretch.index and before.reached != stretch.reached)

        changed = filter(is_changed, self._loaded.values())
        stretches.save(self._db, (stretches.as_row(self._files, self._series.id, each) for each in changed))
        series.save(self._db, [self._series])

    def _load_all(self) -> None:
        if not self._has_all:
            self._has_all = True
            self._load("")

    def _load(self, rest: str, *parameters: object) -> None:
        self._keep(stretches.load(self._db, self._files, self._series.id, rest, *parameters))

    def _keep(self, stored: Iterable[Stretch]) -> list[Stretch]:
        """Those that are loaded already may have changed, and stay as they are."""
        kept = []
        for stretch in stored:
            kept.append(self._loaded.setdefault((stretch.file, stretch.index), stretch))
            if kept[-1] is stretch:
                self._before[stretch] = copy(stretch)
        return kept


def _lowest_cut(stretch: Stretch) -> int:
    """From this step on, a cut hides its points. It may lie past the stretch's end."""
    return stretch.first_step if stretch.top is None else stretch.top + 1


def finish_all(db: Connection, recuts: dict[Series, Recut], more_back: Counter[File], loader: Loader) -> None:
    """Finish these of one run. One tag can make its file a restart for all others, so those are cut too."""
    for file, change in more_back.items():
        if change and (files := next(iter(recuts)).files).count_stretches_back(file, change):
            tags = [tag for (tag,) in db.rows(_TAGS_TO_CUT, files.run_id, files.number(file))]
            inbox.merge(db, affected := loader(tags))
            for own in affected:
                if own not in recuts:
                    recuts[own] = Recut(db, own)
                recuts[own].restart_changed(file)
    for recut in recuts.values():
        recut.finish()
