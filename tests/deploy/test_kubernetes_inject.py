"""The sidecar by annotation: what a real API server makes of a pod, and what that sidecar then delivers."""

import copy
import json
from itertools import count

import pytest

from tests.support.api import Api
from tests.support.events import A, log, write
from tests.support.kubelet import Pod, finish
from tests.support.process import wait_until
from tests.support.teams import as_toml, team

pytestmark = pytest.mark.deploy

SERVICE = "hub-tbwatch-server.ml.svc:9607"
ALL_BUT_ONE = {"matchExpressions": [{"key": "left-out", "operator": "DoesNotExist"}]}
HUB = {
    "image": "tbwatch",
    "imagePullSecrets": [{"name": "pull"}],
    "notify": {"secret": "hooks"},
    "inject": {"enabled": True, "namespaceSelector": ALL_BUT_ONE},
    "server": {"enabled": True, "teamsSecret": "teams"},
}
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
IDS = {"runAsUser": 1000, "runAsGroup": 2000, "runAsNonRoot": True}
SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
LOGS = {"name": "logs", "emptyDir": {}}
CLAIM = {"name": "logs", "persistentVolumeClaim": {"claimName": "logs-train-0"}}
OTHER = {"name": "other", "image": "other", "securityContext": UNPRIVILEGED}
BY_POD = "$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)"
NUMBERS = count()


def pod(logs="logs", *, annotations=None, metadata=None, trainer=None, **spec):
    usual = {
        "name": "trainer",
        "image": "trainer",
        "command": ["python", "train.py", "--logdir=/out"],
        "volumeMounts": [{"name": "logs", "mountPath": "/out"}],
        "securityContext": UNPRIVILEGED,
    }
    annotations = ({} if logs is None else {"tbwatch/logs": logs}) | (annotations or {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "train-", "annotations": annotations} | (metadata or {}),
        "spec": {"containers": [usual | (trainer or {})], "volumes": [LOGS], "securityContext": IDS | SECCOMP}
        | spec,
    }


def owned_by(version, kind, **metadata):
    owner = {"apiVersion": version, "kind": kind, "name": "train", "uid": "1", "controller": True}
    return {"ownerReferences": [owner]} | metadata


def sidecar_of(answer):
    assert answer.is_accepted, answer.item["message"]
    *_, sidecar = answer.item["spec"]["initContainers"]
    assert (sidecar["name"], sidecar["restartPolicy"]) == ("tbwatch", "Always")
    return sidecar


def status_of(answer):
    return answer.item["metadata"].get("annotations", {}).get("tbwatch/status", "")


@pytest.fixture(scope="module")
def make_namespace(cluster):
    def make_namespace(labels=None, name=None):
        metadata = {"name": name or f"team-{next(NUMBERS)}", "labels": labels or {}}
        assert cluster.post("/api/v1/namespaces", {"metadata": metadata}).is_accepted
        return metadata["name"]

    return make_namespace


@pytest.fixture(scope="module")
def submit(cluster, make_namespace):
    """Installs the chart. The namespace `vision` enforces `restricted`, and `lax` nothing."""

    def submit(item, namespace="vision"):
        root = "api" if item["apiVersion"] == "v1" else "apis"
        path = f"/{root}/{item['apiVersion']}/namespaces/{namespace}/{item['kind'].lower()}s"
        return cluster.post(f"{path}?dryRun=All&fieldValidation=Strict", item)

    make_namespace(RESTRICTED, "vision")
    make_namespace(name="lax")
    assert "tbwatch/logs: VOLUME" in cluster.helm("install", HUB, release="hub").stdout
    wait_until(lambda: (answer := submit(pod("none"))).warnings and status_of(answer))
    return submit


