"""One MLflow run for each TensorBoard run: found by a tag, made if missing, and finished when quiet."""

import math
import re
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import structlog

from tbwatch.model import CLOCK_SKEW, Batch, Hparams
from tbwatch.sinks.mlflow.api import MOST_PARAMS_OR_TAGS, Api
from tbwatch.sinks.mlflow.experiment import Experiment
from tbwatch.sinks.mlflow.names import LONGEST_NAME, digest, fitted, mapped
from tbwatch.sinks.mlflow.points import Point
from tbwatch.sinks.web import Refused

log = structlog.get_logger()

KEY_TAG = "tbwatch.key"  # A hash, since a filter cannot quote all text and MySQL ignores case.

_QUIET = 600  # Seconds without a point. PyTorch flushes only every two minutes.
_TIDY_EVERY = 300.0
_TIME_TO_TIDY = 5.0  # What is left then is done the next time.
_MOST_REMEMBERED = 10_000
_LONGEST_TAG = 8000
_PAGE = 20  # Each run comes with all its params and latest metrics.


@dataclass(slots=True, kw_only=True)
class Run:
    id: str
    key: str
    is_deleted: bool
    is_empty: bool
    status: str
    end_time: int
    last_active: int  # In milliseconds, by the trainer's clock.
    stored: Point | None  # Any one that it has.
    labels: Mapping[str, str] = field(default_factory=dict)


