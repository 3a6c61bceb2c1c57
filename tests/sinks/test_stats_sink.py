"""The sink `stats:URL`: against the real server, and against a small one for the faults."""

import base64
import email.utils
import gzip
import json
import os
import signal
import socket
import ssl
import struct
import time
from contextlib import ExitStack, closing

import pytest
import trustme

from tbwatch import SinkContext
from tbwatch.errors import RemoteError
from tbwatch.model import Hparams, Rename
from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.login import Login, trusting
from tbwatch.sinks.stats import StatsSink
from tests.support.api import INGEST, Api
from tests.support.buckets.web import Server
from tests.support.events import A, append, header, log, scalar, scalars, write
from tests.support.reports import incident, typed, verdict

TOKEN = {"TBWATCH_STATS_TOKEN": "s3cret"}


class OwnService(Server):
    """What the OpenAPI document asks of anyone's service. `fault` may answer first, and then returns True."""

    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.steps, self.requests = [], []
        self.fault = lambda exchange: False

    def answer(self, exchange):
        batches = json.loads(gzip.decompress(exchange.body))["batches"]
        packed = b"".join(base64.b64decode(batch["step"]) for batch in batches)
        exchange.steps, exchange.time = (
            [step for (step,) in struct.iter_unpack("<q", packed)],
            time.monotonic(),
        )
        self.requests.append((exchange.path, exchange.headers["Authorization"]))
        if not self.fault(exchange):
            self.steps += exchange.steps
            exchange.reply(200, json.dumps({"points": len(exchange.steps)}))


def replying(*arguments, when=lambda exchange: exchange.steps):
    return lambda exchange: when(exchange) and not exchange.reply(*arguments)


@pytest.fixture
def make_service():
    with ExitStack() as running:
        yield lambda: running.enter_context(closing(OwnService()))


@pytest.fixture
def service(make_service, logs):
    write(logs / A, log(1, 100))
    return make_service()


@pytest.fixture
def send(run, service, logs):
    def send(*arguments, url=service.url, variables=TOKEN):
        ended = run("--once", f"--sink=stats:{url}", *arguments, logs, variables=variables)
        assert "s3cret" not in ended.stderr
        return ended

    return send


