"""`tbwatch status`: beside a watcher, after it, and on a state that says nothing of it."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tbwatch.selection import Globs
from tbwatch.state import State
from tbwatch.status import source
from tbwatch.status.document import status_of
from tbwatch.storage.local import LocalStorage
from tests.support.events import EPOCH, A, B, append, frame, header, log, record, scalar, tensor_scalar, write
from tests.support.outputs import DATA, expected_rows, jsonl_rows


@pytest.fixture
def status(run):
    def status(*arguments, **keywords):
        shown = run("status", "--json", *arguments, **keywords)
        assert shown.stderr == ""
        return json.loads(shown.stdout, parse_constant=pytest.fail) | {"exit": shown.status}

    return status


def latest(shown):
    return {(r["run"], p["tag"]): (p["step"], p["value"]) for r in shown["runs"] for p in r["latest"]}


def sink_states(shown):
    return [sink["state"] for sink in shown["sinks"]]


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_real_writers_show_their_last_values_and_no_lag(run, status):
    run("--once", DATA / "writers")
    last_in_file = {}
    for row in sorted(expected_rows(DATA / "writers.expected.jsonl.gz"), key=lambda row: row["byte_offset"]):
        last_in_file[row["run"], row["tag"], row["file"]] = row
    rows = sorted(last_in_file.values(), key=lambda row: (float(row["wall_time"]), row["file"]))
    shown = status("--limit=all")
    assert {key: (step, repr(float(value))) for key, (step, value) in latest(shown).items()} == {
        (row["run"], row["tag"]): (row["step"], repr(float(row["value"]))) for row in rows
    }
    assert (shown["version"], shown["exit"], shown["sinks"][0]["lag_bytes"]) == (1, 0, 0)
    assert (shown["watcher"]["state"], shown["watcher"]["exit_status"]) == ("stopped", 3)


@pytest.mark.slow
def test_a_failing_sink_shows_its_lag_and_error_and_then_its_recovery(daemon, run, status, logs, tmp_path):
    write(logs / "run" / A, data := log(1, 5))
    (tmp_path / "down").touch()
    tbwatch = daemon("--listen=off", "--sink=faulty:out.jsonl", "--sink=csv:out.csv", logs)

    def once_sinks_are(*expected):
        def check():
            shown = status()
            return [(sink["state"], sink["lag_bytes"]) for sink in shown["sinks"]] == list(expected) and shown

        return tbwatch.until(check)

    shown = once_sinks_are(("failing", len(data)), ("ok", 0))
    assert (shown["watcher"]["state"], shown["watcher"]["pid"]) == ("running", tbwatch.process.pid)
    assert (shown["exit"], latest(shown)) == (1, {("run", "loss"): (5, 2.5)})
    assert "503 Service Unavailable" in run("status").stdout
    (tmp_path / "down").unlink()
    shown = once_sinks_are(("ok", 0), ("ok", 0))
    assert (shown["exit"], shown["sinks"][0]["failing_since"]) == (0, None)
    assert "503" in shown["sinks"][0]["last_error"]


@pytest.mark.parametrize(("end", "state"), [(signal.SIGTERM, "stopped"), (signal.SIGKILL, "killed")])
def test_it_says_how_the_watcher_ended_and_changes_nothing(daemon, status, logs, tmp_path, end, state):
    write(logs / "a" / A, log(1, 5))
    tbwatch = daemon("--sink=jsonl:out.jsonl", logs)
    tbwatch.until(lambda: (shown := status())["runs"] and not shown["sinks"][0]["lag_bytes"])
    tbwatch.stop(end)
    append(logs / "a" / A, more := scalar(6))
    write(logs / "b" / A, new := log(1, 1))
    before, shown = contents(tmp_path / ".tbwatch"), status()
    assert (shown["watcher"]["state"], shown["sinks"][0]["lag_bytes"]) == (state, len(more + new))
    assert latest(shown) == {("a", "loss"): (6, 3), ("b", "loss"): (1, 0.5)}
    assert contents(tmp_path / ".tbwatch") == before


@pytest.mark.parametrize("end", [None, signal.SIGTERM, signal.SIGKILL])
def test_a_state_that_may_only_be_read_is_shown(daemon, status, logs, tmp_path, unprivileged, end):
    write(logs / A, log(1, 5))
    tbwatch = daemon("--sink=jsonl:out.jsonl", logs)
    tbwatch.until(lambda: jsonl_rows(tmp_path / "out.jsonl"))
    if end:
        tbwatch.stop(end)
    for path in (state := tmp_path / ".tbwatch", *state.iterdir()):
        path.chmod(0o555)
    shown = status(prefix=unprivileged)
    state.chmod(0o755)
    assert (shown["watcher"]["state"] == "running", latest(shown)) == (not end, {(".", "loss"): (5, 2.5)})


@pytest.mark.parametrize("sample", sorted((DATA / "formats").iterdir()), ids=lambda path: path.name)
def test_a_stored_state_with_no_notes_shows_its_sinks_and_runs(status, tmp_path, sample):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    shown = status("--state=state")
    assert [(sink["state"], sink["lag_bytes"]) for sink in shown["sinks"]] == [("unknown", 0)] * 4
    assert "does not say where" in shown["runs"][0]["error"]
    write(tmp_path / "c.toml", b'state = "state"\nname = "sample"\nlogdir = "logs"')
    assert latest(status("--config=c.toml")) == {("run", "loss"): (3, 1.5)}


@pytest.mark.slow
def test_the_first_format_of_the_notes_is_read_and_damaged_ones_are_passed_over(run, status, logs, tmp_path):
    run("--once", logs)
    notes = tmp_path / ".tbwatch" / "status.json"
    notes.write_text("""{"version": 1, "release": "0.1.0", "host": "h", "pid": 7, "once": false,
        "started_at": 1.0, "stopped_at": null, "exit_status": null,
        "sources": [{"name": "n", "location": "gs://b", "has_options": true, "include_run": [],
            "exclude_run": [], "shard": [0, 2], "follow_symlinks": true, "max_record_size": 1024,
            "state": "ok"}],
        "sinks": [{"name": "csv", "kind": "csv", "target": "/x", "state": "failing", "last_error": "Full.",
            "last_error_at": 3.0, "failing_since": 2.0, "refused": {"bad_tag": 1}}]}""")
    assert [
        part
        for part in ("killed", "Full.", "1 bad_tag")
        if part not in run("status").stdout.split("SOURCE")[0]
    ] == []
    for text, warning in (('{"version": 99}', "newer tbwatch"), ("{", "is damaged")):
        notes.write_text(text)
        shown = status()
        assert (warning in shown["warnings"][0], sink_states(shown), shown["exit"]) == (True, ["unknown"], 1)


def test_with_no_notes_nothing_passes_for_healthy(run, status, logs, tmp_path):
    write(logs / A, log(1, 2))
    run("--once", logs)
    append(logs / A, scalar(3))
    (tmp_path / ".tbwatch" / "status.json").unlink()
    shown, text = status(), run("status")
    assert (shown["watcher"]["state"], sink_states(shown), shown["exit"]) == ("unknown", ["unknown"], 1)
    assert "no status.json. Nothing is known of how the watcher and its sinks fared" in shown["warnings"][0]
    assert ("no status.json" in text.stdout, "release" in text.stdout, text.status) == (True, False, 1)


@pytest.mark.parametrize("rest", [{}, {"sources": [], "sinks": []}], ids=["late", "early"])
def test_a_failed_start_is_named_and_vouches_for_no_sink(run, status, logs, tmp_path, rest):
    write(logs / A, log(1, 2))
    run("--once", logs)
    notes = tmp_path / ".tbwatch" / "status.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"exit_status": 2} | rest))
    shown = status()
    assert (sink_states(shown), latest(shown), shown["exit"]) == (["unknown"], {(".", "loss"): (2, 1)}, 1)
    assert "The last start failed" in run("status").stdout


def test_the_notes_of_the_process_before_vouch_for_no_sink(run, status, logs, tmp_path):
    run("--once", logs)
    with closing(State(str(tmp_path / ".tbwatch"))):
        shown = status()
    assert (shown["watcher"]["state"], sink_states(shown)) == ("running", ["unknown"])


def test_notes_that_cannot_be_written_do_not_break_delivery(run, status, logs, tmp_path):
    write(logs / A, log(1, 2))
    (tmp_path / ".tbwatch" / "status.json.new").mkdir(parents=True)
    assert run("--once", "--sink=jsonl:out.jsonl", logs).status == 0
    assert (len(jsonl_rows(tmp_path / "out.jsonl")), status()["watcher"]["state"]) == (2, "unknown")


def test_a_state_that_cannot_be_used_gets_one_message(run, logs, tmp_path):
    run("--once", logs)
    with closing(sqlite3.connect(path := tmp_path / ".tbwatch" / "state.db")) as db, db:
        db.execute("UPDATE tbwatch_meta SET value = value + 1 WHERE key = 'version'")
    newer = run("status")
    path.write_bytes(b"text" * 2000)
    damaged = run("status")
    assert (newer.status, "newer tbwatch" in newer.stderr) == (1, True)
    assert (damaged.status, "is damaged" in damaged.stderr) == (1, True)


def test_lag_follows_filters_and_a_reset(run, status, logs):
    write(logs / "a" / A, data := log(1, 5))
    write(logs / "b" / A, log(1, 5))
    run("--once", "--exclude-run=b", logs)
    assert status()["sinks"][0]["lag_bytes"] == 0
    run("reset", "--sink=sqlite")
    assert status()["sinks"][0]["lag_bytes"] == len(data)


def test_a_tag_further_back_is_found_when_asked_for(run, status, logs):
    start = header() + scalar(1, "lr") + tensor_scalar(1, plugin="scalars")
    write(logs / A, start + frame(b"\x22\x80\x80\x80\x01" + bytes(1 << 21)) + tensor_scalar(2))  # A graph.
    run("--once", logs / A)
    shown = status()
    assert (latest(shown), shown["runs"][0]["latest_is_complete"]) == ({(".", "loss"): (2, 1)}, False)
    assert "further back" in run("status").stdout
    assert latest(status("--tag=lr")) == {(".", "lr"): (1, 0.5)}


def run_steps(shown):
    return {run["run"]: run["step"] for run in shown["runs"]}


def test_latest_values_and_steps_follow_the_order_of_curves(run, status, logs):
    write(logs / "resumed" / A, log(1, 100) + scalar(100, "a") + scalar(100, "b"))
    write(logs / "resumed" / B, log(50, 55, writer=1))
    write(logs / "validated" / A, log(21, 23) + scalar(0, value=8))
    write(logs / "validated" / B, header(1) + scalar(0, value=9, writer=1))
    write(logs / "simulated" / f"{A}-9", scalar(3, wall_time=300))
    write(logs / "simulated" / f"{A}-10", scalar(6, wall_time=3))
    write(logs / "voted" / A, scalar(5, "a") + scalar(5, "b") + scalar(900))
    write(logs / "stepless" / A, scalar(0, value=1) + scalar(0, value=2))
    write(logs / "empty" / A, header())
    run("--once", "--sink=jsonl:out.jsonl", logs)
    shown = status("--tag=loss")
    assert {run: point for (run, _), point in latest(shown).items()} == {
        "resumed": (55, 27.5),
        "validated": (23, 11.5),
        "simulated": (6, 3),
        "voted": (900, 450),
        "stepless": (0, 2),
    }
    steps = {"resumed": 55, "validated": 23, "simulated": 6, "voted": 5, "stepless": 0, "empty": None}
    assert run_steps(shown) == steps
    header_row, row = run("status", "--run=voted", "--tag=loss").stdout.splitlines()[-2:]
    assert ("AT STEP" in header_row, row.split()[3:]) == (True, ["5", "loss", "450", "900"])


def graph(size):
    return record(graph_def=bytes(size))


def certain(shown):
    return {point["tag"]: point["is_certain"] for run in shown["runs"] for point in run["latest"]}


@pytest.mark.parametrize("end", [scalar(0, writer=1), scalar(7, "other", writer=1), b""], ids=range(3))
def test_it_reads_back_to_a_value_that_a_long_end_hides(run, status, logs, end):
    write(logs / A, log(1, 100))
    write(logs / B, log(6, 7, writer=1) + graph(2 << 20) + end)
    run("--once", "--sink=jsonl:out.jsonl", logs)
    shown = status()
    assert (latest(shown)[".", "loss"], certain(shown)["loss"], run_steps(shown)) == (
        (7, 3.5),
        True,
        {".": 7},
    )


def test_it_reads_back_past_many_files_with_only_step_0(run, status, logs):
    for number in range(40):
        write(path := logs / f"{A}-{number}", scalar(0 if number else 23, writer=number))
        os.utime(path, (EPOCH + 10_000 * number + 100,) * 2)
    run("--once", "--sink=jsonl:out.jsonl", logs)
    shown = status()
    assert (latest(shown), run_steps(shown)) == ({(".", "loss"): (23, 11.5)}, {".": 23})


def test_an_end_that_settles_everything_is_all_that_is_read(run, status, logs):
    write(logs / A, scalar(1, "lr") + graph(2 << 20) + scalar(2, "other"))
    write(
        logs / B,
        scalar(1, "lr", writer=1) + graph(2 << 20) + scalar(3, writer=1) + scalar(3, "other", writer=1),
    )
    run("--once", "--sink=jsonl:out.jsonl", logs)
    shown = status()
    assert (certain(shown), run_steps(shown)) == ({"loss": True, "other": True}, {".": 3})


@pytest.mark.slow
def test_what_may_lie_further_back_than_it_reads_is_marked(run, status, logs):
    write(logs / A, log(1, 2) + graph(9 << 20) + scalar(0, value=9))
    run("--once", "--sink=jsonl:out.jsonl", logs)
    shown, text = status(), run("status").stdout
    assert (certain(shown), run_steps(shown)) == ({"loss": False}, {".": None})
    assert ("?  loss     9?    0?" in text, "? The latest may lie further back" in text) == (True, True)
    asked = status("--tag=loss")
    assert (latest(asked), certain(asked)) == ({(".", "loss"): (2, 1)}, {"loss": True})


def test_a_declaration_counts_only_for_what_follows_it(run, status, logs):
    """The tensor at step 9 is the newest by its wall time, so it is the latest if it counts."""
    write(logs / f"{A}-9", tensor_scalar(9))
    write(logs / f"{A}-10", tensor_scalar(3, plugin="scalars"))
    run("--once", "--sink=jsonl:out.jsonl", logs)
    assert latest(status()) == {(".", "loss"): (3, 1.5)}
    write(logs / f"{A}-8", tensor_scalar(1, plugin="scalars"))
    assert latest(status()) == {(".", "loss"): (9, 4.5)}


def test_a_declaration_that_is_found_further_back_counts_for_later_files(run, status, logs):
    run("--once", "--sink=jsonl:out.jsonl", logs)
    write(logs / A, tensor_scalar(1, plugin="scalars") + graph(2 << 20))
    write(logs / B, tensor_scalar(2))
    assert latest(status()) == {(".", "loss"): (2, 1)}


def test_a_mount_that_hangs_is_named_and_the_runs_before_it_are_shown(run, logs, tmp_path, monkeypatch):
    def read(storage, path, start, end):
        if path.startswith("b/"):
            released.wait()
        return (logs / path).read_bytes()[start:end]

    for name in "ab":
        write(logs / name / A, log(1, 2))
    run("--once", "--sink=jsonl:out.jsonl", logs)
    released = threading.Event()
    monkeypatch.setattr(LocalStorage, "read", read)
    monkeypatch.setattr(source, "_PATIENCE", 0.5)
    shown = status_of(str(tmp_path / ".tbwatch"), [], Globs(), (), None)
    released.set()
    assert latest(shown) == {("a", "loss"): (2, 1)}
    assert "No answer came" in shown["sources"][0]["error"]


def test_a_log_directory_that_is_gone_is_named(run, status, logs):
    write(logs / A, log(1, 2))
    run("--once", logs)
    shutil.rmtree(logs)
    shown = status()
    assert (shown["exit"], shown["runs"][0]["error"]) == (1, f"{logs} does not exist here.")


@pytest.mark.slow
def test_a_bucket_is_read_with_the_config_and_its_secrets_are_kept_nowhere(
    run, status, make_bucket, tmp_path
):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/run/{A}", log(1, 5))
    secret = bucket.variables["OSS_ACCESS_KEY_SECRET"]
    key = bucket.variables["OSS_ACCESS_KEY_ID"]
    options = f'key = "{key}", secret = "{secret}", endpoint = "{bucket.endpoint}"'
    write(tmp_path / "c.toml", f'logdir = "{bucket.logs}"\nstorage_options = {{ {options} }}'.encode())
    assert run("--once", "--config=c.toml").status == 0
    without, with_config = status(), status("--config=c.toml")
    assert (latest(without), "--config" in without["sources"][0]["error"]) == ({}, True)
    assert latest(with_config) == {("run", "loss"): (5, 2.5)}
    assert secret not in f"{without}{with_config}{contents(tmp_path / '.tbwatch')}"


def test_a_secret_in_a_sinks_error_is_not_stored(run, status, logs, tmp_path):
    write(logs / A, log(1, 2))
    write(
        tmp_path / "plugins/leaky-1.dist-info/METADATA", b"Metadata-Version: 2.1\nName: leaky\nVersion: 1\n"
    )
    write(tmp_path / "plugins/leaky-1.dist-info/entry_points.txt", b"[tbwatch.sinks]\nleaky = leaky:Sink\n")
    write(
        tmp_path / "plugins/leaky.py",
        b"class Sink:\n target = 'x'\n def __init__(self, context): self.options = context.options\n"
        b" def open(self): raise OSError(f'db://me:s3cret1@host/?sig=s3cret2 {self.options}')\n"
        b" def write(self, batches): pass\n def close(self): pass\n",
    )
    write(tmp_path / "c.toml", b'[[sink]]\nkind = "leaky"\napi_token = "s3cret3"')
    run("--once", "--config=c.toml", "--drain-timeout=0", logs)
    assert "db://***@host" in status()["sinks"][0]["last_error"]
    assert "s3cret" not in str(contents(tmp_path / ".tbwatch"))


def test_the_text_is_newest_first_and_fits_a_terminal(run, status, logs, tmp_path):
    for number in range(12):
        path = logs / f"{'long' * 30}\x1b[2J{number}" / B
        tags = b"".join(scalar(1, f"a\n{tag}") for tag in range(9))
        write(path, header() + tags + scalar(1, "z", value=float("nan")))
        os.utime(path, (EPOCH + number,) * 2)
    run("--once", logs)
    text = run("status", variables={"COLUMNS": "80"}).stdout
    assert all(len(line) <= 80 and line.isprintable() for line in text.split("\n"))
    assert (text.count("NaN"), "newest 10 of 12" in text, text.index("J11") < text.index("J10")) == (
        10,
        True,
        True,
    )
    assert [r["run"][-3:] for r in status("--run=*1", "--limit=1")["runs"]] == ["J11"]
    command = [sys.executable, "-m", "tbwatch", "status"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as piped:
        piped.stdout.close()
        assert (piped.stderr.read(), piped.wait()) == (b"", 0)
