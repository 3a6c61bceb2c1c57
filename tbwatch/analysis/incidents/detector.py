"""One run's incidents. They depend on the order of its points, and not on how those are cut into batches."""

from copy import deepcopy
from dataclasses import asdict
from operator import attrgetter
from typing import Any

from tbwatch.analysis.curves import is_date
from tbwatch.analysis.incidents.alarms import Alarm
from tbwatch.analysis.incidents.columns import columns_of
from tbwatch.analysis.incidents.files import Files, Origin
from tbwatch.analysis.incidents.followed import Followed
from tbwatch.analysis.incidents.lane import Lane
from tbwatch.analysis.incidents.nonfinite import Nonfinite
from tbwatch.analysis.incidents.overfit import Training
from tbwatch.analysis.incidents.tags import NOTHING, Folder, Meaning, meaning_of
from tbwatch.model import Batch
from tbwatch.verdict import MOST_INCIDENTS, Incident, Kind

MOST_LANES = 4
IDLE_SECONDS = 60  # After that, a lane can go to a file that has none.


class Detector:
    """`loss_tags` are globs that name the training losses, in place of the guess. `saved` is from `save`."""

    def __init__(self, loss_tags: tuple[str, ...] = (), saved: object | None = None) -> None:
        fields: Any = saved or {}
        self._loss_tags = tuple(loss_tags)
        self.incidents = [Incident(Kind(kind), *rest) for kind, *rest in fields.get("incidents", ())]
        self._files = Files(fields.get("files", ()))
        self._nonfinite = Nonfinite(fields.get("nonfinite"))
        if tuple(fields.get("loss_tags", ())) != self._loss_tags:  # Other curves are followed from now on.
            fields = {}
        self._followed = Followed(**deepcopy(fields.get("followed", {})))
        self._lanes = [Lane(each) for each in fields.get("lanes", ())]  # The last to write is last.
        self._folder: Folder | None = None
        self._last: tuple[str, int | None, Origin] | None = None

    def start_anew(self) -> None:
        vars(self).update(vars(Detector(self._loss_tags)))

    def save(self) -> object:
        return {
            "incidents": [[each.kind.value, *each[1:5]] for each in self.incidents],
            "files": self._files.save(),
            "nonfinite": self._nonfinite.save(),
            "loss_tags": list(self._loss_tags),
            "followed": asdict(self._followed),
            "lanes": [lane.save() for lane in self._lanes],
        }

    def add(self, batch: Batch, trainer: "Detector | None" = None) -> None:
        """`trainer`, which is only read, is that of `train/` if this run is the `validation/` beside it."""
        if not batch.step:
            return
        folder = self._folder = self._folder or Folder.of(batch.run)
        meanings = [meaning_of(tag, folder, self._loss_tags) for tag in batch.tags]
        origin, is_new = self._origin_of(batch)
        lane, start = self._lane_for(batch, origin, is_new)
        if meanings.count(NOTHING) < len(meanings):
            alarms = self._follow(batch, meanings, lane, start, trainer)
            alarms += self._nonfinite.add(batch, meanings, origin)
            for alarm in sorted(alarms, key=attrgetter("row")):
                self._list(alarm)
        if lane:
            lane.time = batch.wall_time[-1]

    def _origin_of(self, batch: Batch) -> tuple[Origin, bool]:
        if self._last and self._last[0] == batch.file and self._last[1] == batch.head:
            return self._last[2], False
        origin, is_new = self._files.origin_of(batch)
        self._last = batch.file, batch.head, origin
        return origin, is_new

    def _lane_for(self, batch: Batch, origin: Origin, is_new: bool) -> tuple[Lane | None, int]:
        """The file's lane, if it has or gets one, and from which row."""
        lanes, start = self._lanes, 0
        for lane in reversed(lanes):
            if lane.file == origin.number:
                if lane is not lanes[-1]:
                    lanes.remove(lane)
                    lanes.append(lane)
                return lane, 0
        if len(lanes) == MOST_LANES:
            idle = [each for each in lanes if is_new and origin.follows(each.file, each.time)]
            if not idle:
                idle = [min(lanes, key=attrgetter("time"))]
                due = idle[0].time + IDLE_SECONDS
                start = next((row for row, time in enumerate(batch.wall_time) if time > due), -1)
                if start < 0:
                    return None, 0
            lanes.remove(idle[0])
        time = batch.wall_time[start]
        earlier = [each for each in lanes if not is_date(time) or not each.time > time]
        lane = (earlier[-1] if earlier else Lane()).pass_to(origin.number)
        lanes.append(lane)
        return lane, start

    def _follow(
        self, batch: Batch, meanings: list[Meaning], lane: Lane | None, start: int, trainer: "Detector | None"
    ) -> list[Alarm]:
        """The alarms that are news. The batch is cut where a tag's first point changes what is followed."""
        followed, tags = self._followed, batch.tags
        changes = self._changes(batch, meanings)
        wanted = {index for index, tag in enumerate(tags) if tag in followed} | {
            index for _, index in changes
        }
        columns = columns_of(batch, list(wanted)) if lane and wanted else []
        sibling = trainer._training() if trainer else None
        news: list[Alarm] = []
        for stop, index in (*changes, (len(batch.step), None)):
            if lane and columns and start < stop:
                parts = {each.tag: part for each in columns if (part := each.between(start, stop)).rows}
                should_fall = bool(self._loss_tags) or not followed.shown
                for alarm in sorted(lane.add(parts, followed, should_fall, sibling), key=attrgetter("row")):
                    if alarm.message and not any(each.has_seen(alarm, each is lane) for each in self._lanes):
                        news.append(alarm)
                    lane.note(alarm)
                start = stop
            if index is not None:
                followed.admit(tags[index], meanings[index])
                for each in self._lanes:
                    each.keep_only(followed)
        return news

    def _changes(self, batch: Batch, meanings: list[Meaning]) -> list[tuple[int, int]]:
        """The first row and the index of each tag that changes what is followed."""
        followed, tags = self._followed, batch.tags
        unseen = {
            index
            for index, meaning in enumerate(meanings)
            if meaning is not NOTHING and followed.is_changed_by(tags[index], meaning)
        }
        changes = []
        if unseen:
            trial = Followed(**asdict(followed))
            for row, index in enumerate(batch.tag_index):
                if index in unseen:
                    unseen.remove(index)
                    if trial.is_changed_by(tags[index], meanings[index]):
                        trial.admit(tags[index], meanings[index])
                        changes.append((row, index))
                    if not unseen:
                        break
        return changes

    def _training(self) -> Training | None:
        for lane in self._lanes[-1:]:
            for tag, history in lane.histories.items():
                return Training(f"the training {tag}", history, None, is_sibling=True)
        return None

    def _list(self, alarm: Alarm) -> None:
        steps = [each.step for each in self.incidents if each.kind is alarm.kind]
        if len(steps) < MOST_INCIDENTS and alarm.step not in steps:  # The kind and the step are its key.
            wall_time = alarm.time if is_date(alarm.time) else None
            self.incidents.append(Incident(alarm.kind, alarm.tag, alarm.step, alarm.message, wall_time))
