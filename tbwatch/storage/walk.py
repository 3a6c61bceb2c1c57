"""One listing of a tree on disk, in which each event file has one name, however many links lead to it."""

import errno
import heapq
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import NamedTuple

from tbwatch.model import UNSURE, FileInfo, parent, run_name
from tbwatch.selection import Globs
from tbwatch.storage.links import BARRED, Route
from tbwatch.storage.names import is_config, is_event_file, is_worth_listing
from tbwatch.storage.protocol import Listing

_PAUSE_EVERY = 1.0
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Tree(NamedTuple):
    root: Route
    runs: Globs
    follows_links: bool
    neighbours: Collection[str]  # The real paths of other trees that are read whole.
    names: dict[str, str]  # By real path, of what is reached only by a link. Partial listings add to it.


def neighbours_of(unnamed_sources: Iterable[tuple[str, Globs]]) -> frozenset[str]:
    """From each one's path and run filter. A source with a name of its own may be a choice of links."""
    return frozenset(
        os.path.realpath(path) for path, runs in unnamed_sources if not (runs.include or runs.exclude)
    )


class _Link(NamedTuple):
    """In the order of their claims to what they lead to. An alias such as `latest` tends to come last."""

    is_file: bool  # A file belongs with its directory, if that is read.
    is_unwanted: bool  # By the run filter. All shards must agree, so they have no say.
    length: int
    has_other_name: bool
    minute_made: float  # So that a new link takes no run's name. Those made together go by name.
    parts: list[str]
    route: Route


