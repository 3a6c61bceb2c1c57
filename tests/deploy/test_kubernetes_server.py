"""What the chart puts around its server: an Ingress, policies and retention."""

import json
import shutil
import time

import pytest
import yaml

from tests.support.api import Api, batch
from tests.support.kubelet import TOKENS, Pod
from tests.support.kubernetes import CHART, NAMESPACE
from tests.support.postgresql import PASSWORD
from tests.support.teams import as_toml, team

pytestmark = pytest.mark.deploy

DAY = 86_400
INGRESS = {"enabled": True, "className": "nginx", "hosts": ["tb.example.com", "*.tb.example.com"]}
CONTROLLER = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ingress"}}}
RULES = {
    "debug": {"olderThan": "2d", "runs": ["debug/*", "$(X) $$"], "sources": ["vision/*"]},
    "by-label-" + "x" * 60: {"olderThan": "48h", "labels": {"tier": "scratch"}, "schedule": "@hourly"},
    "all": {"olderThan": "90d", "keepLabels": {"keep": "true"}},
    "trial": {"olderThan": "1h", "dryRun": True},
}
EVERYTHING = {
    "teamsSecret": "teams",
    "ingress": INGRESS | {"tlsSecret": "tls", "annotations": {"example.com/issuer": "own"}},
    "networkPolicy": {"enabled": True, "from": [CONTROLLER]},
    "disruptionBudget": True,
    "retention": {"rules": RULES},
}


def values(**server):
    return {"image": "tbwatch", "tokenSecret": "tbwatch-tokens", "server": {"enabled": True} | server}


def of_kind(items, *kinds):
    return [item for item in items if item["kind"] in kinds]


def selects(selector, template):
    return selector.items() <= template["metadata"]["labels"].items()


def start_server(items, node):
    [pod] = node.pods(*of_kind(items, "StatefulSet", "Deployment"))
    return pod.start_tbwatch("server")


@pytest.fixture(scope="module")
def items(cluster):
    items = cluster.render(values(**EVERYTHING))
    cluster.create(items, "--dry-run=server")
    return items


def test_the_ingress_leads_to_a_server_that_knows_its_hosts_and_all_tokens(items, node):
    [ingress], [service] = of_kind(items, "Ingress"), of_kind(items, "Service")
    assert ingress["spec"]["tls"] == [{"hosts": INGRESS["hosts"], "secretName": "tls"}]
    assert ingress["metadata"]["annotations"] == {
        "example.com/issuer": "own",
        "nginx.ingress.kubernetes.io/proxy-body-size": "4m",
    }
    backend = {"name": service["metadata"]["name"], "port": {"name": service["spec"]["ports"][0]["name"]}}
    routes = {
        rule["host"]: rule["http"]["paths"][0]["backend"]["service"] for rule in ingress["spec"]["rules"]
    }
    assert routes == dict.fromkeys(INGRESS["hosts"], backend)

    node.secrets["teams"] = {"tokens.toml": as_toml(team("vision"))}
    url = start_server(items, node).url("")

    def status(token, host):
        return Api(url, token).ask("runs", {"Host": host, "Origin": f"https://{host}"}).status

    assert status("vision-s3cret", "tb.example.com") == status(TOKENS["read"], "a.tb.example.com") == 200
    assert status(None, "tb.example.com") == 401
    assert status(TOKENS["read"], "example.com") >= 400


