"""Runs the real command, and waits on what it shows."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

TIMEOUT = 60
NEWS = ("incident", "run_state")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def http_get(url):
    with _direct.open(url, timeout=TIMEOUT) as response:
        return response.read().decode()


def wait_until(condition, describe=lambda: ""):
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < TIMEOUT, f"Timed out. {describe()}"
        time.sleep(min(0.01 + waited / 8, 0.2))  # Asking often takes the processor from what is awaited.
    return result


class Tbwatch:
    """One tbwatch process: one of `forks` if that is given, and else a new interpreter."""

    def __init__(self, arguments, cwd, env=None, prefix=(), forks=None):
        self._stderr = Path(cwd) / f"stderr-{time.monotonic_ns()}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TBWATCH_", "STATE_DIRECTORY"))}
        arguments, env = list(map(str, arguments)), inherited | (env or {})
        with open(self._stderr, "wb") as stderr:
            if forks:
                self.process = forks.start("tbwatch", arguments, cwd, env, stderr)
            else:
                self.process = subprocess.Popen(
                    [*prefix, sys.executable, "-m", "tbwatch", *arguments],
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                )

    @property
    def stderr(self):
        return self._stderr.read_text(encoding="utf-8")

    def logs(self, event=None):
        lines = [json.loads(line) for line in self.stderr.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if event in (None, line["event"])]

    def problems(self):
        """Its own, and not the news of runs: made-up curves may well diverge."""
        events = [line["event"] for line in self.logs() if line["level"] in ("warning", "error")]
        return [event for event in events if event not in NEWS]

    def until(self, condition):
        def check():
            has_ended = self.process.poll() is not None
            result = condition()
            assert result or not has_ended, f"tbwatch ended with {self.process.returncode}:\n{self.stderr}"
            return result

        return wait_until(check, lambda: self.stderr)

    def until_logged(self, event):
        return self.until(lambda: self.logs(event))[0]

    def url(self, path):
        return f"http://{self.until_logged('ready')['listen']}{path}"

    def samples(self, name, **labels):
        families = text_string_to_metric_families(http_get(self.url("/metrics")))
        return [
            sample
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the matching series, of which there must be one at least."""
        samples = self.samples(name, **labels)
        assert samples, f"No series {name} {labels}"
        return sum(sample.value for sample in samples)

    def until_scanned(self):
        """Wait for a whole scan that begins after this call."""
        listings = self.metric("tbwatch_store_requests_total", op="list")
        self.until(lambda: self.metric("tbwatch_store_requests_total", op="list") >= listings + 3)

    def wait(self):
        stdout, _ = self.process.communicate(timeout=TIMEOUT)
        self.stdout = stdout.decode()
        self.status = self.process.returncode
        assert "Traceback" not in self.stderr, self.stderr
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()
