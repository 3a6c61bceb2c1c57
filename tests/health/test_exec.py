"""`tbwatch exec`. The command is a shell script, and the test writes the logs that bear its id."""

import os
import pty
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from tests.support.jobs import HOST, Log
from tests.support.process import TIMEOUT, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.no_fork]

WAITS = """
import os, time
open("pid", "w").write(f"{os.getpid()} ")
while not os.path.exists("go"): time.sleep(0.01)
"""


class Job:
    """`python` stands for a trainer under the shell. It ends when the file `go` exists."""

    def __init__(self, launch, directory, arguments, before="", after="", status=0):
        directory.mkdir()
        self._directory = directory
        script = f'cd "$0"; {before} "$1" -S -c "$2" & wait $!; {after} exit {status}'
        launch = partial(launch, prefix=("env", "--default-signal"))  # A background job ignores SIGINT.
        self.tbwatch = launch("exec", *arguments, "--", "sh", "-c", script, directory, sys.executable, WAITS)
        self.tbwatch.until(lambda: (directory / "pid").exists() and (directory / "pid").read_text())
        self.pid = int((directory / "pid").read_text())

    def let_end(self):
        (self._directory / "go").touch()

    def end(self):
        self.let_end()
        return self.tbwatch.wait().status

    def until_stored(self, run, reason="It is writing."):
        def has_run():
            with closing(sqlite3.connect(self._directory.parent / "tbwatch.db")) as db:
                return db.execute("SELECT 1 FROM runs WHERE run = ? AND reason = ?", [run, reason]).fetchone()

        self.tbwatch.until_logged("ready")
        self.tbwatch.until(has_run)


@pytest.fixture
def job(launch, logs, hook, tmp_path):
    numbers, started = count(), []

    def job(*more, **keywords):
        arguments = logs, "--notify", hook.url, "--interval=10ms", *more
        started.append(Job(launch, tmp_path / f"job{next(numbers)}", arguments, **keywords))
        return started[-1]

    yield job
    for each in started:
        each.let_end()


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@pytest.mark.parametrize(("status", "event"), [(0, "finished"), (3, "failed")])
def test_the_status_is_passed_on_and_told_after_all_is_delivered(job, logs, hook, tmp_path, status, event):
    running = job(status=status)
    log = Log(logs / "run", running.pid, HOST).log(1, 2)
    running.until_stored("run")
    log.log(3)
    assert running.end() == status
    assert (hook.told(), hook.messages[0]["step"]) == ([(event, "run")], 3)
    assert running.tbwatch.logs("ready")[0]["listen"] == "off"
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        assert db.execute("SELECT state, step, (SELECT count(*) FROM scalars) FROM runs").fetchall() == [
            (event, 3, 3)
        ]


def test_several_share_a_directory_and_each_tells_of_its_own(job, logs, hook, tmp_path):
    good, bad = job(), job(status=1)
    Log(logs / "good", good.pid, HOST).log(1, 2, 3)
    Log(logs / "bad", bad.pid, HOST).log(1, 2, 3)
    for each in (good, bad):
        each.tbwatch.until_logged("caught_up")
    assert (bad.end(), good.end()) == (1, 0)
    assert hook.told() == [("failed", "bad"), ("finished", "good")]
    with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
        assert db.execute("SELECT run, state FROM runs ORDER BY 1").fetchall() == [
            ("bad", "failed"),
            ("good", "finished"),
        ]


def test_a_script_that_goes_on_after_its_trainer_has_the_last_word(job, logs, hook, tmp_path):
    running = job(after="until [ -e ../uploaded ]; do sleep 0.02; done;")
    Log(logs / "run", running.pid, HOST).mark(0).log(1, 2, 3)
    running.until_stored("run")
    running.let_end()
    running.until_stored("run", "Its command is still running.")
    (tmp_path / "uploaded").touch()
    assert (running.end(), hook.told()) == (0, [("finished", "run")])


def test_ranks_with_a_folder_each_fail_once(job, logs, hook):
    running = job(status=1)
    ranks = [Log(logs / f"rank{rank}", 2 + rank, HOST) for rank in range(3)]
    for step in (1, 2, 3):
        for rank in ranks:
            rank.log(step)
    running.end()
    assert hook.told() == [("failed", "rank0")]


def test_a_failure_falls_on_the_last_trial_alone(job, logs, hook, tmp_path):
    running = job(status=1, after="until [ -e ../over ]; do sleep 0.02; done;")
    Log(logs / "trial_0", running.pid, HOST).log(1, 2, 3, every=0)
    running.until_stored("trial_0")
    running.let_end()
    wait_until(lambda: not os.path.exists(f"/proc/{running.pid}"))
    Log(logs / "trial_1", running.pid, HOST, number=1).log(1, every=0)
    (tmp_path / "over").touch()
    running.end()
    assert sorted(hook.told()) == [("ended", "trial_0"), ("failed", "trial_1")]


