"""Which of one host's runs are one job: those that one process writes at the same time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tbwatch.analysis.facts import FileFacts
from tbwatch.analysis.incidents.tags import is_evaluation
from tbwatch.analysis.outline import Outline
from tbwatch.common.text import natural_order


@dataclass(slots=True)
class Job:
    runs: dict[str, Outline]
    leader: Outline  # The run that it is told by.
    began: float
    paused: float
    mark: FileFacts | None
    is_left: bool = False  # Its process has gone on to another job, as in a sweep.

    @classmethod
    def of(cls, run: Outline) -> "Job":
        return cls({run.run: run}, run, run.began, run.paused, run.mark)

    @property
    def files(self) -> list[FileFacts]:
        return [file for run in self.runs.values() for file in run.files]

    @property
    def is_closed(self) -> bool | None:
        """False if it is open."""
        return self.mark.is_closed if self.mark else None

    def take(self, run: Outline) -> None:
        self.runs[run.run] = run
        self.paused = max(self.paused, run.paused)
        if run.mark and not (self.mark and self.mark.paused > run.mark.paused):
            self.mark = run.mark
        self.leader = max(self.leader, run, key=_weight)


def jobs_of(runs: Iterable[Outline]) -> list[Job]:
    by_process = defaultdict(list)
    for run in runs:
        by_process[run.main.pid].append(run)
    nameless = by_process.pop(None, [])
    jobs = [job for own in by_process.values() for job in _in_turn(own)]
    return jobs + _by_folder(nameless, {run: job for job in jobs for run in job.runs})


def _in_turn(runs: list[Outline]) -> list[Job]:
    """In the order in which the process opened them, which their names give."""
    first, *others = sorted(runs, key=_opening) if len(runs) > 1 else runs
    jobs = [Job.of(first)]
    for run in others:
        if run.files[0].is_first and run.began > jobs[-1].paused + jobs[-1].leader.limit:
            jobs.append(Job.of(run))  # Another process has had the same id.
        elif _is_next_trial(run, jobs[-1]):
            jobs[-1].is_left = True
            jobs.append(Job.of(run))
        else:
            jobs[-1].take(run)
    return jobs


def _is_next_trial(run: Outline, job: Job) -> bool:
    """Keras's `validation`, too, begins after all that `train` has written so far."""
    last, content = job.leader, run.main.content
    began = run.began + (content.first_wall_time is None)  # A name has only whole seconds.
    if began <= job.paused:
        return False
    pairs = zip(run.run.split("/"), last.run.split("/"), strict=False)
    own, other = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
    counts_anew = last.writes >= 2 and (content.first_step or 0) < (last.step or 0)
    if counts_anew and own and re.sub(r"\d+", "0", own) == re.sub(r"\d+", "0", other):
        return True
    shared = set(_at_and_above(run.run)).intersection(_at_and_above(last.run))
    if run.run in shared or any(folder in job.runs for folder in shared) or is_evaluation(own):
        return False
    return (counts_anew and run.writes >= 2) or (bool(job.is_closed) and run.main.is_training)


def _by_folder(runs: list[Outline], job_of: dict[str, Job]) -> list[Job]:
    """With no process id, a run joins the one above it if it began while that was being written."""
    jobs = []
    for run in sorted(runs, key=_opening):
        job = next((job_of[folder] for folder in _at_and_above(run.run) if folder in job_of), None)
        if job and job.began - job.leader.limit <= run.began <= job.paused + job.leader.limit:
            job.take(run)
        else:
            jobs.append(job := Job.of(run))
        job_of[run.run] = job
    return jobs


def _opening(run: Outline) -> tuple[float, str, bool, float, str]:
    file = run.files[0]
    name = natural_order(file.name)[0] if file.origin.pid else ""
    return file.origin.created or run.began, name, run.writes > 0, run.began, run.run


def _at_and_above(run: str) -> Iterator[str]:
    yield run
    while run != ".":
        yield (run := run.rpartition("/")[0] or ".")


def _weight(run: Outline) -> tuple[bool, bool, int]:
    points = run.main.content.points
    return points > 0, not is_evaluation(run.run.rpartition("/")[2]), points
