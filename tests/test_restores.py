"""A database that goes back in time, is moved or is pruned; and commands that only read."""

import math
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.database import locate, sqlite_file
from tbwatch.database.write import write as write_batches
from tbwatch.errors import NewStore
from tests.conftest import need
from tests.support import outputs, postgresql
from tests.support.api import batch
from tests.support.events import (
    EPOCH,
    A,
    B,
    append,
    frame_quickly,
    header,
    log,
    record,
    scalar,
    scalars,
    write,
)
from tests.support.outputs import copy_sqlite, sink_of, sql_rows
from tests.support.postgresql import Postgresql, find_programs
from tests.support.postgresql import query as pg_query
from tests.test_sql_store import made


def span(first, last):
    return list(range(first, last + 1))


def many_scalars(first, last):
    event, records = Event(summary={"value": [{"tag": "loss", "simple_value": 1}]}), []
    for step in range(first, last + 1):
        event.step, event.wall_time = step, EPOCH + step
        records.append(frame_quickly(event.SerializeToString()))
    return b"".join(records)


def delivered(watcher):
    return watcher.metric("tbwatch_points_delivered_total")


def warnings(*watchers):
    """Apart from those of the outage, while the database is away."""
    return [event for watcher in watchers for event in watcher.problems() if event != "sink_failing"]


