"""The sink `mlops:URL`. No server of ParallelM's can be had, so this holds it to their client's requests."""

import json
import math
from contextlib import closing
from urllib.parse import quote, unquote

import pytest

from tests.support.events import A, header, log, scalar, write
from tests.support.mlops import Mlops


@pytest.fixture
def mlops():
    with closing(Mlops()) as server:
        yield server


def test_a_value_is_one_request_in_the_protocols_spelling(run, logs, mlops):
    write(logs / A, header() + scalar(7, tag='val/"é" %', value=0.25, wall_time=1700000000.123456))
    assert run("--once", mlops.sink, logs, variables={"TBWATCH_MLOPS_TOKEN": "s3cret"}).status == 0
    ((path, headers, body),) = mlops.taken
    assert path == "/stats/pipeline-7?statType=accumulator"
    assert (headers["Content-Type"], headers["Cookie"]) == ("application/json;charset=UTF-8", "token=s3cret")
    assert body == quote(unquote(body))
    sent = json.loads(unquote(body))
    assert (sent.keys(), sent["name"]) == ({"name", "value"}, 'val/"é" %')
    statistic = json.loads(sent["value"])
    assert json.loads(statistic.pop("data")) == {'val/"é" %': 0.25}
    assert statistic == {
        "name": "USER_DEFINED", "graphType": "LINEGRAPH", "mode": "TIME_SERIES", "type": "General",
        "timestamp": 1700000000_123456000, "modelId": None,
    }  # fmt: skip


def test_a_failure_midway_repeats_nothing_that_was_taken(run, logs, mlops):
    write(logs / A, log(1, 5))
    mlops.statuses = [200, 200, 503, 200, 401]
    assert (run("--once", mlops.sink, logs).status, mlops.values()) == (0, [0.5, 1, 1.5, 2, 2.5])


def test_what_the_protocol_cannot_carry_is_counted_by_reason(daemon, logs, mlops):
    odd = [scalar(1, value=math.nan), scalar(2, value=math.inf), scalar(3, wall_time=math.nan)]
    write(
        logs / A, header() + b"".join(odd) + scalar(4, wall_time=1e12) + scalar(5, wall_time=-1) + scalar(6)
    )
    tbwatch = daemon(mlops.sink, logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 1)
    refused = {each.labels["reason"]: each.value for each in tbwatch.samples("tbwatch_points_refused_total")}
    assert (refused, mlops.values()) == ({"nonfinite": 2, "bad_time": 3}, [3])


def test_the_url_must_name_a_pipeline_instance(run, logs):
    ended = run("--once", "--sink=mlops:http://127.0.0.1:1/stats/", logs)
    assert (ended.status, "/stats/PIPELINE_INSTANCE_ID" in ended.stderr) == (2, True)
