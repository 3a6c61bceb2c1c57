"""Real receivers of remote write and OTLP. Each keeps its port and its points across `stop` and `start`."""

import json
import os
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from urllib.parse import urlencode
from urllib.request import Request

from tests.support.process import http_get, wait_until
from tests.support.prometheus import free_address
from tests.support.tiers import need

VALUES, STEPS = "tensorboard_scalar", "tensorboard_scalar_step"


class ReceiverProcess:
    """`target` is for a SinkContext, and `sink` for --sink."""

    def __init__(self, kind, route, directory):
        self.address = free_address()
        self.target = f"http://{self.address}{route}"
        self.sink = f"{kind}:{self.target}"
        self._directory = directory
        self._log = directory / "output"
        directory.mkdir(parents=True, exist_ok=True)

    def start(self):
        name, *options = self._command()
        program = need(shutil.which(name), f"{name}: run `make services`")
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                [program, *options],
                cwd=self._directory,
                env=os.environ | {"GOGC": "400", "GOMAXPROCS": "1"},  # Less CPU.
                stdout=log,
                stderr=subprocess.STDOUT,
            )

        def is_ready():
            assert self._process.poll() is None, self._log.read_text()
            try:
                self._reach()
            except OSError:
                return False
            return True

        wait_until(is_ready)

    def stop(self):
        self._process.kill()
        self._process.wait()

    close = stop

    def points(self, run=""):
        """Dicts of source, run, tag, step, wall_time, value and labels, of the runs that start with `run`."""
        steps = defaultdict(list)
        for labels, time, step in self.samples(STEPS, run):
            steps[str(labels), time].append(step)
        return [
            {name: labels.get(name, "") for name in ("source", "run", "tag")}
            | {"step": (steps[str(labels), time] or [None]).pop(0), "wall_time": time, "value": value}
            | {"labels": {name: labels[name] for name in labels.keys() - {"source", "run", "tag"}}}
            for labels, time, value in self.samples(VALUES, run)
        ]


class RemoteWritePrometheus(ReceiverProcess):
    """It scrapes nothing, so its newest sample is the newest that it was sent.

    `window` is as in "30d". For years of history, give `block="100y"`: while Prometheus 2.42 compacts,
    it can lose a new series' samples.
    """

    def __init__(self, directory, window=None, block="2h"):
        super().__init__("remote-write", "/api/v1/write", directory)
        self._block = block
        config = {"storage": {"tsdb": {"out_of_order_time_window": window}}} if window else {}
        (directory / "prometheus.yml").write_text(json.dumps(config))
        self.start()

    def samples(self, metric, run):
        """(labels, seconds, value) of each."""
        query = f"{metric}{{run=~`(?s){re.escape(run)}.*`}}[100y]"
        reply = http_get(f"http://{self.address}/api/v1/query?{urlencode({'query': query})}")
        return [
            (
                {name: text for name, text in series["metric"].items() if name != "__name__"},
                time,
                float(value),
            )
            for series in json.loads(reply)["data"]["result"]
            for time, value in series["values"]
        ]

    def write_requests(self):
        counts = r'^prometheus_http_requests_total\{.*handler="/api/v1/write"\} (\d+)$'
        return sum(map(int, re.findall(counts, http_get(f"http://{self.address}/metrics"), re.MULTILINE)))

    def _command(self):
        return [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--storage.tsdb.retention.time=100y",
            f"--storage.tsdb.min-block-duration={self._block}",
            "--web.enable-remote-write-receiver",
            f"--web.listen-address={self.address}",
        ]

    def _reach(self):
        http_get(f"http://{self.address}/-/ready")


class Agent(ReceiverProcess):
    """Prometheus in agent mode. It stores nothing, and forwards to `upstream`."""

    def __init__(self, directory, upstream):
        super().__init__("remote-write", "/api/v1/write", directory)
        forward = {"url": upstream.target, "queue_config": {"batch_send_deadline": "20ms"}}
        (directory / "prometheus.yml").write_text(json.dumps({"remote_write": [forward]}))
        self.start()

    write_requests, _reach = RemoteWritePrometheus.write_requests, RemoteWritePrometheus._reach

    def _command(self):
        return [
            "prometheus",
            "--enable-feature=agent",
            "--config.file=prometheus.yml",
            "--web.enable-remote-write-receiver",
            f"--web.listen-address={self.address}",
        ]


class VictoriaMetrics(ReceiverProcess):
    def __init__(self, directory, *options):
        super().__init__("remote-write", "/api/v1/write", directory)
        self._options = options
        self.start()

    def restart(self, *options):
        self.stop()
        self._options = options
        self.start()

    def samples(self, metric, run):
        """(labels, seconds, value) of each that can be queried yet."""
        http_get(f"http://{self.address}/internal/force_flush")
        query = urlencode({"match[]": f'{metric}{{run=~"{run}.*"}}'})
        lines = http_get(f"http://{self.address}/api/v1/export?{query}").splitlines()
        return [
            (
                {name: text for name, text in series["metric"].items() if name != "__name__"},
                time / 1000,
                value,
            )
            for series in map(json.loads, lines)
            for time, value in zip(series["timestamps"], series["values"], strict=True)
        ]

    def _command(self):
        return ["victoria-metrics", f"-httpListenAddr={self.address}", *self._options]

    def _reach(self):
        http_get(f"http://{self.address}/health")


class Rotel(ReceiverProcess):
    """An OpenTelemetry collector. What it got is read from its debug output."""

    _POINT = re.compile(
        r"Data point attributes:\n(.*?)StartTimestamp: 0\nTimestamp: (\d+)\nValue: (\S+)\n", re.DOTALL
    )
    _ATTRIBUTE = re.compile(r"     -> ([\w.]+): Str\((.*?)\)\n(?=     -> |\Z)", re.DOTALL)

    def __init__(self, directory):
        super().__init__("otlp", "/v1/metrics", directory)
        self._marks = 0
        self.start()

    def stop(self):
        self._catch_up()  # It answers before it prints, and keeps nothing on disk.
        super().stop()

    def close(self):
        super().stop()

    def samples(self, metric, run):
        """(attributes, seconds, value) of each."""
        number = int if metric == STEPS else float
        return [
            (dict(self._ATTRIBUTE.findall(attributes)), int(time) / 10**9, number(value))
            for section in self._catch_up().split("     -> Name: ")
            if section.startswith(f"{metric}\n")
            for attributes, time, value in self._POINT.findall(section)
            if f"-> run: Str({run}" in attributes
        ]

    def resource(self):
        """The attributes of the last request that had any."""
        found = re.findall(r"Resource attributes:\n(     -> .*?)ScopeMetrics", self._catch_up(), re.DOTALL)
        return dict(self._ATTRIBUTE.findall(found[-1]))

    def _catch_up(self):
        """Its output, once that shows a request that was sent after all others."""
        self._marks += 1
        metric = {"name": f"mark_{self._marks}_", "gauge": {"dataPoints": [{"asDouble": 0}]}}
        body = json.dumps({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}).encode()
        http_get(Request(self.target, body, {"Content-Type": "application/json"}))
        wait_until(lambda: metric["name"].encode() in self._log.read_bytes())
        return self._log.read_bytes().decode()

    def _command(self):
        return [
            "rotel-agent",
            "start",
            f"--otlp-http-endpoint={self.address}",
            f"--otlp-grpc-endpoint={free_address()}",
            "--exporter=blackhole",
            "--debug-log=metrics",
            "--debug-log-verbosity=detailed",
        ]

    def _reach(self):
        socket.create_connection(tuple(self.address.split(":"))).close()
