"""Judges a log directory in one pass, with no state and no sink: for `check`, `ls` and `tbwatch.runs`."""

import glob
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial

from tbwatch.analysis.case import Case, Memory, trainer_of
from tbwatch.analysis.hparams import combine
from tbwatch.analysis.incidents import Detector
from tbwatch.analysis.judge import Hearing, Judge
from tbwatch.analysis.shown import Shown, shown_in
from tbwatch.analysis.table import Figures, Row
from tbwatch.analysis.table.figures import figures_of, of_folders, trends_of
from tbwatch.config.settings import Settings, SourceSettings
from tbwatch.errors import explain
from tbwatch.events import hparams
from tbwatch.events.reader import Reader
from tbwatch.events.tail import Step
from tbwatch.health.processes import writers_of
from tbwatch.model import Batch, Config, FileInfo, possible_owner
from tbwatch.selection import Globs
from tbwatch.storage.names import is_event_file
from tbwatch.storage.protocol import Listing
from tbwatch.verdict import Verdict

Warn = Callable[[str, str, str], None]  # A place, an event and a message.


def check(
    source: SourceSettings,
    settings: Settings,
    on_fault: Callable[[str], None],
    tags: Callable[[str], bool] | None = None,
    warn: Warn = lambda place, event, message: None,
) -> list[Row]:
    """For a command. What cannot be read is left out, and `on_fault` is told why."""
    survey = Survey(source, tags, warn)
    try:
        rows = survey.rows(settings.loss_tag, settings.stall_after, settings.ignore_incident)
    except FileNotFoundError:
        on_fault(f"The log directory {survey.locate('')} does not exist. Check the path.")
        return []
    for path, error in survey.failures.items():
        on_fault(f"Cannot read {survey.locate(path)}: {explain(error)}")
    return rows


class Survey:
    """`tags` says which curves get figures, and the points of one run, or of a few, are then held.

    With None it holds no points, and reads only those hyperparameters that tell a folder from a run.
    """

    def __init__(self, source: SourceSettings, tags: Callable[[str], bool] | None, warn: Warn) -> None:
        self._source, self._tags, self._warn = source, tags and cache(tags), warn
        self._reader = Reader(
            source.location,
            _with_folders(source.selection.runs),
            follow_symlinks=source.follow_symlinks,
            max_record=source.max_record_size,
            neighbours=source.neighbours,
            warn=warn,
        )
        self.locate = self._reader.locate
        self.failures: dict[str, OSError] = {}  # By path.
        self._configs: dict[str, list[Config]] = defaultdict(list)
        self._figures: dict[str, dict[str, Figures]] = defaultdict(dict)
        self._trends: dict[str, dict[str, bytes]] = defaultdict(dict)

    def rows(
        self,
        loss_tags: tuple[str, ...] = (),
        stall_after: float | None = None,
        ignored: frozenset[str] = frozenset(),
    ) -> list[Row]:
        """By run. Raises FileNotFoundError if the log directory is missing."""
        listing = self._reader.list_all()
        self.failures |= listing.failures
        now = time.time()  # Later writes are not read, so the time that the reading takes does not count.
        cases = self._cases(listing, now)
        batches = self._followed(listing, cases, loss_tags, now)
        if self._tags:
            for shown in shown_in(batches, self._tags):
                self._sum_up(shown)
        else:
            deque(batches, maxlen=0)

        present = [case for case in cases.values() if case.files]
        if self._tags and self._source.hparams:
            self._read_configs(listing, cases)
        judged = Judge(self._source.name, stall_after, ignored).judge(present, Hearing(now, looked_at=now))
        verdicts = {case.run: case.verdict for case, _ in judged if case.verdict}
        return self._joined(verdicts, {case.run for case in present if case.outline.writes > 1})

    def _cases(self, listing: Listing, now: float) -> dict[str, Case]:
        cases = {file.run: Case(file.run) for file in listing.files}
        writers = writers_of(listing.files, self.locate)
        for info in listing.files:
            file = cases[info.run].file(info.name)
            file.note_listing(info.size, info.modified, now, has_grown=False)
            if writer := writers.get(info.path):
                file.note_writer(writer.pid, writer.token)
        return cases

    def _followed(
        self, listing: Listing, cases: dict[str, Case], loss_tags: tuple[str, ...], now: float
    ) -> Iterator[Batch]:
        """Each batch, once its case has had it."""
        trainers: dict[str | None, Memory | None] = dict.fromkeys(map(trainer_of, cases))
        for run, readings in self._reader.runs(listing.files):
            memory, trainer = Memory(Detector(loss_tags)), trainers.pop(trainer_of(run), None)
            for info, steps in readings:
                try:
                    for batch in self._batches(cases[run], info, steps):
                        cases[run].add(batch, memory, now, trainer)
                        yield batch
                except OSError as error:
                    self.failures[info.path] = error
                    cases[run].forget([info.name])
            if run in trainers:
                trainers[run] = memory

    def _batches(self, case: Case, info: FileInfo, steps: Iterator[Step]) -> Iterator[Batch]:
        wants_configs = self._source.hparams and (self._tags or possible_owner(case.run))
        for step in steps:
            self._reader.warn_of(info, step)
            if any(finding.event == "not_an_event_file" for finding in step.findings):
                case.forget([info.name])
            if step.decoded and step.decoded.has_args:
                case.file(info.name).has_args = True
            if step.decoded and wants_configs:
                self._configs[case.run] += hparams.in_events(step.decoded.hparams, partial(self._unfit, info))
            if batch := step.batch("", info, {}):
                yield batch

    def _sum_up(self, shown: Shown) -> None:
        trends = trends_of(shown.value, shown.bounds)
        for (run, tag), figures, trend in zip(shown.series, figures_of(shown), trends, strict=True):
            self._figures[run][tag], self._trends[run][tag] = figures, trend

    def _read_configs(self, listing: Listing, runs: Collection[str]) -> None:
        files = [
            file
            for file in listing.configs
            if file.size and file.run in runs and not is_event_file(file.name)
        ]
        for file, read in self._reader.beginnings(sorted(files), hparams.LARGEST_FILE + 1):
            try:
                config = hparams.in_file(file.name, read(), partial(self._unfit, file))
            except OSError as error:
                self._unfit(file, f"It cannot be read: {explain(error)}")
            else:
                self._configs[file.run] += [config] if config else []

    def _unfit(self, file: FileInfo, fault: str) -> None:
        self._warn(self.locate(file.path), "hparams_unreadable", fault)

    def _joined(self, verdicts: dict[str, Verdict], with_curves: Collection[str]) -> list[Row]:
        """Each run takes in its folders."""
        combined = combine({run: self._configs.pop(run, []) for run in verdicts}, with_curves)
        labels, rows = self._source.selection.labels, []
        for run in sorted(filter(self._source.selection.runs.admits, combined)):
            own, (values, _, folders) = verdicts[run], combined[run]
            incidents = tuple(incident for each in (run, *folders) for incident in verdicts[each].incidents)
            figures = of_folders(self._figures[folder] for folder in folders) | self._figures.pop(run, {})
            standing = own.state, own.reason, own.step, own.last_write, incidents
            rows.append(Row(own.source, run, labels, *standing, values, figures, self._trends[run]))
        return rows


def _with_folders(runs: Globs) -> Globs:
    """Who asks for a run asks for those that `add_hparams` made in it."""
    starts = [
        "" if name == "." else f"{name}/" for each in runs.include for name in {each, glob.escape(each)}
    ]
    return replace(runs, include=(*runs.include, *(start + "[0-9]" * 10 + ".*" for start in starts)))
