"""Live runs: tbwatch's CPU beside a bare loop's on the same files, and the delay from a flush to its row."""

import itertools
import os
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Daemon, Watcher
from bench.data import FILE_NAME, TAGS, header
from bench.inputs import SCALARS, shared_logs
from bench.measure import percentile, require, scaled, verdicts
from bench.observer import Observer, Sighting
from bench.stored import count_stored, require_stored
from bench.trainer import Flush, Trainer
from bench.versions import PEER, THIS, Version

RUNS, WRITES_PER_SECOND = 100, 1000
SECONDS, WARM_UP_SECONDS = max(2, scaled(30)), 3  # One rescan period.
QUIET_FILES, QUIET_SECONDS = 300, scaled(120)
PATIENCE = 600
PAUSE = 0.004  # Between looks. Waking costs more than the writes and the look together.
DELAY_TARGET, BACKFILL_TARGET, QUIET_TARGET, DISK_TARGET = 0.25, 1.0, 1.2, 4


class Load(NamedTuple):
    title: str
    cpu_target: float | None  # Times the loop's.
    more_sinks: Sequence[str] = ()
    declared: int = 0  # Further tags of each run, which it declared at its start.
    warm_up: float = WARM_UP_SECONDS
    seconds: float = SECONDS
    variables: Mapping[str, str] = {}


LOADS = {
    "sqlite": Load("sqlite", 3),
    "defaults": Load("sqlite and prometheus", 4, ["prometheus"]),
    "declared": Load("both, 500 declared tags", 4, ["prometheus"], declared=500),
    "same-interval": Load("sqlite, looking every 100 ms", None, variables={"TBWATCH_INTERVAL": "100ms"}),
    # The store merges about every 400,000 points, and this is one such period.
    "merges": Load("sqlite, with its merges", 3, warm_up=max(2, scaled(100)), seconds=max(3, scaled(400))),
}
CASES = (*LOADS, "backfill", "quiet")


class Usage(NamedTuple):
    cpu: float
    disk_bytes: float

    @classmethod
    def of(cls, process: Daemon) -> "Usage":
        return cls(process.cpu(), process.io("write_bytes"))

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(self.cpu - earlier.cpu, self.disk_bytes - earlier.disk_bytes)


class Window(NamedTuple):
    sightings: list[Sighting]
    writes: int
    seconds: float
    tbwatch: Usage
    loop: Usage

    def of(self, run_prefix: str) -> "Window":
        return self._replace(sightings=[s for s in self.sightings if s.flush.run.startswith(run_prefix)])

    def delay(self, percent: int) -> float:
        return percentile([sighting.delay for sighting in self.sightings], percent)


class Stage:
    """tbwatch, the loop, the trainers and the observer. The last two share a thread, to spare the cores."""

    def __init__(self, watcher: Watcher, loop: Daemon, observer: Observer, trainers: list[Trainer]) -> None:
        self.watcher, self.observer, self.sleepers = watcher, observer, trainers[RUNS:]
        self._loop, self._turns = loop, itertools.cycle(trainers[:RUNS])

    def train(self, goes_on: Callable[[float], bool], *, observed: bool = True) -> Window:
        """Writes while `goes_on`, which is given the seconds so far, and then awaits every observed row."""
        self.observer.sightings = []
        began, tbwatch, loop = time.monotonic(), Usage.of(self.watcher), Usage.of(self._loop)
        writes = 0
        while goes_on(elapsed := time.monotonic() - began):
            require(elapsed < PATIENCE, f"The case did not end within {PATIENCE} s")
            while writes <= elapsed * WRITES_PER_SECOND:
                flush = next(self._turns).flush_scalar()
                if observed:
                    self.observer.expect(flush)
                writes += 1
            self.observer.look()
            time.sleep(PAUSE)
        used = Usage.of(self.watcher).since(tbwatch), Usage.of(self._loop).since(loop)
        self.await_rows()
        return Window(self.observer.sightings, writes, elapsed, *used)

    def await_rows(self) -> None:
        def all_seen() -> bool:
            self.observer.look()
            return not self.observer.awaits()

        self.watcher.wait_until(all_seen, "every row", pause=PAUSE)

    def warm_up(self, seconds: float = WARM_UP_SECONDS) -> None:
        self.train(lambda elapsed: elapsed < seconds, observed=False)