def test_a_command_that_ends_well_again_and_again_is_no_restart_loop(job, logs, hook):
    for _ in range(4):
        running = job()
        Log(logs / "run", running.pid, HOST).log(1, 2, 3, every=0)
        running.end()
    assert hook.told() == [("finished", "run")] * 4


def test_a_command_that_writes_no_log_is_told_each_time(run, hook):
    for _ in range(2):
        assert run("exec", "missing", "--notify", hook.url, "--", "sh", "-c", "kill -9 $$").status == 137
    assert hook.told() == [("failed", ".")] * 2
    assert "SIGKILL" in hook.messages[0]["text"]


def test_a_command_that_hangs_before_its_first_file_is_told(job, logs, hook):
    running = job("--stall-after=300ms", "--notify-on=silent,finished")
    hook.until(1)
    Log(logs / "late", running.pid, HOST)
    running.end()
    assert (hook.told()[0], hook.told()[-1]) == (("silent", "."), ("finished", "late"))


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1", "RTMIN"])
def test_a_signal_reaches_the_command(job, hook, name):
    running = job(before=f"trap 'touch go; exit 42' {name};")
    running.tbwatch.process.send_signal(signal.Signals[f"SIG{name}"])
    assert running.tbwatch.wait().status == 42
    assert (f"was sent SIG{name}" in hook.messages[0]["text"]) == (name in ("TERM", "INT", "HUP"))


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(tmp_path):
    program = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print(sys.stdin.isatty(), "OPENBLAS_NUM_THREADS" in os.environ, input().upper(), flush=True)
senders = [signal.sigwaitinfo([signal.SIGINT]).si_pid]
os.kill(os.getppid(), signal.SIGUSR1)  # It comes back after any SIGINT that is passed on.
signal.sigwait([signal.SIGUSR1])
sys.exit(7 if senders == [0] and not signal.sigpending() else 1)
"""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    command = [sys.executable, "-m", "tbwatch", "exec", "logs", "--", sys.executable, "-c", program]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["setsid", "--ctty", *command], cwd=tmp_path, env=env, **streams) as process:
        os.close(theirs)
        os.write(ours, b"typed\n")
        shown = b""
        while b"TYPED" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"\x03")
        assert process.wait(TIMEOUT) == 7
    os.close(ours)
    assert b"True False TYPED" in shown


def test_the_command_outlives_a_watcher_that_is_killed(job):
    running = job(status=5)
    running.tbwatch.until_logged("ready")
    os.kill(children_of(running.tbwatch.process.pid)[0], signal.SIGKILL)
    running.tbwatch.until(lambda: "The watcher has stopped" in running.tbwatch.stderr)
    assert running.end() == 5


def test_the_end_is_told_even_if_exec_itself_is_killed(job, logs, hook):
    running = job()
    Log(logs / "run", running.pid, HOST).mark(0).log(1, 2, 3)
    running.until_stored("run")
    running.tbwatch.process.kill()
    running.let_end()
    assert hook.until(1)[0]["event"] == "failed"
    wait_until(lambda: running.tbwatch.logs("stopped"))


def test_a_broken_state_and_sink_cost_the_command_nothing(run, hook, tmp_path):
    (tmp_path / ".tbwatch").mkdir()
    (tmp_path / ".tbwatch" / "state.db").write_bytes(b"not a database" * 100)
    arguments = "--sink=sqlite:/dev/null/x.db", "--drain-timeout=1s", "--notify", hook.url
    tbwatch = run("exec", "logs", *arguments, "--", "sh", "-c", "echo trained")
    assert (tbwatch.status, tbwatch.stdout, hook.told()) == (0, "trained\n", [("finished", ".")])


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["logs", "--notify=nonsense", "--", "touch", "ran"], 2, "URL"),
        (["logs", "--sink=sqllite:x", "--", "touch", "ran"], 2, "sqlite"),
        (["logs", "touch", "ran"], 2, "after --"),
        (["--", "touch", "ran"], 2, "No log directory"),
        (["logs", "--", "no-such-program"], 127, "Cannot run 'no-such-program'"),
    ],
)
def test_a_mistake_is_refused_before_the_command_runs(run, tmp_path, arguments, status, said):
    tbwatch = run("exec", *arguments)
    assert (tbwatch.status, said in tbwatch.stderr, (tmp_path / "ran").exists()) == (status, True, False)
