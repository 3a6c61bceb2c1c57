"""The state and the outputs of an earlier release still open, and are carried on."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.events import A, append, scalar
from tests.support.outputs import DATA, csv_rows, jsonl_rows, sqlite_rows
from tests.support.samples import ARGUMENTS, SAMPLE_DIRECTORY
from tests.support.stores import StoreUnderTest, warnings

SAMPLES = sorted(path.parent for path in DATA.glob("formats/*/out.db"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def _sample(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    # Cursors hang on absolute targets, and gauges expire.
    with closing(sqlite3.connect(tmp_path / "state" / "state.db")) as db, db:
        moved = "UPDATE sinks SET target = CAST(replace(target, ?, ?) AS BLOB) WHERE length(target)"
        db.execute(moved, (SAMPLE_DIRECTORY, bytes(tmp_path)))
    with closing(sqlite3.connect(tmp_path / "state" / "prometheus.db")) as db, db:
        db.execute("UPDATE series SET received = ?", (time.time(),))


@pytest.mark.slow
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
    stored = sorted(sqlite_rows(tmp_path / "out.db"), key=lambda row: row["step"])
    assert rows == csv_rows(tmp_path / "out.csv") == stored


@pytest.mark.slow
@pytest.mark.usefixtures("_sample")
def test_a_sample_database_is_served_whole(serve):
    api = serve("--db=out.db")
    assert [(run["run"], run["labels"], run["last_step"]) for run in api.listed("runs", min_age=60)] == [
        ("run", {"team": "vision"}, 3)
    ]
    assert [(latest["step"], latest["value"]) for latest in api.listed("latest")] == [(3, 1.5)]
    assert [point["step"] for point in api.series("sample")] == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.usefixtures("_sample")
def test_a_backup_from_before_the_upgrade_is_filled_up(run, tmp_path):
    store = StoreUnderTest(str(tmp_path / "out.db"), None, tmp_path)
    backup = store.back_up()
    append(tmp_path / "logs" / "run" / A, scalar(4))
    assert "store_went_back" not in run("--once", *ARGUMENTS).problems()
    store.restore(backup)
    assert warnings(run("--once", *ARGUMENTS)).count("store_went_back") == 1
    assert store.steps() == [1, 2, 3, 4]
