"""The sink `parquet`, read back by pandas, Polars and DuckDB."""

import os
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product

import pytest
from structlog.testing import capture_logs

import tbwatch
from tbwatch.sinks.parquet import ParquetSink
from tbwatch.storage import folder
from tbwatch.storage.location import resolve
from tbwatch.testing import SinkConformance, make_context
from tests.support.buckets.proxy import refusing
from tests.support.events import EPOCH, A, append, header, log, scalar, scalars, write
from tests.support.outputs import DATA, expected_rows, parquet_rows, points
from tests.support.process import wait_until

SINK = "--sink=parquet:out"


def steps(directory, **options):
    return sorted(row["step"] for row in parquet_rows(directory, **options))


def parts(directory):
    return sorted(directory.glob("*.parquet"))


def configured(tmp_path, target="out", write_every="10ms"):
    table = f'[[sink]]\nkind = "parquet"\ntarget = "{target}"\nwrite_every = "{write_every}"'
    (tmp_path / "tbwatch.toml").write_text(table)
    return "--config=tbwatch.toml"


def make_sink(tmp_path, target=None, state="state", **options):
    return ParquetSink(
        make_context(target or str(tmp_path / "out"), options=options, state_dir=tmp_path / state)
    )


def deliver(sink, logs):
    store_id = sink.open()
    sink.write(list(tbwatch.read(logs)))
    sink.close()
    return store_id


def download(target, tmp_path):
    kept = folder.open_folder(resolve(target))
    for name, size in kept.sizes().items():
        write(tmp_path / "copy" / name, kept.read(name, 0, size) if size else b"")
    return tmp_path / "copy"


def by_each_reader(directory):
    import duckdb
    import polars

    table = duckdb.read_parquet(f"{directory}/*.parquet")
    by_duckdb = [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]
    return parquet_rows(directory), polars.read_parquet(directory).to_dicts(), by_duckdb


class TestConformance(SinkConformance):
    make_sink = ParquetSink

    @pytest.fixture
    def sink_context(self, tmp_path):
        return make_context(str(tmp_path / "out"), state_dir=tmp_path / "state")

    def read(self, context):
        return parquet_rows(context.target)


@pytest.mark.slow
def test_pandas_polars_and_duckdb_open_the_directory_as_one_table(run, tmp_path):
    import duckdb
    import polars

    for half in ("--include-run=torch*", "--exclude-run=torch*"):
        run("--once", SINK, half, "--label=team=vision", DATA / "writers")
    out = tmp_path / "out"
    assert len(parts(out)) == 2
    table = duckdb.read_parquet(str(out))
    by_duckdb = [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]
    expected = points(expected_rows(DATA / "writers.expected.jsonl.gz"))
    assert (
        points(parquet_rows(out))
        == points(polars.read_parquet(out).to_dicts())
        == points(by_duckdb)
        == expected
    )
    assert {row["labels"] for row in by_duckdb} == {'{"team":"vision"}'}


