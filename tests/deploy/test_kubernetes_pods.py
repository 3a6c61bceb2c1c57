"""The containers of the chart and the manifests, run as processes."""

import json
import math
import re
import shutil
import signal
import socket
import time
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from tests.support.api import Api
from tests.support.buckets.web import Server
from tests.support.events import A, flipped, log, make_old, scalar, write
from tests.support.kubelet import IMAGE_USER, TOKENS, Pod, finish, listen_address
from tests.support.kubernetes import MANIFESTS, KubernetesClients, objects
from tests.support.outputs import sql_rows, sqlite_rows
from tests.support.postgresql import PASSWORD
from tests.support.process import TIMEOUT, wait_until
from tests.support.tiers import need

pytestmark = pytest.mark.deploy

SERVICE = "tbwatch-server:9607"
COMMON = {"image": "tbwatch", "tokenSecret": "tbwatch-tokens"}
ON_A_CLAIM = COMMON | {"logVolume": "logs", "name": "archive", "sinks": [f"stats:http://{SERVICE}"]}
ORIGINS = ["chart", "job.yaml", "job-exit-when.yaml"]
RUNS = [f"run-{number}" for number in range(12)]


@pytest.fixture(scope="module")
def render(tmp_path_factory):
    need(shutil.which("helm"), "helm; run `make services`")
    return KubernetesClients(tmp_path_factory.mktemp("helm")).render


@pytest.fixture
def start_server(render, node):
    def start_server(**values):
        service, workload = render(COMMON | {"server": {"enabled": True} | values})
        assert (
            service["spec"]["selector"].items() <= workload["spec"]["template"]["metadata"]["labels"].items()
        )
        servers = [pod.probe(pod.start_tbwatch("server"), "server") for pod in node.pods(workload)]
        name = f"{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
        node.services[name] = servers[0].until_logged("ready")["listen"]
        return servers

    return start_server


@pytest.fixture
def rows(start_server, node):
    """Starts the chart's server, and reads the database on its volume."""
    start_server()
    return lambda: sqlite_rows(node.claim("tbwatch-state-tbwatch-server-0") / "tbwatch.db")


class Hook(Server):
    def __init__(self):
        super().__init__()
        self.url, self.events = f"http://127.0.0.1:{self.port}/hook", []

    def answer(self, exchange):
        told = json.loads(exchange.body)
        self.events.append((told["run"], told["event"]))
        exchange.reply(200, "ok")


def manifest(name):
    [job] = objects((MANIFESTS / name).read_text())
    return job


def job_of(origin, render):
    return render({}, parent=True)[0] if origin == "chart" else manifest(origin)


def steps(rows):
    return sorted((row["source"], row["step"]) for row in rows)


def start_trainer(pod):
    trainer = pod.start("trainer")
    assert trainer.stdout.readline() == "training\n"
    return trainer


def train_beside_native_sidecars(*pods):
    sidecars = [pod.start_tbwatch() for pod in pods]
    for pod, sidecar in zip(pods, sidecars, strict=True):
        assert pod.containers["tbwatch"]["restartPolicy"] == "Always"
        pod.probe(sidecar)
        finish(start_trainer(pod))
        assert (sidecar.stop().status, sidecar.problems()) == (0, [])


@pytest.mark.parametrize("origin", ["chart", "job.yaml"])
def test_sidecars_deliver_the_last_point_on_sigterm_and_pods_of_one_name_stay_apart(
    origin, render, node, rows
):
    job = job_of(origin, render)
    pods = Pod(node, job, "a"), Pod(node, job, "a")
    train_beside_native_sidecars(*pods)
    assert steps(rows()) == sorted((f"ml/a/{pod.uid}", step) for pod in pods for step in (1, 2, 3))


def test_a_sidecar_that_restarts_in_its_pod_is_the_same_source(render, node, rows):
    pod = Pod(node, job_of("chart", render), "a")
    first, trainer = pod.start_tbwatch(), start_trainer(pod)
    first.until(rows)
    first.stop(signal.SIGKILL)
    finish(trainer)
    assert pod.probe(pod.start_tbwatch()).stop().status == 0
    assert steps(rows()) == [(f"ml/a/{pod.uid}", step) for step in (1, 2, 3)]