class Store:
    """A database, and the way in which watchers reach it."""

    def __init__(self, database, api, directory):
        self.database, self.api, self._directory = database, api, directory
        self.sink = f"--sink=stats:{api.url}" if api else sink_of(database)
        self._is_sqlite = not database.startswith("postgresql://")

    def steps(self, run="run", view="scalars"):
        return sorted(row["step"] for row in sql_rows(self.database, view) if row["run"] == run)

    def back_up(self):
        if not self._is_sqlite:
            return postgresql.dump(self.database)
        backup = self._directory / f"backup-{len(list(self._directory.glob('backup-*.db')))}.db"
        copy_sqlite(self.database, backup)
        return backup

    def restore(self, backup):
        if self._is_sqlite:
            copy_sqlite(backup, self.database)
            return
        # Under another name first: a database that is empty for a moment would be a new one.
        server, _, name = self.database.rpartition("/")
        postgresql.query(f"{server}/postgres", f"CREATE DATABASE {name}_restored")
        postgresql.query(f"{self.database}_restored", backup)
        postgresql.query(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
        postgresql.query(f"{server}/postgres", f"ALTER DATABASE {name}_restored RENAME TO {name}")


@pytest.fixture(params=["sqlite", "postgresql", "server on sqlite", "server on postgresql"])
def store(request, serve, tmp_path):
    database = str(tmp_path / "store.db")
    if request.param.endswith("postgresql"):
        database = request.getfixturevalue("postgresql").make_database()
    return Store(database, serve("--db", database) if request.param.startswith("server") else None, tmp_path)


three_ways = pytest.mark.parametrize("store", ["sqlite", "postgresql", "server on sqlite"], indirect=True)
on_sqlite = pytest.mark.parametrize("store", ["sqlite", "server on sqlite"], indirect=True)


@pytest.fixture
def once(run, store, logs):
    def once(*arguments):
        ended = run("--once", "--name=logs", "--settle=10ms", store.sink, *arguments, logs)
        assert ended.status == 0, ended.stderr
        return ended

    return once


@pytest.fixture
def prune(run, store):
    def prune(name):
        assert "Deleted" in run("prune", "--db", store.database, "--run", name).stdout

    return prune


@pytest.fixture
def reset(run, store):
    def reset(*arguments):
        kind = store.sink.removeprefix("--sink=").partition(":")[0]
        assert run("reset", "--sink", kind, *arguments).status == 0

    return reset


# Restores


def test_a_restore_is_filled_up_at_the_next_start(store, once, logs):
    write(logs / "run" / A, log(1, 100))
    once()
    backup = store.back_up()
    append(logs / "run" / A, scalars(101, 300))
    assert once().problems() == []
    store.restore(backup)
    assert store.steps() == span(1, 100)
    append(logs / "run" / A, scalars(301, 400))
    assert warnings(once()) == ["store_went_back"]
    assert store.steps() == store.steps(view="curves") == span(1, 400)
    after = once()
    assert (after.problems(), sum(after.logs("summary")[0]["delivered"].values())) == ([], 0)


def test_a_running_watcher_fills_up_after_each_restore(store, daemon, logs):
    write(logs / "run" / A, log(1, 100))
    watcher = daemon(store.sink, logs)
    watcher.until(lambda: delivered(watcher) == 100)
    backup = store.back_up()
    append(logs / "run" / A, scalars(101, 300))
    watcher.until(lambda: delivered(watcher) == 300)
    store.restore(backup)
    append(logs / "run" / A, scalars(301, 400))
    watcher.until(lambda: store.steps() == span(1, 400))
    assert warnings(watcher) == ["store_went_back"]

    store.restore(backup)  # And nothing is written after it.
    watcher.until(lambda: store.steps() == span(1, 400))
    assert (watcher.stop().status, warnings(watcher)) == (0, ["store_went_back"] * 2)
    assert (store.steps(view="curves"), watcher.logs("store_changed")) == (span(1, 400), [])


@on_sqlite
def test_a_write_that_comes_before_the_next_rescan_does_not_cover_a_restore_up(store, daemon, logs):
    write(logs / "run" / A, log(1, 100))
    watcher = daemon(store.sink, "--rescan=1h", logs)
    watcher.until(lambda: delivered(watcher) == 100)
    backup = store.back_up()
    append(logs / "run" / A, scalars(101, 300))
    watcher.until(lambda: delivered(watcher) == 300)
    store.restore(backup)
    append(logs / "run" / A, scalars(301, 400))
    watcher.until(lambda: 400 in store.steps())
    assert (watcher.stop().status, watcher.problems()) == (0, ["store_went_back"])
    assert store.steps() == span(1, 400)


@on_sqlite
def test_a_restore_is_noticed_after_the_watcher_was_killed(store, daemon, once, logs):
    write(logs / "run" / A, log(1, 100))
    once()
    backup = store.back_up()
    append(logs / "run" / A, scalars(101, 300))
    watcher = daemon("--name=logs", store.sink, logs)
    watcher.until(lambda: delivered(watcher) == 200 and not watcher.metric("tbwatch_sink_lag_bytes"))
    watcher.stop(signal.SIGKILL)
    store.restore(backup)
    once()
    assert store.steps() == span(1, 300)


@on_sqlite
def test_a_later_backup_is_restored_after_an_earlier_one_was_filled_up(store, once, logs):
    write(logs / "run" / A, log(1, 10))
    once()
    early = store.back_up()
    for step in span(11, 15):
        append(logs / "run" / A, scalars(step, step))
        once()
    late = store.back_up()
    store.restore(early)
    append(logs / "run" / A, scalars(16, 20))
    assert warnings(once()) == ["store_went_back"]
    store.restore(late)  # It has seen more writes than the one that it replaces, and has fewer points.
    assert warnings(once()) == ["store_went_back"]
    assert store.steps() == span(1, 20)


@three_ways
def test_each_watcher_fills_its_own_gap_and_one_with_no_gap_says_nothing(store, once, logs):
    def watch(name):
        return once(f"--state={name}", f"--include-run={name}")

    for name in ("idle", "busy", "late"):
        write(logs / name / A, log(1, 5))
    watch("idle")
    watch("busy")
    backup = store.back_up()
    append(logs / "busy" / A, scalars(6, 9))
    watch("busy")
    watch("late")
    store.restore(backup)
    assert [warnings(watch(name)) for name in ("idle", "busy", "late")] == [[], *[["store_went_back"]] * 2]
    assert [store.steps(name) for name in ("idle", "busy", "late")] == [span(1, 5), span(1, 9), span(1, 5)]


@three_ways
def test_a_refill_gives_the_same_curves(store, once, logs):
    write(logs / "run" / A, log(1, 10))
    once()
    backup = store.back_up()
    append(logs / "run" / A, scalars(11, 30))
    write(logs / "run" / B, log(21, 25, writer=1) + scalars(23, 24, writer=2))
    once()
    store.restore(backup)
    assert warnings(once()) == ["store_went_back"]
    curve = sorted((row["step"], row["wall_time"] - EPOCH) for row in sql_rows(store.database, "curves"))
    assert curve == [(n, n) for n in span(1, 20)] + [(21, 10_021), (22, 10_022), (23, 20_023), (24, 20_024)]
    assert len(store.steps()) == 37


@on_sqlite
def test_a_state_that_went_back_is_no_restore_of_the_database(store, once, logs, tmp_path):
    write(logs / "run" / A, log(1, 5))
    once()
    copy_sqlite(tmp_path / ".tbwatch" / "state.db", tmp_path / "old.db")
    append(logs / "run" / A, scalars(6, 9))
    once()
    copy_sqlite(tmp_path / "old.db", tmp_path / ".tbwatch" / "state.db")
    assert (once().problems(), store.steps()) == ([], span(1, 9))


def test_a_lagging_standby_is_served_as_it_is_and_filled_up_after_a_failover(daemon, serve, run, logs):
    programs = need(find_programs(), "PostgreSQL")
    write(logs / "run" / A, log(1, 100))
    with closing(Postgresql(programs)) as primary:
        url = primary.url("postgres")
        watcher = daemon("--name=logs", sink_of(url), logs)
        watcher.until(lambda: delivered(watcher) == 100)
        with closing(Postgresql(programs, standby_of=primary)) as standby:
            append(logs / "run" / A, scalars(101, 300))
            watcher.until(lambda: delivered(watcher) == 300)

            api = serve("--db", standby.url("postgres"))
            series = {"source": "logs", "run": "run", "tag": "loss", "view": "curves"}
            assert [point["step"] for point in api.series(**series)] == span(1, 100)
            assert api.get("series/sampled", points=10, **series)["total"] == 100
            assert (api.listed("runs")[0]["last_step"], api.listed("latest")[0]["step"]) == (100, 100)
            assert (api.request("GET", "/readyz").status, api.get("store")) == (200, {"created": None})
            assert api.tbwatch.problems() == []
            assert api.post({"version": 1, "batches": [batch([1], run="new")]}).status == 503
            dry = run("prune", "--db", standby.url("postgres"), "--run=*", "--dry-run")
            assert (dry.status, "with 100 points" in dry.stdout) == (0, True), dry.stderr

            standby.take_over_from(primary)
            append(logs / "run" / A, scalars(301, 400))
            watcher.until(lambda: any("standby" in line["message"] for line in watcher.logs("sink_failing")))
            standby.promote()
            watcher.until(lambda: sorted(row["step"] for row in sql_rows(url)) == span(1, 400))
            assert (watcher.stop().status, warnings(watcher)) == (0, ["store_went_back"])


# A SQLite file that is moved


def count_and_check(path):
    (row,) = outputs.query(path, "SELECT count(*) AS points, count(DISTINCT step) AS steps FROM curves")
    assert outputs.query(path, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    assert outputs.query(path, "SELECT count(*) AS points FROM scalars") == [{"points": row["steps"]}]
    return row["points"]


@on_sqlite
def test_a_renamed_file_has_all_its_points_and_a_new_one_is_filled(store, daemon, logs, tmp_path):
    write(logs / "run" / A, header())
    watcher = daemon(store.sink, logs)
    for stored in range(1900, 7601, 1900):
        append(logs / "run" / A, many_scalars(stored - 1899, stored))
        watcher.until(lambda stored=stored: delivered(watcher) == stored)
    os.rename(store.database, tmp_path / "renamed.db")
    watcher.until(lambda: delivered(watcher) == 2 * 7600)
    assert count_and_check(tmp_path / "renamed.db") == count_and_check(store.database) == 7600
    assert (watcher.stop().status, watcher.problems(), len(watcher.logs("store_changed"))) == (0, [], 1)


@on_sqlite
def test_a_backup_that_is_moved_into_place_is_sound_and_filled_up(store, daemon, logs):
    write(logs / "run" / A, log(1, 100))
    watcher = daemon(store.sink, logs)
    watcher.until(lambda: delivered(watcher) == 100)
    backup = store.back_up()
    append(logs / "run" / A, many_scalars(101, 150_100))
    watcher.until(lambda: delivered(watcher) == 150_100)
    os.rename(backup, store.database)
    watcher.until(lambda: delivered(watcher) >= 300_100 and not watcher.metric("tbwatch_sink_lag_bytes"))
    assert (watcher.stop().status, watcher.problems()) == (0, ["store_went_back"])
    assert count_and_check(store.database) == 150_100


@pytest.mark.parametrize("put", [os.rename, shutil.copyfile], ids=["mv", "cp"])
def test_a_backup_is_put_in_place_under_a_watcher_and_a_server_at_rest(daemon, serve, logs, tmp_path, put):
    store = Store(str(tmp_path / "store.db"), None, tmp_path)
    write(logs / "run" / A, log(1, 100))
    watcher, api = daemon("--name=logs", store.sink, logs), serve("--db", store.database)
    watcher.until(lambda: delivered(watcher) == 100)
    backup = store.back_up()
    for step in range(101, 111):
        append(logs / "run" / A, scalars(step, step))
        watcher.until(lambda step=step: delivered(watcher) == step == len(api.series()))
    watcher.until(lambda: not os.path.getsize(f"{store.database}-wal"))
    put(backup, store.database)
    watcher.until(lambda: delivered(watcher) == 2 * 110 == 2 * len(api.series()))
    assert (watcher.stop().status, warnings(watcher)) == (0, ["store_went_back"])
    assert count_and_check(store.database) == 110


@pytest.mark.parametrize("cause", ["cp", "VACUUM"])
def test_a_file_that_shrinks_in_mid_stream_is_sound_and_keeps_its_log_only_after_a_vacuum(
    tmp_path, monkeypatch, cause
):
    monkeypatch.setattr(sqlite_file, "_PAUSE", math.inf)
    database = locate(str(tmp_path / "store.db"))

    def send(steps):
        write_batches(db, [made(range(steps))])

    with closing(sqlite3.connect(database.target)) as user:
        user.execute("CREATE TABLE notes AS SELECT zeroblob(1000000) WHERE ?", [cause == "VACUUM"])
    with closing(database.connect()) as db:
        send(100)
        copy_sqlite(database.target, tmp_path / "backup.db")
        for steps in span(6000, 6030):
            send(steps)
        assert os.path.getsize(f"{database.target}-wal")
        if cause == "cp":
            shutil.copyfile(tmp_path / "backup.db", database.target)
            with pytest.raises(NewStore):
                send(6031)
        else:
            with closing(sqlite3.connect(database.target)) as user:
                user.executescript("DROP TABLE notes; VACUUM; PRAGMA wal_checkpoint; CREATE TABLE later (a)")
            send(6031)
    assert count_and_check(database.target) == (100 if cause == "cp" else 6031)


def test_a_watcher_gives_a_restore_time_to_begin_in_an_empty_database(daemon, logs, postgresql):
    store = Store(postgresql.make_database(), None, None)
    write(logs / "run" / A, log(1, 5))
    watcher = daemon(store.sink, logs)
    watcher.until(lambda: delivered(watcher) == 5)
    backup = store.back_up()
    append(logs / "run" / A, scalars(6, 9))
    watcher.until(lambda: delivered(watcher) == 9)
    pg_query(store.database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    watcher.until(lambda: any("a restore" in line["message"] for line in watcher.logs("sink_failing")))
    pg_query(store.database, backup)
    watcher.until(lambda: delivered(watcher) == 2 * 9)
    assert (store.steps(), warnings(watcher)) == (span(1, 9), ["store_went_back"])


def test_a_file_is_renamed_in_mid_stream_and_another_process_makes_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_PAUSE", math.inf)
    database = locate(str(tmp_path / "store.db"))
    with closing(database.connect()) as first:
        for step in range(1, 30):
            write_batches(first, [made(range(step))])
        os.rename(database.target, tmp_path / "renamed.db")
        with closing(database.connect()) as second:
            write_batches(second, [made(range(5))])
            first.close()
            write_batches(second, [made(range(7))])
    assert [count_and_check(tmp_path / name) for name in ("renamed.db", "store.db")] == [29, 7]


# Pruned runs


@three_ways
def test_pruned_runs_stay_pruned_for_a_new_watcher_until_a_reset(store, once, prune, reset, logs):
    for name in ("kept", "gone", "live"):
        write(logs / name / A, log(1, 10))
    once()
    prune("gone")
    prune("live")
    append(logs / "live" / A, scalars(11, 15))
    write(logs / "live" / B, log(16, 17, writer=1))
    new = once("--state=new")
    assert [store.steps(name) for name in ("kept", "gone", "live")] == [span(1, 10), [], span(11, 17)]
    teller = store.api.tbwatch.logs("pruned_points_left_out") if store.api else []
    assert {line["level"] for line in teller + new.logs("pruned_points_left_out")} == {"info"}
    assert new.problems() == []

    reset("--state=new")
    once("--state=new")
    for view in ("scalars", "curves"):
        assert [store.steps(name, view) for name in ("gone", "live")] == [span(1, 10), span(1, 17)]


@three_ways
def test_what_a_reset_brings_back_takes_its_place_before_the_later_points(
    store, once, prune, reset, serve, logs
):
    write(logs / "run" / A, log(1, 10))
    once()
    prune("run")
    append(logs / "run" / A, scalars(6, 7, writer=1))
    once()
    assert store.steps() == [6, 7]
    reset()
    once()
    api = store.api or serve("--db", store.database)
    assert [point["step"] for point in api.series()] == [*span(1, 10), 6, 7]
    curve = [(point["step"], point["wall_time"] - EPOCH) for point in api.series(view="curves")]
    assert curve == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 10_006), (7, 10_007)]
    assert [(latest["step"], latest["hidden"]) for latest in api.listed("latest")] == [(7, 5)]


@three_ways
def test_pruned_runs_stay_pruned_through_a_refill_even_after_an_earlier_reset(
    store, once, prune, reset, logs
):
    for name in ("run", "gone"):
        write(logs / name / A, log(1, 10))
    once()
    reset()
    once()
    prune("gone")
    backup = store.back_up()
    append(logs / "run" / A, scalars(11, 20))
    once()
    store.restore(backup)
    assert warnings(once()) == ["store_went_back"]
    assert (store.steps(), store.steps("gone")) == (span(1, 20), [])
    reset()
    once()
    assert store.steps("gone") == span(1, 10)


@three_ways
def test_a_run_that_is_pruned_twice_stays_pruned(store, once, prune, logs):
    write(logs / "run" / A, log(1, 5))
    write(logs / "run" / B, log(6, 7, writer=1))
    once()
    prune("run")
    append(logs / "run" / B, scalars(8, 9, writer=1))
    once()
    prune("run")
    append(logs / "run" / B, scalars(10, 10, writer=1))
    once("--state=new")
    assert store.steps() == [10]


@pytest.mark.parametrize(
    ("store", "state"),
    [("sqlite", ".tbwatch"), ("postgresql", "new"), ("server on sqlite", "new")],
    indirect=["store"],
)
def test_a_new_training_in_place_of_a_pruned_file_is_stored(store, once, prune, logs, state):
    lengths = {"shorter": 4, "as long": 10, "longer": 15}
    for name in lengths:
        write(logs / name / A, log(1, 10))
    once()
    prune("*")
    for name, length in lengths.items():
        write(logs / name / A, log(1, length, writer=1))
    once(f"--state={state}")
    assert {name: store.steps(name) for name in lengths} == {n: span(1, last) for n, last in lengths.items()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (float, float),
        (lambda step: EPOCH + 9000 + step, lambda step: EPOCH + step),
        (lambda step: 1e18, float),
    ],
    ids=["simulated time", "an older training", "absurd times"],
)
def test_another_training_with_shifted_records_and_no_later_time_is_stored(run, database, logs, old, new):
    def training(writer, clock):
        points = (scalar(step, writer=writer, wall_time=clock(step)) for step in span(1, 100))
        return header(writer) + record(file_version="x" * (1 + writer)) + b"".join(points)

    write(logs / "run" / A, training(0, old))
    run("--once", sink_of(database), logs)
    run("prune", "--db", database, "--run=run")
    write(logs / "run" / A, training(1, new))
    assert run("--once", "--settle=10ms", sink_of(database), logs).problems() == ["file_replaced"]
    assert sorted(row["step"] for row in sql_rows(database)) == span(1, 100)


