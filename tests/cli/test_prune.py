"""`tbwatch prune`."""

import time

import pytest

from tests.support.api import batch
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import query, sink_of, sql_rows
from tests.support.reports import send, verdict
from tests.support.stores import ask

DAY = 86400


@pytest.mark.slow
def test_runs_go_by_name_source_and_age_and_a_dry_run_only_lists_them(run, serve, database):
    api, now = serve("--db", database), time.time()
    ages = {
        ("a", "debug/1"): 0,
        ("a", "debug/2"): 40,
        ("a", "old\x1b[2J"): 40,
        ("b", "debug/1"): 0,
        ("b", "keep"): 20,
    }
    api.ingest(
        *(batch([1, 2, 3], source=s, run=r, modified=now - days * DAY) for (s, r), days in ages.items())
    )

    def deleted_by(*arguments):
        before = {(row["source"], row["run"]) for row in sql_rows(database)}
        dry = run("prune", "--db", database, *arguments, "--dry-run")
        assert len(sql_rows(database)) == 3 * len(before)
        real = run("prune", "--db", database, *arguments)
        assert (real.status, real.stdout) == (0, dry.stdout.replace("Would delete", "Deleted"))
        assert "\x1b" not in real.stdout
        after = {(each["source"], each["run"]) for each in api.listed("runs")}
        assert len(sql_rows(database)) == 3 * len(after)
        assert f"{len(before - after)} of {len(before)} runs" in real.stdout
        assert f"with {3 * len(before - after)} points" in real.stdout
        return before - after

    assert "Would" in run("prune", "--db", database, "--run=*", variables={"TBWATCH_DRY_RUN": "1"}).stdout
    assert deleted_by("--run=debug") == set()
    assert deleted_by("--run=debug/*", "--older-than=30d") == {("a", "debug/2")}
    assert deleted_by("--older-than=30d") == {("a", "old\x1b[2J")}
    assert deleted_by("--run=debug/*", "--source=b") == {("b", "debug/1")}


@pytest.mark.slow
def test_retention_goes_by_label_and_spares_what_is_kept_or_running(run, serve, database):
    api, old = serve("--db", database), time.time() - 40 * DAY
    labelled = {
        "vision": {"team": "vision"},
        "speech": {"team": "speech", "kind": "debug"},
        "text": {"team": "text", "kind": "debug"},
        "kept": {"team": "vision", "keep": "true"},
        "kept by another": {"team": "vision"},
        "running": {"team": "vision"},
        "watcher gone": {"team": "vision"},
    }
    api.ingest(*(batch([1], run=name, labels=labels, modified=old) for name, labels in labelled.items()))
    api.ingest(batch([2], start=1, run="kept", labels={"team": "vision"}, modified=old))
    send(api, verdict(run="running"), verdict("ended", run="kept by another", labels={"keep": "true"}))
    send(api, verdict(run="watcher gone"), watcher="gone", valid_for=0.001)

    def deleted_by(*arguments):
        before = {each["run"] for each in api.listed("runs")}
        dry, real = (run("prune", "--db", database, *arguments, *more) for more in (["--dry-run"], []))
        assert (real.status, real.stdout) == (0, dry.stdout.replace("Would delete", "Deleted"))
        return before - {each["run"] for each in api.listed("runs")}

    assert deleted_by("--label=team=nobody") == set()
    assert deleted_by("--label=team=vision", "--label=team=speech", "--label=kind=debug") == {"speech"}
    keep = "--keep-label=keep=true", "--keep-label=keep=yes"
    assert deleted_by("--older-than=30d", "--label=team=vision", *keep) == {"vision", "watcher gone"}
    assert ask(database, "SELECT watcher FROM tbwatch_reporters") == [{"watcher": "a"}]
    assert deleted_by("--run=running") == {"running"}


def test_a_finished_run_is_kept_by_a_label_that_it_gets_after_a_reset(run, logs):
    write(logs / "best" / A, log(1, 3))
    run("--once", logs)
    assert "No run has the label keep=true." in run("prune", "--run=none", "--keep-label=keep=true").stdout
    assert run("reset", "--sink=sqlite").status == 0
    run("--once", "--label=keep=true", logs)
    ended = run("prune", "--run=*", "--keep-label=keep=yes", variables={"TBWATCH_KEEP_LABEL": "keep=true"})
    assert ("Deleted 0 of 1 run" in ended.stdout, "keep=true" in ended.stdout) == (True, False)


def test_a_pruned_run_is_not_sent_again_and_comes_back_with_what_is_new(run, logs, database):
    write(logs / "run" / A, log(1, 3))
    run("--once", sink_of(database), logs)
    run("prune", "--db", database, "--run=run")
    append(logs / "run" / A, scalars(4, 5))
    assert run("--once", sink_of(database), logs).status == 0
    assert sorted(row["step"] for row in sql_rows(database)) == [4, 5]


@pytest.mark.slow
def test_the_room_of_a_pruned_run_is_used_again(run, serve, tmp_path):
    api, pages = serve(), []
    for name in "abc":
        api.ingest(batch(range(20_000), run=name))
        pages.append(query(tmp_path / "tbwatch.db", "PRAGMA page_count")[0]["page_count"])
        run("prune", "--run", name)
    assert pages[2] <= pages[0] + 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Say which runs"),
        (("--older-than=30",), "Write s, h or d"),
        (("--older-than=6m",), "Write s, h or d"),
        (("--older-than=3M",), "Write s, h or d"),
        (("--keep-label=keep=true",), "Say which runs"),
        (("--run=*", "--keep-label=keep"), "KEY=VALUE"),
        (("--run=*", "--keep-label=keep=true,team=x"), "several labels"),
        (("--run=",), "cannot be used"),
        (("--run", "a", "b"), "in quotes"),
        (("--run=*", "--db=absent.db"), "does not exist"),
        (("--run=*", "--db=empty.db"), "no tables of tbwatch"),
    ],
)
def test_a_doubtful_command_deletes_and_makes_nothing(run, logs, tmp_path, arguments, words):
    write(logs / "a" / A, log(1, 3))
    write(tmp_path / "empty.db", b"")
    run("--once", logs)
    ended = run("prune", *arguments, variables={"TBWATCH_RUN": "*"})
    assert (ended.status, words in ended.stderr) == (2, True), ended.stderr
    assert len(sql_rows(str(tmp_path / "tbwatch.db"))) == 3
    assert ((tmp_path / "absent.db").exists(), (tmp_path / "empty.db").read_bytes()) == (False, b"")
