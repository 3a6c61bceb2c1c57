"""The routes for the table of runs and its groups."""

import math
import statistics
from contextlib import closing

import pytest
from fastapi import HTTPException

from tbwatch.database import catalog, locate, members, table
from tbwatch.server import limits
from tbwatch.server.bands import Bands
from tests.support.api import batch
from tests.support.process import wait_until
from tests.support.reports import incident, send, verdict

pytestmark = pytest.mark.slow

GROUP = {"group_by": "lr", "group": "lr=0.1"}


def group_of(api, **curves):
    api.ingest(*(batch(*curve, run=run) for run, curve in curves.items()), batch([1], run="other"))
    api.configure({run: {"lr": 0.1, "seed": n} for n, run in enumerate(curves)} | {"other": {"lr": 1}})


def test_the_table_is_sorted_filtered_paged_and_grouped(serve, database):
    api = serve("--db", database)
    assert api.get("table", sort="not yet")["stored"] == 0
    group_of(api, a=([1, 2], [1, 4]), b=([1, 2], [3, 2]), c=([1, 2], [5, math.nan]))
    send(api, verdict("failed", "c", incidents=[incident("nonfinite")]))

    def names(**query):
        return [row["run"] for row in api.get("table", **query)["runs"]]

    assert names(sort="loss") == ["other", "b", "a", "c"]
    assert names(sort="loss", reverse=True, offset=1, limit=2) == ["b", "other"]
    assert names(filter="lr<1", sort="best(loss)") == ["a", "b", "c"]
    assert names(state="failed") == names(incident="nan") == names(incident="any") == ["c"]
    found = api.get("table", filter="seed=2", column="max(loss)")
    assert (found["matching"], found["stored"], found["states"]) == (1, 4, {"failed": 1})
    assert found["runs"][0]["figures"] == {"max(loss)": 5}
    assert found["runs"][0]["settings"] == {"lr": "0.1", "seed": "2"}

    first, second = api.get("table", group_by="lr")["groups"]
    assert (first["group"], first["size"], first["diverged"], second["group"]) == ("lr=0.1", 3, 1, "lr=1")
    assert first["figures"] == {
        "loss": {"mean": 3, "spread": pytest.approx(2**0.5), "runs": 3, "nonfinite": 1}
    }
    both = api.request("GET", "/api/v1/table?group_by=lr&group_by=state").json()["groups"]
    assert [each["size"] for each in both] == [1, 2, 1]
    assert api.get("table/choices", search="L") == {
        "tags": [{"tag": "loss", "best": "min"}],
        "keys": [{"id": "lr", "kind": "hparam"}],
    }
    for name, wrong in {"filter": "lr<", "sort": "los", "column": "lr", "group_by": "loss"}.items():
        reply = api.ask("table", **{name: wrong})
        assert (reply.status, reply.json()["detail"].partition(":")[0]) == (422, name)


def test_groups_whose_values_look_alike_have_different_names(serve):
    api = serve()
    values = [1, "1", None, "null", "a b", '"a b"', "x" * 99 + "a" + "x" * 99, "x" * 99 + "b" + "x" * 99]
    api.configure({f"run{n}": {"key": value} for n, value in enumerate(values)})
    names = [each["group"] for each in api.get("table", group_by="key")["groups"]]
    members = [
        run["run"] for name in names for run in api.get("group/runs", group_by="key", group=name)["runs"]
    ]
    assert sorted(members) == [f"run{n}" for n in range(len(values))]


def test_a_large_store_follows_new_points_and_has_the_tags_of_the_runs_that_match(serve):
    api = serve()
    api.ingest(*(batch([1], run=f"a{n}") for n in range(150)), batch([1], [7], run="rl", tag="reward"))
    assert api.get("table", filter="rl")["runs"][0]["figures"] == {"reward": 7}
    api.ingest(batch([2], [9], run="rl", tag="reward", start=1))
    wait_until(lambda: api.get("table", filter="rl")["runs"][0]["figures"] == {"reward": 9})


