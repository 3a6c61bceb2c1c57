"""`python -m tests.long.stress [PART[:LENGTH]...]`. SEED=... repeats the random choices, not the timing."""

import importlib
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from urllib.error import URLError

import tests.support.buckets  # noqa: F401  Keeps clients from looking for real credentials.

# The module, the function and the usual length: in rounds, rounds, fillings and seconds.
PARTS = {
    "kill": ("kill", "run", 200),
    "kill-files": ("kill", "run_without_servers", 40),
    "disk": ("disk", "run", 5),
    "soak": ("soak", "run", 1800),
}
USUAL = ("kill", "disk", "soak")


def main():
    chosen = [word.partition(":")[::2] for word in sys.argv[1:] or USUAL]
    if not all(part in PARTS and (length or "1").lstrip("0").isdecimal() for part, length in chosen):
        sys.exit(f"The parts are {', '.join(PARTS)}, each with a length if you like, as in kill:10.")
    sys.stdout.reconfigure(line_buffering=True)
    seed = int(os.environ.get("SEED") or random.randrange(10**6))
    verdicts = [passes(part, length, seed) for part, length in chosen]
    sys.exit(0 if all(verdicts) else 1)


def passes(part, length, seed):
    module, function, usual_length = PARTS[part]
    run = getattr(importlib.import_module(f"tests.long.stress.{module}"), function)
    length, began = int(length or usual_length), time.monotonic()
    directory = Path(tempfile.mkdtemp(prefix="tbwatch-stress-"))
    print(f"\n== {part}:{length}, SEED={seed}, in {directory}")
    try:
        faults = run(directory, length, random.Random(seed))
    except (AssertionError, URLError) as error:  # A wait that timed out, or a daemon that ended.
        faults = [f"{part} could not go on: {error}"]
    for fault in faults:
        print(f"FAULT: {fault}")
    verdict = "FAILED, and its directory is kept," if faults else "passed"
    print(f"{part} {verdict} after {time.monotonic() - began:.0f} s")
    if not faults:
        shutil.rmtree(directory)
    return not faults


main()
