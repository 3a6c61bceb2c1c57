"""What is worth telling when a run's verdict changes. Watchers and the server go by the same rule."""

import hashlib
import json

from tbwatch.verdict import Notice, RunState, Verdict


def news(before: Verdict | None, after: Verdict) -> list[Notice]:
    """Of every event, whether or not anyone has asked for it. Incidents come before the end."""
    known = {incident.occurrence for incident in before.incidents} if before else set()
    notices = [
        _notice(after, _id(after, *incident.occurrence), incident.kind, incident.step, incident.message)
        for incident in after.incidents
        if incident.is_news and incident.occurrence not in known
    ]
    if after.is_news and not (before and _has_told(before, after)):
        notices.append(_notice(after, state_id(after), after.state, after.step, after.reason))
    return notices


def state_id(verdict: Verdict) -> str:
    """A start begins and finishes once. But what seemed to have stopped may go on, and stop again."""
    is_once = verdict.state in (RunState.RUNNING, RunState.FINISHED)
    return _id(verdict, verdict.state, verdict.start, None if is_once else verdict.step)


def _has_told(before: Verdict, after: Verdict) -> bool:
    """That an end was a good one is not worth a second message."""
    states = before.state, after.state
    is_same = before.state is after.state or states == (RunState.ENDED, RunState.FINISHED)
    return is_same and state_id(before._replace(state=after.state)) == state_id(after)


def _id(verdict: Verdict, *what: object) -> str:
    return hashlib.sha256(json.dumps([verdict.source, verdict.run, *what]).encode()).hexdigest()[:32]


def _notice(verdict: Verdict, id: str, event: str, step: int | None, detail: str) -> Notice:
    return Notice(id, event, verdict.source, verdict.run, verdict.labels, step, verdict.host, detail)
