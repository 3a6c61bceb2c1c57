"""A watcher's threads, and the word to stop that reaches its main thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

import structlog

from tbwatch.common.pulse import Pulse
from tbwatch.errors import StateError

log = structlog.get_logger()


class Part(Protocol):
    """A scanner, a source's readers or a writer."""

    pulse: Pulse

    def run(self) -> None: ...

    def stop(self) -> None: ...


class Threads:
    def __init__(self) -> None:
        self.was_interrupted = self.is_aborted = self.has_crashed = False
        self._parts: dict[Part, threading.Thread] = {}
        self._ended: set[Part] = set()
        self._wake: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, safe in a signal handler.

    def interrupt(self, *, at_once: bool = False) -> None:
        """End, and unless `at_once` let a daemon drain first. For signal handlers."""
        self.was_interrupted = True
        self.is_aborted |= at_once
        self.wake()

    def wake(self) -> None:
        self._wake.put(None)

    def start(self, *parts: Part) -> None:
        for part in parts:
            self._parts[part] = threading.Thread(target=self._run, args=[part], daemon=True)
            self._parts[part].start()

    def spawn(self, function: Callable[[], None]) -> None:
        threading.Thread(target=self.guard, args=[function], daemon=True).start()

    def has_ended(self, part: Part) -> bool:
        return part in self._ended

    def sleep(self, seconds: float) -> None:
        """Or until a signal comes or a part ends."""
        with suppress(Empty):
            self._wake.get(timeout=seconds)

    def stop(self, within: float, may_hang: Callable[[Part], bool]) -> bool:
        """True if all have ended. None that is left can move a cursor too far."""
        for part in self._parts:
            part.stop()
        deadline = time.monotonic() + within
        for part, thread in self._parts.items():
            if not may_hang(part):
                thread.join(deadline - time.monotonic())
        return self._ended.issuperset(self._parts)

    def guard(self, function: Callable[[], None]) -> None:
        """A thread that dies takes the process with it, since nobody would notice the silence."""
        try:
            return function()
        except StateError as error:
            if not self.has_crashed:
                log.error("state_failing", message=str(error))
        except BaseException:
            log.exception(
                "crashed", message="This is a bug in tbwatch. Its cursors are safe: start it again."
            )
        self.has_crashed = True
        return self.wake()

    def _run(self, part: Part) -> None:
        self.guard(part.run)
        part.pulse.rest()
        self._ended.add(part)
        self.wake()
