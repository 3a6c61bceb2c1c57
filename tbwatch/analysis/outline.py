"""A run's files, summed up for the rules of jobs and states."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tbwatch.analysis.curves import File
from tbwatch.analysis.facts import ENOUGH_WRITES, FileFacts, limit_after
from tbwatch.analysis.latest import SeriesPoint, run_step
from tbwatch.common.text import natural_order


class Outline(NamedTuple):
    run: str
    files: Sequence[FileFacts]  # Those of its latest start, and any that were written since.
    main: FileFacts  # The one among them that stands for the run.
    start: str  # The name of the newest file of that start.
    mark: FileFacts | None  # The one that says whether it is open or closed.
    began: float  # This and `paused` are by the writers' clocks.
    paused: float
    last_write: float
    limit: float
    writes: int
    step: int | None

    @property
    def has_begun(self) -> bool:
        return self.writes >= ENOUGH_WRITES


def outline_of(run: str, files: Collection[FileFacts]) -> Outline:
    ordered = in_order(files)
    starts = [file for file in ordered if not file.is_evaluating] or ordered
    newest = _newest(starts)
    current = [file for file in ordered if file is newest or file.paused > newest.began or file.process]
    main = max(current, key=lambda file: (not file.is_evaluating, file.content.points > 0))
    marks = [file for file in current if file.is_closed is not None]
    points = [
        SeriesPoint(File(file.name), file.content.step or 0, file.content.stepped_at, 0.0)
        for file in ordered
        if file.content.points
    ]
    return Outline(
        run,
        current,
        main,
        newest.name,
        mark=max(marks, key=lambda file: file.paused, default=None),
        began=min(file.began for file in current),
        paused=max(file.paused for file in current),
        last_write=max(file.last_write for file in ordered),
        limit=limit_after(ordered),
        writes=max(file.content.writes for file in current),
        step=run_step(points) if len(points) != 1 else points[0].step,
    )


def in_order(files: Collection[FileFacts]) -> list[FileFacts]:
    return sorted(files, key=lambda file: (file.origin.created or file.began, natural_order(file.name)))


def _newest(files: Sequence[FileFacts]) -> FileFacts:
    """A file with no training in it is a new start only if another process has opened it afterwards."""
    training = next((file for file in reversed(files) if file.is_training), None)
    if not training:
        return files[-1]
    is_new_start = files[-1].began > training.paused and not files[-1].is_by_process_of(training)
    return files[-1] if is_new_start else training
