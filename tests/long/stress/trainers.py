"""Live writers, and their own record of what they wrote."""

import itertools
import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.events import append, header, scalar, write

_TAGS = ("loss", "accuracy")
ODDITIES = ("plain", "timeless", "nan")
_ODDITY_CHANCE, _RESTART_CHANCE = 0.1, 0.005  # For each step.


class TrainerPoint(NamedTuple):
    run: str
    file: str
    byte_offset: int
    tag: str
    step: int
    wall_time: float
    value: float  # A serial number, unless it is NaN. With the tag, it tells the point from all others.


@dataclass
class _TrainerRun:
    name: str
    path: Path | None = None
    files: int = 0
    size: int = 0
    step: int = 0
    wall_time: float = 0.0
    unflushed: bytes = b""


class Trainers:
    """Each flush ends within a record, and now and then a trainer restarts into a new file.

    An oddity is a point with a tag of its own, so that no later value hides its loss from `prometheus`.
    Some sinks must refuse those that are timeless or NaN.
    """

    def __init__(self, logs, rng, steps_per_second, names):
        self.written = []
        self.slowdown = 1  # Divides the pace.
        self._logs, self._rng, self._pause = logs, rng, 1 / steps_per_second
        self._runs = {}
        self._lock, self._is_over = threading.Lock(), threading.Event()
        for name in names:
            self.begin(name)
        self._thread = threading.Thread(target=self._train, daemon=True)
        self._thread.start()

    def begin(self, name):
        with self._lock:
            self._new_file(self._runs.setdefault(name, _TrainerRun(name)))

    def end(self, name):
        with self._lock:
            run = self._runs.pop(name)
            append(run.path, run.unflushed)

    def step(self, oddity=None):
        with self._lock:
            run = self._rng.choice(list(self._runs.values()))
            if self._rng.random() < _RESTART_CHANCE:
                append(run.path, run.unflushed)
                self._new_file(run)
            run.step += 1
            run.wall_time = max(time.time(), run.wall_time + 0.002)  # Remote write has milliseconds.
            if oddity or self._rng.random() < _ODDITY_CHANCE:
                oddity = oddity or self._rng.choice(ODDITIES)
                self._add(run, f"{oddity}/{len(self.written)}", oddity)
            for tag in _TAGS:
                self._add(run, tag)
            cut = self._rng.randint(1, 30)
            append(run.path, run.unflushed[:-cut])
            run.unflushed = run.unflushed[-cut:]

    def flush(self):
        with self._lock:
            for run in self._runs.values():
                append(run.path, run.unflushed)
                run.unflushed = b""

    def close(self):
        """From here on, only a call of `step` writes."""
        self._is_over.set()
        self._thread.join()
        self.flush()

    def _add(self, run, tag, oddity=None):
        wall_time = -1.0 if oddity == "timeless" else run.wall_time
        value = math.nan if oddity == "nan" else float(len(self.written))
        record = scalar(run.step, tag, value, wall_time=wall_time)
        self.written.append(TrainerPoint(run.name, run.path.name, run.size, tag, run.step, wall_time, value))
        run.unflushed += record
        run.size += len(record)

    def _new_file(self, run):
        run.files += 1
        run.path = self._logs / run.name / f"events.out.tfevents.{run.files:06}.host"
        write(run.path, header(run.files))
        run.size, run.unflushed = len(header(run.files)), b""

    def _train(self):
        for tick in itertools.count():
            if self._is_over.wait(self._pause):
                return
            if tick % self.slowdown == 0:
                self.step()
