"""How many sidecars one server on PostgreSQL holds, and whether two kills lose or double a point."""

import asyncio
import os
import resource
from contextlib import closing
from pathlib import Path

from bench.cluster.site import Site
from bench.cluster.trial import MOST_DELAY, MOST_MEGABYTES, Cluster, Figures
from bench.measure import scaled, verdict
from bench.versions import THIS, VERSIONS, Version
from tbwatch.server import limits
from tests.support.postgresql import find_programs

GOAL = scaled(1000)

_TRIALS = 5
_GIVEN = int(os.environ.get("BENCH_SIDECARS", 0))  # In place of the search.
_HEADING = f"""
{"":9}{"p99, seconds":^27}{"":16}{"ms of CPU a sidecar and second":>33}
{"sidecars":>9}{"confirmed":>11}{"seen":>8}{"a poll":>8}{"failed":>8}{"peak MB":>8}\
{"server":>10}{"PostgreSQL":>12}{"generator":>11}"""


def run(scratch: Path) -> bool:
    if not (programs := find_programs()):
        print("\nPostgreSQL is not installed, so nothing is measured.")
        return True
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    held = {version: _search(scratch, programs, version) for version in VERSIONS}[THIS]
    within = f"with p99 within {MOST_DELAY:.0f} s and under {MOST_MEGABYTES} MB"
    is_enough = verdict(f"It holds {held:,} sidecars {within}; target {GOAL:,}", held >= GOAL)
    if not (size := _GIVEN or held):
        return False
    with closing(Site(scratch, programs, THIS)) as site:
        wrong = asyncio.run(_kill_both(site, size))
    return (
        verdict(f"{wrong:,} series have lost, doubled or changed points; target 0", not wrong) and is_enough
    )


def _search(scratch: Path, programs: Path, version: Version) -> int:
    """By halves, from the goal. Each trial has a new database."""
    print(f"\n{version.name}:{_HEADING}", flush=True)
    held, too_many, size = 0, scaled(limits.CONNECTIONS), _GIVEN or GOAL
    for _ in range(1 if _GIVEN else _TRIALS):
        with closing(Site(scratch, programs, version)) as site:
            figures = asyncio.run(_measure(site, size))
        _show(size, figures)
        held, too_many = (size, too_many) if figures.is_held else (held, size)
        size = (held + too_many + 1) // 2
    return held


async def _measure(site: Site, size: int) -> Figures:
    async with (cluster := Cluster(site, size)).running():
        return await cluster.measure()


async def _kill_both(site: Site, size: int) -> int:
    print(f"\nWith {size:,} sidecars, from kill -9 until all are on time again:")
    async with (cluster := Cluster(site, size)).running():
        for name, kill in [("the server", site.kill_server), ("PostgreSQL", site.kill_database)]:
            print(f"{name:>12}: {await cluster.outlast(kill):.0f} s", flush=True)
        await cluster.finish()
    print(f"The server peaked at {site.server.megabytes('VmHWM'):.0f} MB.")
    return site.wrong_series(cluster.trainers)


def _show(size: int, figures: Figures) -> None:
    confirmed, seen, poll, failures, megabytes, *cores = figures
    server, database, generator = (1000 * each / size for each in cores)
    print(
        f"{size:9,}{confirmed:11.2f}{seen:8.2f}{poll:8.2f}{failures:8}{megabytes:8.0f}"
        f"{server:10.2f}{database:12.2f}{generator:11.2f}  {'held' if figures.is_held else 'not held'}",
        flush=True,
    )
