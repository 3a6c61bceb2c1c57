"""The state directory over time: deleted under a daemon, on a full disk, and with sinks that are gone."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from tests.conftest import need
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import jsonl_rows, query

JSONL = "--sink=jsonl:out.jsonl"


def delete_files(state):
    for path in state.glob("state.db*"):
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("delete", [shutil.rmtree, delete_files])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_state_that_is_deleted_under_a_daemon_is_written_anew(daemon, run, logs, tmp_path, delete, number):
    write(logs / A, log(1, 100))
    tbwatch = daemon(JSONL, logs)
    tbwatch.until_logged("caught_up")
    tbwatch.process.send_signal(signal.SIGSTOP)
    delete(tmp_path / ".tbwatch")
    second = run("--once", JSONL, logs)
    tbwatch.process.send_signal(signal.SIGCONT)
    assert (second.status, "locked by another tbwatch" in second.stderr) == (1, True)
    append(logs / A, scalars(101, 200))
    tbwatch.until_logged("state_restored")
    tbwatch.until(
        lambda: (
            query(
                tmp_path / ".tbwatch/state.db",
                "SELECT max(byte_offset) AS byte_offset FROM cursors WHERE feed = 1",
            )
            == [{"byte_offset": len(log(1, 200))}]
        )
    )
    assert run("--once", JSONL, logs).status == 1
    assert tbwatch.stop(number).problems() == ["state_restored"]
    assert run("--once", JSONL, logs).status == 0
    assert [row["step"] for row in jsonl_rows(tmp_path / "out.jsonl")] == list(range(1, 201))


@pytest.mark.slow
def test_a_sink_that_no_start_uses_is_forgotten_unless_its_file_would_be_filled_twice(run, logs, tmp_path):
    def sinks(*arguments):
        assert run("--once", *arguments, logs).status == 0
        rows = query(tmp_path / ".tbwatch/state.db", "SELECT name FROM sinks JOIN feeds ON sink = sinks.id")
        assert len(query(tmp_path / ".tbwatch/state.db", "SELECT * FROM cursors")) == len(rows)
        return sorted({row["name"] for row in rows} - {"health"})

    write(logs / A, log(1, 2))
    assert sinks(JSONL, "--sink=csv:out.csv", "--sink=sqlite:out.db") == ["csv", "jsonl", "sqlite"]
    os.remove(tmp_path / "out.csv")
    assert sinks("--sink=sqlite:out.db") == ["csv", "jsonl", "sqlite"]
    assert sinks("--sink=sqlite:out.db", "--forget-after=1ms") == ["jsonl", "sqlite"]


def test_status_tells_of_a_start_that_failed_on_its_port(run, logs):
    write(logs / A, log(1, 2))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(JSONL, f"--listen=127.0.0.1:{taken.getsockname()[1]}", logs).status == 2
    status = run("status")
    assert (status.status, "start" in status.stdout, "release" in status.stdout) == (1, True, False)


@pytest.mark.slow
def test_status_shows_a_sink_as_failing_when_the_states_disk_is_full(daemon, run, logs, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True)
    need(mounted.returncode == 0, "the right to mount a tmpfs")
    try:
        write(logs / A, log(1, 2))
        tbwatch = daemon(JSONL, f"--state={disk}", logs)
        tbwatch.until_logged("caught_up")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2 << 20))

        def has_failed():  # SQLite first uses up the room that its log has.
            append(logs / A, scalars(3, 4))
            return "jsonl" in [line["sink"] for line in tbwatch.logs("sink_failing")]

        tbwatch.until(has_failed)

        def shown():
            status = run("status", "--json", f"--state={disk}")
            return status.status, [sink["state"] for sink in json.loads(status.stdout)["sinks"]]

        tbwatch.until(lambda: shown() in [(1, ["failing"]), (1, ["unknown"])])
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
