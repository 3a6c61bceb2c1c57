"""One source as one sink gets it: that sink's cursors, filters and labels."""

import json
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import structlog

from tbwatch import findings
from tbwatch.common.background import in_background
from tbwatch.common.text import natural_order
from tbwatch.config.settings import SinkSettings
from tbwatch.decode import load_decoder
from tbwatch.deliver.task import Task
from tbwatch.model import Batch, FileInfo, Hparams, parent, select_tags
from tbwatch.scan.scanner import Scanner
from tbwatch.selection import Globs, Selection
from tbwatch.state import State
from tbwatch.storage.fetch import Pending, share_of_read_ahead
from tbwatch.tail import Clock, Mismatch, Step, Tail
from tbwatch.telemetry.metrics import Metrics

log = structlog.get_logger()

T = TypeVar("T")


class Feed:
    def __init__(
        self,
        scanner: Scanner,
        sink: SinkSettings,
        sink_id: int,
        state: State,
        metrics: Metrics,
        wake: Callable[[], None],
    ) -> None:
        """`wake` is called, from any thread, when there is something new to do."""
        source = scanner.settings
        self.scanner = scanner
        self.is_remote = scanner.storage.is_remote
        self.met_damage = False
        self.lost_bytes = 0
        self.filtered_tags: set[str] = set()  # A few, to show when a filter lets nothing through.
        self._sink = sink
        self._sink_id = sink_id
        self._state = state
        self._wake = wake
        scanner.inventory.snapshot.subscribe(wake)
        scanner.fetcher.add_reader(self)
        self._decoder = load_decoder()
        self._labels = {**source.selection.labels, **sink.selection.labels}
        self._filters_tags = (source.selection.tags, sink.selection.tags) != (Globs(), Globs())
        self._lost_bytes = metrics.lost_bytes.labels(source.name, sink.name)
        selection = _fingerprint(source.selection, sink.selection)
        self.id, before = state.register_feed(sink_id, source.name, selection)
        self._began = time.time() if before is None else -math.inf
        if before not in (None, selection) and state.has_progress(self.id):
            log.warning(
                "selection_changed",
                message="The filters or labels have changed, and apply from now on. To apply them to what "
                f"was already sent, stop tbwatch and run `tbwatch reset --sink {sink.name}`.",
                source=source.name,
                sink=sink.name,
            )

    def task_for(self, file: FileInfo) -> Task | None:
        """What there is to do for a file, going by the stored cursor."""
        if not self._sink.selection.runs.admits(file.run):
            return None
        cursor = self._state.cursor(self.id, file.path)
        return None if cursor.has_read(file) else Task(file, cursor, cursor, goal=file.size)

    def declared(self, run: str) -> set[str]:
        return self._state.declared(self.id, run)

    def read_ahead(self, task: Task) -> int:
        """Have the bytes of the task's next step on their way. Returns their share of READ_AHEAD."""
        start, end = self._tail(task.file).window_at(task.cursor)
        if not task.reads and start < end and task.cursor.offset <= task.file.size:
            task.reads[start, end] = self._awaited(self.scanner.fetcher.share(self, task.file, start, end))
        return share_of_read_ahead(sum(end - start for start, end in task.reads))

    def step(self, task: Task, declared: set[str], clock: Clock) -> tuple[Step, Batch | None]:
        """Read the next stretch of a file, and report what is wrong with it. May raise Pending."""
        tail = self._tail(task.file)
        if self.is_remote:
            self.read_ahead(task)
            tail.read = partial(self._fetched, task)
        step = tail.step(task.cursor, task.doubt, declared, clock)
        self.scanner.reporter.read_done(task.file.path)
        for finding in step.findings:
            self.scanner.reporter.report(task.file.path, finding)
            self.met_damage |= finding.is_damage
        if step.started_over:
            old_size = max(task.size_before_shrink, 0 if task.cursor.version else task.cursor.size)
            self._lose(max(0, old_size - task.cursor.offset))
            task.size_before_shrink = 0
        batch = step.batch(self.scanner.settings.name, task.file, self._labels)
        return step, select_tags(batch, self._admits_tag) if batch and self._filters_tags else batch

    def hparams(self, step: Step, file: FileInfo) -> list[Hparams]:
        if not (step.decoded and step.decoded.hparams):
            return []
        from tbwatch.decode.hparams import parse_hparams  # Loads protobuf.

        sessions = (session for payload in step.decoded.hparams for session in parse_hparams(payload))
        return [Hparams(self.scanner.settings.name, file.run, self._labels, *session) for session in sessions]

    def left_out(self, tags: set[str], task: Task, tasks: Mapping[str, Task]) -> list[Batch]:
        """The values of newly declared tags in later files of the run that happened to come first."""
        directory, own = task.file.directory, natural_order(task.file.name)
        reports = self._state.reports_after(self.scanner.settings.name, directory, "undeclared_tag")
        passed = []
        for path in {path for path, tag in reports if tag in tags and parent(path) == directory}:
            entry = self.scanner.inventory.snapshot.get(path)
            if entry and entry.gone_since is None and natural_order(entry.file.name) > own:
                cursor = tasks[path].cursor if path in tasks else self._state.cursor(self.id, path)
                passed.append(entry.file._replace(size=min(entry.file.size, cursor.offset)))
        passed.sort(key=lambda file: natural_order(file.name))
        if not (passed and self.is_remote):
            return self._replay(passed, tags)
        task.replay = task.replay or self._awaited(in_background(self._replay, passed, tags))
        return _result(task.replay)

    def start_anew(self) -> None:
        """A sink has not lost what was gone before it came."""
        self._began = time.time()

    def note_gone(self, task: Task, gone_since: float) -> None:
        """The task's unread bytes are gone, with the whole file or with its end."""
        file, reporter = task.file, self.scanner.reporter
        size = max(task.size_before_shrink, 0 if task.cursor.has_read(file) else file.size)
        offset, task.size_before_shrink = task.cursor.offset, 0
        if isinstance(task.doubt, Mismatch):  # The cursor is in a file that is no more.
            offset, size = 0, file.size
        if (unread := size - offset) <= 0:
            return
        is_news = reporter.is_first(file.path, "lost", f"{self._sink_id} {file.version}")
        if is_news and gone_since >= self._began:
            reporter.report(file.path, findings.file_gone(offset, unread, file.version))
            self._lose(unread)

    def _lose(self, count: int) -> None:
        self.lost_bytes += count
        self._lost_bytes.inc(count)

    def _tail(self, file: FileInfo) -> Tail:
        storage, max_record = self.scanner.storage, self.scanner.settings.max_record_size
        read = partial(storage.read, file.path)
        return Tail(file, read, self._decoder, storage.window, max_record, not self.is_remote)

    def _fetched(self, task: Task, start: int, end: int) -> bytes:
        if (start, end) not in task.reads:
            # Not shared: the tail relies on a later read being a later look at the file.
            task.reads[start, end] = self._awaited(self.scanner.fetcher.fetch(task.file.path, start, end))
        return _result(task.reads[start, end])

    def _awaited(self, future: Future[T]) -> Future[T]:
        future.add_done_callback(lambda _: self._wake())
        return future

    def _replay(self, files: list[FileInfo], tags: set[str]) -> list[Batch]:
        batches = (
            select_tags(batch, lambda tag: tag in tags and self._admits_tag(tag))
            for file in files
            for step in self._tail(file).steps_to_end(set(tags))
            if (batch := step.batch(self.scanner.settings.name, file, self._labels))
        )
        return list(filter(None, batches))

    def _admits_tag(self, tag: str) -> bool:
        admitted = self.scanner.settings.selection.tags.admits(tag) and self._sink.selection.tags.admits(tag)
        if not admitted and len(self.filtered_tags) < 3:
            self.filtered_tags.add(tag)
        return admitted


def _result(future: Future[T]) -> T:
    if not future.done():
        raise Pending
    return future.result()


def _fingerprint(*selections: Selection) -> str:
    def spell(globs: Globs) -> list[list[str]]:
        return [sorted(globs.include), sorted(globs.exclude)]

    return json.dumps([[spell(s.runs), spell(s.tags), s.labels] for s in selections], sort_keys=True)
