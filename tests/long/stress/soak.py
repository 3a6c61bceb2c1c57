"""One daemon for a long time, while runs begin, end and are deleted. What it holds must stay flat."""

import os
import random
import re
import shutil
import statistics
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from tests.long.stress.checks import faults_of_rows
from tests.long.stress.daemon import configure, until_caught_up
from tests.long.stress.sinks import in_files, on_sql_servers
from tests.long.stress.trainers import Trainers
from tests.support.outputs import query
from tests.support.process import Tbwatch

_SHORTEST = 60
_NEW_RUN_EVERY = 0.5
_LIVE, _KEPT = 6, 20  # Runs that are being written, and that are on disk.
_EXPIRY = "5s"
# By how much the median of the last quarter may pass that of the second. The first is the warm-up.
_FLAT_WITHIN = {"resident MB": 2, "own MB": 2, "threads": 0, "descriptors": 1, "series": 15, "state kB": 16}
_LARGEST_WAL_KB = 8000  # SQLite reuses a log from about 4 MB on, unless a reader that never ends holds it.


def run(directory, seconds, rng):
    assert seconds >= _SHORTEST, f"It takes {_SHORTEST} seconds at least for the first runs to expire."
    with ExitStack() as running:
        sinks = in_files(directory, parquet_every="3s") + on_sql_servers(directory, running)
        arguments = configure(directory, sinks, {"expire_after": _EXPIRY}, forget_after=_EXPIRY, rescan="2s")
        trainers = Trainers(directory / "logs", random.Random(rng.random()), 4, ["0"])
        running.enter_context(closing(trainers))
        daemon = Tbwatch(arguments, directory)
        try:
            daemon.until_logged("ready")
            samples = list(_churn(directory, trainers, daemon, seconds))
            trainers.close()
            until_caught_up(daemon)
        finally:
            daemon.stop()
        faults = [f"the log has {event}" for event in set(daemon.problems())]
        faults += [f"the drain ended with {daemon.status}"] if daemon.status else []
        return faults + faults_of_growth(samples) + faults_of_rows(sinks, trainers.written, may_repeat=False)


def faults_of_growth(samples):
    faults, edges = [], [len(samples) * quarter // 4 for quarter in range(5)]
    print("The median of each quarter:")
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        quarters = [statistics.median(values[edges[n] : edges[n + 1]]) for n in range(4)]
        print(f"{name:18}", *(f"{each:8.1f}" for each in quarters))
        if name in _FLAT_WITHIN and quarters[3] > quarters[1] + _FLAT_WITHIN[name]:
            faults.append(f"{name} grew from {quarters[1]:.1f} to {quarters[3]:.1f}")
    if (largest := max(sample["largest WAL kB"] for sample in samples)) > _LARGEST_WAL_KB:
        faults.append(f"a write-ahead log grew to {largest:.0f} kB")
    return faults


def _churn(directory, trainers, daemon, seconds):
    """Yields a sample now and then."""
    end, cpu_before = time.monotonic() + seconds, _cpu_seconds(daemon)
    for number in count(1):
        trainers.begin(str(number))
        if number >= _LIVE:
            trainers.end(str(number - _LIVE))
        if number >= _KEPT:
            shutil.rmtree(directory / "logs" / str(number - _KEPT))
        if number % 5 == 0:
            yield _process_sample(daemon) | _state_sample(directory / ".tbwatch")
        if time.monotonic() > end:
            break
        time.sleep(_NEW_RUN_EVERY)
    share = (_cpu_seconds(daemon) - cpu_before) / seconds
    print(f"{number:,} runs came and went. tbwatch took {share:.0%} of a core.")


def _cpu_seconds(daemon):
    user, system = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _process_sample(daemon):
    assert daemon.process.poll() is None, f"tbwatch has ended:\n{daemon.stderr}"
    process = Path(f"/proc/{daemon.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    return {
        "resident MB": int(status["VmRSS"]) * 1024 / 1e6,
        # Without mapped files, whose pages a kernel may take back, and so hide a leak.
        "own MB": (int(status["RssAnon"]) + int(status["VmSwap"])) * 1024 / 1e6,
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(process / "fd")),
        "series": len(daemon.samples("tensorboard_scalar")),  # Last, since a scrape takes a thread.
    }


def _state_sample(state):
    def kilobytes(path):
        """A database's file lags behind its log, so it is asked for its size."""
        size = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size"
        return (query(path, size)[0]["bytes"] if path.suffix == ".db" else path.stat().st_size) / 1000

    logs, index = set(state.glob("*.db-wal")), set(state.glob("parquet-*.db"))
    return {
        "state kB": sum(map(kilobytes, set(state.iterdir()) - logs - index)),
        "largest WAL kB": max(map(kilobytes, logs)),
        # A copy of the footers of the Parquet files. It grows with that output, and not with the cursors.
        "Parquet index kB": sum(map(kilobytes, index)),
    }