def test_a_band_reads_every_run_at_the_same_steps_and_says_what_bends_it(serve, database):
    api = serve("--db", database)
    group_of(
        api,
        dense=([0, 10, 20, 30, 40], [1, 2, 3, 4, 5]),
        sparse=([0, 40], [10, 50]),
        short=([10, 20], [100, 100]),
        broken=([0, 10, 20, 30, 40], [7, 7, 7, math.nan, math.inf]),
    )
    band = api.get("group/band", tag="loss", **GROUP)
    values = [[1, 10, 7], [2, 20, 100, 7], [3, 30, 100, 7], [4, 40], [5, 50]]
    assert band["step"] == [0, 10, 20, 30, 40]
    assert band["mean"] == pytest.approx([*map(statistics.mean, values)])
    assert band["spread"] == pytest.approx([*map(statistics.stdev, values)])
    assert (band["count"], band["nonfinite"], band["breaks"]) == ([3, 4, 4, 3, 3], [0, 0, 0, 1, 1], [1, 3])
    assert band["notes"] == [
        "1 of 4 runs had values that are not finite, from step 30.",
        "Before step 10, the mean lacks 1 of 4 runs that began later.",
        "After step 20, the mean lacks 1 of 4 runs that got less far.",
        "The runs logged at different steps, so they are interpolated.",
    ]

    before = api.get("group", **GROUP)
    api.ingest(batch([30], [100], run="short", start=2))
    assert api.get("group", **GROUP)["versions"]["loss"] != before["versions"]["loss"]
    assert api.get("group/band", tag="loss", min_step=30, max_step=30, **GROUP)["mean"] == [48]
    assert api.ask("group/band", tag="none", **GROUP).status == 404


def test_a_sample_of_a_band_is_of_the_whole_curves_whatever_the_zoom(serve):
    steps = range(5000)
    wave = [math.sin(step / 3) for step in steps]
    spiked = [2000 if step == 3333 else 4 for step in steps]
    api = serve()
    group_of(api, a=(steps, wave), b=(steps, spiked))
    means, smoothed, total = [(a + b) / 2 for a, b in zip(wave, spiked, strict=True)], [], 0
    for n, mean in enumerate(means, 1):
        total = 0.99 * total + 0.01 * mean
        smoothed.append(total / (1 - 0.99**n))
    for zoom in ({}, {"min_step": 3300, "max_step": 3400}):
        band = api.get("group/band", tag="loss", points=50, smoothing=0.99, **GROUP, **zoom)
        assert 3333 in band["step"]
        assert len(band["step"]) <= 50
        assert band["mean"] == pytest.approx([means[step] for step in band["step"]])
        assert band["smoothed_mean"] == pytest.approx([smoothed[step] for step in band["step"]])


def test_the_zeros_of_a_nan_loss_do_not_pull_a_band_down(serve):
    api = serve()
    group_of(api, good=([1, 2], [4, 3]), zeroed=([1, 2], [6, 0]))
    send(api, verdict("finished", "zeroed", incidents=[incident("nonfinite", 2)]))
    band = api.get("group/band", tag="loss", **GROUP)
    assert (band["mean"], band["nonfinite"]) == ([5, 3], [0, 1])
    assert [each["run"] for each in api.get("group", **GROUP)["incidents"]] == ["zeroed"]


def test_a_band_of_too_many_points_is_refused_with_a_remedy(serve, tmp_path, monkeypatch):
    api = serve("--db", "store.db")
    api.ingest(*(batch(range(1000), run=run) for run in "ab"))
    monkeypatch.setattr(limits, "GROUP_POINTS", 1999)
    with closing(locate(str(tmp_path / "store.db")).connect()) as db, db.reading():
        runs = dict(zip((run.id for run in catalog.runs(db)), table.rows(db), strict=True))
        with pytest.raises(HTTPException, match=r"2,000 points.*Filter the runs"):
            Bands().of(db, runs, members.series(db, [*runs], "loss"))
