"""The sink `mlflow:URL`, against MLflow's own server. A relay in front of it makes the faults."""

import base64
import json
import math
import os
import shutil
import signal
import ssl
import sys
import time
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import trustme
import urllib3
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from tbwatch.errors import ConfigError, NewStore, RemoteError, StateError
from tbwatch.model import Hparams
from tbwatch.sinks.mlflow import MlflowSink, runs
from tbwatch.sinks.mlflow.names import mapped
from tbwatch.sinks.protocol import TooLarge
from tbwatch.testing import SinkConformance, make_batch, make_context
from tbwatch.verdict import Evidence, Incident, Kind, Report, RunState, Verdict
from tests.support.buckets.web import Server
from tests.support.events import EPOCH, A, append, log, make_old, scalars, write
from tests.support.mlflow import Mlflow
from tests.support.outputs import DATA

MAX = sys.float_info.max
INVALID = 400, json.dumps({"error_code": "INVALID_PARAMETER_VALUE", "message": "Not here"})


class Relay(Server):
    """`fault(route, fields)` may give a status and a body in MLflow's place. `after` sees what it took."""

    def __init__(self, mlflow):
        super().__init__()
        self.url, self._upstream = f"http://127.0.0.1:{self.port}", mlflow.url
        self.fault = self.after = lambda route, fields: None
        self.routes = []
        self._http = urllib3.PoolManager(retries=False, headers={"Content-Type": "application/json"})

    def answer(self, exchange):
        route, fields = exchange.route.removeprefix("/api/2.0/mlflow/"), json.loads(exchange.body or "{}")
        self.routes.append(route)
        self.headers = exchange.headers
        if not (answer := self.fault(route, fields)):
            body = json.dumps(fields) if exchange.body else b""  # `fault` may have changed them.
            reply = self._http.request(exchange.command, self._upstream + exchange.path, body=body)
            answer = self.after(route, fields) or (reply.status, reply.data)
        exchange.reply(*answer)


