"""The alert rules: in promtool, minute by minute, and on a real Prometheus."""

import json
import math
import re
import time
from contextlib import closing
from typing import NamedTuple

import pytest

from tests.support import ROOT
from tests.support.events import A, append, flipped, log, make_old, scalar, write
from tests.support.process import wait_until
from tests.support.prometheus import RULES, Prometheus, promtool, rule_groups

STALLED, WROTE_ONCE, NAN = "TensorBoardRunStalled", "TensorBoardRunWroteOnce", "TensorBoardRunNaN"
DOWN, SINK_FAILING, LAGGING = "TbwatchDown", "TbwatchSinkFailing", "TbwatchSinkLagging"
SOURCE_FAILING, MISSING, HUNG = "TbwatchSourceFailing", "TbwatchSourceMissing", "TbwatchSourceHung"
COUNTERS = {
    "TbwatchBytesLost": "tbwatch_lost_bytes_total",
    "TbwatchDamageSkipped": "tbwatch_damaged_bytes_total",
    "TbwatchPointsRefused": "tbwatch_points_refused_total",
    "TbwatchSeriesEvicted": "tbwatch_series_evicted_total",
}
ALERTS = {rule["alert"]: rule for group in rule_groups() for rule in group["rules"] if "alert" in rule}
DAY = 24 * 60
GONE = None
OLD = -30 * 86400  # The clock starts at 0.


def series(name, course, pod="a", **labels):
    """`course` maps a minute to what holds from then on: a number, a function of the minute, or GONE."""
    return name, {"job": "pods", "instance": f"{pod}:9606", "pod": pod, **labels}, course


def live(minute):
    return 60 * minute


def last_write(course, run="r", **labels):
    return series("tensorboard_run_last_write_timestamp_seconds", course, source="s", run=run, **labels)


def wall_time(course):
    return series("tensorboard_run_last_wall_time_seconds", course, source="s", run="r")


def nonfinite(course, **labels):
    return series("tensorboard_nonfinite_values_total", course, source="s", run="r", **labels)


def finished(course, **labels):
    return series("tensorboard_scalar", course, source="s", run="r", tag="finished", **labels)


def source(up, files, **labels):
    return [
        series("tbwatch_source_up", up, source="s", **labels),
        series("tbwatch_files", files, source="s", **labels),
    ]


def requests(course, op):
    return series("tbwatch_store_requests_total", course, source="s", op=op)


def sink(name, up=None, lag=None, delivered=None):
    return [
        series("tbwatch_sink_up", up or {0: 1}, sink=name),
        series("tbwatch_sink_lag_bytes", lag or {0: 0}, sink=name),
        series("tbwatch_points_delivered_total", delivered or {0: live}, sink=name),
    ]


class AlertCase(NamedTuple):
    about: str
    series: list
    fires: dict  # The first and last minute of each alert that fires. No other does.
    minutes: int = 45
    labels: dict | None = None  # All labels of the alert that the case is about, if they matter.


HANGS = {0: live, 10: 600}
RUN = {"job": "pods", "source": "s", "run": "r", "severity": "critical"}

