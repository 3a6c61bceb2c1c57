"""Life under a supervisor: systemd's protocols, and as a container's first process."""

import os
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path
from urllib.error import HTTPError

import pytest

from tests.support.events import A, append, flipped, log, scalars, write
from tests.support.outputs import sqlite_rows
from tests.support.process import TIMEOUT, http_get
from tests.support.tiers import need

pytestmark = pytest.mark.no_fork


class Manager:
    """systemd's end of the notification socket."""

    def __init__(self, channel):
        name = uuid.uuid4().hex
        self._channel = channel
        channel.bind(f"\0{name}")
        self.variables = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "1000000"}

    def until(self, line, times=1):
        self._channel.settimeout(TIMEOUT)
        while times:
            times -= line in self._channel.recv(4096).decode().split("\n")

    def take_waiting(self):
        self._channel.setblocking(False)
        messages = []
        try:
            while True:
                messages.append(self._channel.recv(4096))
        except BlockingIOError:
            return messages


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        yield Manager(channel)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [("serve",), ("--sink=stats:http://127.0.0.1:1", "missing")])
def test_it_is_ready_and_alive_with_no_log_directory_and_a_sink_that_is_down(launch, manager, arguments):
    tbwatch = launch(*arguments, "--listen=127.0.0.1:0", variables=manager.variables)
    manager.until("READY=1")
    manager.until("WATCHDOG=1", times=3)
    tbwatch.process.terminate()
    manager.until("STOPPING=1")
    assert tbwatch.wait().status == 0


@pytest.mark.slow
def test_the_pings_stop_and_the_probe_fails_while_a_writer_hangs(daemon, manager, logs, tmp_path):
    os.mkfifo(tmp_path / "token")  # Opening it blocks until someone writes.
    variables = manager.variables | {"TBWATCH_STATS_TOKEN_FILE": "token"}
    tbwatch = daemon("--sink=stats:http://127.0.0.1:1", "--sink=sqlite:out.db", logs, variables=variables)
    tbwatch.until(lambda: [line for line in tbwatch.logs("hung") if "the sink stats" in line["message"]])
    manager.take_waiting()
    for _ in range(5):
        tbwatch.until_scanned()
    assert manager.take_waiting() == []
    with pytest.raises(HTTPError, match="503"):
        http_get(tbwatch.url("/healthz"))
    with open(tmp_path / "token", "w") as pipe:
        os.remove(tmp_path / "token")
        pipe.write("token")
    manager.until("WATCHDOG=1")
    assert http_get(tbwatch.url("/healthz")).strip() == "ok"


@pytest.mark.slow
def test_lines_get_priorities_only_when_they_go_to_the_journal(run, logs):
    journal = ("sh", "-c", 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"', "sh")
    arguments = ("--once", "--log-format=console", logs)
    assert run(*arguments, prefix=journal).stderr.startswith("<4>no_event_files  No file under")
    assert run(*arguments, variables={"JOURNAL_STREAM": "1:1"}).stderr[:2].isdigit()


@pytest.mark.slow
def test_a_token_comes_from_the_credential_of_its_name(run, serve, logs, tmp_path):
    for name in ("TBWATCH_WRITE_TOKEN", "TBWATCH_STATS_TOKEN"):
        write(tmp_path / "credentials" / name, b"s3cret\n")
    credentials = {"CREDENTIALS_DIRECTORY": str(tmp_path / "credentials")}
    api = serve(variables=credentials)
    write(logs / A, log(1, 2))
    assert api.post({"version": 1, "batches": []}).status == 401
    assert run("--once", f"--sink=stats:{api.url}", logs, variables=credentials).status == 0


@pytest.mark.slow
def test_a_final_drain_delivers_the_points_behind_damage_that_has_not_settled(daemon, logs, tmp_path):
    tbwatch = daemon("--final-drain", "--drain-timeout=6", "--settle=1h", logs)
    write(logs / A, log(1, 1) + flipped(scalars(2, 2)) + scalars(3, 3))
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["damage_skipped"])
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "tbwatch.db")) == [1, 3]


@pytest.mark.slow
def test_as_pid_1_it_delivers_the_last_flush_on_sigterm(launch, tmp_path):
    unshare = [need(shutil.which("unshare"), "unshare"), "--pid", "--fork", "--kill-child"]
    need(subprocess.run([*unshare, "true"], capture_output=True).returncode == 0, "the right to unshare")
    tbwatch = launch("--listen=127.0.0.1:0", "--interval=1h", "--rescan=1h", "logs", prefix=unshare)
    tbwatch.until_logged("ready")
    pid = int(Path(f"/proc/{tbwatch.process.pid}/task/{tbwatch.process.pid}/children").read_text())
    assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
    write(tmp_path / "logs" / A, log(1, 2))
    append(tmp_path / "logs" / A, scalars(3, 4))
    os.kill(pid, signal.SIGTERM)
    assert (tbwatch.wait().status, len(sqlite_rows(tmp_path / "tbwatch.db"))) == (0, 4)
