"""The one judge: from the cases of a source's runs to their verdicts, and what of those is news."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from tbwatch.analysis.case import Case
from tbwatch.analysis.facts import Ending, FileFacts
from tbwatch.analysis.jobs import Job, jobs_of
from tbwatch.analysis.news import state_id
from tbwatch.analysis.outline import Outline
from tbwatch.analysis.starts import restart_loops
from tbwatch.analysis.states import Ruling, deadline_of, rule
from tbwatch.verdict import Incident, Kind, RunState, Verdict

_QUIET = (RunState.STALLED, RunState.SILENT)

Change = tuple[Case, Verdict | None]  # With its verdict before.


class Hearing(NamedTuple):
    """The circumstances of one judging."""

    now: float
    looked_at: float  # All that was written before this has been listed.
    is_behind: Callable[[Case], bool] = lambda case: False  # Some of its bytes are still to be read.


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
        for job in jobs:
            own = [by_run[run] for run in job.runs]
            ruling = self._rule(job, own, hearing, last_starts.get(_turn_of(job), -math.inf) > job.paused)
            # The bytes that are left may say that it has finished, goes on elsewhere, or is an old copy.
            if ruling.state is RunState.RUNNING:
                is_held = any(not (case.verdict or case.outline.writes) for case in behind.intersection(own))
            else:
                is_held = not behind.isdisjoint(own) or (job.leader.main.pid in busy and not job.is_left)
            yield from self._apply(ruling, job, own, hearing.now, is_held=is_held)

    def _rule(self, job: Job, cases: list[Case], hearing: Hearing, is_followed: bool) -> Ruling:
        was_running = any(case.verdict and case.verdict.state is RunState.RUNNING for case in cases)
        is_overdue = deadline_of(job, self._stall_after) <= (
            hearing.looked_at if was_running else hearing.now
        )
        return rule(job, self._stall_after, is_overdue=is_overdue, is_followed=is_followed)

    def _apply(
        self, ruling: Ruling, job: Job, cases: list[Case], now: float, *, is_held: bool
    ) -> Iterator[Change]:
        is_running, deadline = ruling.state is RunState.RUNNING, deadline_of(job, self._stall_after)
        files = self._files_that_tell(job)
        is_ours = bool(files) or not self._has_keeper
        times = [file.unseen_since for file in files if file.last_write >= file.unseen_since]
        lately = [now - (self._stall_after or job.leader.limit)] if is_running and files else []
        news_since = min([*times, *lately], default=None)
        for case in sorted(cases, key=lambda case: case.run != job.leader.run):
            (self.held.add if is_held else self.held.discard)(case)
            self.deadlines.pop(case, None)
            if is_running:
                self.deadlines[case] = deadline
            before = case.verdict
            if is_held and not before:
                continue
            if not is_held and (case.news_since is None or not is_ours):
                case.news_since = news_since
            after = before if is_held and before else self._verdict(case, ruling, job)
            after = after._replace(incidents=self._incidents(case, cases, after.state, job.leader.limit))
            if not before or _gist(before) != _gist(after):
                case.verdict = after
                yield case, before

    def _files_that_tell(self, job: Job) -> list[FileFacts]:
        """Copies tell no one until they are seen to be written, and neither do others' runs."""
        files = (file for file in job.files if not file.is_copy)
        return [file for file in files if not self._has_keeper or file.keeper or file.ending >= Ending.POD]

    def _verdict(self, case: Case, ruling: Ruling, job: Job) -> Verdict:
        run, before = case.outline, case.verdict
        origin, last_write = run.main.origin, run.last_write or None
        verdict = Verdict(
            self._source, run.run, {}, *ruling, run.step, last_write, origin.host, run.start, is_news=False
        )
        leads = case.news_since is not None and run.run == job.leader.run
        if verdict.state is RunState.RUNNING:
            return verdict._replace(is_news=leads)
        if before and state_id(before) == state_id(verdict):
            return verdict._replace(is_news=before.is_news, step=before.step if before.is_news else run.step)
        is_deleted = verdict.state in _QUIET and case.is_gone
        if not leads or is_deleted or state_id(verdict) == case.told or _is_history(case, run):
            return verdict
        case.told = state_id(verdict)
        return verdict._replace(is_news=True)

    def _incidents(self, case: Case, job: list[Case], state: RunState, limit: float) -> tuple[Incident, ...]:
        known = {incident.key: incident for incident in case.verdict.incidents} if case.verdict else {}
        loops = restart_loops(case.files.values(), is_running=state is RunState.RUNNING)
        for incident in (*case.found, *(loops if case not in self.held else ())):
            if incident.key not in known:
                is_news = _is_recent(incident, case) and not _is_told_by(job, case, incident, limit)
                known[incident.key] = incident._replace(is_news=is_news)
        if case not in self.held:  # After a change of --loss-tag, some may no longer be found.
            found = {incident.key for incident in case.found}
            known = {key: each for key, each in known.items() if key in found or key[0] is Kind.RESTART_LOOP}
        return tuple(incident for incident in known.values() if incident.kind not in self._ignored)


def _turn_of(job: Job) -> object:
    """The same for the jobs of one pod or command, whether it is there or over, and else false."""
    file = job.leader.main
    return file.keeper or (file.ended_at if file.ending >= Ending.POD else None)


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
