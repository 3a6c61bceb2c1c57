"""Which of one host's runs are one job: those that one process writes at the same time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tbwatch.analysis.facts import FileFacts
from tbwatch.analysis.incidents.tags import is_evaluation
from tbwatch.analysis.outline import Outline


@dataclass(slots=True)
class Job:
    runs: list[Outline]
    leader: Outline  # The run that it is told by.
    began: float
    paused: float
    is_left: bool = False  # Its process has gone on to another job, as in a sweep.

    @classmethod
    def of(cls, run: Outline) -> "Job":
        return cls([run], run, run.began, run.paused)

    @property
    def files(self) -> list[FileFacts]:
        return [file for run in self.runs for file in run.files]

    def take(self, run: Outline) -> None:
        self.runs.append(run)
        self.paused = max(self.paused, run.paused)
        self.leader = max(self.leader, run, key=_weight)


def jobs_of(runs: Iterable[Outline]) -> Iterator[Job]:
    by_process = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.began, run.run)):
        by_process[run.main.origin.pid].append(run)
    for pid, own in by_process.items():
        yield from _by_folder(own) if pid is None else _in_turn(own)


def _in_turn(runs: list[Outline]) -> list[Job]:
    jobs = [Job.of(runs[0])]
    for run in runs[1:]:
        if run.began > jobs[-1].paused and _is_next_trial(run, jobs[-1].leader):
            jobs[-1].is_left = True
            jobs.append(Job.of(run))
        else:
            jobs[-1].take(run)
    return jobs


def _is_next_trial(run: Outline, last: Outline) -> bool:
    """Keras's `validation`, too, begins after all that `train` has written so far."""
    is_nested = last.run in _folders_above(run.run) or run.run in _folders_above(last.run)
    if is_nested or last.writes < 2 or (run.main.content.first_step or 0) >= (last.step or 0):
        return False
    is_numbered_alike = re.sub(r"\d+", "0", run.run) == re.sub(r"\d+", "0", last.run)
    return is_numbered_alike or (run.writes >= 2 and not _is_for_evaluation(run))


def _by_folder(runs: list[Outline]) -> list[Job]:
    """With no process id, a run joins the one above it if it began while that was being written."""
    jobs: list[Job] = []
    job_of: dict[str, Job] = {}
    for run in runs:
        job = next((job_of[folder] for folder in _folders_above(run.run) if folder in job_of), None)
        if job and run.began <= job.paused + job.leader.limit:
            job.take(run)
        else:
            jobs.append(job := Job.of(run))
        job_of[run.run] = job
    return jobs


def _folders_above(run: str) -> Iterator[str]:
    while run != ".":
        yield (run := run.rpartition("/")[0] or ".")


def _is_for_evaluation(run: Outline) -> bool:
    return is_evaluation(run.run.rpartition("/")[2])


def _weight(run: Outline) -> tuple[bool, bool, int]:
    points = run.main.content.points
    return points > 0, not _is_for_evaluation(run), points
