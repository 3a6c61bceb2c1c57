import json
import math
import os
import sqlite3
from contextlib import closing

from tests.support.jobs import HOUR, Log


def test_it_prints_each_run_and_leaves_no_file(run, logs, tmp_path):
    Log(logs / "good", pid=1).log(1, 2, 3).mark(1)
    tbwatch = run("check", logs, "--json")
    (only,) = (document := json.loads(tbwatch.stdout))["runs"]
    assert (tbwatch.status, document["version"]) == (0, 1)
    assert only | {"last_write": None} == {
        "source": str(logs), "run": "good", "state": "finished", "step": 3, "last_write": None,
        "reason": "Its logs say that it has finished.", "incidents": [],
    }  # fmt: skip
    assert not {".tbwatch", "tbwatch.db"}.intersection(os.listdir(tmp_path))


def test_trouble_gives_status_4(run, logs):
    Log(logs / "nan\x1b[31m", pid=1).log(1, 2, 3).log(4, value=math.nan)
    Log(logs / "hung", pid=2, ago=HOUR).mark(0, ago=HOUR).log(1, 2, 3, ago=HOUR)
    tbwatch = run("check", logs)
    assert tbwatch.status == 4
    assert "\x1b" not in tbwatch.stdout
    assert "2 runs: 1 running, 1 stalled. 1 incident." in tbwatch.stdout
    ((incident,),) = [
        each["incidents"] for each in json.loads(run("check", logs, "--json").stdout)["runs"][1:]
    ]
    assert (incident["kind"], incident["tag"], incident["step"]) == ("nonfinite", "loss", 4)
    assert run("check", logs, "--exclude-run=hung").status == 4
    assert run("check", logs, "--exclude-run=hung", "--ignore-incident=nonfinite").status == 0
    assert run("check", logs, "--exclude-run=nan*", "--stall-after=2h").status == 0


def test_a_user_names_the_loss(run, logs):
    Log(logs).log(1, 2, 3, tag="energy").log(4, tag="energy", value=math.nan)
    assert [run("check", logs, *more).status for more in ([], ["--loss-tag=ener*"])] == [0, 4]


def test_a_gate_does_not_pass_on_a_wrong_path_or_setting(run, logs):
    missing, unknown = run("check", "nowhere"), run("check", logs, "--ignore-incident=diverge")
    assert (missing.status, unknown.status) == (1, 2)
    assert "does not exist" in missing.stderr
    assert "Did you mean 'diverged'?" in unknown.stderr


def test_keras_overfits_across_its_two_folders(run, logs, tmp_path):
    train, validation = Log(logs / "train"), Log(logs / "validation", number=1)
    for epoch in range(40):
        train.log(epoch, tag="epoch_loss", value=0.9**epoch)
        validation.log(epoch, tag="epoch_loss", value=0.5 + abs(epoch - 10) / 10)
    checked = run("check", logs, "--json")
    found = [
        (each["run"], one["kind"]) for each in json.loads(checked.stdout)["runs"] for one in each["incidents"]
    ]
    assert (checked.status, found) == (0, [("validation", "overfit")])
    run("--once", logs)
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        assert db.execute("SELECT run, kind FROM incidents").fetchall() == found
