"""The command as people meet it: its messages, its exit statuses and its terminal."""

import json
import os
import pty
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from tests.support import ROOT
from tests.support.events import A, header, log, scalar, scalars, write
from tests.support.outputs import csv_rows, jsonl_rows, sqlite_rows

EXAMPLES = ROOT / "examples"


def assert_one_message(tbwatch, status, *parts):
    assert (tbwatch.status, tbwatch.stdout, len(tbwatch.stderr.splitlines())) == (status, "", 1), (
        tbwatch.stderr
    )
    assert [part for part in parts if part not in tbwatch.stderr] == [], tbwatch.stderr


@pytest.mark.parametrize("name", ["runs", "run", "results", "logs", "tests", "./stats"])
def test_a_usual_directory_that_is_missing_is_taken_for_no_command(run, name):
    assert "does not exist" in run("--once", name).until_logged("source_failing")["message"]


@pytest.mark.no_fork
def test_version_names_the_decoder(run, decoder):
    assert f"decoder: {decoder.NAME}" in run("--version").stdout.splitlines()


@pytest.mark.parametrize("command", [(), ("reset",), ("status",), ("inspect",)])
def test_help_has_examples_and_loads_nothing_heavy(run, command):
    helped = run(*command, "--help", variables={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (helped.status, "examples:" in helped.stdout, "argparse" in helped.stderr) == (0, True, True)
    assert not re.search("structlog|prometheus_client|watchdog|tensorboard|numpy", helped.stderr)


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ((), ["No log directory", "--help"]),
        (("--onec", "logs"), ["no option --onec", "'--once'"]),
        (("--settle", "soon", "logs"), ["--settle: 'soon' is not a duration", "30s"]),
        (("logs", "--state"), ["--state", "--help"]),
        (("gss://bucket/logs",), ["gss://", "Did you mean 'gs'"]),
        (("--sink", "sqllite:x.db", "logs"), ["'sqllite'", "Did you mean 'sqlite'"]),
        (("--sink", "out.db", "logs"), ["'out.db' does not start with a kind"]),
        (("--sink", "csv", "logs"), ["no file was named", "csv:scalars.csv"]),
        (("--sink", "csv:logs", "logs"), ["is a directory"]),
        (("--sink", "csv:x", "--sink", "jsonl:./x", "logs"), ["same target"]),
        (("--sink", "unloadable", "logs"), ["cannot be loaded", "absent"]),
        (("--config", "none.toml"), ["none.toml does not exist"]),
        (("reset", "--sink", "sqlite"), ["no state in", "--state"]),
        (("reset",), ["--sink"]),
        (("reset", "--sink=csv", "logs"), ["leave out 'logs'"]),
        (("--state=s", "reset", "--sink=csv"), ["`reset` comes first"]),
        (("status",), ["no state in", "--state"]),
        (("status", "logs"), ["options only", "./status"]),
        (("status", "--limit=0"), ["--limit: '0'", "or all"]),
        (("--state=s", "status"), ["`status` comes first"]),
        (("watch", "logs"), ["no command 'watch'"]),
        (("stauts",), ["Did you mean `tbwatch status`", "./stauts"]),
        (("Serve", "--db=x.db"), ["Did you mean `tbwatch serve`"]),
        (("--state=s", "inpsect", "logs"), ["Did you mean `tbwatch inspect`"]),
        ((EXAMPLES / "tbwatch.toml",), ["not an event file", "--config"]),
    ],
)
def test_wrong_usage_gets_one_message_and_makes_nothing(run, logs, tmp_path, arguments, parts):
    assert_one_message(run(*arguments), 2, *parts)
    assert not (tmp_path / ".tbwatch").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("nosuch://u:hunter2@h/logs",),
        ("--settle=s3://u:hunter2@b/logs", "logs"),
        ("reset", "--sink=sqlite", "oss://b?id=u&key=hunter2&host=h/logs"),
        ("--sink=pg://u:hunter2@h/db", "logs"),
        ("--sink=csv:s3://u:hunter2@h/x", "logs"),
    ],
)
def test_a_refused_url_is_not_echoed(run, arguments):
    refused = run(*arguments)
    assert (refused.status, "hunter2" in refused.stderr) == (2, False)


def test_a_misspelt_key_of_a_sink_gets_the_nearest_one(run, tmp_path):
    write(tmp_path / "c.toml", b'logdir = "logs"\n[[sink]]\nkind = "prometheus"\nmax_serie = 5')
    assert_one_message(run("--config=c.toml"), 2, "unknown key 'max_serie'", "'max_series'")


def test_a_path_that_the_locale_cannot_spell_is_named(run, tmp_path):
    write(tmp_path / "c.toml", 'logdir = "läufe"'.encode())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert_one_message(run("--config=c.toml", variables=ascii_only), 2, "l\\xe4ufe", "PYTHONUTF8=1")


@pytest.mark.no_fork
def test_a_port_in_use_is_named_with_its_flag(run, logs):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_one_message(run("--listen", address, logs), 2, address, "in use", "--listen")


