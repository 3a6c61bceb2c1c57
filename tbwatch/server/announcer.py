"""`serve --notify`: gives up watchers that have vanished, and hands the store's notices to the notifier."""

import heapq
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog
from prometheus_client import Metric

from tbwatch.database import outbox, reports
from tbwatch.database.connection import Connection
from tbwatch.notify.notifier import Notifier
from tbwatch.notify.recipients import Recipient
from tbwatch.server.keyring import Audience, Keyring
from tbwatch.server.pool import Pool, Unavailable
from tbwatch.server.scope import EVERYTHING, Scope
from tbwatch.verdict import Notice

log = structlog.get_logger()

T = TypeVar("T")

_EVERY, _AFTER_FAULT = 0.5, 2.0
_STALL = 5.0  # A longer gap between two looks is an outage, as when the machine slept.
_LONGEST_BACKOFF = 30.0  # Of a watcher whose sink is failing.
_TIME_TO_FINISH = 5.0
_GIVEN_UP_AT_ONCE = 200  # Years of ended watchers may wait for the first recipient, and its news must not.


class Announcer:
    """It is also the notifier's outbox."""

    def __init__(
        self,
        pool: Pool,
        recipients: Sequence[Recipient],
        keyring: Keyring,
        events: frozenset[str],
        sender: str,
    ) -> None:
        """`sender` tells this server from others, and lets it go on at once after a restart."""
        self._pool, self._keyring, self._sender = pool, keyring, sender
        self._for_all = {recipient.key: Audience(recipient, EVERYTHING) for recipient in recipients}
        self._notifier = Notifier(recipients, events, self)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="announcer", daemon=True)
        self._looked_at = self._up_since = 0.0  # By the database's clock.
        self._faults = -1

    def start(self) -> None:
        """What happens from now on is told."""
        self._try_look()
        self._thread.start()

    def finish(self) -> None:
        deadline = time.monotonic() + _TIME_TO_FINISH
        self._stopping.set()
        self._thread.join(_TIME_TO_FINISH)
        self._notifier.finish(max(deadline - time.monotonic(), 0))
        if time.monotonic() < deadline:  # Else a message may be on its way.
            with suppress(Unavailable):
                self._use(lambda db: outbox.give_way(db, self._sender))

    def collect(self) -> Iterator[Metric]:
        return self._notifier.collect()

    def waiting(self, recipient: str, limit: int) -> list[tuple[int, str]]:
        return self._use(lambda db: outbox.waiting(db, recipient, self._sender, limit), "read")

    def replace(self, recipient: str, numbers: Sequence[int], item: str | None) -> None:
        self._use(lambda db: outbox.replace(db, recipient, numbers, item))

    def _use(self, work: Callable[[Connection], T], verb: str = "keep notifications in") -> T:
        return self._pool.run(verb, work)

    def _run(self) -> None:
        while not self._stopping.wait(_EVERY):
            self._try_look()
        self._try_look()

    def _try_look(self) -> None:
        try:
            self._look()
        except Unavailable:
            self._stopping.wait(_AFTER_FAULT)  # The pool has logged it.
        except Exception:
            log.exception("announcer_failed", message="Cannot look for news. This is a bug in tbwatch.")
            self._stopping.wait(_LONGEST_BACKOFF)

    def _look(self) -> None:
        audiences = {**self._keyring.audiences, **self._for_all}
        self._notifier.keep_to([each.recipient for each in audiences.values()])

        def read(db: Connection) -> tuple[float, list[reports.Overdue], list[outbox.Queue | None]]:
            with db.reading():
                return (
                    (now := db.now()),
                    reports.overdue(db, now) if audiences else [],
                    [outbox.look(db, k, now) for k in audiences],
                )

        now, overdue, queues = self._use(read, "read")
        if self._faults != self._pool.faults or not 0 <= now - self._looked_at < _STALL:
            self._up_since, self._faults = now, self._pool.faults
        since, self._looked_at = self._looked_at or now, now
        for (key, audience), queue in zip(audiences.items(), queues, strict=True):
            self._serve(key, audience.scope, queue, since)
        gone = (late for late in overdue if now > self._up_since + self._time_to_return(late))
        for late in heapq.nlargest(_GIVEN_UP_AT_ONCE, gone, key=lambda late: late.valid_until):
            self._use(partial(reports.give_up, late=late))

    def _time_to_return(self, late: reports.Overdue) -> float:
        """After an outage. A watcher that failed to report waits for up to as long as that has lasted."""
        outage = self._up_since - (late.valid_until - late.valid_for)
        return max(late.valid_for, min(2 * outage, _LONGEST_BACKOFF + _STALL))

    def _serve(self, key: str, scope: Scope, queue: outbox.Queue | None, since: float) -> None:
        def items(notices: list[Notice]) -> list[str]:
            return self._notifier.wanted(notice for notice in notices if scope.admits(notice.source))

        has_new = False
        if not queue or queue.has_unread:
            has_new = self._use(lambda db: outbox.collect(db, key, since, items))
        if queue and (has_new or queue.has_items) and queue.sender in (None, self._sender):
            if queue.must_renew:
                self._use(lambda db: outbox.take_turn(db, key, self._sender))
            self._notifier.wake(key)
