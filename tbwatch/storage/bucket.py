"""A prefix in a bucket, as a directory."""

import errno
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial

from tbwatch.errors import RemoteError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.clients.protocol import BucketObject, CloudClient, Connector, Page, Query
from tbwatch.storage.clients.replies import Span
from tbwatch.storage.location import Location
from tbwatch.storage.names import CONFIG_FILES, MARK, is_config, is_event_file, is_worth_listing
from tbwatch.storage.protocol import (
    RANGE_IGNORED,
    Listing,
    Observer,
    RemoteStorage,
)
from tbwatch.storage.sender import Sender
from tbwatch.storage.sweep import LAST, Milestones, Stems, sweep

_LINK_SKIPPED = "Left out a symbolic link, whose size no listing shows. Watch the prefix of its target."


class BucketStorage(RemoteStorage):
    def __init__(self, location: Location, connector: Connector, runs: Globs, observer: Observer) -> None:
        self._root = location.prefix
        self._bucket_url = location.name.removesuffix(self._root).rstrip("/") + "/"
        self._connect = partial(connector.connect, location.bucket)
        self._can_leap = connector.can_leap
        self._sender = Sender(location, connector.timeout, observer)
        self._runs = runs
        self._wanted = [""] if runs.admits(".") else runs.prefixes()  # The top's files have no prefix.
        self._warn = observer.warn
        self._client: CloudClient | None = None
        self._is_client_stale = False
        self._connecting = threading.Lock()
        self._is_one_file = False
        self._milestones = Milestones()

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        listing = Listing()
        try:
            if not self._is_one_file:
                has_objects = self._list_directory(directory, listing, meanwhile)
                if has_objects or directory or self._has_any_object():
                    return listing
            self._list_one_file(listing)
        except RemoteError as error:
            if directory or error.may_pass or not self._proves_one_file(listing):
                listing.failures[directory] = error
        return listing

    def poll(self, paths: Collection[str]) -> Listing:
        """By listings, which cover many runs at a time and also show the file of a restarted trainer."""
        listing, found = Listing(), dict[str, BucketObject]()
        stems = Stems(self._base + path[: path.index(MARK, len(parent(path))) + len(MARK)] for path in paths)
        try:
            for page in self._polled_pages(stems):
                found |= {stored.key: stored for stored in page.objects if stems.cover(stored.key)}
        except RemoteError as error:
            listing.failures[""] = error
        listing.files = [*self._event_files(found.values())]
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        client = self._client or self._connected()  # A Dask job reads with no listing before.

        def request() -> bytes:
            client.fill(self._base + path, span := Span(start, end))
            if span.range_was_ignored:
                self._warn(self.locate(""), "range_ignored", RANGE_IGNORED)
            return span.result()

        return self._sender.send("read", request)

    def locate(self, path: str) -> str:
        return (self._bucket_url + (self._base + path if path else self._root)).rstrip("/")

    @property
    def _base(self) -> str:
        """The prefix that paths are relative to."""
        directory = parent(self._root) if self._is_one_file else self._root
        return directory and directory + "/"

    def _polled_pages(self, stems: Stems) -> Iterator[Page]:
        if self._can_leap:
            for group, size in self._milestones.plan(stems):
                yield from sweep(self._ask, group, size)
        else:
            for prefix in self._milestones.prefixes(stems, Stems(self._base + stem for stem in self._wanted)):
                yield from sweep(self._ask, [prefix])

    def _listed_pages(self, stems: Stems) -> Iterator[Page]:
        def ask(query: Query) -> Page:
            return self._ask(query._replace(with_configs=True))

        if self._can_leap:
            yield from sweep(ask, stems.sorted, skip_to=self._end_of_unwanted)
        else:
            for stem in stems.sorted:
                yield from sweep(ask, [stem])

    def _list_directory(self, directory: str, listing: Listing, meanwhile: Callable[[], None]) -> bool:
        """Add the event files and configs to the listing, and say whether any object was seen."""
        below = [directory + "/"] if directory else self._wanted
        stems = Stems(self._base + stem for stem in below)
        milestones, found = Milestones(), dict[str, BucketObject]()
        has_objects = False
        try:
            for page in self._listed_pages(stems):
                milestones.add(self._as_polled(page))
                has_objects |= bool(page.objects)
                named = (s for s in page.objects if MARK in s.key or s.key.endswith(CONFIG_FILES))
                found |= {s.key: s for s in named if stems.cover(s.key)}
                if page.token:
                    meanwhile()
        finally:
            listing.files += self._event_files(found.values())
            listing.configs += self._configs(found.values())
        if not directory:
            self._milestones = milestones
        return has_objects

    def _as_polled(self, page: Page) -> Page:
        """Where the server filters names, a poll's pages have no configs."""
        assert self._client
        if self._client.filters_names:
            return page._replace(objects=[stored for stored in page.objects if MARK in stored.key])
        return page

    def _has_any_object(self) -> bool:
        """Whether the log directory exists, after a listing that showed nothing."""
        assert self._client
        if not self._root or not (self._client.filters_names or "" not in self._wanted):
            return not self._root
        return bool(self._first_objects(self._base, any_name=True))

    def _list_one_file(self, listing: Listing) -> None:
        is_named_like_one = MARK in self._root.rpartition("/")[2]
        objects = self._first_objects(self._root, any_name=False) if is_named_like_one else []
        self._is_one_file = any(stored.key == self._root for stored in objects)
        if not self._is_one_file:
            raise FileNotFoundError(errno.ENOENT, "No object has this prefix", self.locate(""))
        listing.files += self._event_files(objects)

    def _proves_one_file(self, listing: Listing) -> bool:
        """Azure's hierarchical accounts refuse to list below a file."""
        if self._is_one_file:
            return False
        with suppress(OSError):
            self._list_one_file(listing)
        return self._is_one_file

    def _first_objects(self, prefix: str, *, any_name: bool) -> Collection[BucketObject]:
        """Each cloud may send pages that are empty and are not the last."""
        pages = sweep(lambda query: self._ask(query._replace(any_name=any_name)), [prefix], size=1)
        return next((page.objects for page in pages if page.objects), [])

    def _event_files(self, objects: Iterable[BucketObject]) -> Iterable[FileInfo]:
        for stored in objects:
            path = stored.key[len(self._base) :]
            directory, _, name = path.rpartition("/")
            if self._is_one_file:
                is_wanted = stored.key == self._root
            else:
                is_wanted = is_event_file(name) and is_worth_listing(directory, self._runs)
            if not (is_wanted and self._runs.admits(run_name(directory))):
                continue
            if stored.is_link:
                self._warn(self.locate(path), "link_skipped", _LINK_SKIPPED)
            else:
                yield FileInfo(path, stored.size, stored.version, stored.modified)

    def _configs(self, objects: Iterable[BucketObject]) -> Iterable[FileInfo]:
        for stored in objects:
            path = stored.key[len(self._base) :]
            directory, _, name = path.rpartition("/")
            is_wanted = is_config(directory, name, self._runs) and is_worth_listing(directory, self._runs)
            if is_wanted and not stored.is_link:
                yield FileInfo(path, stored.size, stored.version, stored.modified)

    def _end_of_unwanted(self, key: str) -> str:
        """The end of the largest tree around `key` that is not worth listing."""
        end, directory = "", parent(key[len(self._base) :])
        while directory:
            if not is_worth_listing(directory, self._runs):
                end = f"{self._base}{directory}/{LAST}"
            directory = parent(directory)
        return end

    def _connected(self) -> CloudClient:
        with self._connecting:
            if self._client is None or self._is_client_stale:
                self._client, self._is_client_stale = self._sender.connect(self._connect), False
            return self._client

    def _ask(self, query: Query) -> Page:
        client = self._connected()
        try:
            return self._sender.send("list", partial(client.page, query))
        except RemoteError as error:
            # A new client looks for credentials again: they may have come late, or been rotated.
            self._is_client_stale = not error.may_pass
            raise