def test_it_is_the_charts_sidecar_but_for_what_could_hold_up_the_trainer(cluster, submit):
    values = {"image": "tbwatch", "sinks": [f"stats:http://{SERVICE}"], "notify": HUB["notify"]}
    [job] = cluster.render(values, parent=True)
    spec = job["spec"]["template"]["spec"]
    by_template = submit(pod(None, initContainers=spec["initContainers"], volumes=spec["volumes"]))
    expected, volumes = sidecar_of(by_template), by_template.item["spec"]["volumes"]
    del expected["startupProbe"]
    expected["args"][expected["args"].index("--listen=127.0.0.1:9606")] = "--listen=off"
    expected["env"][-1]["valueFrom"]["secretKeyRef"]["optional"] = True
    volumes[-1]["secret"]["optional"] = True

    added = submit(pod())
    assert (sidecar_of(added), added.item["spec"]["volumes"]) == (expected, volumes)
    assert added.item["spec"]["terminationGracePeriodSeconds"] == spec["terminationGracePeriodSeconds"]
    assert added.item["spec"]["imagePullSecrets"] == [{"name": "pull"}]


PODS = {
    "Job": pod(metadata=owned_by("batch/v1", "Job"), restartPolicy="Never"),
    "StatefulSet": pod(
        metadata=owned_by("apps/v1", "StatefulSet", name="train-0"), volumes=[CLAIM], hostname="train-0"
    ),
    "PyTorchJob": pod(
        metadata=owned_by("kubeflow.org/v1", "PyTorchJob", name="train-worker-0"),
        trainer={"name": "pytorch", "ports": [{"name": "pytorchjob-port", "containerPort": 23456}]},
        initContainers=[OTHER | {"name": "init-pytorch"}],
        restartPolicy="OnFailure",
    ),
    "TrainJob": pod(
        metadata=owned_by("batch/v1", "Job", generateName="train-node-0-0-"),
        annotations={
            "jobset.sigs.k8s.io/jobset-name": "train",
            "batch.kubernetes.io/job-completion-index": "0",
        },
        trainer={"name": "node"},
        volumes=[{"name": "initializer", "persistentVolumeClaim": {"claimName": "data"}}, LOGS],
        subdomain="train",
    ),
    "with a mesh's sidecar": pod(initContainers=[OTHER | {"restartPolicy": "Always"}]),
    "with the pull secret": pod(imagePullSecrets=[{"name": "own"}, {"name": "pull"}]),
    "with the metrics' port": pod(trainer={"ports": [{"name": "tbwatch", "containerPort": 9606}]}),
    "with ids in its container": pod(
        securityContext={}, trainer={"securityContext": UNPRIVILEGED | IDS | SECCOMP}
    ),
    "with its image's user": pod(
        securityContext={}, trainer={"securityContext": UNPRIVILEGED | SECCOMP | {"runAsNonRoot": True}}
    ),
    "with small resources for the whole pod": pod(resources={"limits": {"cpu": "20m", "memory": "64Mi"}}),
}


@pytest.mark.parametrize("kind", PODS)
def test_a_restricted_pod_gains_the_sidecar_once_and_keeps_what_it_had(submit, kind):
    plain = copy.deepcopy(PODS[kind])
    del plain["metadata"]["annotations"]["tbwatch/logs"]
    before, added = submit(plain), submit(PODS[kind])
    sidecar = sidecar_of(added)
    assert (status_of(added), added.warnings) == ("Sidecar added", "")
    assert (status_of(before), before.warnings) == ("", "")
    old, new = before.item["spec"], added.item["spec"]
    assert new["initContainers"] == [*old.get("initContainers", []), sidecar]
    assert new["volumes"][:-2] == old["volumes"]
    changed = {key for key in new if new[key] != old.get(key)}
    assert changed <= {"initContainers", "volumes", "imagePullSecrets", "terminationGracePeriodSeconds"}

    again = submit(PODS[kind] | {"spec": new})
    assert (again.item["spec"], again.warnings) == (new, "")


@pytest.mark.parametrize("flag", ["--final-drain", "--exit-when=/logs/done"])
def test_a_pod_with_a_sidecar_of_another_name_is_left_alone(submit, flag):
    item = pod()
    item["spec"]["containers"].append(OTHER | {"args": [flag]})
    answer = submit(item)
    assert (answer.item["spec"].get("initContainers"), status_of(answer), answer.warnings) == (None, "", "")


