"""The sink `mlflow:URL`. It sorts points into runs, and tells a deleted run from a bad point and a fault."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tbwatch.errors import RemoteError
from tbwatch.model import Batch, Hparams, Receipt
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.http.writes import Unfinished
from tbwatch.sinks.mlflow.api import MOST_METRICS, Api, NoColons, is_invalid, is_missing
from tbwatch.sinks.mlflow.experiment import Experiment
from tbwatch.sinks.mlflow.held import Held
from tbwatch.sinks.mlflow.names import digest
from tbwatch.sinks.mlflow.params import write_params
from tbwatch.sinks.mlflow.points import MlflowPoint, PointWriter, Unstored, convert, milliseconds
from tbwatch.sinks.mlflow.run import believable
from tbwatch.sinks.mlflow.runs import MlflowRuns
from tbwatch.sinks.mlflow.settings import read_settings
from tbwatch.sinks.protocol import SinkContext, TooLarge
from tbwatch.verdict import Report


class MlflowSink:
    is_shared = True  # A run needs a single writer, and --dask gives each job whole runs.
    points_per_write = MOST_METRICS
    counts_writes = True  # Only to be handed the receipt, which tells of a reset.
    receipt: Receipt | None = None

    def __init__(self, context: SinkContext) -> None:
        self._settings = read_settings(context)
        self.target = self._settings.target
        self._once = context.once
        self._api = Api(self._settings.url)
        self._experiment = Experiment(self._api, self._settings)
        self._held = Held(context.state_dir / f"mlflow-{digest(self.target)[:16]}.db")
        self._start_anew()

    def open(self) -> str:
        self._api.open(self._settings.login())
        self._held.open()
        before = self._experiment.store_id
        self._experiment.open()
        if self._experiment.store_id != before:
            self._start_anew()
        self._is_sound = True
        return self._experiment.store_id

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        with self._calling():
            with suppress(NoColons):
                return self._write(batches)
            return self._write(batches)

    def write_hparams(self, runs: Sequence[Hparams]) -> None:
        with self._calling():
            for hparams in runs:
                if hparams.values and hparams not in self._with_params:
                    try:
                        self._write_hparams(hparams)
                    except NoColons:
                        self._write_hparams(hparams)
                    self._with_params.append(hparams)
            self._with_params.clear()

    def write_report(self, report: Report) -> None:
        with self._calling():
            self._runs.take(report)
            self._runs.tidy_if_due()

    def check_store(self) -> None:
        with self._calling():
            self._experiment.check()
            self._runs.tidy_if_due()

    def close(self) -> None:
        is_the_end, self._is_sound = self._is_sound, False  # After a failure, `open` follows.
        try:
            if is_the_end:
                with suppress(RemoteError):  # The next watcher of the experiment makes up for it.
                    self._runs.tidy(is_the_end=True)
        finally:
            self._held.close()
            self._api.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        self._is_sound = False
        yield
        self._is_sound = True

    def _write(self, batches: Sequence[Batch]) -> Counter[str]:
        self._runs.tidy_if_due()
        by_run: dict[tuple[str, str], list[Batch]] = {}
        for batch in filter(len, batches):
            by_run.setdefault((batch.source, batch.run), []).append(batch)
        unstored = []
        with self._unfinished.progress(batches, dict) as done:
            for key, group in by_run.items():
                if key in done:
                    continue
                points, unfit = convert(group, self._api.key)
                try:
                    done[key] = unfit + self._write_run(group[-1], points)
                except Refused as refusal:
                    if refusal.status == 413 and sum(map(len, batches)) > 1:
                        raise TooLarge from None
                    if refusal.status == 403:  # With logins, a run that is gone can give that.
                        self._runs.forget(group[-1])
                    if not (is_invalid(refusal) or is_missing(refusal)):
                        raise
                    unstored.append((group[-1], points, unfit))
            # Last, when the others have shown that the server works.
            salvaged = self._salvage([(origin, points) for origin, points, _ in unstored])
        return sum([*done.values(), *(unfit for *_, unfit in unstored)], salvaged)

    def _write_hparams(self, hparams: Hparams) -> None:
        times = believable([milliseconds(hparams.wall_time) or 0])
        start_time = min(times, default=round(time.time() * 1000))
        run, present = self._runs.look_up(hparams, start_time)
        if not run.is_deleted:
            write_params(self._api, run, present, hparams)
            run.note_activity(self._api, times)
            for folder in hparams.folders:
                child = self._runs.get(hparams._replace(run=folder), start_time)
                if not child.is_deleted:
                    child.set_tags(self._api, {"mlflow.parentRunId": run.id})

    def _start_anew(self) -> None:
        self._runs = MlflowRuns(
            self._api, self._experiment, self._held, once=self._once, was_reset=self._was_reset
        )
        self._writer = PointWriter(self._api)
        self._unfinished = Unfinished[dict[tuple[str, str], Counter[str]]]()  # What each run refused.
        self._with_params: list[Hparams] = []  # Of a call that failed, so that a rate limit cannot stop it.
        self._is_sound = False  # Whether the last call succeeded.

    def _was_reset(self) -> bool:
        return bool(self.receipt and self.receipt.was_reset)

    def _write_run(self, origin: Batch, points: list[MlflowPoint]) -> Counter[str]:
        run = self._runs.get(origin, _start_time(origin, points), points)
        if run.is_deleted:
            return Counter(run_deleted=len(points))
        self._writer.write(run.id, points)
        run.note_activity(self._api, _times(points))
        return Counter()

    def _salvage(self, unstored: list[tuple[Batch, list[MlflowPoint]]]) -> Counter[str]:
        """Each of these runs was deleted since it was looked up, or the server refuses some of its points."""
        runs = [
            (self._runs.look_up(origin, _start_time(origin, each), each)[0], each)
            for origin, each in unstored
        ]
        active = [(run, points) for run, points in runs if not run.is_deleted]
        rejected = self._writer.salvage([Unstored(run.id, points, run.stored) for run, points in active])
        for run, points in active:
            run.note_activity(self._api, _times(points))
        deleted = sum(len(points) for run, points in runs if run.is_deleted)
        return Counter(rejected=rejected, run_deleted=deleted)


def _times(points: list[MlflowPoint]) -> list[int]:
    return believable(point.timestamp for point in points)


def _start_time(origin: Batch, points: list[MlflowPoint]) -> int:
    return min(_times(points), default=milliseconds(origin.modified) or 0)
