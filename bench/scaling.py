"""Ten times the runs, the tags or the points take no more than ten times the time."""

import statistics
from pathlib import Path
from typing import NamedTuple

from bench.measure import Cost, make, scaled, verdict
from bench.passes import once

FACTOR, ROUNDS = 10, 3


class Size(NamedTuple):
    runs: int
    tags: int
    points: int  # Of each series.

    @property
    def scalars(self) -> int:
        return self.runs * self.tags * self.points


# Even the smaller of each pair costs about as much as a start, or more, so that a start hides no quadratic.
CASES = [
    ("sqlite", "runs", Size(scaled(1000), 10, 1)),
    ("sqlite", "tags", Size(1, scaled(10_000), 2)),
    ("sqlite", "points", Size(1, 10, scaled(10_000))),
    ("parquet", "runs", Size(scaled(3000), 10, 1)),
    ("parquet", "tags", Size(1, scaled(50_000), 2)),
    ("parquet", "points", Size(10, 10, scaled(20_000))),
]


def run(scratch: Path) -> bool:
    costs = f"{'CPU s':>8}{'CPU s':>8}{'x CPU':>8}{'x wall':>8}{'start s':>9}{'x CPU less start':>18}"
    print(f"\n{'':20}{'from':>9}{'to':>9}{costs}", flush=True)
    growth = {
        f"{kind}, {dimension}": _compare(scratch, kind, dimension, size) for kind, dimension, size in CASES
    }
    worst = max(growth, key=growth.__getitem__)
    claim = f"The time grows up to {growth[worst]:.1f} times ({worst}); target at most {FACTOR}"
    return verdict(claim, growth[worst] <= FACTOR)


def _compare(scratch: Path, kind: str, dimension: str, size: Size) -> float:
    """The growth in CPU or in wall time, whichever is greater."""
    count = getattr(size, dimension)
    sizes = (Size(1, 10, 1), size, size._replace(**{dimension: FACTOR * count}))
    rounds = [[once(kind, _logs(scratch, each), each.scalars) for each in sizes] for _ in range(ROUNDS)]
    start, small, large = (
        Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)
    )
    cpu, wall = large.cpu / small.cpu, large.wall / small.wall
    less_start = (large.cpu - start.cpu) / (small.cpu - start.cpu)
    figures = f"{small.cpu:8.2f}{large.cpu:8.2f}{cpu:8.1f}{wall:8.1f}{start.cpu:9.2f}{less_start:18.1f}"
    print(f"{f'{kind}, {dimension}':20}{count:9,}{FACTOR * count:9,}{figures}", flush=True)
    return max(cpu, wall)


def _logs(scratch: Path, size: Size) -> Path:
    logs = scratch / "x".join(map(str, size))
    if not logs.exists():
        make("write_scalars", logs, size.scalars, size.runs, size.tags)
    return logs