def test_a_missing_or_unreadable_log_directory_fails_one_pass(run, logs, unprivileged):
    assert_one_message(run("--once", "absent"), 1, "absent does not exist", "Check the path")
    os.chmod(logs, 0)
    assert_one_message(run("--once", logs, prefix=unprivileged), 1, str(logs), "Permission denied", "access")
    os.chmod(logs, 0o755)


def test_a_daemon_waits_for_its_log_directory_only_as_long_as_told(run):
    gave_up = run("--listen=off", "--wait-for-logdir=100ms", "absent")
    assert (gave_up.status, gave_up.problems()) == (1, ["source_failing", "logdir_missing"])


@pytest.mark.no_fork
def test_a_directory_with_no_event_files_is_pointed_out(run, logs):
    assert_one_message(run("--once", logs), 0, str(logs), "'tfevents'", "Check")


def test_a_locked_state_turns_away_a_second_watcher_and_a_reset(run, daemon, logs):
    daemon(logs)
    assert_one_message(run("--once", logs), 1, "locked by another tbwatch", "--state")
    assert_one_message(run("reset", "--sink=sqlite"), 1, "locked by another tbwatch")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"x" * 100, lambda data: data[:9000], lambda data: data[:20480] + bytes(len(data) - 20480)],
    ids=["text", "cut", "zeros"],
)
def test_a_damaged_state_is_left_as_it_is(run, logs, tmp_path, damage):
    write(logs / A, log(1, 2))
    run("--once", logs)
    path = tmp_path / ".tbwatch" / "state.db"
    write(path, damaged := damage(path.read_bytes()))
    assert_one_message(run("--once", logs), 1, "is damaged", "move it away")
    assert path.read_bytes() == damaged
    shutil.rmtree(path.parent)
    assert (run("--once", logs).status, len(sqlite_rows(tmp_path / "tbwatch.db"))) == (0, 2)


@pytest.mark.parametrize(("path", "status"), [(".tbwatch/state.db", 1), ("tbwatch.db", 2)])
def test_a_database_from_a_newer_version_is_refused(run, logs, tmp_path, path, status):
    write(logs / A, log(1, 2))
    run("--once", logs)
    with closing(sqlite3.connect(tmp_path / path)) as db, db:
        db.execute("UPDATE tbwatch_meta SET value = value + 1 WHERE key = 'version'")
    assert_one_message(run("--once", logs), status, "newer tbwatch", "Upgrade")


@pytest.mark.parametrize("kind", ["sqlite", "csv"])
def test_someone_elses_file_is_not_written_to(run, logs, tmp_path, kind):
    write(logs / A, log(1, 2))
    write(tmp_path / "mine", mine := b"name,age\n" * 100)
    assert_one_message(run("--once", f"--sink={kind}:mine", logs), 2, "mine", "name another file")
    assert (tmp_path / "mine").read_bytes() == mine


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named(run, logs):
    write(logs / A, log(1, 2))
    full = run("--once", "--sink=jsonl:/dev/full", "--drain-timeout=0", logs)
    assert full.status == 1
    assert "No space left on device. Free some space" in full.logs("sink_failing")[0]["message"]


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
@pytest.mark.no_fork
def test_a_reader_that_leaves_ends_it_quietly(launch, logs, kind):
    write(logs / A, header() + scalars(1, 100) * 100)
    tbwatch = launch("--once", f"--sink={kind}:-", logs)
    assert b"source" in tbwatch.process.stdout.readline()
    tbwatch.process.stdout.close()
    assert (tbwatch.process.wait(), tbwatch.stderr) == (0, "")


def test_standard_output_keeps_no_state_unless_asked(run, logs, tmp_path):
    def rows(*arguments):
        return [len(run("--once", "--sink=jsonl:-", *arguments, logs).stdout.splitlines()) for _ in range(2)]

    write(logs / A, log(1, 2))
    assert (rows(), (tmp_path / ".tbwatch").exists()) == ([2, 2], False)
    assert (rows("--sink=csv:out.csv"), len(csv_rows(tmp_path / "out.csv"))) == ([2, 2], 2)
    assert rows("--state=kept") == [2, 0]


def test_filters_choose_the_points_and_labels_go_with_each(run, logs):
    for name in ("exp/a", "exp/b/deep", "exp/lr=[1]", "other"):
        write(
            logs / name / A,
            scalar(1, "train/loss") + scalar(1, "lr") + scalar(2, "val/x/loss") + scalar(2, "train/aux_loss"),
        )
    filters = (
        "--include-run=exp/*",
        "--exclude-run=exp/lr=[1]",
        "--include-tag=*loss",
        "--exclude-tag=*aux*",
    )
    output = run(logs, "--once", "--sink=jsonl:-", *filters, "--label=team=a=b").stdout
    rows = [json.loads(line) for line in output.splitlines()]
    assert [(row["run"], row["tag"], row["step"], row["labels"]) for row in rows] == [
        (run, tag, step, {"team": "a=b"})
        for run in ("exp/a", "exp/b/deep")
        for tag, step in (("train/loss", 1), ("val/x/loss", 2))
    ]


