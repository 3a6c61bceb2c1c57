"""Early word of new and moved files on local disk, through watchdog."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import wait

import structlog
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from tbwatch.common.background import in_background
from tbwatch.errors import explain
from tbwatch.storage.names import CONFIG_FILES, is_event_file
from tbwatch.storage.protocol import Watch

log = structlog.get_logger()

_START_WITHIN = 0.5

# Not modifications: under a fast writer their events cost a whole core.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class DirectoryWatch(events.FileSystemEventHandler, Watch):
    def __init__(self, root: str, relist: Callable[[str], None]) -> None:
        self._root = root
        self._relist = relist
        self._lock = threading.Lock()
        self._observer: BaseObserver | None = None
        self._watched: tuple[str, int, int] | None = None  # Real path, device and inode.

    def renew(self) -> bool:
        # A watch outlives its directory without a sign, so compare what the path leads to now.
        try:
            status = os.stat(self._root)
        except OSError:
            self.close()
            return False
        if self._watched and self._watched[1:] == (status.st_dev, status.st_ino):
            return False
        self.close()
        real_root = os.path.realpath(self._root)
        watched = self._watched = (real_root, status.st_dev, status.st_ino)
        if os.path.isdir(real_root):
            # Starting walks the whole tree. Where that is slow, delivery does not wait for it.
            starting = in_background(self._start, watched)
            if wait([starting], _START_WITHIN).not_done:
                starting.add_done_callback(lambda _: self._relist(""))
        return True

    def close(self) -> None:
        with self._lock:
            observer, self._observer, self._watched = self._observer, None, None
        if observer:
            observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if not (watched := self._watched):
            return
        root = watched[0]
        path = os.fsdecode(event.dest_path or event.src_path)
        if isinstance(event, events.DirDeletedEvent):
            if path == root:
                self._watched = None  # Its successor may get the same inode.
                self._relist("")
        elif isinstance(event, events.EventsLostEvent) or os.path.islink(path):
            self._relist("")
        elif event.is_directory or is_event_file(name := os.path.basename(path)) or name in CONFIG_FILES:
            directory = os.path.relpath(path if event.is_directory else os.path.dirname(path), root)
            self._relist("" if directory == "." else directory.replace(os.sep, "/"))

    def _start(self, watched: tuple[str, int, int]) -> None:
        observer = Observer()
        try:
            observer.schedule(self, watched[0], recursive=True, event_filter=_EVENTS)
            observer.start()
        except OSError as error:
            log.info(
                "notifications_off",
                message=f"New files will be found at each --rescan, not at once: {explain(error)}",
            )
        with self._lock:
            if self._watched is watched:
                self._observer = observer
            else:  # Closed meanwhile.
                observer.stop()
