"""The settings of one run of tbwatch, checked and complete. The defaults stand here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tbwatch.selection import Selection, Shard
from tbwatch.storage.location import Location
from tbwatch.verdict import TOLD_BY_DEFAULT

MAX_RECORD_SIZE = 64 << 20


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class SourceSettings:
    location: Location
    name: str
    selection: Selection = field(default_factory=Selection)
    interval: float = 0.2
    rescan: float = 30.0
    settle: float = 30.0
    wait_for_logdir: float = math.inf
    forget_after: float = 7 * 86400.0
    follow_symlinks: bool = True
    hparams: bool = True
    max_record_size: int = MAX_RECORD_SIZE
    is_unnamed: bool = False  # A path with no --name. `identity` settles its names.
    shared_name: str | None = None  # Its name in sinks that several machines write to, if that is another.
    neighbours: frozenset[str] = frozenset()  # Real paths of sources that read what its links lead to.


@dataclass(frozen=True)
class SinkSettings:
    kind: str
    target: str
    name: str
    selection: Selection = field(default_factory=Selection)
    options: Mapping[str, object] = field(default_factory=dict)  # The sink checks these itself.


@dataclass(frozen=True)
class Settings:
    sources: list[SourceSettings]
    sinks: list[SinkSettings]
    state: str
    state_given: bool
    listen: Address | None
    once: bool = False
    drain_timeout: float = 20.0
    final_drain: bool = False
    exit_when: str | None = None
    termination_log: str | None = None
    log_format: str | None = None
    log_level: str = "info"
    shard: Shard | None = None
    dask: str | None = None
    notify: tuple[str, ...] = field(default=(), repr=False)  # Secrets.
    notify_on: frozenset[str] = TOLD_BY_DEFAULT
    stall_after: float | None = None
    loss_tag: tuple[str, ...] = ()
    ignore_incident: frozenset[str] = frozenset()

    @property
    def is_sidecar(self) -> bool:
        """Whether it ends with its trainer."""
        return not self.once and (self.final_drain or self.exit_when is not None)
