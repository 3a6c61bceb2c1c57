"""What `tbwatch copy` costs from SQLite to PostgreSQL: for many short runs, and for a few long ones."""

from contextlib import closing
from pathlib import Path

from bench.database.stores import PostgresqlStore, SqliteStore
from bench.measure import make, measure, scaled, verdict
from bench.versions import THIS
from tests.support.postgresql import Postgresql, find_programs

SHAPES = [(scaled(200_000, unit=1000), scaled(1000)), (scaled(2_000_000, unit=1000), 2)]  # Points and runs.
MOST_MB = 200


def run(scratch: Path) -> bool:
    if not (programs := find_programs()):
        print("\nPostgreSQL is not installed, so nothing is measured.")
        return True
    peaks = []
    with closing(Postgresql(programs)) as server:
        for points, runs in SHAPES:
            make("write_scalars", logs := scratch / str(runs), points, runs)
            with (
                closing(SqliteStore(scratch, THIS)) as source,
                closing(PostgresqlStore(server, scratch, THIS)) as target,
            ):
                source.fill(logs, points)
                print(f"\nA copy of {points:,} points in {runs:,} runs")
                for name in ("first", "again"):
                    cost, _ = measure([*THIS.command, "copy", source.target, target.target])
                    target.require_points(points)
                    peaks.append(cost.peak_mb)
                    print(
                        f"  {name}: {cost.wall:.1f} s, {points / cost.wall:,.0f} points a second, "
                        f"{cost.cpu:.1f} s of tbwatch's CPU, {cost.peak_mb:.0f} MB"
                    )
    return verdict(f"A copy stays under {MOST_MB} MB", max(peaks) < MOST_MB)
