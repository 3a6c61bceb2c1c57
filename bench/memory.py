"""Peak memory does not grow with the input."""

from pathlib import Path

from bench.inputs import SCALARS, shared_logs
from bench.measure import make, verdict
from bench.passes import once

FLAT_WITHIN = 1.1


def run(scratch: Path) -> bool:
    make("write_scalars", scratch / "large", 10 * SCALARS)
    between_images = int(make("write_large_records", scratch / "images"))
    base = once("sqlite", shared_logs(scratch), SCALARS)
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