def show_heading() -> None:
    cpu = f"{'of a core':>10}{'µs a point':>12}{'the loop':>10}{'times':>7}"
    print(f"\n{'':32}{'writes/s':>9}{cpu}{'p50 ms':>8}{'p99 ms':>8}{'worst':>7}{'error':>7}", flush=True)


def run(scratch: Path, cases: Sequence[str]) -> bool:
    show_heading()
    claims = []
    for case in cases:
        if case in LOADS:
            claims += _beside_loop(scratch / case, LOADS[case])
        elif case == "backfill":
            window = _during_backfill(scratch / case, shared_logs(scratch))
            claims.append(_delay_claim("While a backfill runs", window, BACKFILL_TARGET))
        else:
            claims.append(_delay_claim("After two quiet minutes", _after_quiet(scratch / case), QUIET_TARGET))
    return verdicts(claims)


@contextmanager
def _staged(
    scratch: Path,
    load: Load = LOADS["sqlite"],
    version: Version = THIS,
    *,
    sleepers: int = 0,
    backlog: int = 0,
) -> Iterator[Stage]:
    logs, database, loops = scratch / "logs", scratch / "out.db", scratch / "loop.db"
    with ExitStack() as stack:
        names = [f"live{n}" for n in range(RUNS)] + [f"quiet{n}" for n in range(sleepers)]
        trainers = [
            stack.enter_context(closing(Trainer(logs, name, n, load.declared)))
            for n, name in enumerate(names)
        ]
        # Else the store would meet the series tag by tag, and those of one commit would share its pages.
        for trainer in trainers[:RUNS] * len(TAGS):
            trainer.flush_scalar()
        watcher = Watcher(
            logs, scratch, f"sqlite:{database}", *load.more_sinks, variables=load.variables, version=version
        )
        stack.callback(watcher.close)
        loop = Daemon([sys.executable, "-m", "bench.loop", str(logs), str(loops)], scratch / "loop.log")
        stack.callback(loop.close)

        def await_all(more: int) -> int:
            written = sum(trainer.scalars for trainer in trainers)
            loop.wait_until(lambda: count_stored("sqlite", loops) == written, "the loop's rows")
            watcher.await_delivered(written + more, "sqlite", *load.more_sinks)
            return written + more

        watcher.await_ready()
        loop.wait_until(lambda: "ready" in loop.output(), "the loop")
        await_all(0)
        yield Stage(watcher, loop, stack.enter_context(closing(Observer(database))), trainers)
        expected = await_all(backlog)
    require_stored("sqlite", database, expected)


def measure_load(scratch: Path, load: Load, version: Version, title: str) -> Window:
    with _staged(scratch / version.name, load, version) as stage:
        stage.warm_up(load.warm_up)
        # A peer may have tables that the observer does not know.
        return _show(title, stage.train(lambda elapsed: elapsed < load.seconds, observed=version == THIS))


def _beside_loop(scratch: Path, load: Load) -> list[tuple[str, bool]]:
    window = measure_load(scratch, load, THIS, load.title)
    if PEER and load is not LOADS["merges"]:
        measure_load(scratch, load, PEER, "  the peer")
    if load.cpu_target is None:
        return []
    times = window.tbwatch.cpu / window.loop.cpu
    cheap = f"With {load.title}, the CPU is {times:.2f} times the loop's; target at most {load.cpu_target}"
    claims = [(cheap, times <= load.cpu_target), _delay_claim(f"With {load.title}", window, DELAY_TARGET)]
    if load is LOADS["merges"]:
        require(
            window.loop.disk_bytes > 0, f"Linux counts no writes in {scratch}. Set TMPDIR to a real disk."
        )
        ours, loops = (usage.disk_bytes / window.writes for usage in (window.tbwatch, window.loop))
        few = f"A point writes {ours:.0f} bytes to the disk, {ours / loops:.2f} times the loop's {loops:.0f}"
        claims.append((f"{few}; target at most {DISK_TARGET}", ours <= DISK_TARGET * loops))
    return claims


