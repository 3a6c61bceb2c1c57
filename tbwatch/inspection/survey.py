"""Tallies a log directory as it is read, run by run."""

from collections.abc import Iterable, Iterator, Set

from tbwatch.common.text import as_unicode, counted
from tbwatch.errors import Failure, explain
from tbwatch.events.decode import load_decoder
from tbwatch.events.decode.result import Decoded
from tbwatch.events.findings import Finding
from tbwatch.events.reader import Reader, Reading
from tbwatch.events.tail import Step
from tbwatch.inspection.kinds import UNDECLARED, KindTally
from tbwatch.inspection.left_out import left_out
from tbwatch.inspection.leftovers import Window, leftovers
from tbwatch.inspection.points import PointTally
from tbwatch.inspection.results import Answer, FileFinding, InspectedFile, InspectedRun, PathFinding, Totals
from tbwatch.storage.location import Location


class _RememberingDecoder:
    """Keeps the bytes of the last decoding, so that nothing is read twice."""

    def __init__(self) -> None:
        self._real = load_decoder()
        self.NAME = self._real.NAME
        self.masked_crc, self.find_header = self._real.masked_crc, self._real.find_header
        self.window = Window(b"", 0, 0)

    def decode(self, data: bytes, start: int, base: int, max_record: int, declared: Set[str]) -> Decoded:
        self.window = Window(data, start, base)
        return self._real.decode(data, start, base, max_record, declared)


class Survey:
    """Holds one run at a time. `totals`, `findings` and `answer` are whole once `runs` has ended."""

    def __init__(self, location: Location, tag: str | None, follow_symlinks: bool, max_record: int) -> None:
        self.path = as_unicode(location.name)
        self.totals = Totals()
        self.findings: list[PathFinding] = []
        self.answer = None if tag is None else Answer(tag)
        self._decoder = _RememberingDecoder()
        self._reader = Reader(
            location,
            follow_symlinks=follow_symlinks,
            max_record=max_record,
            warn=self._note_once,
            decoder=self._decoder,
        )
        try:
            listing = self._reader.list_all()
        except FileNotFoundError:
            raise Failure(f"{self.path} does not exist. Give a log directory or an event file.") from None
        self._files = listing.files
        self.totals.unreadable = len(listing.failures)
        for path, error in sorted(listing.failures.items()):
            self.findings.append(PathFinding(as_unicode(path) or ".", "unreadable", explain(error)))
        if root := location.real_path:
            self.findings += left_out(root, follow_symlinks)
        if not (listing.files or listing.failures):
            message = "No event file is here. Those have 'tfevents' in their names. Check the path."
            self.findings.append(PathFinding(".", "no_event_files", message))

    def runs(self) -> Iterator[InspectedRun]:
        for name, readings in self._reader.runs(self._files):
            run = self._read_run(name, readings)
            self.totals.runs += 1
            self.totals.files += len(run.files)
            self.totals.bytes += sum(file.size for file in run.files)
            self.totals.scalars += sum(found.count for found in run.scalars)
            self.totals.non_scalars += sum(found.count for found in run.non_scalars)
            self.totals.problems += sum(file.problem_count for file in run.files)
            if shown := self.answer.narrow(run) if self.answer else run:
                yield shown
        self.totals.problems += len(self.findings)

    def _note_once(self, place: str, event: str, message: str) -> None:
        if (finding := PathFinding(place, event, message)) not in self.findings:
            self.findings.append(finding)

    def _read_run(self, name: str, readings: Iterable[Reading]) -> InspectedRun:
        points, kinds = PointTally(self.answer.name if self.answer else None), KindTally()
        files = []
        for info, steps in readings:
            file = InspectedFile(info.name, info.size)
            files.append(file)
            points.start_file(file.name)
            try:
                self._read_file(steps, file, points, kinds)
            except OSError as error:
                self.totals.unreadable += 1
                file.note(FileFinding("unreadable", explain(error)))
            points.end_file()
        scalars = [found for _, found in sorted(points.by_tag.items())]
        non_scalars = [found for _, found in sorted(kinds.by_tag_and_kind.items())]
        return InspectedRun(name, points.step, files, scalars, non_scalars, *points.finder.restarts())

    def _read_file(
        self, steps: Iterator[Step], file: InspectedFile, points: PointTally, kinds: KindTally
    ) -> None:
        end, is_end_explained = 0, False
        undeclared: set[str] = set()
        for step in steps:
            findings = []
            if step.started_over:
                points.start_over()
            if step.decoded:
                file.scalar_count += len(step.decoded.columns["step"])
                points.add(step.decoded)
                for leftover in leftovers(self._decoder.window, step.decoded):
                    tag = leftover.value.tag
                    if kinds.add(file.name, leftover) == UNDECLARED and tag not in undeclared:
                        undeclared.add(tag)
                        findings.append(_undeclared(tag, leftover.offset))
            for found in step.findings:
                if found.is_warning:
                    findings.append(self._from_finding(found))
                is_end_explained |= found.event in ("damage_at_end", "not_an_event_file")
            for finding in sorted(findings, key=lambda finding: finding.offset or 0):
                file.note(finding)
            end = step.cursor.offset
        if not file.size:
            file.note(
                FileFinding("empty_file", "It is empty. Its writer has not flushed yet, or died first.")
            )
        elif end < file.size and not is_end_explained:
            file.note(_cut_record(end, file.size - end))

    def _from_finding(self, found: Finding) -> FileFinding:
        if found.is_damage:
            self.totals.damaged_bytes += found.size or 0
        return FileFinding(found.event, found.message, found.offset, found.size)


def _undeclared(tag: str, offset: int) -> FileFinding:
    message = (
        f"Numbers of '{tag}' are left out: nothing before them in this run declares it as a scalar. "
        "Restore the run's first file if it is missing, or write them with a scalar summary."
    )
    return FileFinding("undeclared_tag", message, offset)


def _cut_record(offset: int, size: int) -> FileFinding:
    message = (
        f"The file ends {counted(size, 'byte')} into a record, as is normal while it is being written. "
        "If its writer has ended, what that had not flushed is lost."
    )
    return FileFinding("cut_record", message, offset, size)
