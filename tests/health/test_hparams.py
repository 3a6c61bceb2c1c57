"""A watcher gives its sinks one mapping for each run, from the run's events and the files beside them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.events import EPOCH, A, B, append, header, log, scalar, write
from tests.support.hparams import listed, session, text
from tests.support.outputs import DATA, SHARED, needs_shared, sink_of, sql_rows

FIRST, SECOND = "1700000100.25", "1700000200.5"


@pytest.fixture
def once(run, logs, tmp_path):
    def once(*arguments):
        ended = run("--once", "--name=logs", *arguments, logs)
        assert (ended.status, ended.problems()) == (0, []), ended.stderr
        return listed(tmp_path / "tbwatch.db")

    return once


def add_hparams(folder, wall_time=EPOCH + 100, **values):
    write(folder / A, header(1) + session(wall_time, **values) + scalar(0, "hparam/loss", 0.5))


def test_an_event_beats_a_file_and_a_resume_beats_both(once, logs):
    write(logs / "r" / A, log(1, 3) + session(lr=0.1, epochs=3, amp=1, seed=2.0**53))
    write(logs / "r/hparams.yaml", b"lr: 0.5\nopt: {name: sgd}\namp: true\n")
    write(logs / "no run/hparams.yaml", b"lr: 9\n")
    assert once() == {"r": {"lr": 0.1, "epochs": 3, "opt/name": "sgd", "amp": "true", "seed": 2.0**53}}
    write(logs / "r" / B, log(4, 5, writer=1) + session(EPOCH + 10_000, epochs=5))
    write(logs / "r/hparams.yaml", b"opt: {name: adam}\n")
    assert once() == {"r": {"lr": 0.1, "epochs": 5, "opt/name": "adam", "amp": 1, "seed": 2.0**53}}


def test_a_pruned_run_that_starts_again_has_them_again(once, run, logs):
    write(logs / "r" / A, log(1, 3) + session(lr=0.1))
    once()
    assert (run("prune", "--db=tbwatch.db", "--run=r").status, once()) == (0, {})
    write(logs / "r" / B, log(4, 6, writer=1))
    assert once() == {"r": {"lr": 0.1}}


def test_a_run_that_is_deleted_and_begun_again_loses_the_old_ones(once, logs):
    write(logs / "r" / A, log(1, 3) + session(lr=0.1, dropout=0.2))
    write(logs / "r/args.yaml", b"old: 1\n")
    assert once() == {"r": {"lr": 0.1, "dropout": 0.2, "old": 1}}
    shutil.rmtree(logs / "r")
    write(logs / "other" / A, log(1, 1))
    assert once()["r"] == {"lr": 0.1, "dropout": 0.2, "old": 1}
    write(logs / "r" / B, log(1, 3, writer=1) + session(EPOCH + 10_000, lr=0.3))
    assert once()["r"] == {"lr": 0.3}


def test_a_run_that_is_deleted_and_begun_again_loses_its_folders(once, logs):
    write(logs / "r" / A, log(1, 3))
    add_hparams(logs / "r" / FIRST, lr=0.1)
    assert once() == {"r": {"lr": 0.1}}
    shutil.rmtree(logs / "r")
    write(logs / "r" / B, log(1, 3, writer=2))
    assert once() == {"r": {}, f"r/{FIRST}": {"lr": 0.1}}


def test_a_folder_of_add_hparams_is_part_of_its_parent_until_a_later_one_contradicts_it(once, logs, tmp_path):
    write(logs / "r" / A, log(1, 3))
    add_hparams(logs / "r" / FIRST, lr=0.1)
    assert once() == {"r": {"lr": 0.1}}
    assert {row["run"] for row in sql_rows(str(tmp_path / "tbwatch.db"))} == {"r", f"r/{FIRST}"}
    add_hparams(logs / "r" / SECOND, EPOCH + 200, lr=0.2)
    assert once() == {"r": {"lr": 0.2}, f"r/{FIRST}": {"lr": 0.1}}


def test_a_run_that_is_named_by_a_time_and_has_a_curve_is_no_folder(once, logs):
    write(logs / A, header())
    write(logs / FIRST / A, header(1) + session(lr=0.1))
    assert once() == {".": {"lr": 0.1}}
    append(logs / FIRST / A, scalar(1) + scalar(2))
    assert once() == {".": {}, FIRST: {"lr": 0.1}}


@pytest.mark.slow
def test_a_folder_reaches_its_parent_whichever_shard_has_it(once, logs):
    for number in range(8):
        write(logs / f"r{number}" / A, log(1, 3))
        add_hparams(logs / f"r{number}" / FIRST, seed=number)
    once("--shard=0/2", "--state=a")
    assert once("--shard=1/2", "--state=b") == {f"r{number}": {"seed": number} for number in range(8)}


def test_no_hparams_reads_none_and_a_later_start_sends_them_without_the_points(run, logs, tmp_path):
    write(logs / "r" / A, log(1, 3) + text("config", lr=0.1))
    write(logs / "r/params.json", b'{"depth": "rather deep"}')
    assert run("--once", "--no-hparams", logs).status == 0
    assert listed(tmp_path / "tbwatch.db") == {"r": {}}
    assert not any(b"rather deep" in path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())
    assert run("--once", logs).logs("summary")[0]["delivered"] == {"sqlite": 0}
    assert listed(tmp_path / "tbwatch.db") == {"r": {"lr": 0.1, "depth": "rather deep"}}


@pytest.mark.parametrize("sample", sorted(DATA.glob("health/v*")), ids=lambda path: path.name)
def test_a_run_that_an_earlier_format_has_judged_gets_them(run, sample, tmp_path):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    write(tmp_path / "logs/run/args.yaml", b"lr: 0.1\n")
    assert run("--once", "--state=state", "--name=sample", "logs").status == 0
    assert listed(tmp_path / "tbwatch.db")["run"]["lr"] == 0.1


def test_those_in_a_stored_sample_outlast_their_logs(run, logs, tmp_path):
    shutil.copytree(DATA / "health/v2/state", tmp_path / "state")
    run("--once", "--state=state", "--name=sample", logs)
    assert listed(tmp_path / "tbwatch.db") == {"run": {"depth": 4}}


def test_a_state_with_no_judge_in_it_sends_them_and_no_point_again(run, logs, tmp_path):
    write(logs / "r" / A, log(1, 3) + session(lr=0.1))
    run("--once", "--no-hparams", logs)
    (tmp_path / ".tbwatch/health.db").unlink()
    with closing(sqlite3.connect(tmp_path / ".tbwatch/state.db")) as db, db:
        db.execute("UPDATE sinks SET reported = 0")
    assert run("--once", logs).logs("summary")[0]["delivered"] == {"sqlite": 0}
    assert listed(tmp_path / "tbwatch.db") == {"r": {"lr": 0.1}}


def test_a_broken_config_is_said_once_and_costs_no_point(run, logs, tmp_path):
    write(logs / "r" / A, log(1, 3) + session(lr=0.1))
    write(logs / "r/hparams.yaml", b"a: [1, 2\nb: }")
    first, second = run("--once", logs), run("--once", logs)
    (warning,) = first.logs("hparams_unreadable")
    assert (first.status, warning["file"], second.problems()) == (0, str(logs / "r/hparams.yaml"), [])
    assert listed(tmp_path / "tbwatch.db") == {"r": {"lr": 0.1}}
    assert len(sql_rows(str(tmp_path / "tbwatch.db"))) == 3


def test_a_secret_reaches_no_file_and_no_log(run, logs, tmp_path):
    secret = "hunter2hunter2"
    write(logs / "r" / A, log(1, 3) + text("args", hub_token=secret, lr=0.1) + session(api_key=secret))
    write(logs / "r/args.yaml", f"data: https://ann:{secret}@example.com/set\n".encode())
    ended = run("--once", "--log-level=debug", logs)
    assert set(listed(tmp_path / "tbwatch.db")["r"]) == {"hub_token", "lr", "api_key", "data"}
    written = [path for path in tmp_path.rglob("*") if path.is_file() and logs not in path.parents]
    assert [path for path in written if secret.encode() in path.read_bytes()] == []
    assert secret not in ended.stderr


@pytest.mark.slow
def test_a_live_run_gets_them_as_they_come_through_the_server(daemon, serve, database, logs):
    api = serve("--db", database)
    tbwatch = daemon(f"--sink=stats:{api.url}", logs)
    write(logs / "r" / A, log(1, 3) + text("config", lr=0.1))
    tbwatch.until(lambda: listed(database) == {"r": {"lr": 0.1}})
    write(logs / "r/hparams.yaml", b"depth: 4\n")
    add_hparams(logs / "r" / FIRST, lr=0.1, opt="sgd")
    tbwatch.until(lambda: listed(database) == {"r": {"lr": 0.1, "depth": 4, "opt": "sgd"}})
    assert [each.labels["run"] for each in tbwatch.samples("tensorboard_run_state")] == ["r"]


@pytest.mark.slow
def test_files_in_a_bucket_are_read(run, bucket, tmp_path):
    for number in range(3):
        bucket.put(f"r{number}/{A}", log(1, 3))
        bucket.put(f"r{number}/hparams.yaml", b"seed: %d\n" % number)
    assert run("--once", bucket.top).status == 0
    assert listed(tmp_path / "tbwatch.db") == {f"r{number}": {"seed": number} for number in range(3)}


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("sweep", ["sweep-lightning", "sweep-pytorch"])
def test_a_real_sweep_is_eight_runs_that_cover_its_grid(run, database, sweep):
    assert run("--once", sink_of(database), SHARED.parent / "trainers" / sweep).status == 0
    tried = sorted((each["lr"], each["hidden"], each["seed"]) for each in listed(database).values())
    assert tried == [(lr, hidden, seed) for lr in (0.01, 0.1) for hidden in (4, 16) for seed in (0, 1)]
