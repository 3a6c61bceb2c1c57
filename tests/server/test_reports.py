"""Reports through the ingest route, states and incidents in the API, and `serve --notify`."""

import math
import signal
import time
from contextlib import closing
from itertools import count

import pytest

from tbwatch.config.serving import load_serve_settings
from tbwatch.database import locate
from tbwatch.database.write import write
from tests.support.api import batch
from tests.support.events import EPOCH, A, append, scalar
from tests.support.hook import SECRET, Hook
from tests.support.process import wait_until
from tests.support.reports import incident, report, send, typed, verdict
from tests.support.stores import ask, contents

pytestmark = pytest.mark.slow


@pytest.fixture
def hook():
    with closing(Hook()) as hook:
        yield hook


def until_told(hook, *events):
    """A message may come for each, or one digest for several."""
    wait_until(lambda: set(events) <= set(hook.told()), lambda: f"Told: {hook.told()}")
    return sorted(hook.told())


def test_runs_have_states_and_incidents_and_are_filtered_by_them(serve, database):
    api, odd = serve("--db", database), "a\0'%?\N{SYMBOL FOR NULL}"
    api.ingest(batch([1, 2, 3]), batch([1], run="old"), batch([1], run="fresh", modified=time.time()))
    found = [incident("nonfinite", 3, wall_time=EPOCH), incident(step=2, tag=odd), incident(step=1)]
    send(api, verdict(incidents=found), verdict("failed", odd, step=7, reason=odd, incidents=found[2:]))
    keys = "run", "state", "reason", "host", "last_step", "incidents"
    assert [tuple(map(run.get, keys)) for run in api.listed("runs")] == [
        (odd, "failed", odd, "node", 7, {"diverged": 1}),
        ("fresh", None, None, None, 1, {}),
        ("old", None, None, None, 1, {}),
        ("run", "running", "It is running.", "node", 3, {"diverged": 2, "nonfinite": 1}),
    ]
    for filters, names in [
        ({"state": "running"}, ["run"]),
        ({"state": "running", "guess": "true"}, ["fresh", "run"]),
        ({"state": "none"}, ["fresh", "old"]),
        ({"incident": "any"}, [odd, "run"]),
        ({"incident": "nonfinite", "state": "failed"}, []),
    ]:
        assert [run["run"] for run in api.listed("runs", **filters)] == names
    counts = api.get("runs", state="failed", limit=1)
    assert counts["states"] == {"failed": 1, "none": 2, "running": 1}
    assert counts["incidents"] == {"any": 1, "diverged": 1}
    assert api.ask("runs", state="live").status == 422

    assert [each["step"] for each in api.listed("incidents", run="run", limit=2)] == [1, 2, 3]
    assert api.listed("incidents", source="logs", kind="nonfinite") == [
        {"source": "logs", "run": "run", "kind": "nonfinite", "tag": "loss", "step": 3,
         "message": "nonfinite at 3.", "wall_time": EPOCH},
    ]  # fmt: skip


def test_a_bad_report_is_refused_with_its_place(serve):
    api = serve()
    for bad, place in [
        (report(valid_for=math.inf), "report.valid_for"),
        (report(verdict("paused")), "report.verdicts.0.state"),
        (report(verdict(step=2**63)), "report.verdicts.0.step"),
        (report(verdict(last_write=math.nan)), "report.verdicts.0.last_write"),
        (report(verdict(), verdict(labels={"k": "v" * 20_000})), "report.verdicts.1.labels"),
        (report(verdict(incidents=[incident()] * 501)), "report.verdicts.0.incidents"),
        (report(*[verdict()] * 201), "report.verdicts"),
    ]:
        reply = api.post({"version": 1, "batches": [], "report": bad})
        assert (reply.status, reply.json()["detail"].partition(":")[0]) == (422, place)
    assert api.listed("runs") == []
    send(api, verdict(of_a_later_release=1, incidents=[incident(of_a_later_release=1)]))


def test_the_url_is_checked_at_the_start_and_kept_secret(run):
    ended = run("serve", "--listen=127.0.0.1:0", f"--notify=127.0.0.1/{SECRET}")
    assert (ended.status, "scheme" in ended.stderr, SECRET in ended.stderr) == (2, True, False)
    settings = load_serve_settings({}, {"TBWATCH_NOTIFY": f"http://127.0.0.1/{SECRET}"})
    assert (SECRET in settings.notify[0], SECRET in repr(settings)) == (True, False)


