"""A simulated page, as `tbwatch/server/page` polls: the table, and the charts of its first runs."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from bench.cluster.http import Connection
from bench.measure import require

_PAUSE = 2.0  # From the end of one poll to the next.
_DRAWN, _CHARTS, _CONNECTIONS = 4, 6, 6


class Unanswered(Exception):
    """The server is away or busy."""


class Client:
    """Like a browser, it has a few connections for which its requests wait."""

    def __init__(self, port: int, token: str, connections: int = _CONNECTIONS) -> None:
        self.failures = 0
        self._all = [Connection(port, token) for _ in range(connections)]
        self._free: asyncio.LifoQueue[Connection] = asyncio.LifoQueue()
        for connection in self._all:
            self._free.put_nowait(connection)

    async def get(self, route: str, **query: object) -> bytes:
        connection = await self._free.get()
        status, body = await connection.get(f"/api/v1/{route}?{urlencode(query)}")
        self._free.put_nowait(connection)
        if status in (0, 503):
            self.failures += 1
            raise Unanswered
        require(status == 200, f"{route} answered {status}: {body[:500]!r}")
        return body

    def close(self) -> None:
        for connection in self._all:
            connection.close()


class Reader:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.polls: list[float] = []  # The seconds that each took.
        self._runs: list[dict[str, str]] = []
        self._revisions: dict[tuple[str, str], int] = {}

    async def poll(self) -> None:
        await asyncio.sleep(random.uniform(0, _PAUSE))
        await asyncio.gather(self._repeat(self._table), self._repeat(self._charts))

    async def _repeat(self, refresh: Callable[[], Awaitable[None]]) -> None:
        while True:
            began = time.monotonic()
            with suppress(Unanswered):
                await refresh()
                self.polls.append(time.monotonic() - began)
            await asyncio.sleep(_PAUSE)

    async def _table(self) -> None:
        reply = await self.client.get("table", filter="", reverse="false", limit=100, offset=0)
        if not self._runs:
            self._runs = [{key: run[key] for key in ("source", "run")} for run in json.loads(reply)["runs"]]

    async def _charts(self) -> None:
        runs = await asyncio.gather(*map(self._latest, self._runs[:_DRAWN]))
        await asyncio.gather(*(self._curve(series) for latest in runs for series in latest[-_CHARTS:]))

    async def _latest(self, run: dict[str, str]) -> Any:
        reply = await self.client.get("latest", **run, offset=0, limit=10_000)
        await self.client.get("incidents", **run)
        return json.loads(reply)["latest"]

    async def _curve(self, series: dict[str, Any]) -> None:
        if self._revisions.get(key := (series["source"], series["tag"])) != series["revision"]:
            names = {name: series[name] for name in ("source", "run", "tag")}
            await self.client.get("series/sampled", **names, view="curves", smoothing=0.6, points=1500)
            self._revisions[key] = series["revision"]
