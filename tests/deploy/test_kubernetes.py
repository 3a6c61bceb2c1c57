"""The chart and the manifests: what helm refuses, and what a real API server accepts."""

import json
import re

import pytest
import yaml

import tbwatch
from tbwatch.config.options import OPTIONS
from tbwatch.config.serving import SERVE_OPTIONS
from tbwatch.verdict import EVENTS
from tests.support.kubernetes import CHART, MANIFESTS, NAMESPACE, objects
from tests.support.outputs import DOCS

pytestmark = pytest.mark.deploy

POSTGRESQL = "postgresql://tbwatch@db/tbwatch"
PASSWORD = {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
EXTRA_VOLUME = {
    "volumes": [{"name": "extra", "persistentVolumeClaim": {"claimName": "extra"}}],
    "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
}
NOTIFY = {"secret": "tbwatch-notify", "events": list(EVENTS)}
WATCHER = {"mode": "watcher", "image": "tbwatch", "logdir": "gs://bucket/logs", "sinks": [POSTGRESQL]}
BACKFILL = WATCHER | {"mode": "backfill"}
SERVER = {"image": "tbwatch", "tokenSecret": "tbwatch-tokens", "server": {"enabled": True}}
EVERYTHING = {
    **EXTRA_VOLUME,
    "shards": 3,
    "imagePullSecrets": [{"name": "pull"}],
    "logdir": "/logs/vision",
    "logVolume": "logs",
    "name": "vision",
    "tokenSecret": "tbwatch-tokens",
    "notify": NOTIFY,
    "stallAfter": "2h",
    "drainSeconds": 90,
    "listen": "[::]:9000",
    "args": ["--label=team=vision"],
    "env": [PASSWORD],
    "securityContext": {"runAsUser": 1000680000, "runAsGroup": 0, "supplementalGroups": [1000680001]},
    "storage": {"size": "2Gi", "className": "fast"},
    "serviceAccount": {"create": True, "annotations": {"example.com/identity": "reader"}},
    "podLabels": {"azure.workload.identity/use": "true", "app.kubernetes.io/name": "other"},
    "podAnnotations": {"example.com/team": "vision"},
    "nodeSelector": {"pool": "cpu"},
    "tolerations": [{"operator": "Exists"}],
    "server": {
        "enabled": True,
        "postgresql": POSTGRESQL,
        "replicas": 2,
        "env": [PASSWORD],
        "notify": NOTIFY,
        **EXTRA_VOLUME,
    },
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}, "allNamespaces": True},
    "prometheusRule": {"enabled": True, "labels": {"release": "prometheus"}},
}
SCRAPED_SIDECAR = {"scrape": {"enabled": True, "podLabels": {"job-name": "{{ .Release.Name }}"}}}
_BY_NAME = {"key": "app.kubernetes.io/name", "operator": "In", "values": ["prometheus", "prometheus-agent"]}
PROMETHEUS = [
    {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}},
        "podSelector": {"matchExpressions": [_BY_NAME]},
    },
    {"podSelector": {"matchExpressions": [_BY_NAME]}},
]
NO_IDS = {"securityContext": {"runAsUser": None, "runAsGroup": None}}
MODES = {
    "watcher": WATCHER,
    "watcher-with-everything": WATCHER | EVERYTHING,
    "watcher-with-assigned-ids": WATCHER | NO_IDS,
    "watcher-of-azure": WATCHER | {"logdir": "abfss://logs@account.dfs.core.windows.net/x"},
    "backfill": BACKFILL,
    "backfill-with-everything-and-the-longest-name-allowed": BACKFILL | EVERYTHING,
    "server": SERVER,
    "open-server": {"image": "tbwatch", "server": {"enabled": True, "auth": False}},
}


