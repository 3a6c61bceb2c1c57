"""Judges a log directory in one pass, with no state and no sink."""

import time
from collections.abc import Callable, Iterator

from tbwatch.analysis.case import Case, Memory, trainer_of
from tbwatch.analysis.incidents import Detector
from tbwatch.analysis.judge import Hearing, Judge
from tbwatch.config.settings import Settings, SourceSettings
from tbwatch.errors import explain
from tbwatch.events.reader import Reader
from tbwatch.events.tail import Step
from tbwatch.health.processes import writers_of
from tbwatch.model import FileInfo
from tbwatch.verdict import Verdict


def check(source: SourceSettings, settings: Settings, on_fault: Callable[[str], None]) -> list[Verdict]:
    """By run. What cannot be read is left out, and `on_fault` is told why."""
    reader = Reader(
        source.location,
        source.selection.runs,
        follow_symlinks=source.follow_symlinks,
        max_record=source.max_record_size,
        neighbours=source.neighbours,
    )
    try:
        listing = reader.list_all()
    except FileNotFoundError:
        on_fault(f"The log directory {reader.locate('')} does not exist. Check the path.")
        return []

    def failed(path: str, error: OSError) -> None:
        on_fault(f"Cannot read {reader.locate(path)}: {explain(error)}")

    for path, error in listing.failures.items():
        failed(path, error)
    now = time.time()  # Later writes are not read, so the time that the reading takes does not count.
    cases, writers = (
        {file.run: Case(file.run) for file in listing.files},
        writers_of(listing.files, reader.locate),
    )
    for info in listing.files:
        file = cases[info.run].file(info.name)
        file.note_listing(info.size, info.modified, now, has_grown=False)
        if writer := writers.get(info.path):
            file.note_writer(writer.pid, writer.token)

    trainers: dict[str | None, Memory | None] = dict.fromkeys(map(trainer_of, cases))
    for run, readings in reader.runs(listing.files):
        memory, trainer = Memory(Detector(settings.loss_tag)), trainers.pop(trainer_of(run), None)
        for info, steps in readings:
            try:
                _read(cases[run], info, steps, memory, trainer, now)
            except OSError as error:
                failed(info.path, error)
                cases[run].forget([info.name])
        if run in trainers:
            trainers[run] = memory

    judge = Judge(source.name, settings.stall_after, settings.ignore_incident)
    judged = judge.judge([case for case in cases.values() if case.files], Hearing(now, looked_at=now))
    return sorted((case.verdict for case, _ in judged if case.verdict), key=lambda verdict: verdict.run)


def _read(
    case: Case, info: FileInfo, steps: Iterator[Step], memory: Memory, trainer: Memory | None, now: float
) -> None:
    for step in steps:
        if any(finding.event == "not_an_event_file" for finding in step.findings):
            case.forget([info.name])
        if step.decoded and step.decoded.has_args:
            case.file(info.name).has_args = True
        if batch := step.batch("", info, {}):
            case.add(batch, memory, now, trainer)
