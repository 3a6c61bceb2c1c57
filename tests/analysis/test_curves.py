"""Curves, latest values and a run's step, in examples that were worked out from the rule's text."""

from itertools import chain
from typing import NamedTuple

import pytest

from tests.support import plain_rule
from tests.support.api import batch
from tests.support.curve_checks import check_lists, check_store, check_views, downloaded, in_view
from tests.support.events import EPOCH, A, B
from tests.support.histories import Logged, Logs, Replaced, at_times, by_step, nans, points
from tests.support.outputs import sink_of


class Example(NamedTuple):
    parts: list  # tbwatch may catch up after each.
    curves: list
    latest: list
    step: int


FLUSHES = [points(f"{A}-{number}", number + 1) for number in range(12)]
TEN_AT_ZERO = [points(A, 0, take=take) for take in range(10)]
BEFORE_THE_RESUME = by_step(points(A, (0, 34)), points(A, 9, 19, 29, tag="val"))
DUPLICATE_LAUNCH = [points(A, (0, 50)), points(B, (10, 12))]
VOTERS = [Logged(A, tag, step, 1.0) for tag, step in zip("abcxyz", (900, 5, 5, 0, 0, 0), strict=True)]

EXAMPLES = {
    "a retraining overwrites the file, twice": Example(
        [points(A, (0, 9)), [Replaced(A), *points(A, (0, 9), take=2)],
         [Replaced(A), *points(A, (0, 4), take=3)]],
        curves=points(A, (0, 4), take=3), latest=points(A, 4, take=3), step=4,
    ),
    "each append replaces the file": Example(
        [points(A, 1), [Replaced(A), *points(A, 2)], [Replaced(A), *points(A, 3)]],
        curves=points(A, 1, 2, 3), latest=points(A, 3), step=3,
    ),
    "a file is replaced by one with older times": Example(
        [points(A, (1, 5)), [Replaced(A), *at_times(points(A, 1, 2, take=2), EPOCH - 9, EPOCH - 8)]],
        curves=points(A, 1, 2, take=2), latest=points(A, 2, take=2), step=2,
    ),
    "a job resumes from a checkpoint": Example(
        [points(A, (1, 10)), points(B, (6, 12))],
        curves=points(A, (1, 5)) + points(B, (6, 12)), latest=points(B, 12), step=12,
    ),
    "two writers take turns": Example(
        [by_step(points(A, *range(n + 1, n + 50, 2)), points(B, *range(n + 2, n + 51, 2))) for n in (0, 50)],
        curves=by_step(points(A, *range(1, 100, 2)), points(B, *range(2, 101, 2))),
        latest=points(B, 100), step=100,
    ),
    "one of two ranks dies": Example(
        [by_step(points(A, (0, 25)), points(B, (0, 25))), points(A, (26, 39))],
        curves=points(B, (0, 25)) + points(A, (26, 39)), latest=points(A, 39), step=39,
    ),
    "a duplicate launch": Example(
        DUPLICATE_LAUNCH,
        curves=points(A, (0, 9)) + points(B, (10, 12)), latest=points(B, 12), step=12,
    ),
    "a duplicate launch, and the first goes on": Example(
        [*DUPLICATE_LAUNCH, points(A, (51, 90)) + nans(A, (91, 95))],
        curves=points(A, (0, 9)) + points(B, (10, 12)) + points(A, (13, 90)) + nans(A, (91, 95)),
        latest=nans(A, 95), step=95,
    ),
    "a later evaluation logs at step 0": Example(
        [points(A, 7, 15, 23), points(B, 0)],
        curves=points(B, 0) + points(A, 7, 15, 23), latest=points(A, 23), step=23,
    ),
    "a resumed job validates before its counter is restored": Example(
        [points(A, 100, 200, 300), points(B, 0), points(B, 400), points(B, 500)],
        curves=points(B, 0) + points(A, 100, 200, 300) + points(B, 400, 500), latest=points(B, 500), step=500,
    ),
    "evaluation in the background": Example(
        [points(A, 10, 30), points(A, 20), points(A, 40), points(A, 20, take=2)],
        curves=points(A, 10) + points(A, 20, take=2) + points(A, 30, 40),
        latest=points(A, 20, take=2), step=20,
    ),
    "a file for each flush": Example(
        FLUSHES, curves=list(chain(*FLUSHES)), latest=FLUSHES[11], step=12
    ),
    "a file for each flush, within one second": Example(
        [at_times(flush, EPOCH) for flush in FLUSHES],
        curves=list(chain(*FLUSHES)), latest=FLUSHES[11], step=12
    ),
    "a resume with a rare tag": Example(
        [BEFORE_THE_RESUME, points(B, 15), points(B, (16, 19)), points(B, 19, tag="val"), points(B, 20)],
        curves=points(A, (0, 14)) + points(B, (15, 20)) + points(A, 9, tag="val") + points(B, 19, tag="val"),
        latest=points(B, 20) + points(B, 19, tag="val"), step=20,
    ),
    "a resume with a rare tag, which comes first": Example(
        [BEFORE_THE_RESUME, points(B, 19, tag="val"), points(B, 19), points(B, 20)],
        curves=points(A, (0, 18)) + points(B, 19, 20) + points(A, 9, tag="val") + points(B, 19, tag="val"),
        latest=points(B, 20) + points(B, 19, tag="val"), step=20,
    ),
    "a resume that has not written the rare tag yet": Example(
        [BEFORE_THE_RESUME, points(B, 15, 16)],
        curves=points(A, (0, 14)) + points(B, 15, 16) + points(A, 9, 19, 29, tag="val"),
        latest=points(B, 16) + points(A, 29, tag="val"), step=16,
    ),
    "a rollback within one process": Example(
        [points(A, (1, 10)), points(A, 6, take=2), points(A, 7, take=2)],
        curves=points(A, (1, 5)) + points(A, 6, 7, take=2), latest=points(A, 7, take=2), step=7,
    ),
    "a rerun into the same folder": Example(
        [points(A, (0, 99)), points(B, 0), points(B, (1, 4))],
        curves=points(B, (0, 4)), latest=points(B, 4), step=4,
    ),
    "simulated time": Example(
        [at_times(points(A, 1, 2, 3), 100, 200, 300), at_times(points(B, 4, 5, 6), 1, 2, 3)],
        curves=points(A, 1, 2, 3) + points(B, 4, 5, 6), latest=points(B, 6), step=6,
    ),
    "no step was given": Example(TEN_AT_ZERO, curves=TEN_AT_ZERO[9], latest=TEN_AT_ZERO[9], step=0),
    "most tags share a step": Example(
        [VOTERS], curves=VOTERS, latest=VOTERS, step=5
    ),
    "two steps tie": Example(
        [VOTERS[:2]], curves=VOTERS[:2], latest=VOTERS[:2], step=900
    ),
}  # fmt: skip


