"""How a watcher is doing at one moment, for the metrics, the probes, `tbwatch status` and the ending."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from tbwatch.config.settings import SinkSettings, SourceSettings


class SourceStatus(NamedTuple):
    settings: SourceSettings
    files: int
    is_missing: bool
    is_hung: bool
    is_listed: bool  # Its last listing has ended, and was whole.
    faults: Sequence[str]  # What is failing now, as it was logged.
    requests: Mapping[str, int]  # By kind.
    damaged_bytes: int
    out_of_order_writes: int


class Fault(NamedTuple):
    """Of a sink, by the wall clock."""

    message: str
    at: float
    since: float  # When the sink began to fail.


class SinkStatus(NamedTuple):
    settings: SinkSettings
    target: str
    place: str  # The target, as messages name it.
    error: BaseException | None  # Why it is failing now.
    last_fault: Fault | None  # It outlasts a recovery.
    is_hung: bool
    is_complete: bool  # It has ended with nothing left to deliver.
    delivered: int
    refused: Mapping[str, int]  # By reason.
    lag: int  # Bytes of event files that it has not had.
    lost: Mapping[str, int]  # Bytes that vanished before it had them, by source.
    met_damage: bool
    filtered_tags: Set[str]  # A few, to show when a filter lets nothing through.

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def is_up(self) -> bool:
        return self.error is None and not self.is_hung


class Status(NamedTuple):
    sources: Sequence[SourceStatus]
    sinks: Sequence[SinkStatus]
    hung: Sequence[str]  # The threads that have long been in one step, by name.
    is_draining: bool
