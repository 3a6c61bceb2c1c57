"""From a trainer's flush to the row in SQLite.

For profiling, `python -m bench.live SECONDS [PYTHON_OPTION...]` runs the plain case alone.
"""

import itertools
import os
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Watcher
from bench.data import FILE_NAME, TAGS, header
from bench.environment import prepared_scratch
from bench.inputs import SCALARS, shared_logs
from bench.measure import percentile, require, scaled, verdict
from bench.observer import Observer, Sighting
from bench.stored import require_stored
from bench.trainer import Flush, Trainer

RUNS, WRITES_PER_SECOND = 100, 1000
SECONDS = max(2, scaled(30))  # One rescan period.
QUIET_FILES, QUIET_SECONDS = 300, scaled(120)
WARM_UP_SECONDS, PATIENCE = 2, 600
PAUSE = 0.004  # Between looks. Waking costs more than the writes and the look together.
PLAIN_TARGET, BACKFILL_TARGET, QUIET_TARGET, CORE_TARGET = 0.25, 1.0, 1.2, 0.05


class Window(NamedTuple):
    sightings: list[Sighting]
    rate: float  # Writes a second.
    tbwatch_share: float  # Of a core.
    own_share: float

    def of(self, run_prefix: str) -> "Window":
        return self._replace(sightings=[s for s in self.sightings if s.flush.run.startswith(run_prefix)])


class Stage:
    """A tbwatch, its trainers and the observer. The last two share one thread, to leave the cores free."""

    def __init__(self, watcher: Watcher, observer: Observer, trainers: Sequence[Trainer]) -> None:
        self.watcher, self.observer = watcher, observer
        self._turns = itertools.cycle(trainers)

    def train(self, goes_on: Callable[[float], bool]) -> Window:
        """Writes while `goes_on`, which is given the seconds so far, and then awaits every row."""
        self.observer.sightings = []
        began, cpu, own_cpu = time.monotonic(), self.watcher.cpu(), time.process_time()
        writes = 0
        while goes_on(elapsed := time.monotonic() - began):
            require(elapsed < PATIENCE, f"The case did not end within {PATIENCE} s")
            while writes <= elapsed * WRITES_PER_SECOND:
                self.observer.expect(next(self._turns).flush_scalar())
                writes += 1
            self.observer.look()
            time.sleep(PAUSE)
        shares = (self.watcher.cpu() - cpu) / elapsed, (time.process_time() - own_cpu) / elapsed
        self.await_rows()
        return Window(self.observer.sightings, writes / elapsed, *shares)

    def await_rows(self) -> None:
        def all_seen() -> bool:
            self.observer.look()
            return not self.observer.awaits()

        self.watcher.wait_until(all_seen, "every row", pause=PAUSE)

    def warm_up(self) -> None:
        self.train(lambda elapsed: elapsed < WARM_UP_SECONDS)


def run(scratch: Path) -> bool:
    backlog = shared_logs(scratch)
    # The quiet files age under a tbwatch of their own, which is idle during the other cases.
    with _staged(scratch / "quiet", sleepers=QUIET_FILES) as (stage, sleepers):
        for sleeper in sleepers:  # So that tbwatch itself sees each fall quiet.
            stage.observer.expect(sleeper.flush_scalar())
        stage.await_rows()
        quiet_since = time.monotonic()
        _show_heading()
        plain = _plain(scratch / "plain", SECONDS)
        busy = _during_backfill(scratch / "backfill", backlog)
        time.sleep(max(0, quiet_since + QUIET_SECONDS - WARM_UP_SECONDS - time.monotonic()))
        quiet = _after_quiet(stage, sleepers)
    return all(
        [
            _judge_plain(plain),
            _judge("While a backfill runs", busy, BACKFILL_TARGET),
            _judge("After two quiet minutes", quiet, QUIET_TARGET),
        ]
    )


@contextmanager
def _staged(
    scratch: Path, *, sleepers: int = 0, backlog_scalars: int = 0, python_options: Sequence[str] = ()
) -> Iterator[tuple[Stage, list[Trainer]]]:
    logs, database = scratch / "logs", scratch / "out.db"
    with ExitStack() as stack:
        names = [f"live{n}" for n in range(RUNS)] + [f"quiet{n}" for n in range(sleepers)]
        trainers = [stack.enter_context(closing(Trainer(logs, name, n))) for n, name in enumerate(names)]
        trainers[0].flush_scalar()
        watcher = Watcher(logs, scratch, f"sqlite:{database}", python_options=python_options)
        stack.callback(watcher.close)
        watcher.await_ready()
        watcher.wait_until(lambda: watcher.delivered("sqlite") > 0, "the first row")
        observer = stack.enter_context(closing(Observer(database)))
        yield Stage(watcher, observer, trainers[:RUNS]), trainers[RUNS:]
    require_stored("sqlite", database, backlog_scalars + sum(trainer.scalars for trainer in trainers))


