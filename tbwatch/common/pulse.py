"""Tells a thread that is hung from one that has nothing to do."""

import threading
import time

_this_thread = threading.local()


class Pulse:
    def __init__(self, name: str) -> None:
        self.name = name
        self._step_began: float | None = None

    def beat(self) -> None:
        """The thread's next step begins."""
        self._step_began, _this_thread.pulse = time.monotonic(), self

    def rest(self) -> None:
        self._step_began = None

    def wait(self, wake: threading.Event, seconds: float) -> None:
        """Rest until woken, or for that long."""
        self.rest()
        wake.wait(min(seconds, threading.TIMEOUT_MAX))
        wake.clear()
        self.beat()

    def stuck_for(self) -> float:
        began = self._step_began
        return 0.0 if began is None else time.monotonic() - began


def still_working() -> None:
    """From deep in a step that takes long and is getting on."""
    if pulse := getattr(_this_thread, "pulse", None):
        pulse.beat()


def pause(seconds: float) -> None:
    """Wait on purpose, in a step that is not stuck."""
    if pulse := getattr(_this_thread, "pulse", None):
        pulse.rest()
    time.sleep(seconds)
    still_working()
