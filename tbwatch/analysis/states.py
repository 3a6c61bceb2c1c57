"""The rule for a job's state."""

import signal
from collections.abc import Sequence
from typing import NamedTuple

from tbwatch.analysis.facts import Ending, FileFacts, Keeper
from tbwatch.analysis.jobs import Job
from tbwatch.common.text import duration
from tbwatch.verdict import Evidence, RunState

_SIGNALS = {number.value: number.name for number in signal.Signals}
_UNSAID = "it never said that it had finished"


class Ruling(NamedTuple):
    state: RunState
    reason: str
    evidence: Evidence


class Situation(NamedTuple):
    """What a job's own files do not say."""

    limit: float
    is_overdue: bool
    is_followed: bool  # Its pod or its command has begun another job since its last write.
    awaits_command: bool  # Its command still runs, and will say how it went.


def rule(job: Job, situation: Situation) -> Ruling:
    files, is_closed = job.files, job.is_closed
    limit, is_overdue, is_followed, awaits_command = situation
    ending, evidence = _ending(files), _evidence(files)
    for file in (file for file in files if file.ending is Ending.COMMAND):
        # A script may start several trainers. How it ends says little of the earlier ones.
        if not is_followed or (file.exit_status == 0 and is_closed is not False):
            return _by_exit(file.exit_status, file.signal)
    if is_closed:
        return Ruling(RunState.FINISHED, "Its logs say that it has finished.", evidence)
    if job.is_left:
        return Ruling(RunState.ENDED, "Its process has gone on to another run.", evidence)
    if ending and awaits_command and not (is_followed or is_overdue):
        return Ruling(RunState.RUNNING, "Its command is still running.", evidence)
    if ending:
        over = "Its pod has stopped" if ending is Ending.POD else "Its process is gone"
        if is_closed is False:
            return Ruling(RunState.FAILED, f"{over}, and {_UNSAID}.", evidence)
        return Ruling(RunState.ENDED, f"{over}, and nothing says how it went.", evidence)
    if not is_overdue:
        return Ruling(RunState.RUNNING, "It is writing.", evidence)
    silence = f"It has written nothing for over {duration(limit)}"
    alive = _what_lives(files, is_followed=is_followed)
    if any(run.has_begun for run in job.runs.values()) and (alive or is_closed is False):
        why = f"though its {alive} is still there" if alive else f"and {_UNSAID}"
        return Ruling(RunState.STALLED, f"{silence}, {why}.", evidence)
    if is_followed and not alive:
        return Ruling(
            RunState.ENDED, "It has stopped writing, and another run has taken its place.", evidence
        )
    return Ruling(RunState.SILENT, f"{silence}.", evidence)


def _by_exit(status: int, was_sent: int) -> Ruling:
    """Lightning exits with 0 on SIGTERM, so the status alone may mislead."""
    how = f"was ended by {_signal(-status)}" if status < 0 else f"exited with status {status}"
    if was_sent and was_sent != -status:
        how = f"was sent {_signal(was_sent)}, and {how}"
    return Ruling(RunState.FAILED if status else RunState.FINISHED, f"Its command {how}.", Evidence.COMMAND)


def _signal(number: int) -> str:
    return _SIGNALS.get(number, f"signal {number}")


def _ending(files: Sequence[FileFacts]) -> Ending:
    """A job is over only when all its writers are. A rank that never logs has no say, unless it lives."""
    known = [file for file in files if file.pid] or files  # The others have joined as its child folders.
    writers = [file for file in known if file.content.points or file.process or file.ending]
    return min((file.ending for file in writers), default=Ending.NONE)


def _what_lives(files: Sequence[FileFacts], *, is_followed: bool) -> str:
    if any(file.process for file in files):
        return "process"
    keepers = (file.keeper for file in files if file.keeper and not (file.ending or is_followed))
    return next((keeper.name.lower() for keeper in keepers), "")


def _evidence(files: Sequence[FileFacts]) -> Evidence:
    if any(file.keeper is Keeper.COMMAND or file.ending is Ending.COMMAND for file in files):
        return Evidence.COMMAND
    is_known = any(file.process or file.ending or file.keeper for file in files)
    return Evidence.PROCESS if is_known else Evidence.FILES