def test_the_policies_and_the_service_are_for_the_server_and_not_for_retention(items):
    [server], [budget], [policy], [service] = (
        [item["spec"] for item in of_kind(items, kind)]
        for kind in ("StatefulSet", "PodDisruptionBudget", "NetworkPolicy", "Service")
    )
    pruner = of_kind(items, "CronJob")[0]["spec"]["jobTemplate"]["spec"]["template"]
    [beside] = pruner["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    selectors = [budget["selector"], policy["podSelector"], beside["labelSelector"]]
    for labels in (service["selector"], *(selector["matchLabels"] for selector in selectors)):
        assert (selects(labels, server["template"]), selects(labels, pruner)) == (True, False)
    assert (budget["maxUnavailable"], server["replicas"]) == (1, 1)
    assert policy["ingress"] == [{"from": [CONTROLLER, {"podSelector": {}}], "ports": [{"port": 9607}]}]


def test_the_network_policy_admits_the_namespaces_of_added_sidecars(cluster):
    inject = {"enabled": True, "namespaceSelector": {"matchLabels": {"ml": "yes"}}}
    served = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"
    text = cluster.helm(
        "template", values(networkPolicy={"enabled": True}) | {"inject": inject}, served
    ).stdout
    [policy] = of_kind(filter(None, yaml.safe_load_all(text)), "NetworkPolicy")
    assert {"namespaceSelector": inject["namespaceSelector"]} in policy["spec"]["ingress"][0]["from"]


def retain(items, node):
    """Runs all CronJobs at once, as their common schedule does, beside the server."""
    node.secrets["teams"] = {"tokens.toml": as_toml(team("vision"))}
    url = start_server(items, node).url("")
    kept = [
        ("vision/a", "debug/new", 1, {}),
        ("speech/a", "debug/1", 3, {}),
        ("vision/a", "main", 89, {"tier": "gold"}),
        ("vision/a", "best", 91, {"keep": "true"}),
    ]
    deleted = [
        ("vision/a", "debug/1", 3, {}),
        ("vision/a", "$(X) $$", 3, {}),
        ("speech/a", "try", 3, {"tier": "scratch"}),
        ("speech/a", "main", 91, {}),
        ("vision/b", "debug/for-three-rules", 91, {"tier": "scratch"}),
    ]
    for source, run, days, labels in kept + deleted:
        moment = time.time() - days * DAY
        sent = batch([1], wall_times=[moment], modified=moment, source=source, run=run, labels=labels)
        Api(url, TOKENS["write"]).ingest(sent)
    jobs = [job | {"spec": job["spec"]["jobTemplate"]["spec"]} for job in of_kind(items, "CronJob")]
    pruners = [Pod(node, job, "a").start_tbwatch("prune") for job in jobs]
    assert [(pruner.wait().status, pruner.stderr) for pruner in pruners] == [(0, "")] * len(RULES)
    left = Api(url, TOKENS["read"]).listed("runs")
    assert {(run["source"], run["run"]) for run in left} == {run[:2] for run in kept}


def test_retention_deletes_by_its_rules_on_the_servers_volume(items, node):
    retain(items, node)


def test_retention_deletes_by_its_rules_in_postgresql(cluster, node, postgresql):
    node.secrets["db"] = {"password": PASSWORD}
    password = {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    url = postgresql.make_database().replace(f":{PASSWORD}@", "@")
    items = cluster.render(values(postgresql=url, env=[password], retention={"rules": RULES}))
    assert "affinity" not in json.dumps(items)
    retain(items, node)


def rule(**fields):
    return {"retention": {"rules": {"old": fields}}}


@pytest.mark.parametrize(
    ("server", "field"),
    [
        (rule(runs=["*"]), "server.retention.rules.old.olderThan:"),
        (rule(olderThan="0d"), "server.retention.rules.old.olderThan:"),
        (rule(olderThan=30), "server.retention.rules.old.olderThan:"),
        (rule(olderThan="1d", sources=[]), "sources"),  # To `prune`, that is all of them.
        (rule(olderThan="1d", source=["a/*"]), "'source'"),
        ({"ingress": INGRESS, "auth": False}, "server.ingress:"),
        ({"ingress": {"enabled": True}}, "server.ingress.hosts:"),
        ({"ingress": INGRESS, "networkPolicy": {"enabled": True}}, "server.networkPolicy.from:"),
        ({"teamsSecret": "teams", "auth": False}, "server.teamsSecret:"),
    ],
)
def test_what_would_delete_too_much_or_open_or_close_the_server_is_refused(cluster, server, field):
    assert field in cluster.helm("template", values(**server), check=False).stderr


def test_a_release_from_before_these_values_takes_an_upgrade_that_reuses_its_own(cluster, tmp_path):
    """Helm then ignores the new chart's defaults."""
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    del defaults["inject"]
    defaults["server"] = {key: value for key, value in defaults["server"].items() if key not in EVERYTHING}
    old = shutil.copytree(CHART, tmp_path / "old")
    (old / "values.yaml").write_text(json.dumps(defaults))
    cluster.call("helm", "install", "old", old, "-n", NAMESPACE, "--values=-", stdin=json.dumps(values()))
    more = {"server": {"ingress": INGRESS, "retention": {"rules": {"all": RULES["all"]}}}}
    notes = cluster.helm("upgrade", more, "--reuse-values", release="old").stdout
    assert "https://tb.example.com" in notes
    assert "all DELETES its runs after 90d" in notes
