"""A team's token reads and writes only its sources, on every route of the OpenAPI document."""

import math
import re
from itertools import product

import pytest

from tests.support.api import INGEST, Api, batch
from tests.support.hook import SECRET
from tests.support.process import wait_until
from tests.support.reports import incident, report, send, verdict
from tests.support.teams import client_of, save_tokens, team

pytestmark = pytest.mark.slow

# What to try for each parameter, beside leaving it out. A new one needs an entry here.
TRIES = {
    "source": ["red/job", "blue/job"], "run": ["run", "blue-run"], "tag": ["loss", "blue_loss"],
    "key": ["blue_key"], "search": ["blue"], "filter": ["blue", "blue_key=1", "blue_kez=1", "lr<9"],
    "sort": ["blue_loss", "blue_los"], "column": ["blue_loss"], "group_by": ["lr", "source", "blue_key"],
    "group": ["lr=1", "source=blue/job"], "state": ["failed"], "incident": ["any"], "kind": ["diverged"],
    "nonfinite": [True], "limit": [1], "offset": [1], "view": ["curves"], "order": ["last_write"],
    "guess": [], "min_age": [], "max_age": [], "min_step": [], "max_step": [], "after": [], "points": [],
    "smoothing": [], "spacing": [], "reverse": [],
}  # fmt: skip


@pytest.fixture
def tokens(tmp_path):
    return save_tokens(tmp_path / "tokens.toml", team("red"), team("blue"), team("all", sources="*"))


def fill(api, name):
    own, source = client_of(api, name), f"{name}/job"
    for run in ("run", f"{name}-run"):
        own.ingest(
            batch([1, 2], [len(name), 2], source=source, run=run, labels={name: "yes"}),
            batch([1], [math.nan], tag=f"{name}_loss", source=source, run=run, start=2, labels={name: "yes"}),
        )
        own.configure({run: {"lr": 1, f"{name}_key": len(run)}}, source=source)
        send(own, verdict("failed", run, source=source, incidents=[incident()]), watcher=name)


def questions(document):
    for route, methods in document["paths"].items():
        if route != INGEST:
            assert list(methods) == ["get"], f"Try {route} with another team's token."
            is_required = {each["name"]: each["required"] for each in methods["get"].get("parameters", [])}
            required = [name for name in is_required if is_required[name]]
            others = [{name: each} for name in is_required if name not in required for each in TRIES[name]]
            usual = {"group_by": "lr"} if "group" in required else {}
            for values, other in product(product(*map(TRIES.get, required)), [{}, *others]):
                yield route, usual | dict(zip(required, values, strict=True)) | other


def answers(api, asked):
    replies = (api.request("GET", route, fields=query) for route, query in asked)
    return [(reply.status, re.sub(rb'"now":[\d.]+', b"", reply.data)) for reply in replies]


def test_no_answer_to_a_team_depends_on_anothers_runs(serve, database, tokens):
    api = serve("--db", database, "--tokens", tokens)
    red, everyone = client_of(api, "red"), client_of(api, "all")
    asked = list(questions(api.request("GET", "/openapi.json").json()))
    fill(api, "red")
    alone = answers(red, asked)
    fill(api, "blue")
    for question, before, after in zip(asked, alone, answers(red, asked), strict=True):
        assert after == before, question

    # The questions do reach the other team's runs, and a team gets its own.
    for route in {route for route, _ in asked} - {"/api/v1/store"}:
        own = [(each, answer) for each, answer in zip(asked, alone, strict=True) if each[0] == route]
        assert any(answers(everyone, [each]) != [answer] for each, answer in own), route
        assert any(status == 200 for _, (status, _) in own), route
        assert {client.request("GET", route).status for client in (api, Api(api.url, "wrong"))} == {401}
    assert [run["source"] for run in red.listed("runs")] == ["red/job"] * 2
    assert (red.get("store"), bool(everyone.get("store")["created"])) == ({"created": None}, True)
    assert not re.search(rb"\b(red|blue)\b", re.sub(rb"#.*", b"", api.request("GET", "/metrics").data))


