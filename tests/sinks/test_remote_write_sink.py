"""The sink `remote-write:URL`: against Prometheus, and against a small server for faults and headers."""

import base64
import math
import os
import random
import struct
import sys
import time
import tracemalloc
import urllib.error
import uuid
from collections import Counter
from contextlib import ExitStack, closing
from decimal import Decimal
from itertools import repeat
from urllib.request import Request

import cramjam
import pytest
from structlog.testing import capture_logs

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.sinks.remote_write import RemoteWriteSink, delivery, horizon, receiver
from tbwatch.testing import SinkConformance, make_batch, make_context
from tests.support.buckets.web import Server
from tests.support.events import A, append, header, log, scalar, write
from tests.support.process import http_get, wait_until
from tests.support.prometheus import free_address
from tests.support.receivers import Agent, RemoteWritePrometheus, VictoriaMetrics

PREFIX = "TBWATCH_REMOTE_WRITE_"
MINUTE, HOUR, DAY = 60, 3600, 86400


class Fake(Server):
    """Gives the `replies` in turn, where None stands for success. With `upstream`, that gets the requests."""

    def __init__(self):
        super().__init__()
        self.target = f"http://127.0.0.1:{self.port}/api/v1/push"
        self.replies, self.requests = [], []
        self.upstream, self.largest = None, math.inf

    def answer(self, exchange):
        exchange.time, exchange.message = time.time(), bytes(cramjam.snappy.decompress_raw(exchange.body))
        self.requests.append(exchange)
        reply = self.replies.pop(0) if self.replies else None
        if len(exchange.message) > self.largest:
            exchange.reply(413)
        elif reply in (None, "lost"):
            outcome = self._forward(exchange.body) if self.upstream else (204,)
            exchange.reply(*((504,) if reply else outcome))
        else:
            exchange.reply(*reply)

    def _forward(self, body):
        try:
            return 204, http_get(Request(self.upstream.target, body))
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()


class Thanos(Fake):
    """By its source: it keeps each sample that Prometheus's storage takes, and answers 409 if any is left."""

    def __init__(self, upstream, is_terse):
        super().__init__()
        self.upstream, self._is_terse = upstream, is_terse

    def _forward(self, body):
        request, faults = (
            receiver._request_class().FromString(bytes(cramjam.snappy.decompress_raw(body))),
            Counter(),
        )
        for series in request.timeseries:
            for sample in series.samples:
                single = type(request)(timeseries=[{"labels": series.labels, "samples": [sample]}])
                status, words = super()._forward(
                    bytes(cramjam.snappy.compress_raw(single.SerializeToString()))
                )
                if status != 204:
                    faults[words.decode().strip()] += 1
        told = "; ".join(f"add {count} samples: {words}" for words, count in faults.items())
        return (
            (409, f"store locally for endpoint a:1: {'conflict' if self._is_terse else told}")
            if faults
            else (200,)
        )


class Proxy(Server):
    """In front of a real server. `faults` has the replies that a route gives first."""

    def __init__(self, upstream, faults, route="/api/v1/write"):
        super().__init__()
        self.target, self.faults = f"http://127.0.0.1:{self.port}{route}", faults
        self._upstream = upstream

    def answer(self, exchange):
        if reply := next(self.faults.get(exchange.route, iter(())), None):
            return exchange.reply(*reply)
        url = self._upstream.target if exchange.body else f"http://{self._upstream.address}{exchange.route}"
        try:
            return exchange.reply(200, http_get(Request(url, exchange.body or None)))
        except urllib.error.HTTPError as error:
            with error:
                return exchange.reply(error.code, error.read())


