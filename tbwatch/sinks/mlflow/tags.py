"""A verdict as MLflow's tags, and the status that follows from them."""

from collections.abc import Mapping

from tbwatch.analysis.informed import GONE, Progress, best_informed
from tbwatch.sinks.mlflow.held import Claim
from tbwatch.sinks.mlflow.names import fitted
from tbwatch.verdict import Evidence, Kind, RunState

LONGEST_TAG = 8000
STATE_TAG, WATCHER_TAG = "tbwatch.state", "tbwatch.watcher"
STATUS_TAG = "tbwatch.status"  # What tbwatch has set, so that any other status is known as a person's.
WATCHED_TAG = "tbwatch.watched"  # When its watcher last vouched for a running run that had no new points.
RUNNING, FINISHED = "RUNNING", "FINISHED"

_REASON_TAG, _INCIDENTS_TAG = "tbwatch.reason", "tbwatch.incidents"
_EVIDENCE_TAG, _START_TAG, _STEP_TAG = "tbwatch.evidence", "tbwatch.start", "tbwatch.step"

# MLflow has no status for an end that nothing is known of, and most such runs went well.
_STATUSES: Mapping[str, str] = {
    RunState.RUNNING: RUNNING,
    RunState.FAILED: "FAILED",
    RunState.STALLED: "KILLED",
}

UNWATCHED: Mapping[str, str] = {
    STATE_TAG: RunState.SILENT,
    _REASON_TAG: GONE,
    _EVIDENCE_TAG: str(Evidence.NONE.value),
}


def tags_of(claim: Claim, present: Mapping[str, str]) -> dict[str, str]:
    """Nothing if the tags that are `present` are from a watcher that knew better."""
    watcher, verdict = claim
    if _knows_better(present, claim):
        return {}
    messages = {kind: [each.message for each in verdict.incidents if each.kind is kind] for kind in Kind}
    incidents = {f"{_INCIDENTS_TAG}.{kind}": "\n".join(each) for kind, each in messages.items()}
    incidents[_INCIDENTS_TAG] = " ".join(kind for kind in Kind if messages[kind])
    tags = {
        STATE_TAG: verdict.state,
        _REASON_TAG: verdict.reason,
        WATCHER_TAG: watcher,
        _EVIDENCE_TAG: str(verdict.evidence.value),
        _START_TAG: verdict.start,
        _STEP_TAG: str(verdict.step or 0),
        **{tag: value for tag, value in incidents.items() if value or tag in present},
    }
    return {tag: fitted(value, LONGEST_TAG) for tag, value in tags.items()}


def status_of(tags: Mapping[str, str]) -> str:
    return _STATUSES.get(tags.get(STATE_TAG, ""), FINISHED)


def is_ours(status: str, tags: Mapping[str, str]) -> bool:
    """A new run is RUNNING, and so is one that a script has opened and may never close."""
    return status == RUNNING or status in tags.get(STATUS_TAG, FINISHED).split()


def number(tags: Mapping[str, str], tag: str) -> int:
    try:
        return int(tags[tag])
    except (KeyError, ValueError):  # Anyone can edit a tag.
        return 0


def _knows_better(present: Mapping[str, str], claim: Claim) -> bool:
    """As `exec` does, which saw the exit status, when a later backfill has only the files."""
    watcher, verdict = claim
    try:
        rival = present[WATCHER_TAG]
        theirs = verdict._replace(
            state=RunState(present[STATE_TAG]),
            evidence=Evidence(int(present[_EVIDENCE_TAG])),
            start=present[_START_TAG],
            step=int(present[_STEP_TAG]),
            last_write=None,
        )
    except (KeyError, ValueError):
        return False
    # One that says `running` may have been killed since. If not, it will speak again.
    is_final = theirs.state is not RunState.RUNNING
    return is_final and best_informed({rival: theirs, watcher: verdict}, Progress()) != watcher
