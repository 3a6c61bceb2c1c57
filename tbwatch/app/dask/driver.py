"""The process that the user started. It lists the logs and keeps the cursors, and touches no point."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import starmap

import structlog

from tbwatch.app.dask.cluster import Cluster
from tbwatch.app.dask.job import DaskJob, JobResult, SinkResult
from tbwatch.app.ending import Result
from tbwatch.app.one_pass import list_last
from tbwatch.app.watcher import Watcher
from tbwatch.common.text import counted
from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.errors import ConfigError
from tbwatch.model import FileInfo, possible_owner
from tbwatch.scan.scanner import Scanner
from tbwatch.sinks import make_sinks
from tbwatch.sinks.protocol import Traits
from tbwatch.state import Excerpt
from tbwatch.storage.protocol import Listing

log = structlog.get_logger()

_JOBS_PER_SLOT = 4  # So that workers end together.
_FULL_JOB = 64 << 20  # In bytes to read. An interruption repeats the jobs under way.
_COST_OF_A_FILE = 64 << 10

_ONE_FILE = "it is a file on one machine, with one writer at a time"
_WHY_NOT = dict.fromkeys(("sqlite", "jsonl", "csv"), _ONE_FILE) | {
    "prometheus": "its values are kept and served by one process",
    "parquet": "it keeps an index in the state directory, which the workers lack",
}


def refuse_unshared_sinks(settings: Settings) -> None:
    for sink, configured in zip(make_sinks(settings), settings.sinks, strict=True):
        if configured.kind in _WHY_NOT or not Traits.of(sink).is_shared:
            why = _WHY_NOT.get(configured.kind, "it does not say, with `is_shared`, that it can")
            raise ConfigError(
                f"The sink {configured.name} cannot be written from several machines: {why}. "
                "With --dask, use --sink stats:URL or --sink postgresql://HOST/DATABASE."
            )


def on_dask(watcher: Watcher) -> Result:
    """Each job is one pass over some runs. The watcher's accounts add up what the jobs did."""
    driver = _Driver(watcher)
    watcher.start()
    watcher.serve()
    with closing(driver.cluster):
        driver.deliver()
    return watcher.end()


