"""Of two watchers' verdicts, the better informed counts, whichever came first."""

import pytest

from tbwatch.analysis.informed import Progress, best_informed
from tbwatch.verdict import Verdict
from tests.support.reports import verdict

GONE, FILES, PROCESS, COMMAND = range(4)


def said(state, evidence, step, at=None, start="events.9"):
    fields = verdict(state, evidence=evidence, step=step, last_write=step if at is None else at, start=start)
    return Verdict.from_json(fields)


CASES = {
    "a later start": (said("running", FILES, 1, start="events.10"), said("failed", COMMAND, 900), 900),
    "a later start that is gone": (
        said("silent", GONE, 1, start="events.10"),
        said("ended", PROCESS, 90),
        90,
    ),
    "later writes": (said("silent", FILES, 900), said("stalled", PROCESS, 100), 900),
    "later writes than a late upload": (
        said("finished", FILES, 900),
        said("stalled", FILES, 800, at=999),
        900,
    ),
    "a step within a moment is no later": (said("failed", COMMAND, 899), said("silent", FILES, 900), 900),
    "an end, while a bucket lags": (said("failed", PROCESS, 900), said("running", FILES, 1), 900),
    "an end that the other has yet to report": (
        said("finished", FILES, 900),
        said("running", PROCESS, 1),
        900,
    ),
    "points after the sidecar stopped": (said("running", FILES, 1), said("ended", PROCESS, 100), 900),
    "a live process over a bucket's silence": (said("running", PROCESS, 1), said("silent", FILES, 900), 900),
    "a hang over a bucket's patience": (said("stalled", PROCESS, 900), said("running", FILES, 1), 900),
    "anyone over one who is gone": (said("running", FILES, 1), said("silent", GONE, 500), 900),
    "one who is gone over an old pass": (said("silent", GONE, 1), said("stalled", FILES, 100), 900),
    "a definite state": (said("finished", FILES, 900), said("silent", FILES, 900), 900),
}


@pytest.mark.parametrize(("better", "worse", "step"), CASES.values(), ids=CASES)
def test_the_better_informed_wins(better, worse, step):
    for pair in ({"better": better, "worse": worse}, {"worse": worse, "better": better}):
        assert best_informed(pair, Progress(step, step)) == "better"


def test_a_step_that_only_tag_filters_raised_does_not_undo_an_end():
    pair = {"sidecar": said("failed", PROCESS, 9, at=900), "bucket": said("running", FILES, 1)}
    assert best_informed(pair, Progress(9000, 890)) == "sidecar"


def test_of_equals_the_newest_wins():
    assert (
        best_informed({"old": said("failed", COMMAND, 5), "new": said("finished", COMMAND, 5)}, Progress())
        == "new"
    )