@pytest.fixture(autouse=True)
def _no_settings_of_the_user(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("MLFLOW_", "REQUESTS_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with closing(Mlflow(tmp_path_factory.mktemp("mlflow"))) as server:
        yield server


@pytest.fixture
def mlflow(shared_server, monkeypatch):
    shared_server.experiment = uuid.uuid4().hex
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", shared_server.experiment)
    return shared_server


@pytest.fixture
def own_server(tmp_path):
    with closing(Mlflow(tmp_path / "mlflow")) as server:
        yield server


@pytest.fixture
def relay(mlflow):
    with closing(Relay(mlflow)) as relay:
        yield relay


@pytest.fixture
def opened(monkeypatch, tmp_path):
    monkeypatch.setattr(runs, "_TIME_TO_TIDY", math.inf)

    def opened(server, state="state", **keywords):
        sink = sinks.enter_context(closing(make_sink(server.url, tmp_path / state, **keywords)))
        sink.open()
        return sink

    with ExitStack() as sinks:
        yield opened


def make_sink(target, state="unused", **keywords):
    return MlflowSink(make_context(target, state_dir=state, **keywords))


def batch(*steps, tag="loss", began=EPOCH, **keywords):
    return make_batch([(tag, step, began + step, step / 2) for step in steps], **keywords)


def stored(*steps, tag="loss", run="run"):
    """What MLflow should hold of `batch`, and of `log`."""
    return [(run, tag, step, (EPOCH + step) * 1000, step / 2) for step in steps]


def hparams(values):
    return Hparams("logs", "run", {}, EPOCH, values)


def only(items):
    (item,) = items
    return item


def retried(sink, batches, match=None):
    """As a writer does after a failure."""
    with pytest.raises(RemoteError, match=match):
        sink.write(batches)
    sink.close()
    sink.open()


class TestConformance(SinkConformance):
    columns = ("source", "run", "tag", "step", "wall_time", "value", "labels")

    @pytest.fixture
    def sink_context(self, mlflow, tmp_path):
        self.mlflow = mlflow
        return make_context(mlflow.url.replace("//", "//user:s3cret@"), state_dir=tmp_path)

    def make_sink(self, context):
        return MlflowSink(context)

    def read(self, context):
        for run in self.mlflow.runs():
            tags = run["tags"]
            labels = {key: value for key, value in tags.items() if "." not in key}
            shared = {"source": tags["tbwatch.source"], "run": tags["tbwatch.run"], "labels": labels}
            for tag, step, timestamp, value in self.mlflow.history_from_database(run):
                yield shared | {"tag": tag, "step": step, "wall_time": timestamp, "value": value}

    def stored_as(self, point):
        value = math.copysign(MAX, point["value"]) if math.isinf(point["value"]) else point["value"]
        milliseconds = round(point["wall_time"] * 1000)
        return point | {"tag": mapped(point["tag"]), "wall_time": milliseconds, "value": value}


# The whole program


@pytest.mark.slow
def test_an_outage_a_lost_state_and_a_wiped_server(daemon, run, logs, own_server, tmp_path):
    write(logs / "run" / A, log(1, 5))
    arguments, variables = (
        ("--sink=mlflow", "--name=logs", "--label=team=vision", logs),
        {"MLFLOW_TRACKING_URI": own_server.url},
    )
    tbwatch = daemon(*arguments, variables=variables)

    def until_delivered(count):
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == count)

    until_delivered(5)
    own_server.stop()
    append(logs / "run" / A, scalars(6, 9))
    assert "that the server is running" in tbwatch.until_logged("sink_failing")["message"]
    own_server.start()
    until_delivered(9)
    assert own_server.points() == stored(*range(1, 10))

    own_server.wipe()
    until_delivered(18)  # With no new point to show it the way.
    assert tbwatch.stop().status == 0

    shutil.rmtree(tmp_path / ".tbwatch")
    append(logs / "run" / A, scalars(10, 12))
    assert run("--once", *arguments, variables=variables).status == 0
    assert own_server.points() == stored(*range(1, 13))
    made = only(own_server.runs())
    assert (made["run_name"], made["tags"]["team"], made["tags"]["tbwatch.source"]) == (
        "run",
        "vision",
        "logs",
    )
    assert (made["status"], made["start_time"]) == ("FINISHED", (EPOCH + 1) * 1000)
    assert made["end_time"] == (EPOCH + 12) * 1000


def test_a_kill_before_any_reply_loses_and_doubles_nothing(launch, run, logs, mlflow, relay):
    write(logs / "run" / A, log(1, 1100))
    arguments = "--once", f"--sink=mlflow:{relay.url}", logs

    def killed_after(fatal):
        relay.after = lambda route, _: tbwatch.process.kill() if route == fatal else None
        tbwatch = launch(*arguments)
        return tbwatch.wait().status

    assert killed_after("runs/create") == killed_after("runs/log-batch") == -signal.SIGKILL
    relay.after = lambda *_: None
    assert run(*arguments).status == 0
    assert (mlflow.points(), only(mlflow.runs())["status"]) == (stored(*range(1, 1101)), "FINISHED")


def test_a_crash_is_failed_and_a_later_backfill_leaves_it_so(run, logs, mlflow):
    trainer = """
import os, socket, sys, time
name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.0"
with open(os.path.join(sys.argv[1], name), "wb") as file:
    file.write(bytes.fromhex(sys.argv[2]))
sys.exit(7)
"""
    write(logs / "old" / A, log(1, 3))
    write(logs / "empty" / A, b"")
    for name in ("old", "empty"):
        make_old(logs / name / A)
    (logs / "crash").mkdir()
    command = sys.executable, "-c", trainer, logs / "crash", log(1, 3, wall_time=time.time()).hex()
    arguments = "--name=logs", f"--sink=mlflow:{mlflow.url}", logs
    assert run("exec", *arguments, "--", *command).status == 7
    assert shown(mlflow)["crash"] == ("FAILED", "failed")
    assert run("--once", "--state=other", *arguments).status == 0
    assert shown(mlflow) == {"crash": ("FAILED", "failed"), "old": ("FINISHED", "silent")}


def test_hyperparameters_of_real_writers_become_params(run, logs, mlflow):
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(logs / "sweep")) as writer:
        given = {"lr": 1e-5, "batch size": 32, "betas (adam)": "0.9, 0.99", "nesterov": True}
        writer.add_hparams(given, {"accuracy": 0.75}, name="1", global_step=3)
        writer.add_hparams({"depth": 50}, {}, name="no scalars")
    with SummaryWriter(str(logs / "trained")) as writer:
        writer.add_scalar("loss", 0.5, 1)
        writer.add_hparams({"depth": 18}, {"best": 0.5})
    shutil.copytree(DATA / "trainers" / "hf-evaluate-later", logs / "hf")
    shutil.copytree(DATA / "writers" / "hparams-api", logs / "tf")
    ended = run("--once", f"--sink=mlflow:{mlflow.url}", logs)
    assert (ended.status, ended.problems()) == (0, [])
    made = {each["run_name"]: each for each in mlflow.runs()}
    assert made["sweep/1"]["params"] == {
        "lr": "1e-05", "batch size": "32", "betas _adam__8abee6db1a45": "0.9, 0.99", "nesterov": "True",
    }  # fmt: skip
    assert made["sweep/1"]["metrics"] == {"accuracy": 0.75}
    assert made["sweep/no scalars"]["params"] == {"depth": "50"}
    assert made["tf/run-0"]["params"] == {"lr": "0.1"}
    assert made["hf/tb"]["params"].items() >= {"max_steps": "40", "model_config/attn_pdrop": "0.1"}.items()
    assert (made["trained"]["params"], made["trained"]["metrics"]) == ({"depth": "18"}, {"loss": 0.5})
    folder = only([each for name, each in made.items() if name.startswith("trained/")])
    assert (folder["params"], folder["tags"]["mlflow.parentRunId"]) == ({}, made["trained"]["run_id"])
    assert {each["status"] for each in made.values()} == {"FINISHED"}


def test_a_wrong_password_is_one_line_and_moves_no_cursor(daemon, run, logs, mlflow, relay, tmp_path):
    write(logs / "run" / A, log(1, 3))
    relay.fault = lambda *_: (401, json.dumps({"message": f"s3cret, {relay.headers['Authorization']}"}))
    sink = f"--sink=mlflow:{relay.url.replace('//', '//ann:s3cret@')}"
    tbwatch = daemon(sink, logs)
    tbwatch.until(lambda: len(relay.routes) >= 2)
    assert "Check the login in the URL" in only(tbwatch.logs("sink_failing"))["message"]
    relay.fault = lambda *_: None
    assert (tbwatch.stop().status, mlflow.points()) == (0, stored(1, 2, 3))
    kept = tbwatch.stderr.encode() + b"".join(file.read_bytes() for file in (tmp_path / ".tbwatch").iterdir())
    assert b"s3cret" not in kept
    assert base64.b64encode(b"ann:s3cret") not in kept


# Points


def test_odd_values_are_stored_once_however_often_they_come(opened, mlflow):
    values = [math.nan, 0.0, math.inf, -math.inf, 5e-324]
    points = [("loss", 1, EPOCH + 0.123, value) for value in values]
    sink = opened(mlflow)
    for end in (1, 4, 4, 5):
        assert not sink.write([make_batch(points[:end])])
    assert sorted(repr(each[2:]) for each in mlflow.points()) == sorted(
        repr((1, EPOCH * 1000 + 123, value)) for value in (math.nan, 0.0, MAX, -MAX, 5e-324)
    )


