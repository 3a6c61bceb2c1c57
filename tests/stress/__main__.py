"""`python -m tests.stress [PART[:LENGTH]...]`. SEED=... repeats the random choices, but not the timing."""

import importlib
import os
import random
import sys
import tempfile
from pathlib import Path

import tests.support.stores  # noqa: F401  Keeps clients from looking for real credentials.

LENGTHS = {"kill": 200, "kill-files": 60, "disk": 3, "soak": 1800}  # In rounds, rounds, cycles and seconds.
USUAL = ("kill", "disk", "soak")


def main():
    chosen = [word.partition(":")[::2] for word in sys.argv[1:] or USUAL]
    if not all(part in LENGTHS and (length or "1").isdecimal() for part, length in chosen):
        sys.exit(f"The parts are {', '.join(LENGTHS)}, each with a length if you like, as in kill:10.")
    seed, faults = int(os.environ.get("SEED") or random.randrange(10**6)), []
    for part, length in chosen:
        length, (module, _, variant) = int(length or LENGTHS[part]), part.partition("-")
        print(f"\n== {part}:{length}, seed {seed}", flush=True)
        run = getattr(importlib.import_module(f"tests.stress.{module}"), f"run_{variant}".rstrip("_"))
        with tempfile.TemporaryDirectory(prefix="tbwatch-stress-") as directory:
            found = run(Path(directory), length, random.Random(seed))
        print(*(f"FAULT: {fault}" for fault in found) if found else ["Passed."], sep="\n", flush=True)
        faults += found
    sys.exit(1 if faults else 0)


main()
