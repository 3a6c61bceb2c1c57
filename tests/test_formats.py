"""What an earlier release stored still opens, whole, and is carried on."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.events import A, append, scalar
from tests.support.outputs import DATA, csv_rows, jsonl_rows, sqlite_rows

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
