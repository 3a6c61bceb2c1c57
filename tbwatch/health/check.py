"""Judges a log directory in one pass, with no state and no sink."""

import time
from collections.abc import Callable, Iterator

from tbwatch.analysis.case import Case, Memory
from tbwatch.analysis.incidents import Detector
from tbwatch.analysis.judge import Hearing, Judge
from tbwatch.config.settings import Settings, SourceSettings
from tbwatch.errors import explain
from tbwatch.events.reader import Reader, Reading
from tbwatch.health import processes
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
    cases = [_read(run, files, settings, now, failed) for run, files in reader.runs(listing.files)]
    judge = Judge(source.name, settings.stall_after, settings.ignore_incident)
    judged = judge.judge([case for case in cases if case.files], Hearing(now, looked_at=now))
    return sorted((case.verdict for case, _ in judged if case.verdict), key=lambda verdict: verdict.run)


def _read(
    run: str, files: Iterator[Reading], settings: Settings, now: float, failed: Callable[[str, OSError], None]
) -> Case:
    case, memory = Case(run), Memory(Detector(settings.loss_tag))
    for info, steps in files:
        file = case.file(info.name)
        file.note_listing(info.size, info.modified, now, has_grown=False)
        if process := processes.writer_of(file.origin):
            file.process, file.is_live = process.token, True
        try:
            for step in steps:
                file.has_args |= bool(step.decoded and step.decoded.has_args)
                if batch := step.batch("", info, {}):
                    case.add(batch, memory, now)
                if any(finding.event == "not_an_event_file" for finding in step.findings):
                    case.forget([info.name])
        except OSError as error:
            failed(info.path, error)
            case.forget([info.name])
    return case