CASES = {
    "a run that grew and hangs is stalled, with the user's labels": AlertCase(
        STALLED, [last_write(HANGS, team="vision")], {STALLED: (26, 45)}, labels=RUN | {"team": "vision"}
    ),
    "a run that flushes every 14 minutes is not stalled": AlertCase(
        STALLED, [last_write({0: lambda minute: live(minute - minute % 14)})], {}
    ),
    "a stall ends when the run writes again": AlertCase(
        STALLED, [last_write(HANGS | {35: live})], {STALLED: (26, 37)}
    ),
    "a stall ends when its series expires": AlertCase(
        STALLED, [last_write(HANGS | {10 + DAY: GONE})], {STALLED: (26, DAY + 12)}, DAY + 20
    ),
    "an archive never stalls, though its last write rises in the backfill": AlertCase(
        STALLED, [last_write({0: OLD, 2: OLD + 9000, 5: -86400, 7: -3600})], {}
    ),
    "an archive that is seen being uploaded raises nothing": AlertCase(
        STALLED, [last_write(HANGS), wall_time({0: OLD, 5: OLD + 9000}), nonfinite({5: 3})], {}
    ),
    "a trainer whose clock is hours behind can stall": AlertCase(
        STALLED, [last_write(HANGS), wall_time({0: -12 * 3600})], {STALLED: (26, 45)}
    ),
    "an archive that is resumed and hangs is stalled": AlertCase(
        STALLED, [last_write({0: OLD, 10: 600})], {STALLED: (26, 45)}
    ),
    "a run that wrote once and hangs has an alert of its own": AlertCase(
        WROTE_ONCE, [last_write({10: 600})], {WROTE_ONCE: (26, 45)}
    ),
    "a run that was over before the watcher came is quiet": AlertCase(
        WROTE_ONCE, [last_write({0: -900})], {}
    ),
    "a run that says it has finished is quiet": AlertCase(
        STALLED, [last_write(HANGS), finished({10: 1})], {}
    ),
    "a finished run that is resumed can stall": AlertCase(
        STALLED, [last_write(HANGS), finished({0: 1, 5: 0})], {STALLED: (26, 45)}
    ),
    "a run whose sidecar ends with it is quiet": AlertCase(STALLED, [last_write(HANGS | {12: GONE})], {}),
    "a stall lasts through a restart and a new pod": AlertCase(
        STALLED,
        [last_write(HANGS | {28: GONE, 30: 600, 35: GONE}), last_write({37: 600}, pod="b")],
        {STALLED: (26, 45)},
        labels=RUN,
    ),
    "a run that grew under the old pod stalls under the new one": AlertCase(
        STALLED, [last_write(HANGS | {12: GONE}), last_write({13: 600}, pod="b")], {STALLED: (26, 45)}
    ),
    "a restored last write is no stall while the watcher catches up": AlertCase(
        STALLED, [last_write({0: live, 10: GONE, 30: 540, 34: live})], {}
    ),
    "ranks that export one run raise one alert": AlertCase(
        STALLED, [last_write(HANGS), last_write(HANGS, pod="b")], {STALLED: (26, 45)}, labels=RUN
    ),
    "the copy that a former shard keeps is no stall, even when the new shard goes": AlertCase(
        STALLED, [last_write(HANGS), last_write({11: live, 30: GONE}, pod="b")], {}
    ),
    "a run of the same name in another namespace hides no stall": AlertCase(
        STALLED,
        [last_write(HANGS, namespace="x"), last_write({0: live}, pod="b", namespace="y")],
        {STALLED: (26, 45)},
        labels=RUN | {"namespace": "x"},
    ),
    "a failing source raises its own alert, and no stall": AlertCase(
        SOURCE_FAILING,
        [
            last_write(HANGS | {41: live}),
            last_write({0: live, 8: 480, 41: live}, run="other"),
            *source(up={0: 1, 11: 0, 40: 1}, files={0: 2}),
        ],
        {SOURCE_FAILING: (16, 39)},
    ),
    "a mount that hangs raises its own alert, and no stall": AlertCase(
        HUNG, [last_write(HANGS), requests(HANGS, "stat"), *source(up={0: 1}, files={0: 1})], {HUNG: (25, 45)}
    ),
    "a source that is only listed does not hang, and hides no stall": AlertCase(
        HUNG,
        [last_write(HANGS), requests(HANGS, "read"), requests({0: live}, "list"), *source({0: 1}, {0: 1})],
        {STALLED: (26, 45)},
    ),
    "one unreadable directory hides no stall while other runs are seen": AlertCase(
        STALLED,
        [last_write(HANGS), last_write({0: live}, run="other"), *source(up={0: 0}, files={0: 2})],
        {STALLED: (26, 45), SOURCE_FAILING: (5, 45)},
    ),
    "a failing prometheus sink raises its own alert, and no stall": AlertCase(
        SINK_FAILING, [last_write(HANGS), *sink("prometheus", up={0: 1, 11: 0})], {SINK_FAILING: (16, 45)}
    ),
    "a hung prometheus sink raises the lag alert, and no stall": AlertCase(
        LAGGING,
        [last_write(HANGS), *sink("prometheus", lag={0: 0, 12: live}, delivered=HANGS)],
        {LAGGING: (32, 45)},
    ),
    "another sink's failure hides no stall, and is not also a lag": AlertCase(
        STALLED,
        [last_write(HANGS), *sink("postgresql", up={0: 0}, lag={0: 1e9}, delivered={0: 0})],
        {STALLED: (26, 45), SINK_FAILING: (5, 45)},
    ),
    "a NaN between two scrapes alerts for an hour, with the user's labels": AlertCase(
        NAN,
        [last_write({0: live}, team="vision"), nonfinite({0: 0, 10: 1}, team="vision")],
        {NAN: (10, 69)},
        90,
        RUN | {"team": "vision"},
    ),
    "a run that keeps writing NaN keeps its alert": AlertCase(
        NAN, [last_write({0: live}), nonfinite({0: 0, 10: live})], {NAN: (10, 90)}, 90
    ),
    "a run that starts with a NaN and ends at once alerts": AlertCase(
        NAN, [last_write({10: 600, 11: GONE}), nonfinite({10: 1, 11: GONE})], {NAN: (10, 69)}, 90
    ),
    "a new pod that counts the same NaNs again does not alert again": AlertCase(
        NAN,
        [
            last_write({0: live, 70: GONE}),
            nonfinite({0: 2, 70: GONE}),
            last_write({80: live}, pod="b"),
            nonfinite({80: 0, 81: 1, 82: 2}, pod="b"),
        ],
        {NAN: (0, 59)},
        100,
        RUN,
    ),
    "a NaN that was written while the watcher was away alerts": AlertCase(
        NAN,
        [last_write({0: live, 5: GONE, 40: 1200, 43: GONE}), nonfinite({0: 0, 5: GONE, 40: 3, 43: GONE})],
        {NAN: (40, 45)},
    ),
    "old NaNs in an archive are quiet": AlertCase(
        NAN, [last_write({0: OLD, 3: OLD + 9000}), nonfinite({0: 4, 3: 70})], {}
    ),
    "a watcher that never answered is down": AlertCase(
        DOWN, [series("up", {0: 0}, job="tbwatch")], {DOWN: (5, 45)}
    ),
    "a watcher under any job name stays down until it answers": AlertCase(
        DOWN,
        [series("up", {0: 1, 10: 0, 150: 1}), last_write({0: live, 10: GONE}), *source({}, {0: 1, 10: GONE})],
        {DOWN: (15, 149)},
        160,
    ),
    "a restart, a pod that ends and another program's target are not down": AlertCase(
        DOWN,
        [series("up", {0: 1, 10: 0, 13: 1, 20: 0, 21: GONE}, job="tbwatch"), series("up", {0: 0}, job="db")],
        {},
    ),
    "a sink that fails briefly is quiet": AlertCase(SINK_FAILING, sink("stats", up={0: 1, 10: 0, 14: 1}), {}),
    "a lag that grows alerts": AlertCase(
        LAGGING, sink("stats", lag={0: 0, 10: lambda minute: minute * 1e6}), {LAGGING: (25, 45)}
    ),
    "a backfill's lag that shrinks is no fault": AlertCase(
        LAGGING, sink("stats", lag={0: 0, 10: lambda minute: 1e10 - minute * 1e6}), {}
    ),
    "a busy sink that is always a little behind is quiet": AlertCase(
        LAGGING, sink("stats", lag={0: 4000}), {}
    ),
    "a sidecar that waits for its trainer's directory is no failing source": AlertCase(
        SOURCE_FAILING, source(up={0: 0, 25: 1}, files={0: 0, 25: 1}), {}
    ),
    "a new pod that cannot read what the old one could is a failing source": AlertCase(
        SOURCE_FAILING,
        [*source(up={0: 1, 10: GONE}, files={0: 3, 10: GONE}), *source(up={11: 0}, files={11: 0}, pod="b")],
        {SOURCE_FAILING: (16, 45)},
    ),
    "a log directory that never comes is missing": AlertCase(
        MISSING, source(up={0: 0}, files={0: 0}), {MISSING: (30, 45)}
    ),
    "an empty log directory is not missing": AlertCase(MISSING, source(up={0: 1}, files={0: 0}), {}),
}

