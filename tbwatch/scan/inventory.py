"""The files of one source by path: what is new, grown, gone or written out of order."""

import time
from bisect import bisect_right, insort
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from tbwatch.common.text import natural_order
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import StateError
from tbwatch.events import findings
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.scan.faults import is_under_any
from tbwatch.scan.finding_log import FindingLog
from tbwatch.state import State
from tbwatch.storage.names import is_event_file

_RECENT = 300.0  # At a start, a file written this lately is taken to be live.

_Rank = tuple[tuple[str, str], str]  # Among a directory's files, and the path.


class Entry(NamedTuple):
    file: FileInfo
    gone_since: float | None = None  # Wall time. `file` is then as it was last seen.
    is_live: bool = False  # It is being written, so it goes before the backlog.
    has_grown: bool = False  # While it was watched.
    is_current: bool = True  # Else it is from the last start, and serves only to compare with.


class Inventory:
    """Changed only by the scanner's thread, and read by any."""

    def __init__(self, settings: SourceSettings, state: State, finding_log: FindingLog) -> None:
        self.present = 0
        self.fresh: set[str] = set()  # The paths that have appeared since the last listing of the whole tree.
        self.has_other_members = False  # After the last update.
        self._settings = settings
        self._state = state
        self._finding_log = finding_log
        self._entries: dict[str, Entry] = {}
        self._directories: dict[str, list[str]] = {}
        self._ranked: dict[str, list[_Rank]] = {}  # Only of directories where the order has mattered.
        self._out_of_order: set[str] = set()
        self._unsaved: dict[str, Entry] = {}
        for file, gone_since in state.files(settings.name):
            if settings.selection.runs.admits(file.run) and is_event_file(file.name):
                self._put(Entry(file, gone_since, is_current=False))
        self._unsaved.clear()

    def get(self, path: str) -> Entry | None:
        entry = self._entries.get(path)
        return entry if entry and entry.is_current else None

    def entries(self) -> list[Entry]:
        return [entry for entry in list(self._entries.values()) if entry.is_current]

    def present_files(self) -> list[FileInfo]:
        return [entry.file for entry in self.entries() if entry.gone_since is None]

    def gone_directory(self, directory: str) -> list[FileInfo]:
        """Its files as they were last seen, if all are gone."""
        entries = [self.get(path) for path in self._directories.get(directory, ())]
        gone = [entry.file for entry in entries if entry and entry.gone_since is not None]
        return gone if len(gone) == len(entries) else []

    def gone_directories(self) -> dict[str, list[FileInfo]]:
        if self.present == len(self._entries):
            return {}
        some_gone = {parent(path) for path, entry in self._entries.items() if entry.gone_since is not None}
        return {directory: files for directory in some_gone if (files := self.gone_directory(directory))}

    def is_still_gone(self, directory: str) -> bool:
        """And not yet forgotten. As far as is known, which may be from an earlier start."""
        if not (paths := self._directories.get(directory)):
            return not self._settings.selection.runs.admits(run_name(directory))
        return all(self._entries[path].gone_since is not None for path in paths)

    def absent_from(self, files: Iterable[FileInfo], unlisted: Container[str]) -> list[str]:
        """The known paths that a listing of the whole tree shows to be gone."""
        absent = set(self._entries).difference(file.path for file in files)
        return [path for path in sorted(absent) if not is_under_any(path, unlisted)]

    def update(self, files: Iterable[FileInfo], gone: Iterable[str], *, watching: bool) -> list[Entry]:
        """Take what one scan saw, and return what changed."""
        now, known, changed = time.time(), self._entries.get, []
        for path in gone:
            if (old := known(path)) and (old.gone_since is None or not old.is_current):
                self._put(entry := Entry(old.file, old.gone_since or now))
                changed.append(entry)
        self.has_other_members = bool(changed)
        news = [
            (file, old)
            for file in files
            if not (old := known(file.path)) or old.file != file or old.gone_since or not old.is_current
        ]
        # Before any is entered: of files found in one scan, nobody knows which was written first.
        self._check_order([file for file, old in news if file.size > (old.file.size if old else 0)])
        for file, old in news:
            if old is None or old.gone_since is not None:
                self.has_other_members = True
                self.fresh.add(file.path)
            has_grown = old is not None and old.is_current and old.file.size < file.size
            self._put(entry := Entry(file, None, watching or now - file.modified < _RECENT, has_grown))
            changed.append(entry)
        if self.has_other_members:
            self.save()
        return changed

    def save(self) -> None:
        """All changes at once, so that a restart compares with one consistent moment."""
        if self._unsaved:
            with suppress(StateError):  # The writers meet the same fault, and say it.
                self._state.save_files(self._settings.name, (entry[:2] for entry in self._unsaved.values()))
                self._unsaved.clear()

    def forget_long_gone(self) -> None:
        horizon = time.time() - self._settings.forget_after
        self._forget({path for path, e in self._entries.items() if e.gone_since and e.gone_since < horizon})

    def forget_gone(self, directories: Iterable[str]) -> None:
        paths = (path for directory in directories for path in self._directories.get(directory, ()))
        self._forget({path for path in paths if self._entries[path].gone_since is not None})

    def disown(self, paths: Iterable[str]) -> None:
        """An earlier start took these for files of their own. That they are no longer listed is no loss."""
        self._forget({path for path in paths if path in self._entries and not self.get(path)})

    def _forget(self, paths: set[str]) -> None:
        if not paths:
            return
        left = {top: [p for p in self._directories[top] if p not in paths] for top in set(map(parent, paths))}
        with suppress(StateError):
            self._state.forget_files(self._settings.name, paths, (run_name(t) for t in left if not left[t]))
            self._out_of_order -= paths
            for path in paths:
                self.present -= self._entries.pop(path).gone_since is None
                self._unsaved.pop(path, None)
            for directory, siblings in left.items():
                self._ranked.pop(directory, None)
                self._directories[directory] = siblings
                if not siblings:
                    del self._directories[directory]

    def _put(self, entry: Entry) -> None:
        file = entry.file
        old, self._entries[file.path] = self._entries.get(file.path), entry
        self.present += (entry.gone_since is None) - (old is not None and old.gone_since is None)
        if old is None:
            self._directories.setdefault(file.directory, []).append(file.path)
            if file.directory in self._ranked:
                insort(self._ranked[file.directory], _rank(file))
        if old is None or old.file != file or old.gone_since != entry.gone_since:
            self._unsaved[file.path] = entry

    def _check_order(self, grown: list[FileInfo]) -> None:
        by_directory: dict[str, list[FileInfo]] = {}
        for file in grown:
            siblings = self._directories.get(directory := parent(file.path), ())
            if len(siblings) > (file.path in self._entries) and file.path not in self._out_of_order:
                by_directory.setdefault(directory, []).append(file)
        for directory, files in by_directory.items():
            if directory not in self._ranked:
                ranks = (_rank(self._entries[path].file) for path in self._directories[directory])
                self._ranked[directory] = sorted(ranks)
            ranked, row = self._ranked[directory], 0
            for rank in sorted(map(_rank, files)):
                row = max(row, bisect_right(ranked, rank))
                while row < len(ranked) and not self._has_events(ranked[row][1]):
                    row += 1
                if row < len(ranked):
                    later = self._entries[ranked[row][1]].file
                    self._finding_log.say(rank[1], findings.out_of_order_write(later.name))
                    self._out_of_order.add(rank[1])

    def _has_events(self, path: str) -> bool:
        file, gone_since, *_ = self._entries[path]
        return gone_since is None and file.size > 0 and not self._finding_log.is_foreign(path)


def _rank(file: FileInfo) -> _Rank:
    return natural_order(file.name), file.path
