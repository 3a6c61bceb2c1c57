"""One pass over a log directory, with no state and no sink: for the library and several commands."""

import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from tbwatch.common.background import in_background
from tbwatch.common.text import as_unicode, natural_order, printable
from tbwatch.config.settings import MAX_RECORD_SIZE
from tbwatch.events.decode import Decoder, load_decoder
from tbwatch.events.tail import Step, Tail
from tbwatch.model import Batch, FileInfo
from tbwatch.selection import Globs
from tbwatch.storage import open_storage
from tbwatch.storage.location import Location, resolve
from tbwatch.storage.protocol import Listing, Observer

T = TypeVar("T")
Reading = tuple[FileInfo, Iterator[Step]]  # The steps raise OSError if the file cannot be read.

_READ_AHEAD = 32 << 20  # Bytes that were asked for and are not yet used.


def read(
    logdir: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> Iterator[Batch]:
    """Yield every scalar under `logdir`: a directory, an event file, or a URL such as `gs://bucket/logs`.

    Batches come by run, then by file name (numbers compared as numbers), then in the order of writing;
    none is empty. Damage is skipped with a RuntimeWarning. If part of the tree cannot be read, the rest
    is yielded first and then the OSError is raised.
    """
    yield from read_runs(resolve(os.fspath(logdir), storage_options), Globs())


def read_runs(location: Location, runs: Globs) -> Iterator[Batch]:
    reader, source = Reader(location, runs, warn=warn), as_unicode(location.name)
    listing = reader.list_all()
    errors = list(listing.failures.values())
    for _, readings in reader.runs(listing.files):
        for file, steps in readings:
            try:
                for step in steps:
                    reader.warn_of(file, step)
                    if batch := step.batch(source, file, {}):
                        yield batch
            except OSError as error:
                errors.append(error)
    if errors:
        raise errors[0]


def warn(place: str, event: str, message: str) -> None:
    warnings.warn(printable(f"{event}: {place}: {message}"), RuntimeWarning, stacklevel=3)


class _Piece:
    """A file from `start` on, as if that were all of it."""

    def __init__(self, file: FileInfo, start: int, read: Callable[[str, int, int], bytes]) -> None:
        self.file, self.start, self._read = file, start, read
        self.fetched = 0
        self._ahead: Future[bytes] | None = None

    def fetch_ahead(self, most: int) -> None:
        self.fetched = min(self.file.size - self.start, most)
        if self.fetched:
            self._ahead = in_background(self._read, self.file.path, self.start, self.start + self.fetched)

    def read(self, start: int, end: int) -> bytes:
        if self._ahead and end <= self.fetched:
            return self._ahead.result()[start:end]
        self._ahead = None  # If the file turns out to be replaced, its start must be read anew.
        return self._read(self.file.path, self.start + start, self.start + end)


class Reader:
    def __init__(
        self,
        location: Location,
        runs: Globs = Globs(),  # noqa: B008
        *,
        follow_symlinks: bool = True,
        max_record: int = MAX_RECORD_SIZE,
        neighbours: Collection[str] = (),
        warn: Callable[[str, str, str], None] = lambda place, event, message: None,
        decoder: Decoder | None = None,
    ) -> None:
        self._location, self._max_record, self._decoder = location, max_record, decoder or load_decoder()
        observer = Observer(lambda kind: None, warn)
        self._storage = open_storage(location, runs, follow_symlinks, observer, neighbours)
        self.locate, self._warn = self._storage.locate, warn
        self._under_way: list[object] = []  # Unlike a count, it needs no lock.
        self._last_move = 0.0

    @property
    def silent_for(self) -> float:
        """How long the storage has been asked, and has given no answer."""
        return time.monotonic() - self._last_move if self._under_way else 0.0

    def list_all(self) -> Listing:
        """Every event file. Raises FileNotFoundError if the log directory is missing."""
        return self._ask(self._storage.list)

    def look_at(self, paths: Sequence[str]) -> Listing:
        """The same for files that are known, at less cost. It may hold others too."""
        if self.locate("").endswith(as_unicode(f"/{paths[0]}")):
            return self.list_all()  # Only so does a storage learn that it is one file.
        listing = self._ask(self._storage.poll, paths)
        if not (listing.files or listing.failures) and (path := self._location.real_path):
            self._ask(os.stat, path)
        return listing

    def runs(
        self,
        files: Iterable[FileInfo],
        depth: Callable[[FileInfo], int] = lambda file: file.size,
        ever_declared: Callable[[str], Iterable[str]] = lambda run: (),
    ) -> Iterator[tuple[str, Iterator[Reading]]]:
        """The last `depth` bytes of each file, by run and then by name. Take each file before the next.

        A tag with no metadata counts once an earlier file of its run, or an earlier record, has declared it.
        What is passed over is taken to declare the run's `ever_declared`. To the tail, the end of a file
        is a file that starts with damage: it finds the first whole record, and counts offsets from the cut.
        """
        ordered = sorted(files, key=lambda file: (file.run, natural_order(file.name)))
        pieces = (_Piece(file, max(0, file.size - depth(file)), self._read) for file in ordered)
        for run, of_run in groupby(self._fetching_ahead(pieces), key=lambda piece: piece.file.run):
            yield run, self._readings(of_run, set(ever_declared(run)))

    def beginnings(
        self, files: Iterable[FileInfo], most: int
    ) -> Iterator[tuple[FileInfo, Callable[[], bytes]]]:
        """Each with a call that gives its first bytes, or raises OSError."""
        pieces = (_Piece(file._replace(size=min(file.size, most)), 0, self._read) for file in files)
        for piece in self._fetching_ahead(pieces):
            yield piece.file, partial(piece.read, 0, piece.file.size)

    def warn_of(self, file: FileInfo, step: Step) -> None:
        for finding in (found for found in step.findings if found.is_warning):
            offset = "" if finding.offset is None else f" at byte {finding.offset}"
            self._warn(self.locate(file.path) + offset, finding.event, finding.message)

    def _readings(self, pieces: Iterable[_Piece], assumed: set[str]) -> Iterator[Reading]:
        declared: set[str] = set()
        for piece in pieces:
            file = piece.file
            if piece.start:
                declared |= assumed
                assumed, file = set(), file._replace(size=file.size - piece.start)
            tail = Tail(file, piece.read, self._decoder, self._storage.window, self._max_record, False)
            yield piece.file, tail.steps_to_end(declared)

    def _fetching_ahead(self, pieces: Iterable[_Piece]) -> Iterator[_Piece]:
        """While one is read, the first windows of the next are on their way."""
        waiting: deque[_Piece] = deque()
        for piece in pieces:
            if self._storage.readers > 1:
                piece.fetch_ahead(self._storage.window)
            waiting.append(piece)
            while len(waiting) >= self._storage.readers or sum(p.fetched for p in waiting) >= _READ_AHEAD:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()

    def _read(self, path: str, start: int, end: int) -> bytes:
        return self._ask(self._storage.read, path, start, end)

    def _ask(self, call: Callable[..., T], *arguments: object) -> T:
        self._last_move = time.monotonic()
        self._under_way.append(call)
        try:
            return call(*arguments)
        finally:
            self._last_move = time.monotonic()
            self._under_way.pop()
