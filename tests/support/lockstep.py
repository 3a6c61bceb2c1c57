"""A watcher in this process, whose threads run one at a time on a clock that only the test moves.

All that it knows of tbwatch's inside: the constructors, `run` and `finish`, that a thread waits only in
`pulse.wait`, and that a module reads the clock through its name `time`.
"""

import math
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from enum import Enum
from types import SimpleNamespace
from unittest.mock import patch

from tbwatch.config.settings import Settings, SinkSettings, SourceSettings
from tbwatch.deliver.account import Account
from tbwatch.deliver.delivery import Delivery
from tbwatch.deliver.ledger import Ledger
from tbwatch.scan.scanner import Scanner
from tbwatch.scan.source import Source
from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.parquet import ParquetSink
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.sql import SqliteSink
from tbwatch.state import State
from tests.support.events import EPOCH
from tests.support.process import TIMEOUT

SINKS = {"sqlite": SqliteSink, "jsonl": JsonlSink, "parquet": ParquetSink}
LONGEST_PAUSE = 31.0  # Over a rescan and the longest backoff.
SETTLE = 100_000.0  # No sum of such pauses reaches it.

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
    """A part of the watcher, whose thread runs from one wait to the next when it is told to."""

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


class Lockstep:
    """Reads one source into `sinks`, which are by name."""

    def __init__(self, location, state_directory, sinks, clock, *, once=False, window=None, **options):
        self._clock = clock
        source = SourceSettings(
            location, "logs", **{"interval": 0.1, "settle": SETTLE, "forget_after": 1000 * SETTLE} | options
        )
        configured = [SinkSettings(name, sink.target, name) for name, sink in sinks.items()]
        settings = Settings([source], configured, "", state_given=True, listen=None, once=once)
        with ExitStack() as resources:
            self.state, source = resources.enter_context(closing(State(state_directory))), Source(source)
            self.storage = source.storage
            self.storage.window, self.storage.watch = window or self.storage.window, lambda _: _NO_WATCH
            self.storage.readers = 1
            self.scanner = Scanner(source, self.state, once=once, patience=0)
            self.accounts = {
                own.name: Account(sink, own, Ledger(sink, own, [self.scanner], self.state))
                for own, sink in zip(configured, sinks.values(), strict=True)
            }
            self._delivery = Delivery(settings, [self.scanner], list(self.accounts.values()), spawn=None)
            self._scanner = Turns(self.scanner, clock)
            self._others = [Turns(part, clock) for part in (*self._delivery.writers, *self._delivery.readers)]
            for turns in (self._scanner, *self._others):
                resources.callback(turns.kill)
            self.kill = resources.pop_all().close

    def status(self, sink):
        return self.accounts[sink].status(hung_after=math.inf)

    def stall(self, sink, seconds):
        """For a sink to call. The other threads go on meanwhile."""
        self.accounts[sink].pulse.wait(threading.Event(), seconds)

    def scan(self):
        """The readers are busy, so what this lists may be out of date when they read it."""
        self._run(LONGEST_PAUSE, [self._scanner])

    def look(self, pause=LONGEST_PAUSE):
        """A poll, and then a rescan. Raises Killed if a sink crashes."""
        for seconds in (0.2, pause):
            self._run(seconds, [*self._others, self._scanner])

    def drain(self, patience=0.0):
        """The last pass, as after SIGTERM. Returns the sinks that claim to have everything."""
        self.scanner.finish()
        self._run(0, [self._scanner])
        self._delivery.finish(patience, believe_at=math.inf, grace=0.0)
        for seconds in (1.1, patience, 0.5, 1.1, 1.1, 1.1):
            self._run(seconds, [*self._others, self._scanner])
        return {name for name, account in self.accounts.items() if account.is_complete}

    def _run(self, seconds, threads):
        self._clock.now += seconds
        for _ in range(2000):
            if not (due := [turns for turns in threads if turns.is_due]):
                return
            for turns in due:
                turns.take()
        raise AssertionError("tbwatch never comes to rest")


def faulty_sinks(directory, faults):
    """Each writes to a file or directory of its name. `faults` is by sink."""
    return {kind: _faulty_sink(kind, directory, faults) for kind in SINKS}


def _faulty_sink(kind, directory, faults):
    options = {"write_every": SETTLE / 2} if kind == "parquet" else {}
    context = SinkContext(
        target=str(directory / kind), options=options, once=False, state_dir=directory / "state"
    )
    sink = SINKS[kind](context)
    sink.write_renames = None  # The model owes each point under every name that its run has had.
    store = sink.write

    def write(batches):
        fault = faults.get(kind)
        if fault is None:
            return store(batches)
        if fault in (Fault.FAILS_AFTER_STORING, Fault.CRASHES_AFTER_STORING):
            store(batches)
        if fault in (Fault.FAILS_BEFORE_STORING, Fault.FAILS_AFTER_STORING):
            raise ConnectionError("503 Service Unavailable")
        del faults[kind]
        raise Killed

    sink.write = write
    return sink
