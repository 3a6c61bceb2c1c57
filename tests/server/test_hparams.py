"""Hyperparameters and renames through the ingest route, and hyperparameters in the API."""

import math

import pytest

from tests.support.api import batch

pytestmark = pytest.mark.slow


def config(run="run", values=None, **fields):
    return {"source": "logs", "run": run, "labels": {}, "values": values or {"lr": 1}} | fields


def post(api, *batches, **more):
    return api.post({"version": 1, "batches": batches, **more})


def test_they_come_back_typed_and_are_filtered_and_paged(serve, database):
    api = serve("--db", database)
    values = {"amp": True, "big": 2**63 - 1, "lr": 1.0, "name": "1\0", "none": None}
    sent = [config("a", values, folders=["a/1"]), config("b", {"wd": 0}), config("c"), config("a/1")]
    assert post(api, batch([1], run="a/1"), hparams=sent).json()["hparams"] == 4

    def listed(**filters):
        return [(each["run"], each["key"], repr(each["value"])) for each in api.listed("hparams", **filters)]

    of_a = [("a", key, repr(value)) for key, value in values.items()]
    for limit in (1, 2, 5, 99):
        assert listed(limit=limit) == [*of_a, ("b", "wd", "0"), ("c", "lr", "1")]
        assert listed(limit=limit, key="lr") == [("a", "lr", "1.0"), ("c", "lr", "1")]
    assert (listed(source="logs", run="a"), listed(source="other")) == (of_a, [])
    assert ([each["run"] for each in api.listed("runs")], api.listed("sources")[0]["runs"]) == ([*"abc"], 3)
    assert len(api.series(run="a/1")) == 1

    api.ingest(batch([1, 2], run="b"), batch([1, 2], run="c"), batch([1], run="short"))
    renames = [{"source": "logs", "old": old, "new": new} for old, new in (("b", "c"), ("c", "short"))]
    assert post(api, renames=renames).status == 200
    assert [each["run"] for each in api.listed("runs")] == ["a", "c", "short"]


def test_bad_ones_are_refused_with_their_place_and_nothing_is_stored(serve):
    api = serve()
    for more, words in [
        ({"hparams": [config(values={"lr": [1]})]}, "hparams.0.values.lr: Must be a finite number"),
        ({"hparams": [config(values={"lr": math.nan})]}, "hparams.0.values.lr: Must be a finite number"),
        ({"hparams": [config(values={"lr": 10**400})]}, "hparams.0.values.lr: Must be a finite number"),
        ({"hparams": [config(values={"lr": "x" * 16_385})]}, "text of up to 16,384 characters"),
        ({"hparams": [config(values={"x" * 16_385: 1})]}, "at most 16384 characters"),
        ({"hparams": [config(values=dict.fromkeys(range(50_001)))]}, "at most 50000"),
        ({"hparams": [config(), config(folders=["other"])]}, "hparams.1.folders: must be runs below"),
        ({"hparams": [config(".", folders=["."])]}, "hparams.0.folders"),
        ({"hparams": [config(labels={"a": "x" * 16_384})]}, "hparams.0.labels"),
        ({"hparams": [config()] * 201}, "at most 200"),
        ({"renames": [{"source": "logs", "old": "a"}]}, "renames.0.new"),
    ]:
        reply = post(api, batch([1]), **more)
        assert (reply.status, words in reply.json()["detail"]) == (422, True), reply.data[:300]
    assert api.listed("runs") == []
