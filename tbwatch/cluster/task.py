"""One job, in a process of its own on a Dask worker: a job on standard input, its outcome on standard output.

So jobs share no interpreter lock, and the worker's own logging is left alone.
"""

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

from tbwatch.app import App
from tbwatch.cluster.job import Job, Outcome, Tally
from tbwatch.config.settings import SourceSettings
from tbwatch.deliver.worker import Worker
from tbwatch.errors import ConfigError, StoreError
from tbwatch.model import FileInfo
from tbwatch.scan.scanner import open_source
from tbwatch.state import State
from tbwatch.storage.protocol import Listing, Storage
from tbwatch.telemetry.logs import configure_logs
from tbwatch.telemetry.metrics import Metrics
from tbwatch.version import __version__


class _BorrowedState(State):
    def adopt_store(self, sink: int, store_id: str) -> bool:
        if store_id != self.store_id(sink):
            raise ConfigError(
                "The Dask workers do not all reach the same database, or it was replaced. Name the sink "
                "by an address that means the same on every worker, not by localhost, and start again."
            )
        return False

    def forget_progress(self, sink: int) -> None:
        raise ConfigError("The database has lost writes, as after a restore. Start again, to fill it.")


class _Listed:
    """A storage that the driver has listed already."""

    def __init__(self, storage: Storage, files: list[FileInfo]) -> None:
        self._storage, self._files = storage, files

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        return Listing(self._files)


def run(job: Job) -> Outcome:
    def open_listed(source: SourceSettings, metrics: Metrics) -> Storage:
        storage, root = open_source(source, metrics), source.location.name
        if root.endswith("/" + job.files[0].path):
            return storage  # The source is that one file, which the storage must find out for itself.
        if not (storage.is_remote or _has_entries(root)):
            raise ConfigError(f"it does not see the files in {root}. Mount them there on every worker.")
        return _Listed(storage, job.files)

    def stop_if_orphaned() -> None:
        if os.getppid() != parent:
            app.interrupt()

    parent = os.getppid()
    state = _BorrowedState(None) if job.settings.sources else State(None)
    state.absorb(job.state)
    app = App(job.settings, state, open_listed)
    for worker in app.workers:
        worker.receipt = job.receipts[worker.name]
    app.run(stop_if_orphaned)
    if app.crashed:
        raise ConfigError("the pass crashed. This is a bug in tbwatch.")
    tallies = {worker.name: _tally(worker, state) for worker in app.workers}
    return Outcome(state.excerpt(job.state.source, job.state.paths), tallies)


def _has_entries(directory: str) -> bool:
    """A mount point with nothing on it is an empty directory."""
    try:
        with os.scandir(directory) as entries:
            return any(entries)
    except OSError:
        return False


def _tally(worker: Worker, state: State) -> Tally:
    # A sink's own exception may not survive pickling. Its text is in the logs.
    kind = ConfigError if isinstance(worker.outlet.error, ConfigError) else StoreError
    return Tally(
        store_id=state.store_id(worker.id),
        writes=worker.outlet.writes,
        store_writes=worker.receipt.writes,
        delivered=worker.outlet.delivered,
        refused=worker.outlet.refused,
        filtered_tags={tag for feed in worker.feeds for tag in feed.filtered_tags},
        lost_bytes=sum(feed.lost_bytes for feed in worker.feeds),
        met_damage=any(feed.met_damage for feed in worker.feeds),
        is_complete=worker.is_complete and all(feed.scanner.is_complete for feed in worker.feeds),
        error=kind("It failed on a Dask worker.") if worker.outlet.error else None,
    )


def main(driver_version: str) -> None:
    if driver_version != __version__:
        sys.exit(f"it has tbwatch {__version__}. Install {driver_version} on every worker.")
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # What a sink prints must not mix with the outcome.
        job = pickle.load(sys.stdin.buffer)
        configure_logs("json", job.settings.log_level)
        try:
            pickle.dump(run(job), output)
        except ConfigError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
