"""What an earlier release stored still opens, whole, and is carried on."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.events import EPOCH, A, append, scalar
from tests.support.outputs import DATA, csv_rows, jsonl_rows, sqlite_rows
from tests.support.postgresql import query

# Each sample is what these arguments made of its `logs`, steps 1 to 3, in the directory /tmp/sample.
SAMPLE_DIRECTORY = b"/tmp/sample"
ARGUMENTS = (
    "--state=state", "--name=sample", "--label=team=vision", "--sink=sqlite:out.db", "--sink=jsonl:out.jsonl",
    "--sink=csv:out.csv", "--sink=prometheus", "logs",
)  # fmt: skip


@pytest.fixture(params=sorted((DATA / "formats").iterdir()), ids=lambda path: path.name)
def _sample(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    # Cursors hang on absolute targets, and gauges expire.
    with closing(sqlite3.connect(tmp_path / "state" / "state.db")) as db, db:
        moved = "UPDATE sinks SET target = CAST(replace(target, ?, ?) AS BLOB) WHERE length(target)"
        db.execute(moved, (SAMPLE_DIRECTORY, bytes(tmp_path)))
    with closing(sqlite3.connect(tmp_path / "state" / "prometheus.db")) as db, db:
        db.execute("UPDATE series SET received = ?", (time.time(),))


@pytest.mark.usefixtures("_sample")
def test_a_sample_is_carried_on_with_nothing_sent_again(daemon, tmp_path):
    tbwatch = daemon(*ARGUMENTS)
    assert tbwatch.until(lambda: tbwatch.samples("tensorboard_scalar", team="vision"))[0].value == 1.5
    append(tmp_path / "logs" / "run" / A, scalar(4))
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 4)  # One for each sink.
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    rows = jsonl_rows(tmp_path / "out.jsonl")
    assert [(row["step"], row["value"], row["labels"]) for row in rows] == [
        (step, step / 2, {"team": "vision"}) for step in (1, 2, 3, 4)
    ]
    assert rows == csv_rows(tmp_path / "out.csv") == sqlite_rows(tmp_path / "out.db")


@pytest.mark.usefixtures("_sample")
def test_a_sample_database_is_served_whole(serve):
    api = serve("--db=out.db")
    assert [(run["run"], run["labels"], run["last_step"]) for run in api.listed("runs", min_age=60)] == [
        ("run", {"team": "vision"}, 3)
    ]
    assert [(latest["step"], latest["value"]) for latest in api.listed("latest")] == [(3, 1.5)]
    assert [point["step"] for point in api.series("sample")] == [1, 2, 3]


@pytest.mark.parametrize("dump", sorted((DATA / "postgresql").iterdir()), ids=lambda path: path.stem)
def test_a_postgresql_sample_is_carried_on(run, serve, postgresql, tmp_path, dump):
    url = postgresql.make_database()
    query(url, dump.read_text())
    shutil.copytree(DATA / "formats" / "v1" / "logs", tmp_path / "logs")
    api = serve("--db", url)
    assert [(latest["step"], latest["value"]) for latest in api.listed("latest")] == [(3, 1.5)]
    append(tmp_path / "logs" / "run" / A, scalar(4))
    assert run("--once", "--name=sample", f"--sink={url}", "logs").status == 0
    assert [point["step"] for point in api.series("sample", view="curves")] == [1, 2, 3, 4]


def test_the_upgrade_of_sqlite_format_1_finds_each_latest_point(serve, run, tmp_path):
    shutil.copy(DATA / "formats" / "v1" / "out.db", tmp_path / "tbwatch.db")
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        db.executescript(f"""
            INSERT INTO tbwatch_runs VALUES (2, 'sample', 'timeless');
            INSERT INTO tbwatch_series VALUES (2, 2, 'loss');
            INSERT INTO tbwatch_files VALUES (2, 1, 'anew', 1, 10), (3, 1, 'z', 0, 10), (4, 2, 'a', 0, 10);
            INSERT INTO tbwatch_points VALUES
                (1, 2, 99, 0, 1, 0, 1, 70, {EPOCH + 70}, 7), (1, 2, 10, 0, 2, 1, 1, 50, {EPOCH + 50}, NULL),
                (1, 3, 10, 0, 3, 0, 1, 90, 1e18, 9), (2, 4, 10, 0, 4, 0, 1, 1, 0, 1);
        """)
    before = sorted(map(repr, sqlite_rows(tmp_path / "tbwatch.db")))
    api = serve()
    assert sorted(map(repr, sqlite_rows(tmp_path / "tbwatch.db"))) == before
    summaries = [
        (each["last_write"], each["last_step"], each["nonfinite_tags"]) for each in api.listed("runs")
    ]
    assert summaries == [(EPOCH + 50, 50, 1), (None, 1, 0)]
    run("prune", "--older-than=1d")
    assert [each["run"] for each in api.listed("runs")] == ["timeless"]


def test_a_writer_of_sqlite_format_1_cannot_go_on_after_the_upgrade(run, tmp_path):
    shutil.copy(DATA / "formats" / "v1" / "out.db", tmp_path / "tbwatch.db")
    before_each_write = "SELECT generation, last_offset FROM tbwatch_files"
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as old:
        assert old.execute(before_each_write).fetchall()
        assert run("prune", "--run=none").status == 0
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            old.execute(before_each_write)