@pytest.mark.slow
def test_a_daemon_holds_its_points_until_the_drain(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    watcher = daemon(SINK, "--sink=jsonl:out.jsonl", logs)
    for step in (3, 4, 5):
        append(logs / A, scalar(step))
        watcher.until(lambda step=step: watcher.metric("tbwatch_points_delivered_total") == step)
    watcher.until_scanned()
    assert (parts(tmp_path / "out"), watcher.metric("tbwatch_sink_lag_bytes")) == ([], len(log(1, 5)))
    os.remove(logs / A)  # What it holds is not lost with the file.
    watcher.until(lambda: watcher.metric("tbwatch_files") == 0)
    assert (watcher.stop().status, watcher.problems()) == (0, [])
    assert (len(parts(tmp_path / "out")), steps(tmp_path / "out")) == (1, [1, 2, 3, 4, 5])


@pytest.mark.slow
def test_a_daemon_writes_when_it_is_due_and_fills_a_deleted_directory_again(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    watcher = daemon(configured(tmp_path, write_every="300ms"), logs)
    watcher.until(lambda: parts(tmp_path / "out"))
    watcher.until(lambda: watcher.metric("tbwatch_sink_lag_bytes") == 0)
    (tmp_path / "out").rename(tmp_path / "moved")
    watcher.until_logged("store_changed")
    watcher.until(lambda: parts(tmp_path / "out"))
    assert steps(tmp_path / "out") == steps(tmp_path / "moved") == [1, 2]


@pytest.mark.slow
def test_held_points_whose_file_is_gone_reach_a_new_directory(daemon, logs, tmp_path):
    write(logs / "gone" / A, log(1, 2))
    write(logs / "kept" / A, log(3, 4))
    watcher = daemon(SINK, logs)
    watcher.until(lambda: watcher.metric("tbwatch_store_requests_total", op="read") >= 2)
    watcher.until_scanned()
    shutil.rmtree(logs / "gone")
    watcher.until(lambda: watcher.metric("tbwatch_files") == 1)
    (tmp_path / "out").rename(tmp_path / "moved")
    watcher.until_logged("store_changed")
    assert (watcher.stop().status, steps(tmp_path / "out")) == (0, [1, 2, 3, 4])


@pytest.mark.slow
def test_a_crash_between_the_write_and_the_commit_doubles_nothing(run, logs, tmp_path):
    write(logs / A, log(1, 3))
    run("--once", SINK, logs)
    shutil.copytree(tmp_path / ".tbwatch", tmp_path / "before")
    append(logs / A, scalars(4, 6))
    run("--once", SINK, logs)
    append(logs / A, scalars(7, 9))
    assert run("--once", "--state=before", SINK, logs).status == 0
    assert steps(tmp_path / "out") == [*range(1, 10)]


@pytest.mark.slow
def test_kills_double_nothing_and_a_reader_never_meets_half_a_file(daemon, logs, tmp_path):
    import polars

    rng, out, written, is_over = random.Random(6), tmp_path / "out", 0, False

    def read_all_the_time():
        while not is_over:
            if parts(out):
                assert polars.read_parquet(out, columns=["step"])["step"].is_unique().all()
            time.sleep(0.02)

    write(logs / A, header())
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read_all_the_time)
        try:
            for _ in range(4):
                watcher = daemon(configured(tmp_path), logs)
                # The kill falls at a random moment of the writes, and no result depends on where.
                for _ in range(rng.randint(5, 15)):
                    append(logs / A, scalars(written + 1, written := written + 50))
                    time.sleep(0.01)
                watcher.stop(signal.SIGKILL)
            assert daemon(SINK, logs).stop().status == 0
        finally:
            is_over = True
        reader.result()
    assert steps(out) == [*range(1, written + 1)]


@pytest.mark.parametrize("harm", ["none", "lost state", "damaged index"])
def test_of_a_replaced_file_only_the_new_points_are_added(logs, tmp_path, harm):
    write(logs / A, log(1, 4))
    first_id = deliver(make_sink(tmp_path), logs)
    if harm == "damaged index":
        next((tmp_path / "state").glob("parquet-*.db")).write_text("not a database" * 100)
    write(logs / A, log(1, 2) + scalars(3, 5, value=-1))  # The same offsets, with other content.
    assert deliver(make_sink(tmp_path, state="new" if harm == "lost state" else "state"), logs) == first_id
    assert steps(tmp_path / "out") == [1, 2, 3, 3, 4, 4, 5]


def test_a_point_that_comes_twice_in_one_write_is_stored_once(logs, tmp_path):
    write(logs / A, log(1, 3))
    sink = make_sink(tmp_path)
    sink.open()
    sink.write([*tbwatch.read(logs), *tbwatch.read(logs)])
    sink.close()
    assert steps(tmp_path / "out") == [1, 2, 3]


def test_a_deleted_file_is_filled_by_a_replay_and_a_damaged_one_is_named(logs, tmp_path):
    for last in (2, 4):
        write(logs / A, log(1, last))
        deliver(make_sink(tmp_path), logs)
    os.remove(parts(tmp_path / "out")[0])
    deliver(make_sink(tmp_path), logs)
    assert steps(tmp_path / "out") == [1, 2, 3, 4]
    os.truncate(damaged := parts(tmp_path / "out")[0], 100)
    with pytest.raises(OSError, match=f"{damaged.name} is damaged.*Move it away"):
        make_sink(tmp_path).open()


def test_a_footer_longer_than_usual_is_read_whole(logs, tmp_path):
    for number in range(300):
        write(logs / f"{number:0250}" / A, log(1, 1))
    for state in ("first", "lost"):
        deliver(make_sink(tmp_path, state=state), logs)
    assert steps(tmp_path / "out") == [1] * 300


def test_without_nameless_files_a_hidden_one_is_renamed_and_leftovers_go(logs, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    write(logs / A, log(1, 2))
    write(tmp_path / "out" / ".tbwatch-unfinished-1", b"half a file")
    deliver(make_sink(tmp_path), logs)
    assert (steps(tmp_path / "out"), list((tmp_path / "out").glob(".*"))) == ([1, 2], [])


def test_every_kind_of_storage_gets_each_point_once(place, logs, tmp_path):
    target = f"{place.top}/deep/out"
    for last in (2, 4):
        write(logs / A, log(1, last))
        deliver(make_sink(tmp_path, target, state=f"lost-{last}"), logs)
    assert steps(download(target, tmp_path)) == [1, 2, 3, 4]


@pytest.fixture
def two_sinks(tmp_path):
    """Open at once on one directory, each with its own state."""
    sinks = []

    def two_sinks(target=None):
        sinks.extend(make_sink(tmp_path, target, state=name) for name in ("one", "other"))
        for sink in sinks:
            sink.open()
        return sinks

    yield two_sinks
    for sink in sinks:
        sink.close()


def batches(logs, last, runs=("r",)):
    """The later that a file was written, the later its part's name sorts."""
    shutil.rmtree(logs)
    for name in runs:
        write(logs / name / A, log(1, last))
        os.utime(logs / name / A, (EPOCH + last, EPOCH + last))
    return list(tbwatch.read(logs))


def around_next_put(monkeypatch, sink, before=lambda: None, after=lambda: None):
    put, pending = sink._folder.put, [(before, after)]

    def interrupted(name, data):
        first, last = pending.pop() if pending else (lambda: None,) * 2
        first()
        put(name, data)
        last()

    monkeypatch.setattr(sink._folder, "put", interrupted)


@pytest.fixture
def _without_turns(monkeypatch):
    monkeypatch.setattr(folder, "_TURN_WITHIN", 0)


def test_two_watchers_leave_out_what_the_other_has_stored(place, two_sinks, logs, tmp_path):
    sinks = two_sinks(f"{place.top}/out")
    with capture_logs() as events:
        for last, sink in zip((2, 3, 3, 5), sinks * 2, strict=True):
            sink.write(batches(logs, last))
    assert (steps(download(f"{place.top}/out", tmp_path)), events) == ([1, 2, 3, 4, 5], [])


@pytest.mark.usefixtures("_without_turns")
@pytest.mark.parametrize(("slow_last", "quick_last"), [(3, 5), (5, 3)])
def test_writes_that_cross_leave_each_point_once(
    place, two_sinks, logs, tmp_path, monkeypatch, slow_last, quick_last
):
    slow, quick = two_sinks(f"{place.top}/out")
    late, early = batches(logs, slow_last, ("both", "slow")), batches(logs, quick_last, ("both", "quick"))
    around_next_put(monkeypatch, slow, before=lambda: quick.write(early))
    slow.write(late)
    quick.write(batches(logs, 6, ("both",)))
    lasts = {"both": 6, "slow": slow_last, "quick": quick_last}
    expected = sorted((run, step, step / 2) for run, last in lasts.items() for step in range(1, last + 1))
    for rows in by_each_reader(download(f"{place.top}/out", tmp_path)):
        assert sorted((row["run"], row["step"], row["value"]) for row in rows) == expected


@pytest.mark.usefixtures("_without_turns")
@pytest.mark.parametrize("healer", ["the other", "a restart", "a new state"])
def test_a_crash_after_writes_that_crossed_is_put_right(two_sinks, logs, tmp_path, monkeypatch, healer):
    def crash():
        raise SystemExit

    slow, quick = two_sinks()
    early, late = batches(logs, 4), [replace(each, modified=EPOCH + 9) for each in batches(logs, 3)]
    around_next_put(monkeypatch, slow, before=lambda: quick.write(early), after=crash)
    with pytest.raises(SystemExit), closing(slow):
        slow.write(late)
    assert steps(tmp_path / "out") == [1, 1, 2, 2, 3, 3, 4]
    if healer == "the other":
        quick.write(early)
    else:
        with closing(make_sink(tmp_path, state="one" if healer == "a restart" else "new")) as sink:
            sink.open()
    for rows in by_each_reader(tmp_path / "out"):  # One file has no rows left.
        assert sorted(row["step"] for row in rows) == [1, 2, 3, 4]


@pytest.mark.usefixtures("_without_turns")
@pytest.mark.parametrize("seed", range(3))
def test_writers_in_any_order_end_with_each_point_once(logs, tmp_path, seed):
    rng, runs = random.Random(seed), ("a", "b", "c")
    loads = [
        [batches(logs, last + rng.randrange(4), rng.sample(runs, 2)) for last in range(1, 30, 4)]
        for _ in runs
    ]

    def watch(sink, writes):
        for each in writes:
            sink.write(each)

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        sinks = [stack.enter_context(closing(make_sink(tmp_path, state=name))) for name in runs]
        for sink in sinks:
            sink.open()
        list(pool.map(watch, sinks, loads))
    given = {(b.run, step) for writes in loads for each in writes for b in each for step in b.step}
    assert sorted((row["run"], row["step"]) for row in parquet_rows(tmp_path / "out")) == sorted(given)


def test_on_a_disk_a_writer_waits_for_its_turn_and_no_file_changes(two_sinks, logs, tmp_path, monkeypatch):
    slow, quick = two_sinks()
    late, early, waits = batches(logs, 3), batches(logs, 5), threading.Event()
    monkeypatch.setattr(folder, "pause", lambda seconds: waits.set() or time.sleep(seconds))
    with ThreadPoolExecutor() as pool, capture_logs() as events:
        around_next_put(
            monkeypatch, slow, before=lambda: (pool.submit(quick.write, early), wait_until(waits.is_set))
        )
        slow.write(late)
        pool.shutdown()
    assert (steps(tmp_path / "out"), events) == ([1, 2, 3, 4, 5], [])


def test_a_file_that_is_deleted_under_a_watcher_is_no_fault(two_sinks, logs, tmp_path, monkeypatch):
    sink, other = two_sinks()
    other.write(batches(logs, 2))
    read = sink._folder.read
    monkeypatch.setattr(
        sink._folder, "read", lambda name, *span: (os.remove(tmp_path / "out" / name), read(name, *span))
    )
    sink.write(batches(logs, 3))
    assert steps(tmp_path / "out") == [1, 2, 3]


@pytest.mark.parametrize("where", ["disk", "network", "minio"])
@pytest.mark.slow
def test_watchers_and_shards_of_any_number_share_a_directory_through_a_kill(
    daemon, logs, tmp_path, request, where
):
    if where == "minio":
        target = f"{request.getfixturevalue('make_bucket')(where).top}/out"
    else:
        target = str((request.getfixturevalue("shared") if where == "network" else tmp_path) / "out")
    runs, config = [f"run{number}" for number in range(6)], configured(tmp_path, target)
    for name in runs:
        write(logs / name / A, header())
    roles = [
        ("--name=logs",),
        ("--name=logs", "--shard=0/2"),
        ("--name=logs", "--shard=1/2"),
        ("--name=other",),
    ]
    watchers = [daemon(config, f"--state=state{n}", *role, logs) for n, role in enumerate(roles)]
    for step in range(1, 5):
        for name in runs:
            append(logs / name / A, scalar(step))
        watchers[3].until(lambda s=step: watchers[3].metric("tbwatch_points_delivered_total") == 6 * s)
        if step == 2:
            watchers[0].stop(signal.SIGKILL)
            watchers[0] = daemon(config, "--state=state0", *roles[0], logs)
    assert [watcher.stop().status for watcher in watchers] == [0] * 4
    rows = parquet_rows(download(target, tmp_path))
    assert sorted((row["source"], row["run"], row["step"]) for row in rows) == sorted(
        product(("logs", "other"), runs, range(1, 5))
    )


@pytest.mark.slow
def test_a_bucket_that_fails_in_mid_stream_gets_each_point_once(daemon, make_bucket, logs, tmp_path):
    def storing_without_a_reply(proxy, exchange):
        proxy.fetch(exchange)
        exchange.close_connection = True

    def until_delivered(count):
        watcher.until(lambda: watcher.metric("tbwatch_points_delivered_total") == count)

    bucket = make_bucket("minio")
    write(logs / A, log(1, 2))
    watcher = daemon(configured(tmp_path, f"{bucket.top}/out"), logs)
    until_delivered(2)
    for last, fault in ((4, storing_without_a_reply), (6, refusing(403, "AccessDenied"))):
        bucket.proxy.faults["PUT"] = fault
        append(logs / A, scalars(last - 1, last))
        watcher.until(lambda last=last: len(watcher.logs("sink_failing")) == last // 2 - 1)
        bucket.proxy.heal()
        until_delivered(last)
    assert "s3:PutObject" in watcher.logs("sink_failing")[1]["message"]
    assert watcher.stop().status == 0
    options = {"endpoint_url": bucket.endpoint, "skip_instance_cache": True}
    assert steps(f"{bucket.top}/out", storage_options=options) == [1, 2, 3, 4, 5, 6]


def test_the_sample_of_format_1_is_carried_on(run, logs, tmp_path):
    shutil.copytree(DATA / "parquet" / "v1", tmp_path / "out")
    shutil.copytree(DATA / "formats" / "v2" / "logs", logs, dirs_exist_ok=True)
    append(logs / "run" / A, scalar(4))
    assert run("--once", "--name=sample", SINK, logs).status == 0
    assert steps(tmp_path / "out") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("-", {}, "no directory was named"),
        (__file__, {}, "is a file"),
        ("out", {"write_every": "soon"}, "write_every: 'soon' is not a duration"),
        ("out", {"write_evry": 1}, "Did you mean 'write_every'"),
        ("out", {"storage_options": {"anon": True}}, "are for URLs"),
        ("s3://bucket/out", {"storage_options": {"secrit": "x"}}, "Did you mean 'secret'"),
        ("s4://bucket/out", {}, "No installed fsspec package"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, target, options, message):
    with pytest.raises(tbwatch.ConfigError, match=message):
        make_sink(tmp_path, target, **options)


def test_a_directory_of_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "out" / "_tbwatch-2-abc", b"")
    with pytest.raises(tbwatch.ConfigError, match="newer tbwatch"):
        make_sink(tmp_path).open()


def test_without_pyarrow_the_message_has_the_command(run, logs, tmp_path):
    write(tmp_path / "plugins" / "pyarrow.py", b"raise ModuleNotFoundError('No module named pyarrow')")
    ended = run("--once", SINK, logs)
    assert (ended.status, "Run: pip install pyarrow" in ended.stderr) == (2, True)
