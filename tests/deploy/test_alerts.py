"""The alert rules: in promtool, minute by minute, and through a real Prometheus and Alertmanager."""

import json
import math
import re
import time
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import pytest

from tests.support import ROOT
from tests.support.alertmanager import Alertmanager
from tests.support.events import A, append, log, make_old, scalar, write
from tests.support.process import wait_until
from tests.support.prometheus import RULES, Prometheus, promtool, rule_groups

FAILED, STALLED, SILENT = "TensorBoardRunFailed", "TensorBoardRunStalled", "TensorBoardRunSilent"
NAN, DOWN, UNREACHABLE = "TensorBoardRunNaN", "TbwatchDown", "TbwatchUnreachable"
SINK_FAILING, LAGGING, NOTIFY_FAILING = "TbwatchSinkFailing", "TbwatchSinkLagging", "TbwatchNotifyFailing"
SOURCE_FAILING, MISSING = "TbwatchSourceFailing", "TbwatchSourceMissing"
DATABASE, TOKENS = "TbwatchDatabaseFailing", "TbwatchTokensBroken"
INCIDENTS = {
    NAN: "nonfinite",
    "TensorBoardRunDiverged": "diverged",
    "TensorBoardRunRestartLoop": "restart_loop",
}
COUNTERS = {
    "TbwatchBytesLost": "tbwatch_lost_bytes_total",
    "TbwatchDamageSkipped": "tbwatch_damaged_bytes_total",
    "TbwatchPointsRefused": "tbwatch_points_refused_total",
    "TbwatchSeriesEvicted": "tbwatch_series_evicted_total",
}
ALERTS = {rule["alert"]: rule for group in rule_groups() for rule in group["rules"]}
DAY = 24 * 60
GONE = None


def series(name, course, pod="a", **labels):
    """`course` maps a minute to what holds from then on: a number, a function of the minute, or GONE."""
    return name, {"job": "pods", "instance": f"{pod}:9606", "pod": pod, **labels}, course


def live(minute):
    return 60 * minute


def state(name, course, **labels):
    return series("tensorboard_run_state", course, source="s", run="r", state=name, **labels)


def news(event, course, **labels):
    return series(
        "tensorboard_run_news_timestamp_seconds", course, source="s", run="r", event=event, **labels
    )


def target(until, *marks, back=None, job="pods", **labels):
    """It answers with these metrics until a minute, and stays a target after that."""
    again = {back: 1} if back else {}
    exported = [series(mark, {0: 1, until: GONE} | again, job=job, **labels) for mark in marks]
    return [series("up", {0: 1, until: 0} | again, job=job), *exported]


def source(up, files, **labels):
    return [
        series("tbwatch_source_up", up, source="s", **labels),
        series("tbwatch_files", files, source="s", **labels),
    ]


def sink(name, up=None, lag=None, delivered=None):
    return [
        series("tbwatch_sink_up", up or {0: 1}, sink=name),
        series("tbwatch_sink_lag_bytes", lag or {0: 0}, sink=name),
        series("tbwatch_points_delivered_total", delivered or {0: live}, sink=name),
    ]


def server(stored, refused):
    requests = partial(series, "tbwatch_server_requests_total", route="/api/v1/ingest")
    up = series("tbwatch_server_database_up", {0: 1})
    return [up, requests(stored, status="200"), requests(refused, status="503")]


class AlertCase(NamedTuple):
    about: str
    series: list
    fires: dict  # The first and last minute of each alert that fires. No other does.
    minutes: int = 45
    labels: dict | None = None  # All labels of the alert that the case is about, if they matter.


RUN = {"source": "s", "run": "r", "severity": "critical"}
TARGET = {"job": "pods", "instance": "a:9606", "pod": "a"}

