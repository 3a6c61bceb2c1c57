"""Points as MLflow's metrics, and how to store all of them that a server takes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tbwatch.model import Batch
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.http.writes import refused_alone
from tbwatch.sinks.mlflow.api import MOST_METRICS, Api, is_invalid
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.rows import NONFINITE

_LAST_SECOND = 2**63 // 1000 - 1  # Past this MLflow answers 200, and drops the rest of the request.
_MOST_SAMPLES = 20
_NAME = attrgetter("key")


class MlflowPoint(NamedTuple):
    """MLflow's fields. It keeps one of any points that are equal in all of them."""

    key: str
    step: int
    timestamp: int
    value: float | str


class Unstored(NamedTuple):
    run_id: str
    points: list[MlflowPoint]
    stored: MlflowPoint | None  # Any one that the run has.


def milliseconds(wall_time: float) -> int | None:
    return round(wall_time * 1000) if 0 <= wall_time < _LAST_SECOND else None


def convert(batches: Iterable[Batch], key: Callable[[str], str]) -> tuple[list[MlflowPoint], Counter[str]]:
    """The points of one run, and the count of those that MLflow cannot hold."""
    points: dict[MlflowPoint, None] = {}
    refused: Counter[str] = Counter()
    for batch in batches:
        keys = [key(tag) for tag in batch.tags]
        columns = zip(batch.tag_index, batch.step, batch.wall_time, batch.value, strict=True)
        for index, step, wall_time, value in columns:
            if (timestamp := milliseconds(wall_time)) is None:
                refused["bad_time"] += 1
            elif (point := MlflowPoint(keys[index], step, timestamp, _spelt(value))) in points:
                refused["duplicate"] += 1
            else:
                points[point] = None
    return list(points), refused


def _spelt(value: float) -> float | str:
    return value if math.isfinite(value) else NONFINITE[repr(value)]


class PointWriter:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._stored: tuple[str, MlflowPoint] | None = None  # With its run's id.
        self._notices = Notices()

    def write(self, run_id: str, points: Sequence[MlflowPoint]) -> None:
        for start in range(0, len(points), MOST_METRICS):
            metrics = [point._asdict() for point in points[start : start + MOST_METRICS]]
            self._api.call("runs/log-batch", run_id=run_id, metrics=metrics)
            self._stored = run_id, points[start]

    def salvage(self, refused: Sequence[Unstored]) -> int:
        """Store what the server takes of points that it refused together. Returns how many it does not.

        A point is given up only if the server takes another between two refusals of it. That other is
        one that it has already, so the proof leaves no trace.
        """
        self._stored = next(((each.run_id, each.stored) for each in refused if each.stored), self._stored)
        samples = {(each.run_id, point.key): point for each in refused for point in each.points}
        for (run_id, _), point in islice(samples.items(), _MOST_SAMPLES):
            if not self._stored:
                self._send(run_id, [point])
        return sum(
            self._is_rejected(run_id, point, refusal)
            for run_id, points, _ in refused
            # By name, so that the points of a bad one are in few halves.
            for point, refusal in refused_alone([sorted(points, key=_NAME)], partial(self._send, run_id))
        )

    def _is_rejected(self, run_id: str, point: MlflowPoint, refusal: Refused) -> bool:
        proof, self._stored = self._stored, None  # If its run is gone, it is not tried again.
        if not proof or self._send(proof[0], [proof[1]]):
            raise refusal
        if not (again := self._send(run_id, [point])):
            return False
        message = f"MLflow takes other points, but not one of '{point.key}': {again}"
        self._notices.give("warning", "mlflow_point_rejected", message)
        return True

    def _send(self, run_id: str, points: Sequence[MlflowPoint]) -> Refused | list[list[MlflowPoint]]:
        try:
            self.write(run_id, points)
        except Refused as refusal:
            if is_invalid(refusal):
                return refusal
            raise
        return []
