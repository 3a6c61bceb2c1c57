"""A database that goes back in time is filled up again."""

import signal
from contextlib import closing

import pytest

from tests.support.api import batch
from tests.support.events import EPOCH, A, B, append, log, scalars, write
from tests.support.hook import Hook
from tests.support.outputs import copy_sqlite, sink_of, sql_rows
from tests.support.postgresql import Postgresql, find_programs
from tests.support.postgresql import query as pg_query
from tests.support.stores import StoreUnderTest, delivered, on_sqlite, span, three_ways, warnings
from tests.support.tiers import need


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


@pytest.mark.slow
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


@pytest.mark.slow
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
            with closing(Hook()) as hook:
                telling = serve("--db", standby.url("postgres"), "--notify", hook.url)
                assert "standby" in telling.tbwatch.until_logged("database_failing")["message"]
                assert (len(telling.listed("runs")), telling.tbwatch.stop().status) == (1, 0)
            dry = run("prune", "--db", standby.url("postgres"), "--run=*", "--dry-run")
            assert (dry.status, "with 100 points" in dry.stdout) == (0, True), dry.stderr

            standby.take_over_from(primary)
            append(logs / "run" / A, scalars(301, 400))
            watcher.until(lambda: any("standby" in line["message"] for line in watcher.logs("sink_failing")))
            standby.promote()
            watcher.until(lambda: sorted(row["step"] for row in sql_rows(url)) == span(1, 400))
            assert (watcher.stop().status, warnings(watcher)) == (0, ["store_went_back"])


def test_a_watcher_gives_a_restore_time_to_begin_in_an_empty_database(daemon, logs, postgresql):
    store = StoreUnderTest(postgresql.make_database(), None, None)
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
