"""The SQL store as its users see it: through the commands, the HTTP API and the views.

Nothing here knows a table, so another version can be measured beside this one. See `bench.versions`.
"""

import importlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

CASES = ("curves", "labels", "backfill", "counter", "moving")


def run(scratch: Path, chosen: Sequence[str]) -> bool:
    met = True
    for name in chosen:
        began = time.monotonic()
        (scratch / name).mkdir()
        met &= importlib.import_module(f"bench.database.{name}").run(scratch / name)
        shutil.rmtree(scratch / name)
        print(f"\n({name} took {time.monotonic() - began:.0f} s)", flush=True)
    return met
