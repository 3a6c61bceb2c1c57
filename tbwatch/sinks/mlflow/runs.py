"""One MLflow run for each TensorBoard run: found by a tag, made if missing, and finished when quiet."""

import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from tbwatch.model import CLOCK_SKEW, Batch, Hparams
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.mlflow.api import Api, in_requests
from tbwatch.sinks.mlflow.experiment import Experiment
from tbwatch.sinks.mlflow.names import digest, fitted, free_name, like
from tbwatch.sinks.mlflow.points import MlflowPoint

log = structlog.get_logger()

KEY_TAG = "tbwatch.key"  # A hash, since a filter cannot quote all text and MySQL ignores case.

_SOURCE_TAG, _RUN_TAG = "tbwatch.source", "tbwatch.run"
_QUIET = 600  # Seconds without a point. Some writers flush only every two minutes.
_TIDY_EVERY = 300.0
_TIME_TO_TIDY = 5.0  # What is left then is done the next time.
_MOST_REMEMBERED = 10_000
_LONGEST_TAG = 8000
_PAGE = 20  # Each run comes with all its params and latest metrics.
_LONG_PAGE = 200  # Where a search gives the whole experiment.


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
    labels: Mapping[str, str] | None = None  # Those that it is known to have.


def entries(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def believable(timestamps: Iterable[int]) -> list[int]:
    latest = (time.time() + CLOCK_SKEW) * 1000
    return [timestamp for timestamp in timestamps if 0 < timestamp <= latest]


class MlflowRuns:
    def __init__(
        self, api: Api, experiment: Experiment, *, once: bool, was_reset: Callable[[], bool]
    ) -> None:
        self._api = api
        self._experiment = experiment
        self._once = once
        self._was_reset = was_reset
        self._known: OrderedDict[str, MlflowRun] = OrderedDict()
        self._tidy_at = math.inf if once else 0.0

    def get(self, origin: Batch, start_time: int, points: Sequence[MlflowPoint]) -> MlflowRun:
        run = self._known.get(key := _key(origin))
        if not run or run.is_deleted or run.labels != origin.labels:
            return self.look_up(origin, start_time, points)[0]
        self._known.move_to_end(key)
        return run

    def look_up(
        self, origin: Batch | Hparams, start_time: int, points: Sequence[MlflowPoint] = ()
    ) -> tuple[MlflowRun, dict[str, str]]:
        """The run as the server has it now, and its params.

        It gets the labels if any of the points is new. A repeat may come from any watcher.
        """
        before = self._known.pop(key := _key(origin), None)
        labels = {self._api.key(name): fitted(value, _LONGEST_TAG) for name, value in origin.labels.items()}
        found = self._find(key, is_writer=True) or self._create(origin, labels, start_time)
        run = _parsed(found)
        missing = entries(dict(labels.items() - _values(found, "tags").items()))
        if run.is_deleted:
            self._experiment.check()  # Deleting that deletes all its runs, and then the points wait.
            if not (before and before.is_deleted):
                _warn_of_deletion(origin, run)
        elif not missing or self._was_reset() or _has_news(found, points):
            for tags in in_requests(missing):
                self._api.call("runs/log-batch", run_id=run.id, tags=tags)
            run.labels = origin.labels
        if before and before.id == run.id:
            run.last_active = max(run.last_active, before.last_active)
        self._known[key] = run
        if len(self._known) > _MOST_REMEMBERED:
            self._known.popitem(last=False)
        return run, _values(found, "params")

    def forget(self, origin: Batch | Hparams) -> None:
        self._known.pop(_key(origin), None)

    def note_activity(self, run: MlflowRun, timestamps: Iterable[int]) -> None:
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
        running = {run.id: run for run in map(_parsed, self._search(filter, "ACTIVE_ONLY", _is_running))}
        own = {run.id: run for run in self._known.values() if run.status == "RUNNING" and not run.is_deleted}
        for run in own.values():
            if run.id not in running:  # Somebody ended it. Its next point looks it up again.
                self._known.pop(run.key, None)
        for run in (own.get(id, each) for id, each in running.items()):
            if time.monotonic() >= deadline:
                break
            with suppress(Refused):  # As for a twin that has just been deleted.
                if run.is_empty and run.id not in own:
                    self._find(run.key, is_writer=False)
                if _is_quiet(run) or (is_the_end and run.id in own):
                    self._set_status(run, "FINISHED")

    def _set_status(self, run: MlflowRun, status: str) -> None:
        if run.status in ("FAILED", "KILLED"):  # Somebody knows better.
            return
        end = {"end_time": run.last_active} if status == "FINISHED" else {}
        if status != run.status or (end and run.end_time != run.last_active):
            self._api.call("runs/update", run_id=run.id, status=status, **end)
            run.status, run.end_time = status, end.get("end_time", run.end_time)

    def _find(self, key: str, *, is_writer: bool) -> Any:
        """MLflow has no unique key for runs, so a request that is repeated or answered late makes a twin."""
        matches = self._search(f"tags.`{KEY_TAG}` = '{key}'", "ALL", lambda found: _key_of(found) == key)
        candidates = [(_parsed(found), found) for found in matches]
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
        name = self._free_name(origin)
        own = {KEY_TAG: _key(origin), _SOURCE_TAG: origin.source, _RUN_TAG: origin.run}
        created = self._api.call(
            "runs/create",
            experiment_id=self._experiment.id,
            run_name=name,
            start_time=start_time,
            tags=entries({**labels, **{tag: fitted(value, _LONGEST_TAG) for tag, value in own.items()}}),
        )
        found = self._find(own[KEY_TAG], is_writer=True) or created["run"]
        if (free := self._free_name(origin)) != name:  # Another watcher took it meanwhile.
            self._api.call("runs/update", run_id=found["info"]["run_id"], run_name=free)
        return found

    def _free_name(self, origin: Batch | Hparams) -> str:
        def holders(name: str) -> list[tuple[str, str]]:
            def holds(found: Any) -> bool:
                return found["info"].get("run_name") == name and _key_of(found) not in ("", _key(origin))

            matches = self._search(f"tags.`mlflow.runName` LIKE '{like(name)}'", "ACTIVE_ONLY", holds)
            tags = (_values(found, "tags") for found in matches)
            return [(each.get(_SOURCE_TAG, ""), each.get(_RUN_TAG, "")) for each in tags]

        return free_name(origin.source, origin.run, holders)

    def _search(self, filter: str, view: str, is_wanted: Callable[[Any], bool]) -> list[Any]:
        """The filter only saves work: GitLab ignores it, and gives everybody's runs."""
        query = {"experiment_ids": [self._experiment.id], "filter": filter, "run_view_type": view}
        wanted: dict[str, Any] = {}  # A run comes twice if another is made between two pages.
        size = _PAGE
        while True:
            page = self._api.call("runs/search", max_results=size, **query)
            for found in page.get("runs", []):
                if is_wanted(found):
                    wanted[found["info"]["run_id"]] = found
                else:
                    size = _LONG_PAGE
            if not (token := page.get("next_page_token")):
                return list(wanted.values())
            query["page_token"] = token


def _key(origin: Batch | Hparams) -> str:
    return digest(origin.source, origin.run)[:32]


def _key_of(found: Any) -> str:
    """Empty for a run that tbwatch did not make."""
    key = _values(found, "tags").get(KEY_TAG, "")
    return key if re.fullmatch("[0-9a-f]{32}", key or "") else ""


def _is_running(found: Any) -> bool:
    return bool(_key_of(found)) and (run := _parsed(found)).status == "RUNNING" and not run.is_deleted


def _has_news(found: Any, points: Sequence[MlflowPoint]) -> bool:
    """Whether a point is past its metric's last step, or later than all that the run has."""
    last_steps = {point.key: point.step for point in sorted(_latest(found), key=lambda point: point.step)}
    if any(point.step > last_steps.get(point.key, -math.inf) for point in points):
        return True
    return max(believable(point.timestamp for point in points), default=0) > _parsed(found).last_active


def _is_quiet(run: MlflowRun) -> bool:
    return run.last_active < (time.time() - _QUIET) * 1000


def _values(found: Any, kind: str) -> dict[str, str]:
    return {entry["key"]: entry.get("value", "") for entry in found.get("data", {}).get(kind, [])}


def _latest(found: Any) -> list[MlflowPoint]:
    return [
        MlflowPoint(
            each["key"], int(each.get("step", 0)), int(each.get("timestamp", 0)), each.get("value", 0.0)
        )
        for each in found.get("data", {}).get("metrics", [])
    ]


def _parsed(found: Any) -> MlflowRun:
    info, latest = found["info"], _latest(found)
    start_time, end_time = int(info.get("start_time", 0)), int(info.get("end_time", 0))
    return MlflowRun(
        id=info["run_id"],
        key=_key_of(found),
        is_deleted=info.get("lifecycle_stage") == "deleted",
        is_empty=not (latest or _values(found, "params")),
        status=info.get("status", ""),
        end_time=end_time,
        last_active=max(start_time, end_time, *believable(point.timestamp for point in latest)),
        stored=next(iter(latest), None),
    )


def _warn_of_deletion(origin: Batch | Hparams, run: MlflowRun) -> None:
    message = (
        "This run was deleted in MLflow, so its points and hyperparameters are dropped. "
        f"To have them, run `mlflow runs restore --run-id {run.id}`, then `tbwatch reset` for the sink."
    )
    log.warning("mlflow_run_deleted", message=message, source=origin.source, run=origin.run)
