"""The one judge: from the cases of a source's runs to their verdicts, and what of those is news."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from tbwatch.analysis.case import Case
from tbwatch.analysis.facts import Ending, FileFacts, Keeper
from tbwatch.analysis.jobs import Job, jobs_of
from tbwatch.analysis.news import state_id
from tbwatch.analysis.outline import Outline
from tbwatch.analysis.starts import restart_loops
from tbwatch.analysis.states import Ruling, Situation, rule
from tbwatch.verdict import Incident, Kind, RunState, Verdict

_QUIET = (RunState.STALLED, RunState.SILENT)

Change = tuple[Case, Verdict | None]  # With its verdict before.


class Hearing(NamedTuple):
    """The circumstances of one judging."""

    now: float
    looked_at: float  # All that was written before this has been listed.
    is_behind: Callable[[Case], bool] = lambda case: False  # Some of its bytes are still to be read.
    written_elsewhere: Callable[[FileFacts], float] = lambda file: 0.0  # By its process, in another source.
    is_last: bool = False


class Judge:
    def __init__(
        self, source: str, stall_after: float | None, ignored: Collection[str], *, has_keeper: bool = False
    ) -> None:
        """With a keeper, only the runs that it keeps are news."""
        self.deadlines: dict[Case, float] = {}  # Of the running ones.
        self.held: set[Case] = set()  # They must be judged again once they are read.
        self._source = source
        self._stall_after = stall_after
        self._ignored = ignored
        self._has_keeper = has_keeper

    def judge(self, cases: Iterable[Case], hearing: Hearing) -> Iterator[Change]:
        """Give all of some hosts' runs. Yields each whose verdict has changed."""
        by_host = defaultdict(list)
        for case in cases:
            by_host[case.outline.main.origin.host].append(case)
        for neighbours in by_host.values():
            yield from self._judge_host(neighbours, hearing)

    def drop(self, case: Case) -> None:
        self.deadlines.pop(case, None)
        self.held.discard(case)

    def _judge_host(self, cases: list[Case], hearing: Hearing) -> Iterator[Change]:
        by_run, jobs = {case.run: case for case in cases}, jobs_of(case.outline for case in cases)
        behind = set(filter(hearing.is_behind, cases))
        busy = {case.outline.main.pid for case in behind if case.verdict} - {None}
        kept = [(turn, job) for job in jobs if job.leader.writes and (turn := _turn_of(job))]
        last_starts = {turn: job.began for turn, job in sorted(kept, key=lambda pair: pair[1].began)}
        told: set[object] = set()
        for job in jobs:
            own, turn = [by_run[run] for run in job.runs], _turn_of(job)
            limit, is_followed = self._stall_after or job.leader.limit, last_starts.get(turn, 0) > job.paused
            last_writes = [run.last_write for run in job.runs.values()]
            deadline = limit + max(*last_writes, hearing.written_elsewhere(job.leader.main))
            was_running = any(case.verdict and case.verdict.state is RunState.RUNNING for case in own)
            is_overdue = deadline <= (hearing.looked_at if was_running else hearing.now)
            awaits_command = turn is Keeper.COMMAND and not hearing.is_last
            ruling = rule(job, Situation(limit, is_overdue, is_followed, awaits_command))
            # The bytes that are left may say that it has finished, goes on elsewhere, or is an old copy.
            if ruling.state is RunState.RUNNING:
                is_held = any(case.is_barely_read for case in behind.intersection(own))
            else:
                is_held = not behind.isdisjoint(own) or (job.leader.main.pid in busy and not job.is_left)
            for case in own:
                self.drop(case)
                if ruling.state is RunState.RUNNING:
                    self.deadlines[case] = deadline
            if is_held:
                self.held.update(own)
            else:
                self._note_sight(job, own, hearing.now - limit, is_running=ruling.state is RunState.RUNNING)
            # Ranks with a folder each end with their one command or pod.
            is_last_job = job.leader.main.ending >= Ending.POD and not (is_followed or job.is_left)
            end = (job.leader.main.ended_at, ruling.state) if is_last_job else id(job)
            for case, before in self._apply(ruling, job, own, cases, may_tell=end not in told):
                told |= {end} if case.verdict and case.verdict.is_news else set()
                yield case, before

    def _note_sight(self, job: Job, cases: list[Case], lately: float, *, is_running: bool) -> None:
        """What happens to a job is news from when it was seen to run, to write or to end."""
        files = self._files_that_tell(job)
        times = [file.unseen_since for file in files if file.last_write >= file.unseen_since]
        has_ended = any(file.ending and file.ended_at >= file.unseen_since for file in files)
        since = min([*times, lately] if has_ended or (is_running and files) else times, default=None)
        for case in cases:
            if case.news_since is None or (self._has_keeper and not files):
                case.news_since = since

    def _apply(
        self, ruling: Ruling, job: Job, cases: list[Case], neighbours: list[Case], *, may_tell: bool
    ) -> Iterator[Change]:
        for case in sorted(cases, key=lambda case: case.run != job.leader.run):
            before = after = case.verdict
            if case not in self.held:
                after = self._verdict(case, ruling, leads=may_tell and case.run == job.leader.run)
            if after:
                is_running = after.state is RunState.RUNNING
                loops = restart_loops(
                    case.files.values(), _files_below(case, neighbours), is_running=is_running
                )
                after = after._replace(incidents=self._incidents(case, cases, loops, job.leader.limit))
                if not before or _gist(before) != _gist(after):
                    case.verdict = after
                    yield case, before

    def _files_that_tell(self, job: Job) -> list[FileFacts]:
        """Copies tell no one until they are seen to be written, and neither do others' runs."""
        files = (file for file in job.files if not file.is_copy)
        return [file for file in files if not self._has_keeper or file.keeper or file.ending >= Ending.POD]

    def _verdict(self, case: Case, ruling: Ruling, *, leads: bool) -> Verdict:
        run, before = case.outline, case.verdict
        origin, last_write = run.main.origin, run.last_write or None
        verdict = Verdict(
            self._source, run.run, {}, *ruling, run.step, last_write, origin.host, run.start, is_news=False
        )
        leads &= case.news_since is not None
        if verdict.state is RunState.RUNNING:
            return verdict._replace(is_news=leads)
        # Points that come late, as over NFS, make no second end.
        is_same_end = before and (before.reason, before.start) == (verdict.reason, verdict.start)
        if before and (is_same_end or state_id(before) == state_id(verdict)):
            return verdict._replace(is_news=before.is_news, step=before.step if before.is_news else run.step)
        is_deleted = verdict.state in _QUIET and case.is_gone
        if not leads or is_deleted or state_id(verdict) == case.told or _is_history(case, run):
            return verdict
        case.told = state_id(verdict)
        return verdict._replace(is_news=True)

    def _incidents(
        self, case: Case, job: list[Case], loops: Iterable[Incident], limit: float
    ) -> tuple[Incident, ...]:
        """They stay while the points are read again, and go with the files that they were in."""
        before = case.verdict.incidents if case.verdict else ()
        began = min(file.began for file in case.files.values()) if before else 0.0
        kept = [each for each in before if each.kind is Kind.RESTART_LOOP and (each.wall_time or 0) >= began]
        found = [*before, *case.found] if case in self.held else [*case.found, *loops, *kept]
        known, incidents = {each.occurrence: each for each in before}, {}
        for each in (each for each in found if each.kind not in self._ignored):
            if each.occurrence not in known:
                is_news = _is_recent(each, case) and not _is_told_by(job, case, each, limit)
                known[each.occurrence] = each._replace(is_news=is_news)
            incidents[each.key] = known[each.occurrence]
        return tuple(sorted(incidents.values(), key=lambda each: (each.wall_time or 0, each.step)))