def test_what_mlflow_would_merge_or_drop_is_counted(opened, mlflow):
    twins = [("a", 1, EPOCH + late, value) for value in (math.nan, 1.0) for late in (0, 0.0001)]
    untimely = [("b", 1, wall_time, 1.0) for wall_time in (-1, math.nan, 2**63 / 1000)]
    refused = opened(mlflow).write([make_batch(twins + untimely), batch(1)])
    assert (refused, len(mlflow.points())) == ({"duplicate": 2, "bad_time": 3}, 3)


@pytest.mark.parametrize(
    "is_bad", [lambda metric: ":" in metric["key"], lambda metric: metric["value"] == "NaN"]
)
def test_a_point_that_a_stricter_server_refuses_costs_only_itself(opened, mlflow, relay, is_bad):
    relay.fault = lambda _, fields: any(map(is_bad, fields.get("metrics", []))) and INVALID
    bad = ("loss:0", 1, EPOCH, math.nan)
    with capture_logs() as lines:
        sink = opened(relay)
        assert sink.write([make_batch([bad], run="other"), make_batch([bad]), batch(1, 2)]) == {"rejected": 2}
        assert sink.write([make_batch([bad])]) == {"rejected": 1}
    assert "'loss:0'" in only(lines)["message"]
    assert opened(relay).write([make_batch([bad])]) == {"rejected": 1}  # Alone, and after a restart.
    assert mlflow.points() == stored(1, 2)


def test_a_server_that_refuses_every_point_is_failing(opened, mlflow, relay):
    sink = opened(relay)
    for steps in ([1], [2, 3, 4]):  # With no point that it ever took, and with one.
        relay.fault = lambda _, fields: "metrics" in fields and INVALID
        retried(sink, [batch(*steps)], match="400 Bad Request: Not here")
        relay.fault = lambda *_: None
        assert not sink.write([batch(*steps)])
    assert mlflow.points() == stored(1, 2, 3, 4)


@pytest.mark.parametrize("refusals", [2, 3, 4])
def test_refusals_that_pass_cost_no_point(opened, mlflow, relay, refusals):
    sink, left = opened(relay), [INVALID] * refusals
    sink.write([batch(1)])
    relay.fault = lambda _, fields: "metrics" in fields and left and left.pop()
    while True:
        try:
            assert not sink.write([batch(2)])
            break
        except RemoteError:
            pass
    assert mlflow.points() == stored(1, 2)


def test_a_proxy_with_a_size_limit_gets_smaller_writes(opened, relay):
    sink = opened(relay)
    relay.fault = lambda _, fields: "metrics" in fields and (413, "")
    with pytest.raises(TooLarge):
        sink.write([batch(1, 2)])
    retried(sink, [batch(1)], match="413")


def test_a_live_run_takes_one_request_per_write(opened, relay):
    sink, began = opened(relay), time.time()
    sink.write([batch(1, began=began)])
    relay.routes.clear()
    sink.write([batch(2, began=began), batch(3, tag="lr", began=began)])
    assert relay.routes == ["runs/log-batch"]


# Names. The digests are from `printf NAME | sha256sum`.

NAMES = {
    "train/loss": "train/loss",
    "損失 é:0/a-b_c.d": "損失 é:0/a-b_c.d",
    "x" * 250: "x" * 250,
    "acc@1": "acc_1__71dfc1550f17",
    "acc#1": "acc_1__6d7a64e33c75",
    "acc_1__71dfc1550f17": "acc_1__71dfc1550f17__f64e8b739b4d",
    "loss (val)": "loss _val__93589996f9a5",
    "/a//b/": "a/b__22c25edc774b",
    "../a/./b": "a/b__e54333a4ffca",
    "..a": "a__f76a4defb3e9",
    "": "__e3b0c44298fc",
    "x" * 251: "x" * 236 + "__90d738c31c5e",
}


def test_metrics_params_and_tags_get_the_documented_names(opened, mlflow):
    sink, labels = opened(mlflow), dict.fromkeys(NAMES, "v")
    sink.write_hparams([hparams(labels)])
    assert not sink.write([batch(1, tag=name, labels=labels) for name in NAMES])
    made = only(mlflow.runs())
    assert made["metrics"].keys() == made["params"].keys() == set(NAMES.values()) <= made["tags"].keys()


def test_a_server_that_takes_no_colons_gets_other_names(opened, mlflow, relay):
    words = (  # Those of MLflow 2.15.
        "Invalid metric name: 'a:b'. Names may only contain alphanumerics, underscores (_), dashes (-), "
        "periods (.), spaces ( ), and slashes (/)."
    )
    relay.fault = lambda _, fields: (
        any(":" in each["key"] for kind in ("metrics", "params", "tags") for each in fields.get(kind, []))
        and (400, json.dumps({"error_code": "INVALID_PARAMETER_VALUE", "message": words}))
    )
    opened(relay).write_hparams([hparams({"a:b": "1"})])
    for step in (1, 2):
        assert not opened(relay).write([batch(step, tag="a:b"), batch(step, tag="a_b")])
    assert mlflow.points() == stored(1, 2, tag="a_b") + stored(1, 2, tag="a_b__6783a31eabf6")
    assert only(mlflow.runs())["params"] == {"a_b__6783a31eabf6": "1"}


@given(st.lists(st.text("aA_./ :@\0é\ud800📉", max_size=5) | st.text(), unique=True))
def test_names_stay_apart_also_from_their_own_results(names):
    names = {*names, *map(mapped, names)}
    assert len(set(map(mapped, names))) == len(names)


