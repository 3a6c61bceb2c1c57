"""Notices that a run's folder was renamed: its files are gone, and all of them are in a new one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog

from tbwatch.common.background import in_background
from tbwatch.errors import StateError
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.scan.inventory import Inventory
from tbwatch.state import State
from tbwatch.storage.protocol import Storage

log = structlog.get_logger()

_MOST_NAMESAKES = 8  # Some writers give every run's file the same name.

_Pair = tuple[FileInfo, FileInfo]  # A file that is gone, and the one that may have taken its place.


@dataclass(frozen=True, eq=False)
class Renamed:
    """Directories. A second renaming between the same two is another one."""

    old: str
    new: str


class Renames:
    """Changed only by the scanner's thread. Each is known for as long as the old files are remembered."""

    def __init__(self, source: str, storage: Storage, state: State, inventory: Inventory) -> None:
        self.known = {old: Renamed(old, new) for old, new in state.renames(source)}  # Replaced, not changed.
        self.listeners: list[Callable[[], None]] = []
        self._source, self._storage, self._state, self._inventory = source, storage, state, inventory

    def pairs(self, old: str, new: str) -> list[_Pair]:
        """Empty unless all files of the one are gone, and the other has each, no shorter."""
        pairs = []
        for file in self._inventory.gone_directory(old):
            entry = self._inventory.get(_moved(file.path, new))
            if not entry or entry.gone_since is not None or entry.file.size < file.size:
                return []
            pairs.append((file, entry.file))
        return pairs

    def possible_origins(self, listed: list[FileInfo]) -> list[str]:
        """The paths that seem to be there, and have the name of a file that is new."""
        get, origins = self._inventory.get, defaultdict(list)
        names = {file.name for file in listed if not (old := get(file.path)) or old.gone_since is not None}
        for file in self._inventory.present_files() if names else ():
            if file.name in names:
                origins[file.name].append(file.path)
        return [path for paths in origins.values() if len(paths) <= _MOST_NAMESAKES for path in paths]

    def update(self, meanwhile: Callable[[], None]) -> None:
        """After files have come or gone."""
        inventory = self._inventory
        known = {old: each for old, each in self.known.items() if inventory.is_still_gone(old)}
        found = dict(self._find(meanwhile))
        known |= {old: Renamed(old, new) for old, new in found.items()}
        if known == self.known:
            return
        # A sink that has dropped the old run has no cursors there, so those files would seem lost.
        inventory.forget_gone(self.known.keys() - known.keys())
        with suppress(StateError):  # The writers meet the same fault, and say it.
            self._state.save_renames(self._source, [(each.old, each.new) for each in known.values()])
        self.known = known
        for old, new in found.items():
            message = f"It was called {run_name(old)} before."
            log.info("run_renamed", message=message, source=self._source, run=run_name(new))
        for listener in self.listeners:
            listener()

    def _find(self, meanwhile: Callable[[], None]) -> Iterator[tuple[str, str]]:
        """Where a run has gone to two places, both are copies."""
        candidates, at_once = list(self._candidates()), self._storage.readers
        for start in range(0, len(candidates), at_once):
            meanwhile()
            some = candidates[start : start + at_once]
            outcomes = [in_background(self._with_same_content, *each) for each in some]
            for (old, _), outcome in zip(some, outcomes, strict=True):
                with suppress(OSError, StateError):
                    if len(places := outcome.result()) == 1:
                        yield old, places[0]

    def _candidates(self) -> Iterator[tuple[str, set[str]]]:
        """Each directory that is gone, with those in which one of its files' names has just appeared."""
        inventory = self._inventory
        if not (inventory.fresh and (gone := inventory.gone_directories())):
            return
        namesakes: defaultdict[object, list[str]] = defaultdict(list)
        for entry in filter(None, map(inventory.get, inventory.fresh)):
            namesakes[entry.file.name].append(entry.file.directory)
            namesakes[_looks(entry.file)].append(entry.file.directory)
        for old, files in gone.items():
            if (before := self.known.get(old)) and before.new not in gone:
                continue
            places: set[str] = set()
            for file in files:
                few = (
                    each
                    for key in (file.name, _looks(file))
                    if len(each := namesakes[key]) <= _MOST_NAMESAKES
                )
                places.update(next(few, ()))
            if places and any(file.size for file in files):
                yield old, places

    def _with_same_content(self, old: str, places: set[str]) -> list[str]:
        return [new for new in places if (pairs := self.pairs(old, new)) and self._have_same_content(pairs)]

    def _have_same_content(self, pairs: Sequence[_Pair]) -> bool:
        """By the last record that any sink has had, whose checksum covers the time of its writing."""
        for old, new in pairs:
            cursor = self._state.furthest_cursor(self._source, old.path)
            if cursor.anchor and old.version != new.version:
                start = cursor.offset - len(cursor.anchor)
                if self._storage.read(new.path, start, cursor.offset) != cursor.anchor:
                    return False
        return True


def _looks(file: FileInfo) -> object:
    return file.name, file.size, file.modified


def _moved(path: str, directory: str) -> str:
    name = path[len(parent(path)) :].lstrip("/")
    return f"{directory}/{name}" if directory else name
