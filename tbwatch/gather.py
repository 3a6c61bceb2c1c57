"""Reads the next parcel for a sink: a quantum from the live runs, then one from the backlog."""

import math
import random
import time
from dataclasses import dataclass, field

from tbwatch import findings
from tbwatch.backlog import Backlog, Run
from tbwatch.feed import Feed, Task
from tbwatch.model import Batch
from tbwatch.tail import Clock, Next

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
        self.is_finishing = False
        self.believe_at = math.inf  # From then on, damage need not settle.
        self._backlog = backlog
        self._once = once

    def gather(self) -> Parcel:
        parcel = Parcel()
        now = time.monotonic()
        for queue in self._backlog.queues(now):
            budget = _QUANTUM
            for run, task in queue:
                parcel.tasks[task] = run
                while budget > 0 and task.not_before <= now:
                    budget -= max(_LEAST_COST, self._advance(run, task, parcel))
                if budget <= 0:
                    break
        return parcel

    def _advance(self, run: Run, task: Task, parcel: Parcel) -> int:
        """Take one step in a file, and return about how many bytes that read."""
        feed, file = run.feed, task.file
        if run.declared is None:
            run.declared = feed.declared(file.run)
        clock = self._clock(feed, task)
        cost = min(feed.scanner.storage.window, file.size - task.cursor.offset)
        try:
            step, batch = feed.step(task, run.declared, clock)
            declared = step.decoded.declared if step.decoded else set()
            left_out = list(feed.left_out(declared, file, run.tasks)) if declared else []
        except OSError as error:
            self._postpone(feed, task, error, clock.now)
            return 0
        parcel.batches += filter(None, (batch, *left_out))
        parcel.declared += [(feed.id, file.run, tag) for tag in declared]
        run.declared |= declared
        if not task.doubt:
            task.doubted_since = clock.now
        task.cursor, task.doubt, task.failures = step.cursor, step.doubt, 0
        if step.next is Next.REST:
            self._rest(feed, task, clock)
        elif step.next is Next.WAIT:
            self._wait(feed, task, clock)
        elif task.goal < file.size and task.goal <= task.cursor.offset:
            task.goal, task.lap = file.size, task.lap + 1
        return cost

    def _clock(self, feed: Feed, task: Task) -> Clock:
        now = time.monotonic()
        settle = 0.0 if now >= self.believe_at else feed.scanner.settings.settle
        # A daemon has time to see for itself. A single pass trusts the store's clock.
        return Clock(now, settle, max(0.0, time.time() - task.file.modified) if self._once else 0.0)

    def _rest(self, feed: Feed, task: Task, clock: Clock) -> None:
        if task.size_before_shrink > max(task.file.size, task.cursor.offset):  # Cut off before it was read.
            if clock.now < task.shrank_at + clock.settle and not self.is_finishing:
                task.not_before = task.shrank_at + clock.settle  # A copy under way brings it back.
                return
            feed.note_gone(task, time.time())
        task.mark_done()

    def _wait(self, feed: Feed, task: Task, clock: Clock) -> None:
        feed.scanner.look(task.file.path)
        task.not_before = clock.now + max(_LOOK_AGAIN, feed.scanner.settings.interval)
        if task.doubt and not clock.believes(task.doubt):
            task.not_before = min(task.not_before, task.doubt.since + clock.settle, self.believe_at)
            # Someone waits for a single pass. A daemon speaks only of a file that never comes to rest.
            if self._once or clock.now > task.doubted_since + 2 * clock.settle:
                feed.scanner.reporter.report(
                    task.file.path, findings.settling(task.cursor.offset, clock.settle)
                )

    def _postpone(self, feed: Feed, task: Task, error: OSError, now: float) -> None:
        task.failures += 1
        delay = backoff(task.failures)
        # On whole seconds, so that a thousand failing files do not wake the worker a thousand times.
        task.not_before = now + delay if delay < 1 else math.ceil(now + delay)
        if not isinstance(error, FileNotFoundError):
            feed.scanner.reporter.read_failed(task.file.path, error)
        elif feed.scanner.inventory.snapshot.get(task.file.path):
            feed.scanner.look(task.file.path)  # Only the scanner declares a file gone: it sees it return.
        else:
            feed.note_gone(task, time.time())
            task.mark_done()
