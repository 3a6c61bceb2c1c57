"""Writes that take several requests: to find the points at fault, and to go on after a failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Generic, TypeVar

from tbwatch.errors import RemoteError
from tbwatch.model import Batch

T = TypeVar("T")
R = TypeVar("R")

LAST_SECOND = 2**63 // 10**9  # For protocols that count nanoseconds in 64 bits.


def nanoseconds(wall_time: float) -> int:
    return int(Decimal(repr(wall_time)) * 10**9)  # A float's product would invent digits.


def refused_alone(
    requests: list[list[T]], send: Callable[[list[T]], R | list[list[T]]]
) -> Iterator[tuple[T, R]]:
    """Sends the requests in turn, and halves any that is refused. Yields each item that is refused by itself.

    `send` returns the refusal, or else a list of the requests that are left of this one: as a rule, none.
    After an error, here or in the caller's loop, `requests` holds what is still to be sent.
    """
    while requests:
        left: list[list[T]] = []
        if request := requests[0]:
            if isinstance(answer := send(request), list):
                left = answer
            elif half := len(request) // 2:
                left = [request[:half], request[half:]]
            else:
                yield request[0], answer
        requests[:1] = left


class Unfinished(Generic[T]):
    """Lets a write go on where it failed, so that a rate limit cannot stop it for good."""

    def __init__(self) -> None:
        self._kept: tuple[object, T] | None = None

    @contextmanager
    def progress(self, batches: Sequence[Batch], start: Callable[[], T]) -> Iterator[T]:
        """What the last write left if it failed on the same points, and else what `start` makes."""
        keys = [(b.source, b.run, b.file, b.byte_offset, b.crc, b.ordinal) for b in batches]
        kept, self._kept = self._kept, None
        progress = kept[1] if kept and kept[0] == keys else start()
        try:
            yield progress
        except RemoteError:
            self._kept = keys, progress
            raise