def pod_of(workload):
    """As its controller would make it. A pod is checked more strictly than a template."""
    spec = workload["spec"]["template"]["spec"]
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = (spec["volumes"] or []) + [
        {"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "pod"},
        "spec": spec | {"volumes": volumes},
    }


def admit(cluster, items, check=True):
    assert items
    pods = [pod_of(item) for item in items if "template" in item.get("spec", {})]
    return cluster.create(items + pods, "--dry-run=server", check=check)


@pytest.mark.parametrize("release", MODES)
def test_each_mode_is_accepted_under_restricted(cluster, release):
    admit(cluster, cluster.render(MODES[release], release=release))


@pytest.mark.parametrize("values", [{}, EXTRA_VOLUME | {"sinks": ["csv:/extra/x.csv"], "env": [PASSWORD]}])
def test_a_chart_with_the_sidecar_is_accepted_and_gains_no_other_object(cluster, values):
    [job] = cluster.render(values, parent=True)
    admit(cluster, [job])


@pytest.mark.parametrize("path", sorted(MANIFESTS.iterdir()), ids=lambda path: path.name)
def test_each_manifest_is_accepted_under_restricted(cluster, path):
    admit(cluster, objects(path.read_text()))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"securityContext": {}}, 'violate PodSecurity "restricted'), ({"arg": []}, "unknown field")],
)
def test_the_api_server_refuses_a_lax_or_misspelt_sidecar(cluster, change, complaint):
    [job] = objects((MANIFESTS / "job.yaml").read_text())
    job["spec"]["template"]["spec"]["initContainers"][0] |= change
    refusal = cluster.create([job], "--dry-run=server", check=False)
    assert refusal.returncode
    assert complaint in refusal.stderr


@pytest.mark.parametrize("mode", ["watcher", "backfill"])
def test_a_release_can_be_upgraded_to_more_shards_and_to_postgresql(cluster, mode):
    values = WATCHER | SERVER | {"mode": mode}
    notes = cluster.helm("install", values, release=mode).stdout
    assert f"stats:http://{mode}-tbwatch-server.{NAMESPACE}.svc:9607" in notes
    cluster.helm("upgrade", values | {"shards": 2, "server": EVERYTHING["server"]}, release=mode)


def test_the_pod_monitor_picks_a_sidecar_by_its_port_alone(cluster):
    [monitor] = cluster.render({"podMonitor": {"enabled": True}})
    [job] = cluster.render({"scrape": {"enabled": True, "networkPolicy": False}}, parent=True)
    [port] = job["spec"]["template"]["spec"]["initContainers"][0]["ports"]
    assert monitor["spec"] == {"selector": {}, "podMetricsEndpoints": [{"port": port["name"]}]}


def stored(cluster, items):
    """As the API server keeps them, with its defaults and the labels that it gives a Job's pods."""
    done = cluster.create(items, "--dry-run=server", "--output=json")
    return {item["kind"]: item.get("spec") for item in map(json.loads, re.split(r"\n(?=\{)", done.stdout))}


@pytest.mark.parametrize("origin", ["chart", "manifest"])
def test_a_scraped_sidecars_pod_admits_prometheus_to_the_metrics_and_its_job_to_all_ports(cluster, origin):
    if origin == "chart":
        items = cluster.render(SCRAPED_SIDECAR, release="resnet", parent=True)
    else:
        items = [objects((MANIFESTS / name).read_text())[0] for name in ("job.yaml", "network-policy.yaml")]
    found = stored(cluster, items)
    policy, labels = found["NetworkPolicy"], found["Job"]["template"]["metadata"]["labels"]
    assert policy["podSelector"] == {"matchLabels": {"job-name": labels["job-name"]}}
    assert policy["policyTypes"] == ["Ingress"]
    assert policy["ingress"] == [
        {"from": PROMETHEUS, "ports": [{"port": 9606, "protocol": "TCP"}]},
        {"from": [{"podSelector": policy["podSelector"]}]},
    ]


