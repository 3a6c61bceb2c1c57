"""Reports in the store, as the views `runs` and `incidents` show them."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tbwatch.database import catalog, locate, notices, prune
from tbwatch.database.write import write
from tbwatch.errors import StoreWentBack
from tbwatch.model import Receipt
from tests.support.events import EPOCH, B
from tests.support.process import wait_until
from tests.support.reports import incident, typed, verdict
from tests.support.stores import ask, change, is_postgresql, made, span
from tests.support.tiers import need

BRIEF = 0.05  # A `valid_for`.


@pytest.fixture
def db(database):
    with closing(locate(database).connect()) as db:
        yield db


def tell(db, *verdicts, receipt=None, **fields):
    return write(db, [], receipt, typed(*verdicts, **fields))


def states(database):
    return {row["run"]: row["state"] for row in ask(database, "SELECT run, state FROM runs")}


def incidents(database):
    return [(row["kind"], row["step"]) for row in ask(database, "SELECT * FROM incidents ORDER BY step")]


def logged(db):
    with db.reading():
        return [(each.event, each.run) for each in notices.between(db, 0, 2**62, 0)]


def prune_all(db):
    with db.reading():
        runs = catalog.runs(db)
    for run in runs:
        prune.delete_run(db, run, only_if_unchanged=False)


def test_the_step_and_the_last_write_follow_the_points(db, database):
    tell(db, verdict(step=None, last_write=EPOCH, labels={"team": "a"}), verdict("failed", "empty", step=7))
    write(db, [made([1], run="unjudged")])
    for last in (3, 4, 5):  # The later ones wait in SQLite's inbox.
        write(db, [made(span(1, last), labels={"team": "a"}, modified=EPOCH + last)])
        (row,) = ask(database, "SELECT * FROM runs WHERE run = 'run'")
        labels = row.pop("labels")
        assert (labels if is_postgresql(database) else json.loads(labels)) == {"team": "a"}
        assert row == {
            "source": "logs", "run": "run", "state": "running", "reason": "It is running.", "step": last,
            "last_write": EPOCH + last, "host": "node",
        }  # fmt: skip
    assert len(ask(database, "SELECT * FROM scalars WHERE run = 'run'")) == 5
    assert ask(database, "SELECT state, step FROM runs WHERE run != 'run' ORDER BY run") == [
        {"state": "failed", "step": 7},
        {"state": None, "step": 1},
    ]


@pytest.mark.slow
def test_the_stock_clients_read_the_views(db, database):
    write(db, [made([1, 2])], report=typed(verdict("failed", incidents=[incident()])))
    program = need(shutil.which(name := "psql" if is_postgresql(database) else "sqlite3"), name)
    query = "SELECT run, state, runs.step, kind FROM runs JOIN incidents USING (source, run)"
    command = [program, database, *(["-XAtc"] if name == "psql" else []), query]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "run|failed|2|diverged\n"


def test_with_no_server_the_runs_of_an_absent_watcher_are_silent_until_it_reports(db, database):
    tell(db, verdict("stalled", "shared"), watcher="bucket")
    own = [verdict(run=run, evidence=2) for run in ("run", "shared")]
    tell(db, *own, verdict("finished", "done"))
    assert states(database) == {"run": "running", "shared": "running", "done": "finished"}
    tell(db, valid_for=BRIEF)
    wait_until(lambda: states(database) == {"run": "silent", "shared": "stalled", "done": "finished"})
    assert "watcher is gone" in ask(database, "SELECT reason FROM runs WHERE run = 'run'")[0]["reason"]
    tell(db, verdict("stalled", "shared", reason="Still."), watcher="bucket")
    tell(db)
    assert states(database) == {"run": "running", "shared": "running", "done": "finished"}
    assert ("silent", "run") not in logged(db)


def test_points_that_go_on_after_a_sidecar_stopped_give_the_other_watcher_the_say(db, database):
    tell(db, verdict(last_write=EPOCH), watcher="bucket")
    write(db, [made([1, 2, 3])], report=typed(verdict("ended", evidence=2, step=3, last_write=EPOCH)))
    tell(db, watcher="bucket")
    assert states(database) == {"run": "ended"}
    write(db, [made([1, 2, 3, 4], modified=EPOCH + 60)])
    tell(db, watcher="bucket")
    assert states(database) == {"run": "running"}


def test_incidents_are_united_and_each_event_is_logged_once(db, database):
    both, old = incident("nonfinite", 9), incident("overfit", 2, is_news=False)
    tell(db, verdict("failed", is_news=False, evidence=2, incidents=[old]), watcher="late")
    assert logged(db) == []
    for _ in range(2):
        tell(db, verdict("failed", incidents=[incident(), both]))
        tell(db, verdict("failed", incidents=[both]), watcher="b")
    assert incidents(database) == [("overfit", 2), ("diverged", 5), ("nonfinite", 9)]
    assert logged(db) == [("diverged", "run"), ("nonfinite", "run"), ("failed", "run")]
    tell(db, verdict("failed"))
    assert incidents(database) == [("overfit", 2), ("nonfinite", 9)]


def test_what_is_kept_is_bounded(db, database, monkeypatch):
    monkeypatch.setattr(notices, "KEPT", 30)
    tell(db, verdict("failed", evidence=3, reason="\0" + "x" * 5000), watcher="exec")
    for watcher in range(12):
        found = [incident(step=10 * watcher + n) for n in range(10)]
        tell(db, verdict("silent", incidents=found), watcher=str(watcher))
    assert len(ask(database, "SELECT * FROM tbwatch_verdicts")) == 8
    assert ask(database, "SELECT state FROM runs WHERE length(reason) <= 1000") == [{"state": "failed"}]
    assert (len(incidents(database)), len(logged(db))) == (100, 30)


def test_verdicts_count_in_the_receipt_and_signs_of_life_do_not(db):
    assert tell(db, verdict(), receipt=Receipt("a")).writes == 1
    assert tell(db, receipt=Receipt("a", 1)).writes == 1
    with pytest.raises(StoreWentBack):
        tell(db, receipt=Receipt("a", 2))


@pytest.mark.parametrize("is_report_first", [True, False])
def test_a_pruned_run_stays_pruned_and_comes_back_with_its_state(db, database, is_report_first):
    said = [verdict("failed", run, incidents=[incident()]) for run in ("run", "empty")]

    def send_all(receipt):
        calls = [lambda: tell(db, *said, receipt=receipt), lambda: write(db, [made([1, 2], head=1)], receipt)]
        for call in calls if is_report_first else reversed(calls):
            call()

    send_all(Receipt("a"))
    told = logged(db)
    for round in range(2):
        prune_all(db)
        assert ask(database, "SELECT * FROM tbwatch_verdicts") == []
        send_all(Receipt("new"))
        assert (states(database), incidents(database)) == ({}, [])
        with db.reading():
            assert catalog.sources(db, None, 9, 0) == []
        send_all(Receipt(f"reset {round}", was_reset=True))
        assert (states(database), len(incidents(database))) == ({"run": "failed", "empty": "failed"}, 2)
    assert logged(db) == told


def test_a_pruned_run_that_goes_on_has_the_state_that_came_before_its_points(db, database):
    write(db, [made([1, 2], head=1), made([1], run="again")])
    prune_all(db)
    tell(db, verdict("finished"), verdict(run="again", start=B), receipt=Receipt("a"))
    assert states(database) == {"again": "running"}
    write(db, [made([1, 2, 3], head=1)], Receipt("a"))
    assert states(database) == {"again": "running", "run": "finished"}


def test_watchers_that_report_the_same_runs_at_once_log_each_event_once(db, database):
    runs = list(map(str, range(20)))

    def watch(watcher):
        with closing(locate(database).connect()) as own:
            for state in ("running", "failed"):
                order = runs if watcher % 2 else runs[::-1]
                write(own, [made([1], run=run) for run in order])
                tell(
                    own, *(verdict(state, run, last_write=time.time()) for run in order), watcher=str(watcher)
                )

    with ThreadPoolExecutor() as threads:
        list(threads.map(watch, range(4)))
    assert sorted(run for event, run in logged(db) if event == "failed") == sorted(runs)


def test_a_new_store_leaves_a_users_own_names_alone(database):
    change(database, "CREATE TABLE Runs (note TEXT); INSERT INTO runs VALUES ('mine')")
    with closing(locate(database).connect()) as db:
        tell(db, verdict(incidents=[incident()]))
    assert ask(database, "SELECT * FROM runs") == [{"note": "mine"}]
    assert ask(database, "SELECT state FROM tbwatch_runs_view") == [{"state": "running"}]
    assert incidents(database) == [("diverged", 5)]
