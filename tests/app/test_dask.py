"""--once --dask, on a real cluster."""

import gzip
import json
import shutil
import signal
import socket
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from tests.support.buckets.web import Server
from tests.support.dask import Cluster
from tests.support.events import A, B, append, header, log, scalars, tensor_scalar, write
from tests.support.hparams import listed, session
from tests.support.outputs import DATA, copy_sqlite, expected_rows, points, sink_of, sql_rows

pytestmark = pytest.mark.slow

RUNS = 8


class Gate(Server):
    """Passes requests on to a stats server, but holds the reply to the nth that has points."""

    def __init__(self, api, nth):
        super().__init__()
        self.sink = f"--sink=stats:http://127.0.0.1:{self.port}"
        self.reached, self.opened = threading.Event(), threading.Event()
        self._api, self._nth, self._writes = api, nth, iter(range(1, 1000))

    def answer(self, exchange):
        reply = self._api.post(exchange.body)
        if json.loads(gzip.decompress(exchange.body))["batches"] and next(self._writes) == self._nth:
            self.reached.set()
            self.opened.wait(60)
        exchange.reply(reply.status, reply.data)


@pytest.fixture
def cluster(tmp_path, forks):
    (tmp_path / "dask").mkdir()
    with closing(Cluster(tmp_path / "dask", forks)) as cluster:
        yield cluster


@pytest.fixture
def many_runs(logs):
    for number in range(RUNS):
        write(logs / f"run{number}" / A, log(1, 20))
    return logs


def sent(ended):
    (count,) = ended.logs("summary")[0]["delivered"].values()
    return count


def test_a_backfill_that_loses_a_worker_gives_the_rows_of_a_single_process(
    run, launch, serve, cluster, tmp_path
):
    source = "--name=writers", DATA / "writers"
    single = run("--once", "--state=single", "--sink=sqlite:single.db", *source)
    doomed = cluster.add_worker()
    with closing(Gate(serve(), nth=2)) as gate:
        driver = launch("--once", f"--dask={cluster.address}", gate.sink, *source)
        driver.until(gate.reached.is_set)  # Its points are stored, and its cursors are never heard of.
        cluster.kill(doomed)
        for _ in range(2):
            cluster.add_worker()
        driver.wait()
        again = run("--once", f"--dask={cluster.address}", gate.sink, *source)
    rows, single_rows = (sql_rows(str(tmp_path / name)) for name in ("tbwatch.db", "single.db"))
    assert sorted(map(repr, rows)) == sorted(map(repr, single_rows))
    assert points(rows) == points(expected_rows(DATA / "writers.expected.jsonl.gz"))
    assert (driver.status, sent(driver)) == (single.status, 984)
    assert [event for event in driver.problems() if event != "no_workers"] == single.problems()
    assert driver.logs("progress")[-1]["done"] == driver.logs("progress")[-1]["jobs"] > 2
    assert (again.status, sent(again), again.problems()) == (0, 0, [])


