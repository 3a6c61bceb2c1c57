"""`python -m bench [PART...]`. Each part is a module, whose `run` says whether its targets were met."""

import importlib
import shutil
import sys
import time

from bench.environment import prepared_scratch
from bench.measure import require

# A child's peak memory starts from its parent's, so parts that report it precede those that import much.
PARTS = [
    "speed", "writers", "scaling", "memory", "stats", "database", "live", "finished", "sidecar", "backfill",
    "idle",
]  # fmt: skip


def main() -> int:
    chosen = sys.argv[1:] or PARTS
    require(set(chosen) <= set(PARTS), f"The parts are: {', '.join(PARTS)}.")
    missed = []
    with prepared_scratch() as scratch:
        for part in (part for part in PARTS if part in chosen):
            print(f"\n== {part}", flush=True)
            began = time.monotonic()
            (scratch / part).mkdir()
            if not importlib.import_module(f"bench.{part}").run(scratch / part):
                missed.append(part)
            shutil.rmtree(scratch / part)
            print(f"\n({part} took {time.monotonic() - began:.0f} s)", flush=True)
    if missed:
        print(f"\nTargets were MISSED in: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
