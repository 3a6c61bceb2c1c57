"""One MLflow run for each TensorBoard run: found by a tag, made if missing, and kept at its verdict."""

import math
import random
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import structlog

from tbwatch.model import Batch, Hparams
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.mlflow.api import Api, is_invalid
from tbwatch.sinks.mlflow.experiment import Experiment
from tbwatch.sinks.mlflow.held import Claim, Held
from tbwatch.sinks.mlflow.names import digest, fitted, free_name, like
from tbwatch.sinks.mlflow.points import MlflowPoint
from tbwatch.sinks.mlflow.run import KEY_TAG, MlflowRun, believable, entries, key_of, latest_points, values
from tbwatch.sinks.mlflow.tags import (
    LONGEST_TAG,
    RUNNING,
    STATE_TAG,
    UNWATCHED,
    WATCHED_TAG,
    WATCHER_TAG,
    status_of,
    tags_of,
)
from tbwatch.verdict import Report, RunState, Verdict

log = structlog.get_logger()

_SOURCE_TAG, _RUN_TAG = "tbwatch.source", "tbwatch.run"
_TIDY_EVERY = 300.0
_ABANDONED = 3 * _TIDY_EVERY  # A running run with no sign of its watcher for this long has none.
_INHERITED_FOR = 86400.0  # Without a point. Since the restart, its run may be left out or another shard's.
_TIME_TO_TIDY = 5.0  # What is left then is done the next time.
_MOST_REMEMBERED = 10_000
_PAGE = 20  # Each run comes with all its params and latest metrics.
_LONG_PAGE = 200  # Where a search gives the whole experiment.


