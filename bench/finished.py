"""What it costs to keep watching finished runs, beside the Rust server. Both are at their defaults."""

import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Daemon, Watcher
from bench.measure import make, require, scaled, verdict
from bench.rust import RustServer
from bench.stored import require_stored

RUNS, TAGS, POINTS = scaled(10_000), 10, 10
SCALARS = RUNS * TAGS * POINTS
RESCAN_SECONDS, PERIODS = 30, 2
CPU_TARGET, MEMORY_TARGET, DESCRIPTORS_TARGET = 1 / 5, 1 / 4, 64
_LISTINGS = 'tbwatch_store_requests_total{op="list",source="bench"}'
_PAUSE = 0.2


class Mark(NamedTuple):
    at: float
    cpu: float


class Meter:
    """Is marked at the same point of each period, so that only whole periods count."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.marks: dict[int, Mark] = {}  # By the number of the period.
        self.megabytes, self.descriptors = 0.0, 0

    def now(self) -> Mark:
        return Mark(time.monotonic(), self._daemon.cpu())

    def sample(self) -> None:
        self.megabytes = max(self.megabytes, self._daemon.megabytes("VmRSS"))
        self.descriptors = max(self.descriptors, self._daemon.descriptors())

    def show(self, name: str) -> float:
        """Returns the share of a core."""
        first, last = min(self.marks), max(self.marks)
        require(last > first, f"{name} did not get through a period")
        seconds = self.marks[last].at - self.marks[first].at
        share = (self.marks[last].cpu - self.marks[first].cpu) / seconds
        held = f"{self.megabytes:8.0f}{self._daemon.megabytes('VmHWM'):9.0f}{self.descriptors:13,}"
        print(f"{name:36}{last - first:8}{seconds:9.1f}{share:11.2%}{held}", flush=True)
        return share


def run(scratch: Path) -> bool:
    logs, database = scratch / "logs", scratch / "out.db"
    make("write_scalars", logs, SCALARS, RUNS, TAGS)
    with (
        closing(RustServer(logs, scratch)) as server,
        closing(Watcher(logs, scratch, f"sqlite:{database}")) as watcher,
    ):
        watcher.await_ready()
        watcher.wait_until(lambda: watcher.delivered("sqlite") >= SCALARS, "tbwatch to load", pause=1)
        server.wait_until(lambda: server.loads() > 0, "the Rust server to load")
        theirs, ours = _idle(server, watcher)
        held = f"{'MB':>8}{'peak MB':>9}{'descriptors':>13}"
        print(f"\n{f'idle on {RUNS:,} finished runs':36}{'periods':>8}{'seconds':>9}{'of a core':>11}{held}")
        their_share = theirs.show("TensorBoard's Rust data server")
        cpu, memory = ours.show("tbwatch to sqlite") / their_share, ours.megabytes / theirs.megabytes
        server.require_loaded(RUNS * TAGS, POINTS - 1)
    require_stored("sqlite", database, SCALARS)
    descriptors = f"It holds {ours.descriptors} descriptors; target at most {DESCRIPTORS_TARGET}"
    return all(
        [
            verdict(
                f"tbwatch takes {cpu:.3f} of the Rust server's CPU; target at most a fifth", cpu <= CPU_TARGET
            ),
            verdict(
                f"It takes {memory:.3f} of its memory; target at most a quarter", memory <= MEMORY_TARGET
            ),
            verdict(descriptors, ours.descriptors <= DESCRIPTORS_TARGET),
        ]
    )


def _idle(server: RustServer, watcher: Watcher) -> tuple[Meter, Meter]:
    """The server is marked just after each reload, and tbwatch just before a rescan."""
    theirs, ours = Meter(server), Meter(watcher)
    loads = server.loads()

    def follow_both() -> None:
        ours.sample()
        if (now_loaded := server.loads()) > loads and now_loaded not in theirs.marks:
            theirs.marks[now_loaded] = theirs.now()
            theirs.sample()

    def mark_next_rescan() -> None:
        before = ours.now()
        listings = watcher.counter(_LISTINGS)

        def has_begun() -> bool:
            nonlocal before
            follow_both()
            now = ours.now()
            if watcher.counter(_LISTINGS) > listings:
                return True
            before = now
            return False

        watcher.wait_until(has_begun, "a rescan", _PAUSE)
        ours.marks[listings] = before

    mark_next_rescan()
    # A scrape costs tbwatch CPU, so there is none until the last period is nearly over.
    nearly_over = time.monotonic() + PERIODS * RESCAN_SECONDS - 1
    while time.monotonic() < nearly_over:
        follow_both()
        time.sleep(_PAUSE)
    mark_next_rescan()
    return theirs, ours
