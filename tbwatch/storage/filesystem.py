"""A connection to any fsspec file system: with a time-out, no cache, and faults as sentences."""

import ftplib
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import fsspec
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.dircache import DirCache

from tbwatch.common.background import in_background
from tbwatch.common.text import suggestion
from tbwatch.errors import ConfigError
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer
from tbwatch.storage.sender import Sender

T = TypeVar("T")
Entry = Mapping[str, Any]

_TIMEOUT = 120.0  # Many of these clients have none of their own.


class _Connection(NamedTuple):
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
        self._connection: _Connection | None = None
        self._connecting = threading.Lock()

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
                    return in_background(call, fs, full).result(_TIMEOUT)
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


def info(fs: Any, full: str) -> Entry:
    entry: Entry = fs.info(full)
    return entry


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
