"""Warnings about what clients do, which no client can turn into a flood."""

import asyncio

import structlog

log = structlog.get_logger()

_PERIOD = 60
_MOST_KINDS = 10


class Tally:
    """Logs the first of each kind at once, and the rest as a count each minute. For one event loop."""

    def __init__(self, event: str) -> None:
        self._event = event
        self._unlogged: dict[tuple[tuple[str, str], ...], int] = {}

    def note(self, message: str, **fields: str) -> None:
        if not self._unlogged:
            asyncio.get_running_loop().call_later(_PERIOD, self._end_period)
        kind = tuple({"message": message, **fields}.items())
        if kind not in self._unlogged and len(self._unlogged) >= _MOST_KINDS:
            kind = (("message", "There are more, of too many kinds to list."),)
        if kind in self._unlogged:
            self._unlogged[kind] += 1
        else:
            self._unlogged[kind] = 0
            log.warning(self._event, **dict(kind), count=1)

    def flush(self) -> None:
        for kind, count in self._unlogged.items():
            if count:
                log.warning(self._event, **dict(kind), count=count)
        self._unlogged = {kind: 0 for kind, count in self._unlogged.items() if count}

    def _end_period(self) -> None:
        self.flush()
        if self._unlogged:
            asyncio.get_running_loop().call_later(_PERIOD, self._end_period)
