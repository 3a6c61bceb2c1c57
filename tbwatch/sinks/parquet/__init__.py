"""The sink `parquet:DIR`: every point exactly once, however many watchers write there.

The directory is the record of what was delivered. Each file's footer says which stretches of which event
files it holds, so a point that comes again is known, after a crash and after a lost state alike.
"""

import hashlib
import random
import re
import uuid
from collections.abc import Iterable, Sequence

from tbwatch.config import values
from tbwatch.config.layers import normalized, parse
from tbwatch.errors import ConfigError, NewStore, RemoteError
from tbwatch.model import Batch
from tbwatch.sinks.options import refuse_unknown_options
from tbwatch.sinks.parquet.index import Index
from tbwatch.sinks.parquet.parts import Parts
from tbwatch.sinks.protocol import SinkContext
from tbwatch.storage.folder import open_folder
from tbwatch.storage.location import Location, resolve_directory

# An empty file, which all readers pass over. Its name holds the format's version and the directory's id.
_MARKER = "_tbwatch-"
_VERSION = 1


class ParquetSink:
    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context, ("write_every", "storage_options"))
        self.write_every = parse(values.period, context.options.get("write_every", "5m"), "write_every")
        location = _locate(context)
        self.target, self.is_shared = location.name, location.is_shared
        if self.is_shared:  # It may have no locks, so watchers of the same files should not keep step.
            self.write_every *= random.uniform(0.9, 1)
        self._folder = open_folder(location)
        digest = hashlib.sha256(self.target.encode(errors="surrogateescape")).hexdigest()[:16]
        self._index_path = str(context.state_dir / f"parquet-{digest}.db")
        self._index: Index | None = None
        self._marker = self._turn = ""

    def open(self) -> str:
        if not self._find_marker(sizes := self._folder.sizes(_MARKER)):
            self._folder.put(f"{_MARKER}{_VERSION}-{uuid.uuid4().hex}", b"")
            # A listing that wrongly shows nothing would double everything.
            sizes = self._folder.sizes(_MARKER)
        self._marker = self._find_marker(sizes)
        if not self._marker:
            raise RemoteError("its listing lacks a file that was just written. Check for a cache", "listing")
        with self._folder.turn(self._marker):
            self._folder.remove_unfinished()
        self._index = Index(self._index_path)
        Parts(self._folder, self._index).catch_up()
        return self._marker.rpartition("-")[2]

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._index
        self.check_store()
        Parts(self._folder, self._index).add(batches, self._turn)

    def check_store(self) -> None:
        if self._marker not in (markers := self._folder.sizes(_MARKER)):
            raise NewStore(f"its file {self._marker} keeps vanishing. Have other programs leave it there")
        self._turn = self._find_marker(markers)  # The one that all agree on by now.

    def close(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def _find_marker(self, names: Iterable[str]) -> str:
        """Shards that start at once may each make one."""
        markers = [found for name in names if (found := re.fullmatch(rf"{_MARKER}(\d+)-\w+", name))]
        if any(int(marker[1]) > _VERSION for marker in markers):
            raise ConfigError(f"{self.target} is from a newer tbwatch. Upgrade, or name another directory.")
        return min((marker[0] for marker in markers), default="")


def _locate(context: SinkContext) -> Location:
    if not context.target or context.target == "-":
        raise ConfigError(
            "no directory was named. Write it as in parquet:scalars or parquet:s3://bucket/scalars."
        )
    if not isinstance(options := context.options.get("storage_options", {}), dict):
        raise ConfigError('storage_options is a table, as in storage_options = { profile = "lab" }.')
    location = resolve_directory(context.target, normalized(options, "storage_options"))
    if location.scheme == "memory":
        raise ConfigError("what is written to memory:// ends with tbwatch. Name a directory or a bucket.")
    if options:
        location.require_url()
    return location