# Runs


def test_runs_are_found_again_whatever_their_names(opened, mlflow):
    places = [
        ("logs", "a"),
        ("logs", "A"),
        ("gs://b/it's \"%\\", "a"),
        ("/x/top", "."),
        ("logs", "損" * 9000),
    ]
    places += [("logs", "損" * 9001), ("logs/a", "b"), ("logs", "a/b")]
    for step in (1, 2):
        opened(mlflow).write([batch(step, source=source, run=run) for source, run in places])
    made = mlflow.runs()
    assert [len(mlflow.history_from_database(run)) for run in made] == [2] * len(places)
    assert {run["run_name"] for run in made} == {"a", "A", "top", "損" * 249 + "…", "b", "a/b"} | {
        "it's \"%/a",
        "logs/" + "損" * 244 + "…",
    }


def test_runs_of_different_sources_get_different_names(opened, mlflow):
    names = {
        ("a:/runs/one", "."): "one",
        ("a:/runs/two", "."): "two",
        ("b:/runs/one", "."): "b:/runs/one",
        ("a:/runs/one/tb", "."): "tb",
        ("a:/runs/two/tb", "."): "two/tb",
        ("a:/runs/it's/tb", "."): "it's/tb",
        ("a:/runs/one", "é 'x'"): "é 'x'",
        ("a:/runs/two", "é 'x'"): "two/é 'x'",
        ("gs://bucket/three/", "."): "three",
    }
    for source, run in names:
        opened(mlflow).write([batch(1, source=source, run=run)])
    made = {(r["tags"]["tbwatch.source"], r["tags"]["tbwatch.run"]): r["run_name"] for r in mlflow.runs()}
    assert made == names


def test_two_watchers_that_take_a_name_at_once_end_with_two_names(opened, mlflow, relay):
    other = opened(mlflow)
    relay.fault = lambda route, _: route == "runs/create" and other.write([batch(1, source="a")])
    opened(relay).write([batch(1, source="b")])
    assert {run["run_name"] for run in mlflow.runs()} == {"run", "b/run"}


def test_a_server_that_ignores_filters_keeps_the_runs_of_others(opened, mlflow, relay):
    def ignore_filters(route, fields):
        if route == "runs/search":
            fields.update(filter="", run_view_type="ALL", max_results=2)

    def others():
        return [run for run in mlflow.runs() if "tbwatch.key" not in run["tags"]]

    relay.fault, sink = ignore_filters, opened(relay)
    for number in range(5):  # They are newer, so they fill the first pages.
        fields = {"experiment_id": mlflow.experiment_id(), "start_time": (EPOCH + 100) * 1000}
        made = mlflow.post("runs/create", run_name="run", **fields)["run"]["info"]["run_id"]
        if number % 2:
            mlflow.post("runs/log-metric", run_id=made, key="loss", value=1, timestamp=1)
    before = others()
    sink.write([batch(1), batch(1, run="other")])
    sink.close()
    opened(relay).write([batch(2), batch(2, run="other")])
    ours = [run for run in mlflow.runs() if run not in before]
    assert others() == before
    assert sorted((run["run_name"], len(mlflow.history(run))) for run in ours) == [("other", 2), ("run", 2)]


def test_a_run_that_is_on_two_pages_is_not_its_own_twin(opened, mlflow, relay):
    opened(mlflow).write_hparams([hparams({})])
    found = mlflow.post("runs/search", experiment_ids=[mlflow.experiment_id()])
    relay.fault = lambda route, fields: (
        route == "runs/search"
        and (200, json.dumps(found | {"next_page_token": "" if "page_token" in fields else "2"}))
    )
    assert (opened(relay).write([batch(1)]), mlflow.points()) == ({}, stored(1))


def test_labels_change_with_new_points_or_after_a_reset(run, logs, mlflow):
    def team_after(watcher, team):
        arguments = f"--state={watcher}", f"--label=team={team}", f"--sink=mlflow:{mlflow.url}"
        assert run("--once", "--name=logs", *arguments, logs).status == 0
        return only(mlflow.runs())["tags"]["team"]

    write(logs / "run" / A, log(1, 3))
    assert (team_after("first", "a"), team_after("second", "b")) == ("a", "a")
    append(logs / "run" / A, scalars(4, 4))
    assert (team_after("second", "b"), team_after("first", "a")) == ("b", "b")
    assert run("reset", "--state=first", "--sink=mlflow").status == 0
    assert team_after("first", "a") == "a"


def test_a_resumed_job_relabels_its_run_and_repeated_hyperparameters_do_not(opened, mlflow):
    opened(mlflow).write([batch(1, 9, labels={"team": "a"})])
    sink = opened(mlflow)
    sink.write_hparams([Hparams("logs", "run", {"team": "b"}, EPOCH, {"lr": 1.0})])
    sink.write([batch(1, 9, labels={"team": "b"})])
    assert only(mlflow.runs())["tags"]["team"] == "a"
    sink.write([batch(5, began=EPOCH + 100, labels={"team": "b"})])
    assert only(mlflow.runs())["tags"]["team"] == "b"


def test_a_changed_label_reaches_a_run_that_exists(opened, mlflow):
    opened(mlflow).write([batch(1, labels={"team": "a"})])
    labels = {"team": "b"} | {f"label{n}": "x" * 9000 * (n == 0) for n in range(101)}
    opened(mlflow).write([batch(2, labels=labels)])
    assert (labels | {"label0": "x" * 7999 + "…"}).items() <= only(mlflow.runs())["tags"].items()