class _Driver:
    def __init__(self, watcher: Watcher) -> None:
        assert watcher.settings.dask
        self._watcher = watcher
        self._least_writes: dict[Account, int] = {}  # That each store must count, by the jobs' own writes.
        self._configs: defaultdict[tuple[Scanner, str], list[FileInfo]] = defaultdict(list)  # By run.
        for scanner in watcher.scanners:
            scanner.on_listing = partial(self._note_configs, scanner)
        self.cluster = Cluster(watcher.settings.dask, watcher.settings.drain_timeout, self._should_stop)

    def deliver(self) -> None:
        if not self._open_sinks():
            return
        list_last(self._watcher, {})
        if self._watcher.is_cut_short:
            return
        for account in self._healthy():
            self._note_lacking(account)
        slots = self.cluster.slots()
        plan = [(each, files) for each in self._watcher.scanners for files in self._shares(each, slots)]
        done = 0
        # Each job is made late, so that it leaves out a sink that has failed meanwhile.
        for done, (job, result) in enumerate(self.cluster.run(starmap(self._job, plan)), 1):
            self._take(job, result)
            if 10 * done // len(plan) > 10 * (done - 1) // len(plan):
                message = f"{done:,} of {counted(len(plan), 'job')} done."
                log.info("progress", message=message, done=done, jobs=len(plan))
        if plan and any(account.ledger.receipt.writes for account in self._healthy()):
            for account in self._healthy():
                account.ledger.on_start_anew = partial(self._note_lacking, account)
            self._open_sinks()  # A store may have gone back meanwhile.
        for account in self._healthy():
            account.is_complete = not account.lacks_files
            if self._has_had_only_points(account) and len(plan) == done:
                account.ledger.state.save_reported(account.ledger.id, 1, account.ledger.receipt)

    def _note_configs(self, scanner: Scanner, listing: Listing, is_whole: bool) -> None:
        for file in listing.configs:
            self._configs[scanner, file.run].append(file)

    def _has_had_only_points(self, account: Account) -> bool:
        """As from an earlier release. Then every run needs a job, for its state and its hyperparameters."""
        return account.traits.takes_verdicts_or_hparams and not account.ledger.state.reported(
            account.ledger.id
        )

    def _should_stop(self) -> bool:
        self._watcher.look()
        return self._watcher.is_cut_short or not self._healthy()

    def _healthy(self) -> list[Account]:
        return [account for account in self._watcher.accounts if not account.error]

    def _open_sinks(self) -> bool:
        """On a Dask worker, since only those need reach them. A new database gets everything."""
        for _, result in self.cluster.run(iter([self._job(None, [])])):
            for account in self._healthy():
                sink, ledger = result.sinks[account.name], account.ledger
                account.error = sink.status.error
                if sink.store_id is not None:
                    ledger.adopt_store(sink.store_id)
                if not sink.status.error and sink.store_writes < ledger.receipt.writes:
                    ledger.refill_store()
                ledger.receipt.writes = max(ledger.receipt.writes, sink.store_writes)
                self._least_writes[account] = ledger.receipt.writes
            return True
        return False

    def _note_lacking(self, account: Account) -> None:
        for feed in account.ledger.feeds:
            for file, gone_since, *_ in feed.scanner.inventory.entries():
                if (cursor := feed.saved_cursor(file)) is None or cursor.has_read(file):
                    continue
                if gone_since is None:
                    feed.lacking[file.path] = max(0, file.size - cursor.offset)
                else:
                    feed.note_gone(file, cursor.offset, file.size, gone_since)

    def _shares(self, scanner: Scanner, slots: int) -> Iterator[list[FileInfo]]:
        """Whole runs, with their folders, since a file may rely on the tags that another declares."""
        present = sorted(scanner.inventory.present_files())
        needs_all = any(map(self._has_had_only_points, self._healthy()))
        costs = {file.path: _COST_OF_A_FILE + file.size for file in present if needs_all}
        for account in self._healthy():
            for path, unread in account.ledger.feeds[self._watcher.scanners.index(scanner)].lacking.items():
                costs[path] = max(_COST_OF_A_FILE + unread, costs.get(path, 0))
        names, runs = {file.run for file in present}, defaultdict[str, list[FileInfo]](list)
        for file in present:
            owner = possible_owner(file.run)
            runs[owner if owner in names else file.run].append(file)

        size = min(sum(costs.values()) / (_JOBS_PER_SLOT * max(slots, 1)), _FULL_JOB)
        files, filled = list[FileInfo](), 0
        for run in runs.values():
            if cost := sum(costs.get(file.path, 0) for file in run):
                files += run
                filled += cost
                if filled >= size:
                    yield files
                    files, filled = [], 0
        if files:
            yield files

    def _job(self, scanner: Scanner | None, files: list[FileInfo]) -> DaskJob:
        healthy = self._healthy()
        settings = replace(
            self._watcher.settings,
            sources=[scanner.settings] if scanner else [],
            sinks=[account.settings for account in healthy],
            listen=None,
            termination_log=None,
        )
        receipts = {account.name: replace(account.ledger.receipt) for account in healthy}
        if not scanner:  # It only asks for the stores' counts. The driver has the cursors, so it compares.
            return DaskJob(
                settings, [], [], Excerpt(), {name: replace(r, writes=0) for name, r in receipts.items()}
            )
        excerpt = self._watcher.state.excerpt(scanner.settings.name, [file.path for file in files])
        configs = [
            each for run in {file.run for file in files} for each in self._configs.get((scanner, run), ())
        ]
        return DaskJob(settings, files, configs, excerpt, receipts)

    def _take(self, job: DaskJob, result: JobResult) -> None:
        source = self._watcher.settings.sources.index(job.settings.sources[0])
        for account in self._watcher.accounts:
            if sink := result.sinks.get(account.name):
                self._note_writes(account, sink)
                account.count(sink.status.delivered, sink.status.refused)
                account.error = account.error or sink.status.error
                feed = account.ledger.feeds[source]
                feed.lost_bytes += sum(sink.status.lost.values())
                feed.met_damage |= sink.status.met_damage
                feed.filtered_tags = feed.filtered_tags or set(sink.status.filtered_tags)
                for file in job.files if sink.status.is_complete else []:
                    feed.lacking.pop(file.path, None)
        self._watcher.state.absorb(result.state)  # After the receipts, which must count all that cursors do.

    def _note_writes(self, account: Account, sink: SinkResult) -> None:
        """Jobs share the store's count, where one's writes could cover another's loss. Their sum cannot."""
        if sink.store_writes and (sink.writes or not sink.status.error):
            self._least_writes[account] += sink.writes
            receipt = account.ledger.receipt
            receipt.writes = max(receipt.writes, sink.store_writes, self._least_writes[account])
            account.ledger.save_receipt()
