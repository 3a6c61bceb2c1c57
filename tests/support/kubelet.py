"""Runs a workload's containers as processes, with their own commands, arguments and variables.

Volumes are directories, the listen address becomes loopback, and so do the names of Services.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.support.events import A, log, scalar
from tests.support.kubernetes import NAMESPACE
from tests.support.process import TIMEOUT, Tbwatch, http_get

TOKENS = {"read": "to-read", "write": "to-write"}
IMAGE_USER = 65532
# As with `capabilities: {drop: [ALL]}`, where root too is bound by a file's mode.
_NO_CAPABILITIES = () if os.geteuid() else ("setpriv", "--bounding-set=-all")

# Logs steps 1 and 2, and step 3 once it is given an exit status. A signal does not hurry it.
TRAINER = f"""
import pathlib, signal, sys
signal.signal(signal.SIGTERM, lambda *_: print("stopping", flush=True))
path = pathlib.Path(sys.argv[1].removeprefix("--logdir="), "run", {A!r})
path.parent.mkdir(exist_ok=True)
path.write_bytes({log(1, 2)!r})
print("training", flush=True)
status = int(input())
with path.open("ab") as file:
    file.write({scalar(3)!r})
sys.exit(status)
"""


def expand(text, variables):
    """$(VAR) stays as it is if VAR is not set, and $$ is one dollar."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def listen_address(container):
    [address] = [a.removeprefix("--listen=") for a in container["args"] if a.startswith("--listen=")]
    host, _, port = address.rpartition(":")
    return host, int(port)