def test_a_write_that_touches_anothers_source_is_refused_whole_and_logged(serve, tokens):
    api = serve("--tokens", tokens)
    red, everyone, source = client_of(api, "red"), client_of(api, "all"), "blue/job"
    fill(api, "blue")
    before = everyone.listed("latest"), everyone.listed("runs"), everyone.listed("hparams")
    own = batch([1], source="red/job")
    foreign = {
        "batches": [own, batch([3], source=source, start=9)],
        "report": report(verdict(source=source)),
        "hparams": [{"source": source, "run": "run", "labels": {}, "values": {"lr": 2}}],
        "renames": [{"source": source, "old": "run", "new": "blue-run"}],
    }
    fields = api.request("GET", "/openapi.json").json()["components"]["schemas"]["Ingest"]["properties"]
    assert fields.keys() - {"version", "receipt"} == foreign.keys()
    for field, value in foreign.items():
        reply = red.post({"version": 1, "batches": [own]} | {field: value})
        assert reply.status == 403, field
        assert reply.json()["detail"] == (
            "The token 'red' may not write the source 'blue/job'. "
            "Use a token that may, or a --name that matches red/*."
        )
    assert (everyone.listed("latest"), everyone.listed("runs"), everyone.listed("hparams")) == before
    (line,) = api.tbwatch.logs("token_refused")
    assert (line["name"], line["peer"], source in line["message"]) == ("red", "127.0.0.1", True)
    assert "s3cret" not in api.tbwatch.stderr


def test_a_team_cannot_report_as_anothers_watcher(serve, database, tokens):
    api = serve("--db", database, "--tokens", tokens)
    red, blue = client_of(api, "red"), client_of(api, "blue")
    send(red, verdict(source="red/job"), watcher="reds")
    for verdicts in ([], [verdict(source="blue/job")]):
        posed = report(*verdicts, watcher="reds", valid_for=1e-9)
        reply = blue.post({"version": 1, "batches": [], "report": posed})
        assert (reply.status, b"another team" in reply.data, b"red" in reply.data) == (403, True, False)
    assert ([run["state"] for run in red.listed("runs")], blue.listed("runs")) == (["running"], [])
    send(red, watcher="reds", valid_for=1e-9)
    assert [run["state"] for run in red.listed("runs")] == ["silent"]
    send(blue, verdict(source="blue/job"), watcher="reds")  # Its state may have gone to another team.


def test_a_token_does_what_its_tables_say_beside_the_two_options(serve, tmp_path):
    tables = [
        team("reader", can="read", sources="red/*"), team("writer", can="write", sources="red/*"),
        team("both", can="read", sources="*"), team("both", can="write", sources=["red/*"]),
    ]  # fmt: skip
    variables = {"TBWATCH_READ_TOKEN": "r-s3cret", "TBWATCH_WRITE_TOKEN": "w-s3cret"}
    api = serve("--tokens", save_tokens(tmp_path / "tokens.toml", *tables), variables=variables)

    def statuses(name):
        own = client_of(api, name)
        bodies = ({"version": 1, "batches": [batch([1], source=each)]} for each in ("red/a", "blue/a"))
        reading = own.ask("sources")
        return (
            [own.post(body).status for body in bodies],
            len(reading.json().get("sources", "")),
            reading.status,
        )

    assert statuses("w") == ([200, 200], 0, 401)
    assert statuses("r") == ([401, 401], 2, 200)
    assert statuses("reader") == ([403, 403], 1, 200)
    assert statuses("writer") == ([200, 403], 0, 403)
    assert statuses("both") == ([200, 403], 2, 200)


def test_a_table_is_told_of_its_own_sources_from_when_it_is_added(serve, tokens, hook):
    def told(name):
        bodies = [each.body for each in hook.requests if each.path.endswith(name)]
        return sorted({run.decode() for body in bodies for run in re.findall(rb'"run": ?"([\w-]+)"', body)})

    def fail(name, run):
        send(client_of(api, name), verdict("failed", run, source=f"{name}/job"), watcher=name)

    save_tokens(tokens, team("red", notify=f"{hook.url}/red"), team("blue"))
    api = serve("--tokens", tokens, "--notify", f"{hook.url}/all")
    fail("blue", "blue-1")
    fail("red", "red-1")
    wait_until(lambda: told("red") and told("all") == ["blue-1", "red-1"])
    save_tokens(tokens, team("red"), team("blue", notify=[f"{hook.url}/blue"]))
    api.tbwatch.until(lambda: len(api.tbwatch.logs("tokens_read")) == 2)
    fail("red", "red-2")
    fail("blue", "blue-2")
    wait_until(lambda: told("blue") and len(told("all")) == 4)
    assert len(api.tbwatch.logs("notify_removed")) == 1
    assert sorted(re.findall(rb'notify_up{recipient="([a-z]*)', api.request("GET", "/metrics").data)) == [
        b"",
        b"team",
    ]
    assert api.tbwatch.stop().status == 0
    assert (told("red"), told("blue")) == (["red-1"], ["blue-2"])
    assert SECRET not in api.tbwatch.stderr
