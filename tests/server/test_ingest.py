"""What the server takes and what it refuses, from a client that is not tbwatch's sink."""

import gzip
import http.client
import json
import math
import os
from contextlib import closing

import psycopg
import pytest

from tests.support.api import INGEST, batch, packed
from tests.support.events import A, log, write
from tests.support.outputs import DOCS, sql_rows

MIB = 1 << 20
GOOD = batch([1, 2])


def behind_a_good_one(**fields):
    return {"version": 1, "batches": [GOOD, batch([1, 2], run="other") | fields]}


@pytest.mark.slow
def test_every_number_survives_and_a_repeat_is_kept_once(serve, database):
    api = serve("--db", database)
    steps = [-(2**63), -1, 0, 2**53 + 1, 2**63 - 2, 2**63 - 1, 7]
    numbers = [math.nan, math.inf, -math.inf, -0.0, 5e-324, 1.7976931348623157e308, 0.1]
    spelt = ["'NaN'", "'Infinity'", "'-Infinity'", "-0.0", "5e-324", "1.7976931348623157e+308", "0.1"]
    sent = batch(
        steps, numbers, wall_times=[number or 1.5 for number in numbers], crc=packed("I", [2**32 - 1] * 7)
    )
    first, second = api.ingest(sent), api.ingest(sent, sent)
    assert (first["points"], second["points"], first["store_id"]) == (7, 14, second["store_id"])
    assert [(p["step"], repr(p["value"]), repr(p["wall_time"]), p["crc"]) for p in api.series()] == [
        (step, text, text.replace("-0.0", "1.5"), 2**32 - 1) for step, text in zip(steps, spelt, strict=True)
    ]
    sampled = api.get("series/sampled", source="logs", run="run", tag="loss")
    assert (sampled["step"], list(map(repr, sampled["value"]))) == (steps, spelt)


@pytest.mark.slow
def test_plain_json_unknown_fields_unused_tags_and_empty_batches_are_taken(serve):
    api = serve()
    batches = [batch([1], tags=["loss", "unused"], later=1), batch([], run="empty")]
    body = json.dumps({"version": 1, "batches": batches, "later": 1}).encode()
    assert api.post(body, {"Content-Encoding": "identity"}).json()["points"] == 1
    assert (api.listed("tags"), len(api.listed("runs"))) == (["loss"], 1)


@pytest.mark.slow
def test_bad_input_gets_a_4xx_that_says_why_and_stores_nothing(serve, database):
    api = serve("--db", database)
    good = gzip.compress(json.dumps({"version": 1, "batches": [GOOD]}).encode())
    cases = [
        (good, {"Content-Type": "text/plain"}, 415, "application/json"),
        (good, {"Content-Encoding": "br"}, 415, "Use gzip"),
        (b"{}", {}, 400, "not valid gzip"),
        (good[:-3], {}, 400, "cut short"),
        (good + good, {}, 400, "more after it"),
        (good, {"Content-Encoding": "identity"}, 400, "Invalid JSON"),
        (gzip.compress(b"[" * 100_000), {}, 400, "Invalid JSON"),
        (gzip.compress(b"[]"), {}, 422, "should be an object"),
        ({"version": 2, "batches": "of another shape"}, {}, 400, "version 1 only"),
        ({"batches": [GOOD]}, {}, 400, "version 1 only"),
        (os.urandom(4 * MIB + 1), {}, 413, "over 4 MiB"),
        (iter([bytes(MIB)] * 5), {}, 413, "over 4 MiB"),
        (gzip.compress(bytes(16 * MIB + 1)), {}, 413, "unpacks to over 16 MiB"),
        ({"version": 1, "batches": [GOOD] * 2001}, {}, 413, "over 2,000 batches"),
        ({"version": 1, "batches": [GOOD], "later": [[0]] * 100_000}, {}, 413, "JSON values"),
        (behind_a_good_one(run="x" * 16_385), {}, 422, "at most 16384"),
        (behind_a_good_one(labels={"notes": "x" * 16_384}), {}, 422, "Shorten them"),
        (behind_a_good_one(step=[1, 2]), {}, 422, "batches.1.step: Must be a little-endian array"),
        (behind_a_good_one(run=None), {}, 422, "batches.1.run"),
        (behind_a_good_one(run="\ud800"), {}, 400, "Invalid JSON"),
        (behind_a_good_one(modified=math.inf), {}, 422, "batches.1.modified"),
        (behind_a_good_one(labels={"team": 1}), {}, 422, "batches.1.labels.team"),
        (behind_a_good_one(step="not base64"), {}, 422, "batches.1.step: is not base64"),
        (behind_a_good_one(step="é"), {}, 422, "batches.1.step: is not base64"),
        (behind_a_good_one(step=packed("i", [1, 2, 3])), {}, 422, "whole int64"),
        (behind_a_good_one(value=packed("d", [1])), {}, 422, "batches.1.value: has another length"),
        (behind_a_good_one(tags=["a", "a"]), {}, 422, "a tag twice"),
        (behind_a_good_one(tag_index=packed("i", [0, 1])), {}, 422, "outside of tags"),
        (behind_a_good_one(tag_index=packed("i", [0, -1])), {}, 422, "outside of tags"),
        (behind_a_good_one(byte_offset=packed("q", [5, 5])), {}, 422, "must rise"),
        (behind_a_good_one(byte_offset=packed("q", [-5, 5])), {}, 422, "negative"),
    ]
    for body, headers, status, words in cases:
        reply = api.post(body, headers)
        assert (reply.status, words in reply.json()["detail"]) == (status, True), (words, reply.data)
    assert "version 1" in api.request("POST", "/api/v2/ingest").json()["detail"]
    assert (sql_rows(database), api.listed("runs")) == ([], [])
    assert (api.tbwatch.stop().status, api.tbwatch.problems()) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize(("token", "status"), [("right", 413), ("wrong", 401)])
