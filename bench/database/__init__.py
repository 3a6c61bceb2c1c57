"""The SQL store as its users see it: through the commands, the HTTP API and the views.

Nothing here knows a table, so another version can be measured beside this one. See `bench.versions`.
"""

import importlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from bench.measure import require
from bench.versions import VERSIONS, prepare

MEASUREMENTS = ("curves", "labels", "writes", "backfill", "counter")


def run(scratch: Path, chosen: Sequence[str] = MEASUREMENTS) -> bool:
    require(set(chosen) <= set(MEASUREMENTS), f"The measurements are: {', '.join(MEASUREMENTS)}.")
    for version in VERSIONS:
        prepare(version)
    met = True
    for name in chosen:
        began = time.monotonic()
        (scratch / name).mkdir()
        met &= importlib.import_module(f"bench.database.{name}").run(scratch / name)
        shutil.rmtree(scratch / name)
        print(f"\n({name} took {time.monotonic() - began:.0f} s)", flush=True)
    return met
