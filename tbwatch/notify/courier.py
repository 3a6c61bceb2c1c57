"""The thread of one recipient. It seals what waits, and sends each message until it has arrived."""

import math
import threading
import time
from collections import deque
from contextlib import suppress

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.common.secrets import blanked
from tbwatch.errors import RemoteError, explain
from tbwatch.notify.channel import Unwanted, may_be_for_content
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
_BARE_EVERY = 20  # Tries, while it is not clear whether the message is at fault.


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
        # Not read again, since a second server on the same store may have put its own in their place.
        self._sealed: deque[tuple[int, Message]] = deque()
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
        with suppress(_GivenUp):
            while not self.is_done and time.monotonic() < self._deadline:
                self._wake.clear()
                try:
                    self._step()
                except Exception as error:
                    self._outbox_failed(error)

    def _outbox_failed(self, error: Exception) -> None:
        self._outbox_failures += 1
        if self._outbox_failures == 1:
            name, cause = self.recipient.name, blanked(explain(error), ())
            message = f"Cannot use the messages that wait for {name}: {cause}"
            log.error("notify_failing", message=message, recipient=name)
        self._pause(backoff(self._outbox_failures))

    def _step(self) -> None:
        if self._to_remove:
            self._outbox.replace(self.recipient.key, self._to_remove, None)
            self._to_remove = []
        if self._sealed:
            number, message = self._sealed.popleft()
            self._deliver(message)
            self._to_remove.append(number)
            return
        is_finishing = self._finishing.is_set()  # First, so that the last look misses nothing.
        notices = self._read()
        if not self._sealed:
            self._seal(list(notices), list(notices.values()), is_finishing)
        if self._outbox_failures and (self._sealed or not notices):
            self._outbox_failures = 0
            log.info("notify_recovered", recipient=self.recipient.name)
        if self._sealed or self._to_remove:
            return
        if notices:
            self._finishing.wait(GATHER)
        elif is_finishing:
            self.is_done = True
        else:
            self._wake.wait(_LOOK_EVERY)

    def _read(self) -> dict[int, Notice]:
        notices = {}
        for number, item in self._outbox.waiting(self.recipient.key, MOST_READ):
            if isinstance(content := from_item(item), Notice):
                notices[number] = content
            elif content:
                self._sealed.append((number, content))
            else:
                self._dropped("it was damaged while it waited.", item[:1000])
                self._to_remove.append(number)
        return notices

    def _seal(self, numbers: list[int], notices: list[Notice], is_finishing: bool) -> None:
        for group in self._pace.groups(notices, time.monotonic(), is_finishing=is_finishing):
            message = message_of(notices[group])
            self._outbox.replace(self.recipient.key, numbers[group], as_item(message))
            self._sealed.append((numbers[group][0], message))

    def _deliver(self, message: Message) -> None:
        """Returns once it has arrived, or has been logged in its place."""
        name, tries, unwanted = self.recipient.name, 0, 0
        while True:
            was_finishing = self._finishing.is_set()
            if not (error := self._try(message)):
                return
            tries, unwanted = tries + 1, unwanted + isinstance(error, Unwanted)
            if unwanted >= _MOST_UNWANTED or (tries % _BARE_EVERY == 0 and may_be_for_content(error)):
                if not (error := self._try(bare(message))):
                    cut = f"{name} refused a message, and took a shorter one in its place."
                    log.warning("notification_cut", message=cut, recipient=name, text=message["text"])
                    return
                if unwanted >= _MOST_UNWANTED and isinstance(error, Unwanted):
                    self._dropped(str(error), message["text"])
                    return
            if was_finishing and not (error.may_pass or isinstance(error, Unwanted)):
                raise _GivenUp
            self._pause(backoff(tries), error.retry_after)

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
            until = began + max(min(seconds, _LONGEST_BACKOFF_AT_END), asked_for)
            if until >= self._deadline:
                raise _GivenUp
            time.sleep(max(until - time.monotonic(), 0))

    def _dropped(self, cause: str, text: str) -> None:
        message = f"A message for {self.recipient.name} is given up: {cause}"
        log.error("notification_dropped", message=message, recipient=self.recipient.name, text=text)


class _GivenUp(BaseException):
    """Ends the thread, at the end. What is left waits for the next start."""