class Walk:
    def __init__(self, tree: Tree, meanwhile: Callable[[], None]) -> None:
        self.listing = Listing()
        self.barred: set[str] = set()  # The links that were not followed, or not everywhere.
        self._tree = tree
        self._takes_all_runs = tree.runs == Globs()
        self._links: list[_Link] = []
        self._meanwhile = meanwhile
        self._pause_at = time.monotonic() + _PAUSE_EVERY

    def run(self, top: str) -> None:
        with self._failures_noted(top):
            self._descend(top, self._tree.root.to(top))
        while self._links:
            link = heapq.heappop(self._links)
            with self._failures_noted(path := "/".join(link.parts)):
                (self._take_linked_file if link.is_file else self._descend)(path, link.route)

    def _descend(self, top: str, route: Route) -> None:
        stack = [(top, route)]
        while stack:
            if time.monotonic() > self._pause_at:
                self._meanwhile()
                self._pause_at = time.monotonic() + _PAUSE_EVERY
            directory, route = stack.pop()
            try:
                if self._enters(directory, route, top):
                    stack += sorted(self._scan(directory, route, top), reverse=True)
            except OSError as error:
                self._note_failure(directory, error)

    def _enters(self, directory: str, route: Route, top: str) -> bool:
        if not is_worth_listing(directory, self._tree.runs):
            return False
        if route.links == self._tree.root.links:
            return not self._is_barred(route, top)
        if not self._tree.follows_links or self._path_in_tree(route.real_path) is not None:
            return False
        return not self._is_barred(route, top) and self._claims(directory, route.real_path)

    def _scan(self, directory: str, route: Route, top: str) -> list[tuple[str, Route]]:
        """Take the directory's event files, configs and links, and return its subdirectories."""
        prefix = directory and directory + "/"
        is_wanted = self._admits(directory)
        subdirectories = []
        for entry in list(os.scandir(route.real_path)):
            if is_config(directory, entry.name, self._tree.runs) and self._takes_config(prefix, entry, route):
                continue
            try:
                if entry.is_symlink():
                    self._note_link(prefix + entry.name, entry, route)
                elif entry.is_dir():
                    subdirectories.append((prefix + entry.name, route.child(entry.name)))
                elif is_wanted and is_event_file(entry.name) and entry.is_file():
                    if route.links and self._is_barred(route.child(entry.name), top):
                        continue
                    self.listing.files.append(file_info(prefix + entry.name, os.stat(entry.path)))
            except OSError as error:
                self._note_failure(prefix + entry.name, error)
        return subdirectories

    def _takes_config(self, prefix: str, entry: os.DirEntry[str], directory: Route) -> bool:
        """False for a directory of that name. Many links may lead to one config, since runs may share it."""
        path = prefix + entry.name
        with suppress(OSError):  # It holds no point.
            if stat.S_ISDIR((status := entry.stat()).st_mode):
                return False
            if stat.S_ISREG(status.st_mode) and (self._tree.follows_links or not entry.is_symlink()):
                route = directory.to(entry.name) if entry.is_symlink() else directory.child(entry.name)
                if not self._is_barred(route, path):
                    self.listing.configs.append(file_info(path, status))
        return True

    def _note_link(self, path: str, entry: os.DirEntry[str], directory: Route) -> None:
        if self._tree.follows_links and (entry.is_dir() or (is_event_file(entry.name) and entry.is_file())):
            route = directory.to(entry.name)
            link = _Link(
                is_file=entry.is_file(),
                is_unwanted=not self._tree.runs.matches(run_name(parent(path) if entry.is_file() else path)),
                length=len(route.links),
                has_other_name=os.path.basename(route.real_path) != entry.name,
                minute_made=entry.stat(follow_symlinks=False).st_mtime // 60,
                parts=path.split("/"),
                route=route,
            )
            heapq.heappush(self._links, link)

    def _take_linked_file(self, path: str, route: Route) -> None:
        if self._is_read_in_place(route.real_path):
            self.listing.repeats.add(path)
        elif self._is_barred(route, path):
            return
        elif not self._claims(path, route.real_path):
            self.listing.repeats.add(path)
        elif self._admits(parent(path)):
            self.listing.files.append(file_info(path, os.stat(route.real_path)))

    def _is_read_in_place(self, real_path: str) -> bool:
        """Or is excluded there. Not so the blobs that git-annex, DVC and Hugging Face's cache link to."""
        directory, name = os.path.split(real_path)
        if not is_event_file(name):
            return False
        if (inner := self._path_in_tree(directory)) is None:
            return directory in self._tree.names
        runs, run = self._tree.runs, run_name(inner)
        return is_worth_listing(inner, Globs()) and (runs.matches(run) or runs.excludes(run))

    def _claims(self, path: str, real_path: str) -> bool:
        return self._tree.names.setdefault(real_path, path) == path

    def _path_in_tree(self, real_path: str) -> str | None:
        """Of a directory in this tree or a neighbour, where it is read under that path."""
        place = PurePath(real_path)
        for top in (place, *place.parents):
            if str(top) == self._tree.root.real_path or str(top) in self._tree.neighbours:
                return "/".join(place.relative_to(top).parts)
        return None

    def _admits(self, directory: str) -> bool:
        return self._takes_all_runs or self._tree.runs.admits(run_name(directory))

    def _is_barred(self, route: Route, link: str) -> bool:
        if is_barred := bool(route.links) and route.is_barred():
            if route.links == self._tree.root.links:  # These logs were asked for.
                raise PermissionError(BARRED)
            self.barred.add(link)
        return is_barred

    @contextmanager
    def _failures_noted(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note_failure(path, error)

    def _note_failure(self, path: str, error: OSError) -> None:
        # What is deleted during a listing is simply not in it.
        if not path or (error.errno not in _NOT_THERE and not self._tree.runs.excludes(run_name(path))):
            self.listing.failures[path] = error


def file_info(path: str, status: os.stat_result) -> FileInfo:
    # ctime catches a copy that keeps the inode, the size and the mtime.
    version = f"{status.st_ino:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"
    # Until the file system's clock ticks, another write could leave all three as they are. A version
    # that changes by itself after the tick makes everyone look once more.
    tick = 0.02 if status.st_ctime_ns % 1_000_000_000 else 2.0
    if abs(time.time() - status.st_ctime) < tick:
        version += UNSURE
    return FileInfo(path, status.st_size, version, status.st_mtime)
