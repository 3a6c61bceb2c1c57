"""The sink `otlp:URL`: against rotel, a real collector, and against a small server for faults and headers."""

import gzip
import math
import os
import ssl
import sys
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import structlog
import trustme
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.sinks.otlp import OtlpSink
from tbwatch.testing import SinkConformance, make_batch, make_context
from tests.support.buckets.web import Server
from tests.support.events import EPOCH, A, append, log, scalar, scalars, write
from tests.support.process import http_get
from tests.support.receivers import STEPS, VALUES, Rotel

PREFIX = "OTEL_EXPORTER_OTLP_"
PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Fake(Server):
    """`fault` gets a request's data points, and may return a reply in place of taking them."""

    tls = None

    def __init__(self):
        super().__init__()
        self.target = f"http://127.0.0.1:{self.port}"
        self.requests, self.taken = [], {VALUES: [], STEPS: []}
        self.fault = lambda points: None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address

    def answer(self, exchange):
        self.requests.append(exchange)
        body = gzip.decompress(exchange.body) if exchange.headers["Content-Encoding"] else exchange.body
        (metric,) = (
            service.ExportMetricsServiceRequest.FromString(body).resource_metrics[0].scope_metrics[0].metrics
        )
        points = [
            SimpleNamespace(
                number=getattr(point, point.WhichOneof("value")),
                tag={each.key: each.value.string_value for each in point.attributes}.get("tag", ""),
            )
            for point in metric.gauge.data_points
        ]
        if not (reply := self.fault(points)):
            self.taken.get(metric.name, []).extend(point.number for point in points)
        exchange.reply(*reply or (200, b"", PROTOBUF))


def partial(rejected, message):
    outcome = {"rejected_data_points": rejected, "error_message": message}
    return 200, service.ExportMetricsServiceResponse(partial_success=outcome).SerializeToString(), PROTOBUF


def failure(status, message):
    return status, Status(code=3, message=message).SerializeToString(), PROTOBUF


def batches(*tags):
    return [make_batch([(tag, step, EPOCH + step, step / 2) for step, tag in enumerate(tags)])]


@pytest.fixture(autouse=True)
def no_inherited_variables_or_certificates(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # Each `open` would load them, which is slow.


@pytest.fixture
def fake():
    with closing(Fake()) as server:
        yield server


@pytest.fixture(scope="module")
def rotel(tmp_path_factory):
    with closing(Rotel(tmp_path_factory.mktemp("rotel"))) as server:
        yield server


@pytest.fixture
def make(monkeypatch, tmp_path):
    def make(target, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.startswith("OTEL_") else PREFIX + name, str(value))
        return OtlpSink(make_context(target, state_dir=tmp_path))

    return make


@pytest.fixture
def connect(make):
    def connect(server, **variables):
        sink = opened.enter_context(closing(make(server.target, **variables)))
        sink.open()
        return sink

    with ExitStack() as opened:
        yield connect


class TestConformance(SinkConformance):
    guarantee = "at least once"
    columns = ("source", "run", "tag", "step", "wall_time", "value", "labels")

    @pytest.fixture
    def sink_context(self, rotel, tmp_path):
        self.server = rotel
        return make_context(rotel.target, state_dir=tmp_path)

    def make_sink(self, context):
        return OtlpSink(context)

    def read(self, context):
        return self.server.points()


@pytest.mark.slow
def test_a_daemon_set_up_by_variables_rides_out_a_restart_of_the_collector(daemon, logs, tmp_path):
    write(logs / "run" / A, log(1, 3))
    with closing(Rotel(tmp_path / "rotel")) as server:
        variables = {
            PREFIX + "ENDPOINT": f"http://{server.address}/",
            PREFIX + "HEADERS": "Authorization=Bearer%20s3cret",
            PREFIX + "COMPRESSION": "gzip",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=loses, k8s.pod.name=a%2Cb%E9",
            "OTEL_SERVICE_NAME": "training",
        }
        tbwatch = daemon("--sink=otlp", "--name=logs", "--label=team=vision", logs, variables=variables)
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
        server.stop()
        append(logs / "run" / A, scalars(4, 6) + scalar(0, wall_time=math.nan))
        assert "the server is running" in tbwatch.until_logged("sink_failing")["message"]
        server.start()
        append(logs / "run" / A, scalars(7, 9))
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 9)
        assert tbwatch.metric("tbwatch_points_refused_total", reason="bad_time") == 1
        shown = http_get(tbwatch.url("/metrics"))
        assert tbwatch.stop().status == 0
        assert server.resource() == {"service.name": "training", "k8s.pod.name": r"a,b\xe9"}
        assert server.points() == [
            {"source": "logs", "run": "run", "tag": "loss", "labels": {"team": "vision"}}
            | {"step": step, "wall_time": EPOCH + step, "value": step / 2}
            for step in range(1, 10)
        ]
    state = b"".join(path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())
    assert "s3cret" not in shown + tbwatch.stderr + state.decode("latin-1")


