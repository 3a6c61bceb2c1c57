"""Reads the files of hyperparameters that a source's listings meet, each version once."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import structlog

from tbwatch.common.background import Spawn
from tbwatch.errors import explain
from tbwatch.events import hparams
from tbwatch.model import UNSURE, Config, FileInfo, parent, possible_owner, run_name
from tbwatch.scan.faults import is_under_any
from tbwatch.scan.scanner import Scanner
from tbwatch.storage.names import is_event_file
from tbwatch.storage.protocol import Listing

log = structlog.get_logger()

_TIME_TO_WRITE = 0.1  # For a file that was listed as it was being made.


class Found(NamedTuple):
    """In one file, or in the next part of an event file."""

    path: str
    version: str  # What was found under another is void. For an event file, its head.
    configs: list[Config]


class ConfigFiles:
    """It has threads of its own while there is something to read, so that it holds up no point."""

    def __init__(self, scanner: Scanner, versions: Mapping[str, str], hear: Callable[[Found], None]) -> None:
        self._scanner, self._hear = scanner, hear
        self._versions = dict(versions)  # By path, of those that are read or about to be.
        self._waiting: deque[FileInfo] = deque()
        self._unread: list[str] = []  # The paths of those that wait, or are being read.
        self._readers, self._written_at = 0, 0.0
        self._unreadable: set[str] = set()
        self._lock = threading.Lock()

    @property
    def unread_runs(self) -> set[str]:
        return {run_name(parent(path)) for path in self._unread.copy()}

    @property
    def is_reading(self) -> bool:
        return bool(self._unread)

    def listed(self, spawn: Spawn, listing: Listing, is_whole: bool) -> None:
        """On the scanner's thread, before the listing's event files are handed on."""
        if not (listing.configs or self._versions):
            return
        runs = {file.run for file in listing.files}
        files = [file for file in listing.configs if _run_it_describes(file) in runs]
        for path in self._versions.keys() - {file.path for file in files} if is_whole else ():
            # That of a run which is gone as a whole stays, as its points do.
            if run_name(parent(path)) in runs and not is_under_any(path, listing.failures):
                self._versions.pop(path, None)
                self._hear(Found(path, "", []))
        changed = [file for file in files if self._versions.get(file.path) != file.version]
        if any(file.version.endswith(UNSURE) for file in changed):
            self._written_at = time.monotonic() + _TIME_TO_WRITE
        with self._lock:
            self._versions |= {file.path: file.version for file in changed}
            self._waiting += changed
            self._unread += (file.path for file in changed)
            while self._readers < min(len(self._waiting), self._scanner.storage.readers):
                self._readers += 1
                spawn(self._read_all)

    def _read_all(self) -> None:
        while file := self._next():
            try:
                self._hear(Found(file.path, file.version, self._read(file)))
            except OSError as error:
                self._versions[file.path] = ""  # The next listing tries again.
                if not isinstance(error, FileNotFoundError) and file.path not in self._unreadable:
                    self._unreadable.add(file.path)
                    warn(self._scanner, file.path, f"It cannot be read: {explain(error)}")
            self._unread.remove(file.path)

    def _next(self) -> FileInfo | None:
        with self._lock:
            self._readers -= not self._waiting
            return self._waiting.popleft() if self._waiting else None

    def _read(self, file: FileInfo) -> list[Config]:
        if file.version.endswith(UNSURE):
            time.sleep(max(0.0, self._written_at - time.monotonic()))
            file = next(iter(self._scanner.storage.poll([file.path]).files), file)
        read = partial(self._scanner.storage.read, file.path, 0, min(file.size, hparams.LARGEST_FILE + 1))
        on_fault = partial(warn, self._scanner, file.path)
        if not is_event_file(file.name):
            config = file.size and hparams.in_file(file.name, read(), on_fault)
            return [config] if config else []
        # A folder of `add_hparams` that is another shard's.
        if not 0 < file.size <= hparams.LARGEST_FILE:
            return []
        decoded = self._scanner.decoder.decode(read(), 0, 0, file.size, set())
        return hparams.in_events(decoded.hparams, on_fault) if len(set(decoded.columns["step"])) < 2 else []


def warn(scanner: Scanner, path: str, fault: str) -> None:
    place = scanner.storage.locate(path)
    log.warning("hparams_unreadable", message=fault, source=scanner.settings.name, file=place)


def _run_it_describes(file: FileInfo) -> str | None:
    return possible_owner(file.run) if is_event_file(file.name) else file.run
