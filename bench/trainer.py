"""A run that is still being written."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from bench.data import FILE_NAME, declarations, endless_records, header


class Flush(NamedTuple):
    run: str
    tag: str
    byte_offset: int
    at: float


class Trainer:
    def __init__(self, logdir: Path, run: str, seed: int = 0, declared: int = 0) -> None:
        self.path = logdir / run / FILE_NAME
        self.path.parent.mkdir(parents=True)
        self.scalars = declared
        self._run, self._records = run, endless_records(seed)
        self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self._size = os.write(self._file, header() + declarations(declared))

    def flush_scalar(self) -> Flush:
        tag, record = next(self._records)
        flush = Flush(self._run, tag, self._size, time.monotonic())
        self._size += os.write(self._file, record)
        self.scalars += 1
        return flush

    def close(self) -> None:
        os.close(self._file)
