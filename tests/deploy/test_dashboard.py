"""The dashboard's queries, on a real Prometheus."""

import itertools
import json
import math
import re
import time
from contextlib import closing

import pytest

from tests.support import ROOT
from tests.support.events import A, append, log, scalar, write
from tests.support.process import wait_until
from tests.support.prometheus import Prometheus, rule_groups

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


@pytest.mark.slow
def test_every_query_returns_data_whatever_the_names(daemon, logs, tmp_path):
    runs = {AWKWARD, "a.c", "abc", "back`tick"}
    for run in runs:
        odd = (scalar(3, tag=tag, wall_time=time.time()) for tag in (AWKWARD, "two\nlines"))
        write(logs / run / A, log(0, 3, wall_time=time.time()) + b"".join(odd))
    steps = itertools.count(4)

    def answers(query, chosen, by="run"):
        return prometheus.query(interpolate(query, chosen), by)

    def query_of(title):
        return next(panel for panel in PANELS if panel["title"] == title)["targets"][0]["expr"]

    with closing(Prometheus(tmp_path, rule_groups())) as prometheus:
        daemon("--listen", prometheus.target, "--name", AWKWARD, logs)
        prometheus.until("count(tensorboard_scalar)", {None: 12})
        append(logs / AWKWARD / A, scalar(3, value=math.nan, wall_time=time.time()))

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
            assert options_of(prometheus, "tag", chosen) == {"loss", AWKWARD, "two\nlines"}

        counts = {
            "Running": 4,
            "Failed or stalled": 0,
            "Going wrong": 1,
            "Event files": 4,
            "Watchers down": 0,
            "Sinks failing": 0,
        }
        assert {title: answers(query_of(title), {})[None] for title in counts} == counts


@pytest.mark.slow
def test_runs_of_one_name_stay_apart_by_source_and_namespace(daemon, logs, tmp_path):
    for name in "ab":
        write(logs / name / A, log(0, 3, wall_time=time.time()))
    tables = [
        f'[[source]]\nlogdir = "{logs / name}"\nlabel = {{ namespace = "ml" }}\n' for name in "ab"
    ]  # As from `tbwatch runs/*`, so each has the one run ".".
    (tmp_path / "tbwatch.toml").write_text("".join(tables))
    sources = {str(logs / name) for name in "ab"}
    [chart] = next(panel for panel in PANELS if panel["title"] == "${tag:text}")["targets"]

    def legends(chosen):
        found = prometheus.ask("query", {"query": interpolate(chart["expr"], chosen | {"tag": ["loss"]})})
        legend = chart["legendFormat"].replace("{{", "{").replace("}}", "}")
        return {legend.format_map(series["metric"]) for series in found["result"]}

    with closing(Prometheus(tmp_path, rule_groups())) as prometheus:
        daemon("--listen", prometheus.target, "--config", tmp_path / "tbwatch.toml")
        prometheus.until("count(tensorboard_scalar)", {None: 2})
        assert options_of(prometheus, "source", {}) == sources
        assert legends({}) == {f". ({source}) ml" for source in sources}
        assert legends({"source": [str(logs / "a")]}) == {f". ({logs / 'a'}) ml"}
    assert not [query for query in QUERIES if re.search(r"(?<!namespace, )source, run\b", query)]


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
