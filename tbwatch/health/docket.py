"""One source's cases: takes what the scanner lists, follows the processes, and says what to judge when."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tbwatch.analysis.case import Case
from tbwatch.analysis.facts import LAG, LEAST_LIMIT, Ending, FileFacts, Keeper
from tbwatch.analysis.judge import Change, Hearing, Judge
from tbwatch.analysis.renamed import rename
from tbwatch.common.mounts import is_on_this_machine
from tbwatch.config.settings import Settings
from tbwatch.health import processes
from tbwatch.health.database import Watched
from tbwatch.health.keeping import STAND_IN, Claim, Command, Pod
from tbwatch.health.processes import Process
from tbwatch.health.writers import Writer, Writers
from tbwatch.model import FileInfo, parent, run_name
from tbwatch.scan.inventory import Entry
from tbwatch.scan.renames import Renamed
from tbwatch.scan.scanner import Scanner
from tbwatch.verdict import RunState

_FORGET_EVERY = 3600.0


class _Question(NamedTuple):
    """Before a run is said to be over or quiet, its files get a last look."""

    asked_at: float
    dead: list[Writer]


class Docket:
    """Only `listed` and `with_args` are for other threads. The rest needs the owner's lock."""

    def __init__(
        self,
        scanner: Scanner,
        settings: Settings,
        keeping: Pod | Command | None,
        cases: dict[str, Case],
        watched: Watched,
    ) -> None:
        source = scanner.settings
        self.scanner = scanner
        self.cases = {run: case for run, case in cases.items() if source.selection.runs.admits(run)}
        self.unsaved: set[Case] = set()
        self.touched: set[str] = set()  # The runs that have done more than go on. Its reader empties it.
        self.with_args: deque[FileInfo] = deque()  # The files in which Transformers' arguments were met.
        self.renamed: dict[str, Renamed] = {}  # By the old run, which is judged no more.
        self.writers = Writers()
        self.watched = watched
        self.neighbours: Collection[Docket] = ()  # Those of all the watcher's sources.
        self._keeping = keeping
        self._stall_after = settings.stall_after
        self._judge = Judge(
            source.name, settings.stall_after, settings.ignore_incident, has_keeper=keeping is not None
        )
        self._stale = set(self.cases.values())
        self._listings: deque[tuple[list[Entry], float, dict[str, Process]]] = deque()
        self._renames: dict[str, Renamed] = {}  # The scanner's, as they were last taken.
        self._question: _Question | None = None
        self._time_to_answer = min(max(5 * source.interval, 0.2), max(source.interval, 1.0))
        self._looked_at = self._forget_at = self._take_at = -math.inf
        self._next_deadline = math.inf
        self._best_claim = Claim.NONE
        self._is_local = bool(keeping and (path := source.location.real_path) and is_on_this_machine(path))
        for case in self.cases.values():
            self.writers.follow(case)

    @property
    def has_running(self) -> bool:
        return bool(self._judge.deadlines or self._judge.held)

    @property
    def has_kept_runs(self) -> bool:
        return self._best_claim is not Claim.NONE

    def listed(self, entries: list[Entry]) -> None:
        """A new file's process is looked for at once, since a short job may be over in a moment."""
        new = [entry.file for entry in entries if not entry.has_grown and entry.gone_since is None]
        writers = processes.writers_of(new, self.scanner.storage.locate) if new else {}
        if isinstance(self._keeping, Command):
            for path, process in writers.items():
                self._keeping.meet(path, process.pid)
        self._listings.append((entries, time.time(), writers))
        if not all(entry.has_grown for entry in entries):
            self._take_at = 0.0

    def case(self, run: str) -> Case:
        return self.cases.get(run) or self.cases.setdefault(run, Case(run))

    def present(self, run: str) -> Case | None:
        return case if (case := self.cases.get(run)) and case.files and run not in self.renamed else None

    def is_read(self, run: str) -> bool:
        """Far enough to be judged."""
        case = self.present(run)
        return not case or bool(case.verdict and case not in self._judge.held and case not in self._stale)

    def note_change(self, case: Case, *, is_telling: bool) -> None:
        """That a running run goes on needs no new judging."""
        self.unsaved.add(case)
        if is_telling or case not in self._judge.deadlines:
            self._stale.add(case)
            self.touched.add(case.run)

    def take_listings(self) -> None:
        self._take_at = time.time() + 2 * self._time_to_answer  # Mere growth can wait.
        listings = [self._listings.popleft() for _ in range(len(self._listings))]
        latest = {entry.file.path: (entry, at) for entries, at, _ in listings for entry in entries}
        writers = {path: writer for *_, found in listings for path, writer in found.items()}
        if not all(entry.has_grown for entry, _ in latest.values()):  # A version may change without the size.
            sizes = {entry.file[:2] for entries, *_ in listings for entry in entries if entry.has_grown}
            latest = {p: (e._replace(has_grown=e.file[:2] in sizes), at) for p, (e, at) in latest.items()}
        unseen_since = max(self.watched.began, self.watched.looked_at - self.scanner.settings.rescan - LAG)
        for path, (entry, at) in latest.items():
            self._take(entry, at, unseen_since, writers.get(path))
        for run in {entry.file.run for entries, *_ in listings for entry in entries if not entry.has_grown}:
            if (case := self.cases.get(run)) and case.forget_deleted():
                self.note_change(case, is_telling=True)
        for info in [self.with_args.popleft() for _ in range(len(self.with_args))]:
            self.case(info.run).file(info.name).has_args = True
            self.note_change(self.case(info.run), is_telling=True)

    def inquire(self, now: float) -> None:
        """Ask for a last look at what seems dead or overdue, or take its outcome."""
        can_see = self.scanner.has_looked  # First: all that it has seen by now is in the listings.
        if (
            now >= self._take_at
            or self._question
            or self._stale
            or self._judge.held
            or now >= self._forget_at
        ):
            self.take_listings()
        if can_see:
            self._note_look(now)
        if self._question and self.scanner.faults.is_down:
            self._question = self._question._replace(asked_at=now)
        elif self._question and can_see and now >= self._question.asked_at + self._time_to_answer:
            self._take_answer(self._question)
        elif not self._question:
            self.ask(now)

    def ask(self, now: float) -> None:
        dead = self.writers.dead()
        if dead or now >= self._next_deadline:
            self._question = _Question(now, dead)
            cases = {case for writer in dead for case, _ in self.writers.files_of(writer)}
            for case in cases.union(case for case, at in self._judge.deadlines.items() if at <= now):
                for file in case.outline.files:
                    if file.path and not file.is_gone:
                        self.scanner.look(file.path)

    def conclude(self, now: float, *, has_ended: bool) -> None:
        """After the last listing. `has_ended` is of the pod or the command."""
        self.take_listings()
        if self.scanner.has_looked:
            self._note_look(now)
            self._take_answer(_Question(now, self._question.dead if self._question else []))
        self._stale.update(self.cases.values())
        self._claim()
        if has_ended and self._keeping:
            for case in self.cases.values():
                for name in [name for name, file in case.files.items() if file.keeper]:
                    self._keeping.end(case.file(name), now)
                    self.note_change(case, is_telling=True)

    def stand_in(self, command: Command, now: float, *, has_ended: bool) -> None:
        """A command that has written no event file is told of as the run `.`."""
        if not has_ended and now < command.began + (self._stall_after or LEAST_LIMIT):
            return
        if command.stand_in not in (case := self.case(".")).files:
            file = case.file(command.stand_in)
            file.note_listing(0, command.began, now, has_grown=False)
            file.is_live, file.unseen_since, file.keeper = True, command.began, command.keeper
            self.note_change(case, is_telling=True)
        if has_ended:
            command.end(case.file(command.stand_in), now)
            self.note_change(case, is_telling=True)

    def judge(
        self, now: float, lacking_in: Callable[[str], Collection[str]], *, is_last: bool = False
    ) -> Iterator[Change]:
        """`lacking_in` gives a source's paths whose bytes have not all come yet."""
        if self._renames is not self.scanner.renames.known:
            yield from ((case, case.verdict) for case in self._take_renames() if case.verdict)
        if not (self._stale or self._judge.held):
            return
        lacking = lacking_in(self.scanner.settings.name)
        behind, faults = {run_name(parent(path)) for path in lacking}, self.scanner.faults

        def is_behind(case: Case) -> bool:
            files = case.files.values()
            if is_last and any(file.keeper and file.ending for file in files):  # It is now or never.
                return False
            if case.run in behind:
                return any(file.size < 0 or (file.path in lacking and may_come(file)) for file in files)
            return any(file.size < 0 or (file.path and faults.is_unlisted(file.path)) for file in files)

        def may_come(file: FileFacts) -> bool:
            return bool(file.content.points) or not faults.is_unreadable(file.path)

        def written_elsewhere(file: FileFacts) -> float:
            others = (each for each in self.neighbours if each is not self) if file.process else ()
            return max((each.writers.last_write_by(file) for each in others), default=0.0)

        self._claim()
        self._drop_pretenders()
        hosts = {case.outline.main.origin.host for case in self._stale | self._judge.held if case.files}
        cases = [case for case in self.cases.values() if case.outline.main.origin.host in hosts]
        cases = [case for case in cases if case.run not in self.renamed]
        self._stale = set()
        for case, before in self._judge.judge(
            cases, Hearing(now, self._looked_at, is_behind, written_elsewhere, is_last)
        ):
            self.unsaved.add(case)
            yield case, before
        deadlines = self._judge.deadlines.values()
        self._next_deadline = min((at for at in deadlines if at > self._looked_at), default=math.inf)

    def _take(self, entry: Entry, at: float, unseen_since: float, writer: Process | None) -> None:
        info, is_gone = entry.file, entry.gone_since is not None
        case = self.cases.get(info.run)
        file = case and case.files.get(info.name)
        if is_gone and not file:
            return
        case = case or self.case(info.run)
        if not file or file.size != info.size:
            is_first = not file or file.size < 0
            file = case.file(info.name)
            file.note_listing(info.size, info.modified, at, has_grown=entry.has_grown)
            file.unseen_since = min(file.unseen_since, unseen_since)
            if is_first or not (case.verdict and case.verdict.state is RunState.RUNNING):
                self.note_change(case, is_telling=True)
        file.path, file.is_gone = info.path, is_gone
        if writer and file.process != writer.token:
            case.file(file.name).note_writer(writer.pid, writer.token)
            self.writers.follow(case)
            self.note_change(case, is_telling=True)

    def _take_renames(self) -> list[Case]:
        """Returns the cases that have changed. What was told of them is no news."""
        before, self._renames = self.renamed, self.scanner.renames.known
        self.renamed = {run_name(old): each for old, each in self._renames.items()}
        changed = [self.cases[run] for run in before if run in self.cases and run not in self.renamed]
        for run, each in self.renamed.items():
            if each is not before.get(run) and (old := self.cases.get(run)):
                names = [file.name for file in self.scanner.inventory.gone_directory(each.old)]
                changed += rename(old, names, run_name(each.new), self.case)
                self._judge.drop(old)
        for case in changed:
            self.writers.follow(case)
            self.note_change(case, is_telling=True)
        return changed

    def _note_look(self, now: float) -> None:
        self.watched = self.watched._replace(looked_at=now)
        self._forget_if_due(now)

    def _take_answer(self, question: _Question) -> None:
        self._question, self._looked_at = None, question.asked_at
        self._stale.update(case for case, at in self._judge.deadlines.items() if at <= question.asked_at)
        for writer in question.dead:
            for case, name in self.writers.files_of(writer):
                case.file(name).end(Ending.PROCESS, question.asked_at)
                self.note_change(case, is_telling=True)
            self.writers.drop(writer)

    def _claim(self) -> None:
        if not (keeping := self._keeping):
            return

        def claims(cases: Collection[Case]) -> dict[tuple[Case, str], Claim]:
            files = ((case, file) for case in cases for file in case.files.values())
            return {(c, f.name): keeping.claim(f, is_on_this_machine=self._is_local) for c, f in files}

        found = claims(self._stale)
        if (best := max(found.values(), default=Claim.NONE)) > self._best_claim:
            self._best_claim, found = best, claims(self.cases.values())
        for (case, name), claim in found.items():
            is_kept = claim is self._best_claim is not Claim.NONE
            if is_kept != bool(case.files[name].keeper) and self.has_kept_runs:
                case.file(name).keeper = keeping.keeper if is_kept else Keeper.NONE
                self._stale.add(case)

    def _drop_pretenders(self) -> None:
        """Files with `tfevents` in their name that are no event files, and a stand-in that is not needed."""
        is_foreign = self.scanner.finding_log.is_foreign
        for case in self._stale | self._judge.held:
            blank = [file for file in case.files.values() if file.path and not file.content.points]
            self._forget(case, [file.name for file in blank if is_foreign(file.path)])
        if isinstance(self._keeping, Command) and self.has_kept_runs and (top := self.cases.get(".")):
            self._forget(top, [name for name in [self._keeping.stand_in] if name in top.files])

    def _forget_if_due(self, now: float) -> None:
        """The files that the scanner has forgotten, --forget-after they vanished."""
        if now < self._forget_at or self.scanner.has_gaps:
            return
        self._forget_at, inventory = now + _FORGET_EVERY, self.scanner.inventory

        def is_known(file: FileFacts) -> bool:
            if file.name.endswith(STAND_IN):
                return now < file.modified + self.scanner.settings.forget_after
            return file.size < 0 or inventory.get(file.path) is not None

        for case in list(self.cases.values()):
            self._forget(case, [name for name, file in case.files.items() if not is_known(file)])

    def _forget(self, case: Case, names: list[str]) -> None:
        if names:
            case.forget(names)
            self.note_change(case, is_telling=True)
        if not case.files:
            self.cases.pop(case.run, None)
            self._stale.discard(case)
            self._judge.drop(case)
