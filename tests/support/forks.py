"""Runs a module in a fork of a process that has done the imports, which are most of a short run's cost."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.support.process import TIMEOUT

_ALWAYS = (
    "tbwatch.cli.watch", "tbwatch.cli.progress", "tbwatch.cli.status", "tbwatch.telemetry.logs",
    "tbwatch.app.daemon", "tbwatch.app.one_pass", "tbwatch.app.watcher", "tbwatch.status.text",
    "tbwatch.status.document", "tbwatch.events.decode.events", "tbwatch.sinks.csv", "tbwatch.sinks.jsonl",
    "tbwatch.sinks.prometheus", "tbwatch.sinks.sql", "tbwatch.sinks.stats", "tbwatch.storage.notify",
    "importlib.metadata", "watchdog.observers",
)  # fmt: skip
# By a part of the command line. A module that is missing here costs only time.
_WHERE_NAMED = {
    " serve ": "tbwatch.server.run",
    " check ": "tbwatch.health.check",
    " ls ": "tbwatch.cli.ls.logs",
    "--notify": "tbwatch.notify.notifier",
    "postgresql://": "psycopg",
    "gs://": "tbwatch.storage.clients.gcs",
    "s3://": "tbwatch.storage.clients.s3",
    "oss://": "tbwatch.storage.clients.oss",
    "az://": "tbwatch.storage.clients.azure",
    "--dask": "distributed",
    "distributed.cli": "distributed",
}
# Any other variable might be read by the interpreter or by an import, and a fork is too late for that.
_READ_AFTER_IMPORTS = (
    "TBWATCH_", "AWS_", "OSS_", "AZURE_", "STORAGE_EMULATOR_HOST", "COLUMNS", "PYTEST_CURRENT_TEST",
)  # fmt: skip
# Polars and tbwatch's command set these in the tests' own process. They would end all forking from then on.
_LEFT_BY_IMPORTS = ("_RJEM_MALLOC_CONF", "OPENBLAS_NUM_THREADS")


def _read_early(env):
    harmless = _READ_AFTER_IMPORTS + _LEFT_BY_IMPORTS
    return {name: value for name, value in env.items() if not name.startswith(harmless)}


class Forks:
    """A fork server for each set of modules, started when it is first needed."""

    def __init__(self):
        self._env = _read_early(os.environ)
        self._servers = {}
        self._lock = threading.Lock()

    def can_honour(self, variables):
        return sys.platform == "linux" and _read_early(os.environ | variables) == self._env

    def start(self, module, arguments, cwd, env, stderr, own_group=False):
        line = f"{module} {' '.join(arguments)} "
        modules = (*_ALWAYS, *(name for sign, name in _WHERE_NAMED.items() if sign in line))
        with self._lock:
            if modules not in self._servers:
                self._servers[modules] = _ForkServer(modules, self._env)
        request = {"module": module, "arguments": arguments, "cwd": str(cwd), "env": env}
        return Fork(self._servers[modules], stderr, **request, own_group=own_group)

    def close(self):
        for server in self._servers.values():
            server.close()


class _ForkServer:
    def __init__(self, modules, env):
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(TIMEOUT)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("forkserver.py"), *modules],
                env={name: value for name, value in env.items() if name != "PYTHONPATH"},
                stdin=theirs,
                stdout=subprocess.PIPE,  # Python sets its streams up by their kind.
            )

    def ask(self, streams=(), **request):
        with self._lock:
            socket.send_fds(self._channel, [json.dumps(request).encode()], streams)
            reply = self._channel.recv(64)
        assert reply, "The fork server has ended"
        return json.loads(reply)

    def close(self):
        with self._process, self._channel:
            self._process.kill()


class Fork:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, server, stderr, **request):
        self._server, self.args, self.returncode = server, request["arguments"], None
        self._lock = threading.RLock()
        ours, theirs = os.pipe()
        self.stdout = os.fdopen(ours, "rb")
        self.pid = server.ask([theirs, stderr.fileno()], **request)
        os.close(theirs)

    def poll(self):
        with self._lock:
            if self.returncode is None:
                self.returncode = self._server.ask(poll=self.pid)
            return self.returncode

    def wait(self, timeout=TIMEOUT):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def communicate(self, timeout=TIMEOUT):
        deadline, output = time.monotonic() + timeout, bytearray()
        while not self.stdout.closed:
            readable = select.poll()
            readable.register(self.stdout, select.POLLIN)
            if not readable.poll(1000 * max(deadline - time.monotonic(), 0)):
                raise subprocess.TimeoutExpired(self.args, timeout)
            if part := self.stdout.read1():
                output += part
            else:
                self.stdout.close()
        self.wait(deadline - time.monotonic())
        return bytes(output), None

    def send_signal(self, number):
        with self._lock:
            if self.poll() is None:  # Only a poll reaps it, so the id is still its own.
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.wait()
