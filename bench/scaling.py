"""Ten times the input takes no more than ten times the time."""

import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.measure import Cost, make, measure, scaled, verdicts
from bench.passes import backfill, once
from bench.stored import require_stored
from bench.versions import PEER, THIS, Version

FACTOR, TARGET, ROUNDS = 10, 10, 3


class Case(NamedTuple):
    title: str
    size: int  # The smaller. Even that costs about as much as a start, so that a start hides no quadratic.
    cost: Callable[[Path, int, Version], Cost]  # Given a directory that stays for this size.


def _pass(kind: str, shape: Callable[[int], tuple[int, int, int]]) -> Callable[[Path, int, Version], Cost]:
    """`shape` gives the runs, the tags of each, and the points of each series."""

    def cost(scratch: Path, count: int, version: Version) -> Cost:
        runs, tags, points = shape(count)
        if not (logs := scratch / "logs").exists():
            make("write_scalars", logs, runs * tags * points, runs, tags)
        return once(kind, logs, runs * tags * points, version=version)

    return cost


def _second_sink(scratch: Path, runs: int, version: Version) -> Cost:
    """The state has each run's finding of an undeclared tag, from the first sink."""
    if not (logs := scratch / "logs").exists():
        make("write_undeclared", logs, runs)
    out = _emptied(scratch / "out")
    first = [*version.command, "--once", f"--state={out}/state", f"--sink=csv:{out}/first", str(logs)]
    measure(first, variables=version.variables)
    cost, _ = measure([*first, f"--sink=jsonl:{out}/second"], variables=version.variables)
    require_stored("jsonl", out / "second", runs)
    return cost


def _new_files(scratch: Path, files: int, version: Version) -> Cost:
    """As many again as the run has, each with one point."""
    logs, out = _emptied(scratch / "logs"), _emptied(scratch / "out")
    for first in (0, files):
        make("write_flushes", logs / "run", first, files)
        cost = backfill(logs, f"sqlite:{out}/db", out / "state", files, version=version)
    return cost


def _past_cap(kind: str) -> Callable[[Path, int, Version], Cost]:
    def cost(scratch: Path, tags: int, version: Version) -> Cost:
        if not (logs := scratch / "logs").exists():
            make("write_scalars", logs, tags, 1, tags)
            make("make_fresh", logs)  # Else `prometheus` would leave it all off.
        out = _emptied(scratch / "out")
        sink = kind if kind == "prometheus" else f"{kind}:{out}/db"
        return backfill(logs, sink, out / "state", tags, version=version)

    return cost


CASES = {
    "sqlite-runs": Case("sqlite, runs", scaled(1000), _pass("sqlite", lambda n: (n, 10, 1))),
    "sqlite-tags": Case("sqlite, tags", scaled(10_000), _pass("sqlite", lambda n: (1, n, 2))),
    "sqlite-points": Case("sqlite, points", scaled(10_000), _pass("sqlite", lambda n: (1, 10, n))),
    "parquet-runs": Case("parquet, runs", scaled(3000), _pass("parquet", lambda n: (n, 10, 1))),
    "parquet-tags": Case("parquet, tags", scaled(50_000), _pass("parquet", lambda n: (1, n, 2))),
    "parquet-points": Case("parquet, points", scaled(20_000), _pass("parquet", lambda n: (10, 10, n))),
    "undeclared": Case("a second sink, undeclared tags", scaled(1000), _second_sink),
    "files": Case("new files in a run", scaled(3000), _new_files),
    "max-series": Case("prometheus, tags", scaled(15_000), _past_cap("prometheus")),
}


def run(scratch: Path, cases: Sequence[str]) -> bool:
    print(f"\n{'':32}{'from':>9}{'to':>9}{'CPU s':>8}{'CPU s':>8}{'x CPU':>8}{'x wall':>8}", flush=True)
    claims = []
    for name in cases:
        case = CASES[name]
        small, large = _compare(scratch / name, case, THIS)
        if PEER:
            _compare(scratch / name, case, PEER)
        growth = max(large.cpu / small.cpu, large.wall / small.wall)
        claims.append(
            (f"{case.title}: {growth:.1f} times the time; target at most {TARGET}", growth <= TARGET)
        )
        if name == "max-series":
            _, peer = _compare(
                scratch / name, Case("  sqlite on the same", case.size, _past_cap("sqlite")), THIS
            )
            times = large.cpu / peer.cpu
            claims.append((f"Past max_series, {times:.2f} times sqlite's CPU; target at most 1", times <= 1))
        shutil.rmtree(scratch / name)
    return verdicts(claims)


def _compare(scratch: Path, case: Case, version: Version) -> tuple[Cost, Cost]:
    """A peer gets one round, since it may be quadratic."""
    counts = case.size, FACTOR * case.size
    rounds = [
        [case.cost(scratch / str(count), count, version) for count in counts]
        for _ in range(ROUNDS if version == THIS else 1)
    ]
    small, large = (
        Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)
    )
    figures = f"{small.cpu:8.2f}{large.cpu:8.2f}{large.cpu / small.cpu:8.1f}{large.wall / small.wall:8.1f}"
    title = case.title if version == THIS else "  the peer"
    print(f"{title:32}{counts[0]:9,}{counts[1]:9,}{figures}", flush=True)
    return small, large


def _emptied(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory
