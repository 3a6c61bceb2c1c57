"""A directory that a sink fills with files, on disk or at a URL. Each file appears whole or not at all."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Protocol

from tbwatch.common.pulse import pause
from tbwatch.storage.location import Location
from tbwatch.storage.names import UNFINISHED

_TURN_WITHIN = 10.0  # A writer that is frozen must not stop the others.


class Folder(Protocol):
    """Every failure is an OSError."""

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """By name, of the files that start with `prefix`. A missing folder has none."""

    def read(self, name: str, start: int, end: int) -> bytes: ...

    def put(self, name: str, data: bytes) -> None:
        """Store a file durably, in the place of any of that name, and make the folder if need be."""

    def turn(self, name: str) -> AbstractContextManager[None]:
        """Keep others who ask for that file's turn waiting, where the storage can. Do not rely on it."""

    def remove_unfinished(self) -> None:
        """Remove what a crash left of a `put`. If that is another writer's, it fails and is tried again."""


def open_folder(location: Location) -> Folder:
    """Sends no request."""
    if not location.is_remote:
        return LocalFolder(location.name)
    from tbwatch.storage.remote_folder import BucketFolder, OtherFolder

    return BucketFolder(location) if location.is_bucket else OtherFolder(location)


class LocalFolder:
    def __init__(self, path: str) -> None:
        self._path = path

    def sizes(self, prefix: str = "") -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self._path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.startswith(prefix) and entry.is_file():
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def read(self, name: str, start: int, end: int) -> bytes:
        with open(os.path.join(self._path, name), "rb") as file:
            file.seek(start)
            return file.read(end - start)

    def put(self, name: str, data: bytes) -> None:
        if not os.path.isdir(self._path):
            os.makedirs(self._path, exist_ok=True)
            sync_directory(os.path.dirname(self._path))
        try:
            self._put_nameless(name, data)
        except (AttributeError, OSError):
            # Only Linux can, not on NFS, and not over a file. A true fault comes again.
            self._put_hidden(name, data)
        sync_directory(self._path)

    def remove_unfinished(self) -> None:
        for name in self.sizes(UNFINISHED):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self._path, name))

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """The lock ends with its process. For NFS to take it, the file must be open for writing."""
        with ExitStack() as held:
            with suppress(ImportError, OSError):  # Windows, a mount with no locks, or another user's file.
                _lock(held.enter_context(open(os.path.join(self._path, name), "r+b")).fileno())
            yield

    def _put_nameless(self, name: str, data: bytes) -> None:
        """Polars refuses a directory with any other file in it, even a hidden one."""
        descriptor = os.open(self._path, os.O_TMPFILE | os.O_WRONLY, 0o666)
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            # With a directory's descriptor, which goes unused, Python calls linkat and follows the link.
            os.link(f"/proc/self/fd/{descriptor}", os.path.join(self._path, name), src_dir_fd=descriptor)

    def _put_hidden(self, name: str, data: bytes) -> None:
        hidden = os.path.join(self._path, UNFINISHED + uuid.uuid4().hex)
        try:
            with open(hidden, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(hidden, os.path.join(self._path, name))
        finally:
            with suppress(OSError):
                os.remove(hidden)


def _lock(descriptor: int) -> None:
    import fcntl

    deadline = time.monotonic() + _TURN_WITHIN
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        pause(0.01)


def sync_directory(path: str) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
