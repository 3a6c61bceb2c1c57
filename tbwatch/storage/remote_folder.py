"""A sink's directory in a bucket, or on any other fsspec file system."""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from tbwatch.common.pulse import still_working
from tbwatch.errors import RemoteError
from tbwatch.storage.clients import load_client
from tbwatch.storage.clients.protocol import CloudClient, Page, Query
from tbwatch.storage.clients.replies import Span
from tbwatch.storage.filesystem import FileSystem, entries, read_range
from tbwatch.storage.location import Location
from tbwatch.storage.names import UNFINISHED
from tbwatch.storage.protocol import Observer
from tbwatch.storage.sender import Sender

T = TypeVar("T")

_NOBODY = Observer(lambda kind: None, lambda place, event, message: None)


class BucketFolder:
    def __init__(self, location: Location) -> None:
        connector = load_client(location, writes=True)
        self._base = location.prefix and f"{location.prefix}/"
        self._connect = partial(connector.connect, location.bucket)
        self._sender = Sender(location, connector.timeout, _NOBODY)
        self._client: CloudClient | None = None

    def sizes(self, prefix: str = "") -> dict[str, int]:
        sizes, query = dict[str, int](), Query(self._base + prefix, any_name=True)

        def next_page(client: CloudClient) -> Page:
            return client.page(query)

        while True:
            page = self._send("list", next_page)
            sizes |= {stored.key.removeprefix(self._base): stored.size for stored in page.objects}
            if not page.token:
                return {name: size for name, size in sizes.items() if "/" not in name}
            query = query._replace(token=page.token)
            still_working()

    def read(self, name: str, start: int, end: int) -> bytes:
        def request(client: CloudClient) -> bytes:
            client.fill(self._base + name, span := Span(start, end))
            return span.result()

        return self._send("read", request)

    def put(self, name: str, data: bytes) -> None:
        self._send("write", lambda client: client.upload(self._base + name, data))

    def turn(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def remove_unfinished(self) -> None:
        """An upload in one request leaves nothing behind."""

    def _send(self, kind: str, request: Callable[[CloudClient], T]) -> T:
        self._client = self._client or self._sender.connect(self._connect)
        try:
            return self._sender.send(kind, partial(request, self._client))
        except RemoteError as error:
            if not error.may_pass:  # A new client looks for credentials again.
                self._client = None
            raise


class OtherFolder:
    def __init__(self, location: Location) -> None:
        self._fs = FileSystem(location, _NOBODY)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        try:
            _, found = self._fs.call("list", "", entries)
        except FileNotFoundError:
            return {}
        files = ((path.rpartition("/")[2], entry) for path, entry in found.items() if entry["type"] == "file")
        return {name: int(entry["size"]) for name, entry in files if name.startswith(prefix)}

    def read(self, name: str, start: int, end: int) -> bytes:
        return self._fs.call("read", name, partial(read_range, start=start, end=end))

    def put(self, name: str, data: bytes) -> None:
        def upload(fs: Any, directory: str) -> None:
            hidden = f"{directory}/{UNFINISHED}{uuid.uuid4().hex}"
            if not fs.isdir(directory):
                fs.mkdir(directory, create_parents=True)
            fs.pipe_file(hidden, data)
            fs.mv(hidden, f"{directory}/{name}")

        self._fs.call("write", "", upload)

    def turn(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def remove_unfinished(self) -> None:
        for name in self.sizes(UNFINISHED):
            with suppress(FileNotFoundError):
                self._fs.call("write", name, lambda fs, full: fs.rm_file(full))
