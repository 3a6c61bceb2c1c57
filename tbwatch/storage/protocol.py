"""What the rest of tbwatch needs from the place where logs are kept."""

import math
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from tbwatch.model import FileInfo

Read = Callable[[int, int], bytes]  # From a start to an end, in one file.

REQUEST_KINDS = ("list", "stat", "read")
REMOTE_WINDOW = 4 << 20
CONCURRENT_READS = 32  # Of one source.
RANGE_IGNORED = (
    "The server ignores Range, so each read downloads an object from its start. Nothing is lost, but it is "
    "slow and costly. Check for a proxy between tbwatch and the store."
)


@dataclass
class Listing:
    files: list[FileInfo] = field(default_factory=list)
    failures: dict[str, OSError] = field(default_factory=dict)  # By path. What is at or below one is unknown.
    repeats: set[str] = field(default_factory=set)  # Links to files that are read under other paths.
    to_list: set[str] = field(default_factory=set)  # Directories that a poll could not tell enough of.
    has_turned: bool = False  # The log directory is a link that now leads to other logs than these.
    configs: list[FileInfo] = field(default_factory=list)  # Files of hyperparameters. A poll may omit them.


@dataclass(frozen=True)
class Observer:
    """Hears from a storage, on any thread."""

    count: Callable[[str], None]  # Each request, by its kind.
    warn: Callable[[str, str, str], None]  # A place, an event and a message, each time that they apply.


class Watch:
    """Early word of new files. Polling finds everything without it, so this one gives none."""

    def renew(self) -> bool:
        """Watch again if the log directory is a new one, and say whether it was."""
        return False

    def close(self) -> None:
        pass


class Storage(Protocol):
    """Paths are relative to the log directory, with `/`; the log directory itself is "".

    Every failure is an OSError, and FileNotFoundError means that the thing is surely not there.
    """

    reads_are_free: bool  # Else each is a request, and a file's bytes change only with its version.
    longest_pause: float  # Between two looks at a quiet file, or at what is failing.
    window: int  # Bytes per read.
    readers: int  # How many reads are worth having under way at once.

    def list(self, directory: str = "", meanwhile: Callable[[], None] = ...) -> Listing:
        """The event files and configs at and below `directory`. Raises only if the log directory is missing.

        It calls `meanwhile` now and then, since a large tree takes minutes.
        """

    def poll(self, paths: Collection[str]) -> Listing:
        """These files as they are now, and any siblings that come at no cost."""

    def read(self, path: str, start: int, end: int) -> bytes:
        """The bytes from `start` to `end`; fewer if the file is shorter."""

    def open(self, path: str) -> AbstractContextManager[Read]:
        """For several reads in a row, where that is cheaper."""

    def locate(self, path: str) -> str:
        """The full name, for messages."""

    def watch(self, relist: Callable[[str], None]) -> Watch:
        """Have `relist` called, from any thread, with each directory that is worth listing early."""


class RemoteStorage:
    """What the storages behind a network have in common."""

    reads_are_free = False
    longest_pause = math.inf
    window = REMOTE_WINDOW
    readers = CONCURRENT_READS

    def read(self, path: str, start: int, end: int) -> bytes:
        raise NotImplementedError

    def open(self, path: str) -> AbstractContextManager[Read]:
        return nullcontext(partial(self.read, path))

    def watch(self, relist: Callable[[str], None]) -> Watch:
        return Watch()
