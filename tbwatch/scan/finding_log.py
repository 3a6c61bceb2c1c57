"""Says each finding about a source's files once, however many sinks, looks and starts meet it."""

import threading
from collections.abc import Callable, Sequence
from itertools import groupby

import structlog

from tbwatch.errors import StateError
from tbwatch.events import findings
from tbwatch.events.findings import Finding
from tbwatch.state import State

log = structlog.get_logger()

_OF_EACH_RECORD = ("damage_skipped", "record_too_large", "undeclared_tag")
_SAID_SINGLY = 5  # Of one such event in one file. The rest are counted.


class FindingLog:
    def __init__(self, source: str, locate: Callable[[str], str], state: State) -> None:
        self.damaged_bytes = self.out_of_order_writes = 0
        self._source = source
        self._locate = locate
        self._state = state
        self._unsaved: dict[tuple[str, str], list[str]] = {}
        self._lock = threading.RLock()

    def say(self, path: str, *found: Finding) -> None:
        with self._lock:
            for event, group in groupby(found, key=lambda finding: finding.event):
                said = set(self._keys(path, event))
                news = [finding for finding in group if finding.key not in said]
                room = max(0, _SAID_SINGLY - len(said)) if event in _OF_EACH_RECORD else len(news)
                for finding in news[:room]:
                    self._say_singly(path, finding)
                if news[room:]:
                    self._count(path, event, news[room:])

    def is_first(self, path: str, event: str, key: str) -> bool:
        """True once for each occurrence, also across restarts."""
        with self._lock:
            if key in (said := self._keys(path, event)):
                return False
            self._save(path, event, [*said, key])
            return True

    def is_foreign(self, path: str) -> bool:
        return bool(self._keys(path, "not_an_event_file"))

    def _say_singly(self, path: str, finding: Finding) -> None:
        if (
            finding.event == "file_replaced"
        ):  # It is a new file: what was said of the old one no longer holds.
            self._save(path, finding.event, [finding.key], alone=True)
        elif not self.is_first(path, finding.event, finding.key):
            return
        self._log(path, finding)
        self.out_of_order_writes += finding.event == "out_of_order_write"
        # Damage at the end is met again, as skipped, when records follow it.
        if finding.is_damage and self.is_first(path, "damage", finding.key):
            self.damaged_bytes += finding.size or 0

    def _count(self, path: str, event: str, found: Sequence[Finding]) -> None:
        """One row holds the count and how far it reaches. It is said each time that it gains a digit."""
        before, reach = map(int, (self._keys(path, f"more {event}") or ["0 -1"])[0].split())
        if found[0].offset is None:  # Tags come again at every step, so only those met together add up.
            count = max(before, len(found))
        else:
            found = [finding for finding in found if (finding.offset or 0) > reach]
            count, reach = before + len(found), max([reach, *(finding.offset or 0 for finding in found)])
            self.damaged_bytes += sum(finding.size or 0 for finding in found if finding.is_damage)
        if count > before:
            self._save(path, f"more {event}", [f"{count} {reach}"])
            if not before or len(str(count)) > len(str(before)):
                self._log(path, findings.more_like(found[0], count), count=count)

    def _log(self, path: str, finding: Finding, **fields: int | None) -> None:
        if finding.offset is not None:
            fields |= {"offset": finding.offset, "bytes": finding.size}
        (log.warning if finding.is_warning else log.info)(
            finding.event, message=finding.message, source=self._source, file=self._locate(path), **fields
        )

    def _keys(self, path: str, event: str) -> list[str]:
        return self._unsaved.get((path, event)) or self._state.findings(self._source, path, event)

    def _save(self, path: str, event: str, keys: list[str], *, alone: bool = False) -> None:
        try:
            self._state.save_findings(self._source, path, event, keys, alone=alone)
            self._unsaved.pop((path, event), None)
        except StateError:  # A full disk must not silence a warning. The writers say that it is full.
            self._unsaved[path, event] = keys
