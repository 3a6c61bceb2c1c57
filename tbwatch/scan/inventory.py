"""The files of one source by path: what is new, grown, gone or written out of order."""

import time
from bisect import bisect_right, insort
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from tbwatch import findings
from tbwatch.common.text import natural_order
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import StateError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.scan.reports import Reporter, is_under_any
from tbwatch.scan.snapshot import Entry, Snapshot
from tbwatch.state import State

_RECENT = 300.0  # At a start, a file written this lately is taken to be live.

_Place = tuple[tuple[str, str], str]  # Among a directory's files, and the path.


class Inventory:
    """Changed only by the scanner's thread."""

    def __init__(self, settings: SourceSettings, state: State, reporter: Reporter) -> None:
        self.snapshot = Snapshot()
        self.present = 0
        self._settings = settings
        self._state = state
        self._reporter = reporter
        self._directories: dict[str, dict[str, Entry]] = {}
        self._in_order: dict[str, list[_Place]] = {}  # Only of directories where the order has mattered.
        self._unsaved: dict[str, Entry] = {}
        # These serve only to compare with. Workers hear of a file once a listing has confirmed it.
        for file, gone_since in state.files(settings.name):
            if settings.selection.runs.admits(file.run):
                self._put(Entry(file, gone_since))
        self._unsaved.clear()

    def get(self, path: str) -> Entry | None:
        return self._directories.get(parent(path), {}).get(path)

    def absent_from(self, files: Iterable[FileInfo], unlisted: Container[str]) -> list[str]:
        """The known paths that a listing of the whole tree shows to be gone."""
        absent = set(chain.from_iterable(self._directories.values())).difference(file.path for file in files)
        return [path for path in sorted(absent) if not is_under_any(path, unlisted)]

    def update(self, files: Iterable[FileInfo], gone: Iterable[str], *, watching: bool) -> list[Entry]:
        """Take what one scan saw, and publish and return what changed."""
        now = time.time()
        changed = []
        for path in gone:
            if (old := self.get(path)) and (old.gone_since is None or not self.snapshot.get(path)):
                self._put(entry := Entry(old.file, old.gone_since or now))
                changed.append(entry)
        membership_changed = bool(changed)
        news = [(file, self.get(file.path)) for file in self.snapshot.news_among(files)]
        # Before any is entered: of files found in one scan, nobody knows which was written first.
        for file, old in news:
            if file.size > (old.file.size if old else 0):
                self._check_order(file)
        for file, old in news:
            membership_changed |= old is None or old.gone_since is not None
            self._put(entry := Entry(file, live=watching or now - file.modified < _RECENT))
            changed.append(entry)
        if membership_changed:
            self.save()
        if changed:
            self.snapshot.publish(changed)
        return changed

    def save(self) -> None:
        """All changes at once, so that a restart compares with one consistent moment."""
        if self._unsaved:
            with suppress(StateError):  # The workers meet and report the same failure.
                self._state.save_files(self._settings.name, (entry[:2] for entry in self._unsaved.values()))
                self._unsaved.clear()

    def forget_long_gone(self) -> None:
        horizon = time.time() - self._settings.forget_after
        expired = {
            entry.file.path: entry.file.directory
            for entry in self._entries()
            if entry.gone_since is not None and entry.gone_since < horizon
        }
        if not expired:
            return
        emptied = {top for top in expired.values() if all(path in expired for path in self._directories[top])}
        with suppress(StateError):
            self._state.forget_files(self._settings.name, expired, map(run_name, emptied))
            self.snapshot.drop(expired)
            for path, directory in expired.items():
                del self._directories[directory][path]
                self._in_order.pop(directory, None)
                self._unsaved.pop(path, None)
            for directory in emptied:
                del self._directories[directory]

    def _entries(self) -> Iterator[Entry]:
        return chain.from_iterable(map(dict.values, self._directories.values()))

    def _put(self, entry: Entry) -> None:
        siblings = self._directories.setdefault(entry.file.directory, {})
        old = siblings.get(entry.file.path)
        self.present += (entry.gone_since is None) - (old is not None and old.gone_since is None)
        siblings[entry.file.path] = entry
        if old is None and entry.file.directory in self._in_order:
            insort(self._in_order[entry.file.directory], _place(entry.file))
        if old is None or old[:2] != entry[:2]:
            self._unsaved[entry.file.path] = entry

    def _check_order(self, file: FileInfo) -> None:
        siblings = self._directories.get(file.directory, {})
        if len(siblings) <= (file.path in siblings):
            return
        if file.directory not in self._in_order:
            self._in_order[file.directory] = sorted(_place(entry.file) for entry in siblings.values())
        places = self._in_order[file.directory]
        for row in range(bisect_right(places, _place(file)), len(places)):
            later, gone_since, _ = siblings[places[row][1]]
            if gone_since is None and later.size > 0 and not self._reporter.is_foreign(later.path):
                self._reporter.report(file.path, findings.out_of_order_write(later.name))
                return


def _place(file: FileInfo) -> _Place:
    return natural_order(file.name), file.path