def test_a_client_that_is_no_watcher_brings_a_pruned_run_back(serve, run, database):
    api = serve("--db", database)
    api.ingest(batch([1, 2, 3]))
    run("prune", "--db", database, "--run=run")
    assert api.listed("runs") == []
    api.ingest(batch([1, 2, 3]))
    assert [point["step"] for point in api.series(view="curves")] == [1, 2, 3]


# Commands that only read


def contents(database):
    """All that a command could change: a dump, or each file in the SQLite file's directory."""
    if database.startswith("postgresql://"):
        return postgresql.dump(database)
    with os.scandir(os.path.dirname(database)) as entries:
        return {entry.name: Path(entry).read_bytes() for entry in entries}


def test_a_dry_run_changes_nothing(run, database, logs, tmp_path):
    if not database.startswith("postgresql://"):
        (tmp_path / "alone").mkdir()
        database = str(tmp_path / "alone" / "store.db")
    write(logs / "run" / A, log(1, 5))
    run("--once", sink_of(database), logs)
    before = contents(database)
    dry = run("prune", "--db", database, "--run=*", "--dry-run")
    assert (dry.status, "with 5 points" in dry.stdout) == (0, True), dry.stderr
    assert contents(database) == before


def test_a_server_says_when_it_had_to_make_its_database(serve, tmp_path):
    path = str(tmp_path / "tbwatch.db")
    first = serve()
    assert (first.get("store"), path in first.tbwatch.logs("ready")[0]["message"]) == (
        {"created": path},
        True,
    )
    first.tbwatch.stop()
    second = serve()
    assert second.get("store") == {"created": None}
    assert "new" not in second.tbwatch.logs("ready")[0]["message"].replace(path, "")
