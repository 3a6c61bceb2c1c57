"""`python -m bench [PART | PART.CASE]...`. Each part's `run` says whether its targets were met."""

import importlib
import shutil
import sys
import time
from pathlib import Path

from bench.environment import prepared_scratch
from bench.measure import require

# A child's peak memory starts from its parent's, so parts that report it precede those that import much.
PARTS = [
    "speed", "writers", "scaling", "memory", "stats", "database", "live", "finished", "sidecar", "health",
    "frames", "backfill", "idle", "load", "cluster",
]  # fmt: skip


def main() -> int:
    chosen: dict[str, list[str]] = {}
    for part, _, case in (argument.partition(".") for argument in sys.argv[1:] or PARTS):
        chosen.setdefault(part, []).extend([case] if case else [])
    require(set(chosen) <= set(PARTS), f"The parts are: {', '.join(PARTS)}.")
    with prepared_scratch() as scratch:
        missed = [part for part in PARTS if part in chosen and not _run(part, chosen[part], scratch / part)]
    if missed:
        print(f"\nTargets were MISSED in: {', '.join(missed)}")
    return 1 if missed else 0


def _run(part: str, cases: list[str], scratch: Path) -> bool:
    """A part that has `CASES` is told which to run."""
    module = importlib.import_module(f"bench.{part}")
    known = list(getattr(module, "CASES", ()))
    require(set(cases) <= set(known), f"The cases of {part} are: {', '.join(known) or 'none'}.")
    print(f"\n== {part}", flush=True)
    began = time.monotonic()
    scratch.mkdir()
    met: bool = module.run(scratch, cases or known) if known else module.run(scratch)
    shutil.rmtree(scratch)
    print(f"\n({part} took {time.monotonic() - began:.0f} s)", flush=True)
    return met


if __name__ == "__main__":
    sys.exit(main())
