"""A simulated sidecar: the requests of the `stats` sink, at a watcher's pace, with no files to read."""

import asyncio
import json
import random
import time
import uuid
from collections.abc import Callable
from typing import Any

from bench.cluster.http import Connection
from bench.cluster.trainer import RUN, TAGS, Trainer
from bench.measure import require
from tbwatch.common.backoff import backoff
from tbwatch.model import Receipt
from tbwatch.sinks.stats import StatsSink, wire
from tbwatch.sinks.stats.wire import Contents
from tbwatch.verdict import Evidence, Report, RunState, Verdict

_INTERVAL = 0.2  # Between two looks at the file.
_VALID_FOR, _BEAT = 120.0, 30.0
_RETRY_AFTER = 1.0  # What each 503 asks for.
_MOST_STEPS = StatsSink.points_per_write // len(TAGS)


class Sidecar:
    def __init__(self, trainer: Trainer, connection: Connection) -> None:
        self.trainer, self.connection = trainer, connection
        self.stored = 0  # The last step that the server has confirmed.
        self.failures = 0
        self._receipt = Receipt(uuid.uuid4().hex)
        self._is_open = False

    async def catch_up(self) -> None:
        trainer = self.trainer
        await self._deliver(Contents([trainer.batch(range(1, trainer.age + 1))]))
        self.stored = trainer.age
        verdict = Verdict(
            trainer.source, RUN, {}, RunState.RUNNING, "It is writing.", Evidence.PROCESS, trainer.age,
            time.time(), trainer.host, trainer.file, is_news=True,
        )  # fmt: skip
        await self._report(verdict)

    async def follow(self, on_stored: Callable[[Trainer, range], None]) -> None:
        """One request at a time. What is written meanwhile goes into the next."""
        trainer, lag, gather_for = self.trainer, random.uniform(0, _INTERVAL), 0.0
        beat_at = trainer.started + random.uniform(0, _BEAT)
        while self.stored < trainer.last_step:
            write_at = trainer.written_at(self.stored + 1) + lag + gather_for
            await asyncio.sleep(min(write_at, beat_at) - time.monotonic())
            if time.monotonic() >= beat_at:
                await self._report()
                beat_at = time.monotonic() + _BEAT
            elif steps := range(self.stored + 1, trainer.step_at(time.monotonic() - lag) + 1)[:_MOST_STEPS]:
                reply = await self._deliver(Contents([trainer.batch(steps)]))
                self.stored, gather_for = steps[-1], reply.get("gather_for", 0)
                on_stored(trainer, steps)

    async def _report(self, *verdicts: Verdict) -> None:
        await self._deliver(Contents(report=Report(self._receipt.watcher, verdicts, _VALID_FOR, True)))

    async def _deliver(self, contents: Contents) -> Any:
        """After a fault the sink is closed, and opened again after a pause."""
        failures = 0
        while True:
            try:
                if not self._is_open:
                    await self._post(Contents())
                    await self._post_counted(Contents())
                    self._is_open = True
                return await self._post_counted(contents)
            except _Failed as failure:
                self.connection.close()
                self._is_open, self.failures, failures = False, self.failures + 1, failures + 1
                await asyncio.sleep(failure.retry_after + backoff(failures))

    async def _post_counted(self, contents: Contents) -> Any:
        reply = await self._post(contents._replace(receipt=self._receipt))
        require(reply["writes"] >= self._receipt.writes, "The store has lost writes that it had confirmed")
        self._receipt.writes = reply["writes"]
        return reply

    async def _post(self, contents: Contents) -> Any:
        status, body = await self.connection.post(wire.INGEST_PATH, wire.encode(contents))
        if status in (0, 503):
            raise _Failed(_RETRY_AFTER if status else 0)
        require(status == 200, f"Ingest answered {status}: {body[:500]!r}")
        return json.loads(body)


class _Failed(Exception):
    def __init__(self, retry_after: float) -> None:
        self.retry_after = retry_after