class MlflowRuns:
    def __init__(
        self, api: Api, experiment: Experiment, held: Held, *, once: bool, was_reset: Callable[[], bool]
    ) -> None:
        self._api = api
        self._experiment = experiment
        self._held = held
        self._once = once
        self._was_reset = was_reset
        self._known: OrderedDict[str, MlflowRun] = OrderedDict()
        self._tidy_at = math.inf if once else 0.0
        self._watched_until = -math.inf  # For so long the held verdicts of running runs are true.
        self._is_leaving = once
        self._confirmed: set[str] = set()  # Reported as running since the start. Others are inherited.
        self._shown: dict[str, Claim] = {}  # Of a report that failed, so that a rate limit cannot stop it.

    def get(self, origin: Batch | Hparams, start_time: int, points: Sequence[MlflowPoint] = ()) -> MlflowRun:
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
        labels = {self._api.key(name): fitted(value, LONGEST_TAG) for name, value in origin.labels.items()}
        found = self._find(key, is_writer=True) or self._create(origin, labels, start_time)
        run = MlflowRun.of(found)
        if run.is_deleted:
            self._experiment.check()  # Deleting that deletes all its runs, and then the points wait.
            if not (before and before.is_deleted):
                _warn_of_deletion(origin, run)
        elif labels.items() <= run.tags.items() or self._was_reset() or _has_news(found, points):
            run.set_tags(self._api, labels)
            run.labels = origin.labels
        if before and before.id == run.id:
            run.last_active = max(run.last_active, before.last_active)
        if not run.is_deleted:
            self._settle(run, self._held.get(key))
            self._held.release([key])
        self._known[key] = run
        if len(self._known) > _MOST_REMEMBERED:
            self._known.popitem(last=False)
        return run, values(found, "params")

    def forget(self, origin: Batch | Hparams) -> None:
        self._known.pop(_key(origin), None)

    def take(self, report: Report) -> None:
        """It makes no run. A verdict is held until its run has a point."""
        now = time.monotonic()
        if report.is_watching and now > self._watched_until:
            self._tidy_at = 0.0  # To take back the runs that were given up meanwhile.
        self._watched_until = now + report.valid_for if report.is_watching else -math.inf
        self._is_leaving = not report.is_watching
        claims = {_key(verdict): Claim(report.watcher, verdict) for verdict in report.verdicts}
        self._held.put(claims)
        self._confirmed -= claims.keys()
        self._confirmed |= {key for key, claim in claims.items() if claim.verdict.state is RunState.RUNNING}
        for key, claim in claims.items():
            if self._shown.get(key) != claim:
                if self._show(key, claim):
                    self._held.release([key])
                self._shown[key] = claim
        self._shown.clear()

    def tidy_if_due(self) -> None:
        if (now := time.monotonic()) >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY  # Also if it fails: it must not hold up the points.
            self._experiment.check()
            self.tidy(is_the_end=False)

    def tidy(self, *, is_the_end: bool) -> None:
        """Let RUNNING mean that somebody watches the run, and delete twins that came late."""
        deadline = time.monotonic() + _TIME_TO_TIDY
        if is_the_end:
            self._watched_until = -math.inf
        filter = f"attributes.status = 'RUNNING' and tags.`{KEY_TAG}` != ''"
        running = list(map(MlflowRun.of, self._search(filter, "ACTIVE_ONLY", _is_running)))
        claims = self._held.running()
        for run in sorted(running, key=attrgetter("seconds_unheard"), reverse=True):
            if time.monotonic() >= deadline:
                return
            with suppress(Refused):  # As for a twin that has just been deleted.
                self._tidy_run(run, claims.get(run.key), is_the_end=is_the_end)
        # In any order, since those that have no MLflow run would always use up the time.
        lacking = list(claims.keys() - {run.key for run in running})
        for key in random.sample(lacking, len(lacking)):
            if time.monotonic() < min(deadline, self._watched_until):
                with suppress(Refused):
                    self._show(key, claims[key])

    def _tidy_run(self, run: MlflowRun, claim: Claim | None, *, is_the_end: bool) -> None:
        unheard = run.seconds_unheard  # As other watchers see it.
        is_known = self._adopt(run)
        if run.is_empty and not is_known:
            self._find(run.key, is_writer=False)
        has_state = STATE_TAG in run.tags
        is_own = bool(claim and claim.watcher == run.tags.get(WATCHER_TAG)) if has_state else is_known
        if has_state and status_of(run.tags) != RUNNING:  # A change was cut off, or a script opened it.
            run.show(self._api, {})
        elif claim and time.monotonic() < self._watched_until and not self._has_lapsed(run, claim):
            if unheard >= _TIDY_EVERY:
                self._settle(run, claim)
        elif run.seconds_unheard >= _ABANDONED or (is_the_end and is_own):
            run.show(self._api, UNWATCHED if has_state else {})

    def _show(self, key: str, claim: Claim) -> bool:
        """False if the run that is to have the points may not be there yet."""
        if not (found := self._find(key, is_writer=False)) or (run := MlflowRun.of(found)).is_deleted:
            return False
        self._adopt(run)
        self._settle(run, claim)
        return not run.is_empty

    def _settle(self, run: MlflowRun, claim: Claim | None) -> None:
        if not claim:
            if self._once and run.status == RUNNING and STATE_TAG not in run.tags:  # None may ever come.
                run.show(self._api, {})
            return
        if not (tags := tags_of(claim, run.tags)):
            return
        if claim.verdict.state is RunState.RUNNING:
            if self._has_lapsed(run, claim):
                return
            if self._is_leaving:
                tags |= UNWATCHED
            elif time.monotonic() < self._watched_until:
                tags[WATCHED_TAG] = str(int(time.time()))
            else:  # The next report says whether it still holds.
                return
        try:
            run.show(self._api, tags)
        except Refused as refusal:
            if not is_invalid(refusal):
                raise
            _warn_of_refusal(claim.verdict, refusal)  # It must not hold up the points.

    def _has_lapsed(self, run: MlflowRun, claim: Claim) -> bool:
        """No report says that a running run is no longer this watcher's."""
        is_anothers = run.tags.get(WATCHER_TAG, claim.watcher) != claim.watcher
        is_old = time.time() - run.last_active / 1000 > _INHERITED_FOR
        return run.key not in self._confirmed and (is_anothers or is_old)

    def _adopt(self, run: MlflowRun) -> bool:
        """Put a fresh view in the place of a remembered one, if there is one."""
        if not (before := self._known.get(run.key)) or before.id != run.id:
            return False
        run.labels, run.last_active = before.labels, max(run.last_active, before.last_active)
        self._known[run.key] = run
        return True

    def _find(self, key: str, *, is_writer: bool) -> Any:
        """MLflow has no unique key for runs, so a request that is repeated or answered late makes a twin."""
        matches = self._search(f"tags.`{KEY_TAG}` = '{key}'", "ALL", lambda found: key_of(found) == key)
        candidates = [(MlflowRun.of(found), found) for found in matches]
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
            tags=entries({**labels, **{tag: fitted(value, LONGEST_TAG) for tag, value in own.items()}}),
        )
        found = self._find(own[KEY_TAG], is_writer=True) or created["run"]
        if (free := self._free_name(origin)) != name:  # Another watcher took it meanwhile.
            self._api.call("runs/update", run_id=found["info"]["run_id"], run_name=free)
        return found

    def _free_name(self, origin: Batch | Hparams) -> str:
        def holders(name: str) -> list[tuple[str, str]]:
            def holds(found: Any) -> bool:
                return found["info"].get("run_name") == name and key_of(found) not in ("", _key(origin))

            matches = self._search(f"tags.`mlflow.runName` LIKE '{like(name)}'", "ACTIVE_ONLY", holds)
            tags = (values(found, "tags") for found in matches)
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


def _key(origin: Batch | Hparams | Verdict) -> str:
    return digest(origin.source, origin.run)[:32]


def _is_running(found: Any) -> bool:
    return bool(key_of(found)) and (run := MlflowRun.of(found)).status == RUNNING and not run.is_deleted


def _has_news(found: Any, points: Sequence[MlflowPoint]) -> bool:
    """Whether a point is past its metric's last step, or later than all that the run has."""
    last_steps = {
        point.key: point.step for point in sorted(latest_points(found), key=lambda point: point.step)
    }
    if any(point.step > last_steps.get(point.key, -math.inf) for point in points):
        return True
    return max(believable(point.timestamp for point in points), default=0) > MlflowRun.of(found).last_active


def _warn_of_refusal(verdict: Verdict, refusal: Refused) -> None:
    message = f"MLflow does not take this run's state, {verdict.state}: {refusal}"
    log.warning("mlflow_state_rejected", message=message, source=verdict.source, run=verdict.run)


def _warn_of_deletion(origin: Batch | Hparams, run: MlflowRun) -> None:
    message = (
        "This run was deleted in MLflow, so its points and hyperparameters are dropped. "
        f"To have them, run `mlflow runs restore --run-id {run.id}`, then `tbwatch reset` for the sink."
    )
    log.warning("mlflow_run_deleted", message=message, source=origin.source, run=origin.run)
