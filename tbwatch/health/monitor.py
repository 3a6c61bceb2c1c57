"""A watcher's health: a sink that gets every point, and a thread that judges, saves and tells."""

import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import structlog

from tbwatch.analysis.case import Case, Memory, trainer_of
from tbwatch.analysis.news import news
from tbwatch.common.background import Spawn
from tbwatch.common.pulse import Pulse
from tbwatch.config.settings import Settings
from tbwatch.errors import StateError
from tbwatch.events.tail import Step
from tbwatch.health.database import HealthDatabase
from tbwatch.health.docket import Docket
from tbwatch.health.hparams import HparamsBook
from tbwatch.health.keeping import Command, Pod
from tbwatch.health.outbox import HealthOutbox
from tbwatch.model import Batch, FileInfo, RunKey, join_batches
from tbwatch.scan.scanner import Scanner
from tbwatch.verdict import CRITICAL, Kind, Notice, RunState, Verdict

if TYPE_CHECKING:
    from tbwatch.notify.notifier import Notifier
    from tbwatch.notify.recipients import Recipient

log = structlog.get_logger()

_REST_PER_JUDGING = 20  # Among very many runs, judging takes at most a twentieth of the time.
_LONGEST_REST = 4.0
_SAVE_LOOKS_EVERY = 60.0
_MEMORIES = 256
_KINDS = frozenset(Kind)


