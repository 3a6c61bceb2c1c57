"""A source with its storage opened: counts the requests, and gives each of its warnings once."""

import threading

import structlog

from tbwatch.config.settings import SourceSettings
from tbwatch.storage import open_storage
from tbwatch.storage.protocol import REQUEST_KINDS, Observer

log = structlog.get_logger()


class Source:
    def __init__(self, settings: SourceSettings) -> None:
        """Sends no request, and raises ConfigError for a wrong URL."""
        self.settings = settings
        self.requests = dict.fromkeys(REQUEST_KINDS, 0)
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self.storage = open_storage(
            settings.location,
            settings.selection.runs,
            settings.follow_symlinks,
            Observer(self._count, self._warn),
            settings.neighbours,
            is_unnamed=settings.is_unnamed,
        )

    def _count(self, kind: str) -> None:
        with self._lock:
            self.requests[kind] += 1

    def _warn(self, place: str, event: str, message: str) -> None:
        with self._lock:
            if (place, event) not in self._warned:
                self._warned.add((place, event))
                log.warning(event, message=message, source=self.settings.name, path=place)
