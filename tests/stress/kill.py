"""`kill -9` at random moments under live trainers. One daemon feeds every sink, so each round serves all."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

from tests.stress.sinks import (
    configure,
    faults_of,
    faults_of_gauges,
    sinks_in_files,
    sinks_on_servers,
    until_caught_up,
)
from tests.stress.trainers import Trainers
from tests.support.outputs import query
from tests.support.process import Tbwatch

_IN_THE_START = 0.2  # This share of the kills comes before the daemon is ready, or soon after.
_PROGRESS = """
SELECT kind, sum(byte_offset) AS bytes
FROM sinks JOIN feeds ON sink = sinks.id JOIN cursors ON feed = feeds.id GROUP BY kind
"""


def run(directory, rounds, rng):
    with ExitStack() as servers:
        sinks = sinks_in_files(directory) + sinks_on_servers(directory, servers)
        return _kill(directory, sinks, rounds, rng, longest_life=1.2, steps_per_second=60)


def run_files(directory, rounds, rng):
    """Only the sinks that need no server. They are quick, so they get more points and shorter lives."""
    return _kill(directory, sinks_in_files(directory), rounds, rng, longest_life=0.3, steps_per_second=500)


def _kill(directory, sinks, rounds, rng, longest_life, steps_per_second):
    arguments = configure(directory, sinks, interval="10ms", rescan="200ms")
    trainers = Trainers(directory / "logs", random.Random(rng.random()), steps_per_second)
    for name in ("a", "b", "sweep/c"):
        trainers.begin(name)
    faults, start_takes, progress, advances = [], None, {}, Counter()
    for _ in range(rounds):
        trainers.step()  # While it is down.
        began, daemon = time.monotonic(), Tbwatch(arguments, directory)
        try:
            if start_takes and rng.random() < _IN_THE_START:
                time.sleep(start_takes * rng.uniform(0.5, 1))
            else:
                daemon.until_logged("ready")
                start_takes = time.monotonic() - began
                trainers.running.set()
                time.sleep(rng.uniform(0, longest_life))
        finally:
            daemon.stop(signal.SIGKILL)
            trainers.running.clear()
        if daemon.status != -signal.SIGKILL or "sink_failing" in daemon.problems():
            faults.append(f"a start did not recover by itself:\n{daemon.stderr}")
        before, progress = (
            progress,
            {r["kind"]: r["bytes"] for r in query(directory / ".tbwatch/state.db", _PROGRESS)},
        )
        advances.update(kind for kind in progress if progress[kind] != before.get(kind))
    trainers.finish()
    print(f"{len(trainers.written):,} points were written. Rounds in which a cursor moved: {dict(advances)}")
    daemon = Tbwatch(arguments, directory)
    try:
        until_caught_up(daemon)
        faults += faults_of_gauges(daemon, trainers.written)
    finally:
        daemon.stop()
    return faults + faults_of(sinks, trainers.written)
