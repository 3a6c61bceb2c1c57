"""Which of several watchers' verdicts on one run is the better informed, and what a store keeps of each."""

from collections.abc import Mapping
from typing import NamedTuple

from tbwatch.common.text import natural_order
from tbwatch.verdict import Evidence, RunState, Verdict

GONE = "Its watcher is gone, so nothing more is known of it."
LONGEST_TEXT = 1000

_MOMENT = 2.0  # Seconds. Two looks at the same last writes may be this far apart.
_ENDS = (RunState.FINISHED, RunState.FAILED, RunState.ENDED)
_DEFINITE = {
    RunState.SILENT: 0, RunState.RUNNING: 1, RunState.STALLED: 2, RunState.ENDED: 3,
    RunState.FINISHED: 4, RunState.FAILED: 4,
}  # fmt: skip


class Progress(NamedTuple):
    """How far a run's points go, whoever sent them."""

    step: int | None = None
    last_write: float | None = None


def clipped(verdict: Verdict) -> Verdict:
    """As a store keeps it. Its sentences quote tags, which may be of any length."""

    def clip(text: str) -> str:
        return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"

    incidents = [each._replace(tag=clip(each.tag), message=clip(each.message)) for each in verdict.incidents]
    return verdict._replace(
        reason=clip(verdict.reason), host=clip(verdict.host), labels=dict(verdict.labels), incidents=incidents
    )


def without_watcher(verdict: Verdict, *, is_news: bool = False) -> Verdict:
    """What is left of it once its watcher is gone."""
    if verdict.state is not RunState.RUNNING:
        return verdict
    return verdict._replace(
        state=RunState.SILENT, reason=GONE, evidence=Evidence.NONE, is_news=is_news and verdict.is_news
    )


def best_informed(verdicts: Mapping[str, Verdict], points: Progress) -> str:
    """The watcher to believe, of those given with the newest verdict last."""
    start = max((verdict.start for verdict in verdicts.values()), key=natural_order)
    rivals = {watcher: verdict for watcher, verdict in verdicts.items() if verdict.start == start}
    everyone = list(rivals.values())
    # The step of a running verdict is only the one at which it began. The points say how far it has got.
    goes_on = any(map(_was_running, everyone))
    rivals = {
        watcher: own
        for watcher, own in rivals.items()
        if _was_running(own)
        or not (any(_is_ahead(other, own) for other in everyone) or (goes_on and _has_gone_on(points, own)))
    }
    ends = [verdict for verdict in rivals.values() if verdict.state in _ENDS]
    rivals = {
        watcher: own
        for watcher, own in rivals.items()
        if not (_was_running(own) and any(_is_ahead(end, own) for end in ends))
    }
    return max(reversed(rivals), key=lambda each: (rivals[each].evidence, _DEFINITE[rivals[each].state]))


def _was_running(verdict: Verdict) -> bool:
    return verdict.state is RunState.RUNNING or verdict.evidence is Evidence.NONE


def _is_ahead(one: Verdict | Progress, other: Verdict) -> bool:
    """By the step, since a bucket dates a write by its upload."""
    if one.step is None or (other.step is not None and one.step <= other.step):
        return False
    return (
        one.last_write is None or other.last_write is None or abs(one.last_write - other.last_write) > _MOMENT
    )


def _has_gone_on(points: Progress, verdict: Verdict) -> bool:
    """The step alone will not do here: a sink's tag filters may give the points another."""
    return _is_ahead(points, verdict) and (points.last_write or 0) > (verdict.last_write or 0)
