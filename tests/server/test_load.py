"""`tbwatch serve`, beside clients that hold connections, uploads and replies."""

import json
import select
import sqlite3
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlencode

import psycopg
import pytest
import trustme

from tests.support.api import Api, batch
from tests.support.clients import (
    FEW_DESCRIPTORS,
    MIB,
    PIECE,
    cut_off,
    get,
    overloads,
    post,
    reply_of,
    with_events,
)
from tests.support.events import A, log, write
from tests.support.process import wait_until

LONG = {"source": "logs", "run": "r" * 16_000, "tag": "loss"}  # 1,000 of its rows make 16 MB.


def body(size=0, run="run"):
    return json.dumps({"version": 1, "batches": [batch([1], run=run)]}).encode().ljust(size)


def begun(connect, url, size):
    """An upload that the server has begun to read."""
    upload = connect(url, post(size, "Expect: 100-continue\r\n"))
    assert upload.recv(100).startswith(b"HTTP/1.1 100")
    return upload


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_idle_connections_make_way_for_new_ones_and_an_upload_goes_on(serve, connect, tmp_path, scheme):
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    authority.configure_trust(tls)
    tbwatch = serve(*["--tls-cert=cert.pem"] * (scheme == "https"), prefix=FEW_DESCRIPTORS).tbwatch
    api = Api(tbwatch.url("").replace("http", scheme), ssl_context=tls)
    upload = connect(api.url)
    if scheme == "https":
        upload = tls.wrap_socket(upload, server_hostname="127.0.0.1")
    with upload:
        upload.sendall(post(len(body()), "Expect: 100-continue\r\n"))
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        idle = [connect(api.url) for _ in range(300)]
        assert (api.request("GET", "/readyz").status, bool(cut_off(idle))) == (200, True)
        upload.sendall(body())
        assert (reply_of(upload).status, len(api.series())) == (200, 1)
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["overloaded"] * 2)


@pytest.mark.slow
def test_past_the_last_connection_newcomers_are_refused_and_nobody_is_cut_off(serve, connect):
    api = serve(prefix=FEW_DESCRIPTORS)
    most = api.tbwatch.logs("ready")[0]["connections"]
    clients = [connect(api.url, get("/healthz")) for _ in range(most + 1)]
    newcomer = clients.pop()

    def is_refused():
        for client in clients:
            assert reply_of(client).read() == b"ok\n"
            client.sendall(get("/healthz"))
        return cut_off([newcomer])

    wait_until(is_refused)
    assert (cut_off(clients), "are busy" in overloads(api.tbwatch)) == ([], True)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "size"), [(1000, 54_000), (100, MIB), (10, 4 * MIB)])
def test_sidecars_that_write_at_once_are_all_taken_and_keep_their_connections(serve, connect, count, size):
    api, whole = serve(prefix=("prlimit", "--nofile=1024:4096")), body(size)
    sidecars = [connect(api.url, post(size) + whole[:50_000]) for _ in range(count)]
    with ThreadPoolExecutor(100) as threads:
        list(threads.map(lambda sidecar: sidecar.sendall(whole[50_000:]), sidecars))
    assert {reply_of(sidecar).status for sidecar in sidecars} == {200}
    assert (cut_off(sidecars), api.tbwatch.problems()) == ([], [])


def test_uploads_wait_in_order_and_smaller_ones_pass_and_a_full_lane_refuses(serve, connect):
    api, whole = serve(), body(4 * MIB)
    first, *others = (begun(connect, api.url, 4 * MIB) for _ in range(3))
    waiting = []
    for _ in range(8):
        waiting.append(connect(api.url, post(4 * MIB, "Expect: 100-continue\r\n")))
        api.ingest(batch([1], run="small"))
    refusal = reply_of(connect(api.url, post(4 * MIB)))
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    for upload in waiting:
        assert upload not in with_events(waiting, select.POLLIN)
        first.sendall(whole)
        assert (reply_of(first).status, upload.recv(100)[:12]) == (200, b"HTTP/1.1 100")
        first = upload
    assert (cut_off(others + waiting), "too many uploads" in overloads(api.tbwatch)) == ([], True)


