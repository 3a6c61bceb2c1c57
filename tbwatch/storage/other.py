"""Any other fsspec file system, by the calls that they all have."""

import errno
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from tbwatch.errors import StoreError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.filesystem import Entry, FileSystem, entries, info
from tbwatch.storage.location import Location
from tbwatch.storage.names import MARK, is_event_file, is_worth_listing
from tbwatch.storage.protocol import RANGE_IGNORED, REMOTE_WINDOW, Listing, Observer, Watch

T = TypeVar("T")

_STORE_IS_DOWN_AFTER = 3  # Directories that fail in a row.
_LINK_SKIPPED = "Left out a symbolic link to a directory. If that is outside the tree, watch it too."
_TIME_KEYS = ("mtime", "last_modified", "LastModified", "updated", "modificationTime", "modify", "created")
_VERSION_KEYS = ("etag", "ETag", "generation", "sha", "blob_id", "CRC", *_TIME_KEYS)


class OtherStorage:
    is_remote = True
    window = REMOTE_WINDOW

    def __init__(self, location: Location, runs: Globs, observer: Observer) -> None:
        self._location = location
        self._runs = runs
        self._warn = observer.warn
        self._fs = FileSystem(location, observer)
        self._root_name = location.name.partition("::")[0].rpartition("/")[2]
        self._is_one_file = False
        self._first_seen: dict[str, tuple[str, float]] = {}  # Version and time, where the store has no clock.

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        if not directory:
            self._fs.refresh()
        return self._walk([directory], lambda path: is_worth_listing(path, self._runs), meanwhile)

    def poll(self, paths: Collection[str]) -> Listing:
        try:
            listing = self._walk(set(map(parent, paths)), lambda path: False, lambda: None)
        except FileNotFoundError:
            return Listing()
        if listing.failures:
            listing.failures = {"": next(iter(listing.failures.values()))}
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        data: bytes = self._call("read", path, lambda fs, full: fs.cat_file(full, start=start, end=end))
        if len(data) <= end - start:
            return data
        self._warn(self.locate(""), "range_ignored", RANGE_IGNORED)
        return data[start:end]

    def locate(self, path: str) -> str:
        first, chain, rest = self._location.name.partition("::")
        if path and not self._is_one_file:
            first += path if first.endswith("/") else f"/{path}"
        return first + chain + rest

    def watch(self, relist: Callable[[str], None]) -> Watch:
        return Watch()

    def _walk(
        self, tops: Iterable[str], enters: Callable[[str], bool], meanwhile: Callable[[], None]
    ) -> Listing:
        listing, queue, failures_in_a_row = Listing(), sorted(tops), 0
        while queue:
            top = queue.pop()
            try:
                queue += filter(enters, self._scan(top, listing))
                failures_in_a_row = 0
            except FileNotFoundError:
                if not top:
                    raise FileNotFoundError(errno.ENOENT, "No such directory", self.locate("")) from None
            except StoreError as error:
                listing.failures[top] = error
                failures_in_a_row += error.may_pass
                if failures_in_a_row == _STORE_IS_DOWN_AFTER:
                    listing.failures |= dict.fromkeys(queue, error)
                    break
            if queue:
                meanwhile()
        return listing

    def _scan(self, directory: str, listing: Listing) -> Iterable[str]:
        """Add the directory's event files to the listing, and return its subdirectories."""
        if not directory and MARK in self._root_name:
            entry = self._call("stat", "", info)
            self._is_one_file = entry["type"] == "file"
            if self._is_one_file:
                listing.files += [self._file_info(self._root_name, entry)] if self._runs.admits(".") else []
                return []
        full, found = self._call("list", directory, entries)
        subdirectories = []
        for full_name, entry in found.items():
            name = full_name.rpartition("/")[2]
            path = f"{directory}/{name}" if directory else name
            if full_name == full:  # The directory's own marker.
                continue
            is_link = entry.get("islink") or entry["type"] == "link"
            with suppress(FileNotFoundError):
                if is_link or (is_event_file(name) and entry["type"] == "file" and entry.get("size") is None):
                    entry = self._call("stat", path, info)
                if entry["type"] == "directory" and is_link:
                    self._warn(self.locate(path), "link_skipped", _LINK_SKIPPED)
                elif entry["type"] == "directory":
                    subdirectories.append(path)
                elif is_event_file(name) and self._runs.admits(run_name(directory)):
                    listing.files.append(self._file_info(path, entry))
        return subdirectories

    def _file_info(self, path: str, entry: Entry) -> FileInfo:
        if entry.get("size") is None:
            raise StoreError(
                f"The store tells no size for {path}. Use another scheme.", "size", may_pass=False
            )
        size = int(entry["size"])
        version = str(next((entry[key] for key in _VERSION_KEYS if entry.get(key)), size))
        modified = next(filter(None, (_seconds(entry.get(key)) for key in _TIME_KEYS)), None)
        if modified is None:
            if self._first_seen.get(path, ("",))[0] != version:
                self._first_seen[path] = (version, time.time())
            modified = self._first_seen[path][1]
        return FileInfo(path, size, version, modified)

    def _call(self, kind: str, path: str, call: Callable[[Any, str], T]) -> T:
        return self._fs.call(kind, "" if self._is_one_file else path, call)


def _seconds(moment: object) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    if isinstance(moment, int | float):
        return moment / 1000 if moment > 1e11 else moment  # HDFS counts milliseconds.
    return None
