"""The sink `parquet:DIR`: every point exactly once, in files that never change.

The directory is the record of what was delivered. Each file's footer says which stretches of which event
files it holds, so a point that comes again is known, after a crash and after a lost state alike.
"""

import hashlib
import re
import uuid
from collections.abc import Iterable, Sequence
from itertools import groupby

from tbwatch.config import values
from tbwatch.config.layers import normalized, parse
from tbwatch.errors import ConfigError, NewStore, StoreError
from tbwatch.model import Batch, join_batches
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.parquet import keys, part
from tbwatch.sinks.parquet.index import Index
from tbwatch.sinks.parquet.part import EventFile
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
        self.target = location.name
        self._folder = open_folder(location)
        digest = hashlib.sha256(self.target.encode(errors="surrogateescape")).hexdigest()[:16]
        self._index_path = str(context.state_dir / f"parquet-{digest}.db")
        self._index: Index | None = None
        self._marker = ""

    def open(self) -> str:
        if not self._find_marker(sizes := self._folder.sizes()):
            self._folder.put(f"{_MARKER}{_VERSION}-{uuid.uuid4().hex}", b"")
            sizes = self._folder.sizes()  # A listing that wrongly shows nothing would double everything.
        self._marker = self._find_marker(sizes)
        if not self._marker:
            raise StoreError("its listing lacks a file that was just written. Check for a cache", "listing")
        self._folder.remove_unfinished()
        self._index = Index(self._index_path)
        parts = {name: size for name, size in sizes.items() if part.NAME.fullmatch(name)}
        for name in sorted(self._index.keep_only(parts)):
            self._index.add(name, parts[name], part.read_stretches(self._folder, name, parts[name]))
        return self._marker.rpartition("-")[2]

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._index
        self.check_store()
        if new := self._without_repeats(batches, self._index):
            name, data, stretches = part.encode(new)
            self._folder.put(name, data)
            self._index.add(name, len(data), stretches)

    def check_store(self) -> None:
        if self._marker not in self._folder.sizes(_MARKER):
            raise NewStore(f"its file {self._marker} keeps vanishing. Have other programs leave it there")

    def close(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def _without_repeats(self, batches: Sequence[Batch], index: Index) -> dict[EventFile, list[Batch]]:
        """As a rule each file's points follow all that are stored, and nothing is read or copied."""
        by_file = sorted(filter(None, batches), key=EventFile.of)
        files = {file: list(group) for file, group in groupby(by_file, key=EventFile.of)}
        ranges = {file: keys.offset_range(group) for file, group in files.items()}
        stored = dict[EventFile, list[keys.Keys]]()
        for name, size in {found for file in files for found in index.parts_with(file, *ranges[file])}:
            for file, found in part.read_keys(self._folder, name, size):
                if file in files:
                    stored.setdefault(file, []).append(keys.within(found, *ranges[file]))
        for file, group in files.items():
            if file in stored or not keys.are_rising(group):
                files[file] = [keys.without(stored.get(file, []), join_batches(group))]
        return {file: group for file, group in files.items() if any(group)}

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
    if options and not location.is_remote:
        raise ConfigError("storage_options are for URLs, and the target is a path. Remove them.")
    return location
