"""Reads the next parcel for a sink: a quantum from the live runs, then one from the backlog."""

import math
import random
import time
from dataclasses import dataclass, field

import structlog

from tbwatch.backlog import Backlog, Run
from tbwatch.feed import Task
from tbwatch.model import Batch
from tbwatch.tail import Clock, Next

log = structlog.get_logger()

_QUANTUM = 1 << 20
_LEAST_COST = 4096  # Of a step, however few bytes it reads.
_LOOK_AGAIN = 0.25
_FIRST_RETRY, _LAST_RETRY = 0.1, 30.0


@dataclass
class Parcel:
    """Points, and the progress that may be committed once the sink has stored them."""

    batches: list[Batch] = field(default_factory=list)
    tasks: dict[Task, Run] = field(default_factory=dict)
    declared: list[tuple[int, str, str]] = field(default_factory=list)


def backoff(failures: int) -> float:
    return min(_FIRST_RETRY * 2.0 ** min(failures - 1, 20), _LAST_RETRY) * random.uniform(0.5, 1)


class Gatherer:
    def __init__(self, backlog: Backlog, *, once: bool) -> None:
        self.believe_at = math.inf  # From then on, damage need not settle.
        self._backlog = backlog
        self._once = once

    def gather(self) -> Parcel:
        parcel = Parcel()
        now = time.monotonic()
        for queue in self._backlog.queues():
            budget = _QUANTUM
            for run in queue:
                while budget > 0 and (task := run.next_task(now)):
                    parcel.tasks[task] = run
                    budget -= max(_LEAST_COST, self._advance(run, task, parcel))
                if budget <= 0:
                    break
        return parcel

    def _advance(self, run: Run, task: Task, parcel: Parcel) -> int:
        """Take one step in a file, and return about how many bytes that read."""
        feed, file = run.feed, task.file
        if run.declared is None:
            run.declared = feed.declared(file.run)
        clock = self._clock(run, task)
        cost = min(feed.scanner.storage.window, file.size - task.cursor.offset)
        try:
            step, batch = feed.step(task, run.declared, clock)
        except OSError as error:
            self._postpone(run, task, error, clock.now)
            return 0
        if batch:
            parcel.batches.append(batch)
        if step.decoded and step.decoded.declared:
            for waiting in feed.files_that_lacked(step.decoded.declared, file):
                parcel.tasks[self._backlog.rewind(run, waiting)] = run
            run.declared |= step.decoded.declared
            parcel.declared += [(feed.id, file.run, tag) for tag in step.decoded.declared]
        if self._once and step.next is Next.WAIT and step.doubt and not task.doubt:
            self._announce_wait(run, task)
        task.cursor, task.doubt, task.failures = step.cursor, step.doubt, 0
        if step.next is Next.REST:
            task.not_before = math.inf
        elif step.next is Next.WAIT:
            feed.scanner.look(file.path)
            task.not_before = clock.now + max(_LOOK_AGAIN, feed.scanner.settings.interval)
            if step.doubt and not clock.believes(step.doubt):
                task.not_before = min(task.not_before, step.doubt.since + clock.settle, self.believe_at)
        elif task.goal < file.size and task.goal <= task.cursor.offset:
            task.goal, task.lap = file.size, task.lap + 1
        return cost

    def _clock(self, run: Run, task: Task) -> Clock:
        now = time.monotonic()
        settle = 0.0 if now >= self.believe_at else run.feed.scanner.settings.settle
        # A daemon has time to see for itself. A single pass trusts the store's clock.
        return Clock(now, settle, max(0.0, time.time() - task.file.modified) if self._once else 0.0)

    def _postpone(self, run: Run, task: Task, error: OSError, now: float) -> None:
        scanner, path = run.feed.scanner, task.file.path
        task.failures += 1
        task.not_before = now + backoff(task.failures)
        if not isinstance(error, FileNotFoundError):
            scanner.reporter.read_failed(path, error)
        elif scanner.inventory.snapshot.get(path):
            scanner.look(path)  # Only the scanner declares a file gone, since only it would see it return.
        else:
            run.feed.note_gone(task, time.time())
            task.not_before = math.inf

    def _announce_wait(self, run: Run, task: Task) -> None:
        scanner = run.feed.scanner
        log.info(
            "settling",
            message=f"The file is damaged or has shrunk, and changed lately. Waiting up to "
            f"{scanner.settings.settle:g}s (--settle) in case it is still being written.",
            source=scanner.settings.name,
            file=scanner.storage.locate(task.file.path),
        )