def test_a_wrong_route_on_the_collector_is_a_fault(rotel, connect):
    with pytest.raises(RemoteError, match="Check the URL"):
        connect(SimpleNamespace(target=f"http://{rotel.address}/wrong")).write(batches("loss"))


@pytest.mark.parametrize(
    ("target", "variables", "url"),
    [
        ("", {"ENDPOINT": " "}, "http://localhost:4318/v1/metrics"),
        ("", {"ENDPOINT": "http://c:4318/mine/"}, "http://c:4318/mine/v1/metrics"),
        ("", {"ENDPOINT": "http://c", "METRICS_ENDPOINT": "https://m/v1/metrics/"}, "https://m/v1/metrics/"),
        ("", {"METRICS_ENDPOINT": "http://m/own"}, "http://m/own"),
        ("http://t/otlp", {"METRICS_ENDPOINT": "http://m"}, "http://t/otlp/v1/metrics"),
        (
            "http://t/v1/metrics",
            {"PROTOCOL": "grpc", "METRICS_PROTOCOL": "http/protobuf"},
            "http://t/v1/metrics",
        ),
    ],
)
def test_the_url_follows_the_specification(make, target, variables, url):
    assert make(target, **variables).target == url


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"PROTOCOL": "grpc"}, "cannot send grpc.*4318"),
        ({"ENDPOINT": "collector:4317"}, f"{PREFIX}ENDPOINT: .*http://"),
        ({"ENDPOINT": "http://u:s3cret@collector"}, f"go in {PREFIX}HEADERS"),
        ({"METRICS_TIMEOUT": "10s"}, "METRICS_TIMEOUT: .*milliseconds"),
        ({"COMPRESSION": "zstd"}, "gzip, none"),
        ({"HEADERS": "s3cret"}, "not KEY=VALUE"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "a=1,b"}, "OTEL_RESOURCE_ATTRIBUTES: .*not KEY=VALUE"),
        ({"CLIENT_KEY": "key.pem"}, f"Set {PREFIX}CLIENT_CERTIFICATE"),
    ],
)
def test_a_wrong_variable_is_explained_and_no_secret_quoted(make, variables, words):
    with pytest.raises(ConfigError, match=words) as raised:
        make("", **variables)
    assert "s3cret" not in str(raised.value)


def test_a_missing_extra_names_the_install_command(make, fake, monkeypatch):
    monkeypatch.setitem(sys.modules, service.__name__, None)
    with pytest.raises(ConfigError, match=r"extra 'otlp'.*pip install opentelemetry-proto"):
        make(fake.target)


def test_headers_for_metrics_replace_the_general_ones_and_are_never_quoted(connect, fake):
    fake.fault = lambda points: failure(401, "s3cret has expired")
    sink = connect(fake, HEADERS="General=1", METRICS_HEADERS="Authorization=Bearer%20s3cret, Tenant = a")
    with pytest.raises(RemoteError) as raised:
        sink.write(batches("loss"))
    assert str(raised.value) == (
        f"it answered 401 Unauthorized: *** has expired. Check the credentials in {PREFIX}METRICS_HEADERS."
    )
    sent = [fake.requests[0].headers[name] for name in ("Authorization", "Tenant", "General", "Content-Type")]
    assert sent == ["Bearer s3cret", "a", None, "application/x-protobuf"]


def test_the_timeout_is_in_milliseconds(connect, fake):
    released = threading.Event()
    fake.fault = lambda points: not released.wait(30)
    with pytest.raises(RemoteError, match="did not answer in time"):
        connect(fake, TIMEOUT=50).write(batches("loss"))
    released.set()


def test_tls_works_with_a_private_ca_and_a_client_certificate(connect, fake, tmp_path):
    authority, fake.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(fake.tls)
    authority.configure_trust(fake.tls)
    fake.tls.verify_mode, fake.target = ssl.CERT_REQUIRED, fake.target.replace("http:", "https:")
    client = authority.issue_cert("client.invalid")
    for name, pem in {
        "ca": authority.cert_pem,
        "crt": client.cert_chain_pems[0],
        "key": client.private_key_pem,
    }.items():
        pem.write_to_path(tmp_path / name)
    with pytest.raises(RemoteError, match=f"For a private CA, set {PREFIX}CERTIFICATE"):
        connect(fake).write(batches("loss"))
    with pytest.raises(RemoteError):
        connect(fake, CERTIFICATE=tmp_path / "ca").write(batches("loss"))
    with pytest.raises(ConfigError, match="matching pair"):
        connect(fake, CLIENT_CERTIFICATE=tmp_path / "crt")
    assert not connect(fake, CLIENT_KEY=tmp_path / "key").write(batches("loss"))
    assert fake.taken == {VALUES: [0], STEPS: [0]}