@pytest.mark.parametrize(
    ("of_pod", "of_trainer", "user"),
    [
        ({}, {}, 65532),
        ({"runAsUser": 0}, {}, 0),
        ({"runAsUser": 7}, {}, 7),
        ({"runAsUser": 7}, {"runAsUser": 1000680000}, 1000680000),
        ({"runAsNonRoot": True}, {"runAsUser": 0, "runAsNonRoot": False}, 0),
        ({"runAsUser": 0, "runAsNonRoot": True}, {"runAsUser": 7}, 7),
    ],
)
def test_it_runs_as_the_container_that_writes_the_logs(submit, node, of_pod, of_trainer, user):
    item = pod(securityContext=of_pod, trainer={"securityContext": of_trainer})
    item["spec"]["containers"].insert(0, OTHER | {"securityContext": {"runAsUser": 1337}})
    assert Pod(node, submit(item, "lax").item, "a").user() == user


@pytest.mark.parametrize(
    ("item", "logdir", "name"),
    [
        (pod(" logs/\n"), "/logs", BY_POD),
        (pod("logs/a b/lr=0.1,é/"), "/logs/a b/lr=0.1,é", BY_POD),
        (pod(volumes=[CLAIM]), "/logs", "$(POD_NAMESPACE)/logs-train-0"),
        (pod("logs/x/", volumes=[CLAIM]), "/logs/x", "$(POD_NAMESPACE)/logs-train-0/x"),
        (pod(annotations={"tbwatch/name": "a'b\""}, volumes=[CLAIM]), "/logs", "$(POD_NAMESPACE)/a'b\""),
        (
            pod("logs/x", volumes=[{"name": "logs", "nfs": {"server": "filer", "path": "/$ml/"}}]),
            "/logs/x",
            "$(POD_NAMESPACE)/filer/$$ml/x",
        ),
    ],
)
def test_logs_that_outlast_their_pod_are_named_by_their_place(submit, item, logdir, name):
    sidecar = sidecar_of(submit(item, "lax"))
    assert sidecar["args"][:2] == [f"--logdir={logdir}", f"--name={name}"]
    assert {"name": "logs", "mountPath": "/logs", "readOnly": True} in sidecar["volumeMounts"]


ODD = [
    "",
    "/logs",
    "Logs",
    "logs,more",
    "logs/../x",
    "logs/.",
    "logs//x",
    "logs/$(X)",
    "logs/a\nb",
    "logs/\0",
]
BLOCK = {"volumeMounts": [], "volumeDevices": [{"name": "logs", "devicePath": "/dev/logs"}]}


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        *((pod(value), "must be VOLUME or VOLUME/DIRECTORY") for value in ODD),
        (pod("logs/" + "x" * 200_000), "up to 250 characters"),
        (pod("true"), "names the volume true, which the pod lacks"),
        (pod(volumes=[], trainer={"volumeMounts": []}), "which the pod lacks"),
        (pod(None, annotations={"tbwatch.io/logs": "logs"}), "tbwatch/logs is missing"),
        (pod(annotations={"tbwatch/name": ""}), "tbwatch/name must"),
        (pod(annotations={"tbwatch/labels": "a=b,c"}), "tbwatch/labels must"),
        (pod(annotations={"tbwatch/labels": "run=b"}), "tbwatch/labels must"),
        (pod(annotations={"tbwatch/labels": "my-team=b"}), "tbwatch/labels must"),
        (pod(volumes=[CLAIM], trainer=BLOCK), "block device"),
        (pod(trainer={"name": "tbwatch"}), "has the name tbwatch"),
        (pod(initContainers=[OTHER | {"name": "tbwatch"}]), "has the name tbwatch"),
        (pod(volumes=[LOGS, LOGS | {"name": "tbwatch-state"}]), "Rename yours"),
        (pod(os={"name": "windows"}, securityContext={}, trainer={"securityContext": {}}), "only on Linux"),
        (pod(nodeSelector={"kubernetes.io/os": "windows"}), "only on Linux"),
        (pod(annotations={"kubernetes.io/config.mirror": "1"}, nodeName="a"), "static pod"),
    ],
)
def test_a_pod_that_cannot_have_it_is_admitted_without_and_says_why(submit, item, cause):
    answer = submit(item, "lax")
    assert answer.is_accepted, answer.item["message"]
    assert "--final-drain" not in json.dumps(answer.item["spec"])
    assert status_of(answer).startswith("No sidecar: ")
    assert cause in status_of(answer)
    assert status_of(answer) in answer.warnings


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (pod(annotations={"tbwatch/label": "a=b"}), "Check the spelling"),
        (pod(trainer={"volumeMounts": []}), "no container can write"),
        (pod(hostNetwork=True), "ClusterFirstWithHostNet"),
    ],
)
def test_a_pod_whose_sidecar_may_be_of_no_use_is_warned(submit, item, cause):
    answer = submit(item, "lax")
    assert "ports" not in sidecar_of(answer)
    assert cause in status_of(answer)
    assert cause in answer.warnings


