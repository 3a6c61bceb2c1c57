"""The thread of one recipient. It seals what waits, and sends each message until it has arrived."""

import math
import threading
import time

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.errors import RemoteError, explain
from tbwatch.notify.channel import Unwanted
from tbwatch.notify.messages import Message, as_item, bare, from_item, message_of
from tbwatch.notify.outbox import Outbox
from tbwatch.notify.pace import GATHER, Pace
from tbwatch.notify.recipients import Recipient
from tbwatch.verdict import Notice

log = structlog.get_logger()

MOST_READ = 10_000  # And so the most in one digest.
_LOOK_EVERY = 3.0
_LONGEST_BACKOFF_AT_END = 1.0
_MOST_UNWANTED = 3
_TRIES_TO_BARE = 20  # A server may choke on one message, and answer as if it were down.


class Courier:
    def __init__(self, recipient: Recipient, outbox: Outbox) -> None:
        self.recipient = recipient
        self.sent = 0
        self.is_done = False  # It ended because nothing was left.
        self.thread = threading.Thread(target=self._run, name=f"notify {recipient.name}", daemon=True)
        self._outbox = outbox
        self._pace = Pace()
        self._wake, self._finishing = threading.Event(), threading.Event()
        self._deadline = math.inf
        self._error: RemoteError | None = None
        self._outbox_failures = 0
        self._to_remove: list[int] = []  # Sent already, so a failing outbox must not have them sent again.

    @property
    def is_up(self) -> bool:
        return not (self._error or self._outbox_failures)

    def wake(self) -> None:
        self._wake.set()

    def finish(self, deadline: float) -> None:
        self._deadline = deadline
        self._finishing.set()
        self._wake.set()

    def _run(self) -> None:
        while not self.is_done and time.monotonic() < self._deadline:
            self._wake.clear()
            try:
                self._step()
            except _GivenUp:
                return
            except Exception as error:
                self._outbox_failures += 1
                if self._outbox_failures == 1:
                    message = f"Cannot use the messages that wait for {self.recipient.name}: {explain(error)}"
                    log.error("notify_failing", message=message, recipient=self.recipient.name)
                self._pause(backoff(self._outbox_failures))

    def _step(self) -> None:
        is_finishing = self._finishing.is_set()  # Before the look, so that the last look misses nothing.
        sealed, notices = self._read()
        if sealed:
            number, message = sealed[0]
            self._deliver(message)
            self._to_remove.append(number)
            return
        numbers, waiting = list(notices), list(notices.values())
        groups = self._pace.groups(waiting, time.monotonic(), is_finishing=is_finishing)
        for group in groups:
            self._outbox.replace(self.recipient.key, numbers[group], as_item(message_of(waiting[group])))
        if self._outbox_failures and (groups or not notices):
            self._outbox_failures = 0
            log.info("notify_recovered", recipient=self.recipient.name)
        if not notices and is_finishing:
            self.is_done = True
        elif not notices:
            self._wake.wait(_LOOK_EVERY)
        elif not groups:
            self._finishing.wait(GATHER)

    def _read(self) -> tuple[list[tuple[int, Message]], dict[int, Notice]]:
        if self._to_remove:
            self._outbox.replace(self.recipient.key, self._to_remove, None)
            self._to_remove = []
        sealed, notices = [], {}
        for number, item in self._outbox.waiting(self.recipient.key, MOST_READ):
            if isinstance(content := from_item(item), Notice):
                notices[number] = content
            elif content:
                sealed.append((number, content))
            else:
                self._dropped("it was damaged while it waited.", item[:1000])
                self._to_remove.append(number)
        return sealed, notices

    def _deliver(self, message: Message) -> None:
        """Returns once it has arrived, or has been logged in its place."""
        tries = unwanted = 0
        while True:
            was_finishing = self._finishing.is_set()
            if not (error := self._try(message)):
                return
            tries, unwanted = tries + 1, unwanted + isinstance(error, Unwanted)
            if unwanted >= _MOST_UNWANTED or not (tries % _TRIES_TO_BARE or error.retry_after):
                if not (error := self._try(bare(message))):
                    log.warning("notification_cut", recipient=self.recipient.name, text=message["text"])
                    return
                if unwanted >= _MOST_UNWANTED and isinstance(error, Unwanted):
                    self._dropped(str(error), message["text"])
                    return
            if was_finishing and not (error.may_pass or isinstance(error, Unwanted)):
                raise _GivenUp
            self._pause(backoff(tries), error.retry_after)
            if time.monotonic() + 0 >= self._deadline:
                raise _GivenUp

    def _try(self, message: Message) -> RemoteError | None:
        name = self.recipient.name
        try:
            self.recipient.send(message)
        except RemoteError as error:
            if not self._error or self._error.cause != error.cause:
                log.error("notify_failing", message=f"Cannot notify {name}: {error}", recipient=name)
            self._error = error
            return error
        if self._error:
            log.info("notify_recovered", recipient=name)
        self._error, self.sent = None, self.sent + 1
        return None

    def _pause(self, seconds: float, asked_for: float = 0) -> None:
        """The end cuts a backoff short, but not a pause that the recipient asked for."""
        began = time.monotonic()
        if self._finishing.wait(max(seconds, asked_for)):
            until = min(began + max(min(seconds, _LONGEST_BACKOFF_AT_END), asked_for), self._deadline)
            time.sleep(max(until - time.monotonic(), 0))

    def _dropped(self, cause: str, text: str) -> None:
        message = f"A message for {self.recipient.name} is given up: {cause}"
        log.error("notification_dropped", message=message, recipient=self.recipient.name, text=text)


class _GivenUp(Exception):
    """At the end. What is left waits for the next start."""
