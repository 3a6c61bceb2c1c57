"""Reading, and a backfill into each kind of file, each beside its peer."""

from collections.abc import Callable
from pathlib import Path

from bench import floors, rust
from bench.inputs import RUNS, SCALARS, TAGS, shared_logs
from bench.measure import ROUNDS, Cost, make, median, scaled, verdict
from bench.passes import once, read

# The slow ones get less. A start then weighs more, which is to tbwatch's cost.
SQLITE_SCALARS = scaled(2_000_000, unit=RUNS * TAGS)
PYTHON_SCALARS = scaled(100_000, unit=RUNS * TAGS)
READ_TARGET, PARQUET_TARGET, SQLITE_TARGET, JSONL_TARGET = 20, 1 / 3, 1.5, 50


def run(scratch: Path) -> bool:
    logs = shared_logs(scratch)
    make("write_scalars", scratch / "for-sqlite", SQLITE_SCALARS)
    make("write_scalars", scratch / "for-python", PYTHON_SCALARS)
    return all(
        [
            _beside_rust(logs),
            _beside_executemany(scratch / "for-sqlite", scratch),
            _beside_python(logs, scratch / "for-python", scratch),
        ]
    )


def _beside_rust(logs: Path) -> bool:
    last_step = SCALARS // RUNS // TAGS - 1
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [
        (
            rust.load(logs, RUNS * TAGS, last_step, check=number == 0),
            *read("tbwatch", logs, SCALARS),
            once("parquet", logs, SCALARS),
        )
        for number in range(ROUNDS)
    ]
    server, reading, reading_process, parquet = map(median, zip(*rounds, strict=True))
    show = _table("TensorBoard's Rust data server", server, SCALARS)
    times = show("tbwatch.read", reading, SCALARS)
    show("tbwatch.read, whole process", reading_process, SCALARS)
    share = 1 / show("tbwatch --once to parquet", parquet, SCALARS)
    quick = f"tbwatch.read is {times:.1f} times the Rust server; target at least {READ_TARGET}"
    cheap = f"Parquet takes {share:.3f} of the Rust server's CPU; target at most a third"
    return verdict(quick, times >= READ_TARGET) & verdict(cheap, share <= PARQUET_TARGET)


def _beside_executemany(logs: Path, scratch: Path) -> bool:
    model = scratch / "model.db"
    rounds = [
        (once("sqlite", logs, SQLITE_SCALARS, keep_as=model), floors.executemany(model, SQLITE_SCALARS))
        for _ in range(ROUNDS)
    ]
    sink, bare = map(median, zip(*rounds, strict=True))
    show = _table("a bare executemany", bare, SQLITE_SCALARS)
    times = 1 / show("tbwatch --once to sqlite", sink, SQLITE_SCALARS)
    claim = f"SQLite takes {times:.2f} times the CPU of a bare executemany; target at most {SQLITE_TARGET}"
    return verdict(claim, times <= SQLITE_TARGET)


def _beside_python(logs: Path, few: Path, scratch: Path) -> bool:
    model = scratch / "model.jsonl"
    rounds = []
    for _ in range(ROUNDS):
        model.unlink(missing_ok=True)
        python, _ = read("tensorboard", few, PYTHON_SCALARS)
        rounds.append((python, once("jsonl", logs, SCALARS, keep_as=model), floors.write_and_sync(model)))
    python, sink, floor = map(median, zip(*rounds, strict=True))
    show = _table("TensorBoard's Python reader", python, PYTHON_SCALARS)
    show("tbwatch.read, Python decoder *", read("tbwatch", few, PYTHON_SCALARS, "python")[0], PYTHON_SCALARS)
    times = show("tbwatch --once to jsonl", sink, SCALARS)
    show(f"only writing and syncing its {model.stat().st_size / 1e6:,.0f} MB", floor, SCALARS)
    show("tbwatch --once to csv *", once("csv", logs, SCALARS), SCALARS)
    claim = f"JSON Lines is {times:.1f} times TensorBoard's Python reader; target at least {JSONL_TARGET}"
    return verdict(claim, times >= JSONL_TARGET)


def _table(peer: str, peer_cost: Cost, peer_count: int) -> Callable[[str, Cost, int], float]:
    """Prints the peer's row. The result prints another, and says how many times as fast that is."""

    def show(name: str, cost: Cost, count: int) -> float:
        rate = count / cost.cpu
        times = rate / (peer_count / peer_cost.cpu)
        figures = f"{count:11,}{cost.cpu:8.2f}{cost.wall:8.2f}{rate:13,.0f}{times:8.2f}{cost.peak_mb:9.0f}"
        print(f"{name:40}{figures}", flush=True)
        return times

    heading = f"{'scalars':>11}{'CPU s':>8}{'wall s':>8}{'per CPU-s':>13}{'x peer':>8}{'peak MB':>9}"
    print(f"\n{'(* is a single run)':40}{heading}")
    show(peer, peer_cost, peer_count)
    return show
