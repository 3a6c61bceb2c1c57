"""`tbwatch.read`: one pass over a log directory, with no state and no sink."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from tbwatch.config.settings import MAX_RECORD_SIZE
from tbwatch.decode import load_decoder
from tbwatch.model import Batch
from tbwatch.selection import Globs
from tbwatch.storage import open_storage, resolve
from tbwatch.tail import Tail
from tbwatch.text import as_unicode, printable


def read(logdir: str | os.PathLike[str]) -> Iterator[Batch]:
    """Yield every scalar under `logdir`, a directory, an event file or a `file://` URL.

    Batches come by run, then by file name, then in the order of writing; none is empty. Damage is
    skipped with a RuntimeWarning. If part of the tree cannot be read, the rest is yielded first and
    then the OSError is raised.
    """
    location = resolve(os.fspath(logdir))
    storage = open_storage(location, Globs(), follow_symlinks=True)
    decoder = load_decoder()
    listing = storage.list()
    errors = list(listing.failures.values())
    files = sorted(listing.files, key=lambda file: (file.run, file.name))
    for _, run in groupby(files, key=lambda file: file.run):
        declared: set[str] = set()
        for file in run:
            tail = Tail(file, partial(storage.read, file.path), decoder, storage.window, MAX_RECORD_SIZE)
            try:
                for step in tail.steps_to_end(declared):
                    for finding in (found for found in step.findings if found.is_warning):
                        place = "" if finding.offset is None else f" at byte {finding.offset}"
                        message = f"{finding.event}: {storage.locate(file.path)}{place}: {finding.message}"
                        warnings.warn(printable(message), RuntimeWarning, stacklevel=2)
                    if batch := step.batch(as_unicode(location), file, {}):
                        yield batch
            except OSError as error:
                errors.append(error)
    if errors:
        raise errors[0]
