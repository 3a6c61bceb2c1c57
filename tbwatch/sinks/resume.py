"""Lets a write of several requests go on where it failed, so that a rate limit cannot stop it for good."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

from tbwatch.errors import StoreError
from tbwatch.model import Batch

T = TypeVar("T")


class Unfinished(Generic[T]):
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
        except StoreError:
            self._kept = keys, progress
            raise
