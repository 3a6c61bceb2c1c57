"""The watcher's metrics port, beside clients that hold connections and replies."""

import gzip

import pytest

from tests.support.clients import FEW_DESCRIPTORS, MIB, PIECE, cut_off, get, overloads, post, reply_of
from tests.support.events import A, log, scalar, write
from tests.support.outputs import jsonl_rows
from tests.support.process import http_get, wait_until


@pytest.mark.slow
def test_idle_connections_to_the_metrics_port_stop_neither_delivery_nor_scrapes(
    daemon, connect, logs, tmp_path
):
    tbwatch = daemon("--name=logs", "--sink=jsonl:out.jsonl", logs, prefix=FEW_DESCRIPTORS)
    url = tbwatch.url("/readyz")
    idle = [connect(url, b"GET /metr" * (number % 2)) for number in range(300)]
    assert http_get(url) == "ok\n"
    wait_until(lambda: cut_off(idle) == idle[:-127])
    write(logs / A, log(1, 3))
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3)
    assert (len(jsonl_rows(tmp_path / "out.jsonl")), tbwatch.problems()) == (3, ["overloaded"])


@pytest.mark.slow
def test_scrapers_that_stop_reading_make_way_and_a_slow_one_finishes(daemon, connect, logs):
    write(logs / A, log(1, 1) + b"".join(scalar(1, f"{tag:x<1000}") for tag in range(3000)))
    tbwatch = daemon("--name=logs", "--sink=prometheus", logs)
    url = tbwatch.url("/metrics")
    tbwatch.until(lambda: "2999x" in (text := http_get(url)) and len(text) > 3 * MIB)
    slow, taken = reply_of(connect(url, get("/metrics"))), bytearray()
    stalled = [connect(url, get(f"/metrics?{number}")) for number in range(16 * MIB // slow.length + 1)]
    tbwatch.until(lambda: taken.extend(slow.read(PIECE)) or cut_off(stalled))
    assert ("2999x" in http_get(url), "stopped reading" in overloads(tbwatch)) == (True, True)
    assert b"2999x" in taken + slow.read()


def test_the_metrics_port_negotiates_and_refuses_what_is_no_request(daemon, connect, logs):
    url = (tbwatch := daemon("--name=logs", logs)).url("")
    wishes = "accept: application/openmetrics-text\r\naccept-encoding: gzip\r\n"
    text = gzip.decompress(
        reply_of(connect(url, get("/metrics?name[]=tbwatch_points_delivered_total", wishes))).read()
    )
    assert {line.split(b"{")[0] for line in text.splitlines() if line[:1] != b"#"} == {
        b"tbwatch_points_delivered_total"
    }
    assert text.endswith(b"# EOF\n")
    requests = [b"hello\r\n\r\n", get("/", "a: b\r\n" * 101), get("/" + "x" * 40_000), post(0), get("/")]
    assert [reply_of(connect(url, each)).status for each in requests] == [400, 400, 400, 501, 404]
    assert [reply_of(connect(url, get(path))).status for path in ("//metrics", "///readyz")] == [200, 200]
    assert tbwatch.stop().problems() == []
