"""A backfill from a bucket under latency, beside reading one file after another."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from bench.bucket import RUNS, SCALARS_PER_RUN, filled_bucket
from bench.measure import measure, require, verdict

LATENCY = 0.05
BACKFILL_TARGET = 10


def run(scratch: Path) -> bool:
    once = [
        "tbwatch",
        "--once",
        "--log-format=json",
        f"--state={scratch}/state",
        f"--sink=sqlite:{scratch}/db",
    ]

    def printed(output: str) -> int:
        return int(output.split()[-3])

    readers: dict[str, tuple[list[str], Callable[[str], int]]] = {
        "s3fs, one file after another": (["bench.readers", "one-by-one"], printed),
        "tbwatch.read": (["bench.readers", "tbwatch"], printed),
        "tbwatch --once to sqlite": (once, lambda output: json.loads(output)["delivered"]["sqlite"]),
    }
    times = []
    with filled_bucket(scratch, LATENCY) as bucket:
        print(
            f"\n{f'{LATENCY * 1000:g} ms added to each request':44}{'wall s':>8}{'requests':>10}{'times':>7}"
        )
        for name, (command, count) in readers.items():
            bucket.proxy.requests.clear()
            cost, output = measure([sys.executable, "-m", *command, bucket.logs], variables=bucket.variables)
            require(count(output) == RUNS * SCALARS_PER_RUN, f"{name} read {count(output)} scalars")
            times.append(cost.wall)
            print(f"{name:44}{cost.wall:8.1f}{len(bucket.proxy.requests):10,}{times[0] / cost.wall:7.1f}")
    ratio = times[0] / times[-1]
    claim = f"A backfill is {ratio:.1f} times as fast as reading one by one; target {BACKFILL_TARGET}"
    return verdict(claim, ratio >= BACKFILL_TARGET)
