"""What the rest of tbwatch needs from the place where logs are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from tbwatch.model import FileInfo


@dataclass
class Listing:
    files: list[FileInfo] = field(default_factory=list)
    failures: dict[str, OSError] = field(default_factory=dict)  # By path. What is at or below one is unknown.


class Watch(Protocol):
    """Early word of new files. Polling finds everything without it."""

    def renew(self) -> bool:
        """Watch again if the log directory is a new one, and say whether it was."""

    def close(self) -> None: ...


class Storage(Protocol):
    """Paths are relative to the log directory, with `/`; the log directory itself is "".

    Every failure is an OSError, and FileNotFoundError means that the thing is surely not there.
    """

    window: int  # Bytes per read.

    def list(self, directory: str = "") -> Listing:
        """The event files at and below `directory`. Raises only if that itself cannot be listed."""

    def stat(self, path: str) -> FileInfo: ...

    def read(self, path: str, start: int, end: int) -> bytes:
        """The bytes from `start` to `end`; fewer if the file is shorter."""

    def locate(self, path: str) -> str:
        """The full name, for messages."""

    def watch(self, relist: Callable[[str], None]) -> Watch:
        """Have `relist` called, from any thread, with each directory that is worth listing early."""
