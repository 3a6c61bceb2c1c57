"""All that is kept of one run, so that it can be judged again after a restart without its logs."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

from tbwatch.analysis.facts import Content, FileFacts
from tbwatch.analysis.incidents import Detector
from tbwatch.analysis.outline import Outline, outline_of
from tbwatch.model import Batch, slice_batch
from tbwatch.verdict import Incident, Verdict

_FILES_IN_MEMORY = 64
_VALIDATION = re.compile(r"(?<![^/_])(val|valid|validation)$")


@dataclass(slots=True)
class Memory:
    """The part that grows with a run's tags. It is needed only to take more points."""

    detector: Detector
    steps: dict[str, dict[str, int]] = field(default_factory=dict)  # By file, the last written last.


@dataclass(slots=True, eq=False)
class Case:
    run: str
    files: dict[str, FileFacts] = field(default_factory=dict)
    found: list[Incident] = field(default_factory=list)
    verdict: Verdict | None = None
    news_since: float | None = None  # From then on, what happens to it is news. None if it is only history.
    told: str = ""  # The id of the last end that was news.
    news_at: dict[str, float] = field(default_factory=dict)  # By event.
    has_lost_files: bool = field(default=False, init=False)  # Since it was saved.
    had_points: int = field(default=0, init=False)  # Under its old name.
    _outline: Outline | None = field(default=None, init=False)

    @property
    def outline(self) -> Outline:
        self._outline = self._outline or outline_of(self.run, self.files.values())
        return self._outline

    @property
    def is_gone(self) -> bool:
        return all(file.is_gone for file in list(self.files.values()))

    @property
    def points(self) -> int:
        return sum(file.content.points for file in self.files.values())

    @property
    def is_barely_read(self) -> bool:
        return bool(self.had_points and self.points < self.had_points) or not (
            self.verdict or self.outline.writes
        )

    def file(self, name: str) -> FileFacts:
        """For changing it."""
        self._outline = None
        file = self.files.get(name) or self.files.setdefault(name, FileFacts(name))
        file.is_saved = False
        return file

    def forget(self, names: Iterable[str]) -> None:
        self._outline, self.has_lost_files = None, True
        for name in names:
            del self.files[name]

    def forget_deleted(self) -> bool:
        """Files that are gone, once others have taken their place, as after `rm -rf` and a new start."""
        if not (gone := [file for file in self.files.values() if file.is_gone]):
            return False
        last = max(file.paused for file in gone)
        began = min((file.began for file in self.files.values() if not file.is_gone), default=None)
        if began is None or began + 1 < last:
            return False
        self.found = [incident for incident in self.found if (incident.wall_time or 0) > last]
        self.forget(file.name for file in gone)
        return True

    def forget_points(self) -> None:
        """They will all come again."""
        self.found = []
        for name in self.files:
            self.file(name).content = Content()

    def add(self, batch: Batch, memory: Memory, now: float, trainer: Memory | None) -> bool:
        """True if these points say more than that it is still writing. Repeats are passed over."""
        file, steps = self.file(batch.file), memory.steps.pop(batch.file, {})
        if file.size < 0:  # Its points have overtaken its listing.
            self.forget_deleted()
        if batch.head != file.content.head or 0 < batch.file_size <= file.content.offset:
            file.content, steps = Content(), {}
        memory.steps[batch.file] = steps
        if len(memory.steps) > _FILES_IN_MEMORY:
            del memory.steps[next(iter(memory.steps))]
        if not (
            batch := slice_batch(batch, bisect_right(batch.byte_offset, file.content.offset), len(batch))
        ):
            return False
        before = _gist(file), len(self.found)
        if not (file.content.points or self.points):
            self.found = []
            memory.detector.start_anew()
        memory.detector.incidents = self.found
        file.content.add(batch, steps, now)
        file.note_points(now)
        memory.detector.add(batch, trainer.detector if trainer else None)
        return before != (_gist(file), len(self.found))


def trainer_of(run: str) -> str | None:
    """The run that has the training loss, if this one is named as Keras's `validation` or as `loss_val`."""
    trainer = _VALIDATION.sub("train", run)
    return trainer if trainer != run else None


def _gist(file: FileFacts) -> object:
    return file.content.writes, file.is_closed, file.is_training, file.is_live, file.ending
