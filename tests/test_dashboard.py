"""The dashboard's queries on a real Prometheus, and the Compose file that provisions both."""

import itertools
import json
import math
import os
import re
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.conftest import need
from tests.support.events import A, append, log, scalar, write
from tests.support.process import http_get, wait_until
from tests.support.prometheus import ROOT, RULES, Prometheus, promtool, rule_groups

DASHBOARD = ROOT / "deploy" / "dashboard.json"
PANELS = json.loads(DASHBOARD.read_text())["panels"]
VARIABLES = {each["name"]: each for each in json.loads(DASHBOARD.read_text())["templating"]["list"]}
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
AWKWARD = r"""lr=1e+3 (a|b) [c]* {d} "e" 'f' \g $h/é"""


def interpolate(text, chosen):
    """As Grafana does. A variable that is not in `chosen` is at All, whose value goes in unescaped."""

    def regex(match):
        if match[1] not in chosen:
            return VARIABLES[match[1]]["allValue"]
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in chosen[match[1]]]
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    assert "$" not in re.sub(r"`\$\{\w+:regex\}`|\$__rate_interval", "", text), "Any other form is unsafe."
    return re.sub(r"\$\{(\w+):regex\}", regex, text.replace("$__rate_interval", "1m"))


def options_of(prometheus, name, chosen):
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
    return set(prometheus.ask(f"label/{label}/values", {"match[]": interpolate(selector, chosen)}))


def test_every_query_returns_data_whatever_the_names(daemon, logs, tmp_path):
    runs = {AWKWARD, "a.c", "abc", "back`tick"}
    for run in runs:
        write(
            logs / run / A,
            log(0, 3, wall_time=time.time()) + scalar(3, tag=AWKWARD) + scalar(3, tag="two\nlines"),
        )
    append(logs / "abc" / A, scalar(3, tag="diverged", value=math.nan, wall_time=time.time()))
    steps = itertools.count(4)

    def answers(query, chosen, by="run"):
        return prometheus.query(interpolate(query, chosen), by)

    def query_of(title):
        return next(panel for panel in PANELS if panel["title"] == title)["targets"][0]["expr"]

    with closing(Prometheus(tmp_path, rule_groups())) as prometheus:
        daemon("--listen", prometheus.target, "--name", AWKWARD, logs)
        prometheus.until("count(tensorboard_scalar)", {None: 13})

        for chosen in (
            {"tag": ["loss"]},
            {"source": [AWKWARD], "run": [AWKWARD], "tag": [AWKWARD]},
            {"source": [AWKWARD], "run": [AWKWARD, "a.c"], "tag": ["two\nlines"]},
        ):
            append(logs / AWKWARD / A, scalar(next(steps), wall_time=time.time()))
            for query in QUERIES:
                wait_until(lambda: answers(query, chosen), lambda: query)  # noqa: B023
            assert answers(query_of("${tag:text}"), chosen).keys() == set(chosen.get("run", runs))
            assert options_of(prometheus, "source", chosen) == {AWKWARD}
            assert options_of(prometheus, "run", chosen) == runs - {"back`tick"}
            assert options_of(prometheus, "tag", chosen) - {"diverged"} == {"loss", AWKWARD, "two\nlines"}

        counts = {
            "Live runs": 4,
            "Runs with NaN": 1,
            "Event files": 4,
            "Watchers down": 0,
            "Sinks failing": 0,
        }
        assert {title: answers(query_of(title), {})[None] for title in counts} == counts


def test_panels_have_their_own_ids_and_places_and_the_chosen_data_source():
    assert len({panel["id"] for panel in PANELS}) == len(PANELS)
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in PANELS)
        for x, y in itertools.product(range(place["w"]), range(place["h"]))
    ]
    assert len(set(cells)) == len(cells)
    assert {panel["datasource"]["uid"] for panel in PANELS if "targets" in panel} == {"${datasource}"}
    assert VARIABLES.keys() == {"datasource", "source", "run", "tag"}


def compose_config(**variables):
    program = need(shutil.which("docker-compose"), "docker-compose: run `make services`")
    files = ["--file", ROOT / "deploy/compose/compose.yaml", "--env-file", os.devnull]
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
    assert mounts[home] == DASHBOARD
    assert provisioned("dashboards")["providers"][0]["options"]["path"] == str(Path(home).parent)
    port = services["prometheus"]["ports"][0]["target"]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"


def test_the_compose_commands_export_the_logs_and_serve_them(services, launch, logs):
    def start(service):
        command = [re.sub(r"^0\.0\.0\.0:\d+$", "127.0.0.1:0", word) for word in service["command"]]
        return launch(*(mounts_of(service).get(word, word) for word in command))

    write(logs / "first" / A, log(0, 3))
    watcher, server = start(services["tbwatch"]), start(services["serve"])
    watcher.until(lambda: watcher.samples("tensorboard_scalar", source="logs", run="first"))
    server.until(lambda: '"first"' in http_get(server.url("/api/v1/runs")))
