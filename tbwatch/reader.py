"""`tbwatch.read`: one pass over a log directory, with no state and no sink."""

import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from typing import Any

from tbwatch.common.text import as_unicode, natural_order, printable
from tbwatch.config.settings import MAX_RECORD_SIZE
from tbwatch.decode import load_decoder
from tbwatch.model import Batch, FileInfo
from tbwatch.selection import Globs
from tbwatch.storage import open_storage
from tbwatch.storage.fetch import READ_AHEAD, Fetcher, share_of_read_ahead
from tbwatch.storage.location import resolve
from tbwatch.storage.protocol import Observer, Storage
from tbwatch.tail import Read, Tail


def read(
    logdir: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> Iterator[Batch]:
    """Yield every scalar under `logdir`: a directory, an event file, or a URL such as `gs://bucket/logs`.

    Batches come by run, then by file name (numbers compared as numbers), then in the order of writing;
    none is empty. Damage is skipped with a RuntimeWarning. If part of the tree cannot be read, the rest
    is yielded first and then the OSError is raised.
    """
    location = resolve(os.fspath(logdir), storage_options)
    storage = open_storage(location, Globs(), True, Observer(lambda kind: None, _warn))
    decoder = load_decoder()
    listing = storage.list()
    errors = list(listing.failures.values())
    files = in_reading_order(listing.files)
    for _, run in groupby(with_reads(storage, files), key=lambda opened: opened[0].run):
        declared: set[str] = set()
        for file, read_range in run:
            tail = Tail(file, read_range, decoder, storage.window, MAX_RECORD_SIZE, not storage.is_remote)
            try:
                for step in tail.steps_to_end(declared):
                    for finding in (found for found in step.findings if found.is_warning):
                        offset = "" if finding.offset is None else f" at byte {finding.offset}"
                        _warn(storage.locate(file.path) + offset, finding.event, finding.message)
                    if batch := step.batch(as_unicode(location.name), file, {}):
                        yield batch
            except OSError as error:
                errors.append(error)
    if errors:
        raise errors[0]


def _warn(place: str, event: str, message: str) -> None:
    warnings.warn(printable(f"{event}: {place}: {message}"), RuntimeWarning, stacklevel=3)


def in_reading_order(files: Iterable[FileInfo]) -> list[FileInfo]:
    return sorted(files, key=lambda file: (file.run, natural_order(file.name)))


def with_reads(storage: Storage, files: list[FileInfo]) -> Iterator[tuple[FileInfo, Read]]:
    """Each file with its way to read. In a remote store, the first windows of the next are on their way."""
    if not storage.is_remote:
        yield from ((file, partial(storage.read, file.path)) for file in files)
        return

    def read_range(path: str, ahead: dict[tuple[int, int], Future[bytes]], start: int, end: int) -> bytes:
        return ahead.pop((start, end)).result() if (start, end) in ahead else storage.read(path, start, end)

    fetcher = Fetcher(storage)
    waiting: deque[tuple[int, FileInfo, Read]] = deque()
    for file in files:
        end = min(file.size, storage.window)
        ahead = {(0, end): fetcher.fetch(file.path, 0, end)} if end else {}
        waiting.append((share_of_read_ahead(end), file, partial(read_range, file.path, ahead)))
        while sum(share for share, _, _ in waiting) >= READ_AHEAD:
            yield waiting.popleft()[1:]
    yield from (opened[1:] for opened in waiting)
