"""The stats API: what the way over HTTP costs, and how quickly a full store answers."""

import shutil
import statistics
from contextlib import closing
from pathlib import Path

from bench.measure import make, require, scaled, verdict
from bench.passes import backfill
from bench.server import Server

POINTS, RUNS, TAGS = scaled(10_000_000, unit=1000), 100, 10
POSTGRESQL_POINTS = scaled(1_000_000, unit=1000)
ROUNDS, REQUESTS = 3, 21
CPU_TARGET, MILLISECONDS_TARGET = 2, 200


def run(scratch: Path) -> bool:
    print(f"\nWriting {POINTS:,} scalars in {RUNS} runs...", flush=True)
    make("write_scalars", scratch / "logs", POINTS, RUNS)
    out = scratch / "out"
    print(
        f"\n{'CPU seconds':>12}: {'sqlite sink':>12}{'watcher':>9}{'server':>8}{'ratio':>7}{'server MB':>11}"
    )
    ratios = [_compare(scratch / "logs", out, number) for number in range(1, ROUNDS + 1)]
    with closing(Server(out / "served.db")) as server:
        slowest = _time_queries(server)
    _postgresql(scratch / "fewer", out / "postgresql")
    ratio = statistics.median(ratios)
    cheap = f"Watcher and server use {ratio:.2f} times the sqlite sink's CPU; target at most {CPU_TARGET}"
    quick = f"Queries take {slowest:.0f} ms; target at most {MILLISECONDS_TARGET}"
    return all([verdict(cheap, ratio <= CPU_TARGET), verdict(quick, slowest <= MILLISECONDS_TARGET)])


def _compare(logs: Path, out: Path, number: int) -> float:
    shutil.rmtree(out, ignore_errors=True)
    local = backfill(logs, f"sqlite:{out}/local.db", out / "local", POINTS)
    with closing(Server(out / "served.db")) as server:
        watcher = backfill(logs, server.sink, out / "remote", POINTS)
    ratio = (watcher.cpu + server.cost.cpu) / local.cpu
    costs = (
        f"{local.cpu:12.1f}{watcher.cpu:9.1f}{server.cost.cpu:8.1f}{ratio:7.2f}{server.cost.peak_mb:11.0f}"
    )
    print(f"{f'round {number}':>12}: {costs}", flush=True)
    return ratio


def _postgresql(logs: Path, state: Path) -> None:
    from tests.support.postgresql import Postgresql, find_programs

    if not (programs := find_programs()):
        print("\nPostgreSQL is not installed, so it is not measured.")
        return
    make("write_scalars", logs, POSTGRESQL_POINTS, 1)
    with closing(Postgresql(programs)) as postgresql, closing(Server(postgresql.make_database())) as server:
        rate = POSTGRESQL_POINTS / backfill(logs, server.sink, state, POSTGRESQL_POINTS).wall
    print(f"\nPostgreSQL takes {rate:,.0f} points a second through the server.")


def _time_queries(server: Server) -> float:
    server.ask("sources")  # Waits for the start.
    print(f"\n{'milliseconds':44}{'first':>8}{'median':>8}{'worst':>8}")
    times, replies = zip(*(server.ask("runs", order="last_write") for _ in range(REQUESTS)), strict=True)
    require(len(replies[0]["runs"]) == RUNS, "The run list is not whole")
    return max(_show(f"the list of {RUNS} runs", times), _time_series(server, "logs", POINTS // RUNS // TAGS))


def _time_series(server: Server, source: str, length: int) -> float:
    """Each request is for another run, so that no cache of the server helps."""
    runs = [run["run"] for run in server.ask("runs", source=source)[1]["runs"]]
    asked = (
        server.ask("series/sampled", source=source, run=runs[n % len(runs)], tag="train/loss", view="curves")
        for n in range(REQUESTS)
    )
    times, replies = zip(*asked, strict=True)
    require(all(reply["total"] == length for reply in replies), "A series is not whole")
    return _show(f"a series of {length:,} points, downsampled", times)


def _show(name: str, times: tuple[float, ...]) -> float:
    print(f"{name:44}{times[0]:8.0f}{statistics.median(times):8.0f}{max(times):8.0f}", flush=True)
    return statistics.median(times)
