"""A real file system that fills and is freed under live trainers: the sinks' disk, the state's, and both."""

import errno
import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.stress.sinks import configure, faults_of, faults_of_gauges, sinks_in_files, until_caught_up
from tests.stress.trainers import Trainers
from tests.support.process import Tbwatch

_CASES = {"the sinks": (True, False), "the state": (False, True), "both": (True, True)}


def run(directory, cycles, rng):
    faults = []
    for case, (holds_sinks, holds_state) in _CASES.items():
        print(f"A disk with {case}:")
        (home := directory / case).mkdir()
        with _small_disk(home / "small") as (enter, disk):
            inside = home / "small"
            sinks = sinks_in_files(inside if holds_sinks else home)
            state = (inside if holds_state else home) / "state"
            arguments = configure(home, sinks, state=str(state), interval="20ms", rescan="200ms")
            # A sink that cannot commit is failing too. The gauges are kept in the state.
            failing = {sink.kind for sink in sinks} | ({"prometheus"} if holds_state else set())
            trainers = Trainers(home / "logs", random.Random(rng.random()), steps_per_second=200)
            trainers.begin("a")
            trainers.begin("b")
            trainers.running.set()
            for cycle in range(1, cycles + 1):
                # Anew for each cycle, since SQLite needs no space while it reuses its log.
                daemon = Tbwatch(arguments, home, prefix=enter)
                try:
                    faults += _fill_and_free(daemon, disk, failing)
                    if cycle == cycles:
                        trainers.finish()
                        until_caught_up(daemon)
                        faults += faults_of_gauges(daemon, trainers.written)
                finally:
                    daemon.stop()
                faults += [f"a drain failed:\n{daemon.stderr}"] if daemon.status else []
            subprocess.run(["cp", "-a", f"{disk}/.", inside], check=True)  # To where the readers look.
            faults += faults_of(sinks, trainers.written)
    return faults


def _fill_and_free(daemon, disk, sinks):
    def named(event):
        return {line["sink"] for line in daemon.logs(event)}

    daemon.until(lambda: all(daemon.metric("tbwatch_points_delivered_total", sink=sink) for sink in sinks))
    daemon.until(lambda: _top_up(disk / "filler") and named("sink_failing") >= sinks)
    os.remove(disk / "filler")
    daemon.until(lambda: all(daemon.metric("tbwatch_sink_up", sink=sink) for sink in sinks))
    unclear = [line for line in daemon.logs("sink_failing") if "space" not in line["message"]]
    return [f"a message does not name the cause: {line}" for line in unclear]


def _top_up(path):
    with open(path, "ab", buffering=0) as filler:
        try:
            while filler.write(bytes(1 << 20)):
                pass
        except OSError as error:
            return error.errno == errno.ENOSPC


@contextmanager
def _small_disk(path):
    """A tmpfs in a mount namespace that ends with us: the command to enter that, and a path from here."""
    path.mkdir()
    as_root = ["--map-root-user"] if os.geteuid() else []
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", *as_root, "--mount", "sh", "-c", script, path], **pipes) as holder:
        assert holder.stdout.readline(), "This part needs root, or else user namespaces."
        as_user = ["--user", "--preserve-credentials"] if as_root else []
        yield (
            ["nsenter", f"--target={holder.pid}", "--mount", *as_user],
            Path(f"/proc/{holder.pid}/root{path}"),
        )
