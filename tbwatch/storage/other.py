"""Any other fsspec file system, by the calls that they all have."""

import errno
import time
from collections.abc import Callable, Collection, Iterable, MutableSequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from tbwatch.errors import RemoteError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.filesystem import Entry, FileSystem, entries, info, read_range
from tbwatch.storage.location import Location
from tbwatch.storage.names import MARK, is_config, is_event_file, is_worth_listing
from tbwatch.storage.protocol import (
    RANGE_IGNORED,
    Listing,
    Observer,
    RemoteStorage,
)

T = TypeVar("T")

_IS_DOWN_AFTER = 3  # Directories, or files in one, that fail in a row.
_COMPARED = 64  # Bytes at a file's end. They hold its last record's checksum.
_LINK_SKIPPED = "Left out a symbolic link to a directory. If that is outside the tree, watch it too."
_TIME_KEYS = ("mtime", "last_modified", "LastModified", "updated", "modificationTime", "modify", "created")
_VERSION_KEYS = ("etag", "ETag", "generation", "sha", "blob_id", "CRC", *_TIME_KEYS)


class OtherStorage(RemoteStorage):
    def __init__(self, location: Location, runs: Globs, observer: Observer) -> None:
        self._location = location
        self._runs = runs
        self._warn = observer.warn
        self._fs = FileSystem(location, observer)
        self._root_name = location.name.partition("::")[0].rpartition("/")[2]
        self._is_one_file = False
        self._first_seen: dict[str, tuple[str, float]] = {}  # Version and time, where there is no clock.
        self._open_files: dict[str, tuple[FileInfo, FileInfo]] = {}  # As listed, and as last measured.
        self._real_paths: dict[str, set[str]] = {}  # Of the event files that are no links, by name.

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        if not directory:
            self._fs.refresh()
        return self._walk([directory], meanwhile, is_poll=False)

    def poll(self, paths: Collection[str]) -> Listing:
        try:
            listing = self._walk(set(map(parent, paths)), lambda: None, is_poll=True)
        except FileNotFoundError:
            return Listing()
        if listing.failures:
            listing.failures = {"": next(iter(listing.failures.values()))}
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        data = self._call("read", path, partial(read_range, start=start, end=end))
        if len(data) <= end - start:
            return data
        self._warn(self.locate(""), "range_ignored", RANGE_IGNORED)
        return data[start:end]

    def locate(self, path: str) -> str:
        first, chain, rest = self._location.name.partition("::")
        if path and not self._is_one_file:
            first += path if first.endswith("/") else f"/{path}"
        return first + chain + rest

    def _walk(self, tops: Iterable[str], meanwhile: Callable[[], None], is_poll: bool) -> Listing:
        """A poll enters no subdirectory, and leaves out configs."""
        listing, queue, failures_in_a_row = Listing(), sorted(tops), 0
        links: list[FileInfo] = []
        while queue:
            top = queue.pop()
            try:
                below = self._scan(top, listing, links, is_poll)
                queue += (path for path in below if not is_poll and is_worth_listing(path, self._runs))
                failures_in_a_row = 0
            except FileNotFoundError:
                if not top:
                    raise FileNotFoundError(errno.ENOENT, "No such directory", self.locate("")) from None
            except RemoteError as error:
                listing.failures[top] = error
                failures_in_a_row += error.may_pass
                if failures_in_a_row == _IS_DOWN_AFTER:
                    listing.failures |= dict.fromkeys(queue, error)
                    break
            if queue:
                meanwhile()
        for link in links:
            try:
                listing.files += [] if self._leads_into_tree(link) else [link]
            except RemoteError as error:
                listing.failures[link.path] = error
        return listing

    def _leads_into_tree(self, link: FileInfo) -> bool:
        """As wandb's links do. Few schemes tell a link's target, so it is known by its name and its end."""
        start, paths = max(link.size - _COMPARED, 0), self._real_paths.get(link.name, set())
        if not (paths and link.size):
            return bool(paths)
        try:
            end = self.read(link.path, start, link.size)
        except FileNotFoundError:
            return True
        for path in sorted(paths - {link.path}):
            try:
                is_as_long = self._call("stat", path, info)["size"] >= link.size
                if is_as_long and self.read(path, start, link.size) == end:
                    return True
            except FileNotFoundError:
                paths.discard(path)
        return False

    def _scan(
        self, directory: str, listing: Listing, links: MutableSequence[FileInfo], is_poll: bool
    ) -> Iterable[str]:
        """Add the directory's files to the listing or to `links`, and return its subdirectories."""
        if not directory and MARK in self._root_name:
            entry = self._call("stat", "", info)
            self._is_one_file = entry["type"] == "file"
            if self._is_one_file:
                listing.files += [self._file_info(self._root_name, entry)] if self._runs.admits(".") else []
                return []
        full, found = self._call("list", directory, entries)
        subdirectories, failures_in_a_row = [], 0
        for full_name, entry in found.items():
            name = full_name.rpartition("/")[2]
            path = f"{directory}/{name}" if directory else name
            if full_name == full:  # The directory's own marker.
                continue
            is_link = entry.get("islink") or entry["type"] == "link"
            if is_event_file(name) and entry["type"] == "file" and not is_link:
                self._real_paths.setdefault(name, set()).add(path)  # Also of other shards' runs.
            if entry["type"] != "directory" and is_config(directory, name, self._runs):
                listing.configs += [] if is_poll else self._config(path, entry, bool(is_link))
                continue
            with suppress(FileNotFoundError):
                if is_link or (is_event_file(name) and entry["type"] == "file" and entry.get("size") is None):
                    entry = self._call("stat", path, info)
                if entry["type"] == "directory" and is_link:
                    self._warn(self.locate(path), "link_skipped", _LINK_SKIPPED)
                elif entry["type"] == "directory":
                    subdirectories.append(path)
                elif is_event_file(name) and self._runs.admits(run_name(directory)):
                    try:
                        (links if is_link else listing.files).append(self._file_info(path, entry))
                        failures_in_a_row = 0
                    except RemoteError as error:  # One file hides no other.
                        listing.failures[path] = error
                        failures_in_a_row += error.may_pass
                        if failures_in_a_row == _IS_DOWN_AFTER:
                            raise
        return subdirectories

    def _config(self, path: str, entry: Entry, is_link: bool) -> Iterable[FileInfo]:
        with suppress(OSError):  # It holds no point.
            if is_link or entry.get("size") is None:
                entry = self._call("stat", path, info)
            if entry["type"] != "directory":
                return [self._as_listed(path, entry)]
        return []

    def _file_info(self, path: str, entry: Entry) -> FileInfo:
        listed = self._as_listed(path, entry)
        return self._measured(listed) if self._fs.is_hdfs else listed

    def _as_listed(self, path: str, entry: Entry) -> FileInfo:
        if entry.get("size") is None:
            raise RemoteError(
                f"The storage tells no size for {path}. Use another scheme.", "size", may_pass=False
            )
        size = int(entry["size"])
        version = str(next((entry[key] for key in _VERSION_KEYS if entry.get(key)), size))
        modified = next(filter(None, (_seconds(entry.get(key)) for key in _TIME_KEYS)), None)
        if modified is None:
            if self._first_seen.get(path, ("",))[0] != version:
                self._first_seen[path] = (version, time.time())
            modified = self._first_seen[path][1]
        return FileInfo(path, size, version, modified)

    def _measured(self, listed: FileInfo) -> FileInfo:
        """HDFS lists an open file with an old size and time, and does not say that it is open."""
        listed_before, file = self._open_files.get(listed.path, (None, listed))
        if listed_before and listed_before.size < listed.size == file.size:
            self._open_files[listed.path] = (listed, file)  # It was closed. A new version would mean an edit.
        elif listed_before != listed:
            file = listed
        size = max(file.size - 1, 0)  # A read that starts at the end is an error.
        while True:
            count = len(self.read(listed.path, size, size + self.window))
            size += count
            if count < self.window:
                break
        if size > file.size:
            file = FileInfo(listed.path, size, f"{listed.version}+{size}", time.time())
            self._open_files[listed.path] = (listed, file)
        elif file == listed:
            self._open_files.pop(listed.path, None)
        return file

    def _call(self, kind: str, path: str, call: Callable[[Any, str], T]) -> T:
        return self._fs.call(kind, "" if self._is_one_file else path, call)


def _seconds(moment: object) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    if isinstance(moment, int | float):
        return moment / 1000 if moment > 1e11 else moment  # HDFS counts milliseconds.
    return None