@pytest.mark.parametrize("when", ["before the retry", "during the retry", "after the retry"])
def test_a_creation_that_timed_out_leaves_no_second_run(opened, mlflow, relay, when):
    sink, held = opened(relay), []
    relay.fault = lambda route, fields: route == "runs/create" and (held.append(fields) or (504, ""))
    retried(sink, [batch(1)])

    def arrive(now):
        if now == when:
            mlflow.post("runs/create", **held[0])

    arrive("before the retry")
    relay.fault = lambda route, _: arrive("during the retry") if route == "runs/create" else None
    sink.write([batch(1)])
    arrive("after the retry")
    sink.write([batch(2)])
    sink.close()
    assert (len(mlflow.runs()), mlflow.points()) == (1, stored(1, 2))


def test_only_so_many_runs_are_remembered(opened, mlflow, relay, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_REMEMBERED", 1)
    sink = opened(relay)
    sink.write([batch(1), batch(1, run="other")])
    relay.routes.clear()
    sink.write([batch(2)])
    assert (relay.routes[0], len(mlflow.runs())) == ("runs/search", 2)


def test_a_deleted_run_stays_deleted_and_holds_up_no_other(opened, mlflow):
    sink = opened(mlflow)
    sink.write([batch(1)])
    run_id = only(mlflow.runs())["run_id"]
    mlflow.post("runs/delete", run_id=run_id)
    with capture_logs() as lines:
        assert sink.write([batch(2, 3), batch(1, run="other")]) == {"run_deleted": 2}
        assert sink.write([batch(4)]) == {"run_deleted": 1}
        sink.write_hparams([hparams({"lr": 1.0})])
    assert f"mlflow runs restore --run-id {run_id}" in only(lines)["message"]
    assert opened(mlflow).write([batch(1)]) == {"run_deleted": 1}
    mlflow.post("runs/restore", run_id=run_id)
    assert not sink.write([batch(5)])
    assert mlflow.points() == stored(1, run="other") + stored(1, 5)


def test_a_run_that_was_removed_for_good_is_made_anew(opened, mlflow, relay):
    sink = opened(relay)
    sink.write([batch(1)])
    gone = only(mlflow.runs())["run_id"]
    mlflow.post("runs/delete-tag", run_id=gone, key="tbwatch.key")
    mlflow.post("runs/delete", run_id=gone)
    missing = 404, json.dumps({"error_code": "RESOURCE_DOES_NOT_EXIST"})
    relay.fault = lambda _, fields: fields.get("run_id") == gone and missing
    assert (sink.write([batch(2)]), mlflow.points()) == ({}, stored(2))


# States


def verdict(state, run="run", evidence=Evidence.FILES, step=1, start=A, incidents=()):
    return Verdict(
        "logs", run, {}, RunState(state), f"It is {state}.", evidence, step, None, "", start, True, incidents
    )


def tell(sink, *verdicts, watcher="w", is_watching=True):
    sink.write_report(Report(watcher, verdicts, 120, is_watching))


def shown(mlflow):
    return {run["run_name"]: (run["status"], run["tags"].get("tbwatch.state")) for run in mlflow.runs()}


def restarted(sink, opened, server):
    sink.close()
    return opened(server)


def test_the_status_follows_the_state_and_the_tags_say_why(opened, mlflow):
    sink = opened(mlflow)
    sink.write([batch(1)])
    for state, status in [
        ("running", "RUNNING"), ("stalled", "KILLED"), ("silent", "FINISHED"), ("failed", "FAILED"),
        ("running", "RUNNING"), ("ended", "FINISHED"), ("finished", "FINISHED"),
    ]:  # fmt: skip
        tell(sink, verdict(state))
        assert shown(mlflow) == {"run": (status, state)}
    found = [(Kind.DIVERGED, 3, "It rose."), (Kind.NONFINITE, 4, "a\0 is NaN."), (Kind.DIVERGED, 9, "Again.")]
    tell(sink, verdict("failed", incidents=[Incident(kind, "a", *rest, None) for kind, *rest in found]))
    assert only(mlflow.runs())["tags"].items() >= {
        ("tbwatch.reason", "It is failed."),
        ("tbwatch.incidents", "nonfinite diverged"),
        ("tbwatch.incidents.diverged", "It rose.\nAgain."),
        ("tbwatch.incidents.nonfinite", r"a\x00 is NaN."),
    }
    tell(sink, verdict("failed"))  # Its file was replaced.
    assert not any(value for tag, value in only(mlflow.runs())["tags"].items() if "incidents" in tag)


def test_a_verdict_makes_no_run_and_outlasts_late_points_and_restarts(opened, mlflow):
    sink, began = opened(mlflow), int(time.time())
    sink.write([batch(1, run="between", began=began)])
    tell(sink, *(verdict("failed", run) for run in ("between", "before", "no points")))
    assert shown(mlflow) == {"between": ("FAILED", "failed")}
    sink = restarted(sink, opened, mlflow)
    for step in (2, 3):
        sink.write([batch(step, run=run, began=began) for run in ("between", "before")])
    sink.close()
    assert shown(mlflow) == dict.fromkeys(("between", "before"), ("FAILED", "failed"))
    assert {run["end_time"] for run in mlflow.runs()} == {(began + 3) * 1000}


def test_a_status_that_a_person_set_stays(opened, mlflow):
    sink, states = opened(mlflow), {"FINISHED": "running", "FAILED": "finished", "KILLED": "failed"}
    tell(sink, *(verdict(state, run) for run, state in states.items()))
    sink.write([batch(1, run=run) for run in states])
    for run in mlflow.runs():
        mlflow.post("runs/update", run_id=run["run_id"], status=run["run_name"])
    sink.write([batch(2, run=run) for run in states])
    for state in ("running", "stalled"):
        tell(sink, *(verdict(state, run) for run in states))
        assert shown(mlflow) == {run: (run, state) for run in states}


def test_a_run_that_the_last_release_finished_gets_its_verdict(opened, mlflow):
    sink = opened(mlflow)
    sink.write([batch(1)])
    mlflow.post("runs/update", run_id=only(mlflow.runs())["run_id"], status="FINISHED")
    tell(sink, verdict("failed"))
    assert shown(mlflow) == {"run": ("FAILED", "failed")}


@pytest.mark.parametrize("writes", [1, 2])
def test_a_change_that_was_cut_off_is_not_taken_for_a_persons(opened, mlflow, relay, writes):
    sink = opened(relay)
    sink.write([batch(1)])
    tell(sink, verdict("ended"))
    relay.routes.clear()
    relay.fault = lambda *_: len(relay.routes) > 1 + writes and (503, "")
    with pytest.raises(RemoteError):
        tell(sink, verdict("failed"))
    tell(opened(mlflow), verdict("running"))
    assert shown(mlflow) == {"run": ("RUNNING", "running")}


def test_a_report_goes_on_where_a_rate_limit_stopped_it(opened, mlflow, relay):
    sink, verdicts = opened(relay), [verdict("failed", run) for run in "abc"]
    sink.write([batch(1, run=run, began=time.time()) for run in "abc"])
    tell(sink)
    relay.fault = lambda *_: len(relay.routes) > 3 and (429, "{}")
    for _ in range(2):
        relay.routes.clear()
        with pytest.raises(RemoteError, match="429"):
            tell(sink, *verdicts)
    relay.routes.clear()
    tell(sink, *verdicts)
    assert shown(mlflow) == dict.fromkeys("abc", ("FAILED", "failed"))


def test_a_state_that_the_server_refuses_holds_up_no_point(opened, mlflow, relay):
    sink = opened(relay)
    relay.fault = lambda route, fields: route == "runs/log-batch" and "tags" in fields and INVALID
    with capture_logs() as lines:
        tell(sink, verdict("failed"))
        assert not sink.write([batch(1)])
        tell(sink, verdict("running"))
    assert ({line["event"] for line in lines}, mlflow.points()) == ({"mlflow_state_rejected"}, stored(1))


def test_a_watcher_that_knows_less_changes_nothing_until_the_run_goes_on(opened, mlflow):
    first, second = opened(mlflow), opened(mlflow, "second")
    first.write([batch(1)])
    for goes_on in ({"step": 2}, {"start": f"{A}.1"}):
        tell(first, verdict("failed", evidence=Evidence.COMMAND))
        tell(second, verdict("running"), verdict("silent"), watcher="second")
        assert shown(mlflow) == {"run": ("FAILED", "failed")}
        tell(second, verdict("running", **goes_on), watcher="second")
        assert shown(mlflow) == {"run": ("RUNNING", "running")}


def test_a_run_is_running_only_while_it_is_watched(opened, mlflow):
    sink = opened(mlflow)
    tell(sink, verdict("running"))
    sink.write([batch(1, run=run, began=time.time()) for run in ("run", "not judged yet")])
    assert shown(mlflow) == {"run": ("RUNNING", "running"), "not judged yet": ("RUNNING", None)}
    tell(sink, is_watching=False)
    sink = restarted(sink, opened, mlflow)
    sink.check_store()
    assert shown(mlflow) == {"run": ("FINISHED", "silent"), "not judged yet": ("FINISHED", None)}
    tell(sink)  # The verdict has not changed, so it does not come again.
    assert shown(mlflow)["run"] == ("RUNNING", "running")


def test_a_restart_takes_back_no_run_that_it_may_have_stopped_watching(opened, mlflow):
    sink = opened(mlflow)
    sink.write([batch(1, run="moved", began=time.time()), batch(1, run="left out")])
    tell(sink, verdict("running", "moved"), verdict("running", "left out"))
    sink = restarted(sink, opened, mlflow)
    tell(opened(mlflow, "other shard"), verdict("silent", "moved"), watcher="other shard")
    tell(sink)
    assert shown(mlflow) == dict.fromkeys(("moved", "left out"), ("FINISHED", "silent"))


def test_a_single_pass_leaves_nothing_running(opened, mlflow):
    sink = opened(mlflow, once=True)
    sink.write([batch(1, run=run, began=time.time()) for run in ("run", "not judged")])
    tell(sink, verdict("running"), is_watching=False)
    assert shown(mlflow) == {"run": ("FINISHED", "silent"), "not judged": ("FINISHED", None)}


def test_any_watcher_ends_the_runs_of_a_killed_one_but_not_those_that_pause(opened, mlflow, monkeypatch):
    monkeypatch.setattr(runs, "_TIDY_EVERY", 0)
    monkeypatch.setattr(runs, "_PAGE", 2)
    sinks = {run: opened(mlflow, run) for run in ("killed", "pauses")}
    mlflow.post("runs/create", experiment_id=mlflow.experiment_id(), run_name="foreign", start_time=1)
    for run, sink in sinks.items():
        tell(sink, verdict("running", run), watcher=run)
        sink.write([batch(1, run=run)])
    an_hour_on = time.time() + 3600
    monkeypatch.setattr("tbwatch.sinks.mlflow.run.time", SimpleNamespace(time=lambda: an_hour_on))
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: an_hour_on, monotonic=time.monotonic))
    tell(sinks["pauses"], watcher="pauses")
    opened(mlflow, "third").check_store()
    assert shown(mlflow) == {
        "killed": ("FINISHED", "silent"), "pauses": ("RUNNING", "running"), "foreign": ("RUNNING", None),
    }  # fmt: skip


