"""Helm, and a real API server on loopback. No controller or kubelet runs, so no pod does."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

import urllib3
import yaml

from tests.support import ROOT
from tests.support.outputs import DATA
from tests.support.process import TIMEOUT, wait_until

CHART = ROOT / "helm" / "tbwatch"
MANIFESTS = ROOT / "deploy" / "kubernetes"
NAMESPACE = "ml"


def objects(text):
    return [found for found in yaml.safe_load_all(text) if found]


class Answer(NamedTuple):
    is_accepted: bool
    item: dict
    warnings: str


class KubernetesClients:
    """helm and kubectl, with a home and a kubeconfig of their own."""

    def __init__(self, directory):
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        self.kubeconfig.touch(mode=0o600)
        self.parent = shutil.copytree(DATA / "kubernetes" / "parent", directory / "parent")
        shutil.copytree(CHART, self.parent / "charts" / "tbwatch")

    def call(self, *command, stdin="", check=True):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.directory), "KUBECONFIG": str(self.kubeconfig)}
        done = subprocess.run(
            list(map(str, command)), input=stdin, env=env, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def helm(self, verb, values, *options, release="tbwatch", parent=False, check=True):
        """With `parent`, the chart is a dependency of a user's."""
        chart, values = (self.parent, {"tbwatch": values}) if parent else (CHART, values)
        command = ["helm", verb, release, chart, "--namespace", NAMESPACE, "--values=-", *options]
        return self.call(*command, stdin=json.dumps(values), check=check)

    def render(self, values, **keywords):
        return objects(self.helm("template", values, **keywords).stdout)


class KubernetesCluster(KubernetesClients):
    """Its namespace enforces the Pod Security level `restricted`."""

    def start(self, running):
        with ExitStack() as probes:
            sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            client, peer, port = (probe.getsockname()[1] for probe in sockets)
        client, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        url = f"https://127.0.0.1:{port}"
        self.call("openssl", "genrsa", "-out", self.directory / "accounts.key", "2048")
        (self.directory / "tokens.csv").write_text("secret,tester,1,system:masters\n")
        self._point_clients_at(url)
        etcd = {
            "data-dir": "etcd",
            "unsafe-no-fsync": "true",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        api = {
            "etcd-servers": client,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": "certificates",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": url,
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-cluster-ip-range": "10.0.0.0/24",
            "endpoint-reconciler-type": "none",
            "feature-gates": "MutatingAdmissionPolicy=true",
            "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
            "disable-admission-plugins": "ServiceAccount",  # No controller makes the default account.
        }
        processes = [self._launch(running, "etcd", etcd), self._launch(running, "kube-apiserver", api)]
        log = self.directory / "kube-apiserver.log"

        def is_ready():
            assert all(process.poll() is None for process in processes), log.read_text()
            return "Serving securely" in log.read_text() and not self._probe().returncode

        wait_until(is_ready, log.read_text)
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        namespace = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": levels},
        }
        self.create([namespace, *objects((DATA / "kubernetes" / "crds.yaml").read_text())])
        self.call("kubectl", "wait", "--for=condition=Established", "crd", "--all")

    def create(self, items, *options, check=True):
        """Pod Security only warns about a Job or a StatefulSet, so a warning is an error."""
        command = ["kubectl", "create", "--validate=strict", "--warnings-as-errors", "--filename=-", *options]
        return self.call(*command, stdin=yaml.safe_dump_all(items), check=check)

    def post(self, path, item):
        """Far cheaper than kubectl."""
        reply = self._pool.request("POST", self._url + path, json=item)
        return Answer(reply.status == 201, reply.json(), reply.headers.get("Warning", ""))

    def _probe(self):
        return self.call("kubectl", "get", "--raw=/readyz", check=False)

    def _launch(self, running, program, options):
        command = [program, *(f"--{name}={value}" for name, value in options.items())]
        with open(self.directory / f"{program}.log", "wb") as log:
            process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        running.enter_context(process)
        running.callback(process.kill)
        return process

    def _point_clients_at(self, url):
        authority = str(self.directory / "certificates" / "apiserver.crt")
        self._url = url
        self._pool = urllib3.PoolManager(
            ca_certs=authority, headers={"Authorization": "Bearer secret"}, timeout=TIMEOUT
        )
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority}}],
            "users": [{"name": "test", "user": {"token": "secret"}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}
            ],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
