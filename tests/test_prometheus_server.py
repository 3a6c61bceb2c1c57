"""A real Prometheus scrapes the daemon while a real SummaryWriter writes."""

import json
import shutil
import socket
import subprocess
import urllib.parse
from contextlib import suppress

import pytest
from tensorboardX import SummaryWriter

from tests.conftest import need
from tests.support.outputs import DATA, expected_rows, sqlite_rows
from tests.support.process import http_get, wait_until


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Prometheus:
    def __init__(self, directory):
        self.target, self._address = free_address(), free_address()
        scrape = {
            "job_name": "tbwatch",
            "scrape_interval": "200ms",
            "static_configs": [{"targets": [self.target]}],
        }
        (directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        program = need(shutil.which("prometheus"), "Prometheus: run `make services`")
        options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address={self._address}",
        ]
        self.process = subprocess.Popen([program, *options], cwd=directory, stderr=subprocess.DEVNULL)

    def query(self, expression, by="tag"):
        with suppress(OSError):  # It is still starting.
            reply = http_get(
                f"http://{self._address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
            )
            return {
                row["metric"].get(by): float(row["value"][1]) for row in json.loads(reply)["data"]["result"]
            }
        return None

    def until(self, expression, expected, by="tag"):
        wait_until(lambda: self.query(expression, by) == expected, lambda: self.query(expression, by))


@pytest.fixture
def prometheus(tmp_path):
    server = Prometheus(tmp_path)
    yield server
    server.process.kill()
    server.process.wait()


def test_queries_give_the_latest_values_also_after_a_restart(prometheus, daemon, logs, tmp_path):
    arguments = ("--listen", prometheus.target, "--label", "team=vision", logs)
    latest = 'tensorboard_scalar{run="exp/1", team="vision"}'
    tbwatch = daemon(*arguments)
    with SummaryWriter(str(logs / "exp" / "1"), flush_secs=0.05) as writer:

        def train(steps):
            for step in steps:
                writer.add_scalar("loss", 100 - step, step)
                writer.add_scalar("val/accuracy", float("nan") if step == 5 else step / 4, step)
            writer.flush()

        train(range(10))
        prometheus.until(latest, {"loss": 91, "val/accuracy": 2.25})
        train(range(10, 20))
        prometheus.until(latest, {"loss": 81, "val/accuracy": 4.75})

        assert tbwatch.stop().status == 0
        prometheus.until(latest, {})
        tbwatch = daemon(*arguments)
        prometheus.until(latest, {"loss": 81, "val/accuracy": 4.75})
        prometheus.until("tensorboard_nonfinite_values_total", {"exp/1": 1}, by="run")
        assert tbwatch.metric("tbwatch_points_delivered_total") == 0

        train(range(20, 30))
        prometheus.until("tensorboard_scalar_step", {"loss": 29, "val/accuracy": 29})
        prometheus.until(
            "time() - tensorboard_run_last_write_timestamp_seconds < bool 120", {"exp/1": 1}, by="run"
        )
    assert tbwatch.stop().status == 0
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "tbwatch.db")) == sorted([*range(30)] * 2)


def test_no_tag_breaks_a_scrape(prometheus, daemon):
    daemon("--listen", prometheus.target, DATA / "writers" / "torch-odd")
    rows = expected_rows(DATA / "writers.expected.jsonl.gz")
    # To Prometheus an empty label is no label.
    steps = {row["tag"] or None: float(row["step"]) for row in rows if row["run"] == "torch-odd"}
    prometheus.until("tensorboard_scalar_step", steps)
