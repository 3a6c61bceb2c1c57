"""One pass over a log directory with the watcher's own tail, run by run."""

from collections.abc import Iterable, Iterator, Set
from itertools import groupby

from tbwatch.common.text import as_unicode, counted
from tbwatch.decode import load_decoder
from tbwatch.decode.result import Decoded
from tbwatch.errors import Failure, explain
from tbwatch.findings import Finding
from tbwatch.inspection.kinds import UNDECLARED, KindTally
from tbwatch.inspection.left_out import left_out
from tbwatch.inspection.leftovers import Window, leftovers
from tbwatch.inspection.points import PointTally
from tbwatch.inspection.question import narrowed
from tbwatch.inspection.report import Answer, File, PathProblem, Problem, Run, Totals
from tbwatch.model import FileInfo
from tbwatch.reader import in_reading_order, with_reads
from tbwatch.selection import Globs
from tbwatch.storage import open_storage
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer
from tbwatch.tail import Read, Step, Tail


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
    """Holds one run at a time. `totals`, `problems` and `answer` are whole once `runs` has ended."""

    def __init__(self, location: Location, tag: str | None, follow_symlinks: bool, max_record: int) -> None:
        self.path = as_unicode(location.name)
        self.totals = Totals()
        self.problems: list[PathProblem] = []
        self.answer = None if tag is None else Answer(tag)
        self._max_record = max_record
        self._decoder = _RememberingDecoder()
        observer = Observer(lambda kind: None, self._note_once)
        self._storage = open_storage(location, Globs(), follow_symlinks, observer)
        try:
            listing = self._storage.list()
        except FileNotFoundError:
            raise Failure(f"{self.path} does not exist. Give a log directory or an event file.") from None
        self._files = in_reading_order(listing.files)
        self.totals.unreadable = len(listing.failures)
        for path, error in sorted(listing.failures.items()):
            self.problems.append(PathProblem(as_unicode(path) or ".", "unreadable", explain(error)))
        if not location.is_remote:
            self.problems += left_out(location.name, follow_symlinks)
        if not (listing.files or listing.failures):
            message = "No event file is here. Those have 'tfevents' in their names. Check the path."
            self.problems.append(PathProblem(".", "no_event_files", message))

    def runs(self) -> Iterator[Run]:
        for name, files in groupby(with_reads(self._storage, self._files), key=lambda pair: pair[0].run):
            run = self._read_run(name, files)
            self.totals.runs += 1
            self.totals.files += len(run.files)
            self.totals.bytes += sum(file.size for file in run.files)
            self.totals.scalars += sum(found.count for found in run.scalars)
            self.totals.non_scalars += sum(found.count for found in run.non_scalars)
            self.totals.problems += sum(file.problem_count for file in run.files)
            if shown := narrowed(run, self.answer) if self.answer else run:
                yield shown
        self.totals.problems += len(self.problems)

    def _note_once(self, place: str, event: str, message: str) -> None:
        if (problem := PathProblem(place, event, message)) not in self.problems:
            self.problems.append(problem)

    def _read_run(self, name: str, opened: Iterable[tuple[FileInfo, Read]]) -> Run:
        points, kinds = PointTally(self.answer.name if self.answer else None), KindTally()
        declared: set[str] = set()
        files = []
        for info, read in opened:
            file = File(info.name, info.size)
            files.append(file)
            is_local = not self._storage.is_remote
            tail = Tail(info, read, self._decoder, self._storage.window, self._max_record, is_local)
            points.start_file(file.name)
            try:
                self._read_file(tail.steps_to_end(declared), file, points, kinds)
            except OSError as error:
                self.totals.unreadable += 1
                file.note(Problem("unreadable", explain(error)))
            points.end_file()
        scalars = [found for _, found in sorted(points.by_tag.items())]
        non_scalars = [found for _, found in sorted(kinds.by_tag_and_kind.items())]
        return Run(name, points.step, files, scalars, non_scalars, *points.finder.restarts())

    def _read_file(self, steps: Iterator[Step], file: File, points: PointTally, kinds: KindTally) -> None:
        end, is_end_explained = 0, False
        undeclared: set[str] = set()
        for step in steps:
            problems = []
            if step.started_over:
                points.start_over()
            if step.decoded:
                file.scalar_count += len(step.decoded.columns["step"])
                points.add(step.decoded)
                for leftover in leftovers(self._decoder.window, step.decoded):
                    tag = leftover.value.tag
                    if kinds.add(file.name, leftover) == UNDECLARED and tag not in undeclared:
                        undeclared.add(tag)
                        problems.append(_undeclared(tag, leftover.offset))
            for found in step.findings:
                if found.is_warning:
                    problems.append(self._from_finding(found))
                is_end_explained |= found.event in ("damage_at_end", "not_an_event_file")
            for problem in sorted(problems, key=lambda problem: problem.offset or 0):
                file.note(problem)
            end = step.cursor.offset
        if not file.size:
            file.note(Problem("empty_file", "It is empty. Its writer has not flushed yet, or died first."))
        elif end < file.size and not is_end_explained:
            file.note(_cut_record(end, file.size - end))

    def _from_finding(self, found: Finding) -> Problem:
        if found.is_damage:
            self.totals.damaged_bytes += found.size or 0
        return Problem(found.event, found.message, found.offset, found.size)


def _undeclared(tag: str, offset: int) -> Problem:
    message = (
        f"Numbers of '{tag}' are left out: nothing before them in this run declares it as a scalar. "
        "Restore the run's first file if it is missing, or write them with a scalar summary."
    )
    return Problem("undeclared_tag", message, offset)


def _cut_record(offset: int, size: int) -> Problem:
    message = (
        f"The file ends {counted(size, 'byte')} into a record, as is normal while it is being written. "
        "If its writer has ended, what that had not flushed is lost."
    )
    return Problem("cut_record", message, offset, size)
