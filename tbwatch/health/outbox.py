"""The messages that wait. A full disk is a common end of a training, so they can do without it."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count

from tbwatch.errors import StateError
from tbwatch.health.database import HealthDatabase


class HealthOutbox:
    def __init__(self, database: HealthDatabase) -> None:
        self._database = database
        # What the database could not take, by number. None is a row that it could not delete.
        self._unsaved: dict[int, tuple[str, str | None]] = {}
        self._numbers = count(1 << 62)
        self._lock = threading.Lock()

    def keep(self, items: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            self._unsaved.update(zip(self._numbers, items, strict=False))

    def waiting(self, recipient: str, limit: int) -> list[tuple[int, str]]:
        with self._lock:
            items: dict[int, str | None] = dict(self._database.waiting(recipient, limit + len(self._unsaved)))
            items |= {number: item for number, (whose, item) in self._unsaved.items() if whose == recipient}
        return sorted((number, item) for number, item in items.items() if item is not None)[:limit]

    def replace(self, recipient: str, numbers: Sequence[int], item: str | None) -> None:
        with self._lock:
            self._unsaved |= dict.fromkeys(numbers, (recipient, None)) | {numbers[0]: (recipient, item)}
            if numbers[0] < 1 << 62 or item is None:
                with suppress(StateError):
                    self._database.replace(recipient, numbers, item)
                    for number in numbers:
                        del self._unsaved[number]