@pytest.mark.parametrize(("status", "reason"), [(400, "rejected"), (422, "rejected"), (413, "too_large")])
def test_a_bad_point_costs_only_itself_also_when_it_comes_alone(connect, fake, status, reason):
    fake.fault = lambda points: any(point.tag == "bad" for point in points) and failure(status, "no")
    sink, good = connect(fake), [step for step in range(200) if step not in (0, 77)]
    assert sink.write(batches(*("good" if step in good else "bad" for step in range(200)))) == {reason: 2}
    assert sink.write(batches("bad")) == {reason: 1}
    assert fake.taken == {VALUES: [step / 2 for step in good], STEPS: good}
    assert len(fake.requests) < 60


def test_a_limit_on_a_requests_size_costs_no_point(connect, fake):
    fake.fault = lambda points: len(points) > 7 and (413,)
    assert (connect(fake).write(batches(*["loss"] * 50)), fake.taken[STEPS]) == ({}, list(range(50)))


@pytest.mark.parametrize(
    ("bad_values", "bad_steps", "refused"), [(3, 3, {"rejected": 3}), (3, 0, {"rejected": 3}), (0, 0, {})]
)
def test_partial_success_is_counted_in_points_and_not_sent_again(
    connect, fake, bad_values, bad_steps, refused
):
    counts = [bad_values, bad_steps]
    fake.fault = lambda points: partial(counts.pop(0), "mind the key s3cret")
    with structlog.testing.capture_logs() as logged:
        assert connect(fake, HEADERS="Key=s3cret").write(batches(*["loss"] * 10)) == refused
    assert (len(fake.requests), logged[0]["message"]) == (2, "The receiver remarks: mind the key ***")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (failure(400, "no tenant"), "400 Bad Request: no tenant"),
        ((400, "plain words\n"), "400 Bad Request: plain words"),
        ((413,), "answered 413"),
        (partial(5, "over quota"), "rejects every point: over quota"),
        ((500,), "answered 500.*points wait.*repair its pipeline.*--exclude-tag"),
        (failure(503, "full"), "full. See the server's log"),
        ((429, "", {"Retry-After": "7"}), "pause of 7s"),
        ((200, "<html>Sign in</html>"), "not that of an OTLP receiver"),
        ((200, '{"error": "sign in"}'), "not that of an OTLP receiver"),
        ((200, '{"code":401,"message":"invalid token"}'), "not that of an OTLP receiver: .*invalid token"),
        ((200, '{"code": 16}'), "not that of an OTLP receiver"),
        ((200, '{"success": false}'), "not that of an OTLP receiver"),
        ((200, '{"message": "Unauthorized"}'), "not that of an OTLP receiver"),
        (failure(200, "no tenant"), "not that of an OTLP receiver: no tenant"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_receiver_that_takes_nothing_is_a_fault(connect, fake, reply, words):
    fake.fault = lambda points: reply
    with pytest.raises(RemoteError, match=words):
        connect(fake).write(batches(*["loss"] * 5))
    assert len(fake.requests) <= 2


def test_a_receiver_that_starts_to_refuse_everything_in_mid_write_is_a_fault(connect, fake):
    fake.fault = lambda points: len(fake.requests) != 2 and failure(400, "no")
    with pytest.raises(RemoteError, match="answered 400"):
        connect(fake).write(batches(*["loss"] * 5))


@pytest.mark.parametrize("status", [409, 500, 507, 520])
@pytest.mark.parametrize("count", [1, 9])
def test_points_outwait_a_fault_that_spares_the_probe(connect, fake, status, count):
    fake.fault = lambda points: points[0].tag and failure(status, "the exporter is down")
    sink = connect(fake)
    for _ in range(5):
        with pytest.raises(RemoteError, match=f"answered {status}"):
            sink.write(batches(*["loss"] * count))
    fake.fault = lambda points: None
    assert not sink.write(batches(*["loss"] * count))
    assert fake.taken == {VALUES: [step / 2 for step in range(count)], STEPS: list(range(count))}


@pytest.mark.parametrize(
    "body",
    ["{}", '{"id": 7}', '{"code": 0, "message": "ok", "errors": []}', '{"status": 200, "error": null}'],
)
def test_a_reply_with_only_unknown_fields_is_success(connect, fake, body):
    fake.fault = lambda points: (200, body)
    assert (connect(fake).write(batches("loss")), len(fake.requests)) == ({}, 2)


def test_a_reply_in_json_is_understood_whatever_else_it_has(connect, fake):
    fake.fault = lambda points: (200, ' {"id": 7, "partialSuccess": {"rejectedDataPoints": "1", "new": []}}')
    assert connect(fake).write(batches("loss", "lr")) == {"rejected": 1}


def test_a_write_goes_on_where_a_rate_limit_stopped_it(fake, connect):
    fake.fault = lambda points: None if len(fake.requests) % 2 else failure(429, "Slow down")
    sink = connect(fake)
    with pytest.raises(RemoteError, match="429"):
        sink.write(batches("a", "b"))
    assert not sink.write(batches("a", "b"))
    assert fake.taken == {VALUES: [0, 0.5], STEPS: [0, 1]}
