"""A real Prometheus that scrapes one address."""

import json
import os
import shutil
import subprocess
import urllib.error
import urllib.parse

import yaml

from tests.support import ROOT
from tests.support.process import free_port, http_get, wait_until
from tests.support.tiers import need

RULES = ROOT / "deploy" / "alerts.yaml"


def free_address():
    return f"127.0.0.1:{free_port()}"


def promtool(*arguments):
    program = need(shutil.which("promtool"), "promtool: run `make services`")
    env = {"GOGC": "400", "GOMAXPROCS": "1"}  # A fifth less CPU.
    result = subprocess.run(
        [program, *arguments], env=os.environ | env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


def rule_groups():
    return yaml.safe_load(RULES.read_text())["groups"]


class Prometheus:
    def __init__(self, directory, groups=(), alertmanager=None):
        """The rule `groups` are evaluated as often as the target is scraped."""
        self.target, self._address = free_address(), free_address()
        scrape = {
            "job_name": "tbwatch",
            "scrape_interval": "200ms",
            "static_configs": [{"targets": [self.target]}],
        }
        config = {"scrape_configs": [scrape], "rule_files": ["rules.yml"]}
        if alertmanager:
            config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
        rules = {"groups": [group | {"interval": "200ms"} for group in groups]}
        (directory / "prometheus.yml").write_text(json.dumps(config))
        (directory / "rules.yml").write_text(json.dumps(rules))
        program = need(shutil.which("prometheus"), "Prometheus: run `make services`")
        options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address={self._address}",
            "--rules.alert.resend-delay=1s",  # It finds its Alertmanager only seconds after its start.
        ]
        self.process = subprocess.Popen([program, *options], cwd=directory, stderr=subprocess.DEVNULL)

    def close(self):
        self.process.kill()
        self.process.wait()

    def ask(self, route, parameters=()):
        """None while it is still starting."""
        url = f"http://{self._address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}"
        try:
            return json.loads(http_get(url))["data"]
        except urllib.error.HTTPError as error:
            with error:
                if error.code != 503:
                    raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        except OSError:
            pass
        return None

    def query(self, expression, by="tag"):
        data = self.ask("query", {"query": expression})
        return data and {row["metric"].get(by): float(row["value"][1]) for row in data["result"]}

    def until(self, expression, expected, by="tag"):
        wait_until(lambda: self.query(expression, by) == expected, lambda: self.query(expression, by))
