"""So many sidecars and ten readers on one site: how late points are seen, and what that costs."""

import asyncio
import json
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from bench.cluster.http import Connection
from bench.cluster.reader import Client, Reader, Unanswered
from bench.cluster.sidecar import Sidecar
from bench.cluster.site import EVERYONE, Site
from bench.cluster.trainer import RUN, TAGS, TEAMS, Trainer
from bench.measure import SCALE, percentile, require

MOST_DELAY, MOST_MEGABYTES = 2.0, 500

_WARM_UP, _SECONDS = 10.0, max(60 * SCALE, 5)
_QUERIES = 10  # A second, each for one step of one trainer.
_CATCHING_UP = 3  # Sidecars at once, before the clock starts.
_PATIENCE = 300.0


class Figures(NamedTuple):
    confirmed: float  # p99 of the seconds from a trainer's write, of all steps.
    seen: float  # The same until a query has returned it, of a sample.
    poll: float  # p99 of a reader's table, or of all its charts.
    failures: int
    megabytes: float
    server: float  # This and the next two are cores.
    database: float
    generator: float

    @property
    def is_held(self) -> bool:
        is_quick = max(self.confirmed, self.seen) <= MOST_DELAY
        return is_quick and self.megabytes < MOST_MEGABYTES and not self.failures


class Cluster:
    def __init__(self, site: Site, size: int) -> None:
        self._site = site
        self.trainers = [Trainer(number) for number in range(size)]
        self._sidecars = [
            Sidecar(each, Connection(site.port, site.tokens[each.team])) for each in self.trainers
        ]
        self._readers = [
            Reader(Client(site.port, site.tokens[name])) for name in [*TEAMS, EVERYONE, EVERYONE]
        ]
        self._witness = Client(site.port, site.tokens[EVERYONE], connections=20)
        self._confirmed: list[float] = []
        self._seen: list[float] = []
        self._measured_from = self._measured_until = math.inf
        self._tasks = asyncio.TaskGroup()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        waiting = iter(self._sidecars)
        await asyncio.gather(*(_catch_up(waiting) for _ in range(_CATCHING_UP)))
        self._site.settle()
        started = time.monotonic()
        for trainer in self.trainers:
            trainer.started = started
        others = asyncio.all_tasks()
        async with self._tasks:
            for sidecar in self._sidecars:
                self._tasks.create_task(sidecar.follow(self._note_stored))
            for reader in self._readers:
                self._tasks.create_task(reader.poll())
            await asyncio.sleep(_WARM_UP)
            yield
            for task in asyncio.all_tasks() - others:
                task.cancel()
        for connection in (sidecar.connection for sidecar in self._sidecars):
            connection.close()
        for client in [self._witness, *(reader.client for reader in self._readers)]:
            client.close()

    async def measure(self) -> Figures:
        """It ends early once too many steps are late. A step that is not confirmed by the end is late."""
        for reader in self._readers:
            reader.polls.clear()
        before, began = self._cpu(), time.monotonic()
        self._measured_from, self._measured_until = began, began + _SECONDS
        while time.monotonic() < self._measured_until + MOST_DELAY and not self._is_hopeless():
            await asyncio.sleep(1)
        ended = time.monotonic()
        cores = [(now - then) / (ended - began) for now, then in zip(self._cpu(), before, strict=True)]
        self._measured_until = min(self._measured_until, ended - MOST_DELAY)
        for sidecar in self._sidecars:
            trainer = sidecar.trainer
            self._confirmed += self._delays(trainer, range(sidecar.stored + 1, trainer.step_at(ended) + 1))
        self._measured_from = math.inf
        polls = [seconds for reader in self._readers for seconds in reader.polls]
        clients = [self._witness, *(reader.client for reader in self._readers)]
        failures = sum(each.failures for each in self._sidecars) + sum(each.failures for each in clients)
        p99 = [percentile(each or [math.inf], 99) for each in (self._confirmed, self._seen, polls)]
        return Figures(p99[0], p99[1], p99[2], failures, self._site.server.megabytes("VmHWM"), *cores)

    async def outlast(self, fault: Callable[[], None]) -> float:
        """The seconds from its start until every sidecar is on time again."""
        began = time.monotonic()
        await asyncio.to_thread(fault)
        await self._wait_until(lambda trainer: trainer.step_at(time.monotonic() - MOST_DELAY))
        return time.monotonic() - began

    async def finish(self) -> None:
        for trainer in self.trainers:
            trainer.last_step = trainer.step_at(time.monotonic() + 1)
        await self._wait_until(lambda trainer: trainer.last_step)

    async def _wait_until(self, step_of: Callable[[Trainer], float]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while any(sidecar.stored < step_of(sidecar.trainer) for sidecar in self._sidecars):
            require(time.monotonic() < deadline, f"The sidecars have not caught up in {_PATIENCE:.0f} s")
            await asyncio.sleep(0.25)

    def _cpu(self) -> list[float]:
        return [self._site.server.cpu(), self._site.database_cpu(), time.process_time()]

    def _is_hopeless(self) -> bool:
        return sum(delay > MOST_DELAY for delay in self._confirmed) > 0.05 * _SECONDS * len(self.trainers)

    def _delays(self, trainer: Trainer, steps: range) -> list[float]:
        now, times = time.monotonic(), map(trainer.written_at, steps)
        return [now - written for written in times if self._measured_from <= written < self._measured_until]

    def _note_stored(self, trainer: Trainer, steps: range) -> None:
        for delay in self._delays(trainer, steps):
            self._confirmed.append(delay)
            if random.random() < _QUERIES / len(self.trainers):
                self._tasks.create_task(self._look(trainer, steps[-1], time.monotonic() - delay))

    async def _look(self, trainer: Trainer, step: int, written_at: float) -> None:
        """It is late until it is answered."""
        place = len(self._seen)
        self._seen.append(math.inf)
        try:
            reply = await self._witness.get("latest", source=trainer.source, run=RUN, tag=random.choice(TAGS))
        except Unanswered:
            return
        require(json.loads(reply)["latest"][0]["step"] >= step, "A query does not see a confirmed point")
        self._seen[place] = time.monotonic() - written_at


async def _catch_up(sidecars: Iterator[Sidecar]) -> None:
    for sidecar in sidecars:
        await sidecar.catch_up()
