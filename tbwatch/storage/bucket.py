"""A prefix in a bucket, as a directory."""

import errno
from collections.abc import Callable, Collection, Iterable
from functools import partial

from tbwatch.errors import StoreError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.clients.protocol import Client, Connector, Page, Query, Stored
from tbwatch.storage.clients.replies import Span
from tbwatch.storage.location import Location
from tbwatch.storage.names import MARK, is_event_file, is_worth_listing
from tbwatch.storage.protocol import RANGE_IGNORED, REMOTE_WINDOW, Listing, Observer, Watch
from tbwatch.storage.sender import Sender
from tbwatch.storage.sweep import LAST, Milestones, Stems, sweep

_LINK_SKIPPED = "Left out a symbolic link, whose size no listing shows. Watch the prefix of its target."


class BucketStorage:
    is_remote = True
    window = REMOTE_WINDOW

    def __init__(self, location: Location, connector: Connector, runs: Globs, observer: Observer) -> None:
        bucket, _, self._root = location.name.partition("://")[2].partition("/")
        self._bucket_url = f"{location.scheme}://{bucket}/"
        self._connect = partial(connector.connect, bucket)
        self._sender = Sender(location, connector.timeout, observer)
        self._runs = runs
        self._wanted = [""] if runs.admits(".") else runs.prefixes()  # The top's files have no prefix.
        self._warn = observer.warn
        self._client: Client | None = None
        self._is_client_stale = False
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
        except StoreError as error:
            listing.failures[directory] = error
        return listing

    def poll(self, paths: Collection[str]) -> Listing:
        """By listings, which cover many runs at a time and also show the file of a restarted trainer."""
        listing, found = Listing(), dict[str, Stored]()
        stems = Stems(self._base + path[: path.index(MARK, len(parent(path))) + len(MARK)] for path in paths)
        try:
            for group, size in self._milestones.plan(stems):
                for page in sweep(self._ask, group, size):
                    found |= {stored.key: stored for stored in page.objects if stems.cover(stored.key)}
        except StoreError as error:
            listing.failures[""] = error
        listing.files = [*self._event_files(found.values())]
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        client = self._client or self._sender.connect(self._connect)

        def request() -> bytes:
            client.fill(self._base + path, span := Span(start, end))
            if span.range_was_ignored:
                self._warn(self.locate(""), "range_ignored", RANGE_IGNORED)
            return span.result()

        return self._sender.send("read", request)

    def locate(self, path: str) -> str:
        return (self._bucket_url + (self._base + path if path else self._root)).rstrip("/")

    def watch(self, relist: Callable[[str], None]) -> Watch:
        return Watch()

    @property
    def _base(self) -> str:
        """The prefix that paths are relative to."""
        directory = parent(self._root) if self._is_one_file else self._root
        return directory and directory + "/"

    def _list_directory(self, directory: str, listing: Listing, meanwhile: Callable[[], None]) -> bool:
        """Add the event files to the listing, and say whether any object was seen."""
        below = [directory + "/"] if directory else self._wanted
        stems = Stems(self._base + stem for stem in below)
        milestones, found = Milestones(), dict[str, Stored]()
        has_objects = False
        try:
            for page in sweep(self._ask, stems.sorted, skip_to=self._end_of_unwanted):
                milestones.add(page)
                has_objects |= bool(page.objects)
                found |= {s.key: s for s in page.objects if MARK in s.key and stems.cover(s.key)}
                if page.token:
                    meanwhile()
        finally:
            listing.files += self._event_files(found.values())
        if not directory:
            self._milestones = milestones
        return has_objects

    def _has_any_object(self) -> bool:
        """Whether the log directory exists, after a listing that showed nothing."""
        assert self._client
        if not self._root or not (self._client.filters_names or "" not in self._wanted):
            return not self._root
        return bool(self._ask(Query(self._base, size=1, any_name=True)).objects)

    def _list_one_file(self, listing: Listing) -> None:
        is_named_like_one = MARK in self._root.rpartition("/")[2]
        objects = self._ask(Query(self._root, size=1)).objects if is_named_like_one else []
        self._is_one_file = any(stored.key == self._root for stored in objects)
        if not self._is_one_file:
            raise FileNotFoundError(errno.ENOENT, "No object has this prefix", self.locate(""))
        listing.files += self._event_files(objects)

    def _event_files(self, objects: Iterable[Stored]) -> Iterable[FileInfo]:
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

    def _end_of_unwanted(self, key: str) -> str:
        """The end of the largest tree around `key` that is not worth listing."""
        end, directory = "", parent(key[len(self._base) :])
        while directory:
            if not is_worth_listing(directory, self._runs):
                end = f"{self._base}{directory}/{LAST}"
            directory = parent(directory)
        return end

    def _ask(self, query: Query) -> Page:
        if self._client is None or self._is_client_stale:
            self._client, self._is_client_stale = self._sender.connect(self._connect), False
        try:
            return self._sender.send("list", partial(self._client.page, query))
        except StoreError as error:
            # A new client looks for credentials again: they may have come late, or been rotated.
            self._is_client_stale = not error.may_pass
            raise