for alert, name in COUNTERS.items():
    CASES |= {
        f"{name} alerts from the first scrape, for an hour and across a restart": AlertCase(
            alert,
            [series(name, {5: 1, 20: 0}), series("process_start_time_seconds", {5: 300, 20: 1200})],
            {alert: (5, 64)},
            80,
        ),
        f"{name} alerts when it rises, and when a restart counts as much again": AlertCase(
            alert,
            [series(name, {0: 0, 5: 7}), series("process_start_time_seconds", {0: 0, 65: 3900})],
            {alert: (5, 124)},
            135,
        ),
        f"{name} is quiet at 0": AlertCase(
            alert, [series(name, {0: 0}), series("process_start_time_seconds", {0: 0, 5: 300})], {}, 10
        ),
    }


def spell(name, labels):
    return name + "{" + ", ".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def values_of(course, minutes):
    values, current = [], GONE
    for minute in range(minutes + 1):
        current = course.get(minute, current)
        if current is GONE:
            values.append("stale" if minute in course else "_")
        else:
            values.append(str(current(minute) if callable(current) else current))
    return " ".join(values)


def checks_of(case):
    # The count shows that an alert fired with no gap, and as one series.
    span = f"{case.minutes + 1}m"
    times = f'(timestamp(ALERTS{{alertstate="firing"}}) / 60)[{span}:1m]'
    counts = f'count_over_time(ALERTS{{alertstate="firing"}}[{span}])'
    expected = {
        f"min by (alertname) (min_over_time({times}))": lambda first, last: first,
        f"max by (alertname) (max_over_time({times}))": lambda first, last: last,
        f"sum by (alertname) ({counts})": lambda first, last: last - first + 1,
    }
    for expression, value in expected.items():
        yield expression, [({"alertname": alert}, value(*when)) for alert, when in case.fires.items()]
    if case.labels:
        yield f"group without (alertstate) ({counts})", [(case.labels | {"alertname": case.about}, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_right_alerts_fire_at_the_right_minutes(name, tmp_path):
    case = CASES[name]
    inputs = [
        {"series": spell(metric, labels), "values": values_of(course, case.minutes)}
        for metric, labels, course in case.series
    ]
    checks = [
        {
            "expr": expression,
            "eval_time": f"{case.minutes}m",
            "exp_samples": [{"labels": spell("", labels), "value": value} for labels, value in samples],
        }
        for expression, samples in checks_of(case)
    ]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


@pytest.mark.parametrize("alert", ALERTS)
def test_each_alert_is_seen_both_firing_and_quiet_and_is_documented(alert):
    assert {alert in case.fires for case in CASES.values() if case.about == alert} == {True, False}
    assert ALERTS[alert]["annotations"].keys() == {"summary", "description"}
    assert (
        f"| `{alert}` | {ALERTS[alert]['labels']['severity']} |"
        in (ROOT / "docs/guides/alerts.md").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alert", "course", "ending"),
    [
        (STALLED, HANGS, "has stopped writing."),
        (WROTE_ONCE, {10: 600}, "was seen to write only once."),
        (NAN, {0: live}, "wrote NaN or infinity."),
    ],
)
def test_runs_at_the_top_of_their_sources_alert_apart_under_those_names(alert, course, ending, tmp_path):
    sources = ["/runs/a", "/runs/b"]
    metrics = {
        "tensorboard_run_last_write_timestamp_seconds": course,
        "tensorboard_nonfinite_values_total": {0: 1},
    }
    inputs = [
        {"series": spell(metric, {"source": source, "run": "."}), "values": values_of(values, 30)}
        for metric, values in metrics.items()
        for source in sources
    ]
    expected = [
        {
            "exp_labels": {"source": source, "run": ".", **ALERTS[alert]["labels"]},
            "exp_annotations": {"summary": f"Run {source} {ending}"},
        }
        for source in sources
    ]
    groups = rule_groups()
    for rule in groups[0]["rules"]:
        rule.get("annotations", {}).pop("description", None)
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": groups}))
    check = {"alertname": alert, "eval_time": "30m", "exp_alerts": expected}
    test = {"interval": "1m", "input_series": inputs, "alert_rule_test": [check]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_chart_has_the_same_rules():
    assert (ROOT / "helm/tbwatch/alerts.yaml").read_bytes() == RULES.read_bytes()


def impatient(groups):
    """The same rules, where a second of silence is a stall."""
    for group in groups:
        for rule in group["rules"]:
            if rule.get("alert") in (STALLED, WROTE_ONCE):
                rule["expr"] = rule["expr"].replace("> 600", "> 1")
                del rule["for"], rule["keep_firing_for"]
    return groups


@pytest.mark.slow
def test_a_real_prometheus_tells_stalled_diverged_finished_and_archived_runs_apart(daemon, logs, tmp_path):
    from tensorboardX import SummaryWriter  # Slow to import.

    write(logs / "archive" / A, flipped(log(0, 3)) + scalar(4, value=math.nan))
    make_old(logs / "archive" / A)
    write(logs / "uploaded" / A, log(0, 3) + scalar(4, value=math.nan))
    write(logs / "hangs" / A, log(0, 3, wall_time=time.time()))
    write(logs / "once" / A, log(0, 3, wall_time=time.time()))
    recipe = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/alerts.md").read_text(), re.DOTALL)[1]

    def firing(alert):
        return f'ALERTS{{alertname="{alert}", alertstate="firing", team="vision"}}'

    with closing(Prometheus(tmp_path, impatient(rule_groups()))) as prometheus:
        daemon("--listen", prometheus.target, "--name", "s", "--label", "team=vision", "--settle", "1s", logs)

        def train():
            writer.flush()
            prometheus.until(firing(WROTE_ONCE), {"hangs": 1, "once": 1, "ends": 1}, by="run")
            writer.add_scalar("loss", 1, 1)
            append(logs / "hangs" / A, scalar(4, value=math.nan) + scalar(5, wall_time=time.time()))
            prometheus.until(firing(STALLED), {"hangs": 1, "ends": 1}, by="run")

        with SummaryWriter(str(logs / "ends"), flush_secs=0.05) as writer:
            exec(recipe, {"writer": writer, "train": train})

        # Any write ends a stall, so wait until the rules have seen it grow old.
        ended = time.time()
        wait_until(lambda: prometheus.query(f"timestamp(run:tensorboard_silence_seconds:min) > {ended + 2}"))
        assert prometheus.query(firing(STALLED), by="run") == {"hangs": 1}
        assert prometheus.query(firing(WROTE_ONCE), by="run") == {"once": 1}
        assert prometheus.query(firing(NAN), by="run") == {"hangs": 1}
        prometheus.until('ALERTS{alertname=~"Tbwatch.*"}', {"TbwatchDamageSkipped": 1}, by="alertname")

        alerts = {alert["labels"]["alertname"]: alert for alert in prometheus.ask("alerts")["alerts"]}
        assert alerts[NAN]["annotations"]["summary"] == "Run hangs of s wrote NaN or infinity."
        assert "error expanding" not in json.dumps(alerts)
        rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
