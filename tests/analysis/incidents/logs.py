"""Made-up logs, and the shapes of healthy and unhealthy losses."""

import json
import math
import random
from array import array
from itertools import groupby
from typing import NamedTuple

from tbwatch.analysis.incidents import Detector
from tbwatch.model import Batch

START = 1_700_000_000.0
UNUSED = {"byte_offset": "q", "ordinal": "i", "crc": "I"}


class Point(NamedTuple):
    tag: str
    step: int
    time: float
    value: float
    file: str = "a"
    head: int = 0


def curve(values, tag="train/loss", first=1, every=1, seconds=1.0, start=START, file="a", head=0):
    """`seconds` is for one step."""
    steps = range(first, first + every * len(values), every)
    return [
        Point(tag, step, start + step * seconds, value, file, head)
        for step, value in zip(steps, values, strict=True)
    ]


def together(*curves):
    return sorted((point for each in curves for point in each), key=lambda point: point.time)


def batches(points, run="run", size=lambda: 30_000):
    for (file, head), group in groupby(points, lambda point: (point.file, point.head)):
        group, start = list(group), 0
        while part := group[start : start + size()]:
            start += len(part)
            tags = {}
            indexes = array("i", [tags.setdefault(point.tag, len(tags)) for point in part])
            _, steps, times, values, *_ = zip(*part, strict=True)
            zeros = {name: array(code, [0]) * len(part) for name, code in UNUSED.items()}
            yield Batch(
                source="source", run=run, file=file, head=head, modified=START, labels={}, tags=list(tags),
                tag_index=indexes, step=array("q", steps), wall_time=array("d", times),
                value=array("d", values), **zeros,
            )  # fmt: skip


def incidents(points, run="run", loss_tags=()):
    detector = Detector(loss_tags)
    for batch in batches(points, run):
        detector.add(batch)
    return detector.incidents


def found(points, **options):
    return [(each.kind, each.step) for each in incidents(points, **options)]


def restored(detector, loss_tags=()):
    return Detector(loss_tags, json.loads(json.dumps(detector.save(), allow_nan=False)))


def falling(count, start=4.0, end=1.0, noise=0.03, rng=None):
    rng = rng or random.Random(0)
    return [
        (end + (start - end) * math.exp(-8 * n / count)) * rng.lognormvariate(0, noise) for n in range(count)
    ]


def flat(count, level, noise=0.03, rng=None):
    return falling(count, level, level, noise, rng)


def wandering(count, noise, memory, rng):
    """Factors around 1, of which neighbours are alike."""
    shift = 0.0
    return [
        math.exp(shift := memory * shift + rng.gauss(0, noise * math.sqrt(1 - memory**2)))
        for _ in range(count)
    ]


def _times(values, factors):
    return [value * factor for value, factor in zip(values, factors, strict=True)]


def _ever_noisier(values, factors):
    """An untrained model is about equally bad at every batch."""
    return [
        value * factor ** min(1, n / 1000)
        for n, (value, factor) in enumerate(zip(values, factors, strict=True))
    ]


def _spiked(rng):
    values = falling(3000, 10, 2, rng=rng)
    for at in rng.sample(range(200, 2900, 100), 8):
        for n in range(rng.randint(1, 8)):
            values[at + n] *= rng.uniform(2, 6)
    return values


def _sum_by_epoch(rng):
    values, size = [], rng.choice([5, 20, 700])
    for n, value in enumerate(falling(3000, noise=0.2, rng=rng)):
        values.append(value + (values[-1] if n % size else 0))
    return values


def _mean_by_epoch(rng):
    values = []
    for n, value in enumerate(_ever_noisier(falling(3000, 2, 0.1), flat(3000, 1, 0.8, rng))):
        values.append(value if n % 300 == 0 else values[-1] + (value - values[-1]) / (n % 300 + 1))
    return values


HEALTHY = {
    "quiet": lambda rng: falling(3000, rng=rng),
    "noisy": lambda rng: falling(3000, noise=rng.uniform(0.3, 1.5), rng=rng),
    "noisy fine-tuning": lambda rng: flat(1000, 1, rng.uniform(0.2, 1.5), rng),
    "heavy tails": lambda rng: [each * rng.paretovariate(1.5) for each in falling(3000, rng=rng)],
    "on a floor": lambda rng: _ever_noisier(falling(3000, 2.3, 1e-4), flat(3000, 1, 1.5, rng)),
    "bursts on a floor": lambda rng: _ever_noisier(
        falling(3000, 2.3, 1e-3, rng=rng), wandering(3000, 0.4, 0.9, rng)
    ),
    "hard stretches of data": lambda rng: _times(falling(3000, rng=rng), wandering(3000, 0.15, 0.95, rng)),
    "mostly zero": lambda rng: [rng.expovariate(1) * (rng.random() < 0.1) for _ in range(3000)],
    "through zero": lambda rng: [each - 3 + rng.gauss(0, 0.3) for each in falling(3000, 6, 1, rng=rng)],
    "around zero": lambda rng: [rng.gauss(0, 1) for _ in range(3000)],
    "negative": lambda rng: [each - 100 for each in falling(3000, 60, 10, 0.2, rng)],
    "a step down at each epoch": lambda rng: [
        0.6 ** (n // 500) * (1 + n % 500 / 1000) * rng.lognormvariate(0, 0.1) for n in range(3000)
    ],
    "cycles": lambda rng: _times(falling(3000, rng=rng), [1.5 + 0.5 * math.sin(n / 80) for n in range(3000)]),
    "short spikes": _spiked,
    "a few epochs": lambda rng: falling(rng.randint(3, 60), 2, 0.1, 0.2, rng),
    "a bump in the warm-up": lambda rng: [1, 1.4, 1.8, 2, *falling(100, 2, 0.6, rng=rng)],
    "a running sum": _sum_by_epoch,
    "a running mean": _mean_by_epoch,
}


def _after(before, rest):
    return before + rest, len(before) + 1


# Each gives its values, and the step at which they go wrong.
DIVERGING = {
    "jump": lambda rng: _after(falling(rng.randint(100, 2000), rng=rng), flat(30, 3, rng=rng)),
    "noisy jump": lambda rng: _after(falling(1000, noise=0.4, rng=rng), flat(200, 5, 0.4, rng)),
    "to chance": lambda rng: _after(falling(2000, 2.3, 0.02, 1, rng), flat(60, 2.3, rng=rng)),
    "in a short curve": lambda rng: _after(
        falling(rng.randint(12, 40), 2, 0.2, 0.1, rng), flat(10, 2.3, rng=rng)
    ),
    "at once": lambda rng: _after(flat(rng.randint(1, 5), 1.4, rng=rng), falling(40, 25, 8, 0.1, rng)),
    "exponential": lambda rng: _after(flat(rng.randint(1, 300), 1, rng=rng), [2.0**n for n in range(1, 40)]),
    "slow": lambda rng: _after(
        falling(1000, rng=rng), _times(flat(3000, 1, rng=rng), [1.001**n for n in range(3000)])
    ),
    "negative": lambda rng: _after([each - 10 for each in falling(500, rng=rng)], flat(30, 5, rng=rng)),
    "from a huge start": lambda rng: _after(falling(1000, 1000, 1, rng=rng), flat(30, 100, rng=rng)),
}
