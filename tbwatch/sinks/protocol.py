"""What a sink is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Protocol, Self

from tbwatch.common.text import as_unicode
from tbwatch.model import Batch, Hparams, Receipt, Rename
from tbwatch.selection import Shard
from tbwatch.verdict import Report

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
    shard: Shard | None = None


class Sink(Protocol):
    """Stores points durably, or raises. Batching and retry are tbwatch's job, so a sink does not buffer.

    One thread makes all the calls. After any exception come `close`, a pause, and `open` again.
    It may also have any member of `Traits`, those of `CountingSink`, and `collect` for /metrics.
    """

    @property
    def target(self) -> str:
        """Where the points go: absolute, and without secrets. A sink with a new target starts over."""

    def open(self) -> str | None:
        """Get ready to write. Return the store's id, if it has one: a new id gets everything again."""

    def write(self, batches: Sequence[Batch]) -> Mapping[str, int] | None:
        """Return once the points are stored durably. After a failure or a crash, points come again.

        Points whose content can never be stored may be left out: return their count by reason.
        """

    def close(self) -> None:
        """Release what `open` took. Also called when `open` failed."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The optional members of a sink, with their defaults. They are read once, before it is opened."""

    is_shared: bool = False  # Several machines may write to it at once.
    ignores_repeats: bool = False  # It keeps each point once, so its cursors may be saved less often.
    points_per_write: int | None = None  # The most that one `write` gets.
    write_every: float = 0.0  # Seconds for which points are gathered, where each write is costly.
    check_store: Callable[[], None] | None = None  # Called while idle. Raises NewStore as `write` would.
    check_every: float | None = None  # Seconds between those calls.
    write_hparams: Callable[[Sequence[Hparams]], None] | None = None  # They may come before the points.
    write_report: Callable[[Report], None] | None = None  # So may this.
    write_renames: Callable[[Sequence[Rename]], None] | None = None  # After the new runs' points.

    @property
    def takes_verdicts_or_hparams(self) -> bool:
        return bool(self.write_report or self.write_hparams)

    @classmethod
    def of(cls, sink: Sink) -> Self:
        return cls(**{f.name: getattr(sink, f.name) for f in fields(cls) if hasattr(sink, f.name)})


class CountingSink(Sink, Protocol):
    """One whose store counts this watcher's writes, and so can tell that it has gone back in time.

    After each `open` that leaves `counts_writes` true it is handed the receipt, which each write updates.
    """

    counts_writes: bool
    receipt: Receipt | None

    def check_store(self) -> None:
        """Like `write`, raises StoreWentBack if the store has fewer writes than the receipt."""


def place_of(sink: Sink, name: str) -> str:
    """Its target, as messages name it."""
    return "standard output" if sink.target == STANDARD_OUTPUT else as_unicode(sink.target) or name


def is_count_by_reason(refused: object, points: int) -> bool:
    """Whether a `write` of that many points may return this."""
    return (
        isinstance(refused, Mapping)
        and all(isinstance(reason, str) and reason for reason in refused)
        and all(isinstance(count, int) and count >= 0 for count in refused.values())
        and sum(refused.values()) <= points
    )


class TooLarge(Exception):
    """From a `write` of several points: they all come again, half as many at a time."""


class ReaderGone(Exception):
    """Nobody reads standard output any more, and nobody will."""