def test_a_refusal_does_not_wait_for_the_body(serve, token, status):
    api = serve(variables={"TBWATCH_WRITE_TOKEN": "right"})
    headers = {
        "Content-Type": "application/json",
        "Content-Length": 10**12,
        "Authorization": f"Bearer {token}",
    }
    with closing(http.client.HTTPConnection(api.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("POST", INGEST, headers=headers)
        assert connection.getresponse().status == status


def test_a_failing_database_is_a_503_and_two_log_lines(serve, postgresql):
    api = serve("--db", postgresql.make_database())
    postgresql.crash()
    try:
        replies = [api.post({"version": 1, "batches": [GOOD]}) for _ in range(3)]
    finally:
        postgresql.start()
    assert [(reply.status, reply.headers["Retry-After"]) for reply in replies] == [(503, "1")] * 3
    api.ingest(GOOD)
    assert [line["event"] for line in api.tbwatch.logs()] == [
        "ready",
        "database_failing",
        "database_recovered",
    ]
    assert api.tbwatch.metric("tbwatch_server_requests_total", route=INGEST, status="503") == 3
    assert api.tbwatch.metric("tbwatch_server_points_total") == 2


def test_a_run_that_another_transaction_holds_is_a_503_and_no_hang(serve, postgresql):
    api = serve("--db", url := postgresql.make_database())
    api.ingest(GOOD)
    with psycopg.connect(url) as other:
        other.execute("SELECT * FROM tbwatch_runs FOR UPDATE")
        assert api.post({"version": 1, "batches": [GOOD]}).status == 503
    assert "such as a prune" in api.tbwatch.logs("database_failing")[0]["message"]


@pytest.mark.slow
def test_an_idle_server_lets_a_deleted_database_be_filled_again(serve, run, logs, tmp_path):
    api = serve()
    api.ingest(GOOD)
    (tmp_path / "tbwatch.db").unlink()
    write(logs / A, log(1, 3))
    assert (run("--once", logs).status, len(api.everything())) == (0, 3)


def test_readiness_follows_the_database_and_an_idle_server_hides_its_restart(serve, postgresql):
    api, idle = (serve("--db", postgresql.make_database()) for _ in range(2))
    idle.ingest(GOOD)
    postgresql.crash()
    try:
        assert [api.request("GET", route).status for route in ("/healthz", "/readyz")] == [200, 503]
    finally:
        postgresql.start()
    assert (api.request("GET", "/readyz").status, len(idle.series()), idle.tbwatch.problems()) == (200, 2, [])


def test_the_example_in_the_docs_is_the_point_that_they_say(serve):
    api = serve()
    api.post(json.loads((DOCS / "reference/api.md").read_text().partition("```json")[2].partition("```")[0]))
    assert [(point["step"], point["value"]) for point in api.series("vision", "exp/1")] == [(7, 0.5)]