def _during_backfill(scratch: Path, backlog: Path) -> Window:
    """Finished runs are moved into the log directory. Only what is written while they are stored counts."""
    runs = os.listdir(backlog)
    for name in runs:
        (scratch / "old" / name).mkdir(parents=True)
        os.link(backlog / name / FILE_NAME, scratch / "old" / name / FILE_NAME)
    ends = _first_and_last_record(backlog / runs[0] / FILE_NAME)
    with _staged(scratch, backlog=SCALARS) as stage:
        stage.warm_up()
        for name, (tag, byte_offset) in itertools.product(runs, ends):
            stage.observer.expect(Flush(f"old/{name}", tag, byte_offset, time.monotonic()))
        (scratch / "old").rename(scratch / "logs" / "old")
        window = stage.train(lambda _: stage.observer.awaits("old/"))
    began = window.of("old/").sightings[0].at
    window = window._replace(sightings=[sighting for sighting in window.sightings if sighting.at >= began])
    return _show(f"sqlite, a backfill of {SCALARS:,}", window.of("live"))


def _first_and_last_record(path: Path) -> list[tuple[str, int]]:
    """The tag and offset of each."""
    with open(path, "rb") as file:
        start = file.seek(-100, os.SEEK_END)
        tail = file.read()
    # A record begins with the length of its payload, which 16 more bytes frame.
    last = next(
        at for at in range(len(tail)) if int.from_bytes(tail[at : at + 8], "little") == len(tail) - at - 16
    )
    return [(TAGS[0], len(header())), (TAGS[-1], start + last)]


def _after_quiet(scratch: Path) -> Window:
    """Each quiet file is written once, at a random moment, while the live runs go on."""
    with _staged(scratch, sleepers=QUIET_FILES) as stage:
        for sleeper in stage.sleepers:  # So that tbwatch itself sees each fall quiet.
            stage.observer.expect(sleeper.flush_scalar())
        stage.await_rows()
        stage.warm_up(QUIET_SECONDS)
        moments = random.Random(0)
        times = sorted(moments.uniform(0, SECONDS / 3) for _ in stage.sleepers)
        due = deque(zip(times, stage.sleepers, strict=True))

        def wake_sleepers(elapsed: float) -> bool:
            while due and due[0][0] <= elapsed:
                stage.observer.expect(due.popleft()[1].flush_scalar())
            return bool(due) or stage.observer.awaits("quiet")

        return _show(f"sqlite, files quiet for {QUIET_SECONDS} s", stage.train(wake_sleepers).of("quiet"))


def _show(name: str, window: Window) -> Window:
    ours, loops = (1e6 * usage.cpu / window.writes for usage in (window.tbwatch, window.loop))
    line = f"{name:32}{window.writes / window.seconds:9,.0f}{window.tbwatch.cpu / window.seconds:10.1%}"
    line += f"{ours:12.0f}{loops:10.0f}{ours / loops:7.2f}"
    if window.sightings:
        p50, p99, worst = (1000 * window.delay(percent) for percent in (50, 99, 100))
        error = 1000 * percentile([sighting.error for sighting in window.sightings], 99)
        line += f"{p50:8.0f}{p99:8.0f}{worst:7.0f}{error:7.1f}"
    print(line, flush=True)
    return window


def _delay_claim(case: str, window: Window, target: float) -> tuple[str, bool]:
    p99 = window.delay(99)
    return f"{case}, p99 is {1000 * p99:.0f} ms; target at most {1000 * target:.0f}", p99 <= target
