"""A connection to any fsspec file system: with a time-out, no cache, and faults as sentences."""

import ftplib
import posixpath
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import fsspec
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.dircache import DirCache
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.dirfs import DirFileSystem

from tbwatch.common.background import TimedCalls
from tbwatch.common.text import suggestion
from tbwatch.errors import ConfigError
from tbwatch.storage import webhdfs
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer
from tbwatch.storage.sender import Sender

T = TypeVar("T")
Entry = Mapping[str, Any]

_TIMEOUT = 120.0  # Many of these clients have none of their own.
_HDFS = {"hdfs", "viewfs", "webhdfs"}


class _Session(NamedTuple):
    fs: Any
    root: str
    turn: threading.Lock  # A synchronous client, such as FTP's, can do one thing at a time.


class FileSystem:
    def __init__(self, location: Location, observer: Observer) -> None:
        for link in location.name.split("::"):
            if "://" in link:
                _require_package(link.partition("://")[0])
        self._location = location
        self._sender = Sender(location, _TIMEOUT, observer)
        self._connection: _Session | None = None
        self._timed = TimedCalls(_TIMEOUT)
        self._connecting = threading.Lock()
        self.is_hdfs = False  # Known after the first call.

    def refresh(self) -> None:
        """An archive shows itself as it was when it was opened."""
        if self._connection and isinstance(self._connection.fs, AbstractArchiveFileSystem):
            self._connection = None

    def call(self, kind: str, path: str, call: Callable[[Any, str], T]) -> T:
        """`call` gets fsspec's object, and the full form of `path`."""

        def request() -> T:
            fs, root, turn = self._connect()
            full = f"{root.rstrip('/')}/{path}" if root and path else root or path
            try:
                with nullcontext() if fs.async_impl else turn:
                    return self._timed.call(_without_panic, call, fs, full)
            except FileNotFoundError:
                raise
            except Exception:
                self._connection = None  # It may have been dropped.
                raise

        return self._sender.send(kind, request)

    def _connect(self) -> _Session:
        def make() -> tuple[Any, str]:
            options = {**self._location.options, "skip_instance_cache": True}
            fs, root = self._timed.call(lambda: fsspec.url_to_fs(self._location.url, **options))
            while isinstance(fs, DirFileSystem):  # It would hide which storage this is.
                fs, root = fs.fs, posixpath.join(fs.path, root.lstrip("/"))
            self.is_hdfs = not _HDFS.isdisjoint(_protocols(fs))
            # Not as an argument, which sftp would pass on to paramiko.
            if isinstance(fs.dircache, DirCache):
                fs.dircache.use_listings_cache = False
            return fs, root

        with self._connecting:
            connection = self._connection or _Session(*self._sender.connect(make), threading.Lock())
            self._connection = connection
        return connection


def info(fs: Any, full: str) -> Entry:
    entry: Entry = fs.info(full)
    return entry


def read_range(fs: Any, full: str, start: int, end: int) -> bytes:
    if "webhdfs" in _protocols(fs):
        return webhdfs.read_range(fs, full, start, end)
    # Else, for a start of 0, pyarrow's wrapper opens a stream that cannot seek, and seeks in it.
    options = {"seekable": True} if isinstance(fs, ArrowFSWrapper) else {}
    data: bytes = fs.cat_file(full, start=start, end=end, **options)
    return data


def entries(fs: Any, full: str) -> tuple[str, dict[str, Entry]]:
    """Not `find`, which takes a directory that fails for an empty one."""
    fs.invalidate_cache(full)
    found = fs.ls(full, detail=True)
    if not found and hasattr(fs, "ftp"):  # FTP's `ls` does the same.
        try:
            fs.ftp.cwd(full)
        except ftplib.error_perm as error:
            fs.info(full)  # It may only be missing.
            raise PermissionError(str(error)) from None
        fs.ftp.dir((lines := list[str]()).append)
        if any(line[:1] in "-dl" and line.split()[-1] not in (".", "..") for line in lines if line):
            raise ConnectionError("the server failed to list a directory")
    return full.strip("/"), {entry["name"].strip("/"): entry for entry in found}


def _without_panic(call: Callable[[Any, str], T], fs: Any, full: str) -> T:
    """A client in Rust, such as hdfs-native, fails with something that is no Exception."""
    try:
        return call(fs, full)
    except Exception:
        raise
    except BaseException as panic:
        raise RuntimeError(str(panic)) from None


def _protocols(fs: Any) -> Collection[str]:
    return [fs.protocol] if isinstance(fs.protocol, str) else list(fs.protocol)


def _require_package(scheme: str) -> None:
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        missing = getattr(error.__cause__, "name", None) or "the package for it"
        advice = f" fsspec says: {error.args[0]}" if error.args and error.args[0] else ""
        raise ConfigError(f"{scheme}:// needs {missing}, which is not installed.{advice}") from None
    except ValueError:
        nearest = suggestion(
            scheme, ["gs", "s3", "oss", "az", *fsspec.available_protocols()], "Check the URL."
        )
        raise ConfigError(f"No installed fsspec package reads {scheme}:// URLs. {nearest}") from None
