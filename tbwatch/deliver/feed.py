"""One source as one sink gets it: that sink's cursors, filters and labels, and what it has lost."""

import json
import math
import time
from collections.abc import Callable
from typing import TypeVar

import structlog

from tbwatch.config.settings import SinkSettings
from tbwatch.events import findings
from tbwatch.events.tail import Step
from tbwatch.model import Batch, Cursor, FileInfo, Hparams, select_tags
from tbwatch.scan.scanner import Scanner
from tbwatch.selection import Globs, Selection
from tbwatch.sinks.protocol import Traits
from tbwatch.state import State
from tbwatch.verdict import Verdict

log = structlog.get_logger()

AboutARun = TypeVar("AboutARun", Verdict, Hparams)


class Feed:
    _is_filtered = True

    def __init__(
        self, scanner: Scanner, sink: SinkSettings, sink_id: int, traits: Traits, state: State
    ) -> None:
        source = scanner.settings
        self.scanner = scanner
        self.state = state
        self.lacking: dict[str, int] = {}  # The files that the sink has not had whole, with their bytes.
        self.met_damage = False
        self.lost_bytes = 0
        self.filtered_tags: set[str] = set()
        self._sink = sink
        self._sink_id = sink_id
        self.sent_as = (traits.is_shared and source.shared_name) or source.name
        self._labels = {**source.selection.labels, **sink.selection.labels}
        self._filters_tags = self._is_filtered and {source.selection.tags, sink.selection.tags} != {Globs()}
        # Feeds that agree in this can share their batches.
        self.stamp = object() if self._filters_tags else repr((self.sent_as, self._labels))
        selection = _fingerprint(source.selection, sink.selection)
        self.id, before = state.register_feed(sink_id, source.name, self.sent_as, selection)
        self._began = time.time() if before is None else -math.inf
        if self._is_filtered and before not in (None, selection) and state.has_progress(self.id):
            log.warning(
                "selection_changed",
                message="The filters or labels have changed, and apply from now on. To apply them to what "
                f"was already sent, stop tbwatch and run `tbwatch reset --sink {sink.name}`.",
                source=source.name,
                sink=sink.name,
            )

    def saved_cursor(self, file: FileInfo) -> Cursor | None:
        """None if the sink does not take the file's run."""
        return self.state.cursor(self.id, file.path) if self._sink.selection.runs.admits(file.run) else None

    def batches(self, step: Step, file: FileInfo) -> list[Batch]:
        """One, or none if the step has no point for this sink."""
        if (batch := step.batch(self.sent_as, file, self._labels)) is None:
            return []
        if not self._filters_tags:
            return [batch]
        return [selected] if (selected := select_tags(batch, self._admits_tag)) else []

    def note_configs(self, step: Step, file: FileInfo) -> None:
        """The step has events with hyperparameters. Sinks get those from the judge."""

    def own(self, about_a_run: AboutARun) -> AboutARun | None:
        """With the source's name and the labels that this sink knows. None if it does not take the run."""
        selections = self.scanner.settings.selection, self._sink.selection
        if all(selection.runs.admits(about_a_run.run) for selection in selections):
            return about_a_run._replace(source=self.sent_as, labels=self._labels)
        return None

    def start_anew(self) -> None:
        """A sink has not lost what was gone before it came."""
        self._began = time.time()
        self.lacking.clear()

    def note_gone(self, file: FileInfo, offset: int, size: int, gone_since: float) -> None:
        """The bytes from `offset` to `size` are gone unread, with the whole file or with its end."""
        if size <= offset or file.directory in self.scanner.renames.known:
            return
        finding_log = self.scanner.finding_log
        if finding_log.is_first(file.path, "lost", f"{self._sink_id} {file.version}") and (
            gone_since >= self._began
        ):
            finding_log.say(file.path, findings.file_gone(offset, size - offset, file.version))
            self.lost_bytes += size - offset

    def _admits_tag(self, tag: str) -> bool:
        admitted = self.scanner.settings.selection.tags.admits(tag) and self._sink.selection.tags.admits(tag)
        if not admitted and len(self.filtered_tags) < 3:
            self.filtered_tags.add(tag)
        return admitted


class HealthFeed(Feed):
    """The judge's, which gets every tag. What it misses is no loss to anyone."""

    _is_filtered = False
    on_configs: Callable[[Step, FileInfo], None]

    def note_configs(self, step: Step, file: FileInfo) -> None:
        self.on_configs(step, file)

    def note_gone(self, file: FileInfo, offset: int, size: int, gone_since: float) -> None:
        pass


def _fingerprint(*selections: Selection) -> str:
    def spell(globs: Globs) -> list[list[str]]:
        return [sorted(globs.include), sorted(globs.exclude)]

    return json.dumps([[spell(s.runs), spell(s.tags), s.labels] for s in selections], sort_keys=True)
