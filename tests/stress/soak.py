"""One daemon for a long time, while runs begin, end and are deleted. What it holds must stay flat."""

import os
import random
import re
import shutil
import statistics
import time
from pathlib import Path

from tests.stress.sinks import configure, faults_of, sinks_in_files, until_caught_up
from tests.stress.trainers import Trainers
from tests.support.outputs import query
from tests.support.process import Tbwatch

_NEW_RUN_EVERY = 0.5
_LIVE, _KEPT = 10, 40  # Runs that are written, and that are on disk.
_EXPIRY = "15s"
# By how much the median of the last quarter may pass that of the second. The first is the warm-up.
_FLAT_WITHIN = {"MB": 2, "threads": 0, "descriptors": 1, "state kB": 16}


def run(directory, seconds, rng):
    sinks = sinks_in_files(directory, parquet_every="10s")
    arguments = configure(directory, sinks, {"expire_after": _EXPIRY}, forget_after=_EXPIRY, rescan="3s")
    trainers = Trainers(directory / "logs", random.Random(rng.random()), steps_per_second=10)
    trainers.begin("0")
    trainers.running.set()
    daemon, samples, number = Tbwatch(arguments, directory), [], 0
    try:
        daemon.until_logged("ready")
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            trainers.begin(str(number := number + 1))
            if number >= _LIVE:
                trainers.end(str(number - _LIVE))
            if number >= _KEPT:
                shutil.rmtree(directory / "logs" / str(number - _KEPT))
            if number % 5 == 0:
                samples.append(_sample(daemon, directory / ".tbwatch"))
            time.sleep(_NEW_RUN_EVERY)
        trainers.finish()
        until_caught_up(daemon)
    finally:
        daemon.stop()
    print(f"{number:,} runs came and went. The median of each quarter:")
    faults = [f"the log has a {event}" for event in set(daemon.problems())]
    for name in samples[0]:
        edges = [len(samples) * quarter // 4 for quarter in range(5)]
        quarters = [statistics.median(s[name] for s in samples[edges[n] : edges[n + 1]]) for n in range(4)]
        print(f"{name:18}", *(f"{each:8.1f}" for each in quarters))
        if name in _FLAT_WITHIN and quarters[3] > quarters[1] + _FLAT_WITHIN[name]:
            faults.append(f"{name} grew from {quarters[1]:.1f} to {quarters[3]:.1f}")
    return faults + faults_of(sinks, trainers.written)


def _sample(daemon, state):
    def kilobytes(*paths):
        size = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size"
        return sum(query(path, size)[0]["bytes"] for path in paths) / 1000

    process = f"/proc/{daemon.process.pid}"
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(process, "status").read_text()))
    sample = {
        "MB": int(status["VmRSS"]) * 1024 / 1e6,
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(f"{process}/fd")),
        "state kB": kilobytes(state / "state.db", state / "prometheus.db"),
        "Parquet index kB": kilobytes(*state.glob("parquet-*.db")),  # It grows with the output, by design.
    }
    assert daemon.metric("tbwatch_sink_up") == 5, daemon.stderr  # A scrape, as Prometheus would make.
    return sample
