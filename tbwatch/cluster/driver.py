"""The process that the user started. It lists the logs and keeps the cursors, and touches no point."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import starmap

import structlog

from tbwatch.app import App
from tbwatch.cluster.job import Job, Outcome, Tally
from tbwatch.cluster.scheduler import Scheduler
from tbwatch.common.text import counted
from tbwatch.config.settings import Settings
from tbwatch.deliver.worker import Worker
from tbwatch.errors import ConfigError
from tbwatch.model import FileInfo
from tbwatch.scan.scanner import Scanner
from tbwatch.sinks import make_sinks
from tbwatch.state import Excerpt

log = structlog.get_logger()

_JOBS_PER_SLOT = 4  # So that workers end together.
_FULL_JOB = 64 << 20  # In bytes to read. An interruption repeats the jobs under way.
_COST_OF_A_FILE = 64 << 10

_ONE_FILE = "it is a file on one machine, with one writer at a time"
_WHY_NOT = dict.fromkeys(("sqlite", "jsonl", "csv"), _ONE_FILE) | {
    "prometheus": "its values are kept and served by one process",
    "parquet": "a job that Dask runs twice would store its points twice",
}


class Driver(App):
    """Its Workers never run. They serve to say what each sink lacks, and to add up what the jobs did."""

    def __init__(self, settings: Settings) -> None:
        for sink, configured in zip(make_sinks(settings), settings.sinks, strict=True):
            if not getattr(sink, "is_shared", False):
                why = _WHY_NOT.get(configured.kind, "it does not say, with `is_shared`, that it can")
                raise ConfigError(
                    f"The sink {configured.name} cannot be written from several machines: {why}. "
                    "With --dask, use --sink stats:URL or --sink postgresql://HOST/DATABASE."
                )
        super().__init__(settings)
        self._writes: dict[Worker, int] = {}  # The least that each store must count, by the jobs' own writes.

    def _threaded_parts(self) -> list[Scanner | Worker]:
        return [*self.scanners]

    def _deliver_all(self, should_stop: Callable[[], bool]) -> None:
        assert self._settings.dask
        scheduler = Scheduler(
            self._settings.dask, self._settings.drain_timeout, lambda: should_stop() or not self._healthy()
        )
        with closing(scheduler):
            if not (self._open_sinks(scheduler) and self._await_listings(should_stop)):
                return
            for worker in self.workers:
                worker.backlog.refresh(favour_live=False)
            slots = scheduler.slots()
            plan = [(scanner, files) for scanner in self.scanners for files in self._shares(scanner, slots)]
            # Each job is made late, so that it leaves out a sink that has failed meanwhile.
            for done, (job, outcome) in enumerate(scheduler.run(starmap(self._job, plan)), 1):
                self._take(job, outcome)
                if 10 * done // len(plan) > 10 * (done - 1) // len(plan):
                    message = f"{done:,} of {counted(len(plan), 'job')} done."
                    log.info("progress", message=message, done=done, jobs=len(plan))
            if any(worker.receipt.writes for worker in self._healthy()) and plan:
                self._open_sinks(scheduler)  # A store may have gone back meanwhile.
        for worker in self._healthy():
            worker.is_complete = not worker.backlog

    def _healthy(self) -> list[Worker]:
        return [worker for worker in self.workers if not worker.outlet.error]

    def _open_sinks(self, scheduler: Scheduler) -> bool:
        """On a Dask worker, since only those need reach them. A new database gets everything."""
        for _, outcome in scheduler.run(iter([self._job(None, [])])):
            for worker in self._healthy():
                tally = outcome.tallies[worker.name]
                worker.outlet.error = tally.error
                if tally.store_id is not None:
                    worker.adopt_store(tally.store_id)
                if not tally.error and tally.store_writes < worker.receipt.writes:
                    worker.refill_store()
                    worker.receipt.starts_over = True
                self._writes[worker] = worker.receipt.writes = max(worker.receipt.writes, tally.store_writes)
            return True
        return False

    def _shares(self, scanner: Scanner, slots: int) -> Iterator[list[FileInfo]]:
        """Whole runs, since a file may rely on the tags that another of its run declares."""
        costs: dict[str, int] = {}
        for worker in self._healthy():
            for task in worker.backlog.tasks(worker.feeds[self.scanners.index(scanner)]):
                cost = _COST_OF_A_FILE + task.bytes_left(task.file)
                costs[task.file.path] = max(cost, costs.get(task.file.path, 0))
        runs: dict[str, list[FileInfo]] = {}
        for file, gone_since, _ in scanner.inventory.snapshot.since(0)[1]:
            if gone_since is None:
                runs.setdefault(file.directory, []).append(file)

        size = min(sum(costs.values()) / (_JOBS_PER_SLOT * max(slots, 1)), _FULL_JOB)
        files, filled = list[FileInfo](), 0
        for run in runs.values():
            if cost := sum(costs.get(file.path, 0) for file in run):
                files, filled = files + run, filled + cost
                if filled >= size:
                    yield files
                    files, filled = [], 0
        if files:
            yield files

    def _job(self, scanner: Scanner | None, files: list[FileInfo]) -> Job:
        healthy = {worker.name for worker in self._healthy()}
        settings = replace(
            self._settings,
            sources=[scanner.settings] if scanner else [],
            sinks=[sink for sink in self._settings.sinks if sink.name in healthy],
            listen=None,
        )
        paths = [file.path for file in files]
        receipts = {worker.name: replace(worker.receipt) for worker in self.workers}
        if not scanner:  # It only asks for the stores' counts. The driver has the cursors, so it compares.
            return Job(
                settings, [], Excerpt(), {name: replace(each, writes=0) for name, each in receipts.items()}
            )
        return Job(settings, files, self._state.excerpt(scanner.settings.name, paths), receipts)

    def _take(self, job: Job, outcome: Outcome) -> None:
        source = self._settings.sources.index(job.settings.sources[0])
        for worker in self.workers:
            if tally := outcome.tallies.get(worker.name):
                self._note_writes(worker, tally)
                worker.outlet.count(tally.delivered, tally.refused)
                worker.outlet.error = worker.outlet.error or tally.error
                feed = worker.feeds[source]
                feed.lost_bytes += tally.lost_bytes
                feed.met_damage |= tally.met_damage
                feed.filtered_tags = feed.filtered_tags or tally.filtered_tags
                if tally.is_complete:
                    worker.backlog.drop(feed, {file.directory for file in job.files})
        self._state.absorb(outcome.state)  # After the receipts, which must count all that the cursors do.

    def _note_writes(self, worker: Worker, tally: Tally) -> None:
        """Jobs share the store's count, where one's writes could cover another's loss. Their sum cannot."""
        if tally.store_writes and (tally.writes or not tally.error):
            self._writes[worker] += tally.writes
            worker.receipt.writes = max(worker.receipt.writes, tally.store_writes, self._writes[worker])
            worker.receipt.starts_over = False
            worker.save_receipt()
