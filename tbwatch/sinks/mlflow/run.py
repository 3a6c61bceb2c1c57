"""One MLflow run as the server last showed it, and the changes to its tags, status and end."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tbwatch.model import CLOCK_SKEW
from tbwatch.sinks.mlflow.api import Api, in_requests
from tbwatch.sinks.mlflow.points import MlflowPoint
from tbwatch.sinks.mlflow.tags import RUNNING, STATUS_TAG, WATCHED_TAG, is_ours, number, status_of

KEY_TAG = "tbwatch.key"  # A hash, since a filter cannot quote all text and MySQL ignores case.


@dataclass(slots=True, kw_only=True)
class MlflowRun:
    id: str
    key: str
    is_deleted: bool
    is_empty: bool
    status: str
    end_time: int
    last_active: int  # In milliseconds, by the trainer's clock.
    stored: MlflowPoint | None  # Any one that it has.
    tags: dict[str, str]
    labels: Mapping[str, str] | None = None  # Those that it is known to have.

    @classmethod
    def of(cls, found: Any) -> "MlflowRun":
        info, latest = found["info"], latest_points(found)
        start_time, end_time = int(info.get("start_time", 0)), int(info.get("end_time", 0))
        return cls(
            id=info["run_id"],
            key=key_of(found),
            is_deleted=info.get("lifecycle_stage") == "deleted",
            is_empty=not (latest or values(found, "params")),
            status=info.get("status", ""),
            end_time=end_time,
            last_active=max(start_time, end_time, *believable(point.timestamp for point in latest)),
            stored=next(iter(latest), None),
            tags=values(found, "tags"),
        )

    @property
    def seconds_unheard(self) -> float:
        """Since the last sign that somebody watches it."""
        return time.time() - max(self.last_active / 1000, number(self.tags, WATCHED_TAG))

    def set_tags(self, api: Api, tags: Mapping[str, str]) -> None:
        for request in in_requests(entries(dict(tags.items() - self.tags.items()))):
            api.call("runs/log-batch", run_id=self.id, tags=request)
        self.tags.update(tags)

    def show(self, api: Api, tags: Mapping[str, str]) -> None:
        """Set the tags, and the status that follows from them. The run must just have been looked up."""
        if not is_ours(self.status, self.tags):
            return self.set_tags(api, tags)
        status = status_of({**self.tags, **tags})
        # No request sets both. Wherever this is cut off, the status must not look like a person's.
        either = status if self.status in (RUNNING, status) else f"{self.status} {status}"
        self.set_tags(api, {**tags, STATUS_TAG: either})
        if status != self.status:
            end = {} if status == RUNNING else {"end_time": self.last_active}
            api.call("runs/update", run_id=self.id, status=status, **end)
            self.status, self.end_time = status, end.get("end_time", self.end_time)
        return self.set_tags(api, {STATUS_TAG: status})

    def note_activity(self, api: Api, timestamps: Iterable[int]) -> None:
        """Points move the end of a run that has one, and never its status."""
        self.last_active = max([self.last_active, *timestamps])
        if self.status != RUNNING and self.end_time != self.last_active and is_ours(self.status, self.tags):
            api.call("runs/update", run_id=self.id, end_time=self.last_active)
            self.end_time = self.last_active


def entries(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def believable(timestamps: Iterable[int]) -> list[int]:
    latest = (time.time() + CLOCK_SKEW) * 1000
    return [timestamp for timestamp in timestamps if 0 < timestamp <= latest]


def key_of(found: Any) -> str:
    """Empty for a run that tbwatch did not make."""
    key = values(found, "tags").get(KEY_TAG, "")
    return key if re.fullmatch("[0-9a-f]{32}", key or "") else ""


def values(found: Any, kind: str) -> dict[str, str]:
    return {entry["key"]: entry.get("value", "") for entry in found.get("data", {}).get(kind, [])}


def latest_points(found: Any) -> list[MlflowPoint]:
    return [
        MlflowPoint(
            each["key"], int(each.get("step", 0)), int(each.get("timestamp", 0)), each.get("value", 0.0)
        )
        for each in found.get("data", {}).get("metrics", [])
    ]