def brief(points):
    rows = [point if isinstance(point, dict) else point._asdict() for point in points]
    return [(row["tag"], int(row["step"]), repr(float(row["value"]))) for row in rows]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_plain_rule_gives_each_example_its_result(logs, name):
    example, written = EXAMPLES[name], Logs(logs)
    written.write("run", chain(*example.parts))
    run = written.runs["run"]
    assert brief(plain_rule.curves(run)) == brief(example.curves)
    assert sorted(brief(plain_rule.latest(run).values())) == brief(example.latest)
    assert plain_rule.run_step(run) == example.step


def check_examples(database, api, examples):
    rows, latest = in_view(database, "curves"), api.listed("latest")
    steps = {each["run"]: each["last_step"] for each in api.listed("runs")}
    for name, example in examples.items():
        assert sorted(brief(rows[name])) == brief(example.curves), name
        assert brief(each for each in latest if each["run"] == name) == brief(example.latest), name
        assert steps[name] == example.step, name
        choices = [{"source": "logs", "run": name, "tag": p.tag, "view": "curves"} for p in example.latest]
        in_csv = [row for choice in choices for row in downloaded(api, limit=40, **choice)]
        assert brief(in_csv) == brief(example.curves), name


@pytest.mark.slow
def test_restarts_and_ranks_that_are_read_in_one_pass_give_the_worked_out_curves(run, serve, database, logs):
    written = Logs(logs)
    examples = {
        name: example
        for name, example in EXAMPLES.items()
        if not any(isinstance(entry, Replaced) for entry in chain(*example.parts))
    }
    for name, example in examples.items():
        written.write(name, chain(*example.parts))
    ended = run("--once", "--name=logs", sink_of(database), logs)
    assert (ended.status, ended.problems()) == (0, [])
    api = serve("--db", database)
    check_examples(database, api, examples)
    check_store(database, api, written.runs)


@pytest.mark.slow
def test_restarts_and_ranks_that_are_read_as_they_happen_give_the_worked_out_curves(
    run, serve, database, logs
):
    api, written, warnings = serve("--db", database), Logs(logs), []
    for part in range(max(len(example.parts) for example in EXAMPLES.values())):
        for name, example in EXAMPLES.items():
            written.write(name, chain(*example.parts[part : part + 1]))
        ended = run("--once", "--name=logs", "--settle=10ms", sink_of(database), logs)
        assert ended.status == 0, ended.stderr
        warnings += map(str, ended.logs("out_of_order_write"))
        check_views(database, written.runs)
        check_lists(api, written.runs)
    check_examples(database, api, EXAMPLES)
    check_store(database, api, written.runs)
    assert any("the first goes on" in warning for warning in warnings)
    assert not [warning for warning in warnings if "each flush" in warning]


def test_ten_values_with_no_step_show_as_one_and_nine_hidden(serve, database):
    api, series = serve("--db", database), {"source": "logs", "run": "run", "tag": "loss"}
    api.ingest(batch([0] * 10, range(10)))
    curve, every = (api.get("series/sampled", **series, view=view) for view in ("curves", "scalars"))
    assert (curve["value"], curve["hidden"], api.listed("latest")[0]["hidden"]) == ([9], 9, 9)
    assert (every["value"], every["hidden"]) == (list(range(10)), 0)
    assert every["wall_time"] == [EPOCH + second for second in range(10)]
