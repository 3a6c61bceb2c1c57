"""A renamed run goes on under its new name, and nothing that was told of it is told again."""

from tbwatch.analysis.case import Case
from tbwatch.verdict import RunState, Verdict

_RENAMED = "It was renamed to "
_HISTORY = "is_live", "skew", "pid", "process", "ending", "ended_at", "exit_status", "signal"


def hand_over(old: Case, new: Case) -> None:
    """What only watching could tell of its files. Their points are read again."""
    for name in [name for name, file in old.files.items() if file.path]:
        before, after = old.file(name), new.file(name)
        for fact in _HISTORY:
            setattr(after, fact, getattr(before, fact) or getattr(after, fact))
        before.process, after.unseen_since = None, min(before.unseen_since, after.unseen_since)
    if old.verdict and (not new.verdict or is_retired(new)):
        new.verdict = _as_history(old.verdict)._replace(run=new.run)
        new.news_since, new.news_at = old.news_since, old.news_at


def retire(old: Case, new_name: str) -> None:
    """Its last verdict, for the sinks that keep it."""
    old.news_at = {}
    if old.verdict:
        state = old.verdict.state
        state = state if state in (RunState.FINISHED, RunState.FAILED) else RunState.ENDED
        old.verdict = _as_history(old.verdict)._replace(state=state, reason=f"{_RENAMED}{new_name}.")


def is_retired(case: Case) -> bool:
    return bool(case.verdict and case.verdict.reason.startswith(_RENAMED))


def _as_history(verdict: Verdict) -> Verdict:
    incidents = tuple(each._replace(is_news=False) for each in verdict.incidents)
    return verdict._replace(is_news=False, incidents=incidents)
