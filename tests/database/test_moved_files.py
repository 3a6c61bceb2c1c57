"""A SQLite file that is renamed or replaced while it is in use."""

import math
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.database import locate, sqlite_file
from tbwatch.database.write import write as write_batches
from tbwatch.errors import NewStore
from tests.support import outputs
from tests.support.events import EPOCH, A, append, frame_quickly, header, log, scalars, write
from tests.support.outputs import copy_sqlite
from tests.support.stores import StoreUnderTest, delivered, made, on_sqlite, span, warnings


def many_scalars(first, last):
    event, records = Event(summary={"value": [{"tag": "loss", "simple_value": 1}]}), []
    for step in range(first, last + 1):
        event.step, event.wall_time = step, EPOCH + step
        records.append(frame_quickly(event.SerializeToString()))
    return b"".join(records)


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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("put", [os.rename, shutil.copyfile], ids=["mv", "cp"])
def test_a_backup_is_put_in_place_under_a_watcher_and_a_server_at_rest(daemon, serve, logs, tmp_path, put):
    store = StoreUnderTest(str(tmp_path / "store.db"), None, tmp_path)
    write(logs / "run" / A, log(1, 100, wall_time=time.time()))
    watcher, api = daemon("--name=logs", store.sink, logs), serve("--db", store.database)
    # From then on its state stays as it is, so that only points are written.
    watcher.until(lambda: delivered(watcher) == 100 and api.listed("runs", state="running"))
    backup = store.back_up()
    for step in range(101, 111):
        append(logs / "run" / A, scalars(step, step))
        watcher.until(lambda step=step: delivered(watcher) == step == len(api.series()))
    watcher.until(lambda: not os.path.getsize(f"{store.database}-wal"))
    put(backup, store.database)
    watcher.until(lambda: delivered(watcher) == 2 * 110 == 2 * len(api.series()))
    assert (watcher.stop().status, warnings(watcher)) == (0, ["store_went_back"])
    assert count_and_check(store.database) == 110


@pytest.mark.slow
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
