"""What a daemon and a single pass both have: the state, the scanners, the sinks, the port and the status."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, cast

import structlog

from tbwatch.app.ending import Result, write_termination_log
from tbwatch.app.threads import Part, Threads
from tbwatch.common.text import as_unicode, byte_size
from tbwatch.config.settings import Settings
from tbwatch.deliver.account import Account
from tbwatch.deliver.delivery import Health
from tbwatch.deliver.ledger import Ledger
from tbwatch.errors import ConfigError, Exit, StateError
from tbwatch.health.keeping import Command
from tbwatch.health.metrics import HealthMetrics
from tbwatch.health.monitor import Monitor
from tbwatch.scan.scanner import Scanner
from tbwatch.scan.source import Source
from tbwatch.sinks import make_sinks
from tbwatch.sinks.protocol import STANDARD_OUTPUT
from tbwatch.state import State
from tbwatch.state.identity import identify
from tbwatch.status.recorder import Recorder
from tbwatch.telemetry import systemd
from tbwatch.telemetry.endpoints import Endpoints
from tbwatch.telemetry.metrics import Exporter, Labelled, StatusMetrics, new_registry
from tbwatch.telemetry.status import Status

if TYPE_CHECKING:
    from tbwatch.notify.recipients import Recipient

log = structlog.get_logger()

TICK = 0.1

_LOOK_EVERY = 0.25
_STOP_WITHIN = 2.0
_LONGEST_SILENCE = 20.0  # After that, a daemon counts a server that owes an answer as down.
_SHORTEST_SILENCE = 3.0  # However short --drain-timeout is, a server gets this long to answer.


class Watcher:
    def __init__(
        self,
        settings: Settings,
        threads: Threads,
        state: State | None = None,
        sources: Sequence[Source] | None = None,
        command: Command | None = None,
    ) -> None:
        """Raises ConfigError or StateError. A `state` that is given stays the caller's to close."""
        self.threads = threads
        self.command = command
        self.on_status: Callable[[Status], None] = lambda status: None
        self.is_draining = self.has_missed_a_scan = False
        self._hung_after = systemd.hung_after()
        self._said_hung: set[str] = set()
        self._look_at = 0.0
        sinks, recipients, is_dask_job = make_sinks(settings), _recipients(settings), state is not None
        sources = sources or [Source(each) for each in settings.sources]  # So a wrong URL makes no state.
        is_stateless = settings.once and not settings.state_given
        remembered = [sink for sink in sinks if not (is_stateless and sink.target == STANDARD_OUTPUT)]
        directory = settings.state if remembered and state is None else None
        with ExitStack() as resources:
            state = self.state = state or resources.enter_context(closing(State(directory)))
            targets = [(own.kind, sink.target) for sink, own in zip(sinks, settings.sinks, strict=True)]
            settings = self.settings = identify(settings, targets, state)
            for source, identified in zip(sources, settings.sources, strict=True):
                source.settings = identified
            self.scanners = [
                Scanner(source, state, once=settings.once, patience=settings.drain_timeout)
                for source in sources
            ]
            self.accounts = []
            for sink, own in zip(sinks, settings.sinks, strict=True):
                own_state = state if sink in remembered else resources.enter_context(closing(State(None)))
                self.accounts.append(Account(sink, own, Ledger(sink, own, self.scanners, own_state)))
            kept = [account for account in self.accounts if account.ledger.state is state]
            self.health: Health | None = None
            if (is_dask_job or not settings.dask) and _needs_judge(settings, directory, self.accounts):
                monitor = Monitor(settings, self.scanners, directory, recipients, command)
                resources.callback(monitor.database.close)
                own_state = state if directory else resources.enter_context(closing(State(None)))
                self.health = Health(monitor, self.scanners, own_state)
            self._recorder = (
                Recorder(directory, {account.name for account in kept}, self.status(), settings.once)
                if directory
                else None
            )
            self.endpoints = self._take_port()
            if directory:
                self._forget_absent_sinks(kept)
            self._resources = resources.pop_all()

    @property
    def is_cut_short(self) -> bool:
        threads = self.threads
        return threads.has_crashed or threads.is_aborted or (self.settings.once and threads.was_interrupted)

    @property
    def is_told_to_exit(self) -> bool:
        return self.settings.exit_when is not None and os.path.exists(self.settings.exit_when)

    @property
    def is_final(self) -> bool:
        """Whether no later start will read on."""
        return self.settings.final_drain or self.is_told_to_exit

    @property
    def remedy(self) -> str:
        if self.is_final:
            return "Unless the event files outlast this process, what it missed is lost."
        return "Keep the event files: the next start delivers what this one missed."

    def status(self) -> Status:
        """For any thread. It takes no lock, since the thread that holds one may be the one that hangs."""
        pulses = [*(p for each in self.scanners for p in each.pulses), *(a.pulse for a in self.accounts)]
        pulses += [self.health.monitor.pulse, self.health.account.pulse] if self.health else []
        return Status(
            sources=[scanner.status(self._hung_after) for scanner in self.scanners],
            sinks=[account.status(self._hung_after) for account in self.accounts],
            hung=sorted({pulse.name for pulse in pulses if pulse.stuck_for() > self._hung_after}),
            is_draining=self.is_draining,
        )

    def result(self) -> Result:
        """If it ended now."""
        return Result(self.status(), self.settings.once, self.threads.has_crashed, self.has_missed_a_scan)

    def start(self, *parts: Part) -> None:
        self.threads.start(*parts, *self.scanners)
        systemd.start_watchdog(lambda: not self.status().hung)

    def serve(self) -> None:
        if self.endpoints:
            self.endpoints.start()

    def wait(self, condition: Callable[[], bool], tick: float = TICK) -> None:
        while not (condition() or self.is_cut_short):
            self.look()
            self.threads.sleep(tick)

    def look(self) -> None:
        """At what the other threads cannot say themselves."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _LOOK_EVERY
        self.threads.guard(self._restore_state)
        limit, remedy = _LONGEST_SILENCE, "Check the server and the network."
        if self.settings.once:
            limit = max(self.settings.drain_timeout, _SHORTEST_SILENCE)
            remedy += " If they are only slow, raise --drain-timeout."
        for account in self.accounts:
            account.notice_silence(limit, remedy)
        status = self.status()
        self._tell_of_hangs(status)
        if self._recorder and not self.threads.has_crashed:
            self._recorder.save(status)
        self.on_status(status)

    def end(self) -> Result:
        self.threads.guard(self._restore_state)
        may_hang = {account.pulse for account in self.accounts if account.is_silent}
        for scanner in self.scanners:
            may_hang |= {pulse for pulse in scanner.reader_pulses.copy() if pulse.stuck_for() > TICK}
            may_hang |= set() if scanner.finished.is_set() else {scanner.pulse}
        have_all_ended = self.threads.stop(_STOP_WITHIN, lambda part: part.pulse in may_hang)
        result = self.result()
        for sink in result.behind if result.exit is not Exit.USAGE else []:
            if sink.lag or not self.threads.is_aborted:
                message = f"Stopped with {byte_size(sink.lag)} of event files not delivered. {self.remedy}"
                log.error("undelivered", message=message, sink=sink.name, bytes=sink.lag)
        for account in self.accounts if result.exit in (Exit.DELIVERED, Exit.LEFT_OUT) else []:
            account.ledger.end_reset()
        if self._recorder and self.state.is_locked:
            self._recorder.save(result.status, result.exit)
        if self.settings.termination_log:
            write_termination_log(self.settings.termination_log, result.shortfall)
        if have_all_ended and not any(scanner.reader_pulses for scanner in self.scanners):
            self._resources.close()  # Else a thread may still use the state.
        return result

    def _take_port(self) -> Endpoints | None:
        exporters = [account for account in self.accounts if isinstance(account.sink, Exporter)]
        if not self.settings.listen:
            for account in exporters:
                message = "With no --listen, its values are only kept for a later daemon to serve."
                log.info("not_served", message=message, sink=account.name)
            return None
        registry = new_registry()
        own = [StatusMetrics(self.status, self.settings), self.health and HealthMetrics(self.health.monitor)]
        for collector in (*filter(None, own), *(account.sink for account in exporters)):
            registry.register(Labelled(cast(Exporter, collector), self.settings))
        try:
            return Endpoints(self.settings.listen, registry, self.status)
        except ConfigError:
            if self._recorder:
                self._recorder.save(self.status(), Exit.USAGE)
            raise

    def _forget_absent_sinks(self, present: Sequence[Account]) -> None:
        """But not one whose file is still there, which would get every row a second time."""
        forget_after = max(source.forget_after for source in self.settings.sources)
        with suppress(StateError):  # The writers meet the same fault, and say it.
            for sink in self.state.absent_sinks([account.ledger.id for account in present], forget_after):
                if not (os.path.isabs(sink.target) and os.path.exists(sink.target)):
                    self.state.forget_sink(sink.id)
                    message = (
                        "No start has used this sink for --forget-after. If one does, it gets everything."
                    )
                    log.info("sink_forgotten", message=message, sink=sink.name)

    def _restore_state(self) -> None:
        if not self.threads.has_crashed and self.state.restore_if_deleted():
            message = (
                f"The state in {as_unicode(self.settings.state)} was deleted, and is written anew, so that "
                "nothing is sent twice. To send everything again, stop tbwatch and run `tbwatch reset`."
            )
            log.warning("state_restored", message=message)
            if self._recorder:
                self._recorder.forget()
            if self.health:
                self.health.monitor.database.restore_if_deleted()

    def _tell_of_hangs(self, status: Status) -> None:
        is_supervised = systemd.ping_interval() is not None
        if self.settings.once and not is_supervised:  # A pager may be reading its output.
            return
        remedy = "Check for a hung mount or server."
        if is_supervised:
            remedy += " If that lasts for WatchdogSec, systemd restarts tbwatch."
        for name in set(status.hung) - self._said_hung:
            log.error("hung", message=f"{name} has been in one step for over {self._hung_after:g}s. {remedy}")
        self._said_hung = set(status.hung)


def refuse_wrong_settings(settings: Settings) -> None:
    """As making a watcher does, but with no state."""
    make_sinks(settings)
    _recipients(settings)
    for source in settings.sources:
        Source(source)


def _needs_judge(settings: Settings, directory: str | None, accounts: Sequence[Account]) -> bool:
    """Nobody would hear it in `--once --sink jsonl:- | head`, and it would read on after `head` has left."""
    has_listeners = any(account.traits.takes_verdicts_or_hparams for account in accounts)
    return bool(directory or settings.notify or has_listeners)


def _recipients(settings: Settings) -> Sequence["Recipient"]:
    if not settings.notify:
        return []
    from tbwatch.notify.recipients import recipients_of  # Loads the HTTP client.

    return recipients_of(settings.notify)
