"""The wiring: a thread per source and per sink, from the start to the drain."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import compress
from queue import Empty, SimpleQueue

import structlog

from tbwatch.common.text import byte_size, counted
from tbwatch.config.settings import Settings, SourceSettings
from tbwatch.decode import load_decoder
from tbwatch.deliver.worker import Worker
from tbwatch.errors import ConfigError, Exit, StateError
from tbwatch.scan.scanner import Scanner, open_source
from tbwatch.sinks import make_sinks
from tbwatch.sinks.protocol import STANDARD_OUTPUT, ReaderGone
from tbwatch.state import State
from tbwatch.status.recorder import Recorder
from tbwatch.storage.protocol import Storage
from tbwatch.telemetry import systemd
from tbwatch.telemetry.endpoints import Endpoints
from tbwatch.telemetry.metrics import Exporter, Metrics
from tbwatch.version import __version__

log = structlog.get_logger()

_TICK = 0.1
_READY_WITHIN = 1.0  # A slow listing or a hung sink does not keep a sidecar from being ready.
_STOP_WITHIN = 2.0
_GRACE_WHEN_DOWN = 3.0  # A store that was failing before the signal does not hold up the drain.


class App:
    def __init__(
        self,
        settings: Settings,
        state: State | None = None,
        open_source: Callable[[SourceSettings, Metrics], Storage] = open_source,
    ) -> None:
        """Raises ConfigError or StateError. A `state` that is given stays the caller's to close."""
        self._settings = settings
        self._wake: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, safe in a signal handler.
        self.was_interrupted = False
        self._is_aborted = self.crashed = self._missed_a_scan = False
        self._ended: set[Scanner | Worker] = set()
        sinks = make_sinks(settings)
        self.writes_to_standard_output = any(sink.target == STANDARD_OUTPUT for sink in sinks)
        stateless = settings.once and not settings.state_given
        remembers = [not (stateless and sink.target == STANDARD_OUTPUT) for sink in sinks]
        metrics = Metrics()
        sources = [(source, open_source(source, metrics)) for source in settings.sources]
        with ExitStack() as resources:
            directory = settings.state if any(remembers) and state is None else None
            state = self._state = state or resources.enter_context(closing(State(directory)))
            self._endpoints = Endpoints(settings.listen, metrics.registry) if settings.listen else None
            self.scanners = [
                Scanner(source, storage, state, metrics, once=settings.once, patience=settings.drain_timeout)
                for source, storage in sources
            ]
            self.workers = []
            for sink, sink_settings, remember in zip(sinks, settings.sinks, remembers, strict=True):
                own_state = state if remember else resources.enter_context(closing(State(None)))
                self.workers.append(Worker(sink, sink_settings, settings, self.scanners, own_state, metrics))
                if isinstance(sink, Exporter):
                    metrics.registry.register(sink)
                    if not settings.listen:
                        message = "With no --listen, its values are only kept for a later daemon to serve."
                        log.info("not_served", message=message, sink=sink_settings.name)
            recorded = list(compress(zip(self.workers, settings.sinks, strict=True), remembers))
            self._recorder = (
                Recorder(directory, self.scanners, recorded, metrics, once=settings.once)
                if directory
                else None
            )
            self._resources = resources.pop_all()
        self._parts = self._threaded_parts()
        self._threads = [threading.Thread(target=self._guard, args=(p,), daemon=True) for p in self._parts]

    @property
    def reader_left(self) -> bool:
        return any(isinstance(worker.outlet.error, ReaderGone) for worker in self.workers)

    def interrupt(self, *, at_once: bool = False) -> None:
        """End, and unless `at_once` let a daemon drain first. For signal handlers."""
        self.was_interrupted = True
        self._is_aborted |= at_once
        self._wake.put(None)

    def run(self, on_tick: Callable[[], None] = lambda: None) -> Exit:
        for thread in self._threads:
            thread.start()
        systemd.start_watchdog([part.pulse for part in self._parts])
        if self._settings.once:
            self._one_pass(on_tick)
        else:
            self._watch()
        self._stop()
        status = self._status()
        if self._recorder:
            self._recorder.stopped(int(status))
        if not self._settings.once:
            log.info("stopped", status=int(status))
        if not any(thread.is_alive() for thread in self._threads):  # Else one still uses the state.
            self._resources.close()
        return status

    def _threaded_parts(self) -> list[Scanner | Worker]:
        return [*self.scanners, *self.workers]

    def _one_pass(self, on_tick: Callable[[], None]) -> None:
        def should_stop() -> bool:
            on_tick()
            self._record()
            return self.was_interrupted or self.crashed

        self._serve()
        self._deliver_all(should_stop)

    def _deliver_all(self, should_stop: Callable[[], bool]) -> None:
        if self._await_listings(should_stop):
            for worker in self.workers:
                worker.finish(patience=max((source.settle for source in self._settings.sources), default=0))
            self._wait(lambda: should_stop() or self._workers_ended())

    def _await_listings(self, should_stop: Callable[[], bool]) -> bool:
        for scanner in self.scanners:
            while not scanner.finished.wait(_TICK):
                if should_stop():
                    return False
        return True

    def _watch(self) -> None:
        deadline = time.monotonic() + _READY_WITHIN
        for part in self._parts:
            part.started.wait(deadline - time.monotonic())
        self._serve()
        log.info(
            "ready",
            version=__version__,
            decoder=load_decoder().NAME,
            sources=[scanner.settings.name for scanner in self.scanners],
            sinks=[worker.name for worker in self.workers],
            listen=str(self._endpoints.address) if self._endpoints else "off",
        )
        sources, sinks = counted(len(self.scanners), "source"), counted(len(self.workers), "sink")
        systemd.notify(ready=1, status=f"Watching {sources} for {sinks}")
        self._wait(lambda: bool(self._reason_to_stop()), tick=_TICK if self._settings.exit_when else 1.0)
        self._drain()

    def _reason_to_stop(self) -> str:
        if self.was_interrupted:
            return "A signal came"
        if self._is_told_to_exit():
            return f"{self._settings.exit_when} exists"
        if self.reader_left:
            return "Standard output was closed"
        return (
            "A log directory is missing" if any(scanner.logdir.gave_up for scanner in self.scanners) else ""
        )

    def _drain(self) -> None:
        start, timeout = time.monotonic(), self._settings.drain_timeout
        systemd.notify(stopping=1, status="Delivering what is left")
        if reason := self._reason_to_stop():
            log.info("draining", message=f"{reason}. Delivering what is left, for up to {timeout:g}s.")
        if self._endpoints:
            self._endpoints.is_ready = False
        is_final = self._is_final_drain()
        # A listing that hangs must leave the other sources time to deliver.
        deadlines = dict.fromkeys(self.scanners, start + timeout * 0.75)
        for scanner in self.scanners:
            if scanner.is_failing and not is_final:
                deadlines[scanner] = min(deadlines[scanner], start + _GRACE_WHEN_DOWN)
            scanner.finish()
        self._wait(
            lambda: all(s.finished.is_set() or time.monotonic() >= deadlines[s] for s in self.scanners),
            tick=0.01,
        )
        for scanner in self.scanners:
            if not scanner.finished.is_set() and not self.crashed:
                self._missed_a_scan = True  # If it ends now, the workers may have ended before it.
                message = f"The last listing did not end in time. {self._remedy()}"
                log.error("scan_unfinished", message=message, source=scanner.settings.name)
        for worker in self.workers:
            if is_final:
                worker.finish(patience=timeout, believe_at=start + timeout / 2)
            else:
                worker.finish(patience=0.0, grace=_GRACE_WHEN_DOWN)
        self._wait(lambda: all(map(self._has_drained, self.workers)) or time.monotonic() >= start + timeout)

    def _has_drained(self, worker: Worker) -> bool:
        """A sink that has everything and no longer answers is like one that is down."""
        if worker.pulse.stuck_for() > _GRACE_WHEN_DOWN and worker.has_nothing_left():
            worker.is_complete = True
            return True
        return worker in self._ended

    def _serve(self) -> None:
        if self._endpoints:
            self._endpoints.start()

    def _is_final_drain(self) -> bool:
        """Whether no later start will read on."""
        return self._settings.final_drain or self._is_told_to_exit()

    def _remedy(self) -> str:
        if self._is_final_drain():
            return "Unless the event files outlast this process, what it missed is lost."
        return "Keep the event files: the next start delivers what this one missed."

    def _is_told_to_exit(self) -> bool:
        return self._settings.exit_when is not None and os.path.exists(self._settings.exit_when)

    def _workers_ended(self) -> bool:
        return all(worker in self._ended for worker in self.workers)

    def _wait(self, condition: Callable[[], bool], tick: float = _TICK) -> None:
        while not (condition() or self.crashed or self._is_aborted):
            self._record()
            with suppress(Empty):
                self._wake.get(timeout=tick)

    def _record(self) -> None:
        if self._recorder:
            self._recorder.look()

    def _guard(self, part: Scanner | Worker) -> None:
        """A thread that dies takes the process with it, since nobody would notice the silence."""
        try:
            part.run()
        except StateError as error:
            if not self.crashed:
                log.error("state_failing", message=str(error))
            self.crashed = True
        except BaseException:
            log.exception(
                "crashed", message="This is a bug in tbwatch. Its cursors are safe: start it again."
            )
            self.crashed = True
        part.pulse.rest()
        self._ended.add(part)
        self._wake.put(None)

    def _stop(self) -> None:
        for part in self._parts:
            part.stop()
        deadline = time.monotonic() + _STOP_WITHIN
        for part, thread in zip(self._parts, self._threads, strict=True):
            if isinstance(part, Worker) or part.finished.is_set():  # A listing may hang, and writes nothing.
                thread.join(deadline - time.monotonic())

    def _status(self) -> Exit:
        once = self._settings.once
        # `--once ... | head` asked for no more than it got.
        workers = [w for w in self.workers if not (once and isinstance(w.outlet.error, ReaderGone))]
        feeds = [feed for worker in workers for feed in worker.feeds]
        behind = [worker for worker in workers if not worker.is_complete]
        if any(once and isinstance(worker.outlet.error, ConfigError) for worker in behind):
            return Exit.USAGE
        for worker in behind:
            if not (left := worker.bytes_left()) and self._is_aborted:
                continue
            message = f"Stopped with {byte_size(left)} of event files not delivered. {self._remedy()}"
            log.error("undelivered", message=message, sink=worker.name, bytes=left)
        is_listed = not self._missed_a_scan and all(scanner.is_complete for scanner in self.scanners)
        if behind or self.crashed or not is_listed:
            return Exit.INCOMPLETE
        if once and any(feed.lost_bytes for feed in feeds):
            return Exit.INCOMPLETE
        return Exit.DAMAGE if once and any(feed.met_damage for feed in feeds) else Exit.DELIVERED