def _turn_of(job: Job) -> object:
    """The same for the jobs of one pod or command, whether it is there or over, and else false."""
    file = job.leader.main
    return file.keeper or (file.ended_at if file.ending >= Ending.POD else None)


def _files_below(case: Case, others: list[Case]) -> Iterator[FileFacts]:
    above = "" if case.run == "." else f"{case.run}/"
    for other in others:
        if other is not case and other.run.startswith(above):
            yield from other.files.values()


def _is_history(case: Case, run: Outline) -> bool:
    """Such as old files that are copied into a run that was once watched."""
    return all(file.is_copy for file in run.files) and not (case.verdict and case.verdict.is_news)


def _is_recent(incident: Incident, case: Case) -> bool:
    if case.news_since is None:
        return False
    if incident.wall_time is None:
        return case.verdict is not None or case.outline.main.unseen_since == case.news_since
    return incident.wall_time + case.outline.main.skew >= case.news_since


def _is_told_by(job: list[Case], case: Case, incident: Incident, limit: float) -> bool:
    """A NaN in `train` is soon one in `validation`."""
    return any(
        told.is_news
        and told.kind is incident.kind
        and (told.step == incident.step or abs((told.wall_time or 0) - (incident.wall_time or 0)) <= limit)
        for other in job
        if other is not case and other.verdict
        for told in other.verdict.incidents
    )


def _gist(verdict: Verdict) -> object:
    """Sinks have the step and the last write from the points, so those alone make no new verdict."""
    is_running = verdict.state is RunState.RUNNING
    return verdict._replace(step=None if is_running else verdict.step, last_write=None)
