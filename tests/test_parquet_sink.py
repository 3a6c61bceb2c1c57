"""The sink `parquet`, read back by pandas, Polars and DuckDB."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tbwatch
from tbwatch.sinks.parquet import ParquetSink
from tbwatch.testing import SinkConformance, make_context
from tests.support.events import A, append, header, log, scalar, scalars, write
from tests.support.outputs import DATA, expected_rows, parquet_rows, points
from tests.support.stores.proxy import refusing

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


class TestConformance(SinkConformance):
    make_sink = ParquetSink

    @pytest.fixture
    def sink_context(self, tmp_path):
        return make_context(str(tmp_path / "out"), state_dir=tmp_path / "state")

    def read(self, context):
        return parquet_rows(context.target)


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


def test_a_daemon_writes_when_it_is_due_and_fills_a_deleted_directory_again(daemon, logs, tmp_path):
    write(logs / A, log(1, 2))
    watcher = daemon(configured(tmp_path, write_every="300ms"), logs)
    watcher.until(lambda: parts(tmp_path / "out"))
    watcher.until(lambda: watcher.metric("tbwatch_sink_lag_bytes") == 0)
    (tmp_path / "out").rename(tmp_path / "moved")
    watcher.until_logged("store_changed")
    watcher.until(lambda: parts(tmp_path / "out"))
    assert steps(tmp_path / "out") == steps(tmp_path / "moved") == [1, 2]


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


def test_a_crash_between_the_write_and_the_commit_doubles_nothing(run, logs, tmp_path):
    write(logs / A, log(1, 3))
    run("--once", SINK, logs)
    shutil.copytree(tmp_path / ".tbwatch", tmp_path / "before")
    append(logs / A, scalars(4, 6))
    run("--once", SINK, logs)
    append(logs / A, scalars(7, 9))
    assert run("--once", "--state=before", SINK, logs).status == 0
    assert steps(tmp_path / "out") == [*range(1, 10)]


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


def test_every_kind_of_store_gets_each_point_once(place, logs, tmp_path):
    from tbwatch.storage.folder import open_folder
    from tbwatch.storage.location import resolve

    target = f"{place.top}/deep/out"
    for last in (2, 4):
        write(logs / A, log(1, last))
        deliver(make_sink(tmp_path, target, state=f"lost-{last}"), logs)
    folder = open_folder(resolve(target))
    for name, size in folder.sizes().items():
        write(tmp_path / "copy" / name, folder.read(name, 0, size) if size else b"")
    assert steps(tmp_path / "copy") == [1, 2, 3, 4]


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