def entries(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def believable(timestamps: Iterable[int]) -> list[int]:
    latest = (time.time() + CLOCK_SKEW) * 1000
    return [timestamp for timestamp in timestamps if 0 < timestamp <= latest]


class Runs:
    def __init__(self, api: Api, experiment: Experiment, *, once: bool) -> None:
        self._api = api
        self._experiment = experiment
        self._once = once
        self._known: OrderedDict[str, Run] = OrderedDict()
        self._tidy_at = math.inf if once else 0.0

    def get(self, origin: Batch | Hparams, start_time: int) -> Run:
        run = self._known.get(key := _key(origin))
        if not run or run.is_deleted or run.labels != origin.labels:
            return self.look_up(origin, start_time)[0]
        self._known.move_to_end(key)
        return run

    def look_up(self, origin: Batch | Hparams, start_time: int) -> tuple[Run, dict[str, str]]:
        """The run as the server has it now, and its params."""
        before = self._known.pop(key := _key(origin), None)
        labels = {mapped(name): fitted(value, _LONGEST_TAG) for name, value in origin.labels.items()}
        found = self._find(key, is_writer=True) or self._create(origin, labels, start_time)
        run = _parsed(found)
        if run.is_deleted:
            self._experiment.check()  # Deleting that deletes all its runs, and then the points wait.
            if not (before and before.is_deleted):
                _warn_of_deletion(origin, run)
        else:
            missing = entries(dict(labels.items() - _values(found, "tags").items()))
            for start in range(0, len(missing), MOST_PARAMS_OR_TAGS):
                self._api.call("runs/log-batch", run_id=run.id, tags=missing[start:][:MOST_PARAMS_OR_TAGS])
        if before and before.id == run.id:
            run.last_active = max(run.last_active, before.last_active)
        run.labels, self._known[key] = origin.labels, run
        if len(self._known) > _MOST_REMEMBERED:
            self._known.popitem(last=False)
        return run, _values(found, "params")

    def forget(self, origin: Batch | Hparams) -> None:
        self._known.pop(_key(origin), None)

    def note_activity(self, run: Run, timestamps: Iterable[int]) -> None:
        """Old logs are finished before their cursor moves, so that no crash leaves them running."""
        run.last_active = max([run.last_active, *timestamps])
        self._set_status(run, "FINISHED" if self._once or _is_quiet(run) else "RUNNING")

    def tidy_if_due(self) -> None:
        if (now := time.monotonic()) >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY  # Also if it fails: it must not hold up the points.
            self._experiment.check()
            self.tidy(is_the_end=False)

    def tidy(self, *, is_the_end: bool) -> None:
        """Finish the quiet runs, also those of a watcher that was killed, and delete twins that came late."""
        deadline = time.monotonic() + _TIME_TO_TIDY
        filter = f"attributes.status = 'RUNNING' and tags.`{KEY_TAG}` != ''"
        running = {run.id: run for run in map(_parsed, self._search(filter, "ACTIVE_ONLY"))}
        own = {run.id: run for run in self._known.values() if run.status == "RUNNING" and not run.is_deleted}
        for run in own.values():
            if run.id not in running:  # Somebody ended it. Its next point looks it up again.
                self._known.pop(run.key, None)
        for run in (own.get(id, each) for id, each in running.items()):
            if time.monotonic() >= deadline:
                break
            with suppress(Refused):  # As for a twin that has just been deleted.
                if run.is_empty and run.id not in own and re.fullmatch("[0-9a-f]+", run.key):
                    self._find(run.key, is_writer=False)
                if _is_quiet(run) or (is_the_end and run.id in own):
                    self._set_status(run, "FINISHED")

    def _set_status(self, run: Run, status: str) -> None:
        if run.status in ("FAILED", "KILLED"):  # Somebody knows better.
            return
        end = {"end_time": run.last_active} if status == "FINISHED" else {}
        if status != run.status or (end and run.end_time != run.last_active):
            self._api.call("runs/update", run_id=run.id, status=status, **end)
            run.status, run.end_time = status, end.get("end_time", run.end_time)

    def _find(self, key: str, *, is_writer: bool) -> Any:
        """MLflow has no unique key for runs, so a request that is repeated or answered late makes a twin."""
        candidates = [(_parsed(found), found) for found in self._search(f"tags.`{KEY_TAG}` = '{key}'", "ALL")]
        if not candidates:
            return None
        kept, found = min(candidates, key=lambda pair: (pair[0].is_deleted, pair[0].is_empty, pair[0].id))
        if is_writer or not kept.is_empty:  # Else the writer may be about to fill any of them.
            for twin, _ in candidates:
                if twin is not kept and twin.is_empty and not twin.is_deleted:
                    with suppress(Refused):  # The right to write does not include that to delete.
                        self._api.call("runs/delete", run_id=twin.id)
        return found

    def _create(self, origin: Batch | Hparams, labels: Mapping[str, str], start_time: int) -> Any:
        self._experiment.check()  # On a wiped server its id may be another's by now.
        name = re.split(r"[/\\]", origin.source)[-1] if origin.run == "." else origin.run
        own = {KEY_TAG: _key(origin), "tbwatch.source": origin.source, "tbwatch.run": origin.run}
        created = self._api.call(
            "runs/create",
            experiment_id=self._experiment.id,
            run_name=fitted(name or origin.run, LONGEST_NAME),
            start_time=start_time,
            tags=entries({**labels, **{tag: fitted(value, _LONGEST_TAG) for tag, value in own.items()}}),
        )
        return self._find(own[KEY_TAG], is_writer=True) or created["run"]

    def _search(self, filter: str, view: str) -> Iterator[Any]:
        query = {"experiment_ids": [self._experiment.id], "filter": filter, "run_view_type": view}
        while True:
            page = self._api.call("runs/search", max_results=_PAGE, **query)
            yield from page.get("runs", [])
            if not (token := page.get("next_page_token")):
                return
            query["page_token"] = token


def _key(origin: Batch | Hparams) -> str:
    return digest(origin.source, origin.run)[:32]


def _is_quiet(run: Run) -> bool:
    return run.last_active < (time.time() - _QUIET) * 1000


def _values(found: Any, kind: str) -> dict[str, str]:
    return {entry["key"]: entry.get("value", "") for entry in found.get("data", {}).get(kind, [])}


def _parsed(found: Any) -> Run:
    info = found["info"]
    latest = [
        Point(each["key"], int(each.get("step", 0)), int(each.get("timestamp", 0)), each.get("value", 0.0))
        for each in found.get("data", {}).get("metrics", [])
    ]
    start_time, end_time = int(info.get("start_time", 0)), int(info.get("end_time", 0))
    return Run(
        id=info["run_id"],
        key=_values(found, "tags").get(KEY_TAG, ""),
        is_deleted=info.get("lifecycle_stage") == "deleted",
        is_empty=not (latest or _values(found, "params")),
        status=info.get("status", ""),
        end_time=end_time,
        last_active=max(start_time, end_time, *believable(point.timestamp for point in latest)),
        stored=next(iter(latest), None),
    )


def _warn_of_deletion(origin: Batch | Hparams, run: Run) -> None:
    message = (
        "This run was deleted in MLflow, so its points and hyperparameters are dropped. "
        f"To have them, run `mlflow runs restore --run-id {run.id}`, then `tbwatch reset` for the sink."
    )
    log.warning("mlflow_run_deleted", message=message, source=origin.source, run=origin.run)
