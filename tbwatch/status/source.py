"""One source as `status` sees it: its files by the state, and a way to them if there is one."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tbwatch.common.background import in_background
from tbwatch.common.text import as_unicode
from tbwatch.config.settings import MAX_RECORD_SIZE, SourceSettings
from tbwatch.errors import ConfigError, StoreError, explain
from tbwatch.model import FileInfo
from tbwatch.selection import Globs
from tbwatch.status.latest import Latest, read_latest
from tbwatch.status.notes import SourceNote
from tbwatch.status.stored import Stored
from tbwatch.storage import open_storage
from tbwatch.storage.location import Location, resolve
from tbwatch.storage.protocol import Observer, Storage

T = TypeVar("T")

_PATIENCE = 15.0  # With a store, or a mount, that does not answer.
_RUNS_AT_ONCE = 8  # In a store.
_NOBODY = Observer(lambda kind: None, lambda place, event, message: None)
_GIVE_SETTINGS = "Give the watcher's --config, or set TBWATCH_LOGDIR and any TBWATCH_NAME as it has them."


class Source:
    def __init__(
        self, name: str, note: SourceNote | None, stored: Stored, configured: Sequence[SourceSettings]
    ) -> None:
        self.name = name
        self.note = note
        self.error: str | None = None  # Why none of its files can be read from here.
        self.is_listed_anew = False
        self.runs: dict[str, list[FileInfo]] = {}
        self.place = note.location if note else name if os.path.isabs(name) or "://" in name else None
        self._stored = stored
        self._filter = note.runs if note else Globs()
        self._settings = next(
            (s for s in configured if (s.location.name == note.location if note else s.name == name)), None
        )
        if self._settings:
            self.place = self._settings.location.name
        self._storage: Storage | None = None
        self._take(stored.files.get(name, []))

    def list_anew(self) -> None:
        """For when no watcher keeps the sizes current. A store is not asked: that can take minutes."""
        if self.note and os.path.isabs(self.note.location) and (storage := self._open()):
            try:
                listing = storage.list()
            except FileNotFoundError:
                self.error = self._missing()
                return
            if not listing.failures:
                self._take(listing.files)
                self.is_listed_anew = True

    def latest(self, runs: Sequence[str], tags: tuple[str, ...]) -> dict[str, Latest | str]:
        """For each run its values, or why they cannot be had. A fault of the whole source sets `error`."""
        results: dict[str, Latest | str] = {}
        if runs and not self.error and (storage := self._open()):
            try:
                self._look(storage, runs, results)
                results.update(self._read_all(storage, [run for run in runs if run not in results], tags))
            except FileNotFoundError:
                self.error = self._missing()
            except OSError as error:
                self.error = f"Cannot read {storage.locate('')}: {explain(error)}"
        return results

    def _look(self, storage: Storage, runs: Sequence[str], results: dict[str, Latest | str]) -> None:
        """The stored sizes are a second old at best."""
        paths = [file.path for run in runs for file in self.runs[run]]
        if storage.locate("").endswith(as_unicode(f"/{paths[0]}")):
            listing = _awaited(
                in_background(storage.list).result
            )  # Only so does it learn that it is one file.
        else:
            listing = _awaited(in_background(storage.poll, paths).result)
        if "" in listing.failures:
            raise listing.failures[""]
        if not (listing.files or listing.failures or storage.is_remote):
            os.stat(self.place or "")
        found = {file.path: file for file in listing.files}
        for run in runs:
            if failed := [file.path for file in self.runs[run] if file.path in listing.failures]:
                results[run] = (
                    f"Cannot read {storage.locate(failed[0])}: {explain(listing.failures[failed[0]])}"
                )
            elif present := [found[file.path] for file in self.runs[run] if file.path in found]:
                self.runs[run] = present
            else:
                results[run] = "Its event files are gone."

    def _read_all(
        self, storage: Storage, runs: Sequence[str], tags: tuple[str, ...]
    ) -> Iterator[tuple[str, Latest | str]]:
        if not storage.is_remote:
            yield from ((run, self._read(storage, run, tags)) for run in runs)
            return
        for first in range(0, len(runs), _RUNS_AT_ONCE):
            group = runs[first : first + _RUNS_AT_ONCE]
            reads = {run: in_background(self._read, storage, run, tags) for run in group}
            yield from ((run, _awaited(read.result)) for run, read in reads.items())

    def _read(self, storage: Storage, run: str, tags: tuple[str, ...]) -> Latest | str:
        files = [file for file in self.runs[run] if (self.name, file.path) not in self._stored.foreign]
        max_record = self.note.max_record_size if self.note else MAX_RECORD_SIZE
        try:
            return read_latest(storage, files, self._stored.declared_tags(self.name, run), tags, max_record)
        except OSError as error:
            if isinstance(error, StoreError) and error.may_pass:  # The other runs would fare no better.
                raise
            return f"Cannot read its event files: {explain(error)}"

    def _take(self, files: Sequence[FileInfo]) -> None:
        self.runs = {}
        for file in files:
            if self._filter.admits(run := file.run):
                self.runs.setdefault(run, []).append(file)

    def _open(self) -> Storage | None:
        if not self._storage:
            try:
                follow_symlinks = self.note.follow_symlinks if self.note else True
                self._storage = open_storage(self._location(), self._filter, follow_symlinks, _NOBODY)
            except ConfigError as error:
                self.error = str(error)
        return self._storage

    def _location(self) -> Location:
        if self._settings:
            return self._settings.location
        if not self.place:
            raise ConfigError(f"The state does not say where this source is. {_GIVE_SETTINGS}")
        if self.note and self.note.has_options:  # Without them, the URL may even lead to another store.
            raise ConfigError(
                f"Its credentials or storage options are not kept in the state. {_GIVE_SETTINGS}"
            )
        return resolve(self.place)

    def _missing(self) -> str:
        return f"{as_unicode(self.place or self.name)} does not exist here."


def _awaited(result: Callable[[float], T]) -> T:
    try:
        return result(_PATIENCE)
    except TimeoutError:
        raise StoreError(f"No answer came for {_PATIENCE:g}s. Check the network, or the mount.") from None