@pytest.mark.parametrize("sample", sorted(DATA.glob("mlflow/v*.db")), ids=lambda path: path.stem)
def test_a_stored_file_of_verdicts_still_opens(opened, mlflow, tmp_path, sample):
    tell(sink := opened(mlflow), verdict("ended"))
    sink.close()
    shutil.copy(sample, only((tmp_path / "state").glob("mlflow-*.db")))
    opened(mlflow).write([batch(1)])
    assert shown(mlflow) == {"run": ("FAILED", "failed")}


def test_a_damaged_file_of_verdicts_names_the_remedy(opened, mlflow, tmp_path):
    tell(sink := opened(mlflow), verdict("failed"))
    sink.close()
    only((tmp_path / "state").glob("mlflow-*.db")).write_text("not a database" * 100)
    with pytest.raises(StateError, match="Delete it, and run `tbwatch reset`"):
        sink.open()


# Experiments


def test_points_wait_for_a_deleted_experiment(opened, mlflow):
    sink = opened(mlflow)
    sink.write([batch(1)])
    mlflow.post("experiments/delete", experiment_id=mlflow.experiment_id())
    for call in (lambda: sink.write([batch(2)]), lambda: sink.write([batch(1, run="new")]), sink.open):
        with pytest.raises(ConfigError, match="mlflow experiments restore"):
            call()
    mlflow.post("experiments/restore", experiment_id=mlflow.experiment_id())
    sink.open()
    assert (sink.write([batch(2)]), mlflow.points()) == ({}, stored(1, 2))


