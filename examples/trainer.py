"""Fits a line to noisy points twice, and logs it: `python trainer.py LOGDIR`. One of the two goes wrong."""

import itertools
import random
import statistics
import sys
import time
import warnings

from tensorboard.summary import Writer

RATES = {
    "steady": lambda step: 0.02,
    "bad-schedule": lambda step: 0.02 if step < 50 else 5.0,
}


def train(logdir: str) -> None:
    writers = {run: Writer(f"{logdir}/{run}") for run in RATES}
    slopes = dict.fromkeys(RATES, 0.0)
    for step in itertools.count():
        batch = [(x := random.uniform(-1, 1), 3 * x + random.gauss(0, 0.3)) for _ in range(64)]
        for run, writer in writers.items():
            errors = [(x, slopes[run] * x - y) for x, y in batch]
            slopes[run] -= RATES[run](step) * 2 * statistics.mean(x * error for x, error in errors)
            writer.add_scalar("loss", statistics.mean(error * error for _, error in errors), step)
            writer.add_scalar("slope", slopes[run], step)
            writer.flush()
        time.sleep(0.1)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "overflow")  # It is tbwatch that should say so.
    train(sys.argv[1])
