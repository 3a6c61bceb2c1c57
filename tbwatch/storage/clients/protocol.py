"""What a bucket needs from a cloud's client. Each call is one request, and is not retried."""

import base64
import hashlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

from tbwatch.storage.clients.replies import Span
from tbwatch.storage.protocol import CONCURRENT_READS

PAGE_SIZE = 1000  # A full page: the most that S3, GCS and OSS give.
LONG_PAGE_SIZE = 5000  # What Azure gives for one.
CONNECTIONS = CONCURRENT_READS + 1  # And one to list.


class Query(NamedTuple):
    prefix: str
    after: str = ""  # Keys before this are not wanted.
    token: str = ""
    size: int = PAGE_SIZE
    any_name: bool = False  # Else the server may leave out what is no event file,
    with_configs: bool = False  # or no config either.


class BucketObject(NamedTuple):
    key: str
    size: int
    version: str
    modified: float
    is_link: bool = False


class Page(NamedTuple):
    objects: list[BucketObject]  # In key order, if the cloud can leap.
    token: str  # Empty on the last page.


class CloudClient(Protocol):
    """Safe to share between threads."""

    filters_names: bool

    def page(self, query: Query) -> Page: ...

    def fill(self, key: str, span: Span) -> None:
        """Fill the span. Raises FileNotFoundError if the object is gone."""

    def upload(self, key: str, data: bytes) -> None:
        """Store an object, whole or not at all."""


class Connector(NamedTuple):
    connect: Callable[[str], CloudClient]  # Takes the bucket, and looks up credentials.
    timeout: float
    can_leap: bool = True  # Whether its listings are sorted by key, and can start at any.


def content_md5(data: bytes) -> str:
    """With this, a bucket refuses an upload that was altered on its way."""
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
