"""Fits a line to noisy points at two learning rates, and logs it: `python trainer.py LOGDIR`."""

import itertools
import random
import sys
import time

from tensorboard.summary import Writer


def train(logdir: str) -> None:
    writers = {rate: Writer(f"{logdir}/lr={rate}") for rate in (0.01, 0.05)}
    slopes = dict.fromkeys(writers, 0.0)
    for step in itertools.count():
        x = random.uniform(-1, 1)
        y = 3 * x + random.gauss(0, 0.1)
        for rate, writer in writers.items():
            error = slopes[rate] * x - y
            slopes[rate] -= rate * 2 * error * x
            writer.add_scalar("loss", error**2, step)
            writer.add_scalar("slope", slopes[rate], step)
            writer.flush()
        time.sleep(0.1)


if __name__ == "__main__":
    train(sys.argv[1])
