"""Reads from a remote store: in the background, many at a time, and once for all sinks that are level."""

import threading
from concurrent.futures import Future

from tbwatch.common.background import in_background
from tbwatch.model import FileInfo
from tbwatch.storage.protocol import CONCURRENT_READS, Storage

READ_AHEAD = 32 << 20  # Bytes that one reader may have asked for and not yet used.

_KEPT = 32 << 20  # Bytes that wait for the slower sinks. A sink that is further behind reads for itself.
_LEAST_KEPT = 4096

_Key = tuple[FileInfo, int, int]


class Pending(Exception):
    """The bytes are on their way. A step has no effects, so it is simply taken again once they have come."""


def share_of_read_ahead(size: int) -> int:
    """What a read counts against READ_AHEAD, so that small ones are bounded in number."""
    return max(size, READ_AHEAD // CONCURRENT_READS)


class Fetcher:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._turns = threading.Semaphore(CONCURRENT_READS)
        self._lock = threading.Lock()
        self._readers: set[object] = set()
        self._kept: dict[_Key, tuple[Future[bytes], set[object]]] = {}  # With those who have not had it.
        self._kept_bytes = 0

    def add_reader(self, reader: object) -> None:
        self._readers.add(reader)

    def fetch(self, path: str, start: int, end: int) -> Future[bytes]:
        return in_background(self._read, path, start, end)

    def share(self, reader: object, file: FileInfo, start: int, end: int) -> Future[bytes]:
        """Another reader's fetch of the same bytes, if there is one. Asking twice always fetches anew."""
        key = (file, start, end)
        with self._lock:
            future, others = self._take(key) if key in self._kept else (None, set())
            if future is None or reader not in others or (future.done() and future.exception()):
                future, others = self.fetch(file.path, start, end), set(self._readers)
            others.discard(reader)
            if others:
                self._kept[key] = (future, others)
                self._kept_bytes += _weight(key)
            while self._kept_bytes > _KEPT:
                self._take(next(iter(self._kept)))
        return future

    def _take(self, key: _Key) -> tuple[Future[bytes], set[object]]:
        self._kept_bytes -= _weight(key)
        return self._kept.pop(key)

    def _read(self, path: str, start: int, end: int) -> bytes:
        with self._turns:
            return self._storage.read(path, start, end)


def _weight(key: _Key) -> int:
    _, start, end = key
    return max(end - start, _LEAST_KEPT)
