"""Group commit: the small writes that wait at one moment are stored in one transaction."""

import asyncio
from collections import deque
from collections.abc import Sequence

import anyio.to_thread

from tbwatch.database.connection import Connection
from tbwatch.database.together import LiveWrite, write_together
from tbwatch.database.write import Written
from tbwatch.server.pool import Pool

_MOST_WRITES = 300
# After a commit that had company, more may gather for this many times as long as it took, within a period.
_REST, _LONGEST_PERIOD = 4, 0.1

Outcome = tuple[str, Written | None]  # With the store's id.


class Commits:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: deque[tuple[LiveWrite, asyncio.Future[Outcome]]] = deque()
        self._committing: asyncio.Task[None] | None = None
        self._thread = anyio.CapacityLimiter(1)  # Its own, so that it waits behind no catch-up.

    async def write(self, write: LiveWrite) -> Outcome:
        """Returns once it is durable, or with None if it needs a transaction of its own."""
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((write, outcome))
        if not self._committing or self._committing.done():
            self._committing = asyncio.create_task(self._commit_all())
        return await outcome

    async def _commit_all(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            began = loop.time()
            group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_WRITES))]
            try:
                store_id, written = await self._commit([write for write, _ in group])
            except Exception as error:
                for _, outcome in group:
                    if not outcome.cancelled():
                        outcome.set_exception(error)
            else:
                for (_, outcome), own in zip(group, written, strict=True):
                    if not outcome.cancelled():
                        outcome.set_result((store_id, own))
            if 1 < len(group) < _MOST_WRITES:
                took = loop.time() - began
                await asyncio.sleep(min(_REST * took, _LONGEST_PERIOD - took))

    async def _commit(self, writes: Sequence[LiveWrite]) -> tuple[str, list[Written | None]]:
        def work(db: Connection) -> tuple[str, list[Written | None]]:
            return db.id, write_together(db, writes)

        return await anyio.to_thread.run_sync(self._pool.run, "write to", work, limiter=self._thread)
