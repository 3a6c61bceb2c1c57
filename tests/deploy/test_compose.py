"""The Compose file, as the Compose client reads it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT
from tests.support.events import A, log, write
from tests.support.process import http_get
from tests.support.prometheus import RULES, promtool
from tests.support.tiers import need

pytestmark = pytest.mark.slow


def compose_config(env_file=os.devnull, **variables):
    program = need(shutil.which("docker-compose"), "docker-compose: run `make services`")
    files = ["--file", ROOT / "deploy/compose/compose.yaml", "--env-file", env_file]
    command = [program, *files, "config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


@pytest.fixture
def services(logs):
    result = compose_config(LOGDIR=str(logs), GRAFANA_PASSWORD="for-the-test")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def mounts_of(service):
    """The host's paths, by the container's."""
    return {each["target"]: Path(each["source"]) for each in service["volumes"] if each["type"] == "bind"}


@pytest.mark.parametrize(
    ("given", "missing"), [("LOGDIR", "GRAFANA_PASSWORD"), ("GRAFANA_PASSWORD", "LOGDIR")]
)
def test_compose_names_the_variable_that_is_missing(given, missing):
    result = compose_config(**{given: "/given"})
    assert result.returncode
    assert f"Set {missing} to" in result.stderr


def test_compose_can_keep_a_sources_name_for_a_directory_that_moved():
    result = compose_config(LOGDIR="/moved", GRAFANA_PASSWORD="for-the-test", SOURCE_NAME="logs")
    command = json.loads(result.stdout)["services"]["tbwatch"]["command"]
    assert command[command.index("--name") + 1] == "logs"


def test_compose_gives_the_urls_in_its_env_file_to_the_watcher_alone(services, tmp_path):
    urls = "http://127.0.0.1:1/a?b=c&d#e ntfy://127.0.0.1:1/topic"
    (tmp_path / "env").write_text(f"TBWATCH_NOTIFY='{urls}'\nTBWATCH_STALL_AFTER=2h\n")
    result = compose_config(tmp_path / "env", LOGDIR="/logs", GRAFANA_PASSWORD="for-the-test")
    told = json.loads(result.stdout)["services"]
    given = {name: value for name, value in told.pop("tbwatch")["environment"].items() if value}
    assert given == {"TBWATCH_NOTIFY": urls, "TBWATCH_STALL_AFTER": "2h"}
    assert "ntfy" not in str(told)
    assert not any(services["tbwatch"]["environment"].values())


def test_compose_publishes_on_loopback_and_only_reads_the_host(services):
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(each["read_only"] for each in service["volumes"] if each["type"] == "bind")
        assert all(path.exists() for path in mounts_of(service).values())
    build = services["tbwatch"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def test_compose_gives_prometheus_the_rules_and_the_addresses_that_are_served(services, tmp_path):
    mounts = mounts_of(services["prometheus"])
    for target, path in mounts.items():
        shutil.copy(path, tmp_path / Path(target).name)
    promtool("check", "config", tmp_path / "prometheus.yml")

    config = yaml.safe_load((tmp_path / "prometheus.yml").read_text())
    assert [mounts[f"/etc/prometheus/{name}"] for name in config["rule_files"]] == [RULES]
    served = [
        service["command"][service["command"].index("--listen") + 1].replace("0.0.0.0", name)
        for name, service in services.items()
        if "build" in service
    ]
    assert sorted(config["scrape_configs"][0]["static_configs"][0]["targets"]) == sorted(served)


def test_compose_gives_grafana_the_dashboard_and_its_data_source(services):
    mounts = mounts_of(services["grafana"])

    def provisioned(kind):
        return yaml.safe_load(mounts[f"/etc/grafana/provisioning/{kind}/tbwatch.yaml"].read_text())

    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounts[home] == ROOT / "deploy" / "dashboard.json"
    assert provisioned("dashboards")["providers"][0]["options"]["path"] == str(Path(home).parent)
    port = services["prometheus"]["ports"][0]["target"]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"


def test_the_compose_commands_export_the_logs_and_serve_them(services, launch, logs):
    def start(service):
        command = [re.sub(r"^0\.0\.0\.0:\d+$", "127.0.0.1:0", word) for word in service["command"]]
        return launch(*(mounts_of(service).get(word, word) for word in command))

    write(logs / "first" / A, log(0, 3))
    watcher, server = start(services["tbwatch"]), start(services["serve"])
    watcher.until(lambda: watcher.samples("tensorboard_scalar", source=str(logs), run="first"))
    server.until(lambda: '"first"' in http_get(server.url("/api/v1/runs")))