@pytest.mark.slow
def test_a_wiped_server_is_a_new_store_though_the_id_is_taken_again(opened, own_server):
    sink = opened(own_server)
    store_id, experiment_id = sink.open(), own_server.experiment_id()
    sink.write([batch(1)])
    own_server.wipe()
    assert own_server.post("experiments/create", name="tbwatch")["experiment_id"] == experiment_id
    for run in ("run", "new"):
        with pytest.raises(NewStore):
            sink.write([batch(2, run=run)])
    assert (sink.open() != store_id, own_server.runs()) == (True, [])


def test_the_experiment_is_chosen_by_key_name_or_id(opened, mlflow, monkeypatch):
    mlflow.experiment += " é/&'"
    by_key = opened(mlflow, options={"experiment": mlflow.experiment})
    by_key.write([batch(1)])
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mlflow.experiment_id())
    with pytest.raises(ConfigError, match="no experiment with the id"):
        opened(mlflow)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "Default")
    with pytest.raises(ConfigError, match="has the id 0"):
        opened(mlflow)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    by_id = opened(mlflow)
    by_id.write([batch(2)])
    assert mlflow.points() == stored(1, 2)
    assert by_key.target == f"{mlflow.url}?experiment={mlflow.experiment[:32]}%20%C3%A9%2F%26%27"
    assert by_id.target == f"{mlflow.url}?experiment_id={mlflow.experiment_id()}"


# Params


def test_many_long_and_changed_hyperparameters_are_kept_and_reported(opened, mlflow):
    many = {f"p{n}": "" for n in range(150)}
    records = [hparams(many | {"lr": 0.1, "config": "x" * 7000, "raw": "a\0\ud800"}), hparams({"lr": 0.01})]
    with capture_logs() as lines:
        for record in records * 2:
            opened(mlflow).write_hparams([record])
    assert only(mlflow.runs())["params"] == many | {
        "lr": "0.1", "lr__95b900a32b6d": "0.01", "config": "x" * 5999 + "…", "raw": r"a\x00\ud800",
    }  # fmt: skip
    assert [line["reason"] for line in lines] == ["cut", "changed"]


def test_a_value_that_is_only_spelt_more_exactly_is_no_change(opened, mlflow):
    for values in {"amp": 1, "seed": 2.0**53, "n": 1}, {"amp": True, "seed": 2**53 + 1, "n": False}:
        opened(mlflow).write_hparams([hparams(values)])
    params = only(mlflow.runs())["params"]
    assert sorted((key.partition("__")[0], value) for key, value in params.items()) == [
        ("amp", "1"), ("n", "1"), ("n", "False"), ("seed", "9007199254740992"),
    ]  # fmt: skip


def test_a_folder_at_every_epoch_costs_the_same_each_time(opened, relay):
    sink, folders, requests = opened(relay), [], []
    for epoch in range(3):
        folders.append(f"run/170000000{epoch}.5")
        relay.routes.clear()
        sink.write_hparams([hparams({"lr": 0.1})._replace(folders=folders)])
        requests.append(len(relay.routes))
    assert requests[1] == requests[2]


def test_a_refused_param_costs_only_itself_unless_all_is_refused(opened, mlflow, relay):
    sink, record = opened(relay), hparams({"a": "1", "long": "x" * 501, "z": "2"})
    relay.fault = lambda route, _: route == "runs/log-batch" and INVALID
    with pytest.raises(RemoteError, match="Not here"):
        sink.write_hparams([record])
    relay.fault = lambda _, fields: (
        any(len(each["value"]) > 500 for each in fields.get("params", [])) and INVALID
    )
    with capture_logs() as lines:
        sink.write_hparams([record])
    assert only(mlflow.runs())["params"] == {"a": "1", "z": "2"}
    assert only(lines)["message"].endswith("1 param: long.")


# Settings

LOGIN = {"MLFLOW_TRACKING_USERNAME": "ann", "MLFLOW_TRACKING_PASSWORD": "pé:w"}
TOKEN = {"MLFLOW_TRACKING_TOKEN": "t0ken"}
FILE = "[mlflow]\nmlflow_tracking_username = bob\nmlflow_tracking_password = 100%%\n"