@pytest.fixture(autouse=True)
def no_system_certificates(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # Each `open` would load them, which is slow.


@pytest.fixture
def fake():
    with closing(Fake()) as server:
        yield server


@pytest.fixture
def connect(tmp_path):
    """A new sink, as after a restart."""

    def connect(server, **options):
        sink = RemoteWriteSink(make_context(server.target, options=options, state_dir=tmp_path))
        opened.enter_context(closing(sink)).open()
        return sink

    with ExitStack() as opened:
        yield connect


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    def server(window):
        if window not in started:
            made = RemoteWritePrometheus(tmp_path_factory.mktemp("prometheus"), window)
            started[window] = running.enter_context(closing(made))
        return started[window]

    started = {}
    with ExitStack() as running:
        yield server


@pytest.fixture(scope="module")
def agent(servers, tmp_path_factory):
    """It forwards to the server with a window of 30 days."""

    def is_forwarding():
        sink.write([make_batch([("clock", 0, time.time(), 0)], run="clock/agent")])
        return servers("30d").points("clock/agent")

    directory = tmp_path_factory.mktemp("agent")
    with closing(Agent(directory, servers("30d"))) as agent:
        with closing(RemoteWriteSink(make_context(agent.target, state_dir=directory))) as sink:
            sink.open()
            wait_until(is_forwarding)
        yield agent


@pytest.fixture(scope="module")
def victoria(tmp_path_factory):
    with closing(VictoriaMetrics(tmp_path_factory.mktemp("victoria"))) as server:
        yield server


def aged(days, run="run"):
    return [make_batch([("loss", days, time.time() - days * DAY, 0.5)], run=run)]


class Run:
    """A run of its own, in a Prometheus whose newest sample is from `now`."""

    def __init__(self, server, connect):
        self.server, self.name, self.now = server, uuid.uuid4().hex, int(time.time())
        assert not connect(server).write([make_batch([("clock", 0, self.now, 0)], run=f"clock/{self.name}")])

    def batch(self, ages, tag="loss", file=A):
        """Each point's step is its age in seconds, and its value half of that."""
        return make_batch([(tag, age, self.now - age, age / 2) for age in ages], run=self.name, file=file)

    def points(self):
        return self.server.points(self.name)

    def ages(self, tag="loss"):
        points = [point for point in self.points() if point["tag"] == tag]
        assert all(p["value"] * 2 == p["step"] == self.now - p["wall_time"] for p in points)
        return [point["step"] for point in points]


@pytest.fixture
def window():
    return None


@pytest.fixture
def live(servers, window, connect):
    return Run(servers(window), connect)


def some_points():
    return [make_batch([("loss", step, time.time() - 9 + step, 0.5) for step in range(4)])]


class TestConformance(SinkConformance):
    guarantee = "at least once"
    columns = ("source", "run", "tag", "step", "wall_time", "value", "labels")

    @pytest.fixture(params=[None, "30d"])
    def sink_context(self, request, servers, tmp_path):
        self.server = servers(request.param)
        return make_context(self.server.target, state_dir=tmp_path)

    def make_sink(self, context):
        return RemoteWriteSink(context)

    def read(self, context):
        return self.server.points("conformance")

    def stored_as(self, point):
        milliseconds = int(Decimal(str(point["wall_time"])) * 1000)
        return point | {"wall_time": milliseconds / 1000, "step": float(point["step"])}


@pytest.mark.parametrize("window", [None, "30d"])
def test_each_odd_point_is_counted_and_costs_only_itself(live, connect):
    now, stale_marker = live.now, struct.unpack(">d", bytes.fromhex("7ff0000000000002"))[0]
    points = [
        ("loss", 1, now - 5, 1), ("loss", 2, now - 4.9996, 2), ("loss", 3, now + 3 * HOUR, 3),
        ("loss", 4, math.nan, 4), ("loss", 5, 0, 5), ("é" * 1025, 6, now, 6), ("loss", 7, now - 400 * DAY, 7),
        ("loss", 8, now - 3, stale_marker), ("loss", 9, now - 4, 9), ("loss", 10, now + MINUTE, 10),
    ]  # fmt: skip
    refused = connect(live.server).write([make_batch(points, run=live.name)])
    assert refused == {"same_millisecond": 1, "future": 2, "bad_time": 2, "long_label": 1, "too_old": 1}
    stored = [(point["step"], now - point["wall_time"], str(point["value"])) for point in live.points()]
    assert stored == [(1, 5, "1.0"), (9, 4, "9.0"), (8, 3, "nan")]


@pytest.mark.parametrize("window", [None, "100y"])
def test_a_millisecond_that_an_earlier_write_took_is_counted(live, connect):
    sink = connect(live.server)
    assert not sink.write([live.batch([30, 20, 10])])
    assert sink.write([live.batch([20, 10, 9], file="second")]) == {"same_millisecond": 2}
    other = make_batch([("loss", 77, live.now - 9, 4.5)], run=live.name, file="third")
    assert connect(live.server).write([other, live.batch([8])]) == {"same_millisecond": 1}
    assert live.ages() == [30, 20, 10, 9, 8]


@pytest.mark.parametrize(("window", "reach"), [(None, HOUR), ("10m", HOUR), ("30d", 30 * DAY)])
def test_a_backfill_keeps_all_that_is_young_enough_in_few_requests(live, connect, reach):
    ages = [*range(400 * DAY + 1, reach + 2000, -DAY), *range(reach + 1000, reach - 1000, -1)]
    before = live.server.write_requests()
    assert connect(live.server).write([live.batch(ages), live.batch(ages, tag="lr")]) == {
        "too_old": 2 * sum(age > reach for age in ages)
    }
    assert live.ages() == live.ages("lr") == list(range(reach, reach - 1000, -1))
    assert live.server.write_requests() - before < 60


@pytest.mark.parametrize(
    ("window", "refused", "ages"),
    [
        (None, {"out_of_order": 3}, [1500, 100, 50]),
        ("10m", {"too_old": 2}, [1500, 200, 100, 50]),
        ("30d", {}, [2000, 1500, 1000, 200, 100, 50]),
    ],
)
def test_late_points_need_a_window_and_cost_no_others(live, connect, refused, ages):
    sink = connect(live.server)
    sink.write([live.batch([1500, 100])])
    late = live.batch([2000, 1000, 200, 50], file="second")
    assert sink.write([late, live.batch([3000, 1200], tag="lr")]) == refused
    assert (live.ages(), live.ages("lr")) == (ages, [3000, 1200])


@pytest.mark.parametrize("window", [None, "30d"])
def test_what_comes_again_after_a_restart_costs_no_new_point(live, connect):
    ages, tags = range(1000, 0, -1), {"loss": 700, "lr": 1, "all": 1000}
    connect(live.server).write([live.batch(ages[:sent], tag) for tag, sent in tags.items()])
    before = live.server.write_requests()
    assert not connect(live.server).write([live.batch(ages, tag) for tag in (*tags, "new")])
    assert [live.ages(tag) for tag in (*tags, "new")] == [list(ages)] * 4
    assert live.server.write_requests() - before < 50


def test_a_late_point_among_those_that_come_again_is_not_taken_for_one(live, connect):
    connect(live.server).write([live.batch([30, 20, 10])])
    again = [live.batch([30, 20, 10, 5]), live.batch([25], file="second")]
    assert (connect(live.server).write(again), live.ages()) == ({"out_of_order": 1}, [30, 20, 10, 5])


@pytest.mark.parametrize("window", [None, "30d"])
def test_counts_hold_when_any_request_fails_or_its_reply_is_lost(live, connect, fake, monkeypatch):
    monkeypatch.setattr(delivery, "_POINTS_PER_REQUEST", 40)
    fake.upstream, fake.replies = (
        live.server,
        random.Random(0).choices([None, (503,), "lost"], [12, 1, 1], k=300),
    )
    fake.replies[:0] = ["lost"]
    old, young = range(90 * DAY, 60 * DAY, -DAY), range(200, 0, -1)
    sink, refused = connect(fake), Counter()
    for ages in (young[:50], [*old, *young[50:]]):
        batches = [live.batch(ages, tag, file=str(len(ages))) for tag in ("loss", "lr")]
        while True:
            try:
                refused += sink.write(batches)
                break
            except RemoteError:
                sink.close()
                sink.open()
    assert (refused, live.ages(), live.ages("lr")) == ({"too_old": 60}, list(young), list(young))


@pytest.mark.parametrize("is_terse", [False, True])
def test_counts_hold_on_a_server_that_keeps_the_good_samples_of_a_bad_request(live, connect, is_terse):
    with closing(Thanos(live.server, is_terse)) as thanos:
        sink = connect(thanos)
        assert sink.write([live.batch([DAY, 2 * HOUR, 3500, 300, 200, 100])]) == {"too_old": 2}
        late = live.batch([250, 150, 50, 40, 30], file="second")
        assert sink.write([late, live.batch([260, 60, 20], tag="lr")]) == {"out_of_order": 2}
    assert (live.ages(), live.ages("lr")) == ([3500, 300, 200, 100, 50, 40, 30], [260, 60, 20])


def test_an_agent_forwards_every_point_that_is_not_counted(servers, connect, agent):
    def batch(steps, file=A):
        return make_batch([("loss", step, start + step / 1000, 0.5) for step in steps], run=run, file=file)

    def steps():
        return [point["step"] for point in servers("30d").points(run)]

    run, start, requests = uuid.uuid4().hex, round(time.time(), 3), agent.write_requests()
    history = make_batch([("lr", 0, start - HOUR, 0.5)], run=run)
    assert connect(agent).write([history, batch(range(2, 400, 2))]) == {"too_old": 1}
    again = [batch(range(2, 420, 2)), batch([1], file="second")]
    assert connect(agent).write(again) == {"out_of_order": 1}
    assert connect(agent).write([batch([3, *range(420, 440, 2)], file="third")]) == {"out_of_order": 1}
    assert agent.write_requests() - requests < 50
    wait_until(lambda: steps() == list(range(2, 440, 2)), steps)


@pytest.mark.parametrize(
    ("metrics", "route"),
    [(None, "/api/v1/write"), ((404,), "/api/v1/write"), ((200, "up 1"), "/api/v1/write"), (None, "/in")],
    ids=["plain", "hidden metrics", "a proxy's metrics", "another route"],
)
def test_a_replayed_or_late_point_costs_an_agent_no_new_series(servers, connect, agent, metrics, route):
    def batch(tag, steps, file=A):
        return make_batch([(tag, step, start + step / 1000, 0.5) for step in steps], run=run, file=file)

    def stored():
        return Counter(point["tag"] for point in servers("30d").points(run))

    run, start = uuid.uuid4().hex, round(time.time(), 3)
    with closing(Proxy(agent, {"/metrics": repeat(metrics)}, route)) as proxy:
        old = batch("old", range(10, 15))
        assert not connect(proxy).write([old])
        assert not connect(proxy).write([old, batch("before", range(1, 11)), batch("after", range(12, 22))])
        sink, late = connect(proxy), batch("old", [5], file="second")
        assert sink.write([late, batch("a", [1, 2]), batch("z", [8, 9])]) == {"out_of_order": 1}
        assert not sink.write([batch("a", [30]), batch("z", [30])])
    wait_until(lambda: stored() == {"old": 5, "before": 10, "after": 10, "a": 3, "z": 3}, stored)


def test_a_series_that_an_agent_may_have_forgotten_goes_alone_again(connect, fake, monkeypatch):
    def requests_for(step):
        fake.requests.clear()
        sink.write([make_batch([(tag, step, time.time() - 9 + step, 0.5) for tag in "abc"])])
        return len(fake.requests)

    fake.target = fake.target.replace("/api/v1/push", "/in")
    sink = connect(fake)
    assert (requests_for(1), requests_for(2)) == (3, 1)
    later = time.monotonic() + 5 * MINUTE
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert requests_for(3) == 3


@pytest.mark.parametrize(("metrics", "requests"), [(None, 2), ((404,), 8)])
@pytest.mark.slow
def test_history_stays_in_order_whether_or_not_the_server_may_be_an_agent(
    connect, tmp_path, metrics, requests
):
    hours = {"a": range(9), "b": range(3, 9), "c": range(6, 9)}
    curves = [(tag, hour, 1_600_000_000 + hour * HOUR, 0.5) for tag in hours for hour in hours[tag]]
    with (
        closing(RemoteWritePrometheus(tmp_path)) as server,
        closing(Proxy(server, {"/metrics": repeat(metrics)})) as proxy,
    ):
        assert not connect(proxy).write([make_batch(curves)])
        assert (len(server.points()), server.write_requests() <= requests) == (18, True)


def test_an_agents_outage_is_counted_whole_and_told_its_remedy(servers, connect, tmp_path):
    with (
        closing(Agent(tmp_path / "agent", servers("30d"))) as agent,
        closing(Proxy(agent, {"/api/v1/write": iter([(502,)])})) as proxy,
        capture_logs() as lines,
    ):
        sink, batches = connect(proxy), aged(0, run="outage")
        with pytest.raises(RemoteError, match="502"):
            sink.write(batches)
        agent.stop()
        agent.start()
        proxy.faults["/api/v1/status/runtimeinfo"] = iter([(503,)])
        with pytest.raises(RemoteError, match=r"503.*points wait"):
            sink.write(batches)
        assert sink.write(batches) == {"too_old": 1}
    assert ["write to the server behind it" in line["message"] for line in lines] == [True]


def test_old_points_wait_while_the_retention_cannot_be_read(connect, victoria):
    with closing(Proxy(victoria, {"/metrics": repeat((502,))})) as proxy:
        sink = connect(proxy)
        for days in (0, 90, 90):
            with pytest.raises(RemoteError, match=r"502.*points wait until /metrics"):
                sink.write(aged(days))
        assert not sink.write(aged(0))
        proxy.faults.clear()
        assert sink.write(aged(90)) == {"too_old": 1}


@pytest.mark.slow
def test_a_retention_that_changes_between_two_writes_is_followed(connect, tmp_path):
    with closing(VictoriaMetrics(tmp_path)) as server:
        sink = connect(server)
        assert not sink.write(aged(0))
        server.restart("-retentionPeriod=1y")
        assert not sink.write(aged(90, run="archive"))
        wait_until(lambda: server.points("archive"))
        server.restart("-retentionPeriod=1w")
        assert sink.write(aged(20)) == {"too_old": 1}


@pytest.mark.slow
def test_a_hidden_retention_is_warned_of_once_and_asked_for_again(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(horizon, "_ASK_EVERY", 0)
    with closing(VictoriaMetrics(tmp_path, "-metricsAuthKey=key")) as server, capture_logs() as lines:
        sink = connect(server)
        assert not sink.write(aged(2)) + sink.write(aged(1))
        assert [line["event"] for line in lines] == ["retention_unknown"]
        server.restart()
        assert sink.write(aged(90)) == {"too_old": 1}


@pytest.mark.parametrize(
    "route",
    ["/health", "/api/v1/labels", "/api/v1/series/count", "/metrics", "/ping", "/api/v1/import", "/write"],
)
def test_a_wrong_route_on_victoriametrics_is_a_fault(connect, victoria, fake, route):
    fake.target = f"http://{victoria.address}{route}"
    sink = connect(fake)
    for _ in range(2):
        with pytest.raises(RemoteError, match="not that of a remote write receiver"):
            sink.write(some_points())


@pytest.mark.parametrize(
    ("route", "to_nonsense", "to_get"),
    [("/api/v1/write", 200, 200), ("/in", 400, 200), ("/in", 500, 200), ("/in", 200, 405)],
)
def test_a_lenient_receiver_that_answers_with_a_body_is_not_locked_out(connect, route, to_nonsense, to_get):
    class Lenient(Server):
        def answer(self, exchange):
            status = 200 if b"loss" in exchange.body else to_nonsense if exchange.body else to_get
            exchange.reply(status, "ok")

    with closing(Lenient()) as server:
        server.target = f"http://127.0.0.1:{server.port}{route}"
        assert not connect(server).write(some_points())


def test_points_wait_at_a_server_that_finds_a_conflict_in_everything(connect, fake):
    sink, batches, fake.replies = connect(fake), some_points(), [(409, "conflict")] * 50
    with pytest.raises(RemoteError, match=r"409.*present time too, so the points wait"):
        sink.write(batches)
    fake.replies.clear()
    assert not sink.write(batches)


@pytest.mark.slow
def test_a_bare_conflict_does_not_end_a_backfill(connect, tmp_path):
    def history(*minutes):
        return [make_batch([("loss", minute, 1_600_000_000 + minute * MINUTE, 0.5) for minute in minutes])]

    with closing(RemoteWritePrometheus(tmp_path)) as server, closing(Thanos(server, True)) as thanos:
        sink = connect(thanos)
        assert [sink.write(history(minute)) for minute in (2, 1, 3)] == [{}, {"out_of_order": 1}, {}]


@pytest.mark.parametrize(("options", "days"), [([], 31), (["-retentionPeriod=2w"], 14)])
@pytest.mark.slow
def test_what_victoriametrics_drops_in_silence_is_counted(connect, tmp_path, options, days):
    with closing(VictoriaMetrics(tmp_path, *options)) as server:
        edge, sink = time.time() - days * DAY, connect(server)
        points = [(edge - HOUR, 1), (edge + HOUR, 2), (edge + DAY, math.nan), (edge + 2 * DAY, 4)]
        batch = make_batch([("loss", step, *point) for step, point in enumerate(points)])
        assert sink.write([batch]) == {"too_old": 1, "nan": 1}
        wait_until(
            lambda: [(p["step"], p["value"]) for p in server.points()] == [(1, 2), (3, 4)], server.points
        )


@pytest.mark.parametrize("reply", [(200, "ok"), (202, "replicas did not match"), (200, '{"written": 8}')])
def test_the_body_of_a_success_is_ignored(connect, fake, reply):
    fake.replies = [reply]
    assert (connect(fake).write(some_points()), len(fake.requests)) == ({}, 1)


def test_a_request_that_is_too_large_is_halved(live, connect, fake):
    fake.upstream, fake.largest = live.server, 1000
    assert (connect(fake).write([live.batch(range(99, 0, -1))]), live.ages()) == ({}, list(range(99, 0, -1)))
    fake.largest = 10
    with pytest.raises(RemoteError, match="answered 413"):
        connect(fake).write(some_points())


@pytest.mark.slow
def test_a_single_pass_sends_the_history_of_all_runs_in_order(run, logs, tmp_path, connect):
    start, filler = 1_600_000_000, scalar(0, tag="x" * 1_100_000)  # More than is read from a run at a time.
    for name, minute in (("a", 1), ("b", 0)):
        curve = (scalar(hour, wall_time=start + hour * HOUR + minute * MINUTE) for hour in range(3))
        write(logs / name / A, header() + b"".join(curve) + filler)
    with closing(RemoteWritePrometheus(tmp_path / "prometheus")) as server:
        ended = run("--once", "--exclude-tag=x*", f"--sink={server.sink}", logs)
        assert (ended.status, ended.problems(), len(server.points())) == (0, [], 6)

        # The server's newest sample is at 121 minutes. Asking how far back it reaches must not move that on.
        later = [("loss", minute, start + minute * MINUTE, 0) for minute in range(-300, 600)]
        assert connect(server).write([make_batch(later, run="c")]) == {"too_old": 361}
        assert [point["step"] for point in server.points("c")] == list(range(61, 600))


@pytest.mark.slow
def test_a_daemon_rides_out_a_restart_of_the_server(daemon, logs, tmp_path):
    def stretch(first):
        return b"".join(scalar(step, wall_time=start + step) for step in range(first, first + 3))

    start = int(time.time()) - 100
    write(logs / "run" / A, header() + stretch(1))
    with closing(RemoteWritePrometheus(tmp_path / "prometheus")) as server:
        variables = {PREFIX + "TOKEN": "s3cret", PREFIX + "HEADERS": "X-Key=s3cret2"}
        tbwatch = daemon(
            f"--sink={server.sink}", "--name=logs", "--label=team=vision", logs, variables=variables
        )
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
        server.stop()
        append(logs / "run" / A, stretch(4) + scalar(0, wall_time=start - DAY))
        assert "the server is running" in tbwatch.until_logged("sink_failing")["message"]
        server.start()
        append(logs / "run" / A, stretch(7))
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 9)
        assert tbwatch.metric("tbwatch_points_refused_total", reason="too_old") == 1
        shown = http_get(tbwatch.url("/metrics"))
        assert tbwatch.stop().status == 0
        assert server.points() == [
            {"source": "logs", "run": "run", "tag": "loss", "labels": {"team": "vision"}}
            | {"step": step, "wall_time": start + step, "value": step / 2}
            for step in range(1, 10)
        ]
    state = b"".join(path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())
    assert "s3cret" not in shown + tbwatch.stderr + state.decode("latin-1")


def test_a_wrong_route_on_prometheus_is_a_fault(servers, connect, fake):
    for route in ("", "/api/v1/query", "/api/v1/read", "/write"):
        fake.target = f"http://{servers(None).address}{route}"
        with pytest.raises(RemoteError):
            connect(fake).write(some_points())


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, "disk: index out of bounds"), "500 Internal Server Error: disk"),
        ((503, "too old sample"), "answered 503"),
        ((429, "", {"Retry-After": "7"}), "pause of 7s"),
        ((401, "no org id"), f"{PREFIX}HEADERS"),
        ((404, "<html>"), "Not Found. Check the URL"),
        ((409, "Conflict"), "answered 409"),
        ((400, "no tenant given"), "no tenant given"),
        ((400, "per-user series limit of 9 exceeded (err-mimir-max-series-per-user)"), "series limit"),
        ((200, "<html>Sign in</html>"), "not that of a remote write receiver"),
        ((200, '{"code":401,"message":"invalid token"}'), "remote write receiver: .*invalid token"),
        ((200, '{"status":"error"}'), "not that of a remote write receiver"),
        ((200, "Access denied"), "not that of a remote write receiver"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_any_other_reply_is_a_fault_and_the_points_come_again(connect, fake, reply, words):
    sink, batches, fake.replies = connect(fake), some_points(), [reply]
    with pytest.raises(RemoteError, match=words):
        sink.write(batches)
    assert not sink.write(batches)
    first, second = fake.requests
    assert first.body == second.body


@pytest.mark.parametrize(
    ("status", "words", "reason"),
    [
        (400, "out of bounds: timestamp is too far in the future", "future"),
        (400, "its timestamp is too old (err-mimir-sample-timestamp-too-old). The affected", "too_old"),
        (400, "label value length exceeds the limit (err-mimir-label-value-too-long)", "long_label"),
        (409, "store locally for endpoint 127.0.0.1:1: add 1 samples: out of order sample", "out_of_order"),
    ],
)
def test_other_servers_objections_are_understood(connect, fake, status, words, reason):
    fake.replies = [(status, words)] * 50
    assert connect(fake).write(some_points()) == {reason: 4}


def test_a_point_from_a_clock_that_is_a_little_ahead_waits_for_its_time(connect, fake):
    soon = math.ceil(time.time() * 10 + 2) / 10
    assert not connect(fake).write([make_batch([("loss", 1, soon, 0.5)])])
    assert fake.requests[0].time >= soon


def test_the_request_is_as_the_specification_asks(connect, fake):
    connect(fake).write([make_batch([("", 1, 1_700_000_000, 0.5)], labels={"Zone": "z", "team": "t"})])
    (request,) = fake.requests
    assert {
        "Content-Encoding": "snappy", "Content-Type": "application/x-protobuf",
        "X-Prometheus-Remote-Write-Version": "0.1.0",
    }.items() <= dict(request.headers).items()  # fmt: skip
    places = [request.message.index(name) for name in (b"Zone", b"__name__", b"run", b"source", b"team")]
    assert (places, b"tag" in request.message) == (sorted(places), False)


BASIC = "Basic " + base64.b64encode("1234:s3cret é".encode()).decode()


@pytest.mark.parametrize(
    ("variables", "options", "sent"),
    [
        ({"TOKEN": "s3cret"}, {}, {"Authorization": "Bearer s3cret"}),
        ({"TOKEN": "other"}, {"token_file": "token"}, {"Authorization": "Bearer s3cret"}),
        ({"USERNAME": "1234", "PASSWORD": "s3cret é"}, {}, {"Authorization": BASIC}),
        ({"USERNAME": "other"}, {"username": 1234, "password_file": "password"}, {"Authorization": BASIC}),
        ({"HEADERS": "X-Scope-OrgID=a, Key=s3cret%2C="}, {}, {"X-Scope-OrgID": "a", "Key": "s3cret,="}),
        ({}, {"headers": {"Authorization": "Key s3cret"}}, {"Authorization": "Key s3cret"}),
    ],
)
def test_credentials_are_sent_and_never_quoted(
    connect, fake, monkeypatch, tmp_path, variables, options, sent
):
    monkeypatch.chdir(tmp_path)
    write("token", b"s3cret\n")
    write("password", "s3cret é\r\n".encode())
    for name, value in variables.items():
        monkeypatch.setenv(PREFIX + name, value)
    fake.replies = [(401, f"I do not know {[value.split()[-1] for value in sent.values()]}")]
    with pytest.raises(RemoteError, match="I do not know") as raised:
        connect(fake, **options).write(some_points())
    assert sent.items() <= dict(fake.requests[0].headers).items()
    assert not any(secret in str(raised.value) for secret in ("s3cret", BASIC[6:]))


@pytest.mark.parametrize(
    ("variables", "options", "words"),
    [
        ({"TOKEN": "s3cret"}, {"username": "u"}, "only one"),
        ({"PASSWORD": "s3cret"}, {}, "no user"),
        ({"USERNAME": "u:s3cret"}, {}, "colon"),
        ({"HEADERS": "Authorization: s3cret"}, {}, "not KEY=VALUE"),
        ({"HEADERS": "Authorization: s3cret=="}, {}, "name is not valid"),
        ({"HEADERS": "Key=s3cret%0AHost: h"}, {}, "on one line"),
        ({"HEADERS": "Key=s3cret%E9"}, {}, "Give ASCII"),
        ({}, {"headers": ["s3cret"]}, "expected a table"),
        ({}, {"headers": {"content-length": "1"}}, "Leave it out"),
        ({}, {"username": "u", "password_file": "absent"}, "Cannot read the password file"),
        ({}, {"password": "s3cret"}, "Did you mean 'password_file'"),
    ],
)
def test_a_wrong_setting_is_explained_and_not_quoted(connect, fake, monkeypatch, variables, options, words):
    for name, value in variables.items():
        monkeypatch.setenv(PREFIX + name, value)
    with pytest.raises(ConfigError, match=words) as raised:
        connect(fake, **options)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_may_be_saved_by_windows(connect, fake, tmp_path, encoding):
    (tmp_path / "password").write_bytes("s3cret é\r\n".encode(encoding))
    connect(fake, username=1234, password_file=str(tmp_path / "password")).write(some_points())
    assert fake.requests[0].headers["Authorization"] == BASIC


@pytest.mark.parametrize("key", ["password_file", "token_file"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"s3cret\xe9\n", "is not UTF-8"),
        ("s3cret".encode("utf-16-le"), "in UTF-8"),
        (b"user\ns3cret\n", "on one line"),
        (b"s3cret" * 9000, "too large"),
    ],
    ids=["latin-1", "utf-16 with no mark", "two lines", "large"],
)
def test_a_file_that_is_not_a_secret_in_utf_8_is_refused_by_name(
    connect, fake, tmp_path, key, content, words
):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(ConfigError, match=f"{path} .*{words}") as raised:
        connect(fake, **{key: str(path)}, **({"username": "u"} if key == "password_file" else {}))
    assert "s3cret" not in str(raised.value)