def test_without_the_uid_a_pod_that_comes_again_with_its_claim_is_stored_once(render, node, rows):
    [workload] = render({"uidInName": False}, parent=True)
    spec = workload["spec"]["template"]["spec"]
    spec["volumes"] = [volume for volume in spec["volumes"] if volume["name"] != "logs"]
    workload["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "logs"}}]
    for name in ("a-0", "a-0", "a-1"):
        train_beside_native_sidecars(Pod(node, workload, name))
    assert steps(rows()) == [(source, step) for source in ("ml/a-0", "ml/a-1") for step in (1, 2, 3)]


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize(
    ("context", "user"),
    [({"runAsUser": 1234, "runAsNonRoot": True}, 1234), ({"runAsUser": 0}, 0), ({}, IMAGE_USER)],
)
def test_a_sidecar_runs_as_its_pods_user(origin, context, user, render, node):
    job = job_of(origin, render)
    job["spec"]["template"]["spec"]["securityContext"] = context
    pod = Pod(node, job, "a")
    assert pod.user() == user
    assert "runAsGroup" not in pod.containers["tbwatch"]["securityContext"]


@pytest.mark.parametrize(("given", "reader", "server"), [("auto", 65532, 65532), (7, 7, 7), (0, 0, 65532)])
def test_a_watcher_may_read_as_any_user_and_the_server_is_never_root(given, reader, server, render, node):
    values = {"mode": "watcher", "server": {"enabled": True}, "securityContext": {"runAsUser": given}}
    pods = [Pod(node, item, "a") for item in render(ON_A_CLAIM | values) if item["kind"] == "StatefulSet"]
    users = {name: pod.user(name) for pod in pods for name in pod.containers}
    assert users == {"tbwatch": reader, "server": server}
    assert [pod.spec["securityContext"]["fsGroup"] for pod in pods] == [65532, 65532]


@pytest.mark.parametrize("origin", [*ORIGINS, "watcher"])
def test_by_default_metrics_are_on_loopback_and_no_monitor_looks_for_them(origin, render, node):
    [workload] = render(ON_A_CLAIM | {"mode": "watcher"}) if origin == "watcher" else [job_of(origin, render)]
    container = Pod(node, workload, "a").containers["tbwatch"]
    assert listen_address(container) == ("127.0.0.1", 9606)
    assert "ports" not in container


@pytest.mark.parametrize("switch", ["scrape", "podMonitor"])
@pytest.mark.parametrize("mode", ["sidecar", "watcher"])
def test_once_it_is_scraped_the_runs_are_served_at_the_pods_address(mode, switch, render, node):
    values = ON_A_CLAIM | {"mode": mode, "sinks": ["prometheus"], "scrape": {"podLabels": {"app": "a"}}}
    values[switch] = values.get(switch, {}) | {"enabled": True}
    [workload] = [item for item in render(values, parent=mode == "sidecar") if "template" in item["spec"]]
    pod = Pod(node, workload, "a")
    assert listen_address(pod.containers["tbwatch"]) == ("0.0.0.0", 9606)
    assert pod.containers["tbwatch"]["ports"] == [{"name": "tbwatch", "containerPort": 9606}]
    write(pod.volumes["logs" if mode == "sidecar" else "tbwatch-logs"] / A, log(1, 2))
    tbwatch = pod.probe(pod.start_tbwatch())
    tbwatch.until(lambda: tbwatch.samples("tensorboard_scalar", source="archive"))


@pytest.mark.parametrize("origin", ["chart", "job.yaml"])
def test_the_probe_on_loopback_fails_for_an_error_and_for_no_answer(origin, render, node):
    pod = Pod(node, job_of(origin, render), "a")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        command = pod.containers["tbwatch"]["startupProbe"]["exec"]["command"]
        command = [word.replace("9606", str(server.getsockname()[1])) for word in command]
        for reply in (b"HTTP/1.0 503 Service Unavailable\r\nContent-Length: 200\r\n\r\n", b""):
            probe = pod.start("tbwatch", command)
            with server.accept()[0] as connection:
                assert connection.recv(100).startswith(b"GET /readyz ")
                connection.sendall(reply)
            assert probe.wait(TIMEOUT)


def test_pods_on_a_shared_volume_store_each_point_once_under_a_stable_name(render, node, rows):
    claim = {"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}}
    values = {"name": "{{ .Release.Name }}", "logVolume": "shared", "volumes": [claim]}
    [job] = render(values, release="resnet", parent=True)
    job["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["name"] = "shared"
    train_beside_native_sidecars(Pod(node, job, "first-try"))
    retry = Pod(node, job, "second-try").start_tbwatch()
    retry.until(lambda: retry.metric("tbwatch_points_delivered_total", sink="stats") == 3)
    assert steps(rows()) == [("resnet", 1), ("resnet", 2), ("resnet", 3)]


@pytest.mark.parametrize("origin", [*ORIGINS, "watcher", "backfill"])
def test_only_sidecars_take_their_stop_for_the_jobs_end(origin, render, node):
    [workload] = [job_of(origin, render)] if origin in ORIGINS else render(ON_A_CLAIM | {"mode": origin})
    options = {each.partition("=")[0] for each in Pod(node, workload, "a").containers["tbwatch"]["args"]}
    assert bool(options & {"--final-drain", "--exit-when"}) == (origin in ORIGINS)


@pytest.mark.parametrize("teller", ["sidecar", "server"])
def test_the_urls_in_a_secret_hear_of_a_pods_end(teller, start_server, render, node):
    hooks = [node.enter_context(closing(Hook())) for _ in range(2)]
    node.secrets["hooks"] = {"urls": "".join(f"{hook.url}\n" for hook in hooks)}
    notify = {teller: {"notify": {"secret": "hooks", "events": ["ended", "failed"]}}}
    start_server(**notify.get("server", {}))
    pod = Pod(node, render({"stallAfter": "2h"} | notify.get("sidecar", {}), parent=True)[0], "a")
    sidecar = pod.probe(pod.start_tbwatch())
    name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}"
    write(pod.volumes["logs"] / "run" / name, log(1, 3, wall_time=time.time()))
    assert sidecar.stop().status == 0
    wait_until(lambda: all(hook.events == [("run", "ended")] for hook in hooks), lambda: hooks[0].events)


def test_the_users_text_reaches_tbwatch_unchanged(render, node, rows):
    text = """$(POD_NAME) $$ $$(POD_NAME) "a": 'b' \\n # <é>, $"""
    [job] = render({"name": text, "args": [f"--label=note={text} {{{{ x }}}}"]}, parent=True)
    train_beside_native_sidecars(Pod(node, job, "a"))
    assert {(row["source"], row["labels"]["note"]) for row in rows()} == {(text, text + " {{ x }}")}


def test_a_sidecar_passes_its_probe_with_no_log_directory_and_with_its_sink_down(render, node):
    [job] = render({"logdir": "/logs/run", "drainSeconds": 1}, parent=True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        node.services[SERVICE] = f"127.0.0.1:{closed.getsockname()[1]}"
        pod = Pod(node, job, "a")
        sidecar = pod.probe(pod.start_tbwatch())
        finish(start_trainer(pod))
        sidecar.until_logged("sink_failing")
        pod.probe(sidecar)
        assert sidecar.stop().status == 1
    assert re.search("sink stats lacks .* Connection refused", pod.termination_message(sidecar))


def test_a_sidecar_that_cannot_read_the_logs_says_so_in_its_termination_message(render, node):
    [job] = render({"drainSeconds": 1, "sinks": ["jsonl:-"]}, parent=True)
    pod = Pod(node, job, "a")
    finish(start_trainer(pod))
    (pod.volumes["logs"] / "run").chmod(0)
    message = pod.termination_message(pod.probe(pod.start_tbwatch()).stop())
    (pod.volumes["logs"] / "run").chmod(0o700)
    assert str(pod.volumes["logs"] / "run") in message
    assert "Permission denied" in message


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_grace_period_covers_the_drain_and_no_probe_can_disturb_the_trainer(origin, render, node):
    job = render({"drainSeconds": 300}, parent=True)[0] if origin == "chart" else manifest(origin)
    pod = Pod(node, job, "a")
    [drain] = [
        a.partition("=")[2] for a in pod.containers["tbwatch"]["args"] if a.startswith("--drain-timeout")
    ]
    assert pod.spec["terminationGracePeriodSeconds"] >= int(drain.removesuffix("s")) + 10
    assert not {"readinessProbe", "livenessProbe"} & pod.containers["tbwatch"].keys()


@pytest.mark.parametrize("end", ["succeeds", "fails", "is killed", "is evicted"])
def test_exit_when_delivers_all_and_ends_the_pod_however_the_trainer_ends(end, node, rows):
    pod = Pod(node, manifest("job-exit-when.yaml"), "a")
    trainer, lookout, tbwatch = pod.start("trainer"), pod.start("lookout"), pod.start_tbwatch()
    assert trainer.stdout.readline() == "training\n"
    pod.probe(tbwatch).until(rows)
    assert not tbwatch.logs("draining")
    if end == "is killed":
        trainer.kill()
    elif end == "is evicted":
        hook = pod.start("tbwatch", pod.containers["tbwatch"]["lifecycle"]["preStop"]["exec"]["command"])
        lookout.terminate()
        trainer.terminate()
        assert trainer.stdout.readline() == "stopping\n"
        assert hook.poll() is None  # tbwatch gets its signal only after that.
        finish(trainer)
        assert hook.wait(TIMEOUT) == 0
    else:
        finish(trainer, status=int(end == "fails"))
    assert (tbwatch.wait().status, lookout.wait(TIMEOUT)) == (0, 0)
    assert [step for _, step in steps(rows())] == ([1, 2] if end == "is killed" else [1, 2, 3])


def test_exit_when_delivers_for_a_trainer_that_ended_before_tbwatch_started(node, rows):
    pod = Pod(node, manifest("job-exit-when.yaml"), "a")
    lookout = pod.start("lookout")
    finish(start_trainer(pod))
    assert (lookout.wait(TIMEOUT), pod.start_tbwatch().wait().status) == (0, 0)
    assert steps(rows()) == [(f"ml/a/{pod.uid}", step) for step in (1, 2, 3)]


def test_watchers_split_the_runs_and_lose_nothing_when_their_number_changes(render, node, rows):
    for shards, last in ((2, 1), (3, 2)):
        [workload] = render(ON_A_CLAIM | {"mode": "watcher", "shards": shards})
        for run in RUNS:
            write(node.claim("logs") / run / A, log(1, last))
        watchers = {pod: pod.start_tbwatch() for pod in node.pods(workload)}
        shares = [
            pod.probe(watcher).until(partial(watcher.metric, "tbwatch_files"))
            for pod, watcher in watchers.items()
        ]
        assert sum(shares) == len(RUNS)
        assert [watcher.stop().status for watcher in watchers.values()] == [0] * shards
        stored = Counter((row["source"], row["run"], row["step"]) for row in rows())
        assert stored == Counter(("archive", run, step + 1) for run in RUNS for step in range(last))


def test_a_watchers_file_and_cursors_outlast_its_pod(render, node):
    [workload] = render(ON_A_CLAIM | {"mode": "watcher", "sinks": ["csv:x.csv"]})
    for last in (1, 2):
        write(node.claim("logs") / A, log(1, last))
        [pod] = node.pods(workload)
        assert pod.probe(pod.start_tbwatch()).stop().status == 0
    assert len((node.claim("tbwatch-state-tbwatch-watcher-0") / "x.csv").read_text().splitlines()) == 1 + 2


def test_a_backfills_pods_split_the_runs_and_deliver_all_around_damage(render, node, rows):
    ends = {"run-0": flipped(scalar(3)), "run-1": scalar(3)[:-2]}
    for run in RUNS:
        middle = b"junk" if run == "run-2" else b""
        write(node.claim("logs") / run / A, log(1, 1) + middle + scalar(2) + ends.get(run, b""))
        make_old(node.claim("logs") / run / A)
    [job] = render(ON_A_CLAIM | {"mode": "backfill", "shards": 3})
    passes = {pod: pod.start_tbwatch() for pod in node.pods(job)}
    assert {first.wait().status for first in passes.values()} - {0} == {3}
    shares = [first.logs("summary")[0]["delivered"]["stats"] for first in passes.values()]
    assert all(shares)
    assert sum(shares) == len(rows()) == 2 * len(RUNS)


def test_a_backfill_whose_points_are_refused_fails_with_the_reason_and_makes_no_second_pass(render, node):
    write(node.claim("logs") / A, scalar(1, value=math.nan))
    with socket.socket() as closed:  # The sink refuses a NaN before it sends anything.
        closed.bind(("127.0.0.1", 0))
        sink = f"mlops:http://127.0.0.1:{closed.getsockname()[1]}/stats/1"
        [job] = render(ON_A_CLAIM | {"mode": "backfill", "sinks": [sink]})
        [pod] = node.pods(job)
        backfill = pod.start_tbwatch().wait()
    assert "Refused: 1 point" in pod.termination_message(backfill)
    assert pod.spec["restartPolicy"] == "Never"
    [rule] = [rule for rule in job["spec"]["podFailurePolicy"]["rules"] if rule["action"] == "FailIndex"]
    assert backfill.status in rule["onExitCodes"]["values"]
    assert (
        "--drain-timeout=600s" in pod.containers["tbwatch"]["args"]
    )  # With no restart, it waits an outage out.


def test_the_server_answers_to_its_services_names_and_asks_for_tokens(start_server):
    [server] = start_server(allowHosts=["stats.example.com"])
    reader = Api(server.url(""), TOKENS["read"])
    ours = [f"tbwatch-server{rest}:9607" for rest in ("", ".ml", ".ml.svc", ".ml.svc.cluster.local")]
    assert {reader.ask("runs", {"Host": host}).status for host in [*ours, "stats.example.com"]} == {200}
    assert reader.ask("runs", {"Host": "other.example.com"}).status >= 400
    assert Api(server.url("")).ask("runs").status == 401
    assert server.stop().status == 0


def test_servers_share_postgresql_with_its_password_from_a_secret(start_server, render, node, postgresql):
    database = postgresql.make_database()
    node.secrets["db"] = {"password": PASSWORD}
    password = {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    url = database.replace(f":{PASSWORD}@", "@")
    _, second = start_server(postgresql=url, replicas=2, auth=False, env=[password])
    pod = Pod(node, render({"tokenSecret": ""}, parent=True)[0], "a")
    train_beside_native_sidecars(pod)
    assert len(Api(second.url("")).series(f"ml/a/{pod.uid}")) == len(sql_rows(database)) == 3
