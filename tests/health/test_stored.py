"""`health.db` of an earlier release goes on where it was. `make_health_sample` says what it was made of."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tbwatch.notify.recipients import recipients_of
from tests.support.events import append, scalar
from tests.support.outputs import DATA


@pytest.mark.parametrize("sample", sorted(DATA.glob("health/v*")), ids=lambda path: path.name)
def test_it_keeps_the_end_the_curve_and_the_message_that_waits(run, sample, tmp_path, hook):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "state/health.db")) as db, db:
        db.execute("UPDATE outbox SET recipient = ?", [recipients_of([hook.url])[0].key])
    (log,) = tmp_path.glob("logs/run/events*")
    append(log, b"".join(scalar(step, value=9.0) for step in range(201, 260)))
    tbwatch = run("--once", "--state=state", "--name=sample", "--notify", hook.url, "logs")
    assert (tbwatch.status, tbwatch.logs("run_state"), hook.told()) == (0, [], [("failed", "run")])
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        assert db.execute("SELECT state, reason FROM runs").fetchall() == [
            ("failed", "Its command exited with status 3.")
        ]
        assert db.execute("SELECT kind, step FROM incidents").fetchall() == [("diverged", 201)]
