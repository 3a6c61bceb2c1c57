"""A log directory, or one event file, on a local or mounted disk."""

import errno
import os
import stat
import time
from collections.abc import Callable, Collection
from operator import itemgetter

from tbwatch.common.text import as_unicode
from tbwatch.model import FileInfo, run_name
from tbwatch.selection import Globs
from tbwatch.storage.names import is_event_file, is_worth_listing
from tbwatch.storage.protocol import Listing, Observer, Watch

_Entries = list[tuple[str, os.DirEntry[str]]]

_PATH = itemgetter(0)
_PAUSE_EVERY = 1.0
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
# O_NONBLOCK, so that a named pipe put in a file's place cannot hang a worker.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class LocalStorage:
    is_remote = False
    window = 1 << 20

    def __init__(self, root: str, runs: Globs, follow_symlinks: bool, observer: Observer) -> None:
        self._count = observer.count
        self._root = root
        self._runs = runs
        self._takes_all_runs = runs == Globs()
        self._follow_symlinks = follow_symlinks
        self._base = root  # Its directory, when the root turns out to be one file.
        self._linked_names: dict[str, str] = {}  # Real path to name, for directories outside the tree.

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        self._count("list")
        if not directory:
            self._linked_names = {}
            try:
                is_one_file = stat.S_ISREG(_stat(self._root).st_mode)
            except FileNotFoundError:
                raise
            except OSError as error:
                return Listing(failures={"": error})
            self._base, name = os.path.split(self._root) if is_one_file else (self._root, "")
            if is_one_file:
                return self.poll([name] if self._runs.admits(".") else [])
        listing = self._walk(directory, meanwhile)
        if isinstance(missing := listing.failures.get(""), FileNotFoundError):
            raise missing
        return listing

    def poll(self, paths: Collection[str]) -> Listing:
        listing = Listing()
        for path in paths:
            self._count("stat")
            try:
                if stat.S_ISREG((status := _stat(self._full(path))).st_mode):
                    listing.files.append(_file_info(path, status))
            except FileNotFoundError:
                pass
            except OSError as error:
                listing.failures[path] = error
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        self._count("read")
        descriptor = os.open(self._full(path), _OPEN_FLAGS)
        try:
            os.lseek(descriptor, start, os.SEEK_SET)
            data = os.read(descriptor, end - start)
            while len(data) < end - start and (more := os.read(descriptor, end - start - len(data))):
                data += more
            return data
        finally:
            os.close(descriptor)

    def locate(self, path: str) -> str:
        return as_unicode(self._full(path) if path else self._root)

    def watch(self, relist: Callable[[str], None]) -> Watch:
        from tbwatch.storage.notify import DirectoryWatch

        return DirectoryWatch(self._root, relist)

    def _full(self, path: str) -> str:
        return f"{self._base.rstrip(os.sep)}{os.sep}{path}"

    def _walk(self, top: str, meanwhile: Callable[[], None]) -> Listing:
        listing = Listing()
        real_root, real_top = os.path.realpath(self._root), os.path.realpath(self._full(top))
        # Each directory, with its real path if a link leads to it.
        stack = [(top, "" if real_top == os.path.join(real_root, top).rstrip(os.sep) else real_top)]
        pause_at = time.monotonic() + _PAUSE_EVERY
        while stack:
            if time.monotonic() > pause_at:
                meanwhile()
                pause_at = time.monotonic() + _PAUSE_EVERY
            directory, real = stack.pop()
            if not is_worth_listing(directory, self._runs):
                continue
            if real and not self._claim(directory, real, real_root):
                continue
            try:
                # In sort order, so that of several links to one directory the first name wins.
                for path, child in sorted(self._scan(directory, listing), key=_PATH, reverse=True):
                    if child.is_symlink():
                        stack.append((path, os.path.realpath(child.path)))
                    else:
                        stack.append((path, real and os.path.join(real, child.name)))
            except OSError as error:
                self._note_failure(directory, error, listing)
        return listing

    def _claim(self, directory: str, real: str, real_root: str) -> bool:
        """Whether `directory` is the one name under which the directory at `real` is read."""
        inside = os.path.join(real_root, "")
        if os.path.join(real, "").startswith(inside):
            return real[len(inside) :].replace(os.sep, "/") == directory
        return self._follow_symlinks and self._linked_names.setdefault(real, directory) == directory

    def _scan(self, directory: str, listing: Listing) -> _Entries:
        """Add the directory's event files to the listing, and return its subdirectories."""
        prefix = directory and directory + "/"
        wanted = self._takes_all_runs or self._runs.admits(run_name(directory))
        subdirectories = []
        for entry in list(os.scandir(self._full(directory))):
            try:
                if not self._follow_symlinks and entry.is_symlink():
                    continue
                if entry.is_dir():
                    subdirectories.append((prefix + entry.name, entry))
                elif wanted and is_event_file(entry.name) and entry.is_file():
                    listing.files.append(_file_info(prefix + entry.name, _stat(entry.path)))
            except OSError as error:
                self._note_failure(prefix + entry.name, error, listing)
        return subdirectories

    def _note_failure(self, path: str, error: OSError, listing: Listing) -> None:
        # What is deleted during a listing is simply not in it.
        if not path or (error.errno not in _NOT_THERE and not self._runs.excludes(run_name(path))):
            listing.failures[path] = error


def _stat(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except NotADirectoryError as error:
        raise FileNotFoundError(errno.ENOENT, error.strerror, path) from None


def _file_info(path: str, status: os.stat_result) -> FileInfo:
    # ctime catches a copy that keeps the inode, the size and the mtime.
    version = f"{status.st_ino:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"
    # Until the file system's clock ticks, another write could leave all three as they are. A version
    # that changes by itself after the tick makes everyone look once more.
    tick = 0.02 if status.st_ctime_ns % 1_000_000_000 else 2.0
    if abs(time.time() - status.st_ctime) < tick:
        version += "?"
    return FileInfo(path, status.st_size, version, status.st_mtime)