@pytest.mark.slow
def test_a_small_write_does_not_wait_for_all_large_ones_that_have_been_read(serve, connect, tmp_path):
    api = serve()
    api.ingest(batch([1]))
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        large = [begun(connect, api.url, MIB) for _ in range(30)]
        for number, upload in enumerate(large):
            upload.sendall(body(MIB, f"large/{number}"))
        for _ in range(2 * MIB // PIECE):  # Each takes a turn of the server's loop, which reads a piece.
            api.request("GET", "/healthz")
        (small := begun(connect, api.url, 1000)).sendall(body(1000, "small"))
        api.request("GET", "/healthz")
    assert {reply_of(upload).status for upload in [small, *large]} == {200}
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        assert ("small",) in db.execute("SELECT name FROM tbwatch_runs ORDER BY id LIMIT 10").fetchall()


@pytest.mark.slow
def test_stalled_uploads_make_way_and_a_slow_one_finishes(serve, connect):
    api, whole = serve(), body(4 * MIB)
    slow, *stalled = (begun(connect, api.url, len(whole)) for _ in range(3))
    pieces = (whole[start : start + PIECE] for start in range(0, len(whole), PIECE))
    waiting = connect(api.url, post(len(whole), "Expect: 100-continue\r\n"))

    def has_its_turn():
        with suppress(ConnectionError):
            stalled[0].send(b" ")  # A trickle is no progress.
        slow.sendall(next(pieces))
        return select.select([waiting], [], [], 0.5)[0]

    wait_until(has_its_turn)
    wait_until(lambda: stalled[0] in cut_off(stalled))
    slow.sendall(b"".join(pieces))
    waiting.sendall(body(len(whole), "waiting"))
    assert (reply_of(slow).status, reply_of(waiting).status) == (200, 200)
    assert [run["run"] for run in api.listed("runs")] == ["run", "waiting"]
    assert "Stalled uploads" in overloads(api.tbwatch)


@pytest.mark.slow
def test_a_watcher_that_is_refused_loses_nothing(serve, daemon, connect, logs):
    api = serve(prefix=FEW_DESCRIPTORS)
    for _ in range(90):
        connect(api.url, post(100))
    write(logs / "run" / A, log(1, 500))
    tbwatch = daemon("--name=logs", f"--sink=stats:{api.url}", logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 500)
    assert [point["step"] for point in api.series()] == list(range(1, 501))
    assert "too many requests" in tbwatch.stderr


@pytest.mark.slow
def test_readers_that_stop_make_way_and_a_slow_one_finishes(serve, connect):
    api, page = serve(), get(f"/api/v1/series?{urlencode(LONG)}")
    api.ingest(batch(range(1000), run=LONG["run"]))
    connect(api.url, post(100))  # Nobody needs its room, but it must not hold up the stop.
    slow, taken = reply_of(connect(api.url, page)), bytearray()
    stalled = [connect(api.url, page) for _ in range(8)]
    wait_until(lambda: taken.extend(slow.read(PIECE)) or len(with_events(stalled, select.POLLIN)) == 8)
    assert {reply_of(client).status for client in stalled} == {200, 503}
    assert len(api.get("series", limit=10, **LONG)["points"]) == 10
    wait_until(lambda: taken.extend(slow.read(2 * PIECE)) or api.ask("series", **LONG).status == 200)
    assert (len(json.loads(taken + slow.read())["points"]), bool(cut_off(stalled))) == (1000, True)
    assert api.tbwatch.metric("tbwatch_server_requests_total", route="/api/v1/series", status="503")
    assert set(api.tbwatch.stop().problems()) == {"overloaded"}


def test_each_head_has_limits(serve, connect):
    api = serve()
    requests = [get("/healthz", "a: b\r\n" * count) for count in (99, 100)] + [get("/" + "x" * PIECE)]
    assert [reply_of(connect(api.url, each)).status for each in requests] == [200, 400, 400]


def test_probes_pass_queries_that_wait_and_the_queue_has_an_end(serve, connect, postgresql):
    api = serve("--db", url := postgresql.make_database())
    with psycopg.connect(url) as other:
        other.execute("LOCK tbwatch_runs")
        queries = [connect(api.url, get("/api/v1/runs")) for _ in range(260)]
        wait_until(lambda: len(with_events(queries, select.POLLIN)) >= 6)
        assert api.request("GET", "/readyz").status == 200
    assert sorted(reply_of(query).status for query in queries) == [200] * 254 + [503] * 6
    assert "too many queries" in overloads(api.tbwatch)


def test_readiness_does_not_hang_with_the_database(serve, postgresql):
    api = serve("--db", url := postgresql.make_database())
    with psycopg.connect(url) as other:
        other.execute("LOCK tbwatch_meta")
        reply = api.request("GET", "/readyz")
        assert (reply.status, "did not answer" in reply.json()["detail"]) == (503, True)
    assert api.request("GET", "/readyz").status == 200
