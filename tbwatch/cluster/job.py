"""What goes to a Dask worker, and what comes back: cursors in, cursors out."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from tbwatch.config.settings import Settings
from tbwatch.model import FileInfo, Receipt
from tbwatch.state import Excerpt


@dataclass(frozen=True, repr=False)  # The settings may hold secrets.
class Job:
    """Some runs of one source. With no source, it only opens the sinks."""

    settings: Settings
    files: list[FileInfo]
    state: Excerpt
    receipts: dict[str, Receipt]  # By the sink's name.


class Tally(NamedTuple):
    """How one sink fared."""

    store_id: str | None
    writes: int  # Its own.
    store_writes: int  # Of all jobs, as the store last counted them.
    delivered: int
    refused: Counter[str]
    filtered_tags: set[str]
    lost_bytes: int
    met_damage: bool
    is_complete: bool
    error: Exception | None  # Why it gave up.


class Outcome(NamedTuple):
    state: Excerpt
    tallies: dict[str, Tally]  # By the sink's name.