@pytest.mark.slow
def test_anyones_service_can_stand_behind_the_sink(send, service):
    assert send(url=f"{service.url}/prefix/").status == 0
    assert send(url=f"{service.url}/prefix{INGEST}").status == 0  # The same target, so nothing is sent again.
    assert service.steps == list(range(1, 101))
    assert set(service.requests) == {(f"/prefix{INGEST}", "Bearer s3cret")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, "oops"), "answered 500"),
        ((404,), "Check the URL"),
        ((401, '{"detail": "s3cret is wrong"}'), "Check the token in TBWATCH_STATS_TOKEN"),
        ((422, '{"detail": "no \\u001b[2J"}'), "answered 422"),
        ((413,), "answered 413"),
        ((200, "<html>Sign in</html>"), "not JSON"),
        ((200, '{"points": 99}'), "does not confirm"),
        ((200, "[]"), "does not confirm"),
        ((307, "", {"Location": INGEST}), "answered 307"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_no_other_reply_moves_the_cursor(send, service, reply, words):
    service.fault = replying(*reply)
    failed = send("--drain-timeout=0.2")
    assert (failed.status, words in failed.logs("sink_failing")[0]["message"]) == (1, True), failed.stderr
    service.fault = lambda exchange: False
    assert (send().status, service.steps) == (0, list(range(1, 101)))


def opened(url, tmp_path):
    sink = StatsSink(SinkContext(target=url, options={}, once=False, state_dir=tmp_path))
    sink.open()
    return closing(sink)


@pytest.mark.slow
def test_a_report_past_the_limits_is_split_and_only_a_verdict_that_never_fits_is_left_out(serve, tmp_path):
    api = serve()
    many = [incident(step=step, message="," * 5000) for step in range(100)]
    said = [verdict(run=run, incidents=many) for run in "abc"]
    with opened(api.url, tmp_path) as sink:
        sink.write_report(typed(verdict(run="x" * 20_000), *said))
    assert {run["run"]: run["incidents"] for run in api.listed("runs")} == {
        r: {"diverged": 100} for r in "abc"
    }


def test_a_service_that_refuses_reports_holds_up_no_point_but_one_that_is_down_gets_them_again(
    service, tmp_path
):
    def has_report(exchange):
        return b'"report"' in gzip.decompress(exchange.body)

    said = typed(*(verdict(run=str(run)) for run in range(200)))
    with opened(service.url, tmp_path) as sink:
        sink.write_report(said)  # It ignores what it does not know.
        service.fault = replying(422, when=has_report)
        sink.write_report(said)
        assert len(service.requests) == 4
        service.fault = replying(503, when=has_report)
        with pytest.raises(RemoteError, match="503"):
            sink.write_report(said)


def test_only_a_reply_says_that_a_service_takes_hyperparameters_and_what_it_refuses_is_left_out(
    service, tmp_path
):
    taken = []

    def upgraded(exchange):
        body = json.loads(gzip.decompress(exchange.body))
        names = [each.get("run") or each["old"] for each in body.get("hparams", body.get("renames", ()))]
        if "bad" in names:
            return not exchange.reply(422)
        taken.extend(names)
        return not exchange.reply(200, json.dumps({"points": 0, "hparams": len(body.get("hparams", ()))}))

    names = ["bad", *map(str, range(20))]
    with opened(service.url, tmp_path) as sink:
        assert not sink.takes_hparams
        service.fault = upgraded
        sink.check_store()
        assert sink.takes_hparams
        sink.write_hparams([Hparams("logs", run, {}, 0.0, {"lr": 1}) for run in names])
        sink.write_renames([Rename("logs", run, "new") for run in names])
    assert taken == names[1:] * 2


@pytest.mark.slow
def test_a_server_that_is_upgraded_gets_the_hyperparameters_that_it_would_have_ignored(send, service, logs):
    def upgraded(exchange):
        got.extend(each["values"] for each in json.loads(gzip.decompress(exchange.body)).get("hparams", ()))
        return not exchange.reply(200, json.dumps({"points": len(exchange.steps), "hparams": 0}))

    got = []
    write(logs / "params.json", b'{"lr": 0.5}')
    assert (send().status, len(service.steps)) == (0, 100)
    service.fault = upgraded
    assert (send().status, got) == (0, [{"lr": 0.5}])


def test_a_batch_refused_with_413_is_split_and_no_part_goes_twice(send, service):
    hiccups = [503]

    def fault(exchange):
        status = 413 if len(exchange.steps) > 7 else 50 in exchange.steps and hiccups and hiccups.pop()
        return status and not exchange.reply(status)

    service.fault = fault
    ended = send()
    assert (ended.status, ended.problems(), service.steps) == (0, ["sink_failing"], list(range(1, 101)))


@pytest.mark.slow
def test_a_point_too_large_for_the_real_server_is_refused_alone(run, serve, logs):
    api = serve()
    huge = scalar(51, tag=os.urandom(5 << 20).hex())
    write(logs / "run" / A, header() + scalars(1, 50) + huge + scalars(52, 100))
    ended = run("--once", "--name=logs", f"--sink=stats:{api.url}", logs)
    assert (ended.problems(), ended.logs("points_refused")[0]["reason"]) == (["points_refused"], "too_large")
    assert [point["step"] for point in api.series()] == [*range(1, 51), *range(52, 101)]


@pytest.mark.slow
def test_retry_after_is_honoured_also_in_the_drain(daemon, service, logs):
    times = []

    def fault(exchange):
        times.append(exchange.time)
        return len(times) == 1 and not exchange.reply(429, "", {"Retry-After": "2"})

    service.fault = fault
    tbwatch = daemon(f"--sink=stats:{service.url}", logs)
    assert "pause of 2s" in tbwatch.until_logged("sink_failing")["message"]
    assert (tbwatch.stop().status, len(service.steps)) == (0, 100)
    assert times[1] - times[0] >= 2


def test_retry_after_may_be_a_date_and_is_capped(service, tmp_path):
    sink = StatsSink(SinkContext(target=service.url, options={}, once=False, state_dir=tmp_path))
    date = email.utils.formatdate(time.time() + 1000, usegmt=True)
    for asked, seconds in [(date, 1000), ("9" * 400, 3600), ("soon", 0), ("-5", 0), ("nan", 0)]:
        service.fault = replying(503, "", {"Retry-After": asked}, when=bool)
        with closing(sink), pytest.raises(RemoteError) as raised:
            sink.open()
        assert raised.value.retry_after == pytest.approx(seconds, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_token_never_follows_a_redirect_to_another_server(send, service, make_service, status):
    other = make_service()
    service.fault = replying(status, "", {"Location": other.url + INGEST})
    assert (send("--drain-timeout=0.2").status, other.requests) == (1, [])


def test_a_redirect_on_the_same_server_is_followed(send, service):
    service.fault = replying(308, "", {"Location": "/moved"}, when=lambda exchange: exchange.path != "/moved")
    assert (send().status, len(service.steps), service.requests[-1]) == (0, 100, ("/moved", "Bearer s3cret"))


@pytest.mark.slow
def test_a_proxy_is_used_except_for_loopback(send, service, make_service):
    proxy = make_service()
    variables = {"http_proxy": proxy.url, "no_proxy": ""}
    assert (send(variables=variables).status, len(service.steps), proxy.requests) == (0, 100, [])
    assert send(url="http://stats.invalid", variables=variables).status == 0
    assert (len(proxy.steps), proxy.requests[0][0]) == (100, f"http://stats.invalid{INGEST}")


@pytest.mark.slow
def test_a_wrong_token_is_one_clear_line_and_the_right_one_catches_up(daemon, serve, logs, tmp_path):
    api = serve("--no-auth", variables={"TBWATCH_WRITE_TOKEN": "s3cret"})
    write(logs / "run" / A, log(1, 3))
    write(token := tmp_path / "token", b"wr0ng\n")
    write(
        tmp_path / "c.toml", f'[[sink]]\nkind = "stats"\ntarget = "{api.url}"\ntoken_file = "token"'.encode()
    )
    tbwatch = daemon("--config=c.toml", "--name=logs", logs)
    assert tbwatch.until_logged("sink_failing")["message"] == (
        f"Cannot write to {api.url}: it answered 401 Unauthorized: This is not the server's write token. "
        f"Check the token in {token}."
    )
    append(logs / "run" / A, scalars(4, 6))
    tbwatch.until(lambda: api.tbwatch.metric("tbwatch_server_requests_total", status="401") >= 3)
    write(tmp_path / "next", b"s3cret\n")
    os.replace(tmp_path / "next", token)
    tbwatch.until_logged("sink_recovered")
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["sink_failing"])
    assert [point["step"] for point in api.series()] == list(range(1, 7))
    assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())


