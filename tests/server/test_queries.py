"""The query API."""

import math
import time

import pytest

from tests.support.api import batch, packed
from tests.support.events import EPOCH, A, append, log, scalars, write
from tests.support.outputs import csv_rows

LOSS = {"source": "logs", "run": "run", "tag": "loss"}


@pytest.mark.slow
def test_the_lists_describe_filter_and_page(serve, database):
    api, now = serve("--db", database), time.time()
    api.ingest(
        batch([1, 9], run="live", modified=now, labels={"team": "Vision"}),
        batch([4], [math.nan], run="live", tag="acc", start=2, modified=now, labels={"team": "Vision"}),
        batch([1, 2], [math.inf, 1], run="Stalled", modified=now - 3600),
        batch([3], [-math.inf], run="old", source="other"),
    )

    def names(**parameters):
        return [run["run"] for run in api.listed("runs", limit=1, **parameters)]

    assert api.listed("sources", limit=1) == [
        {"source": "logs", "runs": 2, "last_write": now},
        {"source": "other", "runs": 1, "last_write": EPOCH},
    ]
    found = api.get("runs", order="last_write", limit=1)
    assert (found["total"], found["now"] >= now) == (3, True)
    assert found["runs"] == [
        {"source": "logs", "run": "live", "labels": {"team": "Vision"}, "last_write": now, "last_step": 9,
         "tags": 2, "nonfinite_tags": 1, "state": None, "reason": None, "host": None, "incidents": {}}
    ]  # fmt: skip
    assert names() == ["Stalled", "live", "old"]
    assert names(source="other") == ["old"]
    assert names(search="team=vision LIV") == names(max_age=1800) == ["live"]
    assert names(search="%") == names(source="") == []
    assert names(min_age=1800, max_age=86400) == ["Stalled"]
    assert names(nonfinite="true") == ["live", "old"]
    assert (api.listed("tags", limit=1), api.listed("tags", run="old")) == (["acc", "loss"], ["loss"])
    latest = api.listed("latest", tag="loss", limit=2)
    assert [(each["run"], each["step"], each["value"]) for each in latest] == [
        ("Stalled", 2, 1), ("live", 9, 4.5), ("old", 3, "-Infinity"),
    ]  # fmt: skip


@pytest.mark.slow
def test_a_server_shows_what_a_local_watcher_is_writing(serve, daemon, logs):
    api = serve()
    write(logs / "run" / A, log(1, 2))
    watcher = daemon("--name=logs", logs)
    watcher.until(lambda: api.listed("latest"))
    append(logs / "run" / A, scalars(3, 4))
    watcher.until(lambda: [point["step"] for point in api.series()] == [1, 2, 3, 4])


def test_a_series_by_step_range_and_view(serve):
    api = serve()
    api.ingest(batch([1, 2, 3, 4, 3, 4, 5], [1, 2, 3, 4, 30, 40, 50]))
    for view, expected in (("scalars", [2, 3, 4, 30, 40]), ("curves", [2, 30, 40])):
        choice = {"view": view, "min_step": 2, "max_step": 4}
        assert [point["value"] for point in api.series(limit=2, **choice)] == expected
        assert api.get("series/sampled", **LOSS, **choice)["value"] == expected
    assert api.series(min_step=6) == api.get("series/sampled", **LOSS, min_step=6)["step"] == []


def test_csv_pages_are_linked_and_names_stay_text(serve, tmp_path):
    api, names = serve(), {"source": "@a", "run": "+cmd|' /C calc'!A0", "tag": '=1+1,"\r\nX: y'}
    api.ingest(batch([1, 2, 3], [1, math.nan, 3], **names))
    first = api.ask("series.csv", limit=2, **names)
    second = api.request("GET", "/api/v1/series.csv" + first.headers["Link"].partition(">")[0][1:])
    assert (first.headers["Content-Type"], "Link" in second.headers) == ("text/csv; charset=utf-8", False)
    assert b"""\n"'@a","'+cmd""" in first.data
    assert b""""'=1+1""" in first.data
    write(tmp_path / "all.csv", first.data + second.data.partition(b"\n")[2])
    rows = csv_rows(tmp_path / "all.csv")
    assert [(row["step"], repr(row["value"])) for row in rows] == [(1, "1.0"), (2, "nan"), (3, "3.0")]
    assert all(names.items() <= row.items() for row in rows)


@pytest.mark.slow
def test_long_names_shorten_a_page_and_lose_nothing(serve):
    api, names = serve(), {"source": "s" * 16_000, "run": "r" * 16_000}
    tags = {"tags": list(map(str, range(1200))), "tag_index": packed("i", range(1200))}
    api.ingest(batch(range(1200), **names), batch(range(1200), start=1200, **names | tags))
    assert len(api.ask("series", tag="loss", **names).data) < 17 << 20
    assert len(api.ask("latest", limit=2000).data) < 17 << 20
    assert [point["step"] for point in api.series(**names)] == list(range(1200))
    assert len({latest["tag"] for latest in api.listed("latest", limit=2000)}) == 1201


@pytest.mark.slow
def test_a_clock_that_is_ahead_does_not_keep_a_run_live(serve):
    api = serve()
    api.ingest(batch([1], modified=time.time() + 10**7))
    assert api.listed("runs")[0]["last_write"] <= time.time()


@pytest.mark.slow
def test_a_wrong_question_is_told_why(serve):
    api = serve()
    api.ingest(batch([1]))
    for query, parameters, status, words in [
        ("series", LOSS | {"tag": "los"}, 404, "no such series"),
        ("series", LOSS | {"after": "99.0.0.0"}, 404, "Start again"),
        ("series", LOSS | {"after": "x"}, 422, "use min_step"),
        ("series", LOSS | {"limit": 50_001}, 422, "50000"),
        ("series", LOSS | {"max_step": 2**63}, 422, "max_step"),
        ("series", {"run": "run", "tag": "loss"}, 422, "source"),
        ("series/sampled", LOSS | {"points": 10_001}, 422, "10000"),
        ("runs", {"limit": 10_001}, 422, "10000"),
        ("runs", {"serach": "a"}, 422, "serach: There is no such parameter"),
        ("run", {}, 404, "no such route"),
    ]:
        reply = api.ask(query, **parameters)
        assert (reply.status, words in reply.json()["detail"]) == (status, True), reply.data
    assert "Give it once" in api.request("GET", "/api/v1/runs?source=a&source=b").json()["detail"]


@pytest.mark.slow
def test_a_downsampled_series_keeps_its_spikes_and_its_nan(serve, database):
    api = serve("--db", database)
    values = [math.sin(step) for step in range(60_000)]
    values[12_345], values[12_346], values[12_347], values[55_555] = 1e6, math.nan, -1e6, math.inf
    api.ingest(batch(range(60_000), values))
    sampled = api.get("series/sampled", **LOSS, points=100)
    kept = dict(zip(sampled["step"], sampled["value"], strict=True))
    assert (sampled["total"], sum(sampled["count"]), 60 < len(kept) <= 100) == (60_000, 60_000, True)
    assert {0: 0, 12_345: 1e6, 12_346: "NaN", 12_347: -1e6, 55_555: "Infinity"}.items() <= kept.items()
    assert kept[59_999] == values[-1]
