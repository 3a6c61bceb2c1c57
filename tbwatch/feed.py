"""One source as one sink gets it: that sink's cursors, filters and labels."""

import json
import math
import time
from dataclasses import dataclass
from functools import partial

import structlog

from tbwatch import findings
from tbwatch.config.settings import SinkSettings
from tbwatch.decode import load_decoder
from tbwatch.model import Batch, Cursor, FileInfo, select_tags
from tbwatch.scan import Scanner
from tbwatch.selection import Selection
from tbwatch.state import State
from tbwatch.tail import Clock, Doubt, Mismatch, Step, Tail
from tbwatch.telemetry.metrics import Metrics

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class Task:
    """A file that holds something that the sink has not had."""

    file: FileInfo
    cursor: Cursor  # How far it was read.
    committed: Cursor  # How far that is stored.
    goal: int  # Its size when its turn began. Past that, its siblings go first.
    lap: int = 0
    doubt: Doubt | None = None
    not_before: float = 0.0  # Infinite once it is read to its end, or gone.
    failures: int = 0
    size_before_shrink: int = 0

    @property
    def is_done(self) -> bool:
        return self.not_before == math.inf

    def bytes_left(self, file: FileInfo) -> int:
        return file.size if isinstance(self.doubt, Mismatch) else max(0, file.size - self.committed.offset)


class Feed:
    def __init__(
        self, scanner: Scanner, sink: SinkSettings, sink_id: int, state: State, metrics: Metrics
    ) -> None:
        source = scanner.settings
        self.scanner = scanner
        self.met_damage = False
        self.lost_bytes = 0
        self._sink = sink
        self._sink_id = sink_id
        self._state = state
        self._decoder = load_decoder()
        self._labels = {**source.selection.labels, **sink.selection.labels}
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
        cursor = self.cursor(file)
        return None if cursor.has_read(file) else Task(file, cursor, cursor, goal=file.size)

    def cursor(self, file: FileInfo) -> Cursor:
        return self._state.cursor(self.id, file.path)

    def declared(self, run: str) -> set[str]:
        return self._state.declared(self.id, run)

    def files_that_lacked(self, tags: set[str], declaring: FileInfo) -> list[FileInfo]:
        """The run's later files that came first, and held values of these newly declared tags."""
        reports = self._state.reports_after(self.scanner.settings.name, declaring.path, "undeclared_tag")
        entries = map(self.scanner.inventory.snapshot.get, {path for path, tag in reports if tag in tags})
        return [entry.file for entry in entries if entry and entry.file.directory == declaring.directory]

    def step(self, task: Task, declared: set[str], clock: Clock) -> tuple[Step, Batch | None]:
        """Read the next stretch of a file, and report what is wrong with it."""
        file, storage, source = task.file, self.scanner.storage, self.scanner.settings
        tail = Tail(
            file, partial(storage.read, file.path), self._decoder, storage.window, source.max_record_size
        )
        step = tail.step(task.cursor, task.doubt, declared, clock)
        self.scanner.reporter.read_done(file.path)
        for finding in step.findings:
            self.scanner.reporter.report(file.path, finding)
            self.met_damage |= finding.is_damage
        if step.started_over:
            old_size = max(task.size_before_shrink, 0 if task.cursor.version else task.cursor.size)
            self._lost_bytes.inc(max(0, old_size - task.cursor.offset))
            task.size_before_shrink = 0
        batch = step.batch(source.name, file, self._labels)
        return step, batch and select_tags(batch, self._admits_tag)

    def note_gone(self, task: Task, gone_since: float) -> None:
        file, reporter = task.file, self.scanner.reporter
        unread = file.size - task.cursor.offset
        if unread <= 0 or task.cursor.has_read(file):
            return
        # A sink has not lost what was gone before it came.
        if (
            reporter.is_first(file.path, "lost", f"{self._sink_id} {file.version}")
            and gone_since >= self._began
        ):
            reporter.report(file.path, findings.file_gone(task.cursor.offset, unread, file.version))
            self._lost_bytes.inc(unread)
            self.lost_bytes += unread

    def _admits_tag(self, tag: str) -> bool:
        return self.scanner.settings.selection.tags.admits(tag) and self._sink.selection.tags.admits(tag)


def _fingerprint(*selections: Selection) -> str:
    return json.dumps(
        [
            [
                *(
                    sorted(globs)
                    for globs in (s.runs.include, s.runs.exclude, s.tags.include, s.tags.exclude)
                ),
                s.labels,
            ]
            for s in selections
        ],
        sort_keys=True,
    )
