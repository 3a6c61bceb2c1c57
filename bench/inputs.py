"""The input that several parts share."""

from pathlib import Path

from bench.measure import make, scaled

RUNS, TAGS = 10, 10
SCALARS = scaled(5_000_000, unit=10_000)


def shared_logs(scratch: Path) -> Path:
    """It lies beside each part's own directory, and is written when the first part asks."""
    logs = scratch.parent / "shared"
    if not logs.exists():
        make("write_scalars", logs, SCALARS, RUNS, TAGS)
    return logs
