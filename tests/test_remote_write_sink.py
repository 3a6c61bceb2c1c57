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
from urllib.request import Request

import cramjam
import pytest
from structlog.testing import capture_logs

from tbwatch.errors import ConfigError, StoreError
from tbwatch.sinks.remote_write import RemoteWriteSink, delivery
from tbwatch.testing import SinkConformance, make_batch, make_context
from tests.support.events import A, append, header, log, scalar, write
from tests.support.process import http_get
from tests.support.prometheus import free_address
from tests.support.receivers import RemoteWritePrometheus
from tests.support.stores.web import Server

PREFIX = "TBWATCH_REMOTE_WRITE_"
MINUTE, HOUR, DAY = 60, 3600, 86400


class Fake(Server):
    """Gives the `replies` in turn, where None stands for success. With `upstream`, that gets the requests."""

    def __init__(self):
        super().__init__()
        self.target = f"http://127.0.0.1:{self.port}/push"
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
    return [make_batch([("loss", step, 1_700_000_000 + step, 0.5) for step in range(4)])]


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
            except StoreError:
                sink.close()
                sink.open()
    assert (refused, live.ages(), live.ages("lr")) == ({"too_old": 60}, list(young), list(young))


def test_a_request_that_is_too_large_is_halved(live, connect, fake):
    fake.upstream, fake.largest = live.server, 1000
    assert (connect(fake).write([live.batch(range(99, 0, -1))]), live.ages()) == ({}, list(range(99, 0, -1)))
    fake.largest = 10
    with pytest.raises(StoreError, match="answered 413"):
        connect(fake).write(some_points())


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
        with pytest.raises(StoreError):
            connect(fake).write(some_points())


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, "disk: index out of bounds"), "500 Internal Server Error: disk"),
        ((503, "too old sample"), "answered 503"),
        ((429, "", {"Retry-After": "7"}), "pause of 7s"),
        ((401, "no org id"), f"{PREFIX}HEADERS"),
        ((404, "<html>"), "Not Found. Check the URL"),
        ((400, "no tenant given"), "no tenant given"),
        ((400, "per-user series limit of 9 exceeded (err-mimir-max-series-per-user)"), "series limit"),
        ((200, "<html>Sign in</html>"), "not that of a remote write receiver"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_any_other_reply_is_a_fault_and_the_points_come_again(connect, fake, reply, words):
    sink, batches, fake.replies = connect(fake), some_points(), [reply]
    with pytest.raises(StoreError, match=words):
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
    with pytest.raises(StoreError, match="I do not know") as raised:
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


def test_a_missing_extra_names_the_install_command(connect, fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cramjam", None)
    with pytest.raises(ConfigError, match=r"extra 'remote-write'.*pip install cramjam"):
        connect(fake)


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
