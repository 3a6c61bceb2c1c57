"""What a watcher of live runs writes to the disk for SQLite and its state, against a bare loop."""

import itertools
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Daemon, Watcher
from bench.data import TAGS
from bench.database.compare import ratios, show, show_heading
from bench.database.stores import SqliteStore
from bench.live import PAUSE, RUNS, WRITES_PER_SECOND, Stage
from bench.measure import percentile, require, scaled, verdict
from bench.observer import Observer
from bench.trainer import Trainer
from bench.versions import PEER, PYTHON_OPTIONS, THIS, Version

# The store merges about every 400,000 points, and the window is one such period.
WARM_UP_SECONDS, SECONDS = max(2, scaled(100)), max(3, scaled(400))
PEER_WARM_UP_SECONDS, PEER_SECONDS = max(2, scaled(5)), max(3, scaled(30))
FIELDS = ("write_bytes", "wchar")
TARGET = 4


class Reading(NamedTuple):
    points: int
    written: dict[str, int]  # By field of /proc/PID/io.

    def per_point(self, field: str, since: "Reading") -> float:
        return (self.written[field] - since.written[field]) / (self.points - since.points)


class Rig(NamedTuple):
    """A watcher with its trainers, and the bare loop beside it."""

    store: SqliteStore
    watcher: Watcher
    trainers: Sequence[Trainer]
    loop: Daemon

    def points(self) -> int:
        return sum(trainer.scalars for trainer in self.trainers)

    def read(self) -> dict[str, Reading]:
        self.loop.require_alive()
        with closing(sqlite3.connect(self.store.directory / "loop.db")) as db:
            (appended,) = db.execute("SELECT count(*) FROM points").fetchone()
        return {
            name: Reading(points, {field: process.io(field) for field in FIELDS})
            for name, process, points in (
                ("tbwatch", self.watcher, self.points()),
                ("loop", self.loop, appended),
            )
        }


Window = tuple[dict[str, Reading], dict[str, Reading]]


def run(scratch: Path) -> bool:
    window, delays = _this(scratch)
    windows = {THIS: window, **({PEER: _peer(scratch, PEER)} if PEER else {})}
    show_heading(f"SQLite: {WRITES_PER_SECOND:,} live points a second, bytes a point")
    times = {}
    for field in FIELDS:
        tbwatch, loop = (
            {each: after[name].per_point(field, before[name]) for each, (before, after) in windows.items()}
            for name in ("tbwatch", "loop")
        )
        require(all(loop.values()), f"Linux counts no {field} in {scratch}. Set TMPDIR to a real disk.")
        times[field] = ratios(tbwatch, loop)
        show(f"{field} of tbwatch", tbwatch, 0)
        show("  of the bare loop", loop, 0)
        show("  times the loop's", times[field], 2)
    p50, p99, worst = (1000 * percentile(delays, percent) for percent in (50, 99, 100))
    print(
        f"\nFlush to row, {len(delays):,} samples: p50 {p50:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms."
    )
    found = times["write_bytes"][THIS]
    claim = f"Over {SECONDS} s, the disk's writes are {found:.2f} times the loop's; target at most {TARGET}"
    return verdict(claim, found <= TARGET)


def _this(scratch: Path) -> tuple[Window, list[float]]:
    with _rigged(scratch, THIS, steps=1) as rig, closing(Observer(Path(rig.store.target))) as observer:
        stage = Stage(rig.watcher, observer, rig.trainers)
        stage.train(lambda elapsed: elapsed < WARM_UP_SECONDS)
        before = rig.read()
        sightings = stage.train(lambda elapsed: elapsed < SECONDS).sightings
        return (before, rig.read()), [sighting.delay for sighting in sightings]


def _peer(scratch: Path, peer: Version) -> Window:
    """Its warm-up is mostly a backfill: a store so young that its series share pages would write less."""
    with _rigged(scratch, peer, steps=WARM_UP_SECONDS * WRITES_PER_SECOND // (RUNS * len(TAGS))) as rig:
        _train_unobserved(rig, PEER_WARM_UP_SECONDS)
        before = rig.read()
        _train_unobserved(rig, PEER_SECONDS)
        return before, rig.read()


def _train_unobserved(rig: Rig, seconds: float) -> None:
    """As `Stage.train`, whose observer knows only this version's tables."""
    turns, began, writes = itertools.cycle(rig.trainers), time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        while writes <= elapsed * WRITES_PER_SECOND:
            next(turns).flush_scalar()
            writes += 1
        time.sleep(PAUSE)
    _await_delivery(rig)


def _await_delivery(rig: Rig) -> None:
    rig.watcher.wait_until(lambda: rig.watcher.delivered("sqlite") >= rig.points(), "every point")


@contextmanager
def _rigged(scratch: Path, version: Version, steps: int) -> Iterator[Rig]:
    """Each run has written `steps` whole steps before the watcher starts.

    Else the store would meet the series tag by tag, and those of one commit would lie side by side in it.
    """
    with closing(SqliteStore(scratch, version)) as store:
        home = store.directory
        with ExitStack() as stack:
            trainers = [
                stack.enter_context(closing(Trainer(home / "logs", f"live{n}", n))) for n in range(RUNS)
            ]
            for trainer in trainers * steps * len(TAGS):
                trainer.flush_scalar()
            watcher = Watcher(
                home / "logs", home, store.sink, variables=version.variables, python_options=PYTHON_OPTIONS
            )
            stack.callback(watcher.close)
            loop = Daemon(
                [sys.executable, "-m", "bench.database.appender", f"{home}/loop.db"], home / "loop.log"
            )
            stack.callback(loop.close)
            loop.wait_until(lambda: "ready" in loop.output(), "the bare loop")
            watcher.await_ready()
            _await_delivery(rig := Rig(store, watcher, trainers, loop))
            yield rig
        store.require_points(rig.points())