CASES = {
    "a stall lasts through a restart and a new pod, until the run writes again": AlertCase(
        STALLED,
        [
            news("stalled", {5: 300, 20: GONE, 24: 300, 30: GONE}, team="vision"),
            news("stalled", {37: 2220, 100: GONE}, team="vision", pod="b"),
        ],
        {STALLED: (5, 109)},
        115,
        RUN | {"team": "vision"},
    ),
    "ranks and a watcher of the volume raise one alert": AlertCase(
        STALLED,
        [news("stalled", {5: 300}), news("stalled", {6: 360}, pod="b"), news("stalled", {7: 420}, job="all")],
        {STALLED: (5, 45)},
        labels=RUN,
    ),
    "another team's sidecar on a shared volume raises nothing": AlertCase(
        STALLED,
        [
            state("stalled", {5: 1}, team="speech", pod="b"),
            state("stalled", {5: 1}, team="vision"),
            news("stalled", {5: 300}, team="vision"),
        ],
        {STALLED: (5, 45)},
        labels=RUN | {"team": "vision"},
    ),
    "a run of the same name in another namespace hides no stall": AlertCase(
        STALLED,
        [news("stalled", {5: 300}, namespace="x"), state("finished", {0: 1}, pod="b", namespace="y")],
        {STALLED: (5, 45)},
    ),
    "a failure alerts for an hour, and is not also a stall to a watcher that has only the files": AlertCase(
        FAILED,
        [state("failed", {5: 1}), news("failed", {5: 300}), news("stalled", {35: 2100}, pod="b")],
        {FAILED: (5, 64)},
        70,
    ),
    "a failure that was scraped once alerts": AlertCase(
        FAILED, [news("failed", {5: 300, 6: GONE})], {FAILED: (5, 15)}
    ),
    "a run that stops writing is a plain notice": AlertCase(
        SILENT,
        [state("silent", {5: 1}), news("silent", {5: 300})],
        {SILENT: (5, 64)},
        70,
        RUN | {"severity": "info"},
    ),
    "a run whose end another watcher saw is not silent": AlertCase(
        SILENT, [state("ended", {0: 1}), news("silent", {30: 1800}, pod="b")], {}
    ),
    "healthy runs and old logs raise nothing": AlertCase(
        STALLED,
        [
            *(news(event, {0: 0}) for event in ("running", "finished", "ended", "overfit", "slowdown")),
            *(state(name, {0: 1}, pod=name) for name in ("failed", "stalled", "silent")),
            series("tensorboard_run_incidents_total", {0: live}, source="s", run="r", kind="nonfinite"),
        ],
        {},
        5,
    ),
    "a watcher stays down, with its labels, until it answers": AlertCase(
        DOWN,
        target(10, "tbwatch_labels", back=150, job="tbwatch", team="vision"),
        {DOWN: (15, 149)},
        155,
        TARGET | {"job": "tbwatch", "team": "vision", "severity": "critical"},
    ),
    "the server is down under any job name": AlertCase(
        DOWN, target(10, "tbwatch_server_points_total"), {DOWN: (15, 45)}
    ),
    "a restart and another program's target are not down": AlertCase(
        DOWN, [*target(10, "tbwatch_labels", back=14), series("up", {0: 0}, job="db")], {}
    ),
    "a pod that has ended raises nothing, though it stays a target": AlertCase(
        UNREACHABLE, target(10, "tbwatch_labels", "tbwatch_sidecar", job="tbwatch"), {}, DAY + 30
    ),
    "a target that never answered is a warning": AlertCase(
        UNREACHABLE, [series("up", {0: 0, 30: 1}, job="tbwatch")], {UNREACHABLE: (15, 29)}
    ),
    "a recipient that fails alerts": AlertCase(
        NOTIFY_FAILING,
        [series("tbwatch_notify_up", {0: 1, 10: 0}, recipient="ntfy")],
        {NOTIFY_FAILING: (15, 45)},
    ),
    "a failing sink alerts through a restart, and is not also a lag": AlertCase(
        SINK_FAILING,
        sink("stats", up={0: 0, 20: GONE, 21: 1, 22: 0}, lag={0: 1e9}, delivered={0: 0}),
        {SINK_FAILING: (5, 45)},
    ),
    "a small lag that does not move alerts": AlertCase(
        LAGGING, sink("stats", lag={0: 0, 12: live}, delivered={0: live, 10: 600}), {LAGGING: (32, 45)}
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
    "a database that is down alerts": AlertCase(
        DATABASE, [series("tbwatch_server_database_up", {0: 1, 10: 0})], {DATABASE: (15, 45)}
    ),
    "a database that fails only writes alerts": AlertCase(
        DATABASE,
        server(stored={0: 7}, refused={0: 0, 10: live}),
        {DATABASE: (15, 45)},
        labels=TARGET | {"severity": "critical"},
    ),
    "a server that is sometimes busy is quiet": AlertCase(
        DATABASE, server(stored={0: live}, refused={0: lambda minute: minute}), {}
    ),
    "a tokens file alerts if it stays broken": AlertCase(
        TOKENS, [series("tbwatch_server_tokens_valid", {0: 0, 3: 1, 10: 0, 30: 1})], {TOKENS: (15, 29)}
    ),
}

for alert, kind in INCIDENTS.items():
    CASES[f"{kind} alerts for an hour after the last one, also when its pod is gone"] = AlertCase(
        alert, [news(kind, {5: 300, 10: 600, 11: GONE})], {alert: (5, 69)}, 75
    )
CASES["an incident of hours ago is no news to a new Prometheus"] = AlertCase(
    NAN, [news(kind, {0: -7200}) for kind in INCIDENTS.values()], {}, 5
)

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


def promtool_test_of(name, case):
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
    return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": checks}


@pytest.mark.slow
def test_the_right_alerts_fire_at_the_right_minutes(tmp_path):
    tests = [promtool_test_of(name, case) for name, case in CASES.items()]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_each_alert_is_seen_firing_and_is_documented():
    assert {alert for case in CASES.values() for alert in case.fires} == ALERTS.keys()
    assert all(rule["annotations"].keys() == {"summary", "description"} for rule in ALERTS.values())
    page = (ROOT / "docs/guides/alerts.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|", page, re.M)
    assert dict(rows) == {alert: rule["labels"]["severity"] for alert, rule in ALERTS.items()}


def test_the_chart_has_the_same_rules():
    assert (ROOT / "helm/tbwatch/alerts.yaml").read_bytes() == RULES.read_bytes()


@pytest.mark.slow
def test_each_team_hears_of_its_own_runs_and_watcher_through_alertmanager(daemon, logs, tmp_path):
    def told(team):
        """Each alert that reached its receiver, by its summary."""
        return {alert["annotations"]["summary"]: alert["status"] for alert in alertmanager.received(team)}

    def start():
        return daemon(
            "--listen", prometheus.target, "--stall-after=2s", "--config", tmp_path / "tbwatch.toml"
        )

    def now(*points):
        return b"".join(scalar(*point, wall_time=time.time()) for point in points)

    table = '[[source]]\nlogdir = "{0}/{1}"\nname = "{1}"\nlabel = {{ team = "{1}" }}\n'
    sources = table.format(logs, "vision") + table.format(logs, "speech")
    (tmp_path / "tbwatch.toml").write_text(f'label = {{ site = "west" }}\nsink = "jsonl:-"\n{sources}')
    write(logs / "vision" / "archive" / A, log(1, 3) + scalar(4, value=math.nan))
    make_old(logs / "vision" / "archive" / A)
    (logs / "speech").mkdir()
    groups = rule_groups()
    # On a busy machine, the run that is to stall may be silent first.
    groups[0]["rules"] = [rule for rule in groups[0]["rules"] if rule["alert"] != SILENT]
    del next(rule for rule in groups[1]["rules"] if rule["alert"] == DOWN)["for"]

    with ExitStack() as running:
        routes = {"vision": 'team="vision"', "speech": 'team="speech"', "west": 'site="west"'}
        alertmanager = running.enter_context(closing(Alertmanager(tmp_path, routes)))
        prometheus = running.enter_context(closing(Prometheus(tmp_path, groups, alertmanager.address)))
        tbwatch = start()
        tbwatch.until_logged("caught_up")
        write(logs / "vision" / "ends" / A, now((1,), (2,), (3, "finished", 1)))
        write(logs / "speech" / A, now((1,), (2, "loss", math.nan), (3, "finished", 1)))
        write(logs / "vision" / "hangs" / A, now((0, "finished", 0)))
        for step in range(1, 5):  # As separate writes.
            append(logs / "vision" / "hangs" / A, now((step,)))
            tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 11 + step)  # noqa: B023
        expected = {
            "vision": {"Run hangs of vision has stalled.": "firing"},
            "speech": {"Run speech wrote NaN or infinity.": "firing"},
        }
        wait_until(lambda: all(map(told, expected)), lambda: prometheus.ask("alerts"))

        prometheus.until('tbwatch_source_up{site="west"}', {"vision": 1, "speech": 1}, by="team")
        prometheus.until('tbwatch_sink_up{team=""}', {"west": 1}, by="site")

        tbwatch.stop()
        down = f"tbwatch at {prometheus.target} does not answer."
        wait_until(lambda: told("west") == {down: "firing"}, lambda: told("west"))
        tbwatch = start()
        wait_until(lambda: told("west") == {down: "resolved"}, lambda: told("west"))
        assert {team: told(team) for team in expected} == expected
        assert {alert["status"] for team in expected for alert in alertmanager.received(team)} == {"firing"}
        assert tbwatch.until(
            lambda: tbwatch.samples("tensorboard_run_news_timestamp_seconds", event="stalled")
        )
        assert not alertmanager.received("nobody")
        rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
