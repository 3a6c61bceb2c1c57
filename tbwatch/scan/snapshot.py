"""The scanner's latest word on each file of a source, for workers to compare with their cursors."""

import threading
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple

from tbwatch.model import FileInfo


class Entry(NamedTuple):
    file: FileInfo
    gone_since: float | None = None  # Wall time. `file` is then as it was last seen.
    live: bool = False  # It is being written, so it goes before the backlog.


class Snapshot:
    """Holds states, not events: however long a worker was busy, it misses nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[str, tuple[int, Entry]] = {}  # In order of revision.
        self._revision = 0
        self._listeners: list[Callable[[], None]] = []

    def subscribe(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def publish(self, entries: Iterable[Entry]) -> None:
        with self._lock:
            self._revision += 1
            for entry in entries:
                self._entries.pop(entry.file.path, None)
                self._entries[entry.file.path] = (self._revision, entry)
        for listener in self._listeners:
            listener()

    def drop(self, paths: Iterable[str]) -> None:
        with self._lock:
            for path in paths:
                self._entries.pop(path, None)

    def get(self, path: str) -> Entry | None:
        with self._lock:
            return self._entries[path][1] if path in self._entries else None

    def news_among(self, files: Iterable[FileInfo]) -> list[FileInfo]:
        """Those that it does not show as they are. For the thread that publishes."""
        known = self._entries.get
        return [file for file in files if not (old := known(file.path)) or old[1][:2] != (file, None)]

    def since(self, revision: int) -> tuple[int, list[Entry]]:
        """The current revision, and the entries published after `revision`. Zero gives them all."""
        with self._lock:
            newer = takewhile(lambda item: item[0] > revision, reversed(self._entries.values()))
            return self._revision, [entry for _, entry in newer]
