"""What the text sinks share: appending whole rows to a file or a stream."""

import os
import select
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from tbwatch.config.values import local_file
from tbwatch.errors import ConfigError
from tbwatch.model import Batch
from tbwatch.sinks.options import refuse_unknown_options
from tbwatch.sinks.protocol import STANDARD_OUTPUT, ReaderGone, SinkContext
from tbwatch.storage.folder import sync_directory

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_STDOUT = 1


class LineSink(ABC):
    """A file is opened anew for each write, so a rotation needs no signal."""

    example: str
    header = b""
    row_end: bytes  # Ends every row, and stands nowhere else.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        to_stdout = context.target in (STANDARD_OUTPUT, "/dev/stdout")
        self.target = STANDARD_OUTPUT if to_stdout else local_file(context.target, self.example)
        self._once = context.once
        self._stream: int | None = None  # Standard output, a pipe or a device.
        self._stream_has_header = False

    @abstractmethod
    def format(self, batch: Batch) -> memoryview: ...

    @abstractmethod
    def torn_length(self, rest: bytes) -> int:
        """How many of the last bytes of `rest`, which follows the last `row_end`, are a row that was cut."""

    def open(self) -> str | None:
        if self.target == STANDARD_OUTPUT:
            self._stream = _STDOUT
        elif os.path.exists(self.target) and not os.path.isfile(self.target):
            self._stream = os.open(self.target, _APPEND)
        else:
            os.makedirs(os.path.dirname(self.target), exist_ok=True)
            with open(self.target, "a+b") as file:
                self._mend(file)
                is_empty = file.seek(0, os.SEEK_END) <= len(self.header)
            self._append([])
            # To a daemon an empty file is a rotated one. To a single pass it is one to fill again.
            return uuid.uuid4().hex if is_empty and self._once else None
        self._send([])
        return None

    def write(self, batches: Sequence[Batch]) -> None:
        rows = map(self.format, batches)
        if self._stream is None:
            self._append(rows)
        else:
            self._send(rows)

    def close(self) -> None:
        if self._stream is not None and self.target != STANDARD_OUTPUT:
            os.close(self._stream)
        self._stream = None

    def _mend(self, file: BinaryIO) -> None:
        """Take off what a crash left of a row. Its cursor never moved, so it comes again."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        start = file.read(len(self.header))
        if not self.header.startswith(start):
            raise ConfigError(
                f"{self.target} does not start with tbwatch's header. Move it away, or name another file."
            )
        if start != self.header:
            file.truncate(0)
            return
        rest = _after_last(self.row_end, file, len(self.header), size)
        if torn := self.torn_length(rest):
            file.truncate(size - torn)
        elif rest and not rest.endswith(b"\n"):
            file.write(b"\n")

    def _append(self, rows: Iterable[memoryview]) -> None:
        descriptor = os.open(self.target, _APPEND, 0o666)
        try:
            is_new = os.fstat(descriptor).st_size == 0
            _write_whole(descriptor, self.header if is_new else b"", rows)
        finally:
            os.close(descriptor)
        if is_new:
            sync_directory(os.path.dirname(self.target))

    def _send(self, rows: Iterable[memoryview]) -> None:
        assert self._stream is not None
        try:
            _write_whole(self._stream, b"" if self._stream_has_header else self.header, rows)
        except BrokenPipeError:
            if self.target == STANDARD_OUTPUT:
                raise ReaderGone from None
            self._stream_has_header = False  # A named pipe's next reader starts afresh.
            raise
        self._stream_has_header = True


def _write_whole(descriptor: int, header: bytes, rows: Iterable[memoryview]) -> None:
    """Write it all. A regular file gets it durably, or not at all."""
    before = os.fstat(descriptor)
    is_file = stat.S_ISREG(before.st_mode)
    try:
        for rest in chain([memoryview(header)], rows):
            while rest:
                try:
                    rest = rest[os.write(descriptor, rest) :]
                except BlockingIOError:  # The parent process left the pipe non-blocking.
                    select.select([], [descriptor], [])
        if is_file:
            os.fsync(descriptor)
    except OSError:
        if is_file:
            with suppress(OSError):
                os.ftruncate(descriptor, min(before.st_size, os.fstat(descriptor).st_size))
                os.lseek(descriptor, 0, os.SEEK_END)
        raise


def _after_last(marker: bytes, file: BinaryIO, start: int, size: int) -> bytes:
    span = 1 << 16
    while True:
        file.seek(position := max(start, size - span))
        _, found, rest = file.read().rpartition(marker)
        if found or position == start:
            return rest
        span *= 4