def test_a_proxys_password_keeps_its_bytes(connect, fake, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://u:%E9%C3%A9@127.0.0.1:{fake.port}")
    fake.target = "http://behind.invalid/push"
    connect(fake).write(some_points())
    assert fake.requests[0].headers["Proxy-Authorization"] == "Basic dTrpw6k="


def test_a_missing_extra_names_the_install_command(connect, fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cramjam", None)
    with pytest.raises(ConfigError, match=r"extra 'remote-write'.*pip install cramjam"):
        connect(fake)


@pytest.mark.slow
def test_memory_stays_bounded_as_runs_come_and_go(connect, fake, monkeypatch):
    def memory_after(runs):
        for number in runs:
            sink.write([make_batch([(str(n), 1, 1_700_000_000, 0) for n in range(100)], run=str(number))])
        fake.requests.clear()
        own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/remote_write/*")])
        return sum(trace.size for trace in own.traces)

    monkeypatch.setattr(delivery, "_REMEMBERED", 200)
    sink = connect(fake)
    tracemalloc.start()
    try:
        assert memory_after(range(8)) * 1.5 > memory_after(range(8, 40))
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_refused_history_is_told_its_remedy_once(tmp_path):
    with closing(RemoteWritePrometheus(tmp_path)) as server, capture_logs() as lines:
        sink = RemoteWriteSink(make_context(server.target, state_dir=tmp_path))
        sink.open()
        for step, age in enumerate((0, 90_000, 80_000)):
            sink.write([make_batch([("loss", step, time.time() - age, 0.5)])])
        sink.close()
    assert ["out_of_order_time_window" in line["message"] for line in lines] == [True]


def test_an_empty_password_file_is_named_and_other_sinks_are_summed_up(run, logs, tmp_path):
    write(logs / A, log(1, 2))
    (tmp_path / "password").write_text(" \n")
    login = {"TBWATCH_REMOTE_WRITE_USERNAME": "me", "TBWATCH_REMOTE_WRITE_PASSWORD_FILE": "password"}
    ended = run(
        "--once", f"--sink=remote-write:http://{free_address()}", "--sink=csv:out", logs, variables=login
    )
    assert (ended.status, "is empty" in ended.logs("sink_failing")[0]["message"]) == (2, True)
    assert ended.logs("summary")[0]["delivered"] == {"remote-write": 0, "csv": 2}