class Node(ExitStack):
    """Holds what outlasts a pod, and at its end kills the processes that are left."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.secrets = {"tbwatch-tokens": TOKENS}
        self.services = {}  # From NAME:PORT to an address on loopback.
        (directory / "train.py").write_text(TRAINER)

    def claim(self, name):
        (self.directory / "claims" / name).mkdir(parents=True, exist_ok=True)
        return self.directory / "claims" / name

    def pods(self, workload):
        spec, name = workload["spec"], workload["metadata"]["name"]
        count = spec.get("replicas", spec.get("completions", 1))
        return [Pod(self, workload, f"{name}-{index}", index) for index in range(count)]

    def own(self, process):
        self.enter_context(process)
        self.callback(process.kill)
        return process


class Pod:
    def __init__(self, node, workload, name, index=0):
        self._node = node
        self.spec = workload["spec"].get("template", workload)["spec"]
        namespace = workload["metadata"].get("namespace", NAMESPACE)
        self.containers = {
            c["name"]: c for c in self.spec.get("initContainers", []) + self.spec["containers"]
        }
        self.uid = str(uuid.uuid4())
        self._termination_log = node.directory / f"termination-log-{self.uid}"
        self._fields = {"metadata.name": name, "metadata.namespace": namespace, "metadata.uid": self.uid}
        if workload["kind"] == "StatefulSet":
            self._fields["metadata.labels['apps.kubernetes.io/pod-index']"] = str(index)
        if workload["spec"].get("completionMode") == "Indexed":
            self._fields["metadata.annotations['batch.kubernetes.io/job-completion-index']"] = str(index)
        self.volumes = {volume["name"]: self._make(volume) for volume in self.spec["volumes"]}
        for template in workload["spec"].get("volumeClaimTemplates", []):
            self.volumes[template["metadata"]["name"]] = node.claim(f"{template['metadata']['name']}-{name}")

    def start_tbwatch(self, name="tbwatch"):
        container = self.containers[name]
        assert "command" not in container  # The image's entry point is tbwatch.
        arguments, variables = self._resolve(container, container["args"])
        arguments = [re.sub("^--listen=.*:.*", "--listen=127.0.0.1:0", argument) for argument in arguments]
        self._termination_log.write_text("")
        arguments = [each.replace("/dev/termination-log", str(self._termination_log)) for each in arguments]
        assert all(host == "127.0.0.1" for host in re.findall(r"https?://([^:/]+)", " ".join(arguments)))
        tbwatch = Tbwatch(
            arguments, self._localize(container, "/var/lib/tbwatch"), variables, _NO_CAPABILITIES
        )
        self._node.own(tbwatch.process)
        return tbwatch

    def probe(self, tbwatch, name="tbwatch"):
        """Waits for the start, and asks each probe's route once."""
        container = self.containers[name]
        host, port = listen_address(container)
        real_port = tbwatch.until_logged("ready")["listen"].rpartition(":")[2]
        for probe in [probe for key, probe in container.items() if key.endswith("Probe")]:
            if "exec" in probe:
                command = [word.replace(str(port), real_port) for word in probe["exec"]["command"]]
                assert self.start(name, command).wait(TIMEOUT) == 0
            else:
                assert host != "127.0.0.1"  # The kubelet asks at the pod's address.
                assert probe["httpGet"]["port"] == port
                http_get(tbwatch.url(probe["httpGet"]["path"]))
        return tbwatch

    def renew_secrets(self):
        for volume in self.spec["volumes"]:
            if "secret" in volume:
                self._fill(self.volumes[volume["name"]], volume["secret"])

    def user(self, name="tbwatch"):
        """The container's word beats the pod's, and that the image's."""
        context = self.spec.get("securityContext", {}) | self.containers[name]["securityContext"]
        user = context.get("runAsUser", IMAGE_USER)
        assert user or not context.get("runAsNonRoot"), "The kubelet would not start it."
        return user

    def termination_message(self, tbwatch):
        written, policy = (
            self._termination_log.read_text(),
            self.containers["tbwatch"]["terminationMessagePolicy"],
        )
        if written or not tbwatch.status or policy == "File":
            return written[-4096:]
        return (
            "".join(tbwatch.stderr.splitlines(keepends=True)[-80:]).encode()[-2048:].decode(errors="replace")
        )

    def start(self, name, command=None):
        """Any other container, or a command inside one."""
        container = self.containers[name]
        command, variables = self._resolve(
            container, command or container["command"] + container.get("args", [])
        )
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            command, cwd=self._node.directory, env=path | variables, start_new_session=True, **pipes
        )
        self._node.own(process)
        self._node.callback(_kill_with_children, process)
        return process

    def _make(self, volume):
        if "persistentVolumeClaim" in volume:
            return self._node.claim(volume["persistentVolumeClaim"]["claimName"])
        directory = Path(tempfile.mkdtemp(dir=self._node.directory))
        if "emptyDir" not in volume:
            self._fill(directory, volume["secret"])
        return directory

    def _fill(self, directory, source):
        if source["secretName"] in self._node.secrets or not source.get("optional"):
            secret = self._node.secrets[source["secretName"]]
            for item in source.get("items", [{"key": key, "path": key} for key in secret]):
                (directory / "draft").write_text(secret[item["key"]])
                (directory / "draft").replace(directory / item["path"])

    def _resolve(self, container, words):
        variables = {}
        for variable in container.get("env", []):
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                value = self._fields[source["fieldRef"]["fieldPath"]]
            elif secret := source.get("secretKeyRef"):
                if secret.get("optional") and secret["name"] not in self._node.secrets:
                    continue
                value = self._node.secrets[secret["name"]][secret["key"]]
            else:
                value = self._localize(container, expand(variable["value"], variables))
            variables[variable["name"]] = value
        return [self._localize(container, expand(word, variables)) for word in words], variables

    def _localize(self, container, text):
        places = {mount["mountPath"]: self.volumes[mount["name"]] for mount in container["volumeMounts"]}
        places |= {f"//{name}": f"//{address}" for name, address in self._node.services.items()}
        pattern = rf"(?<![\w/])({'|'.join(map(re.escape, places))})(?![\w-])"
        return re.sub(pattern, lambda found: str(places[found[1]]), text)


def finish(trainer, status=0):
    trainer.communicate(f"{status}\n", timeout=TIMEOUT)
    assert trainer.returncode == status


def _kill_with_children(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