@pytest.mark.slow
def test_a_sink_that_fails_in_a_new_way_says_so(daemon, service, logs):
    service.fault = replying(503, when=bool)
    tbwatch = daemon(f"--sink=stats:{service.url}", logs)
    tbwatch.until_logged("sink_failing")
    service.fault = replying(401, when=bool)
    tbwatch.until(lambda: "Set TBWATCH_STATS_TOKEN" in tbwatch.logs("sink_failing")[-1]["message"])
    assert len(tbwatch.logs("sink_failing")) == 2


@pytest.mark.parametrize("moment", ["a write", "while idle", "the drain"])
@pytest.mark.slow
def test_a_server_with_a_new_database_gets_everything_again(daemon, serve, logs, tmp_path, moment):
    api = serve()
    write(logs / A, log(1, 3))
    tbwatch = daemon(f"--sink=stats:{api.url}", f"--rescan={'1s' if moment == 'while idle' else '1h'}", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
    (tmp_path / "tbwatch.db").unlink()
    if moment == "a write":
        append(logs / A, scalars(4, 4))
    if moment != "the drain":
        tbwatch.until_logged("store_changed")
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    assert [point["step"] for point in api.everything()] == [1, 2, 3, 4][: 3 + (moment == "a write")]


@pytest.mark.slow
def test_the_drain_fills_a_store_however_often_it_has_changed(daemon, serve, logs, tmp_path):
    api = serve()
    write(logs / A, log(1, 3))
    tbwatch = daemon(f"--sink=stats:{api.url}", "--rescan=1h", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
    (tmp_path / "tbwatch.db").unlink()
    append(logs / A, scalars(4, 4))
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3 + 4)
    (tmp_path / "tbwatch.db").unlink()
    assert (tbwatch.stop().status, len(api.everything())) == (0, 4)


@pytest.mark.slow
def test_a_server_that_has_everything_and_then_freezes_does_not_fail_the_drain(daemon, serve, logs):
    api = serve()
    write(logs / A, log(1, 3))
    tbwatch = daemon(f"--sink=stats:{api.url}", "--drain-timeout=1h", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
    tbwatch.until_scanned()
    api.tbwatch.process.send_signal(signal.SIGSTOP)
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])


