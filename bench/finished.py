"""What it costs to keep watching runs that write nothing, with every program at its defaults."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Daemon, Watcher
from bench.data import TAGS
from bench.measure import make, scaled, verdict, verdicts
from bench.rust import RustServer
from bench.stored import count_stored, is_judged, require_stored
from bench.versions import THIS, VERSIONS

OLD_RUNS, OLD_POINTS, FRESH_RUNS = scaled(10_000), 10, scaled(20_000)
SECONDS = max(5, scaled(60))  # Two rescans.
CPU_TARGET, MEMORY_TARGET, DESCRIPTORS_TARGET, FRESH_TARGET = 1 / 5, 1 / 4, 64, 0.05


class Held(NamedTuple):
    share: float  # Of a core.
    megabytes: float
    descriptors: int


def run(scratch: Path, cases: Sequence[str]) -> bool:
    met = [CASES[case](scratch / case) for case in cases]
    return all(met)


def _old(scratch: Path) -> bool:
    scalars = OLD_RUNS * len(TAGS) * OLD_POINTS
    make("write_scalars", scratch / "logs", scalars, OLD_RUNS)
    with closing(RustServer(scratch / "logs", scratch)) as server:
        server.wait_until(lambda: server.loads() > 0, "the Rust server to load")
        ours, theirs = _watch(scratch, scalars, f"{OLD_RUNS:,} old runs", "the Rust server", server)
        server.require_loaded(OLD_RUNS * len(TAGS), OLD_POINTS - 1)
    cpu, memory = ours.share / theirs.share, ours.megabytes / theirs.megabytes
    few = f"It holds {ours.descriptors} descriptors; target at most {DESCRIPTORS_TARGET}"
    return verdicts(
        [
            (f"tbwatch takes {cpu:.3f} of the Rust server's CPU; target at most a fifth", cpu <= CPU_TARGET),
            (f"It takes {memory:.3f} of its memory; target at most a quarter", memory <= MEMORY_TARGET),
            (few, ours.descriptors <= DESCRIPTORS_TARGET),
        ]
    )


def _fresh(scratch: Path) -> bool:
    """Beside the bare loop, since the Rust server needs a descriptor for each file."""
    logs, database, scalars = scratch / "logs", scratch / "loop.db", FRESH_RUNS * len(TAGS)
    make("write_scalars", logs, scalars, FRESH_RUNS)
    make("make_fresh", logs)
    command = [sys.executable, "-m", "bench.loop", str(logs), str(database)]
    with closing(Daemon(command, scratch / "loop.log")) as loop:
        loop.wait_until(lambda: "ready" in loop.output() and count_stored("sqlite", database) > 0, "the loop")
        ours, theirs = _watch(scratch, scalars, f"{FRESH_RUNS:,} fresh runs", "the bare loop", loop)
    cheap = f"tbwatch takes {ours.share:.1%} of a core, {ours.share / theirs.share:.2f} of the loop's CPU"
    return verdict(f"{cheap}; target at most {FRESH_TARGET:.0%}", ours.share <= FRESH_TARGET)


def _watch(scratch: Path, scalars: int, title: str, other_name: str, other: Daemon) -> tuple[Held, Held]:
    """Of tbwatch and of the other, from when all have loaded."""
    with ExitStack() as stack:
        watchers = {}
        for version in VERSIONS:
            home = scratch / version.name
            watcher = Watcher(scratch / "logs", home, f"sqlite:{home}/out.db", version=version)
            watchers[version.name] = stack.enter_context(closing(watcher))
        for watcher in watchers.values():
            watcher.await_ready()
            watcher.await_delivered(scalars, "sqlite", pause=1)
        ours = watchers[THIS.name]
        ours.wait_until(lambda: is_judged(scratch / THIS.name / "out.db"), "every run's state", pause=3)
        held = _idle({other_name: other, **watchers})
    require_stored("sqlite", scratch / THIS.name / "out.db", scalars)
    print(f"\n{f'idle on {title}':36}{'of a core':>11}{'MB':>8}{'descriptors':>13}")
    for name, (share, megabytes, descriptors) in held.items():
        print(f"{name:36}{share:11.2%}{megabytes:8.0f}{descriptors:13,}", flush=True)
    return held[THIS.name], held[other_name]


def _idle(daemons: Mapping[str, Daemon]) -> dict[str, Held]:
    began, cpu = time.monotonic(), {name: daemon.cpu() for name, daemon in daemons.items()}
    megabytes, descriptors = dict.fromkeys(daemons, 0.0), dict.fromkeys(daemons, 0)
    while (seconds := time.monotonic() - began) < SECONDS:
        for name, daemon in daemons.items():
            daemon.require_alive()
            megabytes[name] = max(megabytes[name], daemon.megabytes("VmRSS"))
            descriptors[name] = max(descriptors[name], daemon.descriptors())
        time.sleep(0.2)
    return {
        name: Held((daemon.cpu() - cpu[name]) / seconds, megabytes[name], descriptors[name])
        for name, daemon in daemons.items()
    }


CASES = {"old": _old, "fresh": _fresh}
