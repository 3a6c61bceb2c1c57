"""`tbwatch.curves` beside tbparse and the Rust server, and `tbwatch ls` on a large sweep."""

from collections.abc import Sequence
from pathlib import Path

from bench import rust
from bench.inputs import RUNS, SCALARS, TAGS, shared_logs
from bench.measure import ROUNDS, Cost, make, measure, median, require, scaled, verdicts
from bench.passes import once, read
from bench.versions import THIS

CASES = ("long", "short", "ls")
TBPARSE_TARGET = 100
FOR_TBPARSE = scaled(500_000, unit=RUNS * TAGS)  # It would take minutes for the shared input.
SHORT_RUNS, SHORT_SCALARS = scaled(1000), 500
SWEEP_RUNS, SWEEP_KEYS, SWEEP_SCALARS = scaled(10_000), 20, 200

Claims = list[tuple[str, bool]]


def run(scratch: Path, cases: Sequence[str]) -> bool:
    print(f"\n{'(readers less their imports; * is a single run)':60}{'CPU s':>8}{'wall s':>8}{'peak MB':>9}")
    parts = {"long": _long, "short": _short, "ls": _ls}
    return verdicts([claim for case in cases for claim in parts[case](scratch)])


def _long(scratch: Path) -> Claims:
    make("write_scalars", logs := scratch / "long", FOR_TBPARSE, RUNS, TAGS)
    return _beside_tbparse(logs, RUNS, FOR_TBPARSE) + _beside_rust(shared_logs(scratch), RUNS, SCALARS)


def _short(scratch: Path) -> Claims:
    make("write_scalars", logs := scratch / "short", count := SHORT_RUNS * SHORT_SCALARS, SHORT_RUNS, TAGS)
    return _beside_tbparse(logs, SHORT_RUNS, count) + _beside_rust(logs, SHORT_RUNS, count)


def _beside_tbparse(logs: Path, runs: int, count: int) -> Claims:
    size = f"{count:,} points in {runs:,} runs"
    read("both-frames", logs, count)
    theirs = _show(f"tbparse, {size} *", read("tbparse", logs, count)[0])
    ours = _show(f"tbwatch.curves, {size}", median(read("curves", logs, count)[0] for _ in range(ROUNDS)))
    times = theirs.cpu / ours.cpu
    claim = f"For {size}, curves is {times:,.0f} times tbparse; target at least {TBPARSE_TARGET}"
    return [(claim, times >= TBPARSE_TARGET)]


def _beside_rust(logs: Path, runs: int, count: int) -> Claims:
    size, last_step = f"{count:,} points in {runs:,} runs", count // runs // TAGS - 1
    rounds = [
        (rust.load(logs, runs * TAGS, last_step, check=not number), read("curves", logs, count)[0])
        for number in range(ROUNDS)
    ]
    server, ours = map(median, zip(*rounds, strict=True))
    _show(f"The Rust server, {size}", server)
    _show(f"tbwatch.curves, {size}", ours)
    share = ours.wall / server.wall  # It has several threads, and a person waits by the clock.
    return [(f"For {size}, curves takes {share:.2f} of the Rust server's time; target at most 1", share <= 1)]


def _ls(scratch: Path) -> Claims:
    make("write_sweep", logs := scratch / "sweep", SWEEP_RUNS, SWEEP_KEYS)
    once("sqlite", logs, SWEEP_RUNS * SWEEP_SCALARS, keep_as=scratch / "sweep.db")

    def ls(place: str) -> Cost:
        cost, output = measure([*THIS.command, "ls", place, "--sort=val/loss"], variables={"COLUMNS": "120"})
        names = [line.split()[0] for line in output.splitlines() if line.startswith("version_")]
        require(
            names == [f"version_{run}" for run in range(SWEEP_RUNS)][::-1], f"`ls` printed {output[:999]}"
        )
        return cost

    for name, place in {"a directory": str(logs), "SQLite": f"--db={scratch / 'sweep.db'}"}.items():
        _show(
            f"tbwatch ls, {SWEEP_RUNS:,} runs in {name}, whole process", median(ls(place) for _ in range(3))
        )
    return []


def _show(name: str, cost: Cost) -> Cost:
    print(f"{name:60}{cost.cpu:8.2f}{cost.wall:8.2f}{cost.peak_mb:9.0f}", flush=True)
    return cost
