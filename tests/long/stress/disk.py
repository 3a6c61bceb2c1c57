"""A real file system that fills and is freed under live trainers: the sinks' disk, the state's, and both.

It is a tmpfs in a mount namespace of its own. That needs Linux, util-linux, and root or user namespaces.
"""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.long.stress.checks import faults_of_gauges, faults_of_rows
from tests.long.stress.daemon import configure, until_caught_up
from tests.long.stress.sinks import in_files
from tests.long.stress.trainers import Trainers
from tests.support.process import NEWS, Tbwatch

# SQLite needs no space while it reuses its log, so not every filling stops every sink.
_LONGEST_FILLING = 4


class _Case(NamedTuple):
    name: str
    holds_sinks: bool
    holds_state: bool
    is_killed: bool = False


_CASES = (
    _Case("sinks", True, False),
    _Case("state", False, True),
    _Case("both", True, True),
    _Case("sinks, killed while full", True, False, is_killed=True),
    _Case("both, killed while full", True, True, is_killed=True),
)


def run(directory, fillings, rng):
    faults = []
    for number, case in enumerate(_CASES):
        print(f"\nOn the small disk: {case.name}.")
        with _small_disk(directory / str(number) / "small") as disk:
            found = _run(case, directory / str(number), disk, fillings, rng)
        faults += [f"{case.name}: {fault}" for fault in found]
    return faults


def _run(case, home, disk, fillings, rng):
    sinks = in_files(disk.path if case.holds_sinks else home)
    state = (disk.path if case.holds_state else home) / "state"
    arguments = configure(home, sinks, state=str(state), interval="20ms", rescan="200ms")
    # A sink that cannot commit is failing too, and the gauges are kept in the state.
    exposed = {sink.kind for sink in sinks} | ({"prometheus"} if case.holds_state else set())
    daemons, faults = [], []

    def start():
        daemons.append(Tbwatch(arguments, home, prefix=disk.enter))
        running.callback(daemons[-1].process.kill)
        return daemons[-1]

    with ExitStack() as running:
        trainers = Trainers(home / "logs", random.Random(rng.random()), 100, ["a", "b"])
        running.enter_context(closing(trainers))
        daemon = start()
        for filling in range(fillings):
            _until_delivering(daemon)
            time.sleep(rng.uniform(0, 0.3))
            disk.fill(spare=4096 * rng.randrange(8))  # So that a write finds room for only a part of it.
            trainers.begin(f"new/{filling}")
            _keep_full(disk, daemon, exposed)
            if case.is_killed:
                daemon.stop(signal.SIGKILL)
                disk.fill()
                daemon = start()
                _until_ready_or_ended(daemon)
            disk.free()
            if case.is_killed and daemon.process.poll() is not None:
                if not (case.holds_state and daemon.wait().status == 1 and "space" in daemon.stderr):
                    faults.append(f"a start on the full disk ended badly:\n{daemon.stderr}")
                daemon = start()  # As a supervisor would.
        _until_delivering(daemon)
        trainers.close()
        until_caught_up(daemon)
        faults += faults_of_gauges(daemon, trainers.written)
        if daemon.stop().status:
            faults.append(f"the drain failed:\n{daemon.stderr}")
    disk.copy_out()
    faults += _faults_of_logs(daemons, exposed)
    return faults + faults_of_rows(sinks, trainers.written, may_repeat=case.is_killed)


def _until_ready_or_ended(daemon):
    daemon.until(lambda: daemon.logs("ready") or daemon.process.poll() is not None)


def _until_delivering(daemon):
    def delivered():
        return {each.labels["sink"]: each.value for each in daemon.samples("tbwatch_points_delivered_total")}

    before = delivered()
    daemon.until(lambda: not _failing(daemon) and all(n > before[kind] for kind, n in delivered().items()))


def _keep_full(disk, daemon, exposed):
    """A failed write gives its space back, and so does a database that is closed."""
    deadline = time.monotonic() + _LONGEST_FILLING
    while _failing(daemon) < exposed and time.monotonic() < deadline:
        time.sleep(0.2)
        disk.fill()


def _failing(daemon):
    return {each.labels["sink"] for each in daemon.samples("tbwatch_sink_up") if not each.value}


def _faults_of_logs(daemons, exposed):
    problems = [line for daemon in daemons for line in daemon.logs() if line["level"] != "info"]
    problems = [line for line in problems if line["event"] not in NEWS]
    failures = Counter(line["sink"] for line in problems if line["event"] == "sink_failing")
    unready = sum(not daemon.logs("ready") for daemon in daemons)
    print(f"Starts: {len(daemons)}, of which {unready} refused. `sink_failing`: {dict(failures)}")
    faults = [f"{kind} never met the full disk" for kind in exposed - failures.keys()]
    faults += [f"{kind} failed, though its disk had room" for kind in failures.keys() - exposed]
    unclear = {line.get("message", line["event"]) for line in problems if "space" not in str(line)}
    faults += [f"a message does not name the cause: {message}" for message in unclear]
    last = {line["sink"]: line["event"] for line in daemons[-1].logs() if line["event"].startswith("sink_")}
    return faults + [f"{kind} logged no recovery" for kind in last if last[kind] != "sink_recovered"]


class _Disk:
    """`path` is where a command sees it, if that starts with `enter`."""

    def __init__(self, path, holder, options):
        self.path, self.enter = path, ["nsenter", f"--target={holder}", "--mount", *options]
        self._from_here = Path(f"/proc/{holder}/root{path}")

    def fill(self, spare=0):
        with open(self._from_here / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(filler.tell() - spare)

    def free(self):
        (self._from_here / "filler").unlink()

    def copy_out(self):
        """To the same path outside the namespace: SQLite resolves links, and so loses the way in."""
        shutil.copytree(self._from_here, self.path, dirs_exist_ok=True)


@contextmanager
def _small_disk(path):
    """The namespace and its mount end with a process that waits for our pipe to close."""
    path.mkdir(parents=True)
    as_root = ["--map-root-user"] if os.geteuid() else []
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", *as_root, "--mount", "sh", "-c", script, path], **pipes) as holder:
        assert holder.stdout.readline(), "It needs root, or else user namespaces, to mount a tmpfs."
        yield _Disk(path, holder.pid, ["--user", "--preserve-credentials"] if as_root else [])