@pytest.fixture
def configure(monkeypatch, tmp_path):
    def configure(variables, file=None):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        if file:
            write(tmp_path / ".mlflow" / "credentials", file if isinstance(file, bytes) else file.encode())

    return configure


@pytest.mark.parametrize(
    ("variables", "file", "login", "expected"),
    [
        ({}, None, "", None),
        (TOKEN, None, "", "Bearer t0ken"),
        (TOKEN | LOGIN, FILE, "", "Basic YW5uOnDDqTp3"),
        (TOKEN, FILE, "", "Basic Ym9iOjEwMCU="),
        ({}, FILE.replace("\n", "\r\n").encode("utf-16"), "", "Basic Ym9iOjEwMCU="),
        ({}, None, "cy:%E9@", "Basic Y3k66Q=="),
        (LOGIN, None, "cy:a%40b@", "Basic Y3k6YUBi"),
    ],
)
def test_credentials_rank_as_in_mlflows_client(opened, relay, configure, variables, file, login, expected):
    configure(variables | {"MLFLOW_WORKSPACE": "team-a"}, file)
    relay.url = relay.url.replace("//", f"//{login}")
    assert opened(relay).target.startswith(f"http://127.0.0.1:{relay.port}?workspace=team-a&experiment=")
    assert (relay.headers["Authorization"], relay.headers["X-MLFLOW-WORKSPACE"]) == (expected, "team-a")


def test_tls_works_with_a_private_ca_and_a_client_certificate(opened, relay, configure, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("ann@example.org").private_key_and_cert_chain_pem.write_to_path(tmp_path / "ann.pem")
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED

    def accept():
        connection, address = relay.socket.accept()
        return tls.wrap_socket(connection, server_side=True), address

    relay.get_request, relay.url = accept, relay.url.replace("http:", "https:")
    with pytest.raises(RemoteError, match="set MLFLOW_TRACKING_SERVER_CERT_PATH"):
        opened(relay)
    configure({"MLFLOW_TRACKING_SERVER_CERT_PATH": tmp_path / "ca.pem"})
    with pytest.raises(RemoteError):
        opened(relay)
    configure({"MLFLOW_TRACKING_CLIENT_CERT_PATH": tmp_path / "ann.pem"})
    opened(relay)
    configure({"MLFLOW_TRACKING_SERVER_CERT_PATH": "", "MLFLOW_TRACKING_INSECURE_TLS": "True"})
    opened(relay)


@pytest.mark.parametrize(
    ("target", "variables", "file", "words"),
    [
        ("", {}, None, "set MLFLOW_TRACKING_URI"),
        ("", {"MLFLOW_TRACKING_URI": "mysql://u:s3cret@h/db"}, None, "MLFLOW_TRACKING_URI is not an http"),
        ("./mlruns", {}, None, "start `mlflow server`"),
        ("http://127.0.0.1:1/#/experiments/7", {}, None, "MLFLOW_EXPERIMENT_ID"),
        ("{url}?token=s3cret", {}, None, "a login goes in"),
        ("{url}", {"MLFLOW_EXPERIMENT_NAME": "x" * 501}, None, "1 to 500 characters"),
        ("{url}", {"MLFLOW_EXPERIMENT_ID": "my runs"}, None, "is no id"),
        ("{url}", {"MLFLOW_WORKSPACE": "a\nb"}, None, "no workspace's name"),
        ("{url}", {"MLFLOW_TRACKING_INSECURE_TLS": "yes"}, None, "neither true nor false"),
        ("{url}", {"MLFLOW_TRACKING_SERVER_CERT_PATH": "absent"}, None, "Cannot use the CA file"),
        ("{url}", {"MLFLOW_TRACKING_CLIENT_CERT_PATH": __file__}, None, "Give one PEM file"),
        ("{url}", {}, b"[mlflow]\npassword = s3cret\xe9", "~/.mlflow/credentials is not UTF-8"),
        ("{url}", {}, "password = s3cret", "Cannot parse ~/.mlflow/credentials"),
    ],
)
def test_wrong_settings_name_the_remedy_and_no_secret(configure, target, variables, file, words):
    configure(variables, file)
    with closing(Server()) as unused, pytest.raises(ConfigError, match=words) as caught:
        make_sink(target.format(url=f"http://127.0.0.1:{unused.port}")).open()
    assert "s3cret" not in str(caught.value)


def test_a_url_that_is_not_mlflows_is_a_fault(opened, mlflow, relay):
    with pytest.raises(RemoteError, match=r"404.*Check the URL"):
        make_sink(f"{mlflow.url}/wrong").open()
    foreign_host = urllib3.request("GET", f"{mlflow.url}/api/2.0/mlflow/runs/get", headers={"Host": "a.test"})
    for answer, words in [
        ((200, "<html>Log in</html>"), "not JSON"),
        ((200, "{}"), "not MLflow's"),
        ((foreign_host.status, foreign_host.data), "--allowed-hosts"),
        ((403, "Permission denied"), "Set MLFLOW_TRACKING_USERNAME"),
    ]:
        relay.fault = lambda *_, answer=answer: answer
        with pytest.raises(RemoteError, match=words):
            opened(relay)


def test_a_write_of_many_runs_goes_on_where_a_rate_limit_stopped_it(mlflow, relay, opened):
    def every_other_batch(route, fields):
        return (429, "{}") if route == "runs/log-batch" and relay.routes.count(route) % 2 == 0 else None

    relay.fault, sink, batches = every_other_batch, opened(relay), [batch(1, run=run) for run in "abc"]
    for _ in range(2):
        with pytest.raises(RemoteError, match="429"):
            sink.write(batches)
    assert not sink.write(batches)
    assert mlflow.points() == [point for run in "abc" for point in stored(1, run=run)]
