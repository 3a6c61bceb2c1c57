"""What goes to a Dask worker, and what comes back: cursors in, cursors out."""

from dataclasses import dataclass
from typing import NamedTuple

from tbwatch.config.settings import Settings
from tbwatch.model import FileInfo, Receipt
from tbwatch.state import Excerpt
from tbwatch.telemetry.status import SinkStatus


@dataclass(frozen=True, repr=False)  # The settings may hold secrets.
class DaskJob:
    """Some runs of one source. With no source, it only opens the sinks."""

    settings: Settings
    files: list[FileInfo]
    configs: list[FileInfo]  # The files of hyperparameters beside them.
    state: Excerpt
    receipts: dict[str, Receipt]  # By the sink's name.


class SinkResult(NamedTuple):
    status: SinkStatus
    store_id: str | None
    writes: int  # The job's own.
    store_writes: int  # Of all jobs, as the store last counted them.


class JobResult(NamedTuple):
    state: Excerpt
    sinks: dict[str, SinkResult]  # By name.
