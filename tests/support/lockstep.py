"""A daemon in this process, whose threads run one at a time on a clock that only the test moves.

All that it knows of tbwatch's inside: the constructors, `run`, `finish` and `stop`, that a thread waits
only in `pulse.wait`, and that a module reads the clock through its name `time`.
"""

import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from enum import Enum
from types import SimpleNamespace
from unittest.mock import patch

from tbwatch.config.settings import Settings, SinkSettings, SourceSettings
from tbwatch.deliver.worker import Worker
from tbwatch.scan.scanner import Scanner, open_source
from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.parquet import ParquetSink
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.sql import SqliteSink
from tbwatch.state import State
from tbwatch.storage.location import resolve_directory
from tbwatch.telemetry.metrics import Metrics
from tests.support.events import EPOCH
from tests.support.process import TIMEOUT

SINKS = {"sqlite": SqliteSink, "jsonl": JsonlSink, "parquet": ParquetSink}
LONGEST_PAUSE = 31.0  # Over a rescan and the longest backoff.
SETTLE = 100_000.0  # No sum of such pauses reaches it.

_WINDOW = 200  # A few records.
_NO_WATCH = SimpleNamespace(renew=lambda: False, close=lambda: None)


class Fault(Enum):
    FAILS_BEFORE_STORING = 1
    FAILS_AFTER_STORING = 2
    CRASHES_BEFORE_STORING = 3
    CRASHES_AFTER_STORING = 4


class Killed(BaseException):
    """Unwinds a thread past every handler that could still store or commit."""


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __getattr__(self, name):
        return getattr(time, name)

    def monotonic(self):
        return self.now

    def time(self):
        return EPOCH + self.now

    @contextmanager
    def installed(self):
        with ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                if name.startswith("tbwatch.") and vars(module).get("time") is time:
                    patches.enter_context(patch.object(module, "time", self))
            yield self


class Turns:
    """A scanner's or a worker's thread, which runs from one wait to the next when it is told to."""

    def __init__(self, part, clock):
        self.part, self.has_ended = part, False
        self._clock, self._due, self._wake = clock, 0.0, threading.Event()
        self._go, self._done = threading.Semaphore(0), threading.Semaphore(0)
        self._is_killed, self._error = False, None
        part.pulse.wait = self._wait
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def is_due(self):
        return not self.has_ended and (self._wake.is_set() or self._clock.now >= self._due)

    def take(self):
        self._clock.now += 1e-4
        self._go.release()
        assert self._done.acquire(timeout=TIMEOUT), "a thread waits elsewhere than in pulse.wait"
        if self._error:
            raise self._error

    def kill(self):
        self._is_killed = True
        if not self.has_ended:
            self._go.release()
            assert self._done.acquire(timeout=TIMEOUT)

    def _run(self):
        try:
            self._await_turn()
            self.part.run()
        except BaseException as error:
            self._error = error
        self.has_ended = True
        self._done.release()

    def _wait(self, wake, seconds):
        self._wake, self._due = wake, self._clock.now + seconds
        self._done.release()
        self._await_turn()
        wake.clear()

    def _await_turn(self):
        self._go.acquire()
        if self._is_killed:
            raise Killed


class Daemon:
    """Reads `directory/logs` into a file or directory named after each sink. `faults` is by sink."""

    def __init__(self, directory, clock, faults):
        self._clock = clock
        location = resolve_directory(str(directory / "logs"), {})
        source = SourceSettings(location, "logs", settle=SETTLE, forget_after=1000 * SETTLE)
        sinks = [SinkSettings(kind, str(directory / kind), kind) for kind in SINKS]
        settings = Settings([source], sinks, str(directory / "state"), state_given=True, listen=None)
        with ExitStack() as resources:
            state, metrics = resources.enter_context(closing(State(settings.state))), Metrics()
            storage = open_source(source, metrics)
            storage.window, storage.watch = _WINDOW, lambda _: _NO_WATCH
            scanner = Scanner(source, storage, state, metrics, once=False, patience=0)
            workers = [
                Worker(_faulty_sink(sink, directory, faults), sink, settings, [scanner], state, metrics)
                for sink in sinks
            ]
            self._scanner, *self._workers = (Turns(part, clock) for part in (scanner, *workers))
            for turns in (self._scanner, *self._workers):
                resources.callback(turns.kill)
            self.kill = resources.pop_all().close

    def scan(self):
        """The workers are busy, so what this lists may be out of date when they read it."""
        self._run(LONGEST_PAUSE, [self._scanner])

    def look(self, pause=LONGEST_PAUSE):
        """A poll, and then a rescan. Raises Killed if a sink crashes."""
        for seconds in (0.2, pause):
            self._run(seconds, [*self._workers, self._scanner])

    def drain(self):
        """As after SIGTERM. Returns the sinks that claim to have everything."""
        self._scanner.part.finish()
        self._run(0, [self._scanner])
        for turns in self._workers:
            turns.part.finish(patience=0.0)
        for _ in range(5):
            self._run(1.1, [*self._workers, self._scanner])
        return {turns.part.name for turns in self._workers if turns.has_ended and turns.part.is_complete}

    def _run(self, seconds, threads):
        self._clock.now += seconds
        for _ in range(100):
            if not (due := [turns for turns in threads if turns.is_due]):
                return
            for turns in due:
                turns.take()
        raise AssertionError("tbwatch never comes to rest")


def _faulty_sink(settings, directory, faults):
    options = {"write_every": SETTLE / 2} if settings.kind == "parquet" else {}
    context = SinkContext(target=settings.target, options=options, once=False, state_dir=directory / "state")
    sink = SINKS[settings.kind](context)
    store = sink.write

    def write(batches):
        fault = faults.get(settings.kind)
        if fault is None:
            return store(batches)
        if fault in (Fault.FAILS_AFTER_STORING, Fault.CRASHES_AFTER_STORING):
            store(batches)
        if fault in (Fault.FAILS_BEFORE_STORING, Fault.FAILS_AFTER_STORING):
            raise ConnectionError("503 Service Unavailable")
        del faults[settings.kind]
        raise Killed

    sink.write = write
    return sink
