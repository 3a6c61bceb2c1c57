"""A backfill from a bucket: its time under latency, and what it downloads for three sinks."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.bucket import RUNS, SCALARS_PER_RUN, filled_bucket
from bench.data import small_log
from bench.measure import measure, require, scaled, verdict
from bench.stored import require_stored
from bench.versions import THIS, VERSIONS

LATENCY = 0.05
BACKFILL_TARGET = 10
DOWNLOAD_TARGET = 1.01  # Reads overlap by a few bytes, to notice a file that was replaced.
KINDS = ("sqlite", "parquet", "jsonl")  # Of unlike speeds.
LARGE_RUNS, LARGE_SCALARS = scaled(40), 50_000


def run(scratch: Path, cases: Sequence[str]) -> bool:
    met = True
    for case in cases:
        (scratch / case).mkdir()
        met &= CASES[case](scratch / case)
    return met


def _three_sinks(scratch: Path) -> bool:
    files = [small_log(0, LARGE_SCALARS)] * LARGE_RUNS
    held, times = sum(map(len, files)), {}
    with filled_bucket(scratch, files=files) as bucket:
        title = f"{held / 1e6:.0f} MB into {', '.join(KINDS)}"
        print(f"\n{title:44}{'CPU s':>8}{'wall s':>8}{'requests':>10}{'MB sent':>9}{'times':>7}")
        for version in VERSIONS:
            out = scratch / version.name
            options = ["--once", f"--state={out}/state", *(f"--sink={kind}:{out}/{kind}" for kind in KINDS)]
            bucket.proxy.requests, bucket.proxy.bytes_read = [], 0
            command, variables = (
                [*version.command, *options, bucket.logs],
                bucket.variables | version.variables,
            )
            cost, _ = measure(command, variables=variables)
            for kind in KINDS:
                require_stored(kind, out / kind, LARGE_RUNS * LARGE_SCALARS)
            times[version] = bucket.proxy.bytes_read / held
            sent = (
                f"{len(bucket.proxy.requests):10,}{bucket.proxy.bytes_read / 1e6:9.1f}{times[version]:7.2f}"
            )
            print(f"{version.name:44}{cost.cpu:8.1f}{cost.wall:8.1f}{sent}", flush=True)
    claim = f"Three sinks download the bucket {times[THIS]:.3f} times; target at most {DOWNLOAD_TARGET}"
    return verdict(claim, times[THIS] <= DOWNLOAD_TARGET)


def _under_latency(scratch: Path) -> bool:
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


CASES = {"latency": _under_latency, "sinks": _three_sinks}
