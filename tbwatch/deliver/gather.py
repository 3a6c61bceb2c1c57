"""Fills a parcel for a sink: a quantum from the live runs, then one from the backlog.

It never waits for a remote store. It asks for the next files' bytes, and uses those that have come.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from tbwatch import findings
from tbwatch.deliver.backlog import Backlog, Run
from tbwatch.deliver.feed import Feed
from tbwatch.deliver.parcel import Parcel
from tbwatch.deliver.retries import Retries
from tbwatch.deliver.task import Task
from tbwatch.storage.fetch import READ_AHEAD, Pending
from tbwatch.tail import Clock, Next

_QUANTUM = 1 << 20
_LEAST_COST = 4096  # Of a step, however few bytes it reads.
_LOOK_AGAIN = 0.25


@dataclass
class _Allowance:
    """What the live runs, or the backlog, may take in one parcel."""

    to_decode: int = _QUANTUM
    asked_for: Counter[Feed] = field(default_factory=Counter)

    def is_spent(self, feed: Feed) -> bool:
        return self.asked_for[feed] >= READ_AHEAD if feed.is_remote else self.to_decode <= 0


class Gatherer:
    def __init__(self, backlog: Backlog, *, once: bool, patience: float, wants_hparams: bool) -> None:
        self.is_finishing = False
        self.believe_at = math.inf  # From then on, damage need not settle.
        self.awaited: set[Feed] = set()  # Those with a read under way.
        self._backlog = backlog
        self._served: set[Run] = set()  # In this call of `gather`.
        self._once = once
        self._wants_hparams = wants_hparams
        self._retries = {
            feed: Retries(feed, partial(backlog.tasks, feed), patience) for feed in backlog.feeds
        }

    def gather(self, parcel: Parcel) -> bool:
        """Add to the parcel. False if there was nothing to read."""
        now = time.monotonic()
        self.awaited, self._served = set(), set()
        for queues in self._backlog.queues():
            allowance = _Allowance()
            for feed, runs in queues:
                self._serve(feed, runs, allowance, parcel, now)
        self._backlog.note_read(self._served)
        return bool(self._served)

    def finish(self, grace: float) -> None:
        """Everything that waits on a timer gets another try now."""
        self.is_finishing = True
        for task in self._backlog.tasks():
            if not task.is_done:
                task.not_before = 0.0
        for retries in self._retries.values():
            retries.finish(grace)

    def expects_more(self) -> bool:
        """Whether a read is under way or worth another try, in a store that has not failed for too long."""
        return any(
            time.monotonic() < retries.give_up_at and (feed in self.awaited or retries.may_heal)
            for feed, retries in self._retries.items()
        )

    def _serve(
        self, feed: Feed, runs: Iterable[Run], allowance: _Allowance, parcel: Parcel, now: float
    ) -> None:
        for run in runs:
            is_waiting = False  # For one file's bytes. The later files of its run wait with it.
            for task in run.ready(now):
                if allowance.is_spent(feed):
                    return
                while allowance.to_decode > 0 and task.not_before <= now and not is_waiting:
                    try:
                        allowance.to_decode -= max(_LEAST_COST, self._advance(run, task, parcel))
                        parcel.note_step(task, run, now)
                        self._served.add(run)
                    except Pending:
                        is_waiting = True
                if feed.is_remote and task.not_before <= now:
                    allowance.asked_for[feed] += feed.read_ahead(task)
                    self.awaited.add(feed)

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
            left_out = feed.left_out(declared, task, run.tasks) if declared else []
        except OSError as error:
            self._postpone(feed, task, error, clock.now)
            task.end_step(clock.now)
            return 0
        parcel.add(filter(None, (batch, *left_out)))
        if self._wants_hparams:
            parcel.hparams += feed.hparams(step, file)
        parcel.declared += [(feed.id, file.run, tag) for tag in declared]
        run.declared |= declared
        self._retries[feed].succeeded(task, clock.now)
        if not task.doubt:
            task.doubted_since = clock.now
        task.cursor, task.doubt = step.cursor, step.doubt
        if step.next is Next.REST:
            self._rest(feed, task, clock)
        elif step.next is Next.WAIT:
            self._wait(feed, task, clock)
        elif task.goal < file.size and task.goal <= task.cursor.offset:
            task.goal, task.lap = file.size, task.lap + 1
        task.end_step(clock.now)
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
        assert task.doubt
        feed.scanner.look(task.file.path)
        task.not_before = min(task.doubt.since + clock.settle, self.believe_at)
        if not feed.is_remote:  # NFS fills a hole with no other sign.
            task.not_before = min(
                task.not_before, clock.now + max(_LOOK_AGAIN, feed.scanner.settings.interval)
            )
        # Someone waits for a single pass. A daemon speaks only of a file that never comes to rest.
        if self._once or clock.now > task.doubted_since + 2 * clock.settle:
            feed.scanner.reporter.report(task.file.path, findings.settling(task.cursor.offset, clock.settle))

    def _postpone(self, feed: Feed, task: Task, error: OSError, now: float) -> None:
        if isinstance(error, FileNotFoundError) and not feed.scanner.inventory.snapshot.get(task.file.path):
            feed.note_gone(task, time.time())
            task.mark_done()
        else:
            self._retries[feed].failed(task, error, now)