def test_each_event_is_told_once_and_nothing_of_the_past(serve, database, hook):
    def directly(*verdicts, **fields):
        with closing(locate(database).connect()) as db:
            write(db, [], None, typed(*verdicts, **fields))

    directly(verdict("failed", "past"), verdict(run="long gone"), watcher="old", valid_for=0.001)
    api = serve("--db", database, "--notify", hook.url)
    send(api, verdict("failed", "refilled", last_write=EPOCH, incidents=[incident(wall_time=EPOCH)]))
    said = verdict("failed", labels={"team": "a"}, incidents=[incident(), incident("overfit")])
    for watcher in "aab":
        send(api, said, watcher=watcher)
    until_told(hook, ("failed", "run"))
    api.tbwatch.stop()

    directly(said, verdict("finished", "meanwhile"), watcher="reset")
    api = serve("--db", database, "--notify", hook.url)
    assert until_told(hook, ("finished", "meanwhile")) == [
        ("diverged", "run"), ("failed", "run"), ("finished", "meanwhile"),
    ]  # fmt: skip
    ended = api.tbwatch.stop()
    assert (len(hook.told()), ended.problems()) == (3, [])
    stored = contents(database) if database.startswith("postgresql:") else open(database, "rb").read()  # noqa: SIM115
    assert SECRET not in ended.stderr + str(stored)


def test_a_message_outlasts_a_killed_server(serve, hook):
    hook.fail()
    api = serve("--notify", hook.url)
    send(api, verdict("failed"))
    wait_until(lambda: [each.value for each in api.tbwatch.samples("tbwatch_notify_up")] == [0])
    api.tbwatch.stop(signal.SIGKILL)
    hook.heal()
    serve("--notify", hook.url, port=api.url.rpartition(":")[2])
    assert hook.until()[0]["id"].encode() in hook.requests[0].body


def test_two_servers_tell_once_of_a_watcher_that_vanished_and_not_of_one_that_stopped(
    serve, postgresql, hook
):
    url = postgresql.make_database()
    one, other = (serve("--db", url, "--notify", hook.url) for _ in range(2))
    one.ingest(batch([1, 2, 3]))
    send(one, verdict(run="stopped"), watcher="polite", valid_for=0.1, is_watching=False)
    send(other, verdict(), verdict(run="run/validation", is_news=False), valid_for=0.5)
    assert (hook.until()[0]["step"], "watcher is gone" in hook.messages[0]["text"]) == (3, True)
    assert [run["state"] for run in one.listed("runs")] == ["silent"] * 3
    send(one)
    assert [run["state"] for run in other.listed("runs")] == ["running", "running", "silent"]
    send(one, verdict("failed"))
    until_told(hook, ("failed", "run"))
    assert [api.tbwatch.stop().problems() for api in (one, other)] == [[], []]
    assert hook.told() == [("silent", "run"), ("failed", "run")]


def test_after_an_outage_watchers_get_time_to_come_back(serve, hook, tmp_path):
    api = serve("--notify", hook.url)
    for watcher in ("back", "lost"):
        send(api, verdict(run=watcher), watcher=watcher, valid_for=2)
    api.tbwatch.stop(signal.SIGKILL)
    wait_until(
        lambda: (
            {row["state"] for row in ask(str(tmp_path / "tbwatch.db"), "SELECT * FROM runs")} == {"silent"}
        )
    )
    api = serve("--notify", hook.url)
    send(api, verdict("finished", "marker"), watcher="third")
    assert until_told(hook, ("finished", "marker")) == [("finished", "marker")]
    send(api, watcher="back")
    assert until_told(hook, ("silent", "lost")) == [("finished", "marker"), ("silent", "lost")]


def test_a_fleet_of_real_watchers(serve, daemon, hook, tmp_path):
    api, watchers, steps = serve("--notify", hook.url), {}, count(1)
    for name, options in {"killed": [], "sidecar": ["--final-drain"], "restarted": []}.items():
        (tmp_path / name / "run").mkdir(parents=True)
        own = f"--name={name}", f"--state={name}.state", f"--sink=stats:{api.url}", "--stall-after=4s"
        watchers[name] = daemon(*own, *options, name)

    def states():
        step = next(steps)
        for name in watchers:
            append(tmp_path / name / "run" / A, scalar(step, wall_time=time.time()))
        return {run["source"]: run["state"] for run in api.listed("runs") if run["last_step"]}

    wait_until(lambda: states() == dict.fromkeys(watchers, "running"))
    for name, number in {
        "restarted": signal.SIGTERM,
        "sidecar": signal.SIGTERM,
        "killed": signal.SIGKILL,
    }.items():
        states()
        watchers.pop(name).stop(number)
    until_told(hook, ("ended", "run"), ("silent", "run"))
    assert {run["source"]: run["state"] for run in api.listed("runs")} == {
        "killed": "silent", "sidecar": "ended", "restarted": "silent",
    }  # fmt: skip
    api.tbwatch.stop()
    assert [(each["event"], each["source"]) for each in hook.messages] == [
        ("ended", "sidecar"),
        ("silent", "killed"),
    ]
