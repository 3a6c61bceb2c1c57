"""A log directory, or one event file, on a local or mounted disk."""

import errno
import os
import stat
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from tbwatch.common.text import as_unicode
from tbwatch.model import parent
from tbwatch.selection import Globs
from tbwatch.storage.links import BARRED, Route, check_opened, typed_route
from tbwatch.storage.protocol import Listing, Observer, Read, Watch
from tbwatch.storage.walk import Tree, Walk, file_info

# O_NONBLOCK, so that a named pipe put in a file's place cannot hang a reader.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class LocalStorage:
    reads_are_free = True
    longest_pause = 1.0
    window = 1 << 20
    readers = 1

    def __init__(
        self,
        root: str,
        runs: Globs,
        follow_symlinks: bool,
        observer: Observer,
        neighbours: Collection[str],
        is_unnamed: bool,
    ) -> None:
        self._count, self._warn = observer.count, observer.warn
        self._root = root
        self._base = root  # Its directory, when the root turns out to be one file.
        self._is_unnamed = is_unnamed
        self._has_listed = False
        self._tree = Tree(Route(root), runs, follow_symlinks, neighbours, {})
        with suppress(OSError):  # A listing names the fault.
            self._tree = self._tree._replace(root=typed_route(root))

    def list(self, directory: str = "", meanwhile: Callable[[], None] = lambda: None) -> Listing:
        self._count("list")
        has_turned = False
        if not directory:
            try:
                is_one_file = stat.S_ISREG(_stat(self._root).st_mode)
                self._base, name = os.path.split(self._root) if is_one_file else (self._root, "")
                has_turned = self._find_root()
            except FileNotFoundError:
                raise
            except OSError as error:
                return Listing(failures={"": error})
            if is_one_file:
                return replace(
                    self.poll([name] if self._tree.runs.admits(".") else []), has_turned=has_turned
                )
        walk = Walk(self._tree, meanwhile)
        walk.run(directory)
        for link in sorted(walk.barred):
            self._warn(self.locate(link), "link_skipped", BARRED)
        if isinstance(missing := walk.listing.failures.get(""), FileNotFoundError):
            raise missing
        return replace(walk.listing, has_turned=has_turned)

    def poll(self, paths: Collection[str]) -> Listing:
        listing = Listing()
        for path in paths:
            self._count("stat")
            try:
                if stat.S_ISREG((status := _stat(self._full(path))).st_mode):
                    listing.files.append(file_info(path, status))
                    continue
            except FileNotFoundError:
                pass
            except OSError as error:
                listing.failures[path] = error
            listing.to_list.add(parent(path))  # That finds its successor, or names the fault.
        return listing

    def read(self, path: str, start: int, end: int) -> bytes:
        with self.open(path) as read:
            return read(start, end)

    def open(self, path: str) -> AbstractContextManager[Read]:
        self._count("read")
        descriptor = os.open(full := self._full(path), _OPEN_FLAGS)
        try:
            check_opened(descriptor, self._tree.root, path, full)
        except OSError:
            os.close(descriptor)
            raise
        return _OpenFile(descriptor)

    def locate(self, path: str) -> str:
        return as_unicode(os.path.join(self._base, path) if path else self._root)

    def watch(self, relist: Callable[[str], None]) -> Watch:
        from tbwatch.storage.notify import DirectoryWatch

        return DirectoryWatch(self._root, relist)

    def _find_root(self) -> bool:
        """True if it stays with a directory that its path no longer leads to: the other has another name."""
        old, new = self._tree.root, typed_route(self._base)
        has_turned = (
            self._is_unnamed
            and self._has_listed
            and new.real_path != old.real_path
            and os.path.isdir(old.real_path)
        )
        self._tree, self._has_listed = self._tree._replace(root=old if has_turned else new, names={}), True
        return has_turned

    def _full(self, path: str) -> str:
        return f"{self._tree.root.real_path.rstrip(os.sep)}{os.sep}{path}"


class _OpenFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> Read:
        return self._read

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def _read(self, start: int, end: int) -> bytes:
        os.lseek(self._descriptor, start, os.SEEK_SET)
        data = os.read(self._descriptor, end - start)
        while len(data) < end - start and (more := os.read(self._descriptor, end - start - len(data))):
            data += more
        return data


def _stat(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except NotADirectoryError as error:
        raise FileNotFoundError(errno.ENOENT, error.strerror, path) from None
