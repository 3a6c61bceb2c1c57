"""One job, in a process of its own on a Dask worker: a job on standard input, its result on standard output.

So jobs share no interpreter lock, and the worker's own logging is left alone.
"""

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, cast

from tbwatch.app.dask.job import DaskJob, JobResult, SinkResult
from tbwatch.app.one_pass import once
from tbwatch.app.threads import Threads
from tbwatch.app.watcher import Watcher
from tbwatch.config.settings import SourceSettings
from tbwatch.deliver.account import Account
from tbwatch.errors import ConfigError, RemoteError
from tbwatch.scan.source import Source
from tbwatch.state import State
from tbwatch.storage.protocol import Listing, Storage
from tbwatch.telemetry.logs import configure_logs
from tbwatch.telemetry.status import SinkStatus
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

    def __init__(self, storage: Storage, job: DaskJob) -> None:
        self._storage, self._job = storage, job

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        return Listing(self._job.files, configs=self._job.configs)


def run(job: DaskJob) -> JobResult:
    parent, threads = os.getppid(), Threads()
    state = _BorrowedState(None) if job.settings.sources else State(None)
    state.absorb(job.state)
    watcher = Watcher(job.settings, threads, state, [_listed(each, job) for each in job.settings.sources])
    watcher.on_status = lambda _: threads.interrupt() if os.getppid() != parent else None
    for account in watcher.accounts:
        account.ledger.receipt = job.receipts[account.name]
    result = once(watcher)
    if result.has_crashed:
        raise ConfigError("the pass crashed. This is a bug in tbwatch.")
    is_listed = all(source.is_listed for source in result.status.sources)
    sinks = {
        account.name: _sink_result(account, status, is_listed)
        for account, status in zip(watcher.accounts, result.status.sinks, strict=True)
    }
    return JobResult(state.excerpt(job.state.source, job.state.paths), sinks)


def _listed(settings: SourceSettings, job: DaskJob) -> Source:
    source, root = Source(settings), settings.location.name
    if root.endswith("/" + job.files[0].path):
        return source  # It is that one file, which the storage must find out for itself.
    if (path := settings.location.real_path) and not _has_entries(path):
        raise ConfigError(f"it does not see the files in {root}. Mount them there on every worker.")
    source.storage = cast(Storage, _Listed(source.storage, job))
    return source


def _has_entries(directory: str) -> bool:
    """A mount point with nothing on it is an empty directory."""
    try:
        with os.scandir(directory) as entries:
            return any(entries)
    except OSError:
        return False


def _sink_result(account: Account, status: SinkStatus, is_listed: bool) -> SinkResult:
    # A sink's own exception may not survive pickling. Its text is in the logs.
    kind = ConfigError if isinstance(status.error, ConfigError) else RemoteError
    error = None if status.is_up else kind("It failed on a Dask worker.")
    status = status._replace(error=error, is_complete=status.is_complete and is_listed)
    ledger = account.ledger
    return SinkResult(status, ledger.state.store_id(ledger.id), account.writes, ledger.receipt.writes)


def main(driver_version: str) -> None:
    if driver_version != __version__:
        sys.exit(f"it has tbwatch {__version__}. Install {driver_version} on every worker.")
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # What a sink prints must not mix with the result.
        job = pickle.load(sys.stdin.buffer)
        configure_logs("json", job.settings.log_level)
        try:
            pickle.dump(run(job), output)
        except ConfigError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
