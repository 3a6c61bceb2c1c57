"""A series' latest value and a run's step, by the order of `curves`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from typing import NamedTuple

from tbwatch.analysis.curves import File, Moment, is_date
from tbwatch.model import Batch


class SeriesPoint(NamedTuple):
    file: File
    step: int
    wall_time: float
    value: float

    @property
    def moment(self) -> Moment:
        return Moment(self.file, self.wall_time)


def latest(old: SeriesPoint | None, new: SeriesPoint) -> SeriesPoint:
    """The later of two, but step 0 does not displace a higher step. In one file, `new` is the later."""
    if old is None:
        return new
    earlier, later = (new, old) if new.file != old.file and new.moment < old.moment else (old, new)
    return earlier if later.step == 0 < earlier.step else later


def contenders(steps: Sequence[int]) -> list[int]:
    """Which of a tag's next points in one file `latest` must see: the last with a step, and the very last."""
    last = len(steps) - 1
    stepped = last if steps[last] else next((row for row in range(last, -1, -1) if steps[row]), last)
    return [last] if stepped == last else [stepped, last]


def contenders_by_tag(batch: Batch) -> Iterator[tuple[str, SeriesPoint]]:
    """The same for each tag of a batch, in the order of writing."""
    file = File(batch.file)
    for row in [0] if len(batch.step) == 1 else contending_rows(batch):
        yield (
            batch.tags[batch.tag_index[row]],
            SeriesPoint(file, batch.step[row], batch.wall_time[row], batch.value[row]),
        )


def contending_rows(batch: Batch) -> list[int]:
    start = max(0, len(batch) - 4 * len(batch.tags))  # As a rule, every tag is among the last few points.
    wanted = set(dict(zip(batch.tag_index[start:], count(start), strict=False)).values())
    if len(wanted) < len(batch.tags):
        wanted = set(dict(zip(batch.tag_index, count(), strict=False)).values())
    if not all(map(batch.step.__getitem__, wanted)):
        wanted.update(dict(compress(zip(batch.tag_index, count(), strict=False), batch.step)).values())
    return sorted(wanted)


def run_step(points: Iterable[SeriesPoint]) -> int | None:
    """The step that most tags of the newest file share. `points` is each tag's latest in each file."""
    points = list(points)
    if (file := newest_file(points)) is None:
        return 0 if points else None
    votes = Counter(point.step for point in points if point.file == file and point.step)
    return max(votes, key=lambda step: (votes[step], step))


def newest_file(points: Iterable[SeriesPoint]) -> File | None:
    """The one that was written last. Points at step 0 do not count."""
    last_times: dict[File, float] = {}
    for point in points:
        if point.step:
            wall_time = point.wall_time if is_date(point.wall_time) else 0.0
            last_times[point.file] = max(wall_time, last_times.get(point.file, 0.0))
    moments = [Moment(*each) for each in sorted(last_times.items())]
    return max(moments).file if moments else None