class Monitor:
    target = ""
    ignores_repeats = True

    def __init__(
        self,
        settings: Settings,
        scanners: Sequence[Scanner],
        directory: str | None,
        recipients: Sequence["Recipient"],
        command: Command | None,
    ) -> None:
        now, is_sidecar = time.time(), settings.is_sidecar
        self.pulse = Pulse("The judge of runs")
        self.database = HealthDatabase(directory, settings)
        self.lock = threading.Lock()
        self.keeping = command or (Pod(now) if is_sidecar else None)
        self.dockets = {
            each.settings.name: Docket(
                each, settings, self.keeping, *self.database.load(each.settings.name, now)
            )
            for each in scanners
        }
        for docket in self.dockets.values():
            docket.neighbours = self.dockets.values()
        self.books = {source: HparamsBook(docket, self.database) for source, docket in self.dockets.items()}
        self.retired_at: dict[RunKey, int] = {}  # The revision from which nothing is said of a renamed run.
        self.lacking: Callable[[str], Collection[str]] = lambda source: ()  # The paths that are yet to come.
        self.listeners: list[Callable[[], None]] = []  # Of new verdicts.
        self.is_concluded = self.is_last_word = False
        self._outbox = HealthOutbox(self.database)
        self.notifier = _notifier(recipients, settings, self._outbox)
        self._tick = min(0.5, *(5 * scanner.settings.interval for scanner in scanners), math.inf)
        self._is_judging = not settings.once
        self._is_stopping = False
        self._wake = threading.Event()
        self._memories: OrderedDict[RunKey, Memory] = OrderedDict()
        self._unsaved_verdicts: dict[RunKey, Verdict] = {}

    @property
    def has_running(self) -> bool:
        return any(docket.has_running for docket in self.dockets.values())

    @property
    def is_reading_configs(self) -> bool:
        return any(book.files.is_reading for book in self.books.values())

    def listen(self, spawn: Spawn) -> None:
        for source, docket in self.dockets.items():
            docket.scanner.listeners.append(docket.listed)
            if docket.scanner.settings.hparams:
                docket.scanner.on_listing = partial(self.books[source].files.listed, spawn)

    def hear(self, source: str, step: Step, file: FileInfo) -> None:
        """On a reader's thread, of a step that has events with hyperparameters."""
        assert step.decoded
        if step.decoded.has_args:
            self.dockets[source].with_args.append(file)
        self.books[source].hear_events(file.path, step.cursor.head, step.decoded.hparams)

    # As a sink

    def open(self) -> None:
        pass

    def write(self, batches: Sequence[Batch]) -> None:
        by_file: dict[tuple[str, str, str, int | None], list[Batch]] = {}
        for batch in batches:
            parts = by_file.setdefault((batch.source, batch.run, batch.file, batch.head), [])
            if parts and batch.byte_offset[0] <= parts[-1].byte_offset[-1]:  # Its file was read again.
                self.write(parts)
                parts.clear()
            parts.append(batch)
        with self.lock:
            now = time.time()
            for docket in self.dockets.values():
                docket.take_listings()
            for (source, run, *_), parts in by_file.items():
                docket, memory = self.dockets[source], self._memory(source, run)
                case, beside = docket.case(run), trainer_of(run)
                trainer = self._memory(source, beside) if beside and beside in docket.cases else None
                for batch in [join_batches(parts)] if len(parts[0]) < 100 else parts:
                    docket.note_change(case, is_telling=case.add(batch, memory, now, trainer))
            if len(self._memories) > 2 * _MEMORIES:
                self._save()

    def save(self) -> None:
        """Unlike other sinks, it keeps what it learns in memory until its cursors are about to move."""
        with self.lock:
            for docket in self.dockets.values():
                docket.take_listings()
            self._save()

    def close(self) -> None:
        pass

    # As a thread

    def run(self) -> None:
        save_looks_at, rest = 0.0, self._tick
        if self.notifier:
            self.notifier.start()
        while not self._is_stopping:
            self.pulse.wait(self._wake, rest if self._is_judging else math.inf)
            with self.lock:
                began = time.thread_time()
                if self._is_judging:
                    self._judge()
                rest = min(max(self._tick, _REST_PER_JUDGING * (time.thread_time() - began)), _LONGEST_REST)
                if self._is_judging and time.monotonic() >= save_looks_at:
                    self._save_looks()
                    save_looks_at = time.monotonic() + _SAVE_LOOKS_EVERY

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def adjourn(self) -> None:
        """Before the last listing. A process that is gone by now has written all that it ever will."""
        with self.lock:
            self._is_judging = False
            for docket in self.dockets.values():
                docket.take_listings()
                docket.ask(time.time())

    def conclude(self, *, is_final: bool) -> None:
        """After it. With `is_final`, no later start will go on: the pod or the command has ended."""
        command = self.keeping if isinstance(self.keeping, Command) else None
        with self.lock:
            now, has_ended = time.time(), command.exit_status is not None if command else is_final
            for docket in self.dockets.values():
                docket.conclude(now, has_ended=has_ended)
            self._publish(now, is_last=True)
            self._save_looks()
            self.is_concluded, self.is_last_word = True, is_final
        self._tell_listeners()

    def _judge(self) -> None:
        if isinstance(self.keeping, Command) and self.keeping.exit_status is not None:
            return  # The last listing is about to come.
        now = time.time()
        for docket in self.dockets.values():
            docket.inquire(now)
        self._publish(now, is_last=False)

    def _publish(self, now: float, *, is_last: bool) -> None:
        notices = []
        for docket in self.dockets.values():
            if is_last or docket.scanner.started.is_set():
                notices += self._news_of(docket, now, is_last=is_last)
        dockets = list(self.dockets.values())
        if isinstance(self.keeping, Command) and not any(docket.has_kept_runs for docket in dockets):
            dockets[0].stand_in(self.keeping, now, has_ended=is_last and self.keeping.exit_status is not None)
            notices += self._news_of(dockets[0], now, is_last=is_last)
        revision = self.database.revision
        with suppress(StateError):  # The writers meet the same fault, and say it.
            for book in self.books.values():
                book.publish()
        if self.database.revision > revision:
            self._tell_listeners()
        if self._unsaved_verdicts or is_last:
            self._save_and_tell(notices)
        if not self._unsaved_verdicts:
            renamed = ((source, run) for source, docket in self.dockets.items() for run in docket.renamed)
            self.retired_at = {key: self.retired_at.get(key, self.database.revision) for key in renamed}

    def _save_and_tell(self, notices: list[Notice]) -> None:
        items = self.notifier.items(notices) if self.notifier else []
        try:
            self._save(items)
        except StateError:
            self._outbox.keep(items)
        if self.notifier and items:
            self.notifier.wake()

    def _news_of(self, docket: Docket, now: float, *, is_last: bool) -> list[Notice]:
        notices, labels = [], docket.scanner.settings.selection.labels
        for case, before in docket.judge(now, self.lacking, is_last=is_last):
            assert case.verdict
            self._unsaved_verdicts[case.verdict.source, case.run] = case.verdict
            own = news(before, case.verdict._replace(labels=labels))
            _note_news(case, own, now)
            notices += own
        return notices

    def _memory(self, source: str, run: str) -> Memory:
        memory = self._memories.pop((source, run), None) or self.database.memory(source, run)
        self._memories[source, run] = memory
        return memory

    def _save(self, items: Sequence[tuple[str, str]] = ()) -> None:
        cases = [
            (source, case, self._memories.get((source, case.run)))
            for source, docket in self.dockets.items()
            for case in docket.unsaved
        ]
        for book in self.books.values():
            book.save()
        self.database.save(cases, self._unsaved_verdicts.values(), items)
        for source, case, _ in cases:
            case.has_lost_files = False
            if not case.files:
                self._memories.pop((source, case.run), None)
        for docket in self.dockets.values():
            docket.unsaved.clear()
        while len(self._memories) > _MEMORIES:
            self._memories.popitem(last=False)
        if self._unsaved_verdicts:
            self._unsaved_verdicts = {}
            self._tell_listeners()

    def _save_looks(self) -> None:
        with suppress(StateError):
            self._save()
            self.database.save_looks({name: each.watched.looked_at for name, each in self.dockets.items()})

    def _tell_listeners(self) -> None:
        for listener in self.listeners:
            listener()


def _notifier(
    recipients: Sequence["Recipient"], settings: Settings, outbox: HealthOutbox
) -> "Notifier | None":
    if not recipients:
        return None
    from tbwatch.notify.notifier import Notifier

    return Notifier(recipients, settings.notify_on, outbox)


def _note_news(case: Case, notices: Sequence[Notice], now: float) -> None:
    """In the log, and for the metrics."""
    assert case.verdict
    state = case.verdict.state
    case.news_at = {event: at for event, at in case.news_at.items() if event in _KINDS or event == state}
    for notice in notices:
        is_incident, is_running = notice.event in _KINDS, notice.event == RunState.RUNNING
        case.news_at |= {} if is_running else {notice.event: now}
        is_grave = is_incident or notice.event in CRITICAL
        log.log(
            logging.WARNING if is_grave else logging.DEBUG if is_running else logging.INFO,
            "incident" if is_incident else "run_state",
            message=notice.detail,
            source=notice.source,
            run=notice.run,
            **{"kind" if is_incident else "state": str(notice.event)},
            step=notice.step,
        )
