"""What a watcher or a server uses to tell people. Nothing here waits for a recipient but `finish`."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import structlog
from prometheus_client import Metric

from tbwatch.common.background import in_background
from tbwatch.common.text import counted
from tbwatch.notify.courier import MOST_READ, Courier
from tbwatch.notify.messages import as_item
from tbwatch.notify.outbox import Outbox
from tbwatch.notify.recipients import Recipient
from tbwatch.verdict import Notice

log = structlog.get_logger()

_TIME_TO_COUNT = 0.5


class RecipientStatus(NamedTuple):
    name: str
    is_up: bool  # Also before the first try.
    sent: int  # Messages, of which a digest is one.


class Notifier:
    def __init__(self, recipients: Sequence[Recipient], events: frozenset[str], outbox: Outbox) -> None:
        self._couriers = [Courier(recipient, outbox) for recipient in recipients]
        self._events = events
        self._outbox = outbox

    def items(self, notices: Iterable[Notice]) -> list[tuple[str, str]]:
        """Rows of a recipient's key and an item, to be stored together with the verdicts that they tell."""
        wanted = self.wanted(notices)
        return [(courier.recipient.key, item) for courier in self._couriers for item in wanted]

    def wanted(self, notices: Iterable[Notice]) -> list[str]:
        return [as_item(notice) for notice in notices if notice.event in self._events]

    def keep_to(self, recipients: Sequence[Recipient]) -> None:
        """Starts those that are new. What waits for the others stays in the outbox."""
        had = {courier.recipient.key: courier for courier in self._couriers}
        self._couriers = [
            had.pop(each.key) if each.key in had else Courier(each, self._outbox) for each in recipients
        ]
        for courier in had.values():
            courier.finish(time.monotonic())
        self.start()

    def start(self) -> None:
        for courier in self._couriers:
            if courier.thread.ident is None:
                courier.thread.start()

    def wake(self, key: str | None = None) -> None:
        for courier in self._couriers:
            if key in (None, courier.recipient.key):
                courier.wake()

    def finish(self, timeout: float) -> bool:
        """Whether nothing is left. It does not wait for a recipient whose refusal will last."""
        deadline = time.monotonic() + min(timeout, threading.TIMEOUT_MAX / 2)
        for courier in self._couriers:
            courier.finish(deadline)
        self.start()
        for courier in self._couriers:
            courier.thread.join(max(deadline - time.monotonic(), 0))
        return not [courier for courier in self._couriers if not courier.is_done and self._log_left(courier)]

    def statuses(self) -> list[RecipientStatus]:
        return [RecipientStatus(each.recipient.name, each.is_up, each.sent) for each in self._couriers]

    def collect(self) -> Iterator[Metric]:
        up = Metric("tbwatch_notify_up", "0 while the recipient is failing.", "gauge")
        sent = Metric("tbwatch_notifications_sent", "Messages sent.", "counter")
        for status in self.statuses():
            up.add_sample(up.name, {"recipient": status.name}, status.is_up)
            sent.add_sample(f"{sent.name}_total", {"recipient": status.name}, status.sent)
        yield from (up, sent)

    def _log_left(self, courier: Courier) -> bool:
        name, what = courier.recipient.name, "whatever waits"
        looking = in_background(self._outbox.waiting, courier.recipient.key, MOST_READ)  # It may hang too.
        with suppress(Exception):
            if not (left := looking.result(_TIME_TO_COUNT)):
                return False
            what = counted(len(left), "message")
        message = f"Could not send {what} to {name}. The next start with that URL tries again."
        log.error("notifications_left", message=message, recipient=name)
        return True
