"""One pass: list every source a last time, deliver what was listed, and say how that went."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import structlog

from tbwatch.app.ending import Result
from tbwatch.app.watcher import Watcher
from tbwatch.common.background import in_background
from tbwatch.deliver.delivery import Delivery
from tbwatch.deliver.writer import Writer
from tbwatch.scan.scanner import Scanner

log = structlog.get_logger()

GRACE_WHEN_DOWN = 3.0  # What was failing before the signal does not hold up the drain.

_LEAST_TIME_TO_TELL = 2.0


class Limits(NamedTuple):
    """On the monotonic clock. The seconds are as `Delivery.finish` takes them."""

    patience: float
    grace: float
    believe_at: float = math.inf
    end_at: float = math.inf
    listed_at: Mapping[Scanner, float] = {}
    judge_at: float = math.inf  # By what it has read until then.


def start_delivery(watcher: Watcher) -> Delivery:
    health = watcher.health
    delivery = Delivery(watcher.settings, watcher.scanners, watcher.accounts, watcher.threads.spawn, health)
    watcher.start(*delivery.all_writers, *delivery.readers, *([health.monitor] if health else []))
    return delivery


def once(watcher: Watcher) -> Result:
    """For --once, and for a job on a Dask worker."""
    settings, delivery = watcher.settings, start_delivery(watcher)
    watcher.serve()
    settle = max((source.settle for source in settings.sources), default=0)
    return one_pass(watcher, delivery, Limits(patience=settle, grace=settings.drain_timeout))


def one_pass(watcher: Watcher, delivery: Delivery, limits: Limits) -> Result:
    def has_ended(writer: Writer) -> bool:
        if watcher.settings.once:
            return writer.account.is_silent or watcher.threads.has_ended(writer)
        # A sink that has everything and no longer answers is like one that is down.
        if writer.pulse.stuck_for() > GRACE_WHEN_DOWN and writer.has_nothing_left:
            writer.account.is_complete = True
            return True
        return watcher.threads.has_ended(writer)

    def is_read() -> bool:
        """For the judge. Nobody waits for it once every sink has given up."""
        assert monitor
        assert delivery.health_writer
        has_given_up = all(writer.account.error and has_ended(writer) for writer in delivery.writers)
        is_late = time.monotonic() >= limits.judge_at or (has_given_up and not watcher.settings.notify)
        return is_late or (has_ended(delivery.health_writer) and not monitor.is_reading_configs)

    monitor = watcher.health and watcher.health.monitor
    if monitor:
        monitor.adjourn()
    list_last(watcher, limits.listed_at)
    if not watcher.is_cut_short:
        delivery.finish(limits.patience, limits.believe_at, limits.grace)
        if monitor:
            watcher.wait(is_read)
            watcher.threads.guard(lambda: monitor.conclude(is_final=watcher.is_final))
        watcher.wait(lambda: all(map(has_ended, delivery.writers)) or time.monotonic() >= limits.end_at)
    if monitor and monitor.notifier and not watcher.is_cut_short:
        left = min(limits.grace, limits.end_at - time.monotonic())
        finishing = in_background(monitor.notifier.finish, max(left, _LEAST_TIME_TO_TELL))
        finishing.add_done_callback(lambda _: watcher.threads.wake())
        watcher.wait(finishing.done)
    return watcher.end()


def list_last(watcher: Watcher, deadlines: Mapping[Scanner, float]) -> None:
    def is_over(scanner: Scanner) -> bool:
        return scanner.finished.is_set() or time.monotonic() >= deadlines.get(scanner, math.inf)

    for scanner in watcher.scanners:
        scanner.finish()
    watcher.wait(lambda: all(map(is_over, watcher.scanners)), tick=0.01)
    for scanner in deadlines:
        if not scanner.finished.is_set() and not watcher.threads.has_crashed:
            watcher.has_missed_a_scan = True  # If it ends now, the writers may have ended before it.
            message = f"The last listing did not end in time. {watcher.remedy}"
            log.error("scan_unfinished", message=message, source=scanner.settings.name)
