"""Times tbwatch beside TensorBoard's readers, checks that its memory stays flat, and counts its requests."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tensorboard_data_server

from bench.measure import Cost, make, measure, require, verdict
from bench.stats import stats

PARTS = ["speed", "memory", "stats", "backfill", "idle"]
SCALARS = 5_000_000
SLOW_READER_SCALARS = SCALARS // 10  # One run of the ten.
REPEATS = 9
SPEED_TARGET = 10
FLAT_WITHIN = 1.1


def median(costs: Iterable[Cost]) -> Cost:
    return sorted(costs)[REPEATS // 2]


def rust_server(logdir: Path) -> Cost:
    options = ["--host", "127.0.0.1", "--port", "0", "--reload", "once", "-v", "--checksum"]
    command = [tensorboard_data_server.server_binary(), "--logdir", str(logdir), *options]
    return measure(command, done_at="Finished load")[0]


def reader(name: str, logdir: Path, expected: int, decoder: str = "compiled") -> tuple[Cost, Cost]:
    """The cost of the reading alone, and of the whole process."""
    command = [sys.executable, "-m", "bench.readers", name, str(logdir)]
    cost, output = measure(command, variables={"TBWATCH_DECODER": decoder})
    count, cpu = output.split()[-2:]
    require(int(count) == expected, f"{name} read {count} scalars, not {expected}")
    return cost._replace(cpu=float(cpu)), cost


def once(kind: str, logdir: Path, expected: int) -> Cost:
    with tempfile.TemporaryDirectory(dir=logdir.parent) as scratch:
        options = ["--once", "--log-format=json", f"--state={scratch}/state", f"--sink={kind}:{scratch}/out"]
        cost, output = measure([sys.executable, "-m", "tbwatch", *options, str(logdir)])
    delivered = json.loads(output.splitlines()[-1])["delivered"][kind]
    require(delivered == expected, f"{kind} got {delivered} scalars, not {expected}")
    return cost


def speed(logdir: Path) -> bool:
    print(f"\n{'':44}{'scalars':>11}{'CPU s':>8}{'per CPU-s':>13}{'x Rust':>8}{'peak MB':>9}")
    # In turns, so that a slow spell of the machine falls on both alike.
    rounds = [
        (rust_server(logdir), *reader("tbwatch", logdir, SCALARS), once("parquet", logdir, SCALARS))
        for _ in range(REPEATS)
    ]
    rust, read, read_process, parquet = map(median, zip(*rounds, strict=True))

    def show(name: str, cost: Cost, count: int = SCALARS) -> float:
        ratio = (count / cost.cpu) / (SCALARS / rust.cpu)
        print(
            f"{name:44}{count:11,}{cost.cpu:8.2f}{count / cost.cpu:13,.0f}{ratio:8.2f}{cost.peak_mb:9.0f}",
            flush=True,
        )
        return ratio

    show("TensorBoard's Rust data server", rust)
    ratio = show("tbwatch.read", read)
    show("tbwatch.read, whole process", read_process)
    for label, name in (
        ("tbwatch.read, Python decoder", "tbwatch"),
        ("TensorBoard's Python reader", "tensorboard"),
    ):
        cost, _ = reader(name, logdir / "run0", SLOW_READER_SCALARS, decoder="python")
        show(label, cost, SLOW_READER_SCALARS)
    share = 1 / show("tbwatch --once to parquet, whole process", parquet)
    for kind in ("sqlite", "jsonl", "csv"):
        show(f"tbwatch --once to {kind}, whole process", once(kind, logdir, SCALARS))
    return verdict(
        f"tbwatch.read is {ratio:.1f} times the Rust server; target {SPEED_TARGET}", ratio >= SPEED_TARGET
    ) & verdict(f"Parquet takes {share:.2f} of the Rust server's CPU; target at most 0.5", share <= 0.5)


def memory(small: Path, scratch: Path) -> bool:
    print(f"\nWriting {10 * SCALARS:,} scalars...", flush=True)
    make("write_scalars", scratch / "large", 10 * SCALARS)
    between_images = int(make("write_large_records", scratch / "images"))
    base = once("sqlite", small, SCALARS)
    costs = {
        f"{SCALARS:,} scalars": base,
        f"{10 * SCALARS:,} scalars": once("sqlite", scratch / "large", 10 * SCALARS),
        "a 200 MB graph and 500 images of 1 MB": once("sqlite", scratch / "images", between_images),
    }
    print(f"\n{'tbwatch --once to sqlite':44}{'wall s':>8}{'peak MB':>9}")
    for name, cost in costs.items():
        print(f"{name:44}{cost.wall:8.1f}{cost.peak_mb:9.1f}")
    growth = max(cost.peak_mb for cost in costs.values()) / base.peak_mb
    return verdict(
        f"Peak memory grows {growth:.2f} times; target at most {FLAT_WITHIN}", growth <= FLAT_WITHIN
    )


def main() -> int:
    version = subprocess.run(
        [sys.executable, "-m", "tbwatch", "--version"], capture_output=True, text=True
    ).stdout
    require("decoder: compiled" in version, "The benchmark needs the compiled decoder. Install a C compiler.")
    parts = sys.argv[1:] or PARTS
    require(set(parts) <= set(PARTS), f"The parts are: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory(prefix="tbwatch-bench-") as directory:
        scratch, met = Path(directory), []
        if "speed" in parts or "memory" in parts:
            print(f"Writing {SCALARS:,} scalars to {scratch}...", flush=True)
            make("write_scalars", scratch / "small", SCALARS)
        if "speed" in parts:
            met.append(speed(scratch / "small"))
        if "memory" in parts:
            met.append(memory(scratch / "small", scratch))
        if "stats" in parts:
            met.append(stats(scratch / "stats"))
        if "backfill" in parts or "idle" in parts:
            from bench import stores  # Late: a child's peak memory starts from its parent's.

            met += [getattr(stores, part)(scratch / part) for part in ("backfill", "idle") if part in parts]
        return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