def test_servers_with_different_databases_behind_one_url_are_a_fault(send, service):
    def fault(exchange):
        reply = {"points": len(exchange.steps), "store_id": str(len(service.requests) % 2)}
        return not exchange.reply(200, json.dumps(reply))

    service.fault = fault
    ended = send("--drain-timeout=0.2")
    assert (ended.status, "the same --db" in ended.stderr) == (1, True)


@pytest.mark.slow
def test_tls_works_with_a_private_ca(send, serve, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    url = serve("--tls-cert=server.pem").url.replace("http:", "https:")
    trusting = {"TBWATCH_STATS_CA_FILE": "ca.pem"}
    for target, variables, status, words in [
        (url, {}, 1, "For a private CA, set TBWATCH_STATS_CA_FILE"),
        (url.replace("127.0.0.1", "localhost"), trusting, 1, "Hostname mismatch"),
        (url.replace("https:", "http:"), {}, 1, "write https://"),
        (url, {"TBWATCH_STATS_CA_FILE": "absent.pem"}, 2, "Cannot use the CA file"),
        (url, trusting, 0, "sent 100 points"),
    ]:
        ended = send(f"--drain-timeout={0.2 if status else 20}", url=target, variables=variables)
        assert (ended.status, words in ended.stderr) == (status, True), ended.stderr
    api = Api(url, ssl_context=ssl.create_default_context(cafile=tmp_path / "ca.pem"))
    assert len(api.everything()) == 100


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1:9607", "ftp://h", "http://h:port", "http://u:s3cret@h", "http://h/?token=s3cret"]
)
def test_a_wrong_url_is_refused_and_not_quoted(send, url):
    ended = send(url=url)
    assert (ended.status, ended.stderr.startswith("tbwatch: Sink stats: the ")) == (2, True)


def test_a_large_body_is_sent_in_pieces_that_each_may_wait_as_long_as_a_reply(monkeypatch):
    service, sends, sendall = Server(), [], socket.socket.sendall
    service.answer = lambda exchange: exchange.reply(200, exchange.body[-4:])

    def noted(own, data):
        sends.append((len(data), own.gettimeout()))
        sendall(own, data)

    monkeypatch.setattr(socket.socket, "sendall", noted)
    login = Login(trusting(None), ca_goes_in="", if_denied="")
    with closing(service), closing(HttpClient(f"http://127.0.0.1:{service.port}", str, 77)) as endpoint:
        endpoint.open(login)
        assert endpoint.post("/", bytes(1 << 20) + b"last", {}).body == b"last"
    assert {send for send in sends if send[0] > 1000} == {(1 << 16, 77)}
