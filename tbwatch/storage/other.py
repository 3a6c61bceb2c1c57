"""Any other fsspec file system, by the calls that they all have."""

import errno
import ftplib
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import fsspec
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.dircache import DirCache

from tbwatch.background import in_background
from tbwatch.errors import ConfigError, StoreError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.location import Location
from tbwatch.storage.names import MARK, is_event_file, is_worth_listing
from tbwatch.storage.protocol import RANGE_IGNORED, REMOTE_WINDOW, Listing, Observer, Watch
from tbwatch.storage.sender import Sender
from tbwatch.text import suggestion

T = TypeVar("T")
_Entry = Mapping[str, Any]

_TIMEOUT = 120.0  # Many of these clients have none of their own.
_STORE_IS_DOWN_AFTER = 3  # Directories that fail in a row.
_LINK_SKIPPED = "Left out a symbolic link to a directory. If that is outside the tree, watch it too."
_TIME_KEYS = ("mtime", "last_modified", "LastModified", "updated", "modificationTime", "modify", "created")
_VERSION_KEYS = ("etag", "ETag", "generation", "sha", "blob_id", "CRC", *_TIME_KEYS)


class _Connection(NamedTuple):
    fs: Any
    root: str
    turn: threading.Lock  # A synchronous client, such as FTP's, can do one thing at a time.


class OtherStorage:
    is_remote = True
    window = REMOTE_WINDOW

    def __init__(self, location: Location, runs: Globs, observer: Observer) -> None:
        for link in location.name.split("::"):
            if "://" in link:
                _require_package(link.partition("://")[0])
        self._location = location
        self._runs = runs
        self._warn = observer.warn
        self._sender = Sender(location, _TIMEOUT, observer)
        self._connection: _Connection | None = None
        self._connecting = threading.Lock()
        self._root_name = location.name.partition("::")[0].rpartition("/")[2]
        self._is_one_file = False
        self._first_seen: dict[str, tuple[str, float]] = {}  # Version and time, where the store has no clock.

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        if not directory and self._connection and isinstance(self._connection.fs, AbstractArchiveFileSystem):
            self._connection = None  # It shows the archive as it was when it was opened.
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
            entry = self._call("stat", "", _info)
            self._is_one_file = entry["type"] == "file"
            if self._is_one_file:
                listing.files += [self._file_info(self._root_name, entry)] if self._runs.admits(".") else []
                return []
        full, entries = self._call("list", directory, _entries)
        subdirectories = []
        for full_name, entry in entries.items():
            name = full_name.rpartition("/")[2]
            path = f"{directory}/{name}" if directory else name
            if full_name == full:  # The directory's own marker.
                continue
            is_link = entry.get("islink") or entry["type"] == "link"
            with suppress(FileNotFoundError):
                if is_link or (is_event_file(name) and entry["type"] == "file" and entry.get("size") is None):
                    entry = self._call("stat", path, _info)
                if entry["type"] == "directory" and is_link:
                    self._warn(self.locate(path), "link_skipped", _LINK_SKIPPED)
                elif entry["type"] == "directory":
                    subdirectories.append(path)
                elif is_event_file(name) and self._runs.admits(run_name(directory)):
                    listing.files.append(self._file_info(path, entry))
        return subdirectories

    def _file_info(self, path: str, entry: _Entry) -> FileInfo:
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
        def request() -> T:
            fs, root, turn = self._connect()
            full = f"{root.rstrip('/')}/{path}" if root and path else root or path
            try:
                with nullcontext() if fs.async_impl else turn:
                    return in_background(call, fs, root if self._is_one_file else full).result(_TIMEOUT)
            except FileNotFoundError:
                raise
            except Exception:
                self._connection = None  # It may have been dropped.
                raise

        return self._sender.send(kind, request)

    def _connect(self) -> _Connection:
        def make() -> tuple[Any, str]:
            options = {**self._location.options, "skip_instance_cache": True}
            fs, root = in_background(lambda: fsspec.url_to_fs(self._location.url, **options)).result(_TIMEOUT)
            # Not as an argument, which sftp would pass on to paramiko.
            if isinstance(fs.dircache, DirCache):
                fs.dircache.use_listings_cache = False
            return fs, root

        with self._connecting:
            connection = self._connection or _Connection(*self._sender.connect(make), threading.Lock())
            self._connection = connection
        return connection


def _info(fs: Any, full: str) -> _Entry:
    entry: _Entry = fs.info(full)
    return entry


def _entries(fs: Any, full: str) -> tuple[str, dict[str, _Entry]]:
    """Not `find`, which takes a directory that fails for an empty one."""
    fs.invalidate_cache(full)
    entries = fs.ls(full, detail=True)
    if not entries and hasattr(fs, "ftp"):  # FTP's `ls` does the same.
        try:
            fs.ftp.cwd(full)
        except ftplib.error_perm as error:
            fs.info(full)  # It may only be missing.
            raise PermissionError(str(error)) from None
    return full.strip("/"), {entry["name"].strip("/"): entry for entry in entries}


def _seconds(moment: object) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    if isinstance(moment, int | float):
        return moment / 1000 if moment > 1e11 else moment  # HDFS counts milliseconds.
    return None


def _require_package(scheme: str) -> None:
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        missing = getattr(error.__cause__, "name", None) or "the package for it"
        advice = f" fsspec says: {error.args[0]}" if error.args and error.args[0] else ""
        raise ConfigError(f"{scheme}:// needs {missing}, which is not installed.{advice}") from None
    except ValueError:
        nearest = suggestion(scheme, ["gs", "s3", "oss", *fsspec.available_protocols()], "Check the URL.")
        raise ConfigError(f"No installed fsspec package reads {scheme}:// URLs. {nearest}") from None
