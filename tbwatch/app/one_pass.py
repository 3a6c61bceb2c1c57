"""One pass: list every source a last time, deliver what was listed, and say how that went."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import structlog

from tbwatch.app.ending import Result
from tbwatch.app.watcher import Watcher
from tbwatch.deliver.delivery import Delivery
from tbwatch.deliver.writer import Writer
from tbwatch.scan.scanner import Scanner

log = structlog.get_logger()

GRACE_WHEN_DOWN = 3.0  # What was failing before the signal does not hold up the drain.


class Limits(NamedTuple):
    """On the monotonic clock. The seconds are as `Delivery.finish` takes them."""

    patience: float
    grace: float
    believe_at: float = math.inf
    end_at: float = math.inf
    listed_at: Mapping[Scanner, float] = {}


def start_delivery(watcher: Watcher) -> Delivery:
    delivery = Delivery(watcher.settings, watcher.scanners, watcher.accounts, watcher.threads.spawn)
    watcher.start(*delivery.writers, *delivery.readers)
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

    list_last(watcher, limits.listed_at)
    if not watcher.is_cut_short:
        delivery.finish(limits.patience, limits.believe_at, limits.grace)
        watcher.wait(lambda: all(map(has_ended, delivery.writers)) or time.monotonic() >= limits.end_at)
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
