"""A renamed run goes on under its new name, and nothing that was told of it is told again."""

from collections.abc import Callable, Iterable

from tbwatch.analysis.case import Case
from tbwatch.verdict import RunState, Verdict

_RENAMED = "It was renamed to "
_HISTORY = "is_live", "skew", "pid", "process", "ending", "ended_at", "exit_status", "signal"


def rename(old: Case, files: Iterable[str], name: str, case_of: Callable[[str], Case]) -> list[Case]:
    """Returns the cases that it has changed. The old one gets a last verdict, for the sinks that keep it."""
    changed = []
    if not _is_retired(old) and (moved := old.files.keys() & files):
        changed.append(new := case_of(name))
        _hand_over(old, new, moved)
    if old.verdict and old.verdict.reason != (reason := f"{_RENAMED}{name}."):
        is_over = old.verdict.state in (RunState.FINISHED, RunState.FAILED)
        state = old.verdict.state if is_over else RunState.ENDED
        old.verdict, old.news_at = _as_history(old.verdict)._replace(state=state, reason=reason), {}
        changed.append(old)
    return changed


def _hand_over(old: Case, new: Case, files: Iterable[str]) -> None:
    """What only watching could tell. The points are read again."""
    for name in files:
        before, after = old.file(name), new.file(name)
        for fact in _HISTORY:
            setattr(after, fact, getattr(before, fact) or getattr(after, fact))
        before.process, after.unseen_since = None, min(before.unseen_since, after.unseen_since)
    if old.verdict and (not new.verdict or _is_retired(new)):
        new.verdict = _as_history(old.verdict)._replace(run=new.run)
        new.news_since, new.news_at, new.had_points = old.news_since, old.news_at, old.points


def _is_retired(case: Case) -> bool:
    return bool(case.verdict and case.verdict.reason.startswith(_RENAMED))


def _as_history(verdict: Verdict) -> Verdict:
    incidents = tuple(each._replace(is_news=False) for each in verdict.incidents)
    return verdict._replace(is_news=False, incidents=incidents)
