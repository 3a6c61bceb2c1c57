"""What a sink is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tbwatch.model import Batch, Receipt
from tbwatch.selection import Shard

STANDARD_OUTPUT = "-"


@dataclass(frozen=True, kw_only=True)
class SinkContext:
    """The one argument of an entry point in the group `tbwatch.sinks`.

    The entry point checks it, raises ConfigError if it is wrong, and returns a Sink. It does no I/O.
    """

    target: str  # What follows `KIND:`; may be empty.
    options: Mapping[str, object]  # The sink's own keys in its [[sink]] table.
    once: bool
    state_dir: Path
    _shard: Shard | None = None


class Sink(Protocol):
    """Stores points durably, or raises. Batching and retry are tbwatch's job, so a sink does not buffer.

    One thread makes all the calls. After any exception come `close`, a pause, and `open` again.
    A sink that several machines may write at once says so with `is_shared = True`, which --dask needs.
    """

    @property
    def target(self) -> str:
        """Where the points go: absolute, and without secrets. The sink's cursors hang on it."""

    def open(self) -> str | None:
        """Get ready to write. Return the store's id, if it has one: a new id gets everything again."""

    def write(self, batches: Sequence[Batch]) -> Mapping[str, int] | None:
        """Return once the points are stored durably. After a failure or a crash, points come again.

        Points whose content can never be stored may be left out: return their count by reason.
        """

    def close(self) -> None:
        """Release what `open` took. Also called when `open` failed."""


class CountingSink(Sink, Protocol):
    """One whose store counts this watcher's writes, and so can tell that it has gone back in time.

    After each `open` that leaves `counts_writes` true it is handed the receipt, which each write updates.
    """

    counts_writes: bool
    receipt: Receipt | None

    def check_store(self) -> None:
        """Like `write`, raises StoreWentBack if the store has fewer writes than the receipt."""


def is_count_by_reason(refused: object, points: int) -> bool:
    """Whether a `write` of that many points may return this."""
    return (
        isinstance(refused, Mapping)
        and all(isinstance(reason, str) and reason for reason in refused)
        and all(isinstance(count, int) and count >= 0 for count in refused.values())
        and sum(refused.values()) <= points
    )


class TooLarge(Exception):
    """Nothing was stored, and half as many points should be tried. For sinks with a `points_per_write`."""


class ReaderGone(Exception):
    """Nobody reads standard output any more, and nobody will."""