def test_a_pod_in_a_namespace_that_is_left_out_is_warned(submit, make_namespace):
    answer = submit(pod(), make_namespace({"left-out": "yes"}))
    assert "initContainers" not in answer.item["spec"]
    assert "inject.namespaceSelector" in answer.warnings


def workload(kind, item, annotations=None):
    template = {"metadata": item["metadata"] | {"labels": {"app": "a"}}, "spec": item["spec"]}
    job = {"template": template | {"spec": item["spec"] | {"restartPolicy": "Never"}}}
    replicated = {"template": template, "selector": {"matchLabels": {"app": "a"}}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    version, spec = {
        "Job": ("batch/v1", job),
        "CronJob": ("batch/v1", {"schedule": "@daily", "jobTemplate": {"spec": job}}),
        "Deployment": ("apps/v1", replicated),
        "StatefulSet": (
            "apps/v1",
            replicated | {"volumeClaimTemplates": [{"metadata": {"name": "own"}, "spec": claim}]},
        ),
    }[kind]
    metadata = {"name": "train", "annotations": annotations or {}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


@pytest.mark.parametrize("kind", ["Job", "CronJob", "Deployment", "StatefulSet"])
def test_whoever_makes_a_workload_is_warned_at_once(submit, kind):
    own = pod("own", trainer={"volumeMounts": [{"name": "own", "mountPath": "/out"}]})
    items = [
        workload(kind, own if kind == "StatefulSet" else pod()),
        workload(kind, pod("log")),
        workload(kind, pod(None), {"tbwatch/logs": "logs"}),
    ]
    right, misspelt, misplaced = answers = [submit(item) for item in items]
    assert all(answer.is_accepted for answer in answers)
    assert right.warnings == ""
    assert "names the volume log," in misspelt.warnings
    assert f"the annotation is on the {kind}. Move it" in misplaced.warnings


def sized(requests, limits):
    return pod(trainer={"resources": {"requests": requests, "limits": limits}})


def test_a_quota_that_demands_requests_and_limits_admits_it(cluster, submit, make_namespace):
    namespace = make_namespace()
    names = ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"]
    hard = dict.fromkeys(names, "100G")
    quota = {"metadata": {"name": "quota"}, "spec": {"hard": hard}}
    assert cluster.post(f"/api/v1/namespaces/{namespace}/resourcequotas", quota).is_accepted
    patch = json.dumps({"status": {"hard": hard, "used": dict.fromkeys(names, "0")}})  # As its controller.
    cluster.call("kubectl", "patch", "quota/quota", "-n", namespace, "--subresource=status", "-p", patch)
    wait_until(lambda: "must specify limits.cpu" in submit(pod(None), namespace).item.get("message", ""))
    answer = submit(sized({"cpu": "1", "memory": "1Gi"}, {"cpu": "2", "memory": "1Gi"}), namespace)
    assert sidecar_of(answer)["resources"]["requests"] == {"cpu": "50m", "memory": "96Mi"}


@pytest.mark.parametrize(
    "ranges",
    [
        [{"min": {"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"}}],
        [{"max": {"cpu": "40m", "memory": "90Mi"}}],
        [{"maxLimitRequestRatio": {"cpu": "2", "memory": "1"}, "default": {"cpu": "1", "memory": "1Gi"}}],
        [{"min": {"cpu": "200m"}}, {"max": {"memory": "256Mi"}}],
    ],
)
def test_a_limit_range_that_admits_the_pod_admits_its_sidecar(cluster, submit, make_namespace, ranges):
    namespace = make_namespace()
    for number, limits in enumerate(ranges):
        item = {"metadata": {"name": f"range-{number}"}, "spec": {"limits": [limits | {"type": "Container"}]}}
        assert cluster.post(f"/api/v1/namespaces/{namespace}/limitranges", item).is_accepted

    def is_in_force():
        own = pod(None, initContainers=[OTHER | {"resources": usual}])
        return not submit(own, namespace).is_accepted and submit(pod(None), namespace).is_accepted

    usual = sidecar_of(submit(pod()))["resources"]
    wait_until(is_in_force)
    wait_until(lambda: submit(pod(), namespace).is_accepted, lambda: submit(pod(), namespace).item)
    assert sidecar_of(submit(pod(), namespace))["resources"] != usual


def test_a_guaranteed_pod_stays_so(submit):
    answer = submit(sized({"cpu": "8000m"}, {"cpu": "8", "memory": "1Gi", "nvidia.com/gpu": "1"}))
    assert "nvidia.com/gpu" not in sidecar_of(answer)["resources"]["limits"]
    assert answer.item["status"]["qosClass"] == "Guaranteed"


def test_a_token_that_comes_late_and_is_then_replaced_loses_nothing(cluster, submit, node):
    node.secrets = {"teams": {"tokens.toml": as_toml(team("vision"), team("speech"))}}
    stored = cluster.call("kubectl", "get", "statefulset/hub-tbwatch-server", "--output=json")
    [host] = node.pods(json.loads(stored.stdout))
    server = host.start_tbwatch("server")
    node.services[SERVICE] = server.until_logged("ready")["listen"]
    reader = Api(server.url(""), "vision-s3cret")
    assert reader.ask("runs", {"Host": SERVICE}).status == 200

    labels = {"tbwatch/labels": "team=vision, note=a b"}
    command = {"command": ["python", "train.py", "--logdir=/out/mine"]}
    training = Pod(node, submit(pod("logs/mine", annotations=labels, trainer=command)).item, "a")
    source = f"vision/a/{training.uid}"
    write(training.volumes["logs"] / "other" / A, log(1, 9))
    (training.volumes["logs"] / "mine").mkdir()
    sidecar, trainer = training.start_tbwatch(), training.start("trainer")
    assert "Cannot read the token file" in json.dumps(sidecar.until_logged("sink_failing"))

    node.secrets["tbwatch-tokens"] = {"write": "vision-s3cret"}
    training.renew_secrets()
    sidecar.until(lambda: reader.listed("latest"))

    node.secrets["teams"] = {"tokens.toml": as_toml(team("vision", token="new"), team("speech"))}
    host.renew_secrets()
    server.until(lambda: Api(reader.url, "new").ask("runs").status == 200)
    finish(trainer)
    server.until_logged("token_refused")
    node.secrets["tbwatch-tokens"] = {"write": "new"}
    training.renew_secrets()
    assert sidecar.stop().status == 0

    reader = Api(reader.url, "new")
    [run] = reader.listed("runs")
    assert (run["source"], run["labels"]) == (source, {"team": "vision", "note": "a b"})
    assert [point["step"] for point in reader.series(source)] == [1, 2, 3]
    assert Api(reader.url, "speech-s3cret").listed("runs") == []


GROUP = "admissionregistration.k8s.io"


def test_the_policies_have_the_newest_version_that_the_cluster_serves(cluster):
    served = [f"--api-versions={GROUP}/{version}/MutatingAdmissionPolicy" for version in ("v1beta1", "v1")]
    assert f"{GROUP}/v1beta1" not in cluster.helm("template", HUB, *served).stdout
    assert "--feature-gates=MutatingAdmissionPolicy" in cluster.helm("template", HUB, check=False).stderr


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"mode": "watcher", "logdir": "gs://a/b", "sinks": ["jsonl:-"]}, "a release for each"),
        ({"logVolume": "logs"}, "inject.enabled:"),
        ({"server": {}}, "sinks: name one"),
        ({"sinks": ["prometheus"]}, "sinks: an added sidecar has no port"),
        ({"sinks": ["stats:http://tbwatch-server:9607"]}, "NAME.NAMESPACE.svc"),
        ({"volumes": [CLAIM]}, "volumes:"),
        ({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}, "volumeMounts:"),
    ],
)
def test_values_that_would_break_other_peoples_pods_are_refused(cluster, values, field):
    served = f"--api-versions={GROUP}/v1/MutatingAdmissionPolicy"
    assert field in cluster.helm("template", HUB | values, served, check=False).stderr