def test_changed_filters_warn_and_reset_sends_everything_to_that_sink_alone(run, logs, tmp_path):
    write(logs / A, scalar(1, "a") + scalar(1, "b"))
    arguments = ("--once", "--sink=sqlite:out.db", "--sink=jsonl:out.jsonl", logs)
    run(*arguments, "--include-tag=a")
    assert "tbwatch reset --sink sqlite" in run(*arguments).logs("selection_changed")[0]["message"]
    assert len(sqlite_rows(tmp_path / "out.db")) == 1
    assert_one_message(run("reset", "--sink=sqlit"), 2, "Did you mean 'sqlite'")
    assert (run("reset", "--sink=sqlite").status, run(*arguments).problems()) == (0, [])
    assert (len(sqlite_rows(tmp_path / "out.db")), len(jsonl_rows(tmp_path / "out.jsonl"))) == (2, 1)


def test_a_filter_that_lets_nothing_through_is_pointed_out(run, logs):
    write(logs / A, log(1, 2))
    summary = run("--once", "--include-tag=Loss", logs).logs("summary")[0]["message"]
    assert "No tag passed the filters of sqlite; the logs have tags such as loss." in summary


def test_reset_does_not_guess_between_targets(run, logs, tmp_path):
    write(logs / A, log(1, 1))
    passes = [("--once", f"--sink=jsonl:{name}", logs) for name in "ab"]
    assert [run(*arguments).status for arguments in passes] == [0, 0]
    assert_one_message(run("reset", "--sink=jsonl"), 2, "Several sinks")
    run("reset", "--sink=jsonl:b")
    assert [run(*arguments).logs("summary")[0]["delivered"] for arguments in passes] == [
        {"jsonl": 0},
        {"jsonl": 1},
    ]


@pytest.mark.no_fork
def test_the_example_config_runs(run, logs, tmp_path):
    for path in ("vision/r", "vision/scratch/r", "speech/r"):
        write(logs / path / A, scalar(1) + scalar(1, "lr"))
    assert run("--config", EXAMPLES / "tbwatch.toml", "--once", "--listen=off").status == 0
    assert len(sqlite_rows(tmp_path / "scalars.db")) == 4
    assert {row["source"]: row["labels"] for row in csv_rows(tmp_path / "losses.csv")} == {
        "vision": {"cluster": "west", "team": "vision"},
        "speech": {"cluster": "west"},
    }


class Terminal:
    def __init__(self, cwd, *arguments):
        self._screen, line = pty.openpty()
        command = [sys.executable, "-m", "tbwatch", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, cwd=cwd, stdout=line, stderr=line, env=os.environ | {"TERM": "xterm"}
        )
        os.close(line)
        self.text = ""

    def read(self, until=None):
        with suppress(OSError):  # How Linux says that the program has ended.
            while not (until and until in self.text) and (data := os.read(self._screen, 65536)):
                self.text += data.decode()
        return self.text


def test_once_shows_progress_and_a_summary_on_a_terminal(logs, tmp_path):
    write(logs / A, log(1, 1) + bytes(len(scalar(2))))
    terminal = Terminal(tmp_path, "--once", "--settle=10m", logs)
    assert "%  1 point" in terminal.read(until="to go")
    write(logs / ".repaired", log(1, 2))
    os.replace(logs / ".repaired", logs / A)
    assert f"sent 2 points to {tmp_path / 'tbwatch.db'}." in terminal.read()
    assert terminal.process.wait() == 0


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_names_cannot_control_the_terminal(logs, tmp_path, kind):
    attack = "\x1b]0;title\x07\x9b2J"
    write(logs / attack / A, scalar(1, attack))
    write(logs / attack / f"{A}.pointer", b"version https://git-lfs.github.com/spec/v1\n")
    terminal = Terminal(tmp_path, "--once", f"--sink={kind}:-", logs)
    assert terminal.read().count("title") == 3
    assert (re.search("\x1b]|\x07|\x9b", terminal.text), terminal.process.wait()) == (None, 0)


@pytest.mark.slow
def test_the_demo_shows_points_and_a_notification_and_stops_cleanly(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    with subprocess.Popen(
        [sys.executable, "examples/demo.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        assert any(line.startswith("from tbwatch.db") for line in demo.stdout)
        assert "bad-schedule" in next(line for line in demo.stdout if line.startswith("notification"))
        demo.terminate()
        assert demo.wait() == 0
    assert (
        len(sqlite_rows(tmp_path / "demo" / "tbwatch.db"))
        == len(csv_rows(tmp_path / "demo" / "scalars.csv"))
        > 0
    )


def test_a_signal_during_its_imports_ends_the_server(run, tmp_path):
    swallows = (
        "import signal\ntry: signal.raise_signal(signal.SIGTERM)\nexcept BaseException: raise ImportError"
    )
    (tmp_path / "uvicorn.py").write_text(swallows)
    assert run("serve").status == 0
