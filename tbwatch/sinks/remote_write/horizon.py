"""How far back a server keeps what it takes. Two kinds confirm older samples, and then drop them."""

import re
import time
from contextlib import suppress
from datetime import datetime

from tbwatch.errors import RemoteError
from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.login import Login
from tbwatch.sinks.http.replies import Reply
from tbwatch.sinks.remote_write.receiver import OTHERS_ROUTES, ROUTE

_RETENTION = re.compile(rb'^flag{name="retentionPeriod", value="(\d+(?:\.\d+)?)([hdwyM]?)"', re.MULTILINE)
_HOURS = {b"h": 1, b"d": 24, b"w": 7 * 24, b"y": 365 * 24, b"M": 31 * 24, b"": 31 * 24}
_SHORTEST_RETENTION = 3600.0
_ASK_EVERY = 120.0


class Horizon:
    """For VictoriaMetrics it is the retention. A Prometheus agent forwards nothing from before its start.

    Both tell it on routes beside that for writes, which a proxy may hide.
    """

    def __init__(self, url: str) -> None:
        self.is_agent = False
        self.may_be_agent = not url.endswith(OTHERS_ROUTES)
        self.retention = 0.0  # In seconds, if it is known.
        self._server = HttpClient(url.removesuffix(ROUTE), own_words=lambda _: "", timeout=10.0)
        self._has_routes = url.endswith(ROUTE)
        self._has_answered = False
        self._last_cause: str | None = None
        self._ask_at = 0.0

    def open(self, login: Login) -> None:
        self._server.open(login)
        self._ask_at = 0.0

    def close(self) -> None:
        self._server.close()

    def milliseconds(self, oldest: int) -> float:
        """Samples up to this time are dropped; 0 if it does not tell. `oldest` is the time of the next one.

        Raises if it may tell later, and that sample depends on it.
        """
        if not self._has_routes:
            return 0
        is_old = oldest < (time.time() - _SHORTEST_RETENTION) * 1000
        is_at_stake = is_old and (bool(self.retention) or not self._has_answered)
        if is_at_stake or time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _ASK_EVERY
            try:
                self._read_metrics()
            except RemoteError as error:
                # An agent drops young points too, so even those wait for a second try.
                is_new, self._last_cause = error.cause != self._last_cause, error.cause
                if is_at_stake or (is_new and not self._has_answered):
                    raise
        if self.is_agent and (reply := self._get("/api/v1/status/runtimeinfo")):  # It may have restarted.
            with suppress(RemoteError, ValueError, LookupError, TypeError):
                return datetime.fromisoformat(reply.json()["data"]["startTime"]).timestamp() * 1000
        return (time.time() - self.retention) * 1000 if self.retention else 0

    def _read_metrics(self) -> None:
        metrics = reply.body if (reply := self._get("/metrics")) else b""
        found = _RETENTION.search(metrics)
        self.retention = float(found[1]) * _HOURS[found[2]] * 3600 if found else 0.0
        self.is_agent = b"\nprometheus_agent_active_series " in metrics
        # The metrics may be those of a proxy in front of one.
        self.may_be_agent = self.is_agent or not (found or b"\nprometheus_tsdb_head_series " in metrics)
        self._has_answered = True

    def _get(self, route: str) -> Reply | None:
        """None if the route is hidden."""
        try:
            return self._server.get(route)
        except RemoteError as error:
            if not error.may_pass:
                return None
            raise error.with_remedy(f"The points wait until {route} answers, if only with a 404") from None