def _plain(scratch: Path, seconds: float, python_options: Sequence[str] = ()) -> Window:
    with _staged(scratch, python_options=python_options) as (stage, _):
        if __name__ == "__main__":
            print(f"(tbwatch is process {stage.watcher.pid})", flush=True)
        stage.warm_up()
        return _show(f"{RUNS} live runs", stage.train(lambda elapsed: elapsed < seconds))


def _during_backfill(scratch: Path, backlog: Path) -> Window:
    """Finished runs are moved into the log directory. Only what is written while they are stored counts."""
    runs = os.listdir(backlog)
    for name in runs:
        (scratch / "old" / name).mkdir(parents=True)
        os.link(backlog / name / FILE_NAME, scratch / "old" / name / FILE_NAME)
    ends = _first_and_last_record(backlog / runs[0] / FILE_NAME)
    with _staged(scratch, backlog_scalars=SCALARS) as (stage, _):
        stage.warm_up()
        for name, (tag, byte_offset) in itertools.product(runs, ends):
            stage.observer.expect(Flush(f"old/{name}", tag, byte_offset, time.monotonic()))
        (scratch / "old").rename(scratch / "logs" / "old")
        window = stage.train(lambda _: stage.observer.awaits("old/"))
    began = window.of("old/").sightings[0].at
    window = window._replace(sightings=[sighting for sighting in window.sightings if sighting.at >= began])
    return _show(f"and a backfill of {SCALARS:,}", window.of("live"))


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


def _after_quiet(stage: Stage, sleepers: Sequence[Trainer]) -> Window:
    """Each quiet file is written once, at a random moment, while the live runs go on."""
    moments = random.Random(0)
    due = deque(zip(sorted(moments.uniform(0, SECONDS / 3) for _ in sleepers), sleepers, strict=True))

    def wake_sleepers(elapsed: float) -> bool:
        while due and due[0][0] <= elapsed:
            stage.observer.expect(due.popleft()[1].flush_scalar())
        return bool(due) or stage.observer.awaits("quiet")

    stage.warm_up()
    return _show(f"and files quiet for {QUIET_SECONDS} s", stage.train(wake_sleepers).of("quiet"))


def _delay(window: Window, percent: int) -> float:
    return percentile([sighting.delay for sighting in window.sightings], percent)


def _show_heading() -> None:
    delays = f"{'p50 ms':>8}{'p99 ms':>8}{'worst':>8}{'error':>7}"
    print(
        f"\n{'flush to row':32}{'samples':>8}{'writes/s':>10}{delays}{'tbwatch':>9}{'bench':>7}", flush=True
    )


def _show(name: str, window: Window) -> Window:
    delays = "".join(f"{1000 * _delay(window, percent):8.0f}" for percent in (50, 99, 100))
    error = 1000 * percentile([sighting.error for sighting in window.sightings], 99)
    shares = f"{window.tbwatch_share:9.1%}{window.own_share:7.1%}"
    print(f"{name:32}{len(window.sightings):8,}{window.rate:10,.0f}{delays}{error:7.1f}{shares}", flush=True)
    return window


def _judge(case: str, window: Window, target: float) -> bool:
    p99 = _delay(window, 99)
    return verdict(f"{case}, p99 is {1000 * p99:.0f} ms; target at most {1000 * target:.0f}", p99 <= target)


def _judge_plain(window: Window) -> bool:
    share = f"Live runs take {window.tbwatch_share:.1%} of a core; target at most {CORE_TARGET:.0%}"
    return _judge("On live runs", window, PLAIN_TARGET) & verdict(share, window.tbwatch_share <= CORE_TARGET)


if __name__ == "__main__":
    with prepared_scratch() as directory:
        _show_heading()
        met = _judge_plain(
            _plain(directory / "plain", float(sys.argv[1]) if sys.argv[1:] else 5, sys.argv[2:])
        )
    sys.exit(0 if met else 1)