@pytest.mark.parametrize("peers", [None, [{"ipBlock": {"cidr": "10.1.0.0/16"}}]])
def test_a_scraped_watcher_admits_only_its_scrapers_and_the_server_stays_reachable(cluster, peers):
    found = stored(
        cluster, cluster.render(WATCHER | EVERYTHING | {"scrape": {"from": peers} if peers else {}})
    )
    policy = found["NetworkPolicy"]
    assert policy["ingress"] == [{"from": peers or PROMETHEUS, "ports": [{"port": 9000, "protocol": "TCP"}]}]
    selected = policy["podSelector"]["matchLabels"].items()
    assert selected <= found["StatefulSet"]["template"]["metadata"]["labels"].items()
    assert not selected <= found["Deployment"]["template"]["metadata"]["labels"].items()


def test_the_sink_prometheus_opens_a_port_only_behind_a_policy(cluster):
    values = {"sinks": ["prometheus"]}
    [job] = cluster.render(values, parent=True)
    [sidecar] = job["spec"]["template"]["spec"]["initContainers"]
    assert "--listen=127.0.0.1:9606" in sidecar["args"]
    assert sidecar["ports"] == [{"name": "tbwatch", "containerPort": 9606}]
    labelled = cluster.render(values | {"scrape": {"podLabels": {"app": "a"}}}, parent=True)
    for items in (labelled, cluster.render(WATCHER | values)):
        assert "--listen=0.0.0.0:9606" in str(items)
        assert "NetworkPolicy" in stored(cluster, items)


def test_a_sidecar_with_a_user_of_its_own_is_restricted_in_a_pod_that_sets_none(cluster):
    [job] = cluster.render({"securityContext": {"runAsUser": 1000}}, parent=True)
    pod = job["spec"]["template"]["spec"]
    pod["containers"][0]["securityContext"] |= pod.pop("securityContext")
    admit(cluster, [job])


def test_a_sidecar_leaves_a_bucket_its_own_name(cluster):
    [job] = cluster.render({"logdir": "gs://bucket/logs", "logVolume": ""}, parent=True)
    assert "--name" not in str(job["spec"]["template"]["spec"]["initContainers"][0]["args"])


def test_the_prometheus_rule_holds_the_alerts_unchanged(cluster):
    [rule] = cluster.render({"prometheusRule": EVERYTHING["prometheusRule"]})
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "prometheus"