def test_an_interrupted_backfill_resumes(run, launch, serve, cluster, many_runs, tmp_path):
    cluster.add_worker()
    with closing(Gate(serve(), nth=3)) as gate:
        arguments = ("--once", f"--dask={cluster.address}", gate.sink, many_runs)
        first = launch(*arguments)
        first.until(lambda: gate.reached.is_set() and len(first.logs("progress")) == 2)
        assert first.stop(signal.SIGINT).status == 1
        gate.opened.set()
        second = run(*arguments)
    assert (second.status, sent(second)) == (0, 20 * RUNS // 2)  # Two jobs of four were left.
    assert len(sql_rows(str(tmp_path / "tbwatch.db"))) == 20 * RUNS


def test_a_bucket_goes_to_postgresql_and_the_state_serves_an_ordinary_pass(
    run, make_bucket, postgresql, forks, tmp_path
):
    bucket, url = make_bucket("gcs-fake"), postgresql.make_database()
    declaring = log(1, 0) + tensor_scalar(1, plugin="scalars")
    bucket.put_all({f"logs/a/{A}": declaring, f"logs/b/{A}": log(1, 3)})
    with closing(Cluster(tmp_path, forks)) as cluster:
        cluster.add_worker()
        assert sent(run("--once", f"--dask={cluster.address}", sink_of(url), bucket.logs)) == 4
    bucket.put_all({f"logs/a/{B}": log(1, 0) + tensor_scalar(2)})
    assert sent(run("--once", sink_of(url), bucket.logs)) == 1
    assert sorted((row["run"], row["step"]) for row in sql_rows(url)) == [
        ("a", 1), ("a", 2), ("b", 1), ("b", 2), ("b", 3),
    ]  # fmt: skip


def test_a_job_looks_up_its_credentials_once(run, serve, make_bucket, monkeypatch, forks, tmp_path):
    bucket = make_bucket("gcs-fake")
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    key = bucket.write_service_account_key(tmp_path / "key.json")
    bucket.put_all({f"logs/{A}.{number}": log(number, number) for number in range(20)})
    (tmp_path / "c.toml").write_text(
        f'storage_options = {{ token = "{key}", endpoint_url = "{bucket.endpoint}" }}'
    )
    with closing(Cluster(tmp_path, forks)) as cluster:
        cluster.add_worker()
        sink = f"--sink=stats:{serve().url}"
        assert sent(run("--once", "--config=c.toml", f"--dask={cluster.address}", sink, bucket.logs)) == 20
    assert bucket.proxy.count("POST") == 2  # The driver's token, and that of the one job.


def test_cursors_go_in_so_that_only_what_is_new_is_sent(run, serve, cluster, logs):
    cluster.add_worker()
    sink = f"--sink=stats:{serve().url}"
    write(logs / "a" / A, log(1, 0) + tensor_scalar(1, plugin="scalars"))
    write(logs.parent / B, log(1, 3))
    assert sent(run("--once", sink, logs, logs.parent / B)) == 4
    append(logs / "a" / A, tensor_scalar(2))
    append(logs.parent / B, scalars(4, 5))
    assert sent(run("--once", f"--dask={cluster.address}", sink, logs, logs.parent / B)) == 3


def test_a_wrong_token_on_the_workers_is_said_once_and_the_other_sink_gets_all(
    run, serve, cluster, many_runs, postgresql
):
    cluster.add_worker(variables={"TBWATCH_STATS_TOKEN": "wrong"})
    api, url = serve(variables={"TBWATCH_WRITE_TOKEN": "right"}), postgresql.make_database()
    sinks = (f"--sink=stats:{api.url}", sink_of(url))
    ended = run("--once", f"--dask={cluster.address}", "--drain-timeout=1", *sinks, many_runs)
    assert (ended.status, [e for e in ended.problems() if e != "no_workers"]) == (
        1,
        ["sink_failing", "undelivered"],
    )
    assert len(sql_rows(url)) == 20 * RUNS


def test_workers_that_reach_different_databases_are_stopped(launch, serve, cluster, many_runs, tmp_path):
    cluster.add_worker()
    with closing(Gate(serve(), nth=1)) as gate:
        driver = launch("--once", f"--dask={cluster.address}", "--drain-timeout=5", gate.sink, many_runs)
        driver.until(gate.reached.is_set)
        gate._api = serve("--db=other.db")
        gate.opened.set()
        assert (driver.wait().status, "same database" in driver.stderr) == (2, True)
    assert sql_rows(str(tmp_path / "other.db")) == []


@pytest.mark.parametrize("one_file", [False, True])
def test_a_worker_that_does_not_see_the_files_is_no_success(launch, serve, cluster, many_runs, one_file):
    source = many_runs / "run0" / A if one_file else many_runs
    driver = launch(
        "--once", "--log-level=debug", f"--dask={cluster.address}", f"--sink=stats:{serve().url}", source
    )
    driver.until_logged("file_seen")
    driver.until_logged("no_workers")
    shutil.rmtree(many_runs)
    cluster.add_worker()
    words = "does not exist" if one_file else "Mount them there on every worker"
    assert (driver.wait().status, words in driver.stderr) == (1, True), driver.stderr


def test_a_run_that_is_deleted_meanwhile_costs_only_itself(launch, serve, cluster, many_runs):
    sink = f"--sink=stats:{serve().url}"
    driver = launch("--once", "--log-level=debug", f"--dask={cluster.address}", sink, many_runs)
    driver.until_logged("file_seen")
    for number in range(RUNS - 1):
        shutil.rmtree(many_runs / f"run{number}")
    cluster.add_worker()
    assert (driver.wait().status, sent(driver), len(driver.logs("file_gone"))) == (1, 20, RUNS - 1)


def test_workers_without_tbwatch_get_one_message(run, cluster, many_runs, tmp_path):
    write(bare := tmp_path / "python", f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n'.encode())
    bare.chmod(0o755)
    cluster.add_worker(f"--preload=import sys; sys.executable = {str(bare)!r}")
    ended = run(
        "--once",
        "--log-level=error",
        f"--dask={cluster.address}",
        "--sink=stats:http://127.0.0.1:1",
        many_runs,
    )
    assert (ended.status, ended.stderr.count("\n"), "it has no tbwatch" in ended.stderr) == (1, 1, True)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_scheduler_that_is_lost_gets_a_message(launch, cluster, many_runs, number):
    options = [f"--dask={cluster.address}", "--drain-timeout=2", "--sink=stats:http://127.0.0.1:1"]
    driver = launch("--once", *options, many_runs)
    driver.until_logged("no_workers")
    cluster.scheduler.send_signal(number)
    assert (driver.wait().status, "is gone. Start again" in driver.stderr) == (1, True), driver.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("--once", "--sink=stats:http://127.0.0.1:1"), 1, "No Dask scheduler answers"),
        (
            ("--once", "--sink=stats:http://127.0.0.1:1", "--dask=http://127.0.0.1:1"),
            2,
            "tcp://scheduler:8786",
        ),
        (("--sink=stats:http://127.0.0.1:1",), 2, "add --once"),
        (("--once",), 2, "sqlite cannot be written from several machines: it is a file on one machine"),
        (("--once", "--sink=prometheus"), 2, "served by one process"),
        (("--once", "--sink=faulty:out"), 2, "is_shared"),
    ],
)
def test_what_cannot_work_gets_one_message(run, many_runs, arguments, status, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ended = run(
            f"--dask=tcp://127.0.0.1:{closed.getsockname()[1]}", "--drain-timeout=1", *arguments, many_runs
        )
    assert (ended.status, ended.stderr.count("\n"), words in ended.stderr) == (status, 1, True), ended.stderr


def test_a_restored_database_is_filled_up_and_so_is_a_later_copy(run, serve, cluster, many_runs, tmp_path):
    cluster.add_worker()
    alone = ("--once", f"--sink=stats:{serve().url}", many_runs)
    run(*alone)
    copy_sqlite(tmp_path / "tbwatch.db", tmp_path / "early.db")
    for step in range(21, 33):  # More writes than a refill takes.
        append(many_runs / "run0" / A, scalars(step, step))
        run(*alone)
    copy_sqlite(tmp_path / "tbwatch.db", tmp_path / "late.db")
    append(many_runs / "run0" / A, scalars(33, 40))
    for backup in ("early.db", "late.db"):
        copy_sqlite(tmp_path / backup, tmp_path / "tbwatch.db")
        refill = run(f"--dask={cluster.address}", *alone)
        assert (refill.status, refill.problems()) == (0, ["store_went_back"])
        assert len(sql_rows(str(tmp_path / "tbwatch.db"))) == RUNS * 20 + 20
    assert (run(*alone).problems(), sent(run(*alone))) == ([], 0)


class Failover(Server):
    """Confirms the first write and loses it. Another job's, which began before, takes its number."""

    def __init__(self, api, database):
        super().__init__()
        self.sink = f"--sink=stats:http://127.0.0.1:{self.port}"
        self._api, self._database, self._writes = api, database, iter(range(1, 1000))
        self._both_came, self._is_lost = threading.Barrier(2), threading.Event()

    def answer(self, exchange):
        number = next(self._writes) if json.loads(gzip.decompress(exchange.body))["batches"] else None
        if number in (1, 2):
            self._both_came.wait(60)
        if number == 1:
            copy_sqlite(self._database, f"{self._database}.replica")
        elif number:
            self._is_lost.wait(60)
        reply = self._api.post(exchange.body)
        if number == 1:
            copy_sqlite(f"{self._database}.replica", self._database)
            self._is_lost.set()
        exchange.reply(reply.status, reply.data)


def test_one_jobs_writes_do_not_cover_the_loss_of_anothers(run, serve, cluster, many_runs, tmp_path):
    for _ in range(2):
        cluster.add_worker()
    with closing(Failover(serve(), tmp_path / "tbwatch.db")) as failover:
        passes = [run("--once", f"--dask={cluster.address}", failover.sink, many_runs) for _ in range(2)]
    assert [each.status for each in passes] == [1, 0]
    assert len(sql_rows(str(tmp_path / "tbwatch.db"))) == RUNS * 20


def test_runs_whose_points_were_sent_get_their_hyperparameters(run, serve, cluster, many_runs, tmp_path):
    cluster.add_worker()
    arguments = "--once", f"--sink=stats:{serve().url}", many_runs
    for number in range(RUNS):
        write(many_runs / f"run{number}/hparams.yaml", b"seed: %d" % number)
        write(many_runs / f"run{number}/1700000000.5" / A, header() + session(lr=0.1))
    run(*arguments, "--no-hparams")
    with closing(sqlite3.connect(tmp_path / ".tbwatch/state.db")) as db, db:
        db.execute("UPDATE sinks SET reported = 0")  # As in a state from before there were reports.
    first, second = (run(*arguments, f"--dask={cluster.address}") for _ in range(2))
    assert (first.status, sent(first), second.status, second.logs("progress")) == (0, 0, 0, [])
    assert listed(tmp_path / "tbwatch.db") == {f"run{n}": {"seed": n, "lr": 0.1} for n in range(RUNS)}
