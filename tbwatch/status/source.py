"""One source as `status` sees it: its files by the state, and a way to them if there is one."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import wait
from functools import partial

from tbwatch.common.background import in_background
from tbwatch.common.text import as_unicode
from tbwatch.config.settings import MAX_RECORD_SIZE, SourceSettings
from tbwatch.errors import ConfigError, RemoteError, explain
from tbwatch.events.reader import Reader
from tbwatch.model import FileInfo
from tbwatch.selection import Globs
from tbwatch.status.latest import RunValues, read_latest
from tbwatch.status.notes import SourceNote
from tbwatch.status.stored import StoredState
from tbwatch.storage.location import Location, resolve

_PATIENCE = 15.0  # With a bucket, or a mount, that does not answer.
_GIVE_SETTINGS = "Give the watcher's --config, or set TBWATCH_LOGDIR and any TBWATCH_NAME as it has them."


class ShownSource:
    def __init__(
        self, name: str, note: SourceNote | None, stored: StoredState, configured: Sequence[SourceSettings]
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
        self._reader: Reader | None = None
        self._take(stored.files.get(name, []))

    def list_anew(self, neighbours: Collection[str]) -> None:
        """For when no watcher keeps the sizes current. A bucket is not asked: that can take minutes."""
        if self.note and os.path.isabs(self.note.location) and (reader := self._open(neighbours)):
            try:
                listing = reader.list_all()
            except FileNotFoundError:
                self.error = self._missing()
                return
            if not listing.failures:
                self._take(listing.files)
                self.is_listed_anew = True

    def latest(self, runs: Sequence[str], tags: tuple[str, ...]) -> dict[str, RunValues | str]:
        """For each run its values, or why they cannot be had. A fault of the whole source sets `error`."""
        results: dict[str, RunValues | str] = {}
        if runs and not self.error and (reader := self._open()):
            work = in_background(self._read, reader, runs, tags, results)
            try:
                while not wait([work], _PATIENCE / 30).done:
                    if reader.silent_for > _PATIENCE:
                        raise RemoteError(
                            f"No answer came for {_PATIENCE:g}s. Check the network, or the mount."
                        )
                work.result()
            except FileNotFoundError:
                self.error = self._missing()
            except OSError as error:
                self.error = f"Cannot read {reader.locate('')}: {explain(error)}"
        return results.copy()  # A read that was given up may yet end.

    def _read(
        self, reader: Reader, runs: Sequence[str], tags: tuple[str, ...], results: dict[str, RunValues | str]
    ) -> None:
        # The stored sizes are a second old at best.
        listing = reader.look_at([file.path for run in runs for file in self.runs[run]])
        if "" in listing.failures:
            raise listing.failures[""]
        found = {file.path: file for file in listing.files}
        readable = {}
        for run in runs:
            if failed := [file.path for file in self.runs[run] if file.path in listing.failures]:
                cause = explain(listing.failures[failed[0]])
                results[run] = f"Cannot read {reader.locate(failed[0])}: {cause}"
            elif present := [found[file.path] for file in self.runs[run] if file.path in found]:
                self.runs[run] = present
                readable[run] = [
                    file for file in present if (self.name, file.path) not in self._stored.foreign
                ]
            else:
                results[run] = "Its event files are gone."
        for run, result in read_latest(
            reader, readable, partial(self._stored.declared_tags, self.name), tags
        ):
            if isinstance(result, RemoteError) and result.may_pass:  # The other runs would fare no better.
                raise result
            results[run] = (
                result if isinstance(result, RunValues) else f"Cannot read its event files: {explain(result)}"
            )

    def _take(self, files: Sequence[FileInfo]) -> None:
        self.runs = {}
        for file in files:
            if self._filter.admits(run := file.run):
                self.runs.setdefault(run, []).append(file)

    def _open(self, neighbours: Collection[str] = ()) -> Reader | None:
        try:
            self._reader = self._reader or Reader(
                self._location(),
                self._filter,
                follow_symlinks=self.note.follow_symlinks if self.note else True,
                max_record=self.note.max_record_size if self.note else MAX_RECORD_SIZE,
                neighbours=neighbours,
            )
        except ConfigError as error:
            self.error = str(error)
        return self._reader

    def _location(self) -> Location:
        if self._settings:
            return self._settings.location
        if not self.place:
            raise ConfigError(f"The state does not say where this source is. {_GIVE_SETTINGS}")
        if self.note and self.note.has_options:  # Without them, the URL may even lead to another bucket.
            raise ConfigError(
                f"Its credentials or storage options are not kept in the state. {_GIVE_SETTINGS}"
            )
        return resolve(self.place)

    def _missing(self) -> str:
        return f"{as_unicode(self.place or self.name)} does not exist here."