def test_a_watcher_reads_as_the_given_user_and_cannot_change_the_claim(cluster):
    [watcher] = [o for o in cluster.render(WATCHER | EVERYTHING) if o["kind"] == "StatefulSet"]
    pod = watcher["spec"]["template"]["spec"]
    assert {"runAsUser": 1000680000, "runAsGroup": 0}.items() <= pod["containers"][0][
        "securityContext"
    ].items()
    assert pod["securityContext"]["supplementalGroups"] == [1000680001]
    assert {"claimName": "logs", "readOnly": True} in [v.get("persistentVolumeClaim") for v in pod["volumes"]]
    assert watcher["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert pod["serviceAccountName"] == "tbwatch"
    assert pod["terminationGracePeriodSeconds"] > EVERYTHING["drainSeconds"]


@pytest.mark.parametrize(
    ("values", "field"),
    [
        (WATCHER | {"sink": ["prometheus"]}, "'sink'"),
        (WATCHER | {"server": {"replica": 2}}, "'replica'"),
        (WATCHER | {"mode": "daemon"}, "mode"),
        (WATCHER | {"mode": "sidecar"}, "mode:"),
        (WATCHER | {"image": ""}, "image:"),
        (WATCHER | {"shards": 0}, "shards"),
        (WATCHER | {"drainSeconds": "20s"}, "drainSeconds"),
        (WATCHER | {"listen": "127.0.0.1:9606"}, "listen"),
        (WATCHER | {"securityContext": {"runAsUser": "root"}}, "runAsUser"),
        (WATCHER | {"scrape": {"from": []}}, "from"),  # To Kubernetes, that is everyone.
        (WATCHER | {"serviceAccount": {"annotations": {"a": "b"}}}, "serviceAccount.annotations:"),
        (WATCHER | {"args": ["--drain-timeout=1h"]}, "args:"),
        (WATCHER | {"args": ["--final-drain"]}, "args:"),
        (WATCHER | {"args": ["--notify=ntfy://hunter2"]}, "notify.secret"),
        (WATCHER | {"notify": {"secret": "ntfy://hunter2"}}, "notify.secret:"),
        (WATCHER | {"notify": {"events": ["nan"]}}, "events"),
        (
            SERVER | {"server": {"enabled": True, "notify": {"secret": "a://hunter2"}}},
            "server.notify.secret:",
        ),
        (WATCHER | {"logdir": "/logs", "name": "x"}, "logdir:"),
        (WATCHER | {"logdir": "file:///logs-old", "logVolume": "logs", "name": "x"}, "logdir:"),
        (WATCHER | {"logdir": "/logs", "logVolume": "logs"}, "name:"),
        (WATCHER | {"logdir": "s3://key:hunter2/x@bucket/logs"}, "logdir:"),
        (WATCHER | {"logdir": "oss://bucket?id=a&key=hunter2&host=h/logs"}, "logdir:"),
        (WATCHER | {"logdir": "az://logs@account/x?sv=1&sig=hunter2"}, "logdir:"),
        (WATCHER | {"sinks": []}, "sinks:"),
        (WATCHER | {"sinks": ["postgresql://me:hunter2@db/x"]}, "sinks:"),
        (WATCHER | EXTRA_VOLUME | {"sinks": ["sqlite:/extra/x.db"], "shards": 2}, "sinks:"),
        (BACKFILL | {"sinks": ["sqlite:x.db"]}, "sinks:"),
        (BACKFILL | {"sinks": ["parquet:out"]}, "sinks:"),
        (BACKFILL | {"sinks": ["prometheus"]}, "sinks:"),
        (SERVER | {"tokenSecret": ""}, "tokenSecret:"),
        (SERVER | {"server": {"enabled": True, "replicas": 2}}, "server.replicas:"),
        (
            SERVER | {"server": {"enabled": True, "postgresql": "postgresql://a:hunter2@b"}},
            "server.postgresql:",
        ),
    ],
)
def test_a_wrong_value_fails_the_install_with_its_name_and_no_secret(cluster, values, field):
    refusal = cluster.helm("install", values, check=False)
    assert refusal.returncode
    assert field in refusal.stderr
    assert "hunter2" not in refusal.stderr


@pytest.mark.parametrize(
    ("values", "options", "complaint"),
    [
        ({"logVolume": ""}, [], "logdir:"),
        ({"sinks": ["jsonl:/logs/x.jsonl"]}, [], "sinks:"),
        ({"shards": 2}, [], "shards:"),
        ({"scrape": {"enabled": True}}, [], "scrape.podLabels:"),
        ({"securityContext": {"supplementalGroups": [1]}}, [], "supplementalGroups:"),
        ({"logvolume": "logs"}, [], "'logvolume'"),
        ({}, ["--kube-version=1.28.9"], "1.29"),
    ],
)
def test_a_sidecar_that_could_not_work_fails_the_users_chart(cluster, values, options, complaint):
    assert complaint in cluster.helm("template", values, *options, parent=True, check=False).stderr


def test_no_variable_that_kubernetes_makes_for_a_service_is_an_option():
    variables = [option.variable for option in (OPTIONS | SERVE_OPTIONS).values()]
    assert not [name for name in variables if re.search(r"_(SERVICE_HOST|PORT)(_|$)", name)]


def test_the_chart_has_tbwatchs_version_and_each_value_is_documented():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == tbwatch.__version__
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    page = (DOCS / "guides/kubernetes-chart.md").read_text()
    tables = ("inject", "server", "scrape")
    names = [*values, *(f"{table}.{name}" for table in tables for name in values[table])]
    assert not [name for name in names if not re.search(rf"`{name}[`.]", page)]
