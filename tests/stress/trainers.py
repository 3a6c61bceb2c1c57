"""Live writers, and their own record of what they wrote."""

import threading
import time
from dataclasses import dataclass

from tests.support.events import append, header, scalar, write

TAGS = ("loss", "accuracy", "lr")


@dataclass
class _Run:
    path: object = None
    files: int = 0
    step: int = 0
    wall_time: float = 0.0
    unflushed: bytes = b""


class Trainers:
    """Each flush ends within a record, and now and then a trainer restarts into a new file.

    A point's value is its serial number, by which any sink's copy of it is known.
    """

    def __init__(self, logs, rng, steps_per_second):
        self.written = []  # (run, tag, step, value)
        self._logs, self._rng, self._pause = logs, rng, 1 / steps_per_second
        self._runs = {}
        self._lock = threading.Lock()
        self.running, self._is_over = threading.Event(), False
        self._thread = threading.Thread(target=self._train, daemon=True)
        self._thread.start()

    def begin(self, name):
        with self._lock:
            self._new_file(name, self._runs.setdefault(name, _Run()))

    def end(self, name):
        with self._lock:
            run = self._runs.pop(name)
            append(run.path, run.unflushed)

    def step(self):
        with self._lock:
            name, run = self._rng.choice(list(self._runs.items()))
            if self._rng.random() < 0.005:
                append(run.path, run.unflushed)
                self._new_file(name, run)
            run.step, run.wall_time = run.step + 1, max(time.time(), run.wall_time + 0.002)
            for tag in TAGS:
                run.unflushed += scalar(run.step, tag, len(self.written), wall_time=run.wall_time)
                self.written.append((name, tag, run.step, len(self.written)))
            cut = self._rng.randint(1, 40)
            append(run.path, run.unflushed[:-cut])
            run.unflushed = run.unflushed[-cut:]

    def finish(self):
        assert self._thread.is_alive(), "The trainers have died."
        self._is_over = True
        self.running.set()
        self._thread.join()
        for name in list(self._runs):
            self.end(name)

    def _new_file(self, name, run):
        run.files, run.unflushed = run.files + 1, b""
        run.path = self._logs / name / f"events.out.tfevents.{run.files:06}.host"
        write(run.path, header(run.files))

    def _train(self):
        while self.running.wait() and not self._is_over:
            self.step()
            time.sleep(self._pause)
